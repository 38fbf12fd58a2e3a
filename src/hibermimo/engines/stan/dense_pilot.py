"""The pilot regression for stan/rows.stan: one hierarchical random term, solved by dense blocks.

The population coefficients are the fixed terms' coefficients, then each varying term's coordinates
along a basis of the groups. A deviation is a group's coefficient minus its part in that basis.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.engines.stan.group_basis import GroupBasis
from hibermimo.engines.stan.normal_approximation import (
    CoefficientPrior,
    GaussianFactors,
    divide_or_zero,
    solve_normal_posterior,
)
from hibermimo.engines.stan.pilot import PilotRegression, PilotStep, WeightedOutcomes
from hibermimo.engines.stan.scale_posterior import ScaleLikelihood


@dataclass(frozen=True)
class DensePilotStep(PilotStep):
    """One component's approximate likelihood, in the form that stan/rows.stan reads."""

    population: GaussianFactors
    correlation_cholesky: Floats  # of the population coefficients' posterior
    deviations: GaussianFactors  # (group, varying term), with all population coefficients at zero
    coupling: Floats  # (group, varying term, fixed term): minus the derivative of their scores


class DensePilotRegression(PilotRegression[DensePilotStep]):
    """One component's rows, sorted by `row_group`, with the fixed terms first in `design`."""

    def __init__(
        self,
        design: Floats,
        outcomes: WeightedOutcomes,
        prior: CoefficientPrior,
        fixed_count: int,
        row_group: Ints,
        basis: GroupBasis,
    ) -> None:
        super().__init__(design, outcomes, prior)
        self._fixed_count, self._row_group, self._basis = fixed_count, row_group, basis

    def run_newton_step(self, sigma: Floats, interaction_scale: float) -> DensePilotStep:
        fixed_count, prior, is_integrated = (
            self._fixed_count,
            self._prior,
            self._basis.is_integrated,
        )
        system, response, deviation_variance_ratio = self._integrate_deviations(
            self._compute_group_systems(), sigma
        )

        # The posterior of the population coefficients, and then of the deviations given those.
        by_term_shape = (len(sigma), self._basis.size)
        between_variance = np.append(np.zeros(fixed_count), np.repeat(sigma**2, self._basis.size))
        prior_variance = prior.compute_variance(interaction_scale)
        prior_sd = np.sqrt(prior_variance + is_integrated * between_variance)
        shift, covariance = solve_normal_posterior(
            prior.mean,
            prior_sd,
            self._project_scores(system[:, :, -1]),
            self._project_information(system[:, :, :-1]),
        )
        fixed, coordinates = np.split(prior.mean + shift, [fixed_count])
        variance_ratio = np.diag(covariance)
        population = GaussianFactors.from_posterior(shift, variance_ratio, prior_sd**2)

        group_means = self._basis.vectors @ coordinates.reshape(by_term_shape).T
        by_group = np.column_stack([np.tile(fixed, (len(group_means), 1)), group_means])
        deviation_means = response[:, :, -1] - np.einsum("jvk,jk->jv", response[..., :-1], by_group)
        by_group[:, fixed_count:] += deviation_means
        max_change = self._update_eta(
            np.einsum("ik,ik->i", self._design, by_group[self._row_group])
        )
        deviations = GaussianFactors.from_posterior(
            deviation_means, deviation_variance_ratio, sigma**2
        )

        # Sigma is a prior sd of the population's coordinates, or else of the deviations.
        if is_integrated:
            arrays = population.score, population.information, prior_variance
            by_term = [array[fixed_count:].reshape(by_term_shape) for array in arrays]
        else:
            by_term = [deviations.score.T, deviations.information.T, np.zeros_like(group_means.T)]
        by_effect = [(GaussianFactors(*pair), other) for *pair, other in zip(*by_term, strict=True)]
        scale_likelihood = ScaleLikelihood.from_factors(
            by_effect,
            population,
            prior.fixed_variance + is_integrated * between_variance,
            prior.learned_variance,
        )

        # Undo the deviations' attenuation of the population's factors, which Stan reapplies.
        absorbed = (not is_integrated) * population.information * between_variance
        attenuation = (1 - absorbed).clip(0.01)
        correlation = covariance / np.sqrt(np.outer(variance_ratio, variance_ratio))
        coupling = divide_or_zero(
            response[:, :, :fixed_count] / deviation_variance_ratio[:, :, None], sigma[:, None] ** 2
        )
        information = deviations.information.clip(0)
        score_at_zero = deviations.score + information * group_means + coupling @ fixed
        return DensePilotStep(
            scale_likelihood=scale_likelihood,
            max_change=max_change,
            population=GaussianFactors(
                population.score / attenuation, (population.information / attenuation).clip(0)
            ),
            correlation_cholesky=np.linalg.cholesky(correlation + 1e-9 * np.eye(len(prior_sd))),
            deviations=GaussianFactors(score_at_zero, information),
            coupling=coupling,
        )

    def _compute_group_systems(self) -> Floats:
        """Return (group, term, term + 1): the information matrix, then the score at zero."""
        weighted = self._build_weighted_design(
            *self._outcomes.compute_derivatives(self._eta), self._eta
        )
        starts = np.searchsorted(self._row_group, np.arange(self._basis.group_count + 1))
        return np.array([self._design[a:b].T @ weighted[a:b] for a, b in pairwise(starts)])

    def _integrate_deviations(self, system: Floats, sigma: Floats) -> tuple[Floats, Floats, Floats]:
        """Integrate each group's deviations out of its `system`, by a Schur complement.

        Returns the reduced system; the response, (group, varying term, term + 1), such that the
        deviations' means are its last column minus the others times the group's coefficients; and
        the deviations' posterior variances over sigma^2. A complete basis leaves no deviations.
        """
        varying = slice(self._fixed_count, system.shape[1])
        if self._basis.is_integrated:
            return system, np.zeros_like(system[:, varying]), np.ones((len(system), len(sigma)))
        whitened = sigma[:, None] * system[:, varying, varying] * sigma
        covariance = np.linalg.inv(np.eye(len(sigma)) + whitened)
        response = (sigma[:, None] * covariance * sigma) @ system[:, varying]
        reduced = system - system[:, :, varying] @ response
        return reduced, response, np.diagonal(covariance, axis1=1, axis2=2)

    def _project_scores(self, scores: Floats) -> Floats:
        """Convert (group, term) scores to those of the population coefficients."""
        fixed, varying = np.split(scores, [self._fixed_count], axis=1)
        return np.concatenate([fixed.sum(axis=0), (varying.T @ self._basis.vectors).ravel()])

    def _project_information(self, information: Floats) -> Floats:
        """Convert (group, term, term) information to that of the population coefficients."""
        fixed, varying = slice(self._fixed_count), slice(self._fixed_count, None)
        vectors = self._basis.vectors
        size = (information.shape[1] - self._fixed_count) * self._basis.size
        cross = np.einsum("jfk,jd->fkd", information[:, fixed, varying], vectors)
        cross = cross.reshape(self._fixed_count, size)
        products = vectors[:, :, None] * vectors[:, None, :]
        within = np.tensordot(information[:, varying, varying], products, (0, 0))
        within = within.transpose(0, 2, 1, 3).reshape(size, size)
        return np.block([[information[:, fixed, fixed].sum(axis=0), cross], [cross.T, within]])
