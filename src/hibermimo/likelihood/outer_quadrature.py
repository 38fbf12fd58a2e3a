"""The trapezoid rule over a unit's outer variable `u`, around the inner integrals of its cells.

A caller takes the nodes one at a time, and reports the log-likelihood at each:

    start_outer_integral(..., state)
    while state[IS_ACTIVE]:
        u = apply_outer_node(rows, state)
        weight = record_outer_node(state, log_likelihood_at_u)
    log_likelihood = finish_outer_integral(state)

A unit without an outer effect has a single node, at zero. `sd` is always the inner effect's.
"""

import math
from typing import NamedTuple

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.likelihood.jit import compile_inline_kernel, compile_kernel
from hibermimo.likelihood.kernels import LOG_ROOT_TWO_PI, compute_row_derivatives
from hibermimo.likelihood.quadrature import (
    BASE_ETA,
    ETA,
    FAILURES,
    LOADING,
    OUTER_LOADING,
    SUCCESSES,
    GridSettings,
    LinkParameters,
    build_row_table,
    compute_step,
    find_effect_mode,
    prepare_row_table,
    take_newton_step,
)
from hibermimo.likelihood.units import Units

OUTER_STATE_FIELDS = (0, 1, 2, 3, 4, 5, 6, 7)
IS_ACTIVE, WEIGHT_SUM, _NODE, _ORIGIN, _STEP, _CUTOFF, _LOG_PEAK, _COUNT = OUTER_STATE_FIELDS
MAX_OUTER_NODES = 20_000
_SMOOTHING_SD = 2.0  # integrating out an inner effect with a larger sd smooths a row's likelihood


class PatternCells(NamedTuple):
    """The cells of one unit pattern.

    A call counts references to each array that it is given, and with all of `Units` that would
    cost more than an integral.
    """

    table: Floats  # the row table of all patterns
    starts: Ints  # each cell's first row in the table, then the end of the last
    weights: Floats
    has_outer: bool


@compile_inline_kernel
def get_pattern_cells(units: Units, table: Floats, pattern: int) -> PatternCells:
    """Return the row offsets and the weights of the cells that belong to `pattern`."""
    first, last = units.pattern_starts[pattern], units.pattern_starts[pattern + 1]
    starts, weights = units.cell_starts[first : last + 1], units.cell_weight[first:last]
    return PatternCells(table, starts, weights, units.outer.shape[1] > 0)


@compile_kernel
def build_unit_table(units: Units) -> Floats:
    """Return a row table of all the units' rows, with their counts and inner loadings."""
    table = build_row_table(units.success_count, units.failure_count)
    for i in range(len(table)):
        table[i, LOADING] = units.inner[i]
    return table


@compile_inline_kernel
def fill_linear_predictors(
    units: Units, table: Floats, pattern: int, beta: Floats, effect_loadings: Floats
) -> Floats:
    """Set ETA, BASE_ETA and OUTER_LOADING of one pattern's rows in `table`, and return them."""
    start, stop = units.row_starts[pattern], units.row_starts[pattern + 1]
    x, outer, offsets = units.x, units.outer, units.offsets
    for i in range(start, stop):
        eta, outer_loading = offsets[i], 0.0
        for j in range(x.shape[1]):
            eta += x[i, j] * beta[j]
        for j in range(outer.shape[1]):
            outer_loading += outer[i, j] * effect_loadings[j]
        table[i, ETA], table[i, BASE_ETA], table[i, OUTER_LOADING] = eta, eta, outer_loading
    return table[start:stop]


@compile_inline_kernel
def set_outer_variable(rows: Floats, u: float) -> None:
    """Set each row's ETA to its value when the outer variable is `u`."""
    for i in range(len(rows)):
        rows[i, ETA] = rows[i, BASE_ETA] + rows[i, OUTER_LOADING] * u


@compile_kernel
def _compute_outer_derivatives(
    link_parameters: LinkParameters, cells: PatternCells, sd: float, u: float
) -> tuple[float, float]:
    """Return the gradient and precision of u's log density, with each inner effect at its mode."""
    (link, alpha, rate), (table, starts, weights, _) = link_parameters, cells
    gradient, precision = -u, 1.0
    for cell in range(len(weights)):
        rows = table[starts[cell] : starts[cell + 1]]
        set_outer_variable(rows, u)
        z = find_effect_mode(link_parameters, rows, prepare_row_table(link, rows), sd)[0]
        outer_score = inner_score = outer = cross = inner = 0.0
        for i in range(len(rows)):
            a, b = rows[i, OUTER_LOADING], sd * rows[i, LOADING]
            score, information = compute_row_derivatives(
                link, rows[i, ETA] + b * z, rows[i, SUCCESSES], rows[i, FAILURES], alpha, rate
            )
            outer_score, inner_score = outer_score + a * score, inner_score + b * score
            outer, cross, inner = (
                outer + a * a * information,
                cross + a * b * information,
                inner + b * b * information,
            )
        gradient += weights[cell] * (outer_score - cross * (inner_score - z) / (1 + inner))
        precision += weights[cell] * (outer - cross * cross / (1 + inner))
    return gradient, precision


