"""Read the user's tables into the dataset that all models share."""

from hibermimo.data.prepare import read_dataset
from hibermimo.pipeline.context import JobContext


def run_preprocess(job: JobContext) -> None:
    """Write the dataset: joined, with the event coded and missing values handled."""
    read_dataset(job.study).write_directory(job.staging.dataset)
