"""The algebra of normal approximations, which set the sampler's coordinates.

An approximation changes how fast the sampler mixes, and never the distribution that it samples.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hibermimo.arrays import Floats


@dataclass(frozen=True)
class NormalApproximation:
    """A multivariate normal approximation to a posterior."""

    mean: Floats
    covariance: Floats


@dataclass(frozen=True)
class CoefficientPrior:
    """Independent normal priors. The last axis of each field is the coefficient."""

    mean: Floats
    fixed_variance: Floats
    learned_variance: Floats  # in units of the square of the interactions' learned scale

    def get_component(self, component: int) -> CoefficientPrior:
        """Return one row of priors that are by (component, coefficient)."""
        return CoefficientPrior(
            self.mean[component], self.fixed_variance[component], self.learned_variance[component]
        )

    def compute_variance(self, interaction_scale: float) -> Floats:
        """Return the total prior variances at this value of the learned scale."""
        return self.fixed_variance + interaction_scale**2 * self.learned_variance


@dataclass(frozen=True)
class GaussianFactors:
    """Each parameter's approximate log-likelihood, score * value - information * value^2 / 2.

    A factor does not depend on its parameter's prior, so Stan can rescale the parameter as that
    prior's standard deviation changes.
    """

    score: Floats
    information: Floats

    @classmethod
    def from_posterior(cls, shift: Floats, variance_ratio: Floats, prior_variance: Floats) -> Self:
        """Divide each parameter's normal posterior by its normal prior.

        `shift` is the posterior mean minus the prior mean, and `variance_ratio` the posterior
        variance over `prior_variance`. A parameter whose prior variance is zero gets zeros.
        """
        return cls(
            score=divide_or_zero(shift / variance_ratio, prior_variance),
            information=divide_or_zero(1 / variance_ratio - 1, prior_variance),
        )

    def compute_marginal_log_likelihood(self, prior_variance: Floats) -> Floats:
        """Integrate the factors over normal priors, and return the sum of the logarithms.

        `prior_variance` is (candidate, parameter), and the result has a value for each candidate.
        """
        precision_ratio = 1 + prior_variance * self.information.clip(0)
        terms = prior_variance * self.score**2 / precision_ratio - np.log(precision_ratio)
        return np.asarray(terms.sum(axis=1) / 2)


def solve_normal_posterior(
    prior_mean: Floats, prior_sd: Floats, score: Floats, information: Floats
) -> tuple[Floats, Floats]:
    """Combine independent normal priors with a quadratic log-likelihood, expanded about zero.

    Returns the posterior mean minus `prior_mean`, and the posterior covariance in units of
    `prior_sd`, which may have zeros.
    """
    covariance = np.linalg.inv(np.eye(len(prior_sd)) + prior_sd[:, None] * information * prior_sd)
    shift = prior_sd * (covariance @ (prior_sd * (score - information @ prior_mean)))
    return shift, covariance


def compute_bounded_covariance(
    information: Floats, prior_sd: Floats, includes_prior: bool
) -> Floats:
    """Return a posterior covariance that exceeds the prior's in no direction.

    `information` is in units of `prior_sd`, and need not be positive definite. It is the
    posterior's if `includes_prior`, and otherwise the likelihood's.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    precision = (eigenvalues if includes_prior else eigenvalues + 1).clip(1)
    return np.asarray((eigenvectors / precision) @ eigenvectors.T * np.outer(prior_sd, prior_sd))


def divide_or_zero(numerator: Floats, denominator: Floats) -> Floats:
    """Divide elementwise, with zero where `denominator` is zero, as for an absent term."""
    return numerator / np.where(denominator > 0, denominator, np.inf)
