"""The level of every credible and confidence interval that is reported."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from hibermimo.arrays import Floats

INTERVAL_LEVEL = 0.95
# Rounded, since 1 - 0.95 is not 0.05 in floating point.
INTERVAL_QUANTILES = (round((1 - INTERVAL_LEVEL) / 2, 12), round((1 + INTERVAL_LEVEL) / 2, 12))
NORMAL_CRITICAL_VALUE = float(ndtri(INTERVAL_QUANTILES[1]))


def compute_critical_value(degrees_of_freedom: ArrayLike) -> Floats:
    """Return the half-width of an interval in standard errors, from Student's t."""
    return np.asarray(stdtrit(degrees_of_freedom, INTERVAL_QUANTILES[1]))


def compute_widening(degrees_of_freedom: ArrayLike) -> Floats:
    """Return the factor by which Student's t widens a normal interval."""
    return np.asarray(compute_critical_value(degrees_of_freedom) / NORMAL_CRITICAL_VALUE)
