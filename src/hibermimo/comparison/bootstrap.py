"""The bootstrap likelihood-ratio test of one additional component (McLachlan 1987).

The statistic has no chi-squared distribution, since the null model lies on the boundary of the
alternative's parameter space, where the additional component is not identified.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.fitting.point import exact_maximum
from hibermimo.likelihood.group_effects import redraw_groups
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model
from hibermimo.prediction.simulation import simulate_successes
from hibermimo.threads import limit_to_one_thread

_RANDOM_STREAM = 3  # distinct from the streams of the fit and its checks
_TIE_TOLERANCE = 1e-4


@dataclass(frozen=True)
class BootstrapTest:
    """A parametric bootstrap of `alternative` against `null`, which has one component fewer."""

    null: tuple[Model, Design]
    alternative: tuple[Model, Design]
    null_maximum: Parameters  # the outcomes are simulated from it
    seed: int

    def simulate_statistics(self, replicates: Iterable[int]) -> Floats:
        """Return the likelihood-ratio statistic of each numbered replicate.

        Each replicate has its own random stream, so the result does not depend on the batching.
        """
        with limit_to_one_thread():
            return np.array([self._simulate_statistic(replicate) for replicate in replicates])

    def _simulate_statistic(self, replicate: int) -> float:
        """Simulate outcomes from the null model, refit both models and return the statistic."""
        null_model, null_design = self.null
        rng = np.random.default_rng([self.seed, _RANDOM_STREAM, replicate])
        parameters = redraw_groups(null_model, self.null_maximum, null_design, rng)
        successes = simulate_successes(null_model, parameters, null_design, rng)[:, 0].astype(float)
        # A shorter search than the observed data had would bias the statistics downwards.
        null_fit, alternative_fit = (
            exact_maximum(model, replace(design, successes=successes), int(rng.integers(2**31)))
            for model, design in (self.null, self.alternative)
        )
        return max(2 * (alternative_fit.log_likelihood - null_fit.log_likelihood), 0.0)


def compute_bootstrap_p_value(observed: float, statistics: Floats) -> float:
    """Return the share of `statistics` that reach `observed`, counting it as one replicate.

    A NaN, from a replicate with no maximum, counts as reaching it.
    """
    exceedance_count = (~(statistics < observed - _TIE_TOLERANCE)).sum()
    return float((1 + exceedance_count) / (1 + len(statistics)))
