"""Build one model's structure and design arrays from the dataset."""

from hibermimo.data.prepare import Dataset
from hibermimo.model.build import build_model
from hibermimo.model.storage import save_encoded
from hibermimo.pipeline.context import JobContext


def run_encode(job: JobContext) -> None:
    """Write the model's model.json and design.npz."""
    name, dataset = job.model_name, Dataset.from_directory(job.results.dataset)
    model, design = build_model(name, job.study.models[name], dataset, job.study.data)
    save_encoded(job.staging.get_encoded_directory(name), model, design)
