"""The marginal log-likelihood with its exact gradient and Hessian, by Louis's (1982) identity.

Over a unit's unknown component and effect, given its rows, the gradient is the mean of the
complete data's, and the Hessian is the mean of theirs plus the variance of their gradient.
"""

import math

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.likelihood.conditionals import compute_pattern_log_likelihoods
from hibermimo.likelihood.jit import compile_inline_kernel, compile_kernel
from hibermimo.likelihood.mixture import exclude_by_label
from hibermimo.likelihood.outer_quadrature import (
    IS_ACTIVE,
    OUTER_STATE_FIELDS,
    WEIGHT_SUM,
    PatternCells,
    apply_outer_node,
    build_unit_table,
    fill_linear_predictors,
    finish_outer_integral,
    get_pattern_cells,
    record_outer_node,
    start_outer_integral,
)
from hibermimo.likelihood.quadrature import (
    DERIVATIVE,
    FINE_GRID,
    LOADING,
    NODE,
    WEIGHT,
    allocate_node_table,
    fill_node_derivatives,
    integrate_effect,
    sum_node_derivatives,
)
from hibermimo.likelihood.units import Units
from hibermimo.links import LOGIT
from hibermimo.model.nesting import convert_polar_to_loadings
from hibermimo.model.parameters import compute_log_weights
from hibermimo.study.models import MAX_SIGMA

_OUTER_STATE_FIELD_COUNT = len(OUTER_STATE_FIELDS)
_MIN_POSTERIOR_PROBABILITY = 1e-14


@compile_inline_kernel
def _fill_with_zeros(matrix: Floats) -> None:
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            matrix[row, column] = 0.0


@compile_inline_kernel
def _add_outer_product(
    result: Floats, factor: float, design: Floats, left: int, right: int
) -> None:
    """Add `factor` times the lower triangle of design[left]' design[right] to `result`."""
    for row in range(design.shape[1]):
        value = factor * design[left, row]
        for column in range(row + 1):
            result[row, column] += value * design[right, column]


@compile_inline_kernel
def _compute_node_covariance(
    scores: Floats, left: int, right: int, nodes: Floats, node_count: int
) -> float:
    """Return the covariance over the weighted nodes of two centred rows of `scores`."""
    total = 0.0
    for node in range(node_count):
        total += nodes[WEIGHT, node] * scores[left, node] * scores[right, node]
    return total


@compile_kernel
def _add_cell_derivatives(
    link: int,
    rows: Floats,
    design: Floats,
    sd: float,
    nodes: Floats,
    node_count: int,
    weight: float,
    scores: Floats,
    result: Floats,
) -> None:
    """Add one cell's derivatives in the coefficients and sigma to `result`.

    `result` holds the Hessian's lower triangle, then the gradient as its last row. The scores'
    covariance is taken between the cell's rows if they are few, and otherwise between the
    coefficients. `scores` is a workspace with a row for each of those, and then one for sigma.
    """
    last = design.shape[1]  # the index of sigma, which follows the coefficients
    is_product = link == LOGIT
    by_row = node_count > 1 and 2 * len(rows) <= last
    for index in range(last if by_row or node_count == 1 else 0, last + 1):
        for node in range(node_count):
            scores[index, node] = 0.0
    for i in range(len(rows)):
        is_product &= rows[i, LOADING] == 1
    for i in range(len(rows)):
        fill_node_derivatives(link, rows, i, is_product, nodes, node_count, sd)
        score, score_node, curvature, curvature_node, curvature_node_squared = sum_node_derivatives(
            nodes, node_count
        )
        loading = rows[i, LOADING]
        for node in range(node_count):
            scores[last, node] += loading * (
                nodes[DERIVATIVE, node] * nodes[NODE, node] - score_node
            )
        result[last, last] -= weight * curvature_node_squared * loading * loading
        result[last + 1, last] += weight * score_node * loading
        for j in range(last):
            result[last, j] -= weight * curvature_node * loading * design[i, j]
            result[last + 1, j] += weight * score * design[i, j]
        for node in range(node_count):
            nodes[DERIVATIVE, node] -= score
        if by_row:
            for node in range(node_count):
                scores[i, node] = nodes[DERIVATIVE, node]
            curvature -= _compute_node_covariance(scores, i, i, nodes, node_count)
            for earlier in range(i):
                covariance = weight * _compute_node_covariance(
                    scores, i, earlier, nodes, node_count
                )
                _add_outer_product(result, covariance, design, i, earlier)
                _add_outer_product(result, covariance, design, earlier, i)
        elif node_count > 1:
            for j in range(last):
                value = design[i, j]
                for node in range(node_count):
                    scores[j, node] += value * nodes[DERIVATIVE, node]
        _add_outer_product(result, -weight * curvature, design, i, i)
    if node_count == 1:
        return
    result[last, last] += weight * _compute_node_covariance(scores, last, last, nodes, node_count)
    if by_row:
        for i in range(len(rows)):
            covariance = weight * _compute_node_covariance(scores, i, last, nodes, node_count)
            for j in range(last):
                result[last, j] += covariance * design[i, j]
    else:
        for j in range(last + 1):
            for k in range(min(j + 1, last)):
                result[j, k] += weight * _compute_node_covariance(scores, j, k, nodes, node_count)


