"""Finding and installing CmdStan and Quarto."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from hibermimo import toolchain
from hibermimo.cli.main import main
from hibermimo.errors import ToolError

# A stub package manager. It logs its arguments, and fails halfway if a `.fails` file exists.
PACKAGE_MANAGER_STUB = """#!/bin/sh
PATH=/usr/bin:/bin
echo "$@" >> "$0.calls"
[ -e "$5" ] && { echo "the directory exists"; exit 1; }
mkdir -p "$5/bin"
[ -e "$0.fails" ] && { echo "no network"; exit 1; }
sleep 0.1
"""


@pytest.fixture
def bare_environment(tmp_path, monkeypatch):
    """A virtual environment with an empty cache, and an empty directory as its PATH."""
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    for name in ("CONDA_PREFIX", "MAMBA_EXE", "CONDA_EXE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HIBERMIMO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


def write_package_manager(directory, name="micromamba"):
    """Write the stub as `name` in `directory`, and return the path of its log of calls."""
    (directory / name).write_text(PACKAGE_MANAGER_STUB)
    (directory / name).chmod(0o755)
    return directory / f"{name}.calls"


def test_versions_are_those_of_the_pinned_environment():
    recipe = yaml.safe_load((Path(__file__).parents[2] / "environment.yml").read_text())
    pinned = dict(entry.split("=") for entry in recipe["dependencies"] if isinstance(entry, str))
    for pins in toolchain.PACKAGES.values():
        assert pins.items() <= pinned.items()


def test_quarto_runs_without_activation():
    quarto, environment = (
        toolchain.ensure_tool_prefix() / "bin" / "quarto",
        toolchain.build_tool_environment(),
    )
    output = subprocess.check_output([quarto, "--version"], env=environment, text=True)
    assert output.strip() == toolchain.get_package_version("quarto")


@pytest.mark.parametrize("name", ["micromamba", "mamba", "conda"])
def test_first_use_installs_once_and_logs_it(bare_environment, caplog, name):
    calls = write_package_manager(bare_environment, name)
    with ThreadPoolExecutor() as pool:
        (directory,) = set(pool.map(toolchain.ensure_tool_prefix, ["quarto"] * 3))
    assert directory.is_relative_to(bare_environment / "cache")
    (call,) = calls.read_text().splitlines()
    assert "--override-channels --channel conda-forge quarto=" in call and "cmdstan=" not in call
    (line,) = (
        message for message in caplog.messages if not message.startswith("Waiting for another")
    )
    assert line.startswith(f"Installing Quarto in {directory}")


def test_an_incomplete_installation_is_repeated(bare_environment):
    calls = write_package_manager(bare_environment)
    (bare_environment / "micromamba.fails").touch()
    with pytest.raises(ToolError, match=r"(?s)could not install cmdstan=.*no network"):
        toolchain.ensure_cmdstan_directory()
    (bare_environment / "micromamba.fails").unlink()
    assert toolchain.ensure_cmdstan_directory().parent.is_dir()
    assert len(calls.read_text().splitlines()) == 2


def test_a_missing_package_manager_is_reported(bare_environment):
    assert toolchain.get_package_version("cmdstan") == toolchain.PACKAGES["cmdstan"]["cmdstan"]
    with pytest.raises(ToolError, match=r"CmdStan.*Install micromamba, mamba or conda"):
        toolchain.ensure_cmdstan_directory()
    assert not (bare_environment / "cache").exists()


@pytest.mark.parametrize(("method", "tool"), [("nuts", "CmdStan"), ("ml", "Quarto")])
def test_run_reports_a_missing_tool_before_any_job(bare_environment, capsys, method, tool):
    (bare_environment / "rows.csv").write_text("y\n0\n1\n1\n")
    (bare_environment / "study.yaml").write_text(
        f"data: {{rows: rows.csv, outcome: y}}\nmodels: {{m: {{predictors: 1, method: {method}}}}}"
    )
    assert (
        main(["run", str(bare_environment / "study.yaml"), "--out", str(bare_environment / "out")])
        == 1
    )
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"hibermimo: {tool}") and "Install micromamba" in line
