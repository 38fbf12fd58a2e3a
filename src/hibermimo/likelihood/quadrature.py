"""The likelihood of rows that share a normal effect, with that effect integrated out.

For the logit link exp(eta + effect) = exp(eta) exp(effect), so a group's likelihood at a node is a
product with no exponential or logarithm for each row. The odds are split into a failure factor and
a success factor of at most 1, which cannot overflow: 1 + exp(v) is proportional to
exp(min(-v, 0)) + exp(min(v, 0)).

`rows` is a row table, by (row, `ROW_FIELDS`), and `nodes` a node table, by (`NODE_FIELDS`, node).
`z` is the effect in units of its sd.
"""

import math
from typing import NamedTuple

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.likelihood.jit import compile_inline_kernel, compile_kernel
from hibermimo.likelihood.kernels import (
    LOG_ROOT_TWO_PI,
    compute_binomial_log_likelihood,
    compute_row_derivatives,
)
from hibermimo.links import LINKS, LOGIT

# A row's linear predictor is ETA plus LOADING times the effect. ETA is BASE_ETA plus OUTER_LOADING
# times any outer variable.
ROW_FIELDS = (0, 1, 2, 3, 4, 5, 6, 7)
ETA, SUCCESSES, FAILURES, FAILURE_FACTOR, SUCCESS_FACTOR = ROW_FIELDS[:5]
LOADING, BASE_ETA, OUTER_LOADING = ROW_FIELDS[5:]
NODE, WEIGHT, DERIVATIVE, _, _, CURVATURE = NODE_FIELDS = (
    0,
    1,
    2,
    FAILURE_FACTOR,
    SUCCESS_FACTOR,
    5,
)
# Scratch space for each trial's factors: these fields are unused until all nodes are filled.
_TRIAL_FAILURE_FACTOR, _TRIAL_SUCCESS_FACTOR = DERIVATIVE, CURVATURE

type LinkParameters = tuple[int, float, float]  # the link's code, then glogit's alpha and lambda
# The step in conditional sds of the effect, and the fraction of the peak at which the grid ends.
type GridSettings = tuple[float, float]

FINE_GRID = (0.8, 1e-9)
COARSE_GRID = (1.25, 1e-6)  # errors near 1e-5, far below Monte Carlo error, at half the cost
# Indexed by the link's code. A tuple, so that Numba can read it.
MAX_STEP_BY_LINK = (0.0, *(link.max_quadrature_step for link in LINKS.values()))
_MIN_PRODUCT = 1e-150
# No factor exceeds 2, so a product of fewer factors that ends in range has never left it.
_MAX_UNCHECKED_FACTORS = 400
_MULTIPLICATIONS_PER_LOGARITHM = 8


class RowTotals(NamedTuple):
    """Sums over a row table, and which shortcuts its likelihood permits."""

    log_scale: float  # what splitting the odds removed from the log-likelihood
    successes: float
    trials: float
    max_loading: float
    is_product: bool  # the logit link, and a loading of 1 in every row
    is_bernoulli: bool  # one trial in every row
    has_integer_trials: bool  # sampling weights can make them fractional


class QuadratureGrid(NamedTuple):
    """Equally spaced values of z, extended in both directions until the integrand is negligible."""

    sd: float
    origin: float
    step: float
    cutoff: float  # relative to the integrand at the origin


@compile_kernel
def split_odds(log_odds: float) -> tuple[float, float]:
    """Return the failure and success factors, whose ratio is the odds and whose maximum is 1."""
    smaller = max(math.exp(-abs(log_odds)), _MIN_PRODUCT)
    # The sign is unpredictable, so a branch on it would cost more than the exponential.
    return max(smaller, 1.0 * (log_odds <= 0)), max(smaller, 1.0 * (log_odds > 0))


@compile_kernel
def build_row_table(successes: Floats, failures: Floats) -> Floats:
    """Return a row table with these counts and loadings of 1. Other fields are uninitialised."""
    rows = np.empty((len(successes), len(ROW_FIELDS)))
    for i in range(len(successes)):
        rows[i, SUCCESSES], rows[i, FAILURES], rows[i, LOADING] = successes[i], failures[i], 1.0
    return rows


