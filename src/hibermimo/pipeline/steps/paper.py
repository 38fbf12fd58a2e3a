"""Render the article and its supplement from the sections."""

from hibermimo.pipeline.context import JobContext
from hibermimo.report.assembly import build_paper


def run_paper(job: JobContext) -> None:
    """Write paper.*, supplement.*, tables/ and figures/."""
    build_paper(job.study, job.study_file, job.results, job.quick, job.staging, job.cores)
