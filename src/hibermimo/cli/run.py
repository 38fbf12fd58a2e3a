"""`hibermimo run`: validate the study, then run its workflow with Snakemake."""

import logging
from argparse import Namespace
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path

from hibermimo.cli.progress import show_progress
from hibermimo.errors import DISK_FULL_MESSAGE, InputError, ToolError
from hibermimo.files import ASSETS_DIRECTORY, compute_digest, count_available_cores, write_json
from hibermimo.pipeline import processes
from hibermimo.pipeline.exit_status import EXIT_ERROR, EXIT_FAILED_FIT, EXIT_SUCCESS
from hibermimo.pipeline.inspection import check_text
from hibermimo.pipeline.manifest import OutputManifest
from hibermimo.pipeline.output_directory import held_locks
from hibermimo.pipeline.plan import Plan, build_plan
from hibermimo.pipeline.run import StudyRun
from hibermimo.pipeline.snakemake_adapter import SnakemakeCommand
from hibermimo.pipeline.summary import format_run_summary, has_failed_fit
from hibermimo.toolchain import check_tool_available

log = logging.getLogger(__name__)

_WORKFLOW_DIRECTORY = ASSETS_DIRECTORY / "workflow"


def run_command(options: Namespace) -> int:
    """Run the study, print its summary and return the exit status."""
    processes.limit_blas_threads()
    processes.reduce_garbage_collection()
    directory = options.out or Path("results", "quick" if options.quick else "", options.study.stem)
    run = StudyRun(
        options.study.absolute(), directory.resolve(), options.quick, options.run_notebooks
    )
    include_paper = not options.no_paper
    executor_arguments = _build_executor_arguments(options.profile, options.cores)
    plan = _build_validated_plan(run, include_paper)

    workflow_arguments = _prepare_workflow_arguments(run, include_paper)
    command = SnakemakeCommand.from_arguments(
        [*workflow_arguments, *executor_arguments, *options.snakemake_arguments]
    )
    # Snakemake runs in this process, so that killing the command leaves no scheduler behind.
    with held_locks, nullcontext() if command.is_read_only else show_progress() as display:
        succeeded = command.run_workflow()
    if processes.is_interrupted():
        raise KeyboardInterrupt
    if display is None or DISK_FULL_MESSAGE in display.reported_errors:
        return EXIT_SUCCESS if succeeded else EXIT_ERROR
    if not succeeded:
        raise ToolError(
            f"the run did not finish; {directory / 'logs'} has each job's messages. "
            "Finished jobs are kept, and the same command resumes from them."
        )
    if not display.has_scheduled_jobs:
        log.info("Nothing to be done.")
    if run.layout.comparison.exists():
        print(format_run_summary(plan, directory))
    return EXIT_FAILED_FIT if has_failed_fit(plan) else EXIT_SUCCESS


def _build_validated_plan(run: StudyRun, include_paper: bool) -> Plan:
    """Return the plan, or raise before any job for bad input or a tool that cannot be had."""
    OutputManifest(run.layout).check_directory_is_usable()
    plan = build_plan(run)
    check_text(plan.study, run.study_file.parent)
    if plan.stan_programs:
        check_tool_available("cmdstan")
    if include_paper:
        run.check_notebooks(plan.study)
        check_tool_available("quarto")
    return plan


def _build_executor_arguments(profile: str | None, cores: int | None) -> list[str]:
    """Translate `--profile` and `--cores` into Snakemake's arguments."""
    if profile is None:
        return ["--cores", str(cores or count_available_cores())]
    if profile == "slurm" and not find_spec("snakemake_executor_plugin_slurm"):
        raise ToolError("Slurm needs its executor: pip install snakemake-executor-plugin-slurm")
    slurm_profile = _WORKFLOW_DIRECTORY / "profiles" / "slurm"
    directory = slurm_profile if profile == "slurm" else Path(profile).resolve()
    if not directory.exists():
        raise InputError(
            f"--profile: there is no directory {profile!r}. Give `slurm` or a profile's directory."
        )
    return ["--profile", str(directory), *(["--cores", str(cores)] if cores else [])]


def _prepare_workflow_arguments(run: StudyRun, include_paper: bool) -> list[str]:
    """Write the run's Snakemake configuration, and return the arguments that select it."""
    config = {
        "study": str(run.study_file),
        "out": str(run.output_directory),
        "quick": run.quick,
        "paper": include_paper,
        "run_notebooks": run.allow_notebooks,
    }
    # Jobs on a cluster read this file later, so another command must not replace it.
    config_file = run.layout.work_directory / "commands" / f"{compute_digest(config)[:12]}.json"
    write_json(config_file, config)
    return [
        f"--snakefile={_WORKFLOW_DIRECTORY / 'Snakefile'}",
        f"--workflow-profile={_WORKFLOW_DIRECTORY / 'profiles' / 'default'}",
        f"--configfile={config_file}",
        f"--directory={run.layout.work_directory}",
    ]