@compile_kernel
def allocate_node_table(max_sd: float) -> Floats:
    """Return a node table for the longest grid: 13 sds at the smallest step, and a margin."""
    return np.empty((len(NODE_FIELDS), 2000 + int(100 * min(max_sd, 1e4))))


@compile_kernel
def prepare_row_table(link: int, rows: Floats) -> RowTotals:
    """Fill in each row's failure and success factors from its ETA, and return the totals."""
    log_scale = total_successes = trials = max_loading = 0.0
    is_product, is_bernoulli, has_integer_trials = link == LOGIT, True, True
    for i in range(len(rows)):
        eta, successes, failures = rows[i, ETA], rows[i, SUCCESSES], rows[i, FAILURES]
        rows[i, FAILURE_FACTOR], rows[i, SUCCESS_FACTOR] = split_odds(eta)
        log_scale += successes * min(eta, 0.0) - failures * max(eta, 0.0)
        total_successes += successes
        trials += successes + failures
        max_loading = max(max_loading, abs(rows[i, LOADING]))
        is_product &= rows[i, LOADING] == 1
        is_bernoulli &= successes + failures == 1
        has_integer_trials &= successes + failures == math.floor(successes + failures)
    return RowTotals(
        log_scale,
        total_successes,
        trials,
        max_loading,
        is_product,
        is_bernoulli,
        has_integer_trials,
    )


@compile_inline_kernel
def compute_shifted_likelihood(
    link_parameters: LinkParameters, rows: Floats, totals: RowTotals, effect: float
) -> tuple[float, float]:
    """Return (a, b), where exp(a) / b is the rows' likelihood at this value of the effect."""
    link, alpha, rate = link_parameters
    value, product = 0.0, 1.0
    if not totals.is_product:
        for i in range(len(rows)):
            eta = rows[i, ETA] + rows[i, LOADING] * effect
            value += compute_binomial_log_likelihood(
                link, eta, rows[i, SUCCESSES], rows[i, FAILURES], alpha, rate
            )
        return value, product
    failure, success = split_odds(effect)
    value = totals.log_scale + totals.successes * effect - totals.trials * max(effect, 0.0)
    if totals.is_bernoulli and len(rows) < _MAX_UNCHECKED_FACTORS:
        for i in range(len(rows)):
            product *= rows[i, FAILURE_FACTOR] * failure + rows[i, SUCCESS_FACTOR] * success
        if product > _MIN_PRODUCT:
            return value, product
        product = 1.0
    for i in range(len(rows)):
        factor = rows[i, FAILURE_FACTOR] * failure + rows[i, SUCCESS_FACTOR] * success
        trials = rows[i, SUCCESSES] + rows[i, FAILURES]
        if trials == 1:
            product *= factor
        elif trials == 2 and factor > 1e-75:
            product *= factor * factor
        else:
            value -= trials * math.log(factor)
        if not _MIN_PRODUCT < product < 1 / _MIN_PRODUCT:
            value, product = value - math.log(product), 1.0
    return value, product


@compile_kernel
def _compute_logit_derivatives(
    failure_factor: float, success_factor: float, successes: float, failures: float
) -> tuple[float, float]:
    """Return `compute_row_derivatives` for the logit link from split odds, with no exponential."""
    normaliser = 1 / (failure_factor + success_factor)
    p, q = success_factor * normaliser, failure_factor * normaliser
    return successes * q - failures * p, (successes + failures) * p * q