@compile_kernel
def _compute_pattern_derivatives(
    link: int,
    cells: PatternCells,
    outer: Floats,
    sd: float,
    grid: tuple[float, float],
    workspace: tuple[Floats, Floats, Floats, Floats, Floats],
    result: Floats,
) -> float:
    """Return a pattern's log-likelihood in one component, and write its derivatives to `result`.

    `result` is laid out as in `_add_cell_derivatives`. At a node of the outer variable, its
    loadings are coefficients of their columns times the node.
    """
    (table, starts, weights, _), (columns, nodes, scores, outer_state, at_node) = cells, workspace
    last = columns.shape[1]  # the index of sigma, which follows the coefficients
    link_parameters = (link, 1.0, 1.0)
    rows = table[starts[0] : starts[-1]]
    fixed_count = last - outer.shape[1]
    _fill_with_zeros(result)
    start_outer_integral(link_parameters, cells, sd, grid, 0.0, outer_state)
    while outer_state[IS_ACTIVE]:
        outer_node, log_likelihood = apply_outer_node(rows, outer_state), 0.0
        _fill_with_zeros(at_node)
        for j in range(fixed_count, last):
            for i in range(starts[0], starts[-1]):
                columns[i, j] = outer_node * outer[i, j - fixed_count]
        for cell in range(len(weights)):
            start, stop, weight = starts[cell], starts[cell + 1], weights[cell]
            cell_rows, design = table[start:stop], columns[start:stop]
            log_integral, node_count = integrate_effect(
                link_parameters, cell_rows, sd, grid, 0.0, nodes
            )
            log_likelihood += weight * log_integral
            _add_cell_derivatives(
                link, cell_rows, design, sd, nodes, node_count, weight, scores, at_node
            )
        # A running mean and covariance of the gradient, which avoids cancellation.
        fraction = record_outer_node(outer_state, log_likelihood) / outer_state[WEIGHT_SUM]
        for j in range(last + 1):
            at_node[last + 1, j] -= result[last + 1, j]
            result[last + 1, j] += fraction * at_node[last + 1, j]
            for k in range(j + 1):
                covariance = (1 - fraction) * at_node[last + 1, j] * at_node[last + 1, k]
                result[j, k] += fraction * (at_node[j, k] - result[j, k] + covariance)
    return finish_outer_integral(outer_state)


@compile_inline_kernel
def _apply_softmax(values: Floats, row: int) -> float:
    """Replace one `row` of `values` by its softmax, and return its log-sum-exp."""
    maximum, total = -np.inf, 0.0
    for column in range(values.shape[1]):
        maximum = max(maximum, values[row, column])
    for column in range(values.shape[1]):
        values[row, column] = math.exp(values[row, column] - maximum)
        total += values[row, column]
    for column in range(values.shape[1]):
        values[row, column] /= total
    return maximum + math.log(total)


