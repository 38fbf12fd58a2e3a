"""The decorators that compile a kernel with Numba, with the same settings for every kernel."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba

from hibermimo.files import compute_digest, compute_tree_digest
from hibermimo.links import LINKS

# Numba's cache detects edits only in a function's own file. Kernels in other files depend on these
# files and constants, so their digest is made part of every cached name.
_DEPENDENCY_DIGEST = compute_digest(
    compute_tree_digest(
        Path(__file__).with_name(f"{name}.py")
        for name in ("jit", "kernels", "quadrature", "outer_quadrature", "units")
    ),
    [(name, link.code, link.max_quadrature_step) for name, link in LINKS.items()],
)[:8]


def compile_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on its first call, and cache the result on disk."""
    return _compile_with_cache(function)


def compile_inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """`compile_kernel` for a function so short that passing arrays costs as much as its body."""
    return _compile_with_cache(function, forceinline=True)


def _compile_with_cache[F: Callable[..., Any]](function: F, **options: bool) -> F:
    """Compile `function` with Numba, cached under a name that includes `_DEPENDENCY_DIGEST`."""
    function.__qualname__ += f"_{_DEPENDENCY_DIGEST}"
    jit = numba.njit(
        cache=True,
        nogil=True,
        error_model="numpy",
        fastmath={"reassoc", "contract"},  # reordered sums can use vector instructions
        **options,
    )
    kernel = jit(function)
    _delete_truncated_cache_files(Path(kernel.stats.cache_path))
    return cast(F, kernel)


@cache
def _delete_truncated_cache_files(directory: Path) -> None:
    """Numba raises an error on a truncated cache file, but recompiles if the file is missing."""
    for file in directory.glob(f"*_{_DEPENDENCY_DIGEST}-*.nb[ic]"):
        with suppress(OSError), file.open("rb") as stream:
            stream.seek(max(file.stat().st_size - 1, 0))
            if stream.read() != pickle.STOP:
                file.unlink()
