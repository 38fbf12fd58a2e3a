"""The basis of the groups in which stan/rows.stan samples a hierarchical term's coefficients."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hibermimo.arrays import Floats

_MAX_INTEGRATED_COORDINATES = 400


@dataclass(frozen=True)
class GroupBasis:
    """Orthonormal vectors over the groups, of which the first span the group predictors.

    Centred group predictors are orthogonal to the intercept, so one basis diagonalises every
    term's prior, although a term's mean and its gammas have different scales.
    """

    group_design: Floats  # (group, group term), standardised
    vectors: Floats  # (group, direction)
    # With the first directions of `vectors`, these are the SVD of `group_design`.
    singular_values: Floats
    rotation: Floats  # (direction, group term)
    is_integrated: bool  # the basis is complete, and gamma is integrated out

    @classmethod
    def from_group_design(
        cls, group_design: Floats, varying_count: int, is_integrated: bool | None = None
    ) -> Self:
        """Build the basis. By default it is complete if there are few groups and varying terms."""
        group_count = len(group_design)
        left, singular_values, right = np.linalg.svd(group_design[:, 1:], full_matrices=False)
        rank = int((singular_values > 1e-8 * np.sqrt(group_count)).sum())
        vectors = np.column_stack([np.full(group_count, group_count**-0.5), left[:, :rank]])
        singular_values = np.concatenate([[group_count**0.5], singular_values[:rank]])
        rotation = np.zeros((1 + rank, group_design.shape[1]))
        rotation[0, 0], rotation[1:, 1:] = 1, right[:rank]
        if is_integrated is None:
            is_small = group_count * varying_count <= _MAX_INTEGRATED_COORDINATES
            is_integrated = is_small and group_count <= max(10, 2 * (1 + rank))
        if is_integrated:
            vectors = np.column_stack([vectors, np.linalg.svd(vectors)[0][:, 1 + rank :]])
        return cls(group_design, vectors, singular_values, rotation, is_integrated)

    @property
    def group_count(self) -> int:
        return len(self.vectors)

    @property
    def size(self) -> int:
        """The number of directions."""
        return int(self.vectors.shape[1])

    def project_prior_mean(self, gamma_mean: Floats) -> Floats:
        """Convert prior means from (..., group term) to (..., direction)."""
        return gamma_mean @ self.group_design.T @ self.vectors

    def project_prior_variance(self, gamma_sd: Floats) -> Floats:
        """Convert independent priors' sds, (..., group term), to variances by (..., direction)."""
        variance = np.zeros((*gamma_sd.shape[:-1], self.size))
        spanned = (gamma_sd**2 @ self.rotation.T**2) * self.singular_values**2
        variance[..., : len(self.singular_values)] = spanned
        return variance

    def draw_gamma(
        self,
        coordinates: Floats,
        sigma: Floats,
        prior_mean: Floats,
        prior_sd: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        """Draw gamma, (..., group term), given the sampled `coordinates`, (..., direction).

        A draw from the prior, corrected by the regression of gamma on the coordinates that this
        draw implies, has exactly the conditional distribution.
        """
        gamma = prior_mean + prior_sd * rng.standard_normal(prior_sd.shape)
        loadings = self.singular_values[:, None] * self.rotation
        noise_sd = sigma[..., None] * self.is_integrated
        observed = coordinates[..., : len(loadings)]
        implied = gamma @ loadings.T + noise_sd * rng.standard_normal(observed.shape)
        variance = (prior_sd**2 @ loadings.T**2 + noise_sd**2).clip(1e-30)
        return np.asarray(gamma + prior_sd**2 * (((observed - implied) / variance) @ loadings))