@compile_inline_kernel
def _compute_effect_derivatives(
    link_parameters: LinkParameters, rows: Floats, totals: RowTotals, sd: float, z: float
) -> tuple[float, float]:
    """Return the gradient of the conditional log density of z, and minus its second derivative."""
    link, alpha, rate = link_parameters
    gradient, precision = -z, 1.0
    failure, success = split_odds(sd * z)
    for i in range(len(rows)):
        successes, failures, loading = rows[i, SUCCESSES], rows[i, FAILURES], sd * rows[i, LOADING]
        if totals.is_product:
            derivatives = _compute_logit_derivatives(
                rows[i, FAILURE_FACTOR] * failure,
                rows[i, SUCCESS_FACTOR] * success,
                successes,
                failures,
            )
        else:
            derivatives = compute_row_derivatives(
                link, rows[i, ETA] + loading * z, successes, failures, alpha, rate
            )
        gradient += loading * derivatives[0]
        precision += loading * loading * derivatives[1]
    return gradient, precision


@compile_inline_kernel
def take_newton_step(
    z: float, gradient: float, precision: float, bracket: tuple[float, float, float]
) -> tuple[float, tuple[float, float, float]]:
    """Return the next z of a search for a mode under a standard normal prior, and its bracket.

    `bracket` is the lower bound, the upper bound and the previous step's length. A Newton step
    that leaves the bounds or shrinks too slowly is replaced by bisection.
    """
    lower, upper, previous_step = bracket
    # The prior's curvature alone would bring the gradient to zero within |gradient|.
    if gradient > 0:
        lower, upper = z, min(upper, z + gradient)
    else:
        lower, upper = max(lower, z + gradient), z
    step = gradient / precision
    if not lower <= z + step <= upper or abs(step) > 0.7 * previous_step:
        step = (lower + upper) / 2 - z
    return z + step, (lower, upper, abs(step))


@compile_kernel
def find_effect_mode(
    link_parameters: LinkParameters, rows: Floats, totals: RowTotals, sd: float
) -> tuple[float, float]:
    """Return the mode of z given the rows, to a tenth of its sd, and the precision there."""
    z, precision, bracket = 0.0, 1.0, (-np.inf, np.inf, np.inf)
    for _ in range(200):
        gradient, precision = _compute_effect_derivatives(link_parameters, rows, totals, sd, z)
        if gradient * gradient < 0.01 * precision:
            break
        z, bracket = take_newton_step(z, gradient, precision, bracket)
    return z, precision


@compile_inline_kernel
def compute_step(
    link: int, trials: float, precision: float, max_loading: float, step_in_sd: float
) -> float:
    """Return the quadrature step: `step_in_sd` conditional sds, reduced for a large `max_loading`.

    The logistic likelihood of a few trials is smoother than that of many, and allows a longer step.
    """
    max_step = MAX_STEP_BY_LINK[link] + (
        0.35 / math.sqrt(max(trials, 1.0)) if link == LOGIT else 0.0
    )
    return step_in_sd / math.sqrt(precision + (0.8 * max_loading / max_step) ** 2)


@compile_kernel
def _fill_nodes(
    link_parameters: LinkParameters,
    rows: Floats,
    totals: RowTotals,
    grid: QuadratureGrid,
    log_peak: float,
    nodes: Floats,
) -> int:
    """Fill in the nodes, weighted by the integrand over exp(`log_peak`), and return their count."""
    count = 0
    for direction in (1, -1):
        index, term = (direction - 1) // 2, 1.0
        while term > grid.cutoff and count < nodes.shape[1]:
            z = grid.origin + index * grid.step
            value, product = compute_shifted_likelihood(link_parameters, rows, totals, grid.sd * z)
            term = math.exp(value - 0.5 * z * z - log_peak) / product
            nodes[NODE, count], nodes[WEIGHT, count] = z, term
            nodes[FAILURE_FACTOR, count], nodes[SUCCESS_FACTOR, count] = split_odds(grid.sd * z)
            index, count = index + direction, count + 1
    return count


@compile_inline_kernel
def _multiply_trial_factors(nodes: Floats, trials: int, failure: float, success: float) -> float:
    """Return the denominator of the trials' logistic likelihood, given an effect's split odds."""
    product = 1.0
    for t in range(trials):
        product *= (
            nodes[_TRIAL_FAILURE_FACTOR, t] * failure + nodes[_TRIAL_SUCCESS_FACTOR, t] * success
        )
    return product


