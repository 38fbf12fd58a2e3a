"""Kernels for each unit's likelihood, and its standard normal variables given its rows.

`beta`, `effect_loadings` and `shape` have the draws first, and belong to one component. The last
loading is the inner effect's sd.
"""

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.likelihood.jit import compile_inline_kernel, compile_kernel
from hibermimo.likelihood.outer_quadrature import (
    IS_ACTIVE,
    MAX_OUTER_NODES,
    OUTER_STATE_FIELDS,
    WEIGHT_SUM,
    PatternCells,
    apply_outer_node,
    build_unit_table,
    fill_linear_predictors,
    finish_outer_integral,
    get_pattern_cells,
    record_outer_node,
    set_outer_variable,
    start_outer_integral,
)
from hibermimo.likelihood.quadrature import (
    COARSE_GRID,
    FINE_GRID,
    NODE,
    WEIGHT,
    GridSettings,
    LinkParameters,
    allocate_node_table,
    integrate_effect,
    select_node,
)
from hibermimo.likelihood.units import Units

# Of a cell: the means of the outer and the inner variable, of their squares and of their product.
OUTER, INNER, OUTER_SQUARE, INNER_SQUARE, PRODUCT = MOMENTS = (0, 1, 2, 3, 4)
_MOMENT_COUNT, _STATE_SIZE = len(MOMENTS), len(OUTER_STATE_FIELDS)
_QUANTILE_GRID = (FINE_GRID[0] / 16, FINE_GRID[1])  # for interpolating a distribution function

type Workspace = tuple[Floats, Floats, Floats]  # the outer state, inner nodes and outer nodes


@compile_kernel
def _allocate_inner_nodes(units: Units, effect_loadings: Floats, settings: GridSettings) -> Floats:
    """Return a node table that is large enough for every draw."""
    max_sd = np.abs(effect_loadings[:, -1]).max() * np.abs(units.inner).max()
    return allocate_node_table((max_sd + 1) * FINE_GRID[0] / settings[0])


@compile_kernel
def _allocate_workspace(units: Units, effect_loadings: Floats, settings: GridSettings) -> Workspace:
    """Return the arrays of a double integral, with a single outer node at zero."""
    outer_nodes = np.empty((2, MAX_OUTER_NODES if units.outer.shape[1] else 1))
    outer_nodes[NODE, 0], outer_nodes[WEIGHT, 0] = 0.0, 1.0
    return (
        np.empty(_STATE_SIZE),
        _allocate_inner_nodes(units, effect_loadings, settings),
        outer_nodes,
    )


@compile_inline_kernel
def _get_cell_rows(units: Units, table: Floats, cell: int) -> Floats:
    """Return the slice of `table` that holds the rows of `cell`."""
    return table[units.cell_starts[cell] : units.cell_starts[cell + 1]]


@compile_kernel
def _integrate_pattern(
    link_parameters: LinkParameters,
    cells: PatternCells,
    sd: float,
    settings: GridSettings,
    phase: float,
    workspace: Workspace,
) -> tuple[float, int]:
    """Return one pattern's log-likelihood with both variables integrated out, and the node count.

    On return, the workspace's outer nodes hold the outer variable's distribution given the rows.
    """
    (table, starts, weights, _), (state, nodes, outer_nodes) = cells, workspace
    rows, count = table[starts[0] : starts[-1]], 0
    inner_settings = settings if settings[0] > FINE_GRID[0] else FINE_GRID
    start_outer_integral(link_parameters, cells, sd, settings, phase, state)
    while state[IS_ACTIVE]:
        outer_nodes[NODE, count], value = apply_outer_node(rows, state), 0.0
        for cell in range(len(weights)):
            cell_rows = table[starts[cell] : starts[cell + 1]]
            value += (
                weights[cell]
                * integrate_effect(link_parameters, cell_rows, sd, inner_settings, 0.0, nodes)[0]
            )
        outer_nodes[WEIGHT, count] = record_outer_node(state, value)
        count += 1
    for k in range(count):
        outer_nodes[WEIGHT, k] /= state[WEIGHT_SUM]
    return finish_outer_integral(state), count


