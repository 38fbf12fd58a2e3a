"""Draws of a model's parameters in the data's units, and their standardised form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from hibermimo.arrays import Floats, Ints

if TYPE_CHECKING:
    from hibermimo.model.structure import Model

_FIELDS_WITHOUT_COMPONENTS = ("shape", "prior_scale")
_PATTERNS_PER_BLOCK = 256


@dataclass(frozen=True)
class Parameters:
    """Each array has the draws first, then the components. What a component lacks is zero."""

    weight: Floats  # with predictors of membership: the mean over the fitted units
    alpha: Floats  # by membership term: log odds against the first component
    beta: Floats  # by term, in a group whose group predictors are average
    gamma: Floats  # by (term of `ParameterLayout.gamma_terms`, group term)
    sigma: Floats  # by column of each random term in turn
    correlation: Floats  # by pair of each random term in turn
    shape: Floats  # (draw, shape parameter of the link)
    prior_scale: Floats  # (draw, scale of `PriorSet.learned_scales`), on the standardised scale
    # For each random term, by (level, column): the coefficients' deviations from their means.
    # With membership per group, they are conditional on the group's being in that component.
    effects: tuple[Floats, ...]
    membership: Floats  # of each fitted group, given its rows; no groups if it is per row

    def __len__(self) -> int:
        return len(self.beta)

    @property
    def link_shape(self) -> Floats:
        """Each draw's alpha and lambda for the kernels, which are 1 for a link without them."""
        return np.ascontiguousarray(self.shape) if self.shape.size else np.ones((len(self), 2))

    def take_draws(self, draws: Ints | slice) -> Self:
        """Return the draws with these indices."""
        return self._map_arrays(lambda values: values[draws])

    def append_draws(self, later: Self) -> Self:
        """Return these draws followed by those of `later`."""
        return self._map_arrays(lambda *arrays: np.concatenate(arrays), later)

    def permute_components(self, order: Ints) -> Self:
        """Return the draws with component order[s, c] of draw s as its component c."""
        draws = np.arange(len(self))[:, None]
        permuted = self._map_arrays(
            lambda values: values[draws, order], excluded=_FIELDS_WITHOUT_COMPONENTS
        )
        return replace(permuted, alpha=permuted.alpha - permuted.alpha[:, :1])

    def _map_arrays(
        self, function: Callable[..., Floats], *others: Self, excluded: tuple[str, ...] = ()
    ) -> Self:
        """Apply `function` to each array not in `excluded`, with the same arrays of `others`."""
        arrays = {
            name: function(values, *(vars(other)[name] for other in others))
            for name, values in vars(self).items()
            if name not in ("effects", *excluded)
        }
        effects = map(function, self.effects, *(other.effects for other in others), strict=True)
        return replace(self, **arrays, effects=tuple(effects))


def from_standardised(
    model: Model,
    coefficients: Floats,
    sigma: Floats | None = None,
    effects: Sequence[Floats] | None = None,
    log_odds: Floats | None = None,
    m: Floats | None = None,
    shape: Floats | None = None,
    prior_scale: Floats | None = None,
    correlation: Floats | None = None,
    unit_weight: Floats | None = None,
) -> Parameters:
    """Convert to the data's units. An omitted argument is zero; omitted effects have no levels.

    Args:
        coefficients: (draw, component, term, group term), as in `ParameterLayout`.
        sigma: (draw, component, effect).
        effects: for each random term, (draw, component, level, effect).
        log_odds: (draw, component, membership term), against any baseline.
        m: the fitted units' predictors of membership, in the data's units.
        correlation: (draw, component, pair).
        unit_weight: the sampling weights of those units.
    """
    leading_shape, terms = coefficients.shape[:2], model.random_terms
    if sigma is None:
        sigma = np.zeros((*leading_shape, len(model.effect_terms)))
    if correlation is None:
        correlation = np.zeros((*leading_shape, model.correlated_pair_count))
    if effects is None:
        effects = [np.zeros((*leading_shape, 0, len(term.effect_columns))) for term in terms]
    alpha = np.zeros((*leading_shape, len(model.membership_terms)))
    if log_odds is not None:
        alpha = (log_odds - log_odds[:, :1]) @ model.m_scaling.to_data_units
    reported_sigma, reported_correlation = _concatenate_covariances(
        leading_shape,
        [
            t.transform_covariance(sigma[..., t.effect_slice], correlation, t.to_reported)
            for t in terms
        ],
    )
    x_matrix, w_matrix = model.x_scaling.to_data_units, model.w_scaling.to_data_units
    return Parameters(
        weight=_compute_mean_weights(alpha, m, unit_weight),
        alpha=alpha,
        beta=coefficients[..., 0] @ x_matrix,
        gamma=x_matrix[:, model.layout.gamma_terms].T @ coefficients @ w_matrix,
        sigma=reported_sigma,
        correlation=reported_correlation,
        shape=np.zeros((len(coefficients), 0)) if shape is None else shape,
        prior_scale=np.zeros((len(coefficients), 0)) if prior_scale is None else prior_scale,
        effects=tuple(values @ term.basis for term, values in zip(terms, effects, strict=True)),
        membership=np.zeros((*leading_shape, 0)),
    )