@compile_kernel
def _fill_nodes_by_recurrence(
    rows: Floats, totals: RowTotals, grid: QuadratureGrid, nodes: Floats
) -> int:
    """Do what `_fill_nodes` does for a few logistic trials. Return 0 if their product underflows.

    On an even grid the odds change by a constant ratio from node to node, and the normal density
    by a ratio that itself does so. No node then needs an exponential.
    """
    trials = 0
    for i in range(len(rows)):
        for _ in range(int(rows[i, SUCCESSES] + rows[i, FAILURES])):
            nodes[_TRIAL_FAILURE_FACTOR, trials], nodes[_TRIAL_SUCCESS_FACTOR, trials] = (
                rows[i, FAILURE_FACTOR],
                rows[i, SUCCESS_FACTOR],
            )
            trials += 1
    sd, step, origin = grid.sd, grid.step, grid.origin
    odds_decay, ratio_decay = math.exp(-abs(sd) * step), math.exp(-step * step)
    odds = split_odds(sd * origin)
    nodes[NODE, 0], nodes[WEIGHT, 0] = origin, 1.0
    nodes[FAILURE_FACTOR, 0], nodes[SUCCESS_FACTOR, 0] = odds
    count, origin_product = 1, _multiply_trial_factors(nodes, trials, odds[0], odds[1])
    for direction in (1, -1):
        is_increasing = direction * sd > 0
        opposing_trials = totals.trials - totals.successes if is_increasing else totals.successes
        ratio = math.exp(-step * (abs(sd) * opposing_trials + direction * origin + step / 2))
        (failure, success), index, term, numerator = odds, 0, 1.0, origin_product
        while term > grid.cutoff and count < nodes.shape[1]:
            failure *= odds_decay if is_increasing else 1.0
            success *= 1.0 if is_increasing else odds_decay
            index, numerator, ratio = index + direction, numerator * ratio, ratio * ratio_decay
            denominator = _multiply_trial_factors(nodes, trials, failure, success)
            if not denominator > _MIN_PRODUCT:
                return 0
            term = numerator / denominator
            nodes[NODE, count], nodes[WEIGHT, count] = origin + index * step, term
            nodes[FAILURE_FACTOR, count], nodes[SUCCESS_FACTOR, count] = failure, success
            count += 1
    return count


@compile_kernel
def integrate_effect(
    link_parameters: LinkParameters,
    rows: Floats,
    sd: float,
    settings: GridSettings,
    phase: float,
    nodes: Floats,
) -> tuple[float, int]:
    """Return the rows' log-likelihood with the effect integrated out, and the number of nodes.

    The trapezoid rule converges geometrically on a smooth integrand, and unlike Gauss-Hermite it
    does not need a Gaussian shape. The grid starts `phase` steps from the mode, and extends until
    the terms vanish. On return, `nodes` holds the distribution of z given the rows.
    """
    totals = prepare_row_table(link_parameters[0], rows)
    if sd == 0:
        value, product = compute_shifted_likelihood(link_parameters, rows, totals, 0.0)
        nodes[NODE, 0], nodes[WEIGHT, 0] = 0.0, 1.0
        nodes[FAILURE_FACTOR, 0], nodes[SUCCESS_FACTOR, 0] = 1.0, 1.0
        return value - math.log(product), 1
    centre, precision = find_effect_mode(link_parameters, rows, totals, sd)
    step = compute_step(
        link_parameters[0], totals.trials, precision, sd * totals.max_loading, settings[0]
    )
    grid = QuadratureGrid(sd, centre + phase * step, step, settings[1])
    value, product = compute_shifted_likelihood(link_parameters, rows, totals, sd * grid.origin)
    log_peak, count, total = value - 0.5 * grid.origin**2 - math.log(product), 0, 0.0
    has_few_trials = totals.trials < min(
        _MAX_UNCHECKED_FACTORS, _MULTIPLICATIONS_PER_LOGARITHM * (len(rows) + 2)
    )
    if totals.is_product and totals.has_integer_trials and has_few_trials:
        count = _fill_nodes_by_recurrence(rows, totals, grid, nodes)
    if not count:
        count = _fill_nodes(link_parameters, rows, totals, grid, log_peak, nodes)
    for k in range(count):
        total += nodes[WEIGHT, k]
    normaliser = 1 / total
    for k in range(count):
        nodes[WEIGHT, k] *= normaliser
    return log_peak + math.log(total * step) - LOG_ROOT_TWO_PI, count


