"""Find CmdStan, the compiler and Quarto, or else install them in the user's cache."""

import logging
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path

from hibermimo.errors import ToolError
from hibermimo.files import acquire_lock, compute_digest

log = logging.getLogger(__name__)

type Tool = Literal["quarto", "cmdstan"]

# Each tool has a separate environment, so that a study without a sampler needs no compiler.
# A test holds these versions equal to those in environment.yml.
PACKAGES: dict[Tool, dict[str, str]] = {
    "quarto": {"quarto": "1.9.38", "typst": "0.14.2", "pandoc": "3.8.3"},
    "cmdstan": {"cmdstan": "2.39.0", "cxx-compiler": "1.11.0", "make": "4.4.1"},
}
_DISPLAY_NAMES = {"quarto": "Quarto", "cmdstan": "CmdStan with a C++ compiler"}
# Activating the environment would set these, and Quarto cannot find its components without them.
_QUARTO_PATHS = {
    "QUARTO_DENO": "bin/deno",
    "QUARTO_PANDOC": "bin/pandoc",
    "QUARTO_ESBUILD": "bin/esbuild",
    "QUARTO_TYPST": "bin/typst",
    "QUARTO_DART_SASS": "bin/sass",
    "QUARTO_SHARE_PATH": "share/quarto",
    "QUARTO_DENO_DOM": "lib/deno_dom.so",
}
_COMPLETION_MARKER = ".ready"


def get_cache_directory() -> Path:
    """Return HIBERMIMO_CACHE, or else the platform's cache directory for the user."""
    return Path(os.environ.get("HIBERMIMO_CACHE") or user_cache_path("hibermimo")).resolve()


def ensure_tool_prefix(tool: Tool = "quarto") -> Path:
    """Return the conda environment that holds `tool`, and install one if there is none."""
    return _find_installed_prefix(tool) or _install_tool(tool)


def get_tool_prefix(tool: Tool) -> Path:
    """Return the directory that `ensure_tool_prefix` would return, without installing anything."""
    return _find_installed_prefix(tool) or _get_cached_prefix(tool)


def check_tool_available(tool: Tool) -> None:
    """Raise `ToolError` if `tool` is absent and cannot be installed. This installs nothing."""
    if not _find_installed_prefix(tool):
        _find_package_manager(tool)


def ensure_cmdstan_directory() -> Path:
    """Return CmdStan's home directory, and install CmdStan if it is absent."""
    return ensure_tool_prefix("cmdstan") / "bin" / "cmdstan"


def get_package_version(package: str) -> str:
    """Return the installed version of `package`, or else the pinned one. This installs nothing."""
    for tool, versions in PACKAGES.items():
        if package in versions:
            directory = _find_installed_prefix(tool)
            installed = _read_installed_version(directory, package) if directory else None
            return installed or versions[package]
    return "unknown"


def build_tool_environment(tool: Tool = "quarto") -> dict[str, str]:
    """Return this process's environment variables, with those that `tool` needs and its PATH."""
    directory = ensure_tool_prefix(tool)
    search_path = os.pathsep.join([str(directory / "bin"), os.environ.get("PATH", os.defpath)])
    relative_paths = _QUARTO_PATHS if tool == "quarto" else {}
    return {
        **os.environ,
        **{name: str(directory / relative_path) for name, relative_path in relative_paths.items()},
        "PATH": search_path,
    }


