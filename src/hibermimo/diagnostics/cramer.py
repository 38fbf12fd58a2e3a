"""The limiting distribution of the Cramer-von Mises statistic."""

import numpy as np
from scipy import special

from hibermimo.arrays import Floats

# Each formula is exact to rounding on its side of this statistic.
_TAIL_THRESHOLD = 1.0
_SERIES_TERM_COUNT = 5
_TAIL_NODE_COUNT = 128


def compute_cramer_von_mises_p_value(statistic: Floats) -> Floats:
    """Return the probability that the integral of a squared Brownian bridge exceeds `statistic`."""
    p_value = np.where(statistic <= 0, 1.0, np.nan)
    is_body = (statistic > 0) & (statistic <= _TAIL_THRESHOLD)
    is_tail = statistic > _TAIL_THRESHOLD
    p_value[is_body] = 1 - _compute_cdf(statistic[is_body])
    p_value[is_tail] = _compute_upper_tail(statistic[is_tail])
    return p_value


def _compute_cdf(statistic: Floats) -> Floats:
    """Return the CDF by a series of Bessel functions.

    Anderson and Darling (1952), Ann. Math. Statist. 23, 193-212.
    """
    term_indices = np.arange(_SERIES_TERM_COUNT)
    weights = (
        special.gamma(term_indices + 0.5)
        / special.gamma(term_indices + 1)
        * np.sqrt(4 * term_indices + 1)
    )
    # A term is zero long before this cap, and the Bessel function fails far beyond it.
    argument = np.minimum((4 * term_indices + 1) ** 2 / (16 * statistic[:, None]), 1e3)
    bessel = np.exp(-argument) * special.kv(0.25, argument)
    return np.asarray(bessel @ weights / np.sqrt(np.pi**3 * statistic))


def _compute_upper_tail(statistic: Floats) -> Floats:
    """Return the survival function by the first term of Smirnov's (1936) alternating series.

    The next term is exp(-4 pi^2 x) times the first, which is 2/pi times the integral from pi to 2
    pi of exp(-x t^2 / 2) / sqrt(-t sin t). Chebyshev nodes absorb the singularities at both ends.
    All the weights are positive, so the result decreases in x, and small p-values keep their
    relative accuracy.
    """
    angles = (np.arange(_TAIL_NODE_COUNT) + 0.5) * np.pi / _TAIL_NODE_COUNT
    nodes = np.pi * (3 - np.cos(angles)) / 2
    weights = np.pi / _TAIL_NODE_COUNT * np.sin(angles) / np.sqrt(-nodes * np.sin(nodes))
    with np.errstate(under="ignore"):
        return np.asarray(np.exp(-statistic[:, None] * nodes**2 / 2) @ weights)
