"""Execute the notebook of one section of the paper."""

from typing import TYPE_CHECKING

from hibermimo.pipeline.context import JobContext
from hibermimo.report import notebooks

if TYPE_CHECKING:
    # Only the notebooks use this module. A job's digest follows imports, so it is named here.
    from hibermimo.paper import Pages  # noqa: F401


def run_notebook(job: JobContext) -> None:
    """Write the section's text, tables and figures, and the executed notebook."""
    section = job.wildcards["section"]
    notebooks.run_notebook(
        section, job.study, job.results, job.quick, job.staging.get_section_directory(section)
    )
