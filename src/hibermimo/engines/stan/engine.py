"""`method: nuts` and `method: hmc`: sample the posterior with a Stan program."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, override

from hibermimo.engines.base import Engine, FitRequest
from hibermimo.engines.timing import CpuTimer
from hibermimo.study.models import ModelSpec, Sampler

if TYPE_CHECKING:
    from hibermimo.engines.results import ChainResult
    from hibermimo.model.structure import Model


class StanEngine(Engine):
    """Runs the fastest Stan program that fits the model, with a process for each chain."""

    compile_megabytes: ClassVar[int] = 3000

    @override
    def fit_model(self, request: FitRequest) -> "ChainResult":
        from hibermimo.engines.stan.chains import sample_posterior

        return sample_posterior(request)

    @override
    def create_timer(self) -> CpuTimer:
        """Return a timer that includes the chains' processes."""
        return CpuTimer()

    @override
    def get_stan_source(self, model: "Model") -> Path:
        from hibermimo.engines.stan.program_selection import select_program

        return select_program(model).source

    @override
    def get_thread_count(self, spec: ModelSpec) -> int:
        return spec.sampler.chains

    @override
    def shorten_run(self, spec: ModelSpec) -> ModelSpec:
        """Return `spec` with chains of at most the default length."""
        lengths = {
            "warmup": min(spec.sampler.warmup, Sampler().warmup),
            "draws": min(spec.sampler.draws, Sampler().draws),
        }
        return spec.model_copy(update={"sampler": spec.sampler.model_copy(update=lengths)})
