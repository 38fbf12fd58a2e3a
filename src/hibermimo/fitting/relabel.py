"""Undo label switching, before anything is summarised."""

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.likelihood.pointwise import compute_component_probabilities, compute_row_weights
from hibermimo.model.parameters import Parameters
from hibermimo.model.row_patterns import find_distinct_rows
from hibermimo.model.structure import Model

_PROBE_ROW_COUNT = 300
_MAX_ITERATIONS = 50


def select_probe_rows(design: Design) -> Design:
    """Return up to 300 rows, evenly spaced among the distinct ones, on which draws are compared."""
    distinct_indices = find_distinct_rows(design.build_pattern_matrix(with_groups=True))[0]
    positions = np.linspace(
        0, len(distinct_indices) - 1, min(_PROBE_ROW_COUNT, len(distinct_indices))
    )
    return design.take_rows(distinct_indices[positions.astype(int)])


def relabel_components(model: Model, parameters: Parameters, design: Design) -> Parameters:
    """Align exchangeable components across draws, then number them by decreasing weight.

    This is Stephens' (2000) algorithm, applied to the joint probabilities of component and
    outcome. Those reflect the weight, every coefficient and the group effects together.
    """
    if not model.exchangeable_components:
        return parameters
    rows = select_probe_rows(design)
    weight = compute_row_weights(parameters, rows)
    event_probability = compute_component_probabilities(model, parameters, rows)
    joint = np.concatenate(
        [weight * event_probability, weight * (1 - event_probability)], axis=1
    ).transpose(2, 0, 1)

    order = np.tile(np.arange(model.spec.components), (len(parameters), 1))
    for members in map(np.array, model.exchangeable_components):
        aligned = members[_align_components(joint[:, members])]
        mean_weight = np.take_along_axis(parameters.weight, aligned, axis=1).mean(axis=0)
        order[:, members] = aligned[:, np.argsort(-mean_weight, kind="stable")]
    return parameters.permute_components(order)


def _align_components(joint: Floats) -> Ints:
    """Return each draw's order of components that is nearest the mean, in KL divergence. `joint` is
    by (draw, component, cell). The best result from four starting draws is used.
    """
    from scipy.optimize import linear_sum_assignment

    draw_indices = np.arange(len(joint))[:, None]
    best_order, best_objective = np.zeros(0, dtype=np.int64), -np.inf
    for start in np.linspace(0, len(joint) - 1, 4).astype(int):
        reference, order = joint[start], best_order[:0]
        for _ in range(_MAX_ITERATIONS):
            similarities = np.log(reference + 1e-12) @ joint.swapaxes(1, 2)
            previous_order, order = (
                order,
                np.array([linear_sum_assignment(-similarity)[1] for similarity in similarities]),
            )
            reference = joint[draw_indices, order].mean(axis=0)
            if np.array_equal(previous_order, order):
                break
        objective = float((reference * np.log(reference + 1e-12)).sum())
        if objective > best_objective:
            best_order, best_objective = order, objective
    return best_order
