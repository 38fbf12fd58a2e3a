"""The null distribution of a likelihood-ratio statistic, also where the null is on a boundary.

It is a mixture of chi-squares, whose weights are the intrinsic volumes of the cone of alternatives
in the metric of the information (Self and Liang 1987; Shapiro 1988).
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from hibermimo.arrays import Floats

# The optimiser's tolerance can leave a full model's maximum this far below its submodel's.
_LOG_LIKELIHOOD_TOLERANCE = 0.01
_MIN_EIGENVALUE_RATIO = 1e-8  # of an information matrix that has full rank
_ANGLES = (np.arange(256) + 0.5) * np.pi / 512
# The determinant, as a quadratic form in two variances and twice their covariance.
_DETERMINANT_FORM = np.array([[0, 0.5, 0], [0.5, 0, 0], [0, 0, -0.25]])


@dataclass(frozen=True)
class NullDistribution:
    """A mixture of the chi-squares with the highest degrees of freedom up to `df`."""

    df: int  # the number of added parameters
    weights: tuple[float, ...] = (1.0,)  # in rising order of the degrees of freedom
    is_bound: bool = False  # whether the weights only give an upper bound on the p-value

    @property
    def kind(self) -> Literal["chi-squared", "mixture", "bound"]:
        """The value of `lrt_reference` in comparison.csv."""
        return "bound" if self.is_bound else "mixture" if len(self.weights) > 1 else "chi-squared"

    def compute_p_value(self, statistic: float) -> float:
        """Return the p-value of a likelihood-ratio statistic, or NaN if it is clearly negative."""
        if statistic < -2 * _LOG_LIKELIHOOD_TOLERANCE:
            return np.nan
        if statistic < 1e-6:
            return 1.0
        degrees = self.df - np.arange(len(self.weights))[::-1]
        return float(np.nan_to_num(chdtrc(degrees, statistic)) @ self.weights)


def compute_cone_weights(information: Floats) -> tuple[float, ...] | None:
    """Return the weights for two variances, or for a 2 by 2 covariance matrix.

    `information` is of the two variances, and then of twice any covariance. The result is None if
    it is singular.
    """
    eigenvalues = np.linalg.eigvalsh(information)
    if not eigenvalues[0] > _MIN_EIGENVALUE_RATIO * abs(eigenvalues[-1]):
        return None
    covariance = np.linalg.inv(information)
    if len(covariance) == 2:
        correlation = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
        interior = float(0.25 + np.arcsin(correlation) / (2 * np.pi))
        return 0.5 - interior, 0.5, interior
    # Whitened, the positive semidefinite matrices are an elliptic cone, and so is its polar cone.
    root = np.linalg.cholesky(covariance)
    form = np.linalg.eigvalsh(root.T @ _DETERMINANT_FORM @ root)
    squared_tangents = -form[2] / form[:2]
    interior, apex = map(_compute_cone_probability, (squared_tangents, 1 / squared_tangents))
    # The weights of the even degrees of freedom add up to a half, as do those of the odd ones.
    return apex, 0.5 - interior, 0.5 - apex, interior


def _compute_cone_probability(squared_tangents: Floats) -> float:
    """Return the share of the sphere in an elliptic cone, given its two half-angles' tan^2."""
    squared_cotangent = (
        np.cos(_ANGLES) ** 2 / squared_tangents[0] + np.sin(_ANGLES) ** 2 / squared_tangents[1]
    )
    return float((1 - np.sqrt(squared_cotangent / (1 + squared_cotangent))).mean() / 2)
