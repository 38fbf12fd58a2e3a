"""Stationarity tests for a single chain."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hibermimo.arrays import Bools, Floats
from hibermimo.diagnostics.cramer import compute_cramer_von_mises_p_value
from hibermimo.diagnostics.series import (
    centre_series,
    check_probability,
    create_nan_array,
    map_chains,
    to_draw_array,
)
from hibermimo.diagnostics.spectrum import estimate_density_at_zero
from hibermimo.errors import InputError

STATIONARITY_LEVEL = 0.05
GEWEKE_CRITICAL_VALUE = 1.96  # of |z|, at that level
# The Heidelberger-Welch test discards one segment of a chain at a time.
_SEGMENT_COUNT = 10


class HeidelbergerWelch(NamedTuple):
    """Each field is shaped (chain, *parameters).

    Where no start passes, `statistic` and `p_value` are those of the last one tried, and
    `start`, `mean` and `halfwidth` are NaN.
    """

    stationary: Bools
    start: Floats  # the first draw kept, counting from 1
    statistic: Floats
    p_value: Floats
    mean: Floats
    halfwidth: Floats  # of the 95% interval for the mean of the kept draws
    precise: Bools  # the half-width is within `tolerance` times the mean


def geweke(draws: ArrayLike, first: float = 0.1, last: float = 0.5) -> Floats:
    """Return the z-score of each chain's early mean against its late mean, as (chain, *parameters).

    Geweke (1992), Bayesian Statistics 4, 169-193. `first` and `last` are the shares of the chain
    compared. NaN for a constant, or if either part has fewer than 3 draws.
    """
    check_probability("first", first)
    check_probability("last", last)
    if first + last > 1:
        raise InputError(f"first ({first}) and last ({last}) overlap: their sum must be at most 1.")

    def compute_z_scores(series: Floats) -> list[Floats]:
        length = series.shape[-1]
        deviations = centre_series(series)
        early = deviations[:, : math.ceil(1 + first * (length - 1))]
        late = deviations[:, math.floor(length - last * (length - 1)) - 1 :]
        variance = _estimate_variance_of_mean(early) + _estimate_variance_of_mean(late)
        return [(early.mean(axis=-1) - late.mean(axis=-1)) / np.sqrt(variance)]

    return map_chains(compute_z_scores, to_draw_array(draws))[0]


def heidelberger_welch(
    draws: ArrayLike, level: float = STATIONARITY_LEVEL, tolerance: float = 0.1
) -> HeidelbergerWelch:
    """Discard 0, 10, ... 40% of each chain until the rest passes a Cramer-von Mises test.

    Heidelberger and Welch (1983), Oper. Res. 31, 1109-1144. A constant, or a chain of fewer than
    10 draws, has a NaN p-value and does not pass.
    """
    check_probability("level", level)
    if not tolerance > 0:
        raise InputError(f"tolerance is {tolerance}, but must be positive.")
    start, statistic, p_value, mean, halfwidth = map_chains(
        lambda series: _find_stationary_part(series, level), to_draw_array(draws)
    )
    precise = halfwidth <= tolerance * np.abs(mean)
    return HeidelbergerWelch(p_value > level, start, statistic, p_value, mean, halfwidth, precise)


def _find_stationary_part(series: Floats, level: float) -> list[Floats]:
    """Return `start`, `statistic`, `p_value`, `mean` and `halfwidth` for each row of `series`."""
    series_count, length = series.shape
    results = [create_nan_array(series_count) for _ in range(5)]
    if length < _SEGMENT_COUNT:
        return results
    start, statistic, p_value, mean, halfwidth = results
    # From the second half only, where an initial transient cannot inflate it.
    density = estimate_density_at_zero(series[:, math.ceil(length / 2) - 1 :])
    pending = np.arange(series_count)
    for discarded_segments in range(_SEGMENT_COUNT // 2):
        discarded_count = math.ceil(discarded_segments * length / _SEGMENT_COUNT)
        kept = series[pending, discarded_count:]
        bridge = centre_series(kept).cumsum(axis=-1)
        statistic[pending] = np.vecdot(bridge, bridge) / (kept.shape[-1] ** 2 * density[pending])
        p_value[pending] = compute_cramer_von_mises_p_value(statistic[pending])

        is_stationary = p_value[pending] > level
        passed, kept = pending[is_stationary], kept[is_stationary]
        start[passed] = discarded_count + 1
        mean[passed] = kept.mean(axis=-1)
        halfwidth[passed] = 1.96 * np.sqrt(_estimate_variance_of_mean(kept))
        pending = pending[~is_stationary]
        if not pending.size:
            break
    return results


def _estimate_variance_of_mean(series: Floats) -> Floats:
    """Return the variance of each series' mean, allowing for autocorrelation."""
    return estimate_density_at_zero(series) / int(series.shape[-1])
