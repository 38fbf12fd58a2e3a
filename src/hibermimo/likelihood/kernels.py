"""The binomial log-likelihood of a row under each link, compiled by Numba.

`eta` is the linear predictor, `link` a code from links.py, and `alpha` and `rate` are the glogit
link's alpha and lambda. Binomial coefficients are omitted. Beyond 30 on the log scale, each inverse
link equals its asymptote to double precision.
"""

import math

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.likelihood.jit import compile_kernel
from hibermimo.links import CLOGLOG, LOGIT, PROBIT

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@compile_kernel
def _compute_softplus(x: float) -> float:
    """Return log(1 + exp(x)) without overflow."""
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


@compile_kernel
def _compute_log_inverse_cloglog(x: float) -> float:
    """Return log(1 - exp(-exp(x))) without cancellation."""
    if x < -30:
        return x
    rate = math.exp(x)
    return math.log(-math.expm1(-rate)) if rate < 0.7 else math.log1p(-math.exp(-rate))


@compile_kernel
def _compute_log_normal_cdf(x: float) -> float:
    """Return log Phi(x), by its asymptotic series in the far left tail."""
    if x > 0:
        return math.log1p(-0.5 * math.erfc(x / math.sqrt(2)))
    if x > -30:
        return math.log(0.5 * math.erfc(-x / math.sqrt(2)))
    r = 1 / (x * x)
    series = math.log1p(r * (-1 + r * (3 + r * (-15 + 105 * r))))
    return -0.5 * x * x - math.log(-x) - LOG_ROOT_TWO_PI + series


@compile_kernel
def compute_log_probability(
    link: int, eta: float, is_success: bool, alpha: float, rate: float
) -> float:
    """Return the log probability of one success, or of one failure."""
    if link == LOGIT:
        return -_compute_softplus(-eta if is_success else eta)
    if link == PROBIT:
        return _compute_log_normal_cdf(eta if is_success else -eta)
    if link == CLOGLOG:
        return _compute_log_inverse_cloglog(eta) if is_success else -math.exp(min(eta, 600.0))
    # The glogit link: p = (1 - (1 + exp(eta))^-rate)^alpha.
    log_rate = math.log(rate) + (eta if eta < -30 else math.log(_compute_softplus(eta)))
    if is_success:
        return alpha * _compute_log_inverse_cloglog(log_rate)
    is_asymptotic = log_rate > math.log(30)
    log_minus_log = (
        -math.exp(log_rate) if is_asymptotic else math.log(-_compute_log_inverse_cloglog(log_rate))
    )
    return _compute_log_inverse_cloglog(math.log(alpha) + log_minus_log)


@compile_kernel
def compute_binomial_log_likelihood(
    link: int, eta: float, successes: float, failures: float, alpha: float, rate: float
) -> float:
    """Return the log-likelihood of one row's counts of successes and failures."""
    value = successes * compute_log_probability(link, eta, True, alpha, rate) if successes else 0.0
    return (
        value + failures * compute_log_probability(link, eta, False, alpha, rate)
        if failures
        else value
    )


@compile_kernel
def compute_row_derivatives(
    link: int, eta: float, successes: float, failures: float, alpha: float, rate: float
) -> tuple[float, float]:
    """Return the first derivative of a row's log-likelihood in `eta`, and minus the second."""
    if link == LOGIT:
        p = 1 / (1 + math.exp(-eta))
        return successes - (successes + failures) * p, (successes + failures) * p * (1 - p)
    if link == PROBIT:
        log_density = -0.5 * eta * eta - LOG_ROOT_TWO_PI
        # The inverse Mills ratios.
        success_ratio = math.exp(log_density - _compute_log_normal_cdf(eta)) if successes else 0.0
        failure_ratio = math.exp(log_density - _compute_log_normal_cdf(-eta)) if failures else 0.0
        return (
            successes * success_ratio - failures * failure_ratio,
            successes * success_ratio * (success_ratio + eta)
            + failures * failure_ratio * (failure_ratio - eta),
        )
    if link == CLOGLOG:
        hazard = math.exp(min(eta, 600.0))
        ratio = math.exp(eta - hazard - _compute_log_inverse_cloglog(eta)) if successes else 0.0
        return (
            successes * ratio - failures * hazard,
            successes * ratio * max(ratio + hazard - 1, 0.0) + failures * hazard,
        )
    # The glogit link's derivatives only position quadrature nodes, so finite differences suffice.
    below = compute_binomial_log_likelihood(link, eta - 1e-3, successes, failures, alpha, rate)
    above = compute_binomial_log_likelihood(link, eta + 1e-3, successes, failures, alpha, rate)
    middle = compute_binomial_log_likelihood(link, eta, successes, failures, alpha, rate)
    return (above - below) / 2e-3, max((2 * middle - below - above) / 1e-6, 0.0)


def compute_binomial_log_likelihoods(
    link: int, eta: Floats, successes: Floats, failures: Floats, shape: Floats
) -> Floats:
    """Return the log-likelihoods by (row, draw). `shape` has alpha and lambda for each draw."""
    if link != LOGIT:
        return _compute_log_likelihoods_elementwise(link, eta, successes, failures, shape)
    # NumPy vectorises exponentials and logarithms, which Numba cannot.
    values = np.abs(eta)
    np.log1p(np.exp(np.negative(values, out=values), out=values), out=values)
    values *= -(successes + failures)[:, None]
    values += np.minimum(successes[:, None] * eta, -failures[:, None] * eta)
    return np.asarray(values)


def compute_inverse_link(link: int, eta: Floats, shape: Floats) -> Floats:
    """Return the probability of a success by (row, draw)."""
    if link != LOGIT:
        ones, zeros = np.ones(len(eta)), np.zeros(len(eta))
        return np.exp(compute_binomial_log_likelihoods(link, eta, ones, zeros, shape))
    values = np.negative(eta)
    with np.errstate(over="ignore"):
        np.exp(values, out=values)
    values += 1
    return np.asarray(np.reciprocal(values, out=values))


@compile_kernel
def _compute_log_likelihoods_elementwise(
    link: int, eta: Floats, successes: Floats, failures: Floats, shape: Floats
) -> Floats:
    """Return the binomial log-likelihood at each element of `eta`, by (row, draw)."""
    values = np.empty_like(eta)
    for i in range(eta.shape[0]):
        for draw in range(eta.shape[1]):
            values[i, draw] = compute_binomial_log_likelihood(
                link, eta[i, draw], successes[i], failures[i], shape[draw, 0], shape[draw, 1]
            )
    return values


@compile_kernel
def compute_all_row_derivatives(
    link: int, eta: Floats, successes: Floats, failures: Floats
) -> tuple[Floats, Floats]:
    """Return `compute_row_derivatives` of each row, with any shape parameters equal to 1."""
    score, information = np.empty_like(eta), np.empty_like(eta)
    for i in range(len(eta)):
        score[i], information[i] = compute_row_derivatives(
            link, eta[i], successes[i], failures[i], 1.0, 1.0
        )
    return score, information