@compile_kernel
def _add_component_covariance(
    probabilities: Floats, vectors: Floats, frequency_weights: Floats, sign: float, hessian: Floats
) -> None:
    """Add `sign` times the units' covariances over their unknown component to `hessian`.

    With `probabilities[unit, c]`, a unit's random vector is `vectors[c, unit]` in block c and zero
    elsewhere. `vectors` is (component, unit, slot), and covers the last slots of `hessian`.
    """
    component_count, unit_count, width = vectors.shape
    first = hessian.shape[1] - width
    means, weighted = np.empty((unit_count, component_count * width)), np.empty((unit_count, width))
    for component in range(component_count):
        for unit in range(unit_count):
            root_weight = math.sqrt(frequency_weights[unit])
            root_probability = math.sqrt(probabilities[unit, component])
            for j in range(width):
                weighted[unit, j] = root_weight * root_probability * vectors[component, unit, j]
                means[unit, component * width + j] = root_probability * weighted[unit, j]
        products = weighted.T @ weighted
        for j in range(width):
            for other in range(width):
                hessian[component, first + j, component, first + other] += sign * products[j, other]
    products = means.T @ means
    for row in range(len(products)):
        for column in range(row + 1):
            hessian[row // width, first + row % width, column // width, first + column % width] -= (
                sign * products[row, column]
            )


@compile_kernel
def _accumulate_derivatives(
    units: Units, expanded: Floats, grid: tuple[float, float], gradients: Floats, hessian: Floats
) -> float:
    """Return the log-likelihood at one point, and add its derivatives to the last two arguments.

    `gradients` has one row for their sum, or one for each distinct unit. Only the lower triangle of
    `hessian` is valid.
    """
    (component_count, width), fixed_count = expanded.shape, units.x.shape[1]
    sigma_slot, unit_count = fixed_count + units.outer.shape[1], len(units.frequency_weights)
    nodes = allocate_node_table(MAX_SIGMA * np.abs(units.inner).max())
    columns = np.hstack((units.x, units.outer))
    by_component = np.zeros((component_count, sigma_slot + 2, sigma_slot + 1))
    scores = np.empty((sigma_slot + 1, nodes.shape[1]))
    at_node = np.empty((sigma_slot + 2, sigma_slot + 1))
    table = build_unit_table(units)
    workspace = (columns, nodes, scores, np.empty(_OUTER_STATE_FIELD_COUNT), at_node)
    conditional, expected_counts = np.empty(component_count), np.empty(component_count)
    vectors, log_likelihood = np.empty((component_count, unit_count, width)), 0.0
    prior = units.m @ np.ascontiguousarray(expanded[:, sigma_slot + 1 :].T)
    posterior = prior + units.statistic_difference @ np.ascontiguousarray(
        expanded[:, :fixed_count].T
    )
    for pattern in range(len(units.label)):
        cells = get_pattern_cells(units, table, pattern)
        for component in range(component_count):
            conditional[component], expected_counts[component] = -np.inf, 0.0
            if units.label[pattern] < 0 or units.label[pattern] == component:
                fill_linear_predictors(
                    units,
                    table,
                    pattern,
                    expanded[component, :fixed_count],
                    expanded[component, fixed_count:sigma_slot],
                )
                conditional[component] = _compute_pattern_derivatives(
                    units.link,
                    cells,
                    units.outer,
                    expanded[component, sigma_slot],
                    grid,
                    workspace,
                    by_component[component],
                )
        for unit in range(units.unit_starts[pattern], units.unit_starts[pattern + 1]):
            weight, gradient_row = units.frequency_weights[unit], min(unit, len(gradients) - 1)
            for component in range(component_count):
                posterior[unit, component] += conditional[component]
            log_likelihood += weight * (
                _apply_softmax(posterior, unit) - _apply_softmax(prior, unit)
            )
            for component in range(component_count):
                # A component of negligible probability may have non-finite derivatives.
                is_possible = posterior[unit, component] > _MIN_POSTERIOR_PROBABILITY
                expected_count = weight * posterior[unit, component]
                expected_counts[component] += expected_count * is_possible
                for j in range(sigma_slot + 1):
                    statistic = units.statistic_difference[unit, j] if j < fixed_count else 0.0
                    vectors[component, unit, j] = (
                        by_component[component, sigma_slot + 1, j] + statistic
                        if is_possible
                        else 0.0
                    )
                    gradients[gradient_row, component * width + j] += (
                        expected_count * vectors[component, unit, j]
                    )
                for j in range(sigma_slot + 1, width):
                    vectors[component, unit, j] = predictor = units.m[unit, j - sigma_slot - 1]
                    gradients[gradient_row, component * width + j] += (
                        expected_count - weight * prior[unit, component]
                    ) * predictor
        for component in range(component_count):
            for j in range((sigma_slot + 1) * (expected_counts[component] > 0)):
                for other in range(j + 1):
                    hessian[component, j, component, other] += (
                        expected_counts[component] * by_component[component, j, other]
                    )
    if component_count > 1:
        _add_component_covariance(posterior, vectors, units.frequency_weights, 1.0, hessian)
        _add_component_covariance(
            prior, vectors[:, :, sigma_slot + 1 :].copy(), units.frequency_weights, -1.0, hessian
        )
    return log_likelihood


