"""Lock an output directory, and remove the stale outputs that Snakemake would not detect."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack

from hibermimo.engines.stan.compilation import discard_corrupt_executable, get_source_path
from hibermimo.errors import ToolError
from hibermimo.files import acquire_lock
from hibermimo.pipeline.inspection import check_text
from hibermimo.pipeline.manifest import OutputManifest
from hibermimo.pipeline.plan import Plan
from hibermimo.pipeline.spec import JobKey

# Their outputs are deleted when the study no longer has the job. A removed model keeps its
# directory, which is self-contained.
_DISPOSABLE_STEPS = ("classify", "reproduce", "notebook", "question", "profile")
_PAPER_STEPS = ("notebook", "paper")

# The locks of the directories that this process writes to.
held_locks = ExitStack()

# Given a job's file names and digest, whether the scheduler recorded that digest for them.
type DigestLookup = Callable[[Iterable[str], str], bool]


def prepare_output_directory(
    plan: Plan, include_paper: bool, has_recorded_digest: DigestLookup
) -> None:
    """Take the directory's lock, and delete whatever a run of `plan` must not reuse."""
    layout, manifest = plan.run.layout, OutputManifest(plan.run.layout)
    manifest.check_directory_is_usable()
    check_text(plan.study, plan.run.study_file.parent)

    def raise_locked_error() -> None:
        raise ToolError(
            f"another run is writing to {layout.root}. Wait for it, or choose another directory."
        )

    held_locks.enter_context(acquire_lock(layout.work_directory / "run.lock", raise_locked_error))
    plan.inspection.write_json(layout)
    manifest.clear_staging()
    # Snakemake keeps a target, and with the marker present an idle run would exit with status 0.
    layout.failure_marker.unlink(missing_ok=True)
    for job in manifest.list_jobs():
        if _should_remove_outputs(plan, job, include_paper, has_recorded_digest):
            manifest.remove_job_outputs(job)
    for program in plan.stan_programs:
        discard_corrupt_executable(get_source_path(program))


def _should_remove_outputs(
    plan: Plan, job: JobKey, include_paper: bool, has_recorded_digest: DigestLookup
) -> bool:
    """Return whether a job's files are obsolete, stale or modified without Snakemake's noticing."""
    if job not in plan.specs:
        return job.step in _DISPOSABLE_STEPS
    manifest = OutputManifest(plan.run.layout)
    previous_digest = manifest.read_job_digest(job)
    if previous_digest != plan.specs[job].digest:
        # An outdated paper must not stay beside new results.
        if job.step == "paper" or previous_digest is None:
            return True
        # Snakemake has no metadata on what another command wrote here, and would keep it.
        if not has_recorded_digest(manifest.read_checksums(job), previous_digest):
            return True
    is_requested = include_paper or job.step not in _PAPER_STEPS
    return is_requested and not manifest.has_intact_outputs(job)
