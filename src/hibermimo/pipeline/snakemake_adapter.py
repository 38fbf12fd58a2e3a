"""The only module that uses Snakemake's internals: its workflow object, parser and log records.

None of them is a stable interface, so after an upgrade of Snakemake, check this module.
Snakemake is imported on use, because that takes longer than the rest of the start-up.
"""

import io
import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from hibermimo.pipeline.spec import JobKey

# With these options Snakemake runs no job, and its output is what the user asked for.
_READ_ONLY_OPTIONS = (
    *("dryrun", "dag", "rulegraph", "filegraph", "summary", "detailed_summary", "lint", "report"),
)


class WorkflowAdapter:
    """Queries on the `workflow` object of a Snakefile."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    @property
    def is_executing(self) -> bool:
        """False in a dry run, a listing or a report, and within one job on a cluster."""
        workflow = self._workflow
        return bool(workflow.is_main_process and workflow.executor_plugin and not workflow.dryrun)

    def is_forced(self, rule: str) -> bool:
        """Return whether `--forceall` or `--forcerun` covers the rule."""
        settings = self._workflow.dag_settings
        return bool(settings.forceall or rule in settings.forcerun)

    def list_scheduled_outputs(self) -> list[str]:
        """Return the output paths of the jobs that this run will execute."""
        return [str(path) for job in self._workflow.dag.needrun_jobs() for path in job.output]

    def has_recorded_digest(self, paths: Iterable[str], digest: str) -> bool:
        """Return whether Snakemake's metadata has `digest` among the params of any of `paths`."""
        from snakemake.io import IOFile

        return any(digest in str(self._workflow.persistence.params(IOFile(path))) for path in paths)


@dataclass(frozen=True)
class SnakemakeCommand:
    """A parsed Snakemake command line."""

    parser: ArgumentParser
    options: Namespace

    @classmethod
    def from_arguments(cls, arguments: list[str]) -> Self:
        """Parse `arguments`. The parser's remarks on profiles are shown only if it fails."""
        from snakemake.cli import parse_args

        try:
            with redirect_stderr(io.StringIO()) as messages:
                return cls(*parse_args(arguments))
        except SystemExit:
            print(messages.getvalue(), end="", file=sys.stderr)
            raise

    @property
    def is_read_only(self) -> bool:
        """Whether the command only lists or draws the jobs."""
        return any(getattr(self.options, name) for name in _READ_ONLY_OPTIONS)

    def run_workflow(self) -> bool:
        """Run Snakemake in this process, and return whether it succeeded."""
        from snakemake.cli import args_to_api

        working_directory = Path.cwd()
        # On a full disk, Snakemake's log file would add a traceback to every message.
        logging.raiseExceptions = False
        try:
            return bool(args_to_api(self.options, self.parser))
        finally:
            os.chdir(working_directory)


@dataclass(frozen=True)
class ProgressEvent:
    finished_count: int
    total_count: int


@dataclass(frozen=True)
class JobStartedEvent:
    job_id: int
    job: JobKey


@dataclass(frozen=True)
class JobFinishedEvent:
    job_id: int


@dataclass(frozen=True)
class JobFailedEvent:
    job_id: int
    log_paths: list[str]


@dataclass(frozen=True)
class WarningEvent:
    """Any other warning or error in Snakemake's log."""

    message: str


type WorkflowEvent = (
    ProgressEvent | JobStartedEvent | JobFinishedEvent | JobFailedEvent | WarningEvent
)


@contextmanager
def capture_events(handle_event: Callable[[WorkflowEvent], bool]) -> Iterator[None]:
    """Pass Snakemake's log to `handle_event`. Only what it returns True for is still printed."""

    def filter_record(record: logging.LogRecord) -> bool:
        event = _parse_event(record)
        return event is not None and handle_event(event)

    logger = logging.getLogger("snakemake.logging")
    logger.addFilter(filter_record)
    try:
        yield
    finally:
        logger.removeFilter(filter_record)


def _parse_event(record: logging.LogRecord) -> WorkflowEvent | None:
    """Translate a record of Snakemake's log, or return None if it is of no use to the user."""
    fields = vars(record)
    match getattr(fields.get("event"), "name", None):
        case "RUN_INFO":
            return ProgressEvent(0, fields["stats"]["total"])
        case "PROGRESS":
            return ProgressEvent(fields["done"], fields["total"])
        case "JOB_INFO" if fields["rule_name"] != "all":
            job = JobKey.from_wildcards(fields["rule_name"], dict(fields["wildcards"].items()))
            return JobStartedEvent(fields["jobid"], job)
        case "JOB_FINISHED":
            return JobFinishedEvent(fields["job_id"])
        case "JOB_ERROR":
            return JobFailedEvent(fields["jobid"], fields["log"])
    # Corrupt metadata needs no action: prepare_output_directory removes the outputs in doubt.
    if record.levelno < logging.WARNING or record.getMessage().startswith("Ignore corrupted"):
        return None
    return WarningEvent(record.getMessage())
