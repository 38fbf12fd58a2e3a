"""`method: mcem`: approach the maximum of the marginal likelihood by Monte Carlo EM."""

from typing import TYPE_CHECKING, override

from hibermimo.engines.base import Engine, FitRequest

if TYPE_CHECKING:
    from hibermimo.engines.results import MaximumResult


class MonteCarloEmEngine(Engine):
    """Takes its standard errors from the exact maximum that is nearest to its estimate."""

    @override
    def fit_model(self, request: FitRequest) -> "MaximumResult":
        """Maximise the likelihood by Monte Carlo EM."""
        from hibermimo.engines.mcem.estimation import estimate_by_em

        with request.timer.measure_block():
            return estimate_by_em(request.model, request.design, request.seed)
