"""Autocorrelation, the spectral density at frequency zero, and the effective size."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hibermimo.arrays import Floats
from hibermimo.diagnostics.series import centre_series, create_nan_array, map_chains, to_draw_array
from hibermimo.errors import InputError

# A series is a straight line if a line leaves less than this share of its variance.
_MAX_LINE_RESIDUAL = 1e-13


def autocorrelation(draws: ArrayLike, lags: Sequence[int] = (0, 1, 5, 10, 50)) -> Floats:
    """Return each chain's autocorrelation about its mean, shaped (chain, lag, *parameters).

    NaN for a constant chain, and at a lag that the chain is too short for.
    """
    if any(lag < 0 or lag != int(lag) for lag in lags):
        raise InputError(f"The lags are {list(lags)}, but must be whole numbers from 0 up.")

    def compute_correlations(series: Floats) -> list[Floats]:
        covariances = _compute_autocovariances(centre_series(series), [0, *map(int, lags)])
        return [(covariances[1:] / covariances[0]).T]

    return map_chains(compute_correlations, to_draw_array(draws))[0]


def spectrum0(draws: ArrayLike) -> Floats:
    """Return each chain's spectral density at frequency zero, shaped (chain, *parameters).

    Scaled so that the variance of a chain's mean is this over its length. It comes from a
    Yule-Walker autoregression whose order minimises AIC (Akaike 1969, Ann. Inst. Statist.
    Math. 21, 407-419). Zero for a constant or a straight line; NaN with fewer than 3 draws.
    """
    return map_chains(lambda series: [estimate_density_at_zero(series)], to_draw_array(draws))[0]


def effective_size(draws: ArrayLike, *, per_chain: bool = False) -> Floats:
    """Return the effective sample size for the mean, from `spectrum0`.

    Summed over chains, shaped (*parameters), unless `per_chain`. The sum does not detect that
    chains disagree. Zero for a constant.
    """

    def compute_sizes(series: Floats) -> list[Floats]:
        length = series.shape[-1]
        deviations = centre_series(series)
        variance = np.vecdot(deviations, deviations) / (length - 1)
        density = estimate_density_at_zero(deviations)
        return [np.where(density == 0, 0.0, length * variance / density)]

    sizes = map_chains(compute_sizes, to_draw_array(draws))[0]
    return sizes if per_chain else np.asarray(sizes.sum(axis=0))


def estimate_density_at_zero(series: Floats) -> Floats:
    """Return `spectrum0` for each row of a (series, draw) block."""
    series_count, length = series.shape
    if length < 3:
        return create_nan_array(series_count)
    deviations = centre_series(series)
    max_order = min(length - 2, int(10 * math.log10(length)))
    covariances = _compute_autocovariances(deviations, range(max_order + 1))
    innovations, coefficient_sums = _fit_autoregressions(covariances)

    aic = length * np.log(innovations) + 2 * np.arange(max_order + 1)[:, None]
    order = aic.argmin(axis=0)
    selected = order, np.arange(series_count)
    innovation = innovations[selected] * length / (length - order - 1)
    density = innovation / (1 - coefficient_sums[selected]) ** 2

    time = np.arange(length) - (length - 1) / 2
    trend_variance = np.vecdot(deviations, time) ** 2 / (time @ time) / length
    is_line = covariances[0] - trend_variance <= _MAX_LINE_RESIDUAL * covariances[0]
    return np.where(is_line, 0.0, density)


def _compute_autocovariances(deviations: Floats, lags: Sequence[int]) -> Floats:
    """Return the autocovariances as (lag, series), with the series length as divisor.

    For so few lags, dot products are faster than an FFT.
    """
    series_count, length = deviations.shape
    products = np.full((len(lags), series_count), np.nan)
    for row, lag in enumerate(lags):
        if lag < length:
            products[row] = np.vecdot(deviations[:, lag:], deviations[:, : length - lag])
    products /= length
    return products


def _fit_autoregressions(covariances: Floats) -> tuple[Floats, Floats]:
    """Return the innovation variance and the sum of coefficients at each order, as (order, series).

    The recursion of Durbin (1960), Rev. Int. Statist. Inst. 28, 233-244.
    """
    innovations = covariances.copy()
    coefficient_sums = np.zeros_like(covariances)
    coefficients = np.zeros_like(covariances)
    for order in range(1, len(covariances)):
        previous = coefficients[1:order]
        explained = np.einsum("ks,ks->s", previous, covariances[order - 1 : 0 : -1])
        partial_correlation = (covariances[order] - explained) / innovations[order - 1]
        previous -= partial_correlation * previous[::-1]
        coefficients[order] = partial_correlation
        innovations[order] = innovations[order - 1] * (1 - partial_correlation**2)
        coefficient_sums[order] = (
            coefficient_sums[order - 1] * (1 - partial_correlation) + partial_correlation
        )
    return innovations, coefficient_sums
