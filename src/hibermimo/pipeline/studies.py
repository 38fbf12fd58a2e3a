"""The interface between the Snakefile and the plans of one or more studies."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

from hibermimo.engines.stan.compilation import (
    ensure_executable,
    get_program_directory,
    get_source_path,
)
from hibermimo.errors import InputError, ToolError
from hibermimo.pipeline import processes
from hibermimo.pipeline.exit_status import EXIT_FAILED_FIT, report_error
from hibermimo.pipeline.job import run_job
from hibermimo.pipeline.manifest import OutputManifest
from hibermimo.pipeline.output_directory import prepare_output_directory
from hibermimo.pipeline.plan import Plan, build_plan
from hibermimo.pipeline.run import StudyRun
from hibermimo.pipeline.snakemake_adapter import WorkflowAdapter
from hibermimo.pipeline.spec import JobKey, Step, StepSpec
from hibermimo.pipeline.summary import format_run_summary, has_failed_fit

# Each retry on a cluster multiplies the job's request by these.
_RETRY_MEMORY_FACTOR, _RETRY_TIME_FACTOR = 2, 4


class Wildcards(Protocol):
    """A job's wildcards, as Snakemake passes them to an input function."""

    results: str  # the study's output directory, relative to the working directory

    def items(self) -> Iterable[tuple[str, str]]: ...


