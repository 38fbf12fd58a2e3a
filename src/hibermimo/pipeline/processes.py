"""Run a job and write its log: in this process, or in a subprocess that ends when this one does.

A subprocess reads its function from a pipe, and then watches that pipe. However this process
ends, even by `kill -9`, the pipe closes, and the job kills its children and deletes its TMPDIR.
"""

import atexit
import gc
import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hibermimo.errors import DISK_FULL_MESSAGE, InputError, ToolError, is_disk_full

log = logging.getLogger(__name__)

# These mark the lines of a job's output that are meant for the user.
NOTE_PREFIX, ERROR_PREFIX = "note: ", "error: "

_GC_THRESHOLD = 20_000  # allocations between garbage collections
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_running_processes: set[subprocess.Popen[bytes]] = set()
_interrupted = threading.Event()
# In-process jobs run one at a time, since imports and a fit's CPU clock are not thread-safe.
_in_process_lock = threading.Lock()


def limit_blas_threads() -> None:
    """Give BLAS one thread, so that it neither competes with the chains nor reorders sums."""
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"


def reduce_garbage_collection() -> None:
    """Collect rarely, and not at exit: scanning the libraries takes a tenth of a small run."""
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)


def run_with_log(
    function: Callable[[], object], title: str, log_file: Path, in_process: bool
) -> None:
    """Call `function` and write its messages to `log_file`.

    If it fails, log the error under `title` and raise ToolError. Unless `in_process`, `function`
    must be picklable.
    """
    lines = _run_in_process(function) if in_process else _run_in_subprocess(function)
    with suppress(OSError):
        log_file.write_text("\n".join([*lines, ""]), encoding="utf-8")
    if (message := find_last_error(lines)) is not None:
        if not is_interrupted():
            log.error("%s", DISK_FULL_MESSAGE if is_disk_full(lines) else f"{title}: {message}")
        raise ToolError(message)


def find_last_error(lines: list[str]) -> str | None:
    """Return the last error message in the lines of a job's log, if there is one."""
    errors = [line.removeprefix(ERROR_PREFIX) for line in lines if line.startswith(ERROR_PREFIX)]
    return errors[-1] if errors else None


def capture_failure(function: Callable[[], object]) -> list[str]:
    """Call `function`, and return the log lines that report its exception, or none."""
    try:
        function()
    except (InputError, ToolError, OSError) as error:
        return f"{ERROR_PREFIX}{error}".splitlines()
    except Exception as error:
        message = f"{ERROR_PREFIX}the job stopped with {error!r}."
        return [*traceback.format_exc().splitlines(), message]
    return []


def install_signal_handlers() -> None:
    """Terminate the jobs on SIGINT or SIGTERM, where Snakemake would wait for them.

    A second signal ends this process at once.
    """

    def handle_signal(*_: object) -> None:
        """Restore the default handlers, terminate the subprocesses and interrupt."""
        _interrupted.set()
        for signal_number in _STOP_SIGNALS:
            signal.signal(signal_number, signal.SIG_DFL)
        for process in list(_running_processes):
            process.terminate()
        raise KeyboardInterrupt

    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, handle_signal)


def is_interrupted() -> bool:
    """Return whether this process has received SIGINT or SIGTERM during a run."""
    return _interrupted.is_set()


def _run_in_process(function: Callable[[], object]) -> list[str]:
    """Call `function` in this thread, and return the lines of its log."""
    with _in_process_lock:
        return [f"{ERROR_PREFIX}interrupted."] if is_interrupted() else capture_failure(function)


def _run_in_subprocess(function: Callable[[], object]) -> list[str]:
    """Call `function` in a new interpreter, relay its notes, and return the lines of its log."""
    lines = []
    with (
        tempfile.TemporaryDirectory(prefix="hibermimo-", ignore_cleanup_errors=True) as tmpdir,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "hibermimo.pipeline"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"TMPDIR": tmpdir},
            start_new_session=True,  # so that it outlives a signal to the group, and can clean up
        ) as process,
    ):
        assert process.stdin and process.stdout
        _running_processes.add(process)
        try:
            if is_interrupted():
                process.terminate()
            with suppress(BrokenPipeError):
                pickle.dump(function, process.stdin)
                process.stdin.flush()
            for output in process.stdout:
                lines.append(output.decode(errors="replace").rstrip())
                if lines[-1].startswith(NOTE_PREFIX):
                    log.info("%s", lines[-1].removeprefix(NOTE_PREFIX))
            status = process.wait()
        finally:
            _running_processes.discard(process)
            # A job that was itself killed, as when memory runs out, leaves its chains running.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if status and find_last_error(lines) is None:
        lines.append(f"{ERROR_PREFIX}the job ended with status {status}. Did it run out of memory?")
    return lines