@compile_kernel
def compute_pattern_log_likelihoods(
    units: Units, beta: Floats, effect_loadings: Floats, shape: Floats, settings: GridSettings
) -> Floats:
    """Return the log-likelihoods with the effects integrated out, by (pattern, draw)."""
    values = np.empty((len(units.label), len(beta)))
    table, workspace = (
        build_unit_table(units),
        _allocate_workspace(units, effect_loadings, settings),
    )
    for pattern in range(len(values)):
        cells = get_pattern_cells(units, table, pattern)
        for draw in range(len(beta)):
            fill_linear_predictors(units, table, pattern, beta[draw], effect_loadings[draw])
            link_parameters = (units.link, shape[draw, 0], shape[draw, 1])
            sd = effect_loadings[draw, -1]
            values[pattern, draw] = _integrate_pattern(
                link_parameters, cells, sd, settings, 0.0, workspace
            )[0]
    return values


@compile_kernel
def compute_moments(
    units: Units, beta: Floats, effect_loadings: Floats, shape: Floats, settings: GridSettings
) -> tuple[Floats, Floats]:
    """Return the log-likelihoods by (pattern, draw), and `MOMENTS` by (draw, cell of a pattern)."""
    values = np.empty((len(units.label), len(beta)))
    moments = np.zeros((len(beta), len(units.cell_weight), _MOMENT_COUNT))
    table = build_unit_table(units)
    state, nodes, _ = _allocate_workspace(units, effect_loadings, settings)
    inner_moments = np.empty((len(units.cell_weight), 2))  # at the current outer node
    for pattern in range(len(values)):
        cells = range(units.pattern_starts[pattern], units.pattern_starts[pattern + 1])
        for draw in range(len(beta)):
            rows = fill_linear_predictors(units, table, pattern, beta[draw], effect_loadings[draw])
            link_parameters = (units.link, shape[draw, 0], shape[draw, 1])
            sd, sums = effect_loadings[draw, -1], moments[draw]
            start_outer_integral(
                link_parameters, get_pattern_cells(units, table, pattern), sd, settings, 0.0, state
            )
            while state[IS_ACTIVE]:
                u, value = apply_outer_node(rows, state), 0.0
                for cell in cells:
                    cell_value, count = integrate_effect(
                        link_parameters,
                        _get_cell_rows(units, table, cell),
                        sd,
                        settings,
                        0.0,
                        nodes,
                    )
                    value += units.cell_weight[cell] * cell_value
                    mean = square = 0.0
                    for k in range(count):
                        mean += nodes[WEIGHT, k] * nodes[NODE, k]
                        square += nodes[WEIGHT, k] * nodes[NODE, k] ** 2
                    inner_moments[cell, 0], inner_moments[cell, 1] = mean, square
                weight = record_outer_node(state, value)
                for cell in cells:
                    sums[cell, OUTER] += weight * u
                    sums[cell, INNER] += weight * inner_moments[cell, 0]
                    sums[cell, OUTER_SQUARE] += weight * u * u
                    sums[cell, INNER_SQUARE] += weight * inner_moments[cell, 1]
                    sums[cell, PRODUCT] += weight * u * inner_moments[cell, 0]
            values[pattern, draw] = finish_outer_integral(state)
            for cell in cells:
                for moment in range(_MOMENT_COUNT):
                    sums[cell, moment] /= state[WEIGHT_SUM]
    return values, moments