def compute_marginal_log_likelihood(
    units: Units, expanded: Floats, grid: tuple[float, float] = FINE_GRID
) -> Floats:
    """Return the log-likelihood at each expanded point, at a fraction of the derivatives' cost."""
    covariance_slots = _get_covariance_slots(units)
    log_joint = compute_log_weights(expanded[..., covariance_slots.stop :], units.m)
    for component, component_log_joint in enumerate(log_joint):
        beta = expanded[:, component, : covariance_slots.start].copy()
        factor = convert_polar_to_loadings(expanded[:, component, covariance_slots]).copy()
        by_pattern = compute_pattern_log_likelihoods(
            units, beta, factor, np.ones((len(expanded), 2)), grid
        )
        component_log_joint += by_pattern[units.pattern] + units.statistic_difference @ beta.T
    exclude_by_label(log_joint, units.label[units.pattern])
    return np.asarray(units.frequency_weights @ np.logaddexp.reduce(log_joint, axis=0))


def compute_marginal_derivatives(
    units: Units, expanded: Floats, grid: tuple[float, float] = FINE_GRID, by_unit: bool = False
) -> tuple[Floats, Floats, Floats]:
    """Return the log-likelihoods, gradients and Hessians at `expanded`, (point, component, slot).

    Derivatives run over the flattened (component, slot). With `by_unit`, the gradients are (point,
    distinct unit, component and slot). The binomial coefficients are left out.
    """
    size, covariance_slots, points = expanded[0].size, _get_covariance_slots(units), expanded.copy()
    points[..., covariance_slots] = convert_polar_to_loadings(expanded[..., covariance_slots])
    gradients = np.zeros((len(expanded), len(units.pattern) if by_unit else 1, size))
    hessian = np.zeros((*expanded.shape, *expanded.shape[1:]))
    by_point = zip(points, gradients, hessian, strict=True)
    log_likelihood = np.array(
        [_accumulate_derivatives(units, point, grid, *outputs) for point, *outputs in by_point]
    )
    lower = hessian.reshape(-1, size, size)
    hessian = np.where(np.tri(size, dtype=bool), lower, lower.swapaxes(1, 2))
    if units.outer.shape[1] == 2:
        gradients, hessian = _convert_to_polar(
            expanded, covariance_slots.start + 1, gradients, hessian
        )
    return log_likelihood, gradients if by_unit else gradients[:, 0], hessian


def _get_covariance_slots(units: Units) -> slice:
    """Return the slots of the random effects' sigmas and angle."""
    return slice(units.x.shape[1], units.x.shape[1] + units.outer.shape[1] + 1)


def _convert_to_polar(
    expanded: Floats, angle_slot: int, gradients: Floats, hessian: Floats
) -> tuple[Floats, Floats]:
    """Apply the chain rule from the inner effect's two loadings to its angle and its sigma."""
    angles = angle_slot + expanded.shape[2] * np.arange(expanded.shape[1])
    sigmas = angles + 1
    sigma = expanded[..., angle_slot + 1]
    cos = np.cos(expanded[..., angle_slot])
    sin = np.sin(expanded[..., angle_slot])
    jacobian = np.tile(np.eye(hessian.shape[1]), (len(expanded), 1, 1))
    jacobian[:, angles, angles], jacobian[:, angles, sigmas] = -sigma * sin, cos
    jacobian[:, sigmas, angles], jacobian[:, sigmas, sigmas] = sigma * cos, sin
    gradient, hessian = gradients.sum(axis=1), jacobian.mT @ hessian @ jacobian
    hessian[:, angles, angles] -= sigma * (gradient[:, angles] * cos + gradient[:, sigmas] * sin)
    hessian[:, angles, sigmas] = hessian[:, sigmas, angles] = (
        hessian[:, angles, sigmas] + gradient[:, sigmas] * cos - gradient[:, angles] * sin
    )
    return gradients @ jacobian, hessian
