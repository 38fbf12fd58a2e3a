"""The steps of a reproduction: replicates of a published simulation, and the test of its claims."""

from importlib import import_module

from hibermimo.examples.reproductions import REPRODUCTIONS
from hibermimo.pipeline.context import JobContext


def run_replicates(job: JobContext) -> None:
    """Simulate and fit the replicates of one batch, whose name is `<design>.<first>-<last>`."""
    batch = job.wildcards["batch"]
    design, _, span = batch.partition(".")
    first, last = map(int, span.split("-"))
    module = import_module(f"hibermimo.{REPRODUCTIONS[str(job.study.reproduction)].batch_module}")
    module.write_batch(design, range(first, last + 1), job.study, job.staging.get_batch_path(batch))


def run_reproduce(job: JobContext) -> None:
    """Write tables/claims.csv and the tables of evidence behind it."""
    module = import_module(f"hibermimo.{REPRODUCTIONS[str(job.study.reproduction)].claims_module}")
    module.write_tables(job.study, job.results, job.quick, job.staging.tables)
