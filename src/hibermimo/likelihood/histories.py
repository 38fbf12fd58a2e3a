"""What the observed outcomes of new groups imply about their components and next outcomes.

`history` holds the observed rows, sorted by group, and `rows` those to predict. Both use the same
codes for groups and levels, which need not be consecutive.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, softmax

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.likelihood.group_effects import (
    MAX_BLOCK_ELEMENTS,
    compute_unit_log_likelihoods,
    condition_on_rows,
)
from hibermimo.likelihood.mixture import compute_responsibilities, select_components
from hibermimo.likelihood.pointwise import compute_group_log_likelihood, compute_row_log_likelihood
from hibermimo.likelihood.probabilities import compute_probabilities
from hibermimo.model.parameters import Parameters, compute_log_weights
from hibermimo.model.structure import Model

_SOBOL_POINT_COUNT = 1024


class SampledProbabilities(NamedTuple):
    """The probabilities of a group's next outcomes by (row, draw), from importance sampling."""

    mean: Floats  # with the group's effects integrated out
    drawn: Floats  # at one draw of those effects
    effective_size: float  # of the importance weights: the median over draws


def compute_history_membership(model: Model, parameters: Parameters, history: Design) -> Floats:
    """Return P(component | history) by (component, group in order of code, draw)."""
    history = _renumber_groups(history, history.group)
    groups = history.take_rows(history.find_first_group_rows())
    return compute_responsibilities(
        compute_unit_log_likelihoods(model, parameters, history),
        compute_log_weights(parameters.alpha, groups.m),
        groups.label,
    )


def integrate_next_probabilities(
    model: Model, parameters: Parameters, history: Design, rows: Design
) -> tuple[Floats, Floats]:
    """Return P(event | history) by (row, draw), and the same at one draw of the group's effects.

    The odds are the group's likelihood with one more success over that with one more failure.
    The model must have a `Nesting` within groups, and membership per group if it is a mixture.
    """
    starts, stops = (np.searchsorted(history.group, rows.group, side) for side in ("left", "right"))
    if model.spec.per_group:  # membership is the group's, and not the row's
        groups = history.take_rows(starts)
        rows = replace(rows, m=groups.m, label=np.maximum(groups.label, rows.label))
    # Each row to predict forms a group with a copy of its history.
    observed = history.take_rows(np.concatenate(list(map(np.arange, starts, stops, strict=True))))
    copy = np.concatenate([np.repeat(np.arange(len(rows)), stops - starts), range(len(rows))])
    order = np.argsort(copy, kind="stable")

    def compute_extended_log_likelihood(outcome: float) -> Floats:
        """Return the log-likelihood of each history extended by a row with `outcome`."""
        extended = observed.append_rows(replace(rows, successes=np.full(len(rows), outcome)))
        if model.spec.per_group:
            extended = replace(extended, label=rows.label[copy])
        extended = _renumber_groups(extended.take_rows(order), copy[order])
        return compute_group_log_likelihood(model, parameters, extended).given

    log_odds = compute_extended_log_likelihood(1.0) - compute_extended_log_likelihood(0.0)
    mean = np.asarray(expit(log_odds))
    if not model.spec.is_multilevel:
        return mean, mean
    return mean, _draw_next_probabilities(model, parameters, history, rows)


def sample_next_probabilities(
    model: Model, parameters: Parameters, history: Design, rows: Design, new_terms: Collection[int]
) -> SampledProbabilities:
    """Weight Sobol points of one group's effects by its history. Any random terms are allowed.

    `rows` belong to one group. `new_terms` are the indices of the random terms whose levels lie
    within groups, and so are new. The other terms keep their fitted effects.
    """
    from scipy.stats import qmc

    history = history.take_rows(history.group == rows.group[0])
    combined = history.append_rows(rows)
    level, fitted_effects, shapes = combined.level.copy(), [], {}
    for index, term in enumerate(model.random_terms):
        is_named = level[:, index] >= 0
        used, level[is_named, index] = np.unique(level[is_named, index], return_inverse=True)
        is_new = index in new_terms
        fitted_effects.append(parameters.effects[index][:, :, used[: 0 if is_new else None]])
        if is_new:
            shapes[index] = (model.spec.components, len(used), len(term.columns))
    combined = replace(combined, level=level)
    parameters = replace(parameters, effects=tuple(fitted_effects))
    history, rows = (
        combined.take_rows(slice(len(history))),
        combined.take_rows(slice(len(history), None)),
    )
    sizes = [int(np.prod(shape)) for shape in shapes.values()]
    points = ndtri(qmc.Sobol(sum(sizes), seed=0).random(_SOBOL_POINT_COUNT))
    scores = np.split(points, np.cumsum(sizes)[:-1], axis=1)

    means, drawn, effective_sizes, rng = [], [], [], np.random.default_rng(0)
    block_size = max(1, MAX_BLOCK_ELEMENTS // (_SOBOL_POINT_COUNT * len(combined)))
    for start in range(0, len(parameters), block_size):
        draws = np.arange(start, min(start + block_size, len(parameters)))
        proposals = parameters.take_draws(np.repeat(draws, _SOBOL_POINT_COUNT))
        effects = list(proposals.effects)
        for (index, shape), term_scores in zip(shapes.items(), scores, strict=True):
            tiled = np.tile(term_scores, (len(draws), 1)).reshape(-1, *shape)
            term = model.random_terms[index]
            effects[index] = term.transform_scores(tiled, proposals.sigma, proposals.correlation)
        proposals = replace(proposals, effects=tuple(effects))
        log_likelihood = compute_row_log_likelihood(model, proposals, history).fitted.sum(axis=0)
        weight = softmax(log_likelihood.reshape(len(draws), _SOBOL_POINT_COUNT), axis=1)
        probability = compute_probabilities(model, proposals, rows)[0]
        probability = probability.reshape(len(rows), *weight.shape)
        means.append((probability * weight).sum(axis=2))
        selected = select_components(weight.T, rng.random(len(draws)))
        drawn.append(probability[:, np.arange(len(draws)), selected])
        effective_sizes += list(1 / (weight**2).sum(axis=1))
    return SampledProbabilities(
        np.hstack(means), np.hstack(drawn), float(np.median(effective_sizes))
    )


def _draw_next_probabilities(
    model: Model, parameters: Parameters, history: Design, rows: Design
) -> Floats:
    """Return the probabilities at a draw of the effects given the history, by (row, draw)."""
    history = history.take_rows(np.isin(history.group, rows.group))
    groups, group = np.unique(history.group, return_inverse=True)
    history_level, row_level = history.level.copy(), rows.level.copy()
    for index in range(len(model.random_terms)):
        observed, history_level[:, index] = np.unique(history.level[:, index], return_inverse=True)
        row_level[:, index] = pd.Index(observed).get_indexer(pd.Index(rows.level[:, index]))
    history = replace(history, group=group, level=history_level, weight=np.ones(len(history)))
    rows = replace(rows, group=np.searchsorted(groups, rows.group), level=row_level)
    drawn = condition_on_rows(model, parameters, history, np.random.default_rng(0))
    return np.asarray(compute_probabilities(model, drawn, rows)[0])


def _renumber_groups(design: Design, group: Ints) -> Design:
    """Return the unweighted rows in these groups, with consecutive codes and no shared level."""
    level = np.empty_like(design.level)
    for index, column in enumerate(design.level.T):
        level[:, index] = np.unique(group * (column.max() + 2) + column, return_inverse=True)[1]
    group = np.unique(group, return_inverse=True)[1]
    return replace(design, group=group, level=level, weight=np.ones(len(design)))