def standardise_coefficients(model: Model, parameters: Parameters) -> Floats:
    """Return the `coefficients` argument of `from_standardised` that gives these parameters."""
    to_standard, terms = model.x_scaling.to_standard, model.layout.gamma_terms
    coefficients = np.zeros((*parameters.beta.shape, len(model.group_terms)))
    coefficients[:, :, terms] = (
        to_standard[np.ix_(terms, terms)].T @ parameters.gamma @ model.w_scaling.to_standard
    )
    coefficients[..., 0] = parameters.beta @ to_standard
    return coefficients


def standardise_covariances(model: Model, parameters: Parameters) -> tuple[Floats, Floats]:
    """Return the `sigma` and `correlation` of `from_standardised` that give these parameters."""
    covariances = [
        term.transform_covariance(
            parameters.sigma[..., term.sigma_slice][..., term.effect_columns],
            parameters.correlation,
            np.linalg.inv(term.to_reported[:, term.effect_columns]),
        )
        for term in model.random_terms
    ]
    return _concatenate_covariances(parameters.beta.shape[:2], covariances)


def compute_hierarchical_effects(
    model: Model, coefficients: Floats, group_coefficients: Floats
) -> list[Floats]:
    """Return the `effects` of `from_standardised` for a model with at most a hierarchical term.

    They are the standardised `group_coefficients`, by (draw, component, group, effect), minus
    their regression on the group predictors.
    """
    terms = model.layout.hierarchical_terms
    if not len(terms):
        return []
    w = model.w_scaling.standardise_columns(model.group_w)
    return [group_coefficients - w @ coefficients[:, :, terms].swapaxes(2, 3)]


def compute_mean_coefficients(model: Model, parameters: Parameters, term_index: int) -> Floats:
    """Return the means of a random term's coefficients, by (draw, component, level, column).

    The level axis has length 1 unless group predictors make the means differ.
    """
    term = model.random_terms[term_index]
    if term.is_hierarchical and len(model.group_terms) > 1:
        return np.asarray(model.group_w @ parameters.gamma.swapaxes(2, 3))
    return parameters.beta[:, :, None, term.columns]


def compute_level_coefficients(model: Model, parameters: Parameters, term_index: int = 0) -> Floats:
    """Return a random term's means plus its effects, by (draw, component, level, column)."""
    return parameters.effects[term_index] + compute_mean_coefficients(model, parameters, term_index)


def compute_log_weights(alpha: Floats, m: Floats) -> Floats:
    """Return the multinomial logit's log probabilities by (component, unit, draw).

    `alpha` is by (draw, component, membership term), and `m` by (unit, membership term).
    """
    log_odds = m @ alpha.transpose(1, 2, 0)
    log_odds -= log_odds.max(axis=0)
    return np.asarray(log_odds - np.log(np.exp(log_odds).sum(axis=0)))


def _compute_mean_weights(alpha: Floats, m: Floats | None, unit_weight: Floats | None) -> Floats:
    """Return the membership probabilities averaged over the units, by (draw, component)."""
    if m is None or m.shape[1] == 1:
        m, unit_weight = np.ones((1, alpha.shape[2])), None
    patterns, unit_pattern = np.unique(m, axis=0, return_inverse=True)
    counts, total = np.bincount(unit_pattern, unit_weight), np.zeros(alpha.shape[:2])
    for start in range(0, len(patterns), _PATTERNS_PER_BLOCK):
        block = slice(start, start + _PATTERNS_PER_BLOCK)
        weights = np.exp(compute_log_weights(alpha, patterns[block]))
        total += np.tensordot(weights, counts[block], (1, 0)).T
    return np.asarray(total / counts.sum())


def _concatenate_covariances(
    leading_shape: tuple[int, ...], covariances: list[tuple[Floats, Floats]]
) -> tuple[Floats, Floats]:
    """Join the random terms' (sigma, correlation) pairs along the last axis. There may be none."""
    empty = np.zeros((*leading_shape, 0))
    return (
        np.concatenate([empty, *(sigma for sigma, _ in covariances)], axis=-1),
        np.concatenate([empty, *(correlation for _, correlation in covariances)], axis=-1),
    )
