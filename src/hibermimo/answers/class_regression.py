"""Class means from a regression on the units' class probabilities.

If a variable is independent of the modelled outcomes within a class, its expectation given a unit's
outcomes is the class means weighted by that unit's probabilities. This holds for any distribution
of the variable, and under any selection on observed outcomes. With the modal classes as
instruments, the regression is the BCH method (Bolck, Croon and Hagenaars 2004; Vermunt 2010).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hibermimo.arrays import Floats

_MAX_CONDITION_NUMBER = 100  # the corrected means' errors grow about in proportion
_MIN_SINGULAR_VALUE = 1e-8  # of standardised covariates that are not collinear


@dataclass(frozen=True)
class ClassRegression:
    """A weighted fit of `probability @ intercepts + covariates @ slopes`, as maps of the values."""

    probability: Floats  # (unit, component)
    covariates: Floats  # (unit, covariate), centred
    intercept_weights: Floats  # (component, unit)
    slope_weights: Floats  # (covariate, unit)

    @classmethod
    def from_units(
        cls, probability: Floats, instruments: Floats, covariates: Floats, weight: Floats
    ) -> Self | None:
        """Return None if `instruments`, by (unit, component), do not separate the classes."""
        if not weight.sum() > 0:
            return None
        weight = weight / weight.sum()
        # Subtracting a row first makes a constant column exactly zero.
        covariates = covariates - covariates[weight.argmax()]
        covariates = covariates - weight @ covariates
        sd = np.sqrt(weight @ covariates**2)
        scales, root_weight = 1 / np.where(sd > 0, sd, np.inf), np.sqrt(weight)
        inverse = np.linalg.pinv(root_weight[:, None] * covariates * scales, _MIN_SINGULAR_VALUE)
        projection = scales[:, None] * inverse * root_weight
        weighted_instruments = (instruments - covariates @ (projection @ instruments)).T * weight
        cross_product = weighted_instruments @ probability
        error_matrix = cross_product / (weight @ probability).clip(1e-300)
        if not np.linalg.cond(error_matrix) < _MAX_CONDITION_NUMBER:
            return None
        intercept_weights = np.linalg.solve(cross_product, weighted_instruments)
        slope_weights = projection - projection @ probability @ intercept_weights
        return cls(probability, covariates, intercept_weights, slope_weights)

    def fit_values(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the classes' intercepts, the covariates' slopes and the units' fitted values."""
        intercepts, slopes = self.intercept_weights @ values, self.slope_weights @ values
        return intercepts, slopes, self.probability @ intercepts + self.covariates @ slopes

    def compute_mean_weights(self, covariate_means: Floats) -> Floats:
        """Return the weights by (component, unit) of each class's mean at its `covariate_means`."""
        return self.intercept_weights + covariate_means @ self.slope_weights
