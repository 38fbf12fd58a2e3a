"""Fit one model, and store the result."""

from hibermimo.fitting.fit import fit_model
from hibermimo.fitting.storage import save_result
from hibermimo.model.storage import load_encoded
from hibermimo.pipeline.context import JobContext


def run_fit(job: JobContext) -> None:
    """Write the model's directory, without the diagnostics and answers that later jobs add."""
    name = job.model_name
    model, design = load_encoded(job.results.get_encoded_directory(name))
    result = fit_model(model, design, job.study.seed, job.cores, name)
    save_result(result, job.staging.get_model_directory(name), diagnostics=False)
