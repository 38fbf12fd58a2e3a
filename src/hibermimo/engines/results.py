"""What an engine returns: chains from a posterior, or a maximum of the likelihood."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from hibermimo.arrays import Floats
from hibermimo.engines.ml.approximation import MaximumApproximation
from hibermimo.engines.ml.search import Maximum
from hibermimo.model.parameters import Parameters
from hibermimo.study.models import Sampler


@dataclass(frozen=True)
class ChainResult:
    """One run of a sampler. Its components are not yet relabelled."""

    sample: Parameters  # the chains' draws, one chain after another
    statistics: dict[str, Floats]  # by (chain, draw), under ArviZ's names
    settings: Sampler
    seed: int
    search: Maximum | None  # the search for the mode that the chains start near, if there was one
    rerun_chains: Callable[[Sampler], ChainResult]  # runs again with other settings and a new seed


@dataclass(frozen=True)
class EmSummary:
    """The iterations of Monte Carlo EM."""

    path: pd.DataFrame  # path.csv
    iteration_count: int
    met_stopping_rule: bool  # true also if the number of iterations was fixed
    averaged_run_count: int  # the independent runs whose mean is the estimate


@dataclass(frozen=True)
class MaximumResult:
    """An estimate at or near the maximum of the marginal likelihood."""

    approximation: MaximumApproximation
    estimates: pd.DataFrame  # the rows of estimates.csv that belong to no single group
    log_likelihood: float  # at the estimate
    search: Maximum  # the maxima that were reached from the starting points
    newton_failed: bool = False  # whether the estimate is a Newton iterate that did not converge
    em_summary: EmSummary | None = None

    @property
    def max_log_likelihood(self) -> float:
        """The highest exact maximum that was reached, from the estimate or from any start."""
        return max(
            self.approximation.curvature.maximum.value, float(self.search.start_values.max())
        )

    @property
    def log_likelihood_gap(self) -> float:
        """How far `log_likelihood` is below `max_log_likelihood`."""
        return max(self.max_log_likelihood - self.log_likelihood, 0.0)


type EngineResult = ChainResult | MaximumResult
