"""Compile each Stan program once for a user, into a locked cache."""

import logging
import shutil
import subprocess
import tempfile
from pathlib import Path

from hibermimo.errors import ToolError
from hibermimo.files import (
    ASSETS_DIRECTORY,
    acquire_lock,
    compute_digest,
    compute_file_digest,
    compute_tree_digest,
    read_digests,
    replace_atomically,
    write_json,
)
from hibermimo.toolchain import (
    build_tool_environment,
    ensure_cmdstan_directory,
    get_cache_directory,
    get_package_version,
    get_tool_prefix,
)

log = logging.getLogger(__name__)

STAN_DIRECTORY = ASSETS_DIRECTORY / "stan"
# CmdStan's main program comes prebuilt, so with AVX2 Eigen must still allocate as it does there.
_AVX2_FLAGS = "-march=x86-64-v3 -DEIGEN_MAX_ALIGN_BYTES=16 -DEIGEN_MALLOC_ALREADY_ALIGNED=1"
# Activating the environment sets these, and a program must not depend on whether it was.
_INHERITED_BUILD_VARIABLES = (
    "CXX",
    "CC",
    "CXXFLAGS",
    "CFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "MAKEFLAGS",
    "MFLAGS",
)


def get_source_path(program: str) -> Path:
    """Return the path of the Stan source file named `program`, such as `rows`."""
    return STAN_DIRECTORY / f"{program}.stan"


def compute_source_digest(source: Path) -> str:
    """Return a digest of `source` and of the `functions` directory, whose files it may include."""
    return compute_tree_digest([source, source.parent / "functions"])


def get_program_directory() -> Path:
    """Return the directory of the cache of compiled programs."""
    return get_cache_directory() / "stan"


def get_executable_path(source: Path) -> Path:
    """Return the path of the executable for `source` in the cache, whether or not it exists."""
    # It links to libraries in the environment, so the key includes that environment's path.
    environment_prefix = str(get_tool_prefix("cmdstan"))
    key = compute_digest(
        compute_source_digest(source),
        _get_make_variables(),
        get_package_version("cmdstan"),
        environment_prefix,
    )
    return get_program_directory() / key[:20] / source.stem


def ensure_executable(source: Path) -> Path:
    """Return the executable for `source`, compiling it if the cache has no valid copy."""
    program = get_executable_path(source)

    def log_wait() -> None:
        log.info("Waiting for another process that is compiling %s.", source.name)

    if not _has_valid_checksum(program):
        with acquire_lock(program.with_suffix(".lock"), log_wait):
            if not _has_valid_checksum(program):
                _compile_program(source, source.parent / "functions", program)
    return program


def discard_corrupt_executable(source: Path) -> None:
    """Delete the cached executable for `source` if its checksum is not the recorded one."""
    if not _has_valid_checksum(program := get_executable_path(source)):
        program.unlink(missing_ok=True)


def _has_valid_checksum(program: Path) -> bool:
    """Return whether `program` exists and has the digest that was recorded when it was compiled."""
    recorded = read_digests(program.with_suffix(".json")).get(program.name)
    return program.exists() and recorded == compute_file_digest(program)


def _get_make_variables() -> list[str]:
    """Return the compiler settings, as make's variable assignments.

    Range checks are disabled by a macro, since CmdStan's option would rebuild its main program.
    """
    import numpy as np  # only once a job's threads have been limited

    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    has_avx2 = "X86_V3" in (*extensions["baseline"], *extensions.get("found", ()))
    return [
        "CXX=c++",
        "O=2",
        f"CXXFLAGS_OPTIM=-DSTAN_NO_RANGE_CHECKS -DNDEBUG {_AVX2_FLAGS * has_avx2}",
    ]


def build_make_command(target: Path) -> list[str]:
    """Return the command that compiles `target`.stan, to be run in CmdStan's directory."""
    # In a copied environment these can look out of date, and would be rebuilt with our flags.
    home = ensure_cmdstan_directory()
    prebuilt = [*home.glob("src/cmdstan/main*.[od]"), *home.glob("stan/lib/*/lib/*/lib/*.a")]
    assume_old_options = [f"--assume-old={file.relative_to(home)}" for file in prebuilt]
    stanc_variable = f"STANCFLAGS=--O1 --include-paths={target.parent}"
    return ["make", *assume_old_options, stanc_variable, *_get_make_variables(), str(target)]


def _compile_program(source: Path, functions_directory: Path, program: Path) -> None:
    """Compile `source` in a temporary directory, and store it as `program` with its checksum."""
    log.info("Compiling %s. This takes a minute or two, and happens once.", source.name)
    environment = {
        name: value
        for name, value in build_tool_environment("cmdstan").items()
        if name not in _INHERITED_BUILD_VARIABLES
    }
    # CmdStan's makefile does not accept a path with spaces, which a user's cache may have.
    with tempfile.TemporaryDirectory() as build_directory:
        target = Path(shutil.copy(source, build_directory)).with_suffix("")
        if functions_directory.is_dir():
            shutil.copytree(functions_directory, target.parent / "functions")
        process = subprocess.run(
            build_make_command(target),
            cwd=ensure_cmdstan_directory(),
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if process.returncode:
            raise ToolError(f"{source.name} did not compile:\n{process.stderr[-4000:]}")
        write_json(program.with_suffix(".json"), {program.name: compute_file_digest(target)})
        with replace_atomically(program) as temporary_path:
            shutil.copy(target, temporary_path)