class WorkflowStudies:
    """The study named by `study` in Snakemake's configuration, or else those under config/."""

    def __init__(self, config: Mapping[str, object], workflow: object) -> None:
        processes.limit_blas_threads()
        self.include_paper = str(config.get("paper", "")).lower() != "false"
        self._workflow = WorkflowAdapter(workflow)
        self._is_run_command = "out" in config  # `hibermimo run`, as opposed to `snakemake`
        self._runs, self.default_directories = _find_runs(config)
        self._plans: dict[str, Plan] = {}

    @property
    def directory_pattern(self) -> str:
        """The regular expression of the wildcard `results`."""
        return "|".join(map(re.escape, self._runs)) or "results"

    @property
    def program_directory(self) -> Path:
        """The user's cache of compiled Stan programs."""
        return get_program_directory()

    @property
    def is_executing(self) -> bool:
        return self._workflow.is_executing

    def get_plan(self, results: str) -> Plan:
        """Return a study's plan. The first call validates it and prepares its directory."""
        if results not in self._plans:
            with _exit_on_user_error():
                plan = self._plans[results] = build_plan(self._runs[results])
                if self.is_executing:
                    lookup = partial(self._has_recorded_digest, results)
                    prepare_output_directory(plan, self.include_paper, lookup)
        return self._plans[results]

    def get_spec(self, step_name: str, wildcards: Wildcards) -> StepSpec:
        """Return the job's declaration. Exits if a target asks for a job that the study lacks."""
        plan = self.get_plan(wildcards.results)
        job = JobKey.from_wildcards(step_name, dict(wildcards.items()))
        if job not in plan.specs:
            sys.exit(report_error(InputError(f"{plan.run.study_file} asks for no job `{job}`.")))
        return plan.specs[job]

    def is_forced(self, spec: StepSpec) -> bool:
        """Return whether Snakemake was told to rerun the rule of `spec`."""
        return self._workflow.is_forced(spec.step.name)

    def is_stale(self, results: str, spec: StepSpec) -> bool:
        """Return whether the job's rule is forced, or its digest changed since it last ran."""
        manifest = OutputManifest(self.get_plan(results).run.layout)
        return self.is_forced(spec) or manifest.read_job_digest(spec.key) != spec.digest

    def needs_failure_marker(self, results: str) -> bool:
        """Return whether an idle `snakemake` must still run a job, so as to exit with status 3."""
        return not self._is_run_command and has_failed_fit(self.get_plan(results))

    def get_digest(self, step: Step) -> Callable[[Wildcards], str]:
        """Return the function for a rule's `params.digest`."""
        return lambda wildcards: self.get_spec(step.name, wildcards).digest

    def get_threads(self, step: Step) -> Callable[[Wildcards], int]:
        """Return the function for a rule's `threads`."""
        return lambda wildcards: self.get_spec(step.name, wildcards).resources.threads

    def get_resources(self, step: Step) -> dict[str, Callable[[Wildcards, int], int]]:
        """Return the functions for a rule's `resources`, which grow with each retry."""

        def get_megabytes(wildcards: Wildcards, attempt: int) -> int:
            megabytes = self.get_spec(step.name, wildcards).resources.megabytes
            return int(megabytes * _RETRY_MEMORY_FACTOR ** (attempt - 1))

        def get_minutes(wildcards: Wildcards, attempt: int) -> int:
            minutes = self.get_spec(step.name, wildcards).resources.minutes
            return int(minutes * _RETRY_TIME_FACTOR ** (attempt - 1))

        return {"mem_mb": get_megabytes, "runtime": get_minutes}

    def start_run(self) -> None:
        """Install signal handlers, and back up the user's files that jobs would overwrite."""
        processes.install_signal_handlers()
        outputs = self._workflow.list_scheduled_outputs()
        for results, plan in self._plans.items():
            prefix = f"{results}/"
            names = [path.removeprefix(prefix) for path in outputs if path.startswith(prefix)]
            OutputManifest(plan.run.layout).move_unrecorded_files(names)

    def run_rule(self, rule: str, wildcards: Wildcards, threads: int, log: Sequence[str]) -> None:
        """Run one job of the rule, and write its log. Raises ToolError if it fails."""
        plan, spec = self.get_plan(wildcards.results), self.get_spec(rule, wildcards)
        function = partial(run_job, plan.run, plan.study, spec, threads)
        processes.run_with_log(function, str(spec.key), Path(log[0]), spec.resources.in_process)

    def compile_program(self, program: str, log: Sequence[str]) -> None:
        """Compile the Stan program into the user's cache, and write the job's log."""
        function = partial(ensure_executable, get_source_path(program))
        processes.run_with_log(function, f"compile {program}", Path(log[0]), in_process=False)

    def finish_run(self) -> None:
        """Print each study's summary. `hibermimo run` prints it itself, even if idle."""
        if self._is_run_command:
            return
        for results, plan in self._plans.items():
            if plan.run.layout.comparison.exists():
                print(format_run_summary(plan, Path(results)), file=sys.stderr)
        if any(map(has_failed_fit, self._plans.values())):
            sys.exit(EXIT_FAILED_FIT)

    def _has_recorded_digest(self, results: str, names: Iterable[str], digest: str) -> bool:
        """Return whether Snakemake's metadata has `digest` for the output files `names`."""
        return self._workflow.has_recorded_digest((f"{results}/{name}" for name in names), digest)


def _find_runs(config: Mapping[str, object]) -> tuple[dict[str, StudyRun], list[str]]:
    """Return the available runs by their value of the wildcard `results`, and the default ones."""
    quick = str(config.get("quick", "")).lower() == "true"
    allow_notebooks = str(config.get("run_notebooks", "")).lower() == "true"
    if "out" in config:
        # Snakemake works in the directory's .work/, so no part of a user's path is a pattern.
        run = StudyRun(Path(str(config["study"])), Path(str(config["out"])), quick, allow_notebooks)
        return {"..": run}, [".."]
    default_files = (
        [Path(str(config["study"]))] if "study" in config else sorted(Path("config").glob("*.yaml"))
    )
    parent = Path("results", "quick") if quick else Path("results")
    runs = {
        (parent / file.stem).as_posix(): StudyRun(file, parent / file.stem, quick, allow_notebooks)
        for file in [*Path("config").glob("*/*.yaml"), *default_files]
    }
    return runs, [(parent / file.stem).as_posix() for file in default_files]


@contextmanager
def _exit_on_user_error() -> Iterator[None]:
    """Print a user-facing error and exit. Snakemake would wrap it in a traceback."""
    try:
        yield
    except (InputError, ToolError, OSError) as error:
        sys.exit(report_error(error))
