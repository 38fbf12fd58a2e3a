"""Configure a Stan program's sampler for a model, and run its chains."""

from dataclasses import replace

import numpy as np

from hibermimo.engines.base import FitRequest
from hibermimo.engines.results import ChainResult
from hibermimo.engines.stan import sampler
from hibermimo.engines.stan.compilation import ensure_executable
from hibermimo.engines.stan.program_selection import select_program
from hibermimo.engines.stan.sampler import SamplingJob, run_hmc_chains, run_nuts_chains
from hibermimo.study.models import Sampler

_MAX_DENSE_METRIC_DIMENSION = 40
_ALGORITHMS = {"nuts": run_nuts_chains, "hmc": run_hmc_chains}


def sample_posterior(request: FitRequest) -> ChainResult:
    """Compile the model's program if needed, and run its chains. Compilation is not timed."""
    model, design, timer = request.model, request.design, request.timer
    rng = np.random.default_rng(request.seed)
    program_class = select_program(model)
    ensure_executable(program_class.source)
    with timer.measure_block():
        program = program_class(model, design, rng)
        data = program.build_data()

    def run_chains(job: SamplingJob) -> ChainResult:
        """Run `job`, and convert its draws to the data's units."""
        with timer.measure_block():
            chains = sampler.run_sampler(job)
            sample = program.extract_parameters(chains.draws, rng)
            chains.draws.clear()

        def rerun_chains(settings: Sampler) -> ChainResult:
            """Run the chains again with `settings` and a new seed."""
            return run_chains(replace(job, settings=settings, seed=int(rng.integers(2**31))))

        statistics = chains.statistics
        return ChainResult(sample, statistics, job.settings, job.seed, program.mode, rerun_chains)

    has_latent_labels = model.spec.components > 1 and bool((design.label < 0).any())
    # The normal approximation misses what couples components, or the link's shape, to the rest.
    is_coupled = (has_latent_labels and not model.spec.per_group) or bool(model.link.shape_names)
    return run_chains(
        SamplingJob(
            source=program.source,
            data=data,
            outputs=program.outputs,
            algorithm=_ALGORITHMS[model.spec.method],
            settings=model.spec.sampler,
            seed=request.seed,
            cores=request.cores,
            start_radius=5.0 if model.exchangeable_components else 2.0,
            is_near_standard_normal=not is_coupled,
            dense_metric=is_coupled and program.dimension <= _MAX_DENSE_METRIC_DIMENSION,
            name=request.name,
        )
    )
