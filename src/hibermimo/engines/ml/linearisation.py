"""A likelihood fit's covariance, and what ties its draws to the sampling units."""

from dataclasses import dataclass

import numpy as np

from hibermimo.arrays import Floats, Ints

_MAX_DEGREES_OF_FREEDOM = 1e8


@dataclass(frozen=True)
class AdjustedCovariance:
    """The covariance that Wald's tests and intervals use when the groups are few."""

    matrix: Floats  # (parameter, parameter)
    changes: Floats  # (sigma, parameter, parameter): for one standard error of each sigma's axis

    def select_parameters(self, indices: Ints) -> "AdjustedCovariance":
        """Return that of the parameters at `indices`."""
        rows = np.asarray(indices)[:, None]
        return AdjustedCovariance(self.matrix[rows, indices], self.changes[:, rows, indices])

    def transform_parameters(self, contrasts: Floats) -> "AdjustedCovariance":
        """Return that of the rows of `contrasts` times the parameters."""
        return AdjustedCovariance(
            contrasts @ self.matrix @ contrasts.T, contrasts @ self.changes @ contrasts.T
        )

    def compute_marginal_references(self) -> tuple[Floats, Floats]:
        """Return the scale and Satterthwaite's degrees of freedom of each parameter's t."""
        variances = np.diag(self.matrix)
        changes = np.diagonal(self.changes, axis1=1, axis2=2) / variances.clip(1e-300)
        return np.sqrt(variances), _convert_to_degrees_of_freedom((changes**2).sum(axis=0))

    def compute_joint_degrees_of_freedom(self) -> float:
        """Return the denominator's for an F test of all the parameters, whatever their coding."""
        sd = np.sqrt(np.diag(self.matrix))
        changes = np.linalg.solve(self.matrix / np.outer(sd, sd), self.changes / np.outer(sd, sd))
        return float(_convert_to_degrees_of_freedom((changes * changes.mT).sum() / len(sd)))


@dataclass(frozen=True)
class Linearisation:
    """The first-order approximation at the maximum. An axis is a curved one of axes.py."""

    # By (parameter, axis): a square root of the covariance of the population's parameters.
    covariance_root: Floats
    point: Floats  # the maximum, in free coordinates
    # By (free coordinate, axis): from a sampling unit's score to its part of each axis's score.
    score_loadings: Floats
    normal_scores: Floats  # by (draw, axis): the independent standard normal scores of each draw
    # By (cluster, axis): each cluster's part of each axis's score, for a mixture's profiles.
    cluster_loadings: Floats | None = None
    # The rest is None unless the draws are corrected for few groups.
    adjusted_matrix: Floats | None = None
    adjusted_changes: Floats | None = None
    # By (draw, component, sigma or correlation): the draws of these without that correction.
    profile_draws: Floats | None = None

    @property
    def adjusted_covariance(self) -> AdjustedCovariance | None:
        """That of the population's parameters, or None without a correction for few groups."""
        if self.adjusted_matrix is None or self.adjusted_changes is None:
            return None
        return AdjustedCovariance(self.adjusted_matrix, self.adjusted_changes)


DIMENSIONS = {
    "covariance_root": ("parameter", "axis"),
    "point": ("coordinate",),
    "score_loadings": ("coordinate", "axis"),
    "normal_scores": ("draw", "axis"),
    "cluster_loadings": ("cluster", "axis"),
    "adjusted_matrix": ("parameter", "second_parameter"),
    "adjusted_changes": ("sigma_axis", "parameter", "second_parameter"),
    "profile_draws": ("draw", "component", "covariance_parameter"),
}


def _convert_to_degrees_of_freedom(relative_variance: Floats) -> Floats:
    """Return those of the chi-squared whose variance over its squared mean is given; at least 1."""
    return np.asarray(2 / np.clip(relative_variance, 2 / _MAX_DEGREES_OF_FREEDOM, 2))