@compile_kernel
def _compute_effective_loading(rows: Floats, sd: float) -> tuple[float, float]:
    """Return u's largest loading once the inner effect is integrated out, and the total trials.

    Integration smooths the part of the outer loadings that is parallel to the inner loadings.
    """
    cross = squares = max_inner = trials = max_residual = 0.0
    for i in range(len(rows)):
        cross += rows[i, OUTER_LOADING] * rows[i, LOADING]
        squares += rows[i, LOADING] ** 2
        max_inner = max(max_inner, abs(rows[i, LOADING]))
        trials += rows[i, SUCCESSES] + rows[i, FAILURES]
    projection = cross / max(squares, 1e-300)
    for i in range(len(rows)):
        max_residual = max(
            max_residual, abs(rows[i, OUTER_LOADING] - projection * rows[i, LOADING])
        )
    smoothed = abs(projection) * max_inner / math.hypot(1.0, sd * max_inner / _SMOOTHING_SD)
    return max_residual + smoothed, trials


@compile_kernel
def _find_outer_mode_and_step(
    link_parameters: LinkParameters, cells: PatternCells, sd: float, step_in_sd: float
) -> tuple[float, float]:
    """Return the approximate mode of u given the rows, and the quadrature step."""
    u, precision, bracket = 0.0, 1.0, (-np.inf, np.inf, np.inf)
    for _ in range(200):
        gradient, precision = _compute_outer_derivatives(link_parameters, cells, sd, u)
        if gradient * gradient < 0.05 * precision:
            break
        u, bracket = take_newton_step(u, gradient, precision, bracket)
    rows = cells.table[cells.starts[0] : cells.starts[-1]]
    max_loading, trials = _compute_effective_loading(rows, sd)
    return u, compute_step(link_parameters[0], trials, precision, max_loading, step_in_sd)


@compile_inline_kernel
def start_outer_integral(
    link_parameters: LinkParameters,
    cells: PatternCells,
    sd: float,
    settings: GridSettings,
    phase: float,
    state: Floats,
) -> None:
    """Initialise `state`, with the first node `phase` steps from the mode of u."""
    centre, step = (
        _find_outer_mode_and_step(link_parameters, cells, sd, settings[0])
        if cells.has_outer
        else (0.0, 0.0)
    )
    state[IS_ACTIVE], state[WEIGHT_SUM], state[_COUNT] = 1, 0, 0
    state[_STEP], state[_CUTOFF] = step, settings[1]
    state[_NODE] = state[_ORIGIN] = centre + phase * step


@compile_inline_kernel
def apply_outer_node(rows: Floats, state: Floats) -> float:
    """Set the rows' ETA at the current node, and return that node."""
    if state[_STEP]:
        set_outer_variable(rows, state[_NODE])
    return float(state[_NODE])


@compile_inline_kernel
def record_outer_node(state: Floats, log_likelihood: float) -> float:
    """Add the current node's unnormalised weight to WEIGHT_SUM, return it, and move to the next."""
    log_integrand = log_likelihood - 0.5 * state[_NODE] ** 2
    if state[_COUNT] == 0:
        state[_LOG_PEAK] = log_integrand
    weight = math.exp(log_integrand - state[_LOG_PEAK]) if state[_COUNT] else 1.0
    state[WEIGHT_SUM] += weight
    state[_COUNT] += 1
    if weight > state[_CUTOFF] and state[_STEP] and state[_COUNT] < MAX_OUTER_NODES:
        state[_NODE] += state[_STEP]
    elif state[_STEP] > 0 and state[_COUNT] < MAX_OUTER_NODES:
        state[_NODE], state[_STEP] = state[_ORIGIN] - state[_STEP], -state[_STEP]
    else:
        state[IS_ACTIVE] = 0
    return weight


@compile_inline_kernel
def finish_outer_integral(state: Floats) -> float:
    """Return the log-likelihood with the outer variable integrated out."""
    if not state[_STEP]:
        return float(state[_LOG_PEAK])
    return float(
        state[_LOG_PEAK] + math.log(state[WEIGHT_SUM] * abs(state[_STEP])) - LOG_ROOT_TWO_PI
    )
