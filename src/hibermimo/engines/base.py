"""The interface of an engine. The planner imports it, so it imports no numerical library."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from hibermimo.engines.timing import CpuTimer
from hibermimo.study.models import ModelSpec

if TYPE_CHECKING:
    from hibermimo.data.design import Design
    from hibermimo.engines.results import EngineResult
    from hibermimo.model.structure import Model


@dataclass(frozen=True)
class FitRequest:
    """The inputs of one fit. Its result depends on `seed`, and not on `cores`."""

    model: "Model"
    design: "Design"
    seed: int
    cores: int
    name: str  # of the model, for progress messages
    timer: CpuTimer  # the engine adds the time that it spends on estimation


@dataclass(frozen=True)
class Engine(ABC):
    """An estimation algorithm, whose capabilities are declared in `study.methods`.

    Subclasses import their numerical code inside their methods.
    """

    method: str  # the value of `method` in a study file
    compile_megabytes: ClassVar[int] = 0  # peak memory, if a program has to be compiled

    @abstractmethod
    def fit_model(self, request: FitRequest) -> "EngineResult":
        """Estimate the parameters. Relabelling and assessing them is left to the caller."""

    def create_timer(self) -> CpuTimer:
        """Return a timer of the calling thread, since other jobs may share its process."""
        return CpuTimer(time.thread_time)

    def get_stan_source(self, model: "Model") -> Path | None:
        """Return the Stan program that fitting `model` compiles, if there is one."""
        return None

    def get_thread_count(self, spec: ModelSpec) -> int:
        """Return the number of cores that a fit can use."""
        return 1

    def is_fast(self, spec: ModelSpec) -> bool:
        """Return whether a fit to a small table takes no more than a second or two."""
        return False

    def shorten_run(self, spec: ModelSpec) -> ModelSpec:
        """Return `spec` with the settings of a `--quick` run."""
        return spec
