"""Small simulated studies in a directory, and three ways to run them.

`run_study` starts a new interpreter, as a user does. `run_forked` runs the same command in a fork
of this process, which saves the seconds of importing the libraries. `run_jobs` calls the jobs'
functions in this process, without Snakemake.
"""

import logging
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import psutil
import pytest
from simulation import simulate_mixture_table

from hibermimo.cli.main import main
from hibermimo.files import ASSETS_DIRECTORY, acquire_lock
from hibermimo.pipeline.job import run_job
from hibermimo.pipeline.plan import build_plan
from hibermimo.pipeline.run import StudyRun

TIMEOUT_SECONDS = 900
ARGUMENTS = ["run", "study.yaml", "--out", "out"]
COMMAND = [sys.executable, "-m", "hibermimo", *ARGUMENTS]
STUDY = """\
title: A simulated study
seed: 1
data: {rows: rows.csv, outcome: y, group: g, simulated: true}
models:
  bayes:
    predictors: x
    varying: intercept
    sampler: {chains: 2}
  quick:
    predictors: x + job
    method: ml
"""
# Without the paper, all of its jobs run in Snakemake's process.
LIKELIHOOD_STUDY = """\
title: A simulated study
seed: 1
data: {rows: rows.csv, outcome: y, group: g, simulated: true}
models:
  small: {predictors: x, method: ml}
  large: {predictors: x + job, method: ml}
"""
PAPER_STUDY = """\
title: A simulated study
data: {rows: ../data/rows.csv, outcome: y, group: g, simulated: true}
models:
  only: {predictors: x + job, varying: intercept, method: ml}
text: {introduction: introduction.md, sections: section.py, templates: {article: article.py}}
"""
_PRELOADED_MODULES = (
    *("hibermimo.cli.run", "smart_open", "snakemake.cli", "snakemake.profiles", "snakemake.report"),
    "snakemake.workflow",
)
_TEMPLATE_LINE = 'article.say("It has {n} groups.", n=article.fits["only"].record.groups)'


def write_study(directory, text=STUDY):
    """Write study.yaml and its rows.csv, and return `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    simulate_mixture_table(300, 6).to_csv(directory / "rows.csv", index=False)
    (directory / "study.yaml").write_text(text)
    return directory


def write_checkout(directory, text=STUDY):
    """Write a checkout whose only study is config/study.yaml, and return `directory`."""
    write_study(directory / "config", text)
    shutil.copy(ASSETS_DIRECTORY / "Snakefile", directory)
    for name in ("workflow", "profiles"):
        shutil.copytree(ASSETS_DIRECTORY / name, directory / name)
    return directory


def replace_text(path, old, new):
    """Replace the first occurrence of `old` in a file, which must contain it."""
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def run_study(directory, *arguments, status=0, **options):
    """Run `hibermimo run study.yaml --out out` in a new interpreter, and assert its exit status."""
    process = subprocess.run(
        [*COMMAND, *arguments],
        cwd=directory,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        **options,
    )
    assert process.returncode == status, process.stderr
    return process


def run_forked(directory, *arguments, status=0):
    """Run the same command as `run_study`, in a fork of this process."""
    process = call_in_fork(partial(main, [*ARGUMENTS, *arguments]), directory)
    assert process.returncode == status, process.stderr
    return process


def run_snakemake(directory, *arguments, status=0):
    """Run plain `snakemake` in a fork of this process, and return all that it printed."""
    import snakemake.cli

    process = call_in_fork(partial(snakemake.cli.main, ["--cores=2", *arguments]), directory)
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stdout + process.stderr
    return process.stdout + process.stderr


def run_jobs(study_file, output_directory, skip=("notebook", "paper"), **options):
    """Run a study's jobs, except the steps `skip`, in this process, and return its plan.

    `options` are those of `StudyRun`. A later `hibermimo run` finds the results up to date.
    """
    plan = build_plan(StudyRun(study_file, output_directory, **options))
    for spec in plan.specs.values():
        if spec.step.name not in skip:
            run_job(plan.run, plan.study, spec, cores=1)
    return plan


def call_in_fork(function, directory):
    """Call `function` in a fork, and return its exit status and output as a CompletedProcess."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        status = wait_for_exit(start_fork(function, directory, stdout, stderr))
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(function, status, stdout.read(), stderr.read())