def run_command(
    command: Sequence[str | Path],
    directory: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run `command` without input, with its standard error merged into the result's `stdout`."""
    return subprocess.run(
        command,
        cwd=directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )


def _read_installed_version(directory: Path, package: str) -> str | None:
    """Return the version of `package` in the conda environment `directory`, or None if absent."""
    records = sorted((directory / "conda-meta").glob(f"{package}-[0-9]*.json"))
    return records[-1].stem.rsplit("-", 2)[1] if records else None


def _get_cached_prefix(tool: Tool) -> Path:
    """Return the cache directory for the pinned versions of `tool`, whether or not it exists."""
    return get_cache_directory() / "tools" / f"{tool}-{compute_digest(PACKAGES[tool])[:8]}"


def _find_installed_prefix(tool: Tool) -> Path | None:
    """Return the active environment if it has `tool`, else a complete cached one, else None."""
    for candidate in filter(None, (sys.prefix, os.environ.get("CONDA_PREFIX"))):
        # Neither make nor Quarto's launcher accepts a path with a space, so the cache is used then.
        if not _has_whitespace(candidate) and all(
            _read_installed_version(Path(candidate), package) for package in PACKAGES[tool]
        ):
            return Path(candidate)
    cached = _get_cached_prefix(tool)
    return cached if (cached / _COMPLETION_MARKER).exists() else None


def _has_whitespace(path: str) -> bool:
    return any(map(str.isspace, path))


def _list_package_specs(tool: Tool) -> list[str]:
    """Return the `package=version` arguments that install `tool`."""
    return [f"{package}={version}" for package, version in PACKAGES[tool].items()]


def _find_package_manager(tool: Tool) -> str:
    """Return the path of micromamba, mamba or conda, or raise if none can install `tool`."""
    directory = _get_cached_prefix(tool)
    name = _DISPLAY_NAMES[tool]
    packages = " ".join(_list_package_specs(tool))
    if tool == "quarto" and (sys.platform, platform.machine()) == ("linux", "aarch64"):
        raise ToolError(
            "conda-forge has no Quarto for ARM Linux, so the paper cannot be rendered here. "
            "Add --no-paper, then copy the output directory to another machine and run the study "
            "there."
        )
    # Where conda is only a shell function, its start-up script names the program in a variable.
    programs = ("micromamba", "mamba", "conda", *map(os.environ.get, ("MAMBA_EXE", "CONDA_EXE")))
    manager = next(filter(None, map(shutil.which, filter(None, programs))), None)
    if manager is None:
        raise ToolError(
            f"{name} is needed and was not found. Install micromamba, mamba or conda, put it on "
            f"the PATH and run this again: it then installs {packages} in {directory}."
        )
    if _has_whitespace(str(directory)):
        raise ToolError(
            f"{name} cannot run from {directory}, whose path has a space. "
            "Set HIBERMIMO_CACHE to a directory without one."
        )
    return manager


def _install_tool(tool: Tool) -> Path:
    """Install `tool` in the cache, unless another process has, and return its prefix."""
    directory = _get_cached_prefix(tool)
    name = _DISPLAY_NAMES[tool]
    manager = _find_package_manager(tool)
    try:
        log_wait = partial(log.warning, "Waiting for another process that is installing %s.", name)
        with acquire_lock(directory.with_suffix(".lock"), log_wait):
            if not (directory / _COMPLETION_MARKER).exists():
                log.warning(
                    "Installing %s in %s with %s. This happens once.", name, directory, manager
                )
                _create_environment(manager, directory, _list_package_specs(tool))
    except OSError as error:
        raise ToolError(
            f"{name} could not be installed: {error}. Set HIBERMIMO_CACHE to a writable directory."
        ) from None
    return directory


def _create_environment(manager: str, directory: Path, package_specs: list[str]) -> None:
    """Create the conda environment `directory` from conda-forge, replacing an incomplete one."""
    # A conda environment cannot be moved, so it is built in place and marked when complete.
    shutil.rmtree(directory, ignore_errors=True)
    command = [manager, "create", "--yes", "--quiet", "--prefix", str(directory)]
    process = run_command(
        [*command, "--override-channels", "--channel", "conda-forge", *package_specs]
    )
    if process.returncode:
        raise ToolError(
            f"{manager} could not install {' '.join(package_specs)}. Check the network and the "
            f"free space in {directory.parent}, then run this again. Its output:\n"
            f"{process.stdout[-2000:]}"
        )
    (directory / _COMPLETION_MARKER).touch()