@compile_kernel
def draw_variables(
    units: Units, beta: Floats, effect_loadings: Floats, shape: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the log-likelihoods by (pattern, draw), and draws by (draw, original cell, variable).

    Each grid is shifted at random, which makes a draw of one of its nodes exact and continuous.
    """
    values = np.zeros((len(units.label), len(beta)))
    variables = np.empty((len(beta), len(units.member), 2))
    table = build_unit_table(units)
    workspace = _allocate_workspace(units, effect_loadings, COARSE_GRID)
    _, nodes, outer_nodes = workspace
    outer_draws, starts = np.zeros(len(units.distinct)), units.member_starts
    for pattern in range(len(values)):
        first, last = units.pattern_starts[pattern], units.pattern_starts[pattern + 1]
        for draw in range(len(beta)):
            fill_linear_predictors(units, table, pattern, beta[draw], effect_loadings[draw])
            link_parameters = (units.link, shape[draw, 0], shape[draw, 1])
            sd, outer_count = effect_loadings[draw, -1], 1
            if units.outer.shape[1]:
                phase, cells = rng.random() - 0.5, get_pattern_cells(units, table, pattern)
                values[pattern, draw], outer_count = _integrate_pattern(
                    link_parameters, cells, sd, COARSE_GRID, phase, workspace
                )
                # Every unit of the pattern has a member in its first cell.
                for member in range(starts[first], starts[first + 1]):
                    outer_draws[units.member_unit[member]] = select_node(
                        outer_nodes, outer_count, rng.random()
                    )
            for cell in range(first, last):
                rows = _get_cell_rows(units, table, cell)
                for u in outer_nodes[NODE, :outer_count]:
                    inner_count = 0
                    for member in range(starts[cell], starts[cell + 1]):
                        if outer_draws[units.member_unit[member]] != u:
                            continue
                        if not inner_count:
                            set_outer_variable(rows, u)
                            value, inner_count = integrate_effect(
                                link_parameters, rows, sd, COARSE_GRID, rng.random() - 0.5, nodes
                            )
                            if not units.outer.shape[1]:
                                values[pattern, draw] += units.cell_weight[cell] * value
                        variables[draw, units.member[member], OUTER] = u
                        variables[draw, units.member[member], INNER] = select_node(
                            nodes, inner_count, rng.random()
                        )
    return values, variables


@compile_kernel
def _interpolate_quantiles(nodes: Floats, count: int, levels: Floats) -> Floats:
    """Return the quantiles of the nodes' distribution at these increasing probability levels.

    The nodes are stored in increasing order from the first, and then in decreasing order from it.
    """
    upper_count = 1
    while upper_count < count and nodes[NODE, upper_count] > nodes[NODE, 0]:
        upper_count += 1
    z, cdf, total = np.empty(count), np.empty(count), 0.0
    for rank in range(count):
        k = count - 1 - rank if rank < count - upper_count else rank - (count - upper_count)
        z[rank], cdf[rank] = nodes[NODE, k], total + nodes[WEIGHT, k] / 2
        total += nodes[WEIGHT, k]
    quantiles, k = np.empty(len(levels)), 0
    for index, level in enumerate(levels):
        while k < count - 2 and cdf[k + 1] < level:
            k += 1
        fraction = (level - cdf[k]) / (cdf[k + 1] - cdf[k]) if count > 1 else 0.0
        quantiles[index] = z[k] + min(max(fraction, 0.0), 1.0) * (z[min(k + 1, count - 1)] - z[k])
    return quantiles


@compile_kernel
def compute_quantiles(
    units: Units, beta: Floats, effect_loadings: Floats, outer_levels: Floats, inner_levels: Floats
) -> Floats:
    """Return the first draw's quantiles by (outer level, inner level, cell of a pattern, variable).

    The inner variable's quantiles are conditional on the outer one's.
    """
    quantiles = np.empty((len(outer_levels), len(inner_levels), len(units.cell_weight), 2))
    table = build_unit_table(units)
    workspace = _allocate_workspace(units, effect_loadings, _QUANTILE_GRID)
    _, nodes, outer_nodes = workspace
    link_parameters, sd, outer_count = (units.link, 1.0, 1.0), effect_loadings[0, -1], 1
    for pattern in range(len(units.label)):
        rows = fill_linear_predictors(units, table, pattern, beta[0], effect_loadings[0])
        if units.outer.shape[1]:
            cells = get_pattern_cells(units, table, pattern)
            outer_count = _integrate_pattern(
                link_parameters, cells, sd, _QUANTILE_GRID, 0.0, workspace
            )[1]
        for a, u in enumerate(_interpolate_quantiles(outer_nodes, outer_count, outer_levels)):
            set_outer_variable(rows, u)
            for cell in range(units.pattern_starts[pattern], units.pattern_starts[pattern + 1]):
                cell_rows = _get_cell_rows(units, table, cell)
                inner_count = integrate_effect(
                    link_parameters, cell_rows, sd, _QUANTILE_GRID, 0.0, nodes
                )[1]
                for b, z in enumerate(_interpolate_quantiles(nodes, inner_count, inner_levels)):
                    quantiles[a, b, cell, OUTER], quantiles[a, b, cell, INNER] = u, z
    return quantiles
