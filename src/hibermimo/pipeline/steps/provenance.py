"""Write provenance.json."""

from hibermimo.files import write_json
from hibermimo.pipeline.context import JobContext
from hibermimo.pipeline.provenance import build_provenance


def run_provenance(job: JobContext) -> None:
    """Write the digests of the inputs and the code, the versions and the seed."""
    provenance = build_provenance(job.study, job.study_file, job.quick)
    write_json(job.staging.provenance, provenance)
