"""The subprocess of one job, as pipeline/processes.py starts it. It is not a command for users."""

import logging
import os
import pickle
import shutil
import signal
import sys
import threading
from contextlib import suppress

from hibermimo.pipeline.processes import NOTE_PREFIX, capture_failure, reduce_garbage_collection


def terminate_job(*_: object) -> None:
    """Kill the job's chains, kernels and compilers, delete their copies of the data, and exit."""
    import psutil

    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def watch_parent_pipe(descriptor: int) -> None:
    """Block until the parent's end of the pipe closes, and then terminate the job."""
    os.read(descriptor, 1)
    terminate_job()


def main() -> None:
    """Read a pickled function from standard input, and call it."""
    signal.signal(signal.SIGTERM, terminate_job)
    reduce_garbage_collection()
    handler, log = logging.StreamHandler(), logging.getLogger("hibermimo")
    handler.setFormatter(logging.Formatter(f"{NOTE_PREFIX}%(message)s"))
    log.handlers, log.level, log.propagate = [handler], logging.INFO, False
    try:
        function = pickle.load(sys.stdin.buffer)
    except EOFError, pickle.UnpicklingError:
        terminate_job()
    # The job's children must not inherit the pipe.
    parent_pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=watch_parent_pipe, args=[parent_pipe], daemon=True).start()
    if error_lines := capture_failure(function):
        sys.exit("\n".join(error_lines))


if __name__ == "__main__":
    main()
