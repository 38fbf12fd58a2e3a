"""The compiled parts of Monte Carlo EM's maximisation (Karras et al. 2022, Eq. 15 to 17)."""

import math

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.engines.mcem.gibbs import EffectSample
from hibermimo.likelihood.jit import compile_kernel
from hibermimo.likelihood.outer_quadrature import build_unit_table, fill_linear_predictors
from hibermimo.likelihood.quadrature import (
    NODE,
    NODE_FIELDS,
    WEIGHT,
    fill_node_derivatives,
    prepare_nodes,
    prepare_row_table,
    sum_node_derivatives,
)
from hibermimo.likelihood.units import Units
from hibermimo.study.models import MAX_SIGMA

MIN_SIGMA = 1e-6
_NODE_FIELD_COUNT = len(NODE_FIELDS)


@compile_kernel
def compute_sample_derivatives(
    units: Units, coefficients: Floats, sample: EffectSample
) -> tuple[Floats, Floats]:
    """Return each component's complete-data score and information, summed over `sample`.

    Each row of `coefficients` holds a component's coefficients, then one for the drawn effects.
    """
    table, nodes = build_unit_table(units), np.empty((_NODE_FIELD_COUNT, sample.effects.shape[2]))
    design, last = units.x, units.x.shape[1]  # the index of the effects' coefficient
    score = np.zeros(coefficients.shape)
    information = np.zeros((len(coefficients), last + 1, last + 1))
    for component in range(len(coefficients)):
        for pattern in range(len(units.label)):
            fill_linear_predictors(
                units, table, pattern, coefficients[component], coefficients[component]
            )
        is_product = prepare_row_table(units.link, table).is_product
        effect_coefficient = coefficients[component, last]
        moments = np.zeros((len(table), 5))
        for group in range(len(sample.lengths)):
            unit = units.distinct[group]
            node_count = sample.lengths[group, component]
            draw_count = 0.0
            for node in range(node_count):
                nodes[NODE, node] = sample.effects[group, component, node]
                nodes[WEIGHT, node] = sample.frequencies[group, component, node]
                draw_count += sample.frequencies[group, component, node]
            for j in range(last):
                score[component, j] += draw_count * units.statistic_difference[unit, j]
            prepare_nodes(nodes, node_count, effect_coefficient)
            pattern = units.pattern[unit]
            stop = units.row_starts[pattern + 1] if node_count else 0
            for i in range(units.row_starts[pattern], stop):
                fill_node_derivatives(
                    units.link, table, i, is_product, nodes, node_count, effect_coefficient
                )
                for moment, value in enumerate(sum_node_derivatives(nodes, node_count)):
                    moments[i, moment] += value
        for i in range(len(table)):
            score[component, last] += moments[i, 1]
            information[component, last, last] += moments[i, 4]
            for j in range(last):
                score[component, j] += moments[i, 0] * design[i, j]
                information[component, last, j] += moments[i, 3] * design[i, j]
                information[component, j, last] = information[component, last, j]
                for k in range(last):
                    information[component, j, k] += moments[i, 2] * design[i, j] * design[i, k]
    return score, information


@compile_kernel
def project_information(basis: Floats, by_component: Floats) -> Floats:
    """Return the information in the coordinates of `basis`, summed over the components."""
    information = np.zeros((basis.shape[2], basis.shape[2]))
    for component in range(len(basis)):
        information += basis[component].T @ by_component[component] @ basis[component]
    return information


@compile_kernel
def apply_newton_step(values: Floats, basis: Floats, score: Floats, information: Floats) -> float:
    """Move `values` in place by a Newton step of length at most 1. Return its unclipped length."""
    flat_basis = basis.reshape(-1, len(information))
    for j in range(len(information)):
        information[j, j] += 1e-6
    step = np.linalg.solve(information, score.ravel() @ flat_basis)
    length = math.sqrt(step @ step)
    values += (flat_basis @ step).reshape(values.shape) / max(length, 1.0)
    return length


@compile_kernel
def update_sigmas(
    sigma: Floats,
    effect_coefficient: Floats,
    draw_counts: Floats,
    sums_of_squares: Floats,
    is_shared: bool,
) -> None:
    """Set `sigma` in place to the root mean square of the effects, times their coefficient."""
    for component in range(len(sigma)):
        count = draw_counts.sum() if is_shared else draw_counts[component]
        total = sums_of_squares.sum() if is_shared else sums_of_squares[component]
        if count > 0:
            estimate = abs(effect_coefficient[component]) * math.sqrt(total / count)
            # A small sample could put a sigma at zero, which EM never leaves.
            lower_bound = max(sigma[component] / 4, MIN_SIGMA)
            sigma[component] = min(max(estimate, lower_bound), MAX_SIGMA)
