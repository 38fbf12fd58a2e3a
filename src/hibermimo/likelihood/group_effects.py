"""The groups' random effects and membership, conditional on their rows.

Means, draws and quadrature nodes all come from `ConditionalEffects`, for the fitted rows and for
the histories of new groups alike. Except in `redraw_groups`, the model must have a `Nesting`.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.likelihood.conditionals import (
    INNER,
    INNER_SQUARE,
    OUTER,
    OUTER_SQUARE,
    PRODUCT,
    compute_moments,
    compute_pattern_log_likelihoods,
    compute_quantiles,
    draw_variables,
)
from hibermimo.likelihood.mixture import compute_responsibilities
from hibermimo.likelihood.quadrature import COARSE_GRID, FINE_GRID
from hibermimo.likelihood.units import Units, aggregate_units
from hibermimo.model.nesting import Nesting, convert_polar_to_loadings
from hibermimo.model.parameters import Parameters, compute_log_weights, standardise_coefficients
from hibermimo.model.structure import Model

MAX_BLOCK_ELEMENTS = 1_000_000
_MAX_FINE_GRID_DRAWS = 100
# Normal scores and their weights, which `expand_to_nodes` maps to each level's conditional
# quantiles: the trapezoid rule for one effect, and the Gauss-Hermite rule for each of two.
_TRAPEZOID_SCORES = np.linspace(-5, 5, 21)
_GAUSS_SCORES, _GAUSS_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


def compute_unit_log_likelihoods(model: Model, parameters: Parameters, design: Design) -> Floats:
    """Return log p(rows | component) by (component, unit, draw), without binomial coefficients."""
    conditional = ConditionalEffects(model, parameters, design)
    values = np.empty((model.spec.components, len(conditional.units.distinct), len(parameters)))
    for block in conditional.iterate_blocks():
        by_pattern = compute_pattern_log_likelihoods(*block.arguments, conditional.grid)
        values[block.component, :, block.draws] = conditional.expand_to_units(by_pattern, block)
    return values


def condition_on_rows(
    model: Model,
    parameters: Parameters,
    design: Design,
    rng: np.random.Generator | None,
    units: Units | None = None,
) -> Parameters:
    """Return `parameters` with the membership and effects of the groups in `design`.

    The effects are drawn from their conditional distribution, or without `rng` are its means.
    `units` saves aggregating `design` again.
    """
    if not model.spec.is_grouped:
        return parameters
    conditional = ConditionalEffects(model, parameters, design, units)
    effects = conditional.allocate_effects()
    group_count = len(conditional.units.distinct) * model.spec.per_group
    log_likelihood = np.empty((*parameters.beta.shape[:2], group_count))
    for block in conditional.iterate_blocks():
        if not model.spec.is_multilevel:
            by_pattern = compute_pattern_log_likelihoods(*block.arguments, FINE_GRID)
            variables = np.empty(0)
        elif rng:
            by_pattern, variables = draw_variables(*block.arguments, rng)
        else:
            by_pattern, moments = compute_moments(*block.arguments, conditional.grid)
            variables = moments[:, conditional.representative_cells, :2]
        for target, values in zip(effects, conditional.to_effects(variables, block), strict=True):
            target[block.key] = values
        if model.spec.per_group:
            log_likelihood[block.key] = conditional.expand_to_units(by_pattern, block).T
    membership = log_likelihood  # without membership per group, it has no groups
    if model.spec.per_group:
        groups = design.take_rows(conditional.units.first_row)
        responsibilities = compute_responsibilities(
            log_likelihood.transpose(1, 2, 0),
            compute_log_weights(parameters.alpha, groups.m),
            groups.label,
        )
        membership = np.ascontiguousarray(responsibilities.transpose(2, 0, 1))
    return replace(parameters, effects=tuple(effects), membership=membership)


def compute_effect_moments(
    model: Model, parameters: Parameters, design: Design, units: Units | None = None
) -> tuple[list[Floats], list[Floats]]:
    """Return the means and variances of `Parameters.effects`, given the rows and each draw."""
    conditional = ConditionalEffects(model, parameters, design, units)
    means, variances = conditional.allocate_effects(), conditional.allocate_effects()
    for block in conditional.iterate_blocks():
        moments = compute_moments(*block.arguments, COARSE_GRID)[1]
        moments = moments[:, conditional.representative_cells]
        outer, inner = moments[..., OUTER], moments[..., INNER]
        # A Cholesky factor of the two variables' covariance, whose columns are independent parts.
        outer_sd = np.sqrt((moments[..., OUTER_SQUARE] - outer**2).clip(0))
        cross = (moments[..., PRODUCT] - outer * inner) / outer_sd.clip(1e-9)
        residual_sd = np.sqrt((moments[..., INNER_SQUARE] - inner**2 - cross**2).clip(0))
        pairs = [(outer, inner), (outer_sd, cross), (0 * outer_sd, residual_sd)]
        converted = (conditional.to_effects(np.stack(pair, axis=-1), block) for pair in pairs)
        for mean, variance, *parts in zip(means, variances, *converted, strict=True):
            mean[block.key], variance[block.key] = parts[0], parts[1] ** 2 + parts[2] ** 2
    return means, variances


def expand_to_nodes(model: Model, point: Parameters, design: Design) -> Parameters:
    """Return a copy of the single draw `point` for each quadrature node of the effects.

    A mean over the copies under `get_node_weights` integrates each level's effects over their
    distribution given the rows.
    """
    conditional = ConditionalEffects(model, point, design)
    outer_scores, inner_scores = np.zeros(1), _TRAPEZOID_SCORES
    if len(model.effect_terms) > 1:
        outer_scores = inner_scores = _GAUSS_SCORES
    nodes = point.take_draws(np.zeros(len(outer_scores) * len(inner_scores), dtype=np.int64))
    for block in conditional.iterate_blocks():
        variables = compute_quantiles(*block.arguments[:3], ndtr(outer_scores), ndtr(inner_scores))
        variables = variables.reshape(len(nodes), -1, 2)[:, conditional.representative_cells]
        effects = conditional.to_effects(variables, block)
        for target, values in zip(nodes.effects, effects, strict=True):
            target[:, block.component] = values
    return nodes


def get_node_weights(model: Model) -> Floats:
    """Return the weights of the copies from `expand_to_nodes`, by (outer node, inner node)."""
    if len(model.effect_terms) < 2:
        return np.asarray(softmax(-(_TRAPEZOID_SCORES**2) / 2)[None])
    return np.outer(_GAUSS_WEIGHTS, _GAUSS_WEIGHTS) / _GAUSS_WEIGHTS.sum() ** 2


def redraw_groups(
    model: Model, parameters: Parameters, design: Design, rng: np.random.Generator
) -> Parameters:
    """Return `parameters` with the fitted levels drawn from the population, ignoring their rows."""
    effects = []
    for term in model.random_terms:
        size = (*parameters.beta.shape[:2], len(term.levels), len(term.columns))
        scores = rng.standard_normal(size)
        effects.append(term.transform_scores(scores, parameters.sigma, parameters.correlation))
    parameters = replace(parameters, effects=tuple(effects))
    if not model.spec.per_group:
        return parameters
    weights = np.exp(
        compute_log_weights(parameters.alpha, design.m[design.find_first_group_rows()])
    )
    return replace(parameters, membership=weights.transpose(2, 0, 1))


class DrawBlock(NamedTuple):
    """Consecutive draws of one component."""

    draws: slice
    component: int
    # The first arguments of the kernels in conditionals.py: units, beta, loadings and shape.
    arguments: tuple[Units, Floats, Floats, Floats]

    @property
    def key(self) -> tuple[slice, int]:
        """The block's index in an array by (draw, component, ...)."""
        return self.draws, self.component


