"""The caches of compiled Stan programs and Numba kernels, and their recovery from faults."""

import errno
import fcntl
import os
import shutil
import subprocess
import sys
import threading

import pytest

from hibermimo import toolchain
from hibermimo.engines.stan import compilation
from hibermimo.errors import ToolError
from hibermimo.files import PACKAGE_DIRECTORY, acquire_lock
from hibermimo.likelihood.jit import compile_kernel


@pytest.fixture
def private_cache(tmp_path, monkeypatch):
    """A source file, and the list of compilations into an empty cache, which copy the user's."""
    source = compilation.get_source_path("rows")
    cached_program, compilations = compilation.ensure_executable(source), []

    def copy_program(source, functions_directory, program):
        compilations.append(program)
        shutil.copytree(cached_program.parent, program.parent, dirs_exist_ok=True)

    monkeypatch.setattr(compilation, "_compile_program", copy_program)
    monkeypatch.setattr(compilation, "get_program_directory", lambda: tmp_path)
    return source, compilations


@pytest.mark.parametrize("length", [0, 5000])
def test_a_truncated_program_is_compiled_again(private_cache, length):
    source, compilations = private_cache
    program = compilation.ensure_executable(source)
    assert compilation.ensure_executable(source) and len(compilations) == 1
    program.write_bytes(program.read_bytes()[:length])
    subprocess.run([compilation.ensure_executable(source), "info"], check=True, capture_output=True)
    assert len(compilations) == 2


def test_waiting_for_a_compilation_is_logged(private_cache, caplog):
    source, _ = private_cache
    caplog.set_level("INFO", "hibermimo")
    thread = threading.Thread(target=compilation.ensure_executable, args=[source])
    with acquire_lock(compilation.get_executable_path(source).with_suffix(".lock"), pytest.fail):
        thread.start()
        while not caplog.messages and thread.is_alive():
            thread.join(0.05)
    thread.join()
    assert caplog.messages == ["Waiting for another process that is compiling rows.stan."]


def test_a_lock_does_not_block_without_flock(tmp_path, monkeypatch):
    def raise_unsupported(*_):
        raise OSError(errno.ENOSYS, "no locks")

    monkeypatch.setattr(fcntl, "flock", raise_unsupported)
    entry_count = 0
    with (
        acquire_lock(tmp_path / "a.lock", pytest.fail),
        acquire_lock(tmp_path / "a.lock", pytest.fail),
    ):
        entry_count += 1
    assert entry_count == 1


def test_cmdstans_prebuilt_objects_are_never_rebuilt(tmp_path):
    shutil.copy(compilation.get_source_path("rows"), tmp_path)
    command = [
        *compilation.build_make_command(tmp_path / "rows"),
        "--dry-run",
        "--what-if=src/cmdstan/main.cpp",
    ]
    output = subprocess.check_output(
        command,
        cwd=toolchain.ensure_cmdstan_directory(),
        env=toolchain.build_tool_environment("cmdstan"),
        text=True,
    )
    assert "Linking model" in output and "main.cpp" not in output


def test_an_environment_with_a_space_in_its_path_is_not_used(tmp_path, monkeypatch):
    (tmp_path / "my env").symlink_to(toolchain.ensure_tool_prefix("cmdstan"))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "my env"))
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    assert toolchain.get_tool_prefix("cmdstan").is_relative_to(toolchain.get_cache_directory())


def test_quarto_is_reported_as_unavailable_on_arm_linux(tmp_path, monkeypatch):
    monkeypatch.setattr(toolchain, "_find_installed_prefix", lambda tool: None)
    monkeypatch.setattr(toolchain.platform, "machine", lambda: "aarch64")
    with pytest.raises(ToolError, match=r"no Quarto for ARM Linux.*--no-paper"):
        toolchain.check_tool_available("quarto")


def test_truncated_numba_cache_files_are_compiled_again(tmp_path):
    truncations = {"first": ("nbi", 0), "second": ("nbi", 40), "third": ("nbc", 100)}
    script = tmp_path / "kernels.py"
    script.write_text(
        f"from hibermimo.likelihood.jit import {compile_kernel.__name__} as decorator\n"
        + "".join(
            f"@decorator\ndef {name}(value):\n    return value + 1\nprint({name}(1))\n"
            for name in truncations
        )
    )
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": str(PACKAGE_DIRECTORY.parent),
    }

    def run_script():
        return subprocess.check_output([sys.executable, script], env=environment, text=True).split()

    assert run_script() == ["2"] * 3
    for name, (suffix, length) in truncations.items():
        (file,) = tmp_path.rglob(f"kernels.{name}*.{suffix}")
        file.write_bytes(file.read_bytes()[:length])
    assert run_script() == ["2"] * 3
