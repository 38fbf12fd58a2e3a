"""The CPU time of a fit."""

import resource
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


def get_cpu_seconds() -> float:
    """Return the user and system time of this process and its finished children."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


@dataclass
class CpuTimer:
    """Accumulates in `seconds` the time that is spent inside `measure_block` blocks."""

    get_time: Callable[[], float] = get_cpu_seconds
    seconds: float = 0.0

    @contextmanager
    def measure_block(self) -> Iterator[None]:
        """Add the duration of the `with` block to `seconds`."""
        start_time = self.get_time()
        yield
        self.seconds += self.get_time() - start_time