@compile_inline_kernel
def select_node(nodes: Floats, count: int, uniform_draw: float) -> float:
    """Return the first node at which the cumulative weight reaches `uniform_draw`."""
    k, remaining = 0, uniform_draw - nodes[WEIGHT, 0]
    while remaining > 0 and k < count - 1:
        k += 1
        remaining -= nodes[WEIGHT, k]
    return float(nodes[NODE, k])


@compile_kernel
def prepare_nodes(nodes: Floats, count: int, sd: float) -> None:
    """Fill in the failure and success factors of the first `count` nodes."""
    for k in range(count):
        nodes[FAILURE_FACTOR, k], nodes[SUCCESS_FACTOR, k] = split_odds(sd * nodes[NODE, k])


@compile_inline_kernel
def fill_node_derivatives(
    link: int, rows: Floats, i: int, is_product: bool, nodes: Floats, count: int, sd: float
) -> None:
    """Fill in DERIVATIVE and CURVATURE of row `i` at each of the prepared nodes."""
    eta, successes, failures = rows[i, ETA], rows[i, SUCCESSES], rows[i, FAILURES]
    failure, success = rows[i, FAILURE_FACTOR], rows[i, SUCCESS_FACTOR]
    if is_product:
        for k in range(count):
            nodes[DERIVATIVE, k], nodes[CURVATURE, k] = _compute_logit_derivatives(
                failure * nodes[FAILURE_FACTOR, k],
                success * nodes[SUCCESS_FACTOR, k],
                successes,
                failures,
            )
    else:
        for k in range(count):
            nodes[DERIVATIVE, k], nodes[CURVATURE, k] = compute_row_derivatives(
                link, eta + sd * rows[i, LOADING] * nodes[NODE, k], successes, failures, 1.0, 1.0
            )


@compile_inline_kernel
def sum_node_derivatives(nodes: Floats, count: int) -> tuple[float, float, float, float, float]:
    """Return the weighted sums of DERIVATIVE times 1 and z, and of CURVATURE times 1, z and z^2."""
    score = score_z = information = information_z = information_zz = 0.0
    for k in range(count):
        z, derivative = nodes[NODE, k], nodes[WEIGHT, k] * nodes[DERIVATIVE, k]
        curvature = nodes[WEIGHT, k] * nodes[CURVATURE, k]
        score, score_z = score + derivative, score_z + derivative * z
        information, information_z = information + curvature, information_z + curvature * z
        information_zz = information_zz + curvature * z * z
    return score, score_z, information, information_z, information_zz


@compile_kernel
def integrate_units(
    link: int,
    eta: Floats,
    successes: Floats,
    failures: Floats,
    starts: Ints,
    sd: Floats,
    shape: Floats,
) -> Floats:
    """Return each unit's log-likelihood with a normal intercept integrated out, by (unit, draw).

    Unit u has the rows starts[u] to starts[u + 1]. `eta` is by (row, draw), `sd` by (unit, draw).
    """
    values = np.empty(sd.shape)
    table = build_row_table(successes, failures)
    nodes = allocate_node_table(sd.max() if sd.size else 0.0)
    for unit in range(sd.shape[0]):
        rows = table[starts[unit] : starts[unit + 1]]
        for draw in range(sd.shape[1]):
            for i in range(len(rows)):
                rows[i, ETA] = eta[starts[unit] + i, draw]
            link_parameters = (link, shape[draw, 0], shape[draw, 1])
            values[unit, draw] = integrate_effect(
                link_parameters, rows, sd[unit, draw], FINE_GRID, 0.0, nodes
            )[0]
    return values
