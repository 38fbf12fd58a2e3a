"""However a run is interrupted, the same command ends with the results of an uninterrupted one.

tests/cli/test_bundle.py also kills a run during its notebooks and during Quarto.
"""

import contextlib
import os
import pty
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import psutil
import pytest
from studies import (
    ARGUMENTS,
    LIKELIHOOD_STUDY,
    assert_processes_exit,
    call_in_fork,
    parse_finished_jobs,
    read_results,
    run_forked,
    start_fork,
    wait_for_descendant,
    wait_for_exit,
    write_study,
)

from hibermimo.cli.main import main
from hibermimo.errors import DISK_FULL_MESSAGE

KILL_COUNT = 12
WITHOUT_PAPER = [*ARGUMENTS, "--no-paper", "--cores", "2"]
STOP_METHODS = {
    "Ctrl-C": lambda pid: os.killpg(pid, signal.SIGINT),
    "kill -9 of the group": lambda pid: os.killpg(pid, signal.SIGKILL),
    "kill -9": lambda pid: os.kill(pid, signal.SIGKILL),
    "SIGTERM": lambda pid: os.kill(pid, signal.SIGTERM),
}


def start_run(directory):
    """Start the study without the paper, with its output in console.txt."""
    with (directory / "console.txt").open("w") as console:
        return start_fork(partial(main, WITHOUT_PAPER), directory, console, console)


def is_chain(process):
    return process.name() == "rows" and "method=sample" in process.cmdline()


def select_fits(jobs):
    return {job for job in jobs if job.startswith("fit ")}


def run_until_file_operation(operation_index, stop_run):
    """Run the study, and signal it just before this write, rename or deletion among its jobs."""
    indices, has_started = count(), False

    def handle_audit_event(event, arguments):
        nonlocal has_started
        if event in ("os.rename", "os.remove") or (event == "open" and arguments[2] & os.O_CREAT):
            has_started = has_started or "staging" in str(arguments[0])
            if has_started and next(indices) == operation_index:
                stop_run(os.getpid())

    sys.addaudithook(handle_audit_event)
    return main(WITHOUT_PAPER)


def test_signals_at_random_file_operations_corrupt_no_result(finished_study, tmp_path):
    expected, stop_methods = read_results(finished_study / "out"), list(STOP_METHODS.values())
    rng, kill_count, completed_count, finished_fits = random.Random(1), 0, 0, set()
    directory = write_study(tmp_path / "0", LIKELIHOOD_STUDY)
    while kill_count < KILL_COUNT:
        stop_run = stop_methods[kill_count % len(stop_methods)]
        process = call_in_fork(
            partial(run_until_file_operation, rng.randrange(80), stop_run), directory
        )
        fits = select_fits(parse_finished_jobs(process.stderr))
        assert not finished_fits & fits
        finished_fits |= fits
        # Every file that has its final name is complete.
        assert read_results(directory / "out").items() <= expected.items()
        if process.returncode:
            assert process.returncode < 0 or "hibermimo: interrupted." in process.stderr
            kill_count += 1
            continue
        assert read_results(directory / "out") == expected
        completed_count, finished_fits = completed_count + 1, set()
        assert completed_count < KILL_COUNT
        directory = write_study(tmp_path / str(completed_count), LIKELIHOOD_STUDY)
    run_forked(directory, "--no-paper")
    assert read_results(directory / "out") == expected


@pytest.fixture(scope="module")
def recovered_study(tmp_path_factory):
    """A sampled study that was run again after one chain was killed, and each run's output."""
    directory = write_study(tmp_path_factory.mktemp("recovered"))
    driver = start_run(directory)
    chain = wait_for_descendant(driver.pid, is_chain)
    chain.suspend()
    try:
        concurrent_output = run_forked(directory, status=1).stderr
    finally:
        chain.kill()
    assert wait_for_exit(driver) == 1
    return directory, {
        "concurrent": concurrent_output,
        "killed": (directory / "console.txt").read_text(),
        "resumed": run_forked(directory, "--no-paper", "--cores", "2").stderr,
    }


def test_a_second_run_in_the_same_directory_is_rejected(recovered_study):
    assert "another run is writing" in recovered_study[1]["concurrent"]


def test_a_killed_chain_does_not_affect_other_models(recovered_study):
    _, outputs = recovered_study
    assert select_fits(parse_finished_jobs(outputs["killed"])) == {"fit quick"}
    expected = {f"{step} bayes" for step in ("fit", "diagnose", "answer", "score")}
    assert parse_finished_jobs(outputs["resumed"]) == expected | {"compare study"}