class ConditionalEffects:
    """Converts between a model's parameters and the kernels' standard normal variables.

    The levels are those that occur in `design`, which need not be the fitted ones.
    """

    def __init__(
        self, model: Model, parameters: Parameters, design: Design, units: Units | None = None
    ) -> None:
        self._model, self._design, self._nesting = model, design, Nesting.from_checked_model(model)
        self.units = units or aggregate_units(self._nesting, design)
        self.grid = COARSE_GRID if len(parameters) > _MAX_FINE_GRID_DRAWS else FINE_GRID
        self._beta = model.layout.to_design_columns(standardise_coefficients(model, parameters))
        self._loadings = convert_polar_to_loadings(self._nesting.to_polar(parameters))
        self._shape = parameters.link_shape

    @cached_property
    def representative_cells(self) -> Ints:
        """For each original cell, the cell of a pattern that represents it."""
        sizes = np.diff(self.units.member_starts)
        return np.repeat(np.arange(len(sizes)), sizes)[np.argsort(self.units.member)]

    @cached_property
    def _level_cells(self) -> list[Ints]:
        """For each random term, one cell of each of its levels."""
        cells = self._nesting.get_cell_codes(self._design)
        return [cells[np.unique(level, return_index=True)[1]] for level in self._design.level.T]

    def iterate_blocks(self) -> Iterator[DrawBlock]:
        """Yield blocks that are small enough to hold a value for every draw and cell."""
        block_size = max(1, MAX_BLOCK_ELEMENTS // len(self.units.member))
        for start in range(0, len(self._beta), block_size):
            draws = slice(start, start + block_size)
            for c in range(self._model.spec.components):
                beta, factor = self._beta[draws, c].copy(), self._loadings[draws, c].copy()
                yield DrawBlock(draws, c, (self.units, beta, factor, self._shape[draws]))

    def allocate_effects(self) -> list[Floats]:
        """Return an uninitialised (draw, component, level, column) array for each random term."""
        return [
            np.empty((*self._beta.shape[:2], len(cells), len(term.columns)))
            for term, cells in zip(self._model.random_terms, self._level_cells, strict=True)
        ]

    def expand_to_units(self, log_likelihood: Floats, block: DrawBlock) -> Floats:
        """Convert log-likelihoods by (pattern, draw) to those by (original unit, draw)."""
        units = self.units
        distinct = (
            log_likelihood[units.pattern] + units.statistic_difference @ self._beta[block.key].T
        )
        return np.asarray(distinct[units.distinct] + units.constant[:, None])

    def to_effects(self, variables: Floats, block: DrawBlock) -> list[Floats]:
        """Convert variables by (draw, cell, variable) to each term's by (draw, level, column)."""
        nesting, factor = self._nesting, self._loadings[block.key]
        if nesting.inner is None:
            return []
        root = np.zeros((len(factor), 2, len(self._model.effect_terms)))
        root[:, OUTER, nesting.outer_columns] = factor[:, :-1]
        root[:, INNER, nesting.inner] = factor[:, -1]
        return [
            variables[:, cells] @ (root[..., term.effect_slice] @ term.basis)
            for term, cells in zip(self._model.random_terms, self._level_cells, strict=True)
        ]
