"""The log prior density of each parameter at its posterior draws."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import log_softmax

from hibermimo.arrays import Floats
from hibermimo.model.parameters import Parameters, standardise_coefficients, standardise_covariances
from hibermimo.model.prior_families import compute_sigma_log_density
from hibermimo.study.priors import Prior

if TYPE_CHECKING:
    from hibermimo.model.structure import Model


class ParameterKey(NamedTuple):
    """The columns that identify a population parameter in estimates.csv."""

    parameter: str
    component: str = ""
    term: str = ""
    group_term: str = ""
    factor: str = ""


class PriorTerm(NamedTuple):
    """One parameter's draws on the scale of its prior, and that prior's log density at them."""

    key: ParameterKey
    values: Floats
    log_density: Floats  # up to a constant; of the joint prior for a weight or a correlation
    marginal_log_density: Floats  # up to a constant; of this parameter alone


def list_prior_terms(model: Model, parameters: Parameters) -> list[PriorTerm]:
    """Return a term for each parameter. A learned scale represents the parameters under it."""
    return [
        *_iterate_membership_terms(model, parameters),
        *_iterate_coefficient_terms(model, parameters),
        *_iterate_covariance_terms(model, parameters),
    ]


def _build_normal_term(key: ParameterKey, z: Floats) -> PriorTerm:
    """Return the term of a parameter whose draws `z` have a standard normal prior."""
    log_density = -z * z / 2
    return PriorTerm(key, z, log_density, log_density)


def _build_sigma_term(key: ParameterKey, prior: Prior, sigma: Floats) -> PriorTerm:
    """Return the term of a standard deviation or a learned scale."""
    log_density = compute_sigma_log_density(prior, sigma)
    return PriorTerm(key, sigma, log_density, log_density)


def _compute_beta_log_density(values: Floats, a: float, b: float) -> Floats:
    """Return the log density of Beta(`a`, `b`) up to a constant, kept finite at 0 and 1."""
    values = values.clip(1e-300, 1 - 1e-15)
    return (a - 1) * np.log(values) + (b - 1) * np.log1p(-values)


def _iterate_membership_terms(model: Model, parameters: Parameters) -> Iterator[PriorTerm]:
    """Yield the terms of the weights and of the membership coefficients."""
    component_count, concentration = model.spec.components, model.priors.concentration
    if component_count == 1:
        return
    log_odds = parameters.alpha @ model.m_scaling.to_standard
    log_weights = log_softmax(log_odds[..., 0], axis=1)
    log_density = (concentration - 1) * log_weights.sum(axis=1)
    for component, weight in zip(model.components, np.exp(log_weights).T, strict=True):
        marginal = _compute_beta_log_density(
            weight, concentration, concentration * (component_count - 1)
        )
        yield PriorTerm(ParameterKey("weight", component), weight, log_density, marginal)
    # Each is a difference from the first component, of two independent normal coefficients.
    sd = np.sqrt(2) * model.priors.membership_sd
    for c, component in enumerate(model.components[1:], start=1):
        for k, term in enumerate(model.membership_terms[1:], start=1):
            yield _build_normal_term(ParameterKey("alpha", component, term), log_odds[:, c, k] / sd)


def _iterate_coefficient_terms(model: Model, parameters: Parameters) -> Iterator[PriorTerm]:
    """Yield the terms of beta, of gamma and of the link's shape parameters."""
    priors, coefficients = model.priors, standardise_coefficients(model, parameters)
    for c, k, g in np.argwhere(model.layout.has_coefficient & ~priors.is_learned_coefficient):
        parameter, group_term = ("gamma", model.group_terms[g]) if g else ("beta", "")
        key = ParameterKey(parameter, model.components[c], model.terms[k], group_term)
        deviation = coefficients[:, c, k, g] - priors.coefficient_mean[c, k, g]
        yield _build_normal_term(key, deviation / priors.coefficient_sd[c, k, g])
    for name, shape in zip(model.link.shape_names, parameters.shape.T, strict=True):
        key = ParameterKey("shape", term=name)
        yield _build_normal_term(key, np.log(shape) / priors.log_shape_sd)


def _iterate_covariance_terms(model: Model, parameters: Parameters) -> Iterator[PriorTerm]:
    """Yield the terms of the sigmas, of the correlations and of the learned scales."""
    priors, (sigma, correlation) = model.priors, standardise_covariances(model, parameters)
    for c, effect in np.argwhere(model.has_effect & ~priors.is_learned_sigma):
        name = model.terms[model.effect_terms[effect]]
        factor = model.random_terms[model.effect_random_terms[effect]].factor
        key = ParameterKey("sigma", model.components[c], name, factor=factor)
        yield _build_sigma_term(key, priors.sigma_priors[effect], sigma[:, c, effect])
    for term in model.random_terms:
        if not term.pair_names:
            continue
        log_determinant = np.linalg.slogdet(term.build_correlation_matrix(correlation))[1]
        log_density = (priors.lkj_shape - 1) * log_determinant
        # In a block of d effects, (1 + correlation) / 2 is Beta(a, a), a = shape - 1 + d / 2.
        block_sizes = np.bincount(term.block_starts)[term.block_starts][term.pairs[0]]
        shapes = priors.lkj_shape - 1 + block_sizes / 2
        for pair, (name, a) in enumerate(
            zip(term.pair_names, shapes, strict=True), term.first_pair
        ):
            for c, component in enumerate(model.components):
                key = ParameterKey("correlation", component, name, factor=term.factor)
                values = correlation[:, c, pair]
                marginal = _compute_beta_log_density((1 + values) / 2, a, a)
                yield PriorTerm(key, values, log_density[:, c], marginal)
    scales = zip(priors.scale_priors.items(), parameters.prior_scale.T, strict=True)
    for (name, prior), scale in scales:
        yield _build_sigma_term(ParameterKey("prior_scale", term=name), prior, scale)
