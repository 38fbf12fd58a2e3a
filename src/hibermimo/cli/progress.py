"""Show a run's progress instead of Snakemake's log: live on a terminal, and otherwise as lines."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import override

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

from hibermimo.errors import DISK_FULL_MESSAGE, is_disk_full
from hibermimo.pipeline.processes import find_last_error, is_interrupted
from hibermimo.pipeline.snakemake_adapter import (
    JobFailedEvent,
    JobFinishedEvent,
    JobStartedEvent,
    ProgressEvent,
    WarningEvent,
    WorkflowEvent,
    capture_events,
)
from hibermimo.pipeline.spec import JobKey


class ProgressDisplay(logging.Handler):
    """Prints hibermimo's log messages and Snakemake's events, and each error only once."""

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False)
        self.bars = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self.reported_errors: set[str] = set()
        self._overall_bar: TaskID | None = None
        self._running_jobs: dict[int, tuple[JobKey, TaskID]] = {}

    @property
    def has_scheduled_jobs(self) -> bool:
        """Whether the overall progress bar has been created."""
        return self._overall_bar is not None

    @override
    def emit(self, record: logging.LogRecord) -> None:
        """Print a log record. An error is printed only once."""
        if record.levelno >= logging.ERROR:
            self._report_error(record.getMessage())
        else:
            self._console.print(record.getMessage())

    def handle_event(self, event: WorkflowEvent) -> bool:
        """Update the display, and return whether Snakemake should still print the message."""
        match event:
            case ProgressEvent(finished_count, total_count):
                description = f"{finished_count} of {total_count} jobs"
                if self._overall_bar is None:
                    self._overall_bar = self.bars.add_task(description, total=total_count)
                self.bars.update(
                    self._overall_bar, completed=finished_count, description=description
                )
            case JobStartedEvent(job_id, job):
                self._running_jobs[job_id] = job, self.bars.add_task(str(job), total=None)
            case JobFinishedEvent(job_id) if job_id in self._running_jobs:
                job = self._remove_job(job_id)
                if not self._console.is_terminal:
                    self._console.print(f"{job}: done")
            case JobFailedEvent(job_id, log_paths) if job_id in self._running_jobs:
                self._report_failed_job(self._remove_job(job_id), log_paths)
            case JobFailedEvent():
                return self._should_print_warning()
            case WarningEvent(message):
                if is_disk_full(message):
                    self._report_error(DISK_FULL_MESSAGE)
                return self._should_print_warning()
        return False

    def _remove_job(self, job_id: int) -> JobKey:
        """Remove a running job's bar, and return the job's key."""
        job, bar = self._running_jobs.pop(job_id)
        self.bars.remove_task(bar)
        return job

    def _report_failed_job(self, job: JobKey, log_paths: list[str]) -> None:
        """Print the last error in the job's log, which is a cluster job's only way to report."""
        prefixes = (f"{job}: ", DISK_FULL_MESSAGE)
        if is_interrupted() or any(error.startswith(prefixes) for error in self.reported_errors):
            return
        message = None
        with suppress(OSError, IndexError):
            message = find_last_error(Path(log_paths[0]).read_text(encoding="utf-8").splitlines())
        message = message or f"the job was killed, and logged no error. See {', '.join(log_paths)}."
        self._report_error(f"{job}: {message}")

    def _should_print_warning(self) -> bool:
        """Return False after an error or an interrupt, which Snakemake's warnings only repeat."""
        return not (self.reported_errors or is_interrupted())

    def _report_error(self, message: str) -> None:
        """Print `message`, unless it has already been printed."""
        if message not in self.reported_errors:
            self.reported_errors.add(message)
            self._console.print(f"hibermimo: {message}")


@contextmanager
def show_progress() -> Iterator[ProgressDisplay]:
    """Route hibermimo's and Snakemake's logs to a display for the duration of the block."""
    display, log = ProgressDisplay(), logging.getLogger("hibermimo")
    previous_handlers, log.handlers = log.handlers, [display]
    try:
        with capture_events(display.handle_event), display.bars:
            yield display
    finally:
        log.handlers = previous_handlers
