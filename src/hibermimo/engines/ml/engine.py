"""`method: ml`: maximise the marginal likelihood by Newton's method."""

from typing import TYPE_CHECKING, override

from hibermimo.engines.base import Engine, FitRequest
from hibermimo.study.models import ModelSpec

if TYPE_CHECKING:
    from hibermimo.engines.results import MaximumResult


class MaximumLikelihoodEngine(Engine):
    """Searches from many starting points if labels are latent, and from one otherwise."""

    @override
    def fit_model(self, request: FitRequest) -> "MaximumResult":
        """Search for the global maximum of the likelihood, and approximate its uncertainty."""
        import numpy as np

        from hibermimo.engines.ml.approximation import MaximumApproximation
        from hibermimo.engines.ml.search import build_starts, find_global_maximum
        from hibermimo.engines.results import MaximumResult
        from hibermimo.likelihood.density import LogDensity
        from hibermimo.likelihood.parameterization import UnconstrainedParameterization

        with request.timer.measure_block():
            parameterization = UnconstrainedParameterization(request.model, request.design)
            rng = np.random.default_rng(request.seed)
            starts = build_starts(parameterization, rng)
            density = LogDensity(parameterization)
            maximum = find_global_maximum(density, starts, rng)
            approximation = MaximumApproximation.from_estimate(
                density, request.design, maximum.point, maximum, rng
            )
            return MaximumResult(
                approximation=approximation,
                estimates=approximation.summarise_population(),
                log_likelihood=maximum.value,
                search=maximum,
                newton_failed=not maximum.converged,
            )

    @override
    def is_fast(self, spec: ModelSpec) -> bool:
        """Return whether the search uses the default number of starts."""
        return not spec.optimiser.starts