def test_a_resumed_run_on_two_cores_equals_an_uninterrupted_one_on_one(recovered_study, tmp_path):
    run_forked(write_study(tmp_path), "--no-paper", "--cores=1")
    results = read_results(recovered_study[0] / "out")
    assert {"comparison.csv", "models/bayes/posterior.nc"} < set(results)
    assert results == read_results(tmp_path / "out")


def test_a_sampled_fit_is_up_to_date_with_or_without_its_program(
    recovered_study, tmp_path, monkeypatch
):
    directory = shutil.copytree(recovered_study[0], tmp_path / "copy")
    listing = run_forked(directory, "--no-paper", "--", "--summary").stdout
    assert re.search(r"models/bayes/estimates.csv\t.*\tfit\t.*\tok\tno update", listing)
    monkeypatch.setenv("HIBERMIMO_CACHE", str(tmp_path / "empty cache"))
    assert "Nothing to be done" in run_forked(directory, "--no-paper").stderr


@pytest.mark.parametrize("stop_method", STOP_METHODS)
def test_a_stopped_command_leaves_no_chain_and_no_copy_of_the_data(
    stop_method, tmp_path, monkeypatch
):
    text = """
    data: {rows: rows.csv, outcome: y}
    models: {bayes: {predictors: x, sampler: {chains: 2, draws: 100000}}}
    """
    (temporary_directory := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    driver = start_run(write_study(tmp_path, text))
    wait_for_descendant(driver.pid, is_chain).suspend()
    descendants = psutil.Process(driver.pid).children(recursive=True)
    had_data_file = any(temporary_directory.rglob("data.json"))
    STOP_METHODS[stop_method](driver.pid)
    status = wait_for_exit(driver)
    assert_processes_exit(descendants)
    assert had_data_file and not any(temporary_directory.rglob("data.json"))
    if "-9" in stop_method:
        assert status == -signal.SIGKILL
        return
    lines = (tmp_path / "console.txt").read_text().splitlines()
    messages = [line for line in lines if not re.search("done$|iterations$", line)]
    assert (status, messages) == (1, ["hibermimo: interrupted."])


def run_on_small_disk(size):
    """Run the study on a private tmpfs of `size` bytes, and copy the result to out/."""
    identities = {"setgroups": "deny", "uid_map": f"0 {os.getuid()} 1"}
    identities["gid_map"] = f"0 {os.getgid()} 1"
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNS)
    for name, content in identities.items():
        Path("/proc/self", name).write_text(content)
    Path("small").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "none", "small"], check=True)
    status = main(["run", "study.yaml", "--out", "small/out", "--no-paper"])
    shutil.copytree("small/out", "out")
    return status


@pytest.mark.parametrize("fraction", [0.03, 0.15, 0.4, 0.7])
def test_a_full_disk_gets_one_message_and_the_next_run_recovers(finished_study, fraction, tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("this machine lets no user mount a small disk")
    sizes = [path.stat().st_size for path in (finished_study / "out").rglob("*") if path.is_file()]
    page_count = sum(-(-size // 4096) for size in sizes)
    directory = write_study(tmp_path, LIKELIHOOD_STUDY)
    process = call_in_fork(partial(run_on_small_disk, int(fraction * page_count) * 4096), directory)
    messages = [line for line in process.stderr.splitlines() if not line.endswith(": done")]
    assert (process.returncode, messages) == (1, [f"hibermimo: {DISK_FULL_MESSAGE}"])
    run_forked(directory, "--no-paper")
    assert read_results(directory / "out") == read_results(finished_study / "out")


def test_a_terminal_gets_a_live_display_and_then_the_ranking(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    directory = write_study(tmp_path, LIKELIHOOD_STUDY)
    controller_descriptor, terminal_descriptor = pty.openpty()
    with os.fdopen(terminal_descriptor, "w") as terminal:
        driver = start_fork(partial(main, WITHOUT_PAPER), directory, terminal, terminal)
    output = b""
    # On Linux, reading fails once the other end is closed.
    with contextlib.suppress(OSError):
        while chunk := os.read(controller_descriptor, 4096):
            output += chunk
    os.close(controller_descriptor)
    assert wait_for_exit(driver) == 0
    assert re.search(rb"\d+ of 12 jobs", output) and b": done" not in output
    assert re.search(rb"Ranking\s+\w+ +best +BIC .*out/comparison.csv\s*$", output, re.S)


def test_a_directory_of_another_programs_results_is_rejected(tmp_path):
    directory = write_study(tmp_path)
    (directory / "out").mkdir()
    (directory / "out/comparison.csv").write_text("mine")
    assert "comparison.csv exists, and there is no record" in run_forked(directory, status=2).stderr
    assert read_results(directory / "out") == {"comparison.csv": b"mine"}
