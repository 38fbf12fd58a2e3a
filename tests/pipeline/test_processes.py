"""How a job's failure reaches its log and the user, in process and from a subprocess."""

import logging
from functools import partial

import pytest

from hibermimo.errors import DISK_FULL_MESSAGE, ToolError
from hibermimo.pipeline.processes import run_with_log

IMPORTS = "import errno, logging, os; from hibermimo.errors import InputError\n"


def run_code(code, log_file, in_process):
    """Run Python statements as the job `fit m`."""
    run_with_log(partial(exec, IMPORTS + code, {}), "fit m", log_file, in_process)


@pytest.mark.parametrize("in_process", [True, False])
@pytest.mark.parametrize(
    ("code", "message", "has_traceback"),
    [
        ("raise InputError('no such level.')", "fit m: no such level.", False),
        ("raise KeyError('x')", "fit m: the job stopped with KeyError('x').", True),
        ("raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))", DISK_FULL_MESSAGE, False),
    ],
    ids=["bad input", "bug", "full disk"],
)
def test_a_failure_gets_one_message(tmp_path, caplog, code, message, has_traceback, in_process):
    with pytest.raises(ToolError):
        run_code(code, tmp_path / "fit.log", in_process)
    assert caplog.messages == [message]
    assert ("Traceback" in (tmp_path / "fit.log").read_text()) == has_traceback


def test_a_killed_subprocess_is_reported(tmp_path):
    with pytest.raises(ToolError, match=r"status -9\. Did it run out of memory"):
        run_code("os.kill(os.getpid(), 9)", tmp_path / "fit.log", in_process=False)


def test_only_a_subprocesss_log_messages_reach_the_user(tmp_path, caplog):
    caplog.set_level(logging.INFO, "hibermimo")
    code = "print('noise', flush=True); logging.getLogger('hibermimo.fitting').info('Retrying.')"
    run_code(code, tmp_path / "fit.log", in_process=False)
    assert caplog.messages == ["Retrying."]
    assert (tmp_path / "fit.log").read_text() == "noise\nnote: Retrying.\n"