def start_fork(function, directory, stdout, stderr):
    """Start a process, in a new session, that exits with the status that `function` returns."""
    _preload_libraries()

    def call_function():
        os.setsid()
        os.chdir(directory)
        os.dup2(stdout.fileno(), 1)
        os.dup2(stderr.fileno(), 2)
        # Undo pytest's capture of output and of log records.
        sys.stdout, sys.stderr = (os.fdopen(fd, "w", 1, closefd=False) for fd in (1, 2))
        logging.getLogger().handlers = []
        sys.exit(function())

    process = multiprocessing.get_context("fork").Process(target=call_function)
    with warnings.catch_warnings():
        # The other threads are pytest-xdist's and the libraries' idle pools.
        warnings.filterwarnings("ignore", ".*is multi-threaded", DeprecationWarning)
        process.start()
    return process


def wait_for_exit(process):
    """Return the exit status of a process from `start_fork`."""
    process.join(TIMEOUT_SECONDS)
    if process.is_alive():
        process.kill()
        pytest.fail(f"process {process.pid} did not exit within {TIMEOUT_SECONDS} seconds")
    return process.exitcode


def wait_for_descendant(pid, predicate):
    """Return the first descendant of process `pid` that satisfies `predicate`."""
    parent, deadline = psutil.Process(pid), time.monotonic() + TIMEOUT_SECONDS
    while parent.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
        for descendant in parent.children(recursive=True):
            with suppress(psutil.Error):
                if predicate(descendant):
                    return descendant
        time.sleep(0.03)
    pytest.fail(f"process {pid} had no descendant that satisfies {predicate.__name__}")


def assert_processes_exit(processes):
    """Assert that all of the psutil `processes` end within 30 seconds."""

    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    assert processes
    deadline = time.monotonic() + 30
    while (survivors := list(filter(is_running, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not survivors


@cache
def _preload_libraries():
    """Import Snakemake and load the numerical kernels once, for every fork to inherit."""
    for module in _PRELOADED_MODULES:
        # The list only saves time, so a module that a library no longer has is no error.
        with suppress(ImportError):
            import_module(module)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = write_study(Path(temporary_directory), LIKELIHOOD_STUDY)
        run_jobs(directory / "study.yaml", directory / "out")


def parse_finished_jobs(output):
    """Return the jobs that a run's standard error reports as done, such as `fit bayes`."""
    jobs = set(re.findall(r"^(\w+ \S+): done$", output, re.MULTILINE))
    return jobs - {"compile rows"}  # which depends on the user's cache


def read_results(output_directory):
    """Return the bytes of every result by its name, without the timing in fit.json."""
    files = {
        path.relative_to(output_directory): path
        for path in output_directory.rglob("*")
        if path.is_file()
    }
    return {
        name.as_posix(): re.sub(rb'"cpu_seconds": [\d.]+', b"", path.read_bytes())
        for name, path in files.items()
        if name.parts[0] not in (".work", "logs")
    }


@pytest.fixture(scope="session")
def paper_checkout(tmp_path_factory):
    """A checkout in which `snakemake` built PAPER_STUDY, once for all workers. Do not modify it."""
    base = tmp_path_factory.getbasetemp()
    shared_directory = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    checkout, marker = shared_directory / "paper checkout", shared_directory / "paper.ready"
    with acquire_lock(shared_directory / "paper.lock", lambda: None):
        if not marker.exists():
            shutil.rmtree(checkout, ignore_errors=True)
            _build_paper_checkout(checkout)
            marker.touch()
    return checkout


def _build_paper_checkout(checkout):
    """Write PAPER_STUDY with an author's text, notebook and template, and build it."""
    config = write_checkout(checkout, PAPER_STUDY) / "config"
    (checkout / "data").mkdir()
    simulate_mixture_table(300, 12).to_csv(checkout / "data" / "rows.csv", index=False)
    (config / "introduction.md").write_text("An opening.\n")
    shutil.copyfile(ASSETS_DIRECTORY / "reports" / "own_section.py", config / "section.py")
    template = shutil.copyfile(ASSETS_DIRECTORY / "reports" / "article.py", config / "article.py")
    replace_text(template, "article.prediction()", _TEMPLATE_LINE)
    output = run_snakemake(checkout, "results/study/paper.pdf", "--config", "run_notebooks=true")
    assert "results/study/paper.html" in output.splitlines()
