"""Leave a row or a trial out of its group, with the group's finest intercept integrated out.

One outcome can largely determine that intercept, and reweighting draws cannot undo that.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.likelihood.group_effects import get_node_weights
from hibermimo.likelihood.kernels import compute_binomial_log_likelihoods
from hibermimo.likelihood.mixture import (
    MixtureLogLikelihood,
    build_label_mask,
    compute_log_sum_exp,
    sum_over_components,
)
from hibermimo.likelihood.pointwise import (
    compute_component_log_likelihoods,
    compute_log_binomial_coefficients,
    compute_row_log_weights,
    iterate_row_blocks,
)
from hibermimo.likelihood.quadrature import integrate_units
from hibermimo.model.linear_predictor import compute_linear_predictor
from hibermimo.model.nesting import Nesting
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model

_INTERCEPT_GRID = np.linspace(-6, 6, 121)  # in sds


@dataclass(frozen=True)
class FinestIntercept:
    """The intercept of the random term that has the most levels, among those with an intercept."""

    model: Model
    term_index: int

    @classmethod
    def from_model(cls, model: Model) -> Self | None:
        """Return None if no random term has an intercept."""
        indices = model.effect_random_terms[model.is_intercept[model.effect_terms]].tolist()
        index = max(indices, key=lambda k: len(model.random_terms[k].levels), default=None)
        return None if index is None else cls(model, index)

    def get_levels(self, design: Design) -> Ints:
        """Return each row's level of the intercept's factor."""
        return design.level[:, self.term_index]

    def subtract_from_predictor(
        self, parameters: Parameters, design: Design, component: int
    ) -> tuple[Floats, Floats]:
        """Return the linear predictor without the intercept, by (row, draw), and the sd by draw.

        Only the residual from the intercept's regression on its level's slopes is subtracted. That
        residual is independent of the slopes, and the sd is its prior sd.
        """
        model, term = self.model, self.model.random_terms[self.term_index]
        eta = compute_linear_predictor(model, parameters, design, component)
        levels, row_level = np.unique(self.get_levels(design), return_inverse=True)
        k = int(model.is_intercept[term.columns].argmax())
        sigma = parameters.sigma[:, component, term.sigma_slice]
        effects = parameters.effects[self.term_index][:, component, levels]
        effects = effects @ np.linalg.inv(term.loadings)
        if not len(term.pairs[0]):
            return eta - effects[..., k].T[row_level], sigma[:, k]
        is_slope = np.arange(len(term.columns)) != k
        correlation = term.build_correlation_matrix(parameters.correlation[:, component])
        among_slopes = correlation[:, is_slope][:, :, is_slope]
        with_intercept = correlation[:, is_slope, k, None]
        regression = np.linalg.pinv(among_slopes, hermitian=True) @ with_intercept
        scores = effects[..., is_slope] / sigma[:, None, is_slope].clip(1e-300)
        residual = effects[..., k] - sigma[:, k, None] * (scores @ regression)[..., 0]
        explained = (with_intercept * regression).sum(axis=(1, 2))
        return eta - residual.T[row_level], sigma[:, k] * np.sqrt((1 - explained).clip(0))


def compute_integrated_row_log_likelihood(
    model: Model, parameters: Parameters, design: Design, rows: Ints
) -> MixtureLogLikelihood:
    """Return the log-likelihood of the fitted `rows`, each given the other rows of its level.

    The finest intercept is integrated over its distribution given those of the level's other rows
    that are in the same component. In a mixture, all rows of `design` must be labelled.
    """
    intercept = FinestIntercept.from_model(model)
    assert intercept is not None, "the model has no random intercept"
    selected, label = design.take_rows(rows), np.maximum(design.label, 0)
    level = intercept.get_levels(design)
    by_component = compute_component_log_likelihoods(model, parameters, selected)
    constants = compute_log_binomial_coefficients(selected)[:, None]
    link, shape = model.link.code, parameters.link_shape
    for cell_level, component in set(zip(level[rows], label[rows], strict=True)):
        members = np.flatnonzero((level == cell_level) & (label == component))
        cell, indices = design.take_rows(members), np.flatnonzero(np.isin(rows, members))
        eta, sd = intercept.subtract_from_predictor(parameters, cell, component)
        successes, failures, sd = cell.successes, cell.trials - cell.successes, sd[None].copy()
        with_all_rows, *without_one_row = (
            integrate_units(link, eta[kept], successes[kept], failures[kept], starts, sd, shape)
            for kept in [members >= 0, *(members != row for row in rows[indices])]
            for starts in [np.array([0, kept.sum()])]
        )
        by_component[component, indices] = (
            with_all_rows - np.vstack(without_one_row) + constants[indices]
        )
    log_weight = compute_row_log_weights(parameters, selected)
    return sum_over_components(by_component, log_weight, selected.label)


def compute_leave_out_shifts(model: Model, nodes: Parameters, design: Design) -> Floats:
    """Return how each row's probability changes when one of its trials leaves its group's data.

    The result is by (a success or a failure left out, row). The population's parameters stay
    fixed: `nodes` is from `expand_to_nodes`, or a single draw if the model has no random effects.
    The group's component and any other effect are summed over, and the finest intercept is
    integrated on a fixed grid, which makes the cost linear in a group's rows.
    """
    intercept = FinestIntercept.from_model(model)
    weights: Floats = get_node_weights(model) if model.spec.is_multilevel else np.ones(1)
    z, cell = np.zeros(1), design.group
    if intercept is not None:
        z, cell = _INTERCEPT_GRID, intercept.get_levels(design)
        if model.is_intercept[model.effect_terms[Nesting.from_checked_model(model).inner]]:
            # The grid replaces the inner nodes.
            nodes, weights = (
                nodes.take_draws(slice(None, None, weights.shape[1])),
                weights.sum(axis=1),
            )
    shifts, component_count = np.empty((2, len(design))), model.spec.components
    by_cell = replace(design, group=cell)
    for block in iterate_row_blocks(by_cell, len(nodes) * len(z), whole_groups=True):
        rows = design.take_rows(block)
        # P(component, node | all of the group's rows), by (component, row, node).
        log_posterior = np.where(
            build_label_mask(rows.label, component_count)[..., None],
            compute_row_log_weights(nodes, rows) + np.log(weights.ravel()),
            -np.inf,
        )
        # By (component, all trials or without a success or without a failure, row, node).
        log_weight, probability = np.empty((2, component_count, 3, len(block), len(nodes)))
        for c in range(component_count):
            if intercept is None:
                eta = compute_linear_predictor(model, nodes, rows, c)[..., None]
            else:
                eta, sd = intercept.subtract_from_predictor(nodes, rows, c)
                eta = eta[..., None] + sd[:, None] * z
            log_evidence, probability[c] = _integrate_left_out(model, eta, z, rows, cell[block])
            log_weight[c] = log_posterior[c] + log_evidence - log_evidence[0]
        with_all, *left_out = (softmax(log_weight, axis=(0, 3)) * probability).sum(axis=(0, 3))
        shifts[:, block] = np.array(left_out) - with_all
    return shifts


def _integrate_left_out(
    model: Model, eta: Floats, z: Floats, rows: Design, cell: Ints
) -> tuple[Floats, Floats]:
    """Return the log evidence of each row's cell, and the row's probability given that cell.

    Both are by (all trials or without a success or without a failure, row, node). `eta` is by
    (row, node, point of the standard normal grid `z`), and the rows are sorted by `cell`.
    """
    _, cell_starts, row_cell = np.unique(cell, return_index=True, return_inverse=True)
    flat, shape = eta.reshape(len(rows), -1), np.ones((eta[0].size, 2))
    log_success, log_failure = (
        compute_binomial_log_likelihoods(model.link.code, flat, y, 1 - y, shape).reshape(eta.shape)
        for y in (np.ones(len(rows)), np.zeros(len(rows)))
    )
    terms = (
        log_success * rows.successes[:, None, None]
        + log_failure * (rows.trials - rows.successes)[:, None, None]
    )
    log_joint = np.add.reduceat(terms, cell_starts)[row_cell] - z**2 / 2
    cases = (log_joint, log_joint - log_success, log_joint - log_failure)
    log_evidence = np.array([compute_log_sum_exp(case, axis=2) for case in cases])
    with_added_success = [
        compute_log_sum_exp(cases[0] + log_success, axis=2),
        log_evidence[0],
        compute_log_sum_exp(cases[2] + log_success, axis=2),
    ]
    return log_evidence, np.exp(with_added_success - log_evidence)
