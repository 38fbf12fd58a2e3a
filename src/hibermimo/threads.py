"""Limit BLAS to one thread, so that the summation order does not depend on the core count."""

from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg  # noqa: F401 (Numba's kernels use its BLAS, which must be loaded to be found)
from threadpoolctl import ThreadpoolController

# Cached, because discovering the thread pools takes longer than a small fit.
_get_controller = cache(ThreadpoolController)


def limit_to_one_thread() -> AbstractContextManager[object]:
    """Return a context manager that limits the BLAS and OpenMP thread pools to one thread."""
    limits: AbstractContextManager[object] = _get_controller().limit(limits=1)
    return limits
