"""Pareto smoothing of importance weights (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

ArviZ gives the same weights one unit at a time, which takes over ten times as long.
"""

import math

import numpy as np
from scipy.special import exprel, softmax

from hibermimo.arrays import Floats

_MIN_TAIL_LENGTH = 5
_PRIOR_DRAWS, _PRIOR_K = 10, 0.5


def smooth_tails(log_weights: Floats) -> Floats:
    """Smooth the largest of each unit's weights in place, and return their Pareto k.

    `log_weights` is by (unit, draw), and each unit's largest is 0.
    """
    unit_count, draw_count = log_weights.shape
    tail_length = math.ceil(min(draw_count / 5, 3 * math.sqrt(draw_count)))
    if tail_length < _MIN_TAIL_LENGTH:
        return np.full(unit_count, np.inf)
    tail_indices = np.argpartition(log_weights, -tail_length - 1)[:, -tail_length - 1 :]
    tail_indices = np.take_along_axis(
        tail_indices, np.take_along_axis(log_weights, tail_indices, 1).argsort(), 1
    )
    largest = np.exp(np.take_along_axis(log_weights, tail_indices, 1))
    # A unit that nearly every draw predicts perfectly has equal weights, and no tail to fit.
    units_with_tail = np.flatnonzero(largest[:, 1] < 1 - 1e-9)
    cutoff, pareto_k = largest[units_with_tail, :1], np.zeros(unit_count)
    with np.errstate(all="ignore"):
        k, scale = _fit_generalised_pareto(largest[units_with_tail, 1:] - cutoff)
        exponential = -np.log1p(-(np.arange(tail_length) + 0.5) / tail_length)
        smoothed = np.log(cutoff + scale * exponential * exprel(k * exponential)).clip(max=0)
    is_fitted = np.isfinite(k[:, 0])
    log_weights[units_with_tail[is_fitted, None], tail_indices[units_with_tail[is_fitted], 1:]] = (
        smoothed[is_fitted]
    )
    pareto_k[units_with_tail] = np.where(is_fitted, k[:, 0], np.inf)
    return pareto_k


def _fit_generalised_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Return each sorted row's shape and scale, as columns (Zhang and Stephens 2009)."""
    n = excess.shape[1]
    grid_size, quartile = 30 + math.isqrt(n), excess[:, [int(n / 4 + 0.5) - 1]]
    offsets = 1 - np.sqrt(grid_size / (np.arange(grid_size) + 0.5))
    grid = 1 / excess[:, -1:] + offsets / (3 * quartile)
    shapes = np.log1p(-grid[..., None] * excess[:, None]).mean(axis=2)
    profile = n * (np.log(-grid / shapes) - shapes - 1)
    theta = (grid * softmax(profile, axis=1)).sum(axis=1, keepdims=True)
    k = np.log1p(-theta * excess).mean(axis=1, keepdims=True)
    return (n * k + _PRIOR_DRAWS * _PRIOR_K) / (n + _PRIOR_DRAWS), -k / theta
