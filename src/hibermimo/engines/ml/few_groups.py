"""Corrections for a sigma that is estimated from few groups.

The covariance of the group-level coefficients grows with the sigmas. Their maximum understates it,
since it ignores those coefficients' degrees of freedom, and is itself uncertain. Both follow
from the coefficients' covariance given the sigmas, which the profiles' nodes provide.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hibermimo.arrays import Floats

# A direction is group-level if its log variance changes by this much for each unit of a sigma's
# likelihood root. With n informative groups the change is about sqrt(2 / n), so n is at most 800.
_MIN_LOG_CHANGE = 0.05
_MAX_DIRECTION_COUNT = 40


@dataclass(frozen=True)
class ConditionalCovariance:
    """The covariance of the group-level directions, as a linear function of the squared sigmas.

    It is the identity at the maximum. For normal outcomes in equal groups, linearity is exact.
    """

    basis: Floats  # (axis, direction), with orthonormal columns
    estimates: Floats  # (sigma,)
    slopes: Floats  # (sigma, direction, direction)
    min_variance: float

    @classmethod
    def from_nodes(
        cls, estimates: Floats, sigmas: Floats, roots: Floats, information: Floats
    ) -> Self | None:
        """Fit it to profile nodes. Return None if no direction is group-level.

        `sigmas` is by (node, sigma), and `information` by (node, axis, axis).
        """
        eigenvalues, eigenvectors = np.linalg.eigh(information)
        changes = sigmas**2 - estimates**2
        is_usable = (eigenvalues[:, 0] > 0) & changes.any(axis=1)
        eigenvalues, eigenvectors, changes, roots = (
            array[is_usable] for array in (eigenvalues, eigenvectors, changes, roots)
        )
        log_changes = np.log(eigenvalues) / roots.clip(1)[:, None]
        squared_changes = (eigenvectors * log_changes[:, None] ** 2) @ eigenvectors.mT
        # Each profile has about an equal share of the nodes.
        sizes, basis = np.linalg.eigh(
            squared_changes.sum(axis=0) * len(estimates) / max(len(roots), 1)
        )
        basis = basis[:, sizes > _MIN_LOG_CHANGE**2][:, -_MAX_DIRECTION_COUNT:]
        if not basis.size:
            return None
        covariances = basis.T @ (eigenvectors / eigenvalues[:, None]) @ eigenvectors.mT @ basis
        count = basis.shape[1]
        # Nodes that few draws reach count less.
        weights = (np.exp(-(roots**2) / 8) / np.linalg.norm(changes, axis=1))[:, None]
        increases = (covariances - np.eye(count)).reshape(len(roots), -1)
        slopes = np.linalg.lstsq(weights * changes, weights * increases)[0]
        min_variance = min(np.linalg.eigvalsh(covariances).min(), 1)
        return cls(basis, estimates, slopes.reshape(-1, count, count), min_variance)

    def compute_power(self, sigmas: Floats, exponent: float) -> Floats:
        """Return a power of the covariance at each row of `sigmas`: (row, direction, direction)."""
        variances, vectors = self._decompose(sigmas)
        return np.asarray((vectors * variances[:, None] ** exponent) @ vectors.mT)

    def scale_scores(self, scores: Floats, sigmas: Floats) -> Floats:
        """Give each row of `scores`, by (row, axis), the covariance at that row of `sigmas`."""
        projected = scores @ self.basis
        scaled = (projected[:, None] @ self.compute_power(sigmas, 0.5))[:, 0]
        return np.asarray(scores + (scaled - projected) @ self.basis.T)

    def compute_root_shifts(self, sigmas: Floats, roots: Floats) -> Floats:
        """Return by how much each of `roots` exceeds the modified root, at its row of `sigmas`.

        The modified root (Barndorff-Nielsen 1986) has two terms. Half the log determinant is the
        adjustment of Cox and Reid (1987), as in REML. A third of the largest log variance corrects
        for the skewness of an estimated variance, as it does for normal outcomes.
        """
        skewness = np.log(self._decompose(sigmas)[0][:, -1]) / 3
        return np.asarray((self.compute_adjustments(sigmas) + skewness) / roots)

    def compute_adjustments(self, sigmas: Floats) -> Floats:
        """Return what the restricted log-likelihood adds to the profile at each row of `sigmas`."""
        return np.asarray(np.log(self._decompose(sigmas)[0]).sum(axis=1) / 2)

    def _decompose(self, sigmas: Floats) -> tuple[Floats, Floats]:
        """Return the covariance's increasing eigenvalues, and its eigenvectors, at each row."""
        increases = np.tensordot(sigmas**2 - self.estimates**2, self.slopes, 1)
        eigenvalues, eigenvectors = np.linalg.eigh(increases)
        return (1 + eigenvalues).clip(self.min_variance), eigenvectors
