"""Write a stored fit's diagnostics.csv."""

from hibermimo.fitting.storage import load_diagnostics
from hibermimo.pipeline.context import JobContext
from hibermimo.spreadsheets import write_csv


def run_diagnose(job: JobContext) -> None:
    """Write the convergence diagnostics of the chains, or the record of the search."""
    diagnostics = load_diagnostics(job.results.get_model_directory(job.model_name))
    write_csv(job.staging.get_model_directory(job.model_name) / "diagnostics.csv", diagnostics)
