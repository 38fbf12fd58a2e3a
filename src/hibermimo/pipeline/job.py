"""Run one job's function, and move its outputs into the output directory."""

from importlib import import_module

from hibermimo.pipeline.context import JobContext
from hibermimo.pipeline.manifest import OutputManifest
from hibermimo.pipeline.run import StudyRun
from hibermimo.pipeline.spec import JobKey, StepSpec
from hibermimo.pipeline.step_table import ANSWER, DIAGNOSE, FIT, NOTEBOOK, PAPER, SCORE
from hibermimo.study.schema import Study

# These write into a fit's directory, which must never mix an old fit's files with a new one's.
_FIT_DIRECTORY_STEPS = (DIAGNOSE, SCORE, ANSWER)


def run_job(run: StudyRun, study: Study, spec: StepSpec, cores: int) -> None:
    """Run the job in this process. If it raises, none of its new files reach the results."""
    if spec.step in (NOTEBOOK, PAPER):
        run.check_notebooks(study)
    manifest = OutputManifest(run.layout)
    if spec.step == FIT:
        for step in _FIT_DIRECTORY_STEPS:
            manifest.remove_job_outputs(JobKey(step.name, spec.key.name))
    function = getattr(import_module(f"hibermimo.{spec.step.module}"), f"run_{spec.step.name}")
    with manifest.stage_outputs(spec.key, spec.digest) as staging:
        function(
            JobContext(study, run.study_file, run.quick, spec.wildcards, cores, run.layout, staging)
        )
