"""Approximate posteriors of the sigmas and the learned prior scales, on a grid of values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from hibermimo.arrays import Floats
from hibermimo.engines.stan.normal_approximation import GaussianFactors
from hibermimo.model.prior_families import compute_sigma_log_density
from hibermimo.model.structure import Model

_SD_GRID = np.geomspace(1e-3, 50, 160)
_LOG_SD_GRID = np.log(_SD_GRID)


@dataclass(frozen=True)
class ScaleLikelihood:
    """One component's marginal log-likelihoods of its standard deviations, on the grid."""

    sigma: Floats  # (effect, grid point)
    interaction: Floats  # (grid point,), of the interactions' learned scale

    @classmethod
    def from_factors(
        cls,
        effects: Sequence[tuple[GaussianFactors, Floats]],
        coefficients: GaussianFactors,
        other_variance: Floats,
        learned_variance: Floats,
    ) -> Self:
        """Integrate the factors over their priors, at each grid point.

        Each of `effects` is the factors of one effect's values, and the prior variance that they
        have besides sigma^2. The `coefficients` have the prior variance `other_variance`, plus
        `learned_variance` times the square of the interactions' scale.
        """
        squares = _SD_GRID[:, None] ** 2
        by_effect = [
            factors.compute_marginal_log_likelihood(variance + squares)
            for factors, variance in effects
        ]
        return cls(
            sigma=np.reshape(by_effect, (-1, len(_SD_GRID))),
            interaction=coefficients.compute_marginal_log_likelihood(
                other_variance + learned_variance * squares
            ),
        )


@dataclass(frozen=True)
class ScalePosterior:
    """The location and spread of the posterior of each of an array of standard deviations."""

    geometric_mean: Floats
    sd: Floats

    @classmethod
    def from_log_density(cls, log_density: Floats) -> Self:
        """Summarise `log_density`, whose last axis is the grid.

        The moments are those of the logarithm, which exist even under a heavy tail.
        """
        probability = softmax(log_density + _LOG_SD_GRID, axis=-1)
        log_mean = probability @ _LOG_SD_GRID
        log_sd = np.sqrt((probability * (_LOG_SD_GRID - log_mean[..., None]) ** 2).sum(axis=-1))
        return cls(np.exp(log_mean), np.exp(log_mean) * log_sd.clip(0.03))

    def is_near(self, values: Floats) -> bool:
        """Return whether all `values` are within 0.1 sd of their geometric means."""
        return bool(np.all(np.abs(self.geometric_mean - values) <= 0.1 * self.sd))


@dataclass(frozen=True)
class ScalePosteriorSet:
    """The approximate posteriors of all of a model's standard deviations."""

    sigma: ScalePosterior  # (component, effect)
    learned_scales: dict[str, ScalePosterior]  # by the prior's key
    # (component, effect): d log sigma / d log scale, for the slopes' learned scale. It is 1 if the
    # data have no information about the sigma.
    elasticity: Floats

    @classmethod
    def from_likelihoods(cls, model: Model, likelihoods: Sequence[ScaleLikelihood]) -> Self:
        """Combine the model's priors with the `likelihoods` of all its components."""
        priors, log_likelihood = model.priors, np.array([each.sigma for each in likelihoods])
        log_prior = [compute_sigma_log_density(prior, _SD_GRID) for prior in priors.sigma_priors]
        log_posterior = log_likelihood + np.reshape(log_prior, (-1, len(_SD_GRID)))
        is_learned = priors.is_learned_sigma & model.has_effect
        scales, elasticity = {}, np.ones(is_learned.shape)
        for name, hyperprior in priors.scale_priors.items():
            if name == "interaction":
                evidence = np.sum([each.interaction for each in likelihoods], axis=0)
            else:
                evidence = _integrate_sigmas(log_likelihood[is_learned])
            log_hyperprior = compute_sigma_log_density(hyperprior, _SD_GRID)
            scales[name] = ScalePosterior.from_log_density(log_hyperprior + evidence)
        if "slope_sigma" in scales:
            squares = (_SD_GRID / scales["slope_sigma"].geometric_mean) ** 2
            log_posterior[is_learned] = log_likelihood[is_learned] - squares / 2
            elasticity[is_learned] = _compute_elasticity(log_posterior[is_learned], squares)
        return cls(ScalePosterior.from_log_density(log_posterior), scales, elasticity)


def _integrate_sigmas(log_likelihood: Floats) -> Floats:
    """Return the log-likelihood, on the grid, of the scale of the sigmas' half-normal prior.

    `log_likelihood` is (sigma, grid point).
    """
    # The prior probability of each grid point, by (scale, sigma).
    log_prior = log_softmax(_LOG_SD_GRID - 0.5 * (_SD_GRID / _SD_GRID[:, None]) ** 2, axis=1)
    return np.asarray(sum(logsumexp(log_prior + row, axis=1) for row in log_likelihood))


def _compute_elasticity(log_posterior: Floats, squares: Floats) -> Floats:
    """Return d E(log sigma) / d log scale for each row of `log_posterior`, within [0.01, 1].

    It is the posterior covariance of log sigma with `squares`, the grid's (sigma / scale)^2.
    """
    probability = softmax(log_posterior + _LOG_SD_GRID, axis=1)
    mean_product = probability @ (_LOG_SD_GRID * squares)
    covariance = mean_product - (probability @ _LOG_SD_GRID) * (probability @ squares)
    return np.asarray(covariance.clip(0.01, 1))
