"""Gelman and Rubin's potential scale reduction factors, which compare chains with one another."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hibermimo.arrays import Floats, Ints
from hibermimo.diagnostics.series import (
    BLOCK_SIZE,
    centre_series,
    check_probability,
    is_rounding_error,
    map_chains,
    to_draw_array,
)

# Beyond these denominator degrees of freedom F is taken at its chi-squared limit, as R takes it.
_MAX_F_DENOMINATOR_DF = 4e5
# A combination of standardised parameters with less variance than this is a constraint.
_DEGENERATE_VARIANCE = 1e-10


class GelmanRubin(NamedTuple):
    """The factor and its upper confidence limit, each shaped (*parameters)."""

    point: Floats
    upper: Floats


def gelman_rubin(draws: ArrayLike, confidence: float = 0.95) -> GelmanRubin:
    """Return the potential scale reduction factor, from whole chains, neither split nor ranked.

    Gelman and Rubin (1992), Statist. Sci. 7, 457-472, with the (d + 3) / (d + 1) correction of
    Brooks and Gelman (1998), J. Comput. Graph. Statist. 7, 434-455. NaN for one chain or a
    constant; infinite if the chains are constant at different values.
    """
    check_probability("confidence", confidence)
    values = to_draw_array(draws)
    chain_count, length = values.shape[:2]
    if chain_count < 2 or length < 2:
        return GelmanRubin(np.full(values.shape[2:], np.nan), np.full(values.shape[2:], np.nan))

    offsets, variances = _compute_chain_moments(values)
    with np.errstate(all="ignore"):
        # Everything is in units of the within-chain variance W.
        within = variances.mean(axis=0)
        variance_deviations = variances / within - 1
        squared_offsets = offsets**2 / within
        within_weight, inflation = (length - 1) / length, (chain_count + 1) / chain_count
        between = inflation * squared_offsets.sum(axis=0) / (chain_count - 1)

        within_variance = (variance_deviations**2).sum(axis=0) / (chain_count - 1) / chain_count
        covariance = (
            (variance_deviations * squared_offsets).sum(axis=0) / (chain_count - 1) / chain_count
        )
        pooled_variance = (
            within_weight**2 * within_variance
            + 2 * between**2 / (chain_count - 1)
            + 2 * within_weight * inflation * covariance
        )
        inverse_df = pooled_variance / (2 * (within_weight + between) ** 2)
        correction = (1 + 3 * inverse_df) / (1 + inverse_df)
        quantile = _compute_f_quantile((1 + confidence) / 2, chain_count - 1, 2 / within_variance)
        point = np.sqrt(correction * (within_weight + between))
        upper = np.sqrt(correction * (within_weight + quantile * between))
    are_distinct_constants = np.isinf(between)
    return GelmanRubin(
        np.where(are_distinct_constants, np.inf, point),
        np.where(are_distinct_constants, np.inf, upper),
    )


def gelman_rubin_multivariate(draws: ArrayLike) -> float:
    """Return the largest scale reduction factor of any linear combination of the parameters.

    The square root of Lemma 2 in Brooks and Gelman (1998), J. Comput. Graph. Statist. 7, 434-455.
    Constants and exact constraints (weights that sum to one) are left out. NaN for one chain,
    non-finite draws, or no more within-chain degrees of freedom than varying parameters.
    """
    values = to_draw_array(draws)
    chain_count, length = values.shape[:2]
    if chain_count < 2 or length < 2:
        return math.nan
    values = values.reshape(chain_count, length, -1)
    offsets, variances = _compute_chain_moments(values)
    scales = np.sqrt(variances.mean(axis=0))
    is_varying = scales > 0
    if not np.isfinite(scales).all():
        return math.nan
    if offsets[:, ~is_varying].any():
        return math.inf
    if not 0 < is_varying.sum() < chain_count * (length - 1):
        return math.nan

    eigenvalues, eigenvectors = np.linalg.eigh(
        _compute_within_correlation(values, np.flatnonzero(is_varying))
    )
    projected = (offsets[:, is_varying] / scales[is_varying]) @ eigenvectors
    is_unconstrained = eigenvalues > _DEGENERATE_VARIANCE
    if (projected[:, ~is_unconstrained] ** 2 > math.sqrt(_DEGENERATE_VARIANCE)).any():
        return math.inf  # a combination is fixed in each chain, but not at the same value
    whitened = projected[:, is_unconstrained] / np.sqrt(eigenvalues[is_unconstrained])
    # B has rank below the number of chains, so this small matrix has the eigenvalues of W^-1 B / n.
    max_eigenvalue = np.linalg.eigvalsh(whitened @ whitened.T / (chain_count - 1))[-1]
    return math.sqrt((length - 1) / length + (chain_count + 1) / chain_count * max_eigenvalue)


def _compute_chain_moments(values: Floats) -> tuple[Floats, Floats]:
    """Return each chain's mean minus the grand mean, and its variance, as (chain, *parameters)."""

    def compute_moments(series: Floats) -> list[Floats]:
        deviations = centre_series(series)
        return [series.mean(axis=-1), np.vecdot(deviations, deviations) / (series.shape[-1] - 1)]

    means, variances = map_chains(compute_moments, values)
    grand_mean = means.mean(axis=0)
    are_means_equal = is_rounding_error(means.var(axis=0), grand_mean)
    return np.where(are_means_equal, 0.0, means - grand_mean), variances


def _compute_within_correlation(values: Floats, columns: Ints) -> Floats:
    """Return the pooled within-chain correlation matrix of the parameters at `columns`."""
    products = np.zeros((len(columns), len(columns)))
    step = max(len(columns), BLOCK_SIZE // len(columns))
    for chain in values:
        mean = chain.mean(axis=0)[columns]
        for start in range(0, len(chain), step):
            deviations = chain[start : start + step].take(columns, axis=1) - mean
            products += deviations.T @ deviations
    norms = np.sqrt(products.diagonal())
    return np.asarray(products / np.outer(norms, norms))


def _compute_f_quantile(probability: float, numerator_df: int, denominator_df: Floats) -> Floats:
    """Return a quantile of the F distribution, or of its limit for a large `denominator_df`."""
    limit: float = special.chdtri(numerator_df, 1 - probability) / numerator_df
    exact: Floats = special.fdtri(
        numerator_df, np.minimum(denominator_df, _MAX_F_DENOMINATOR_DF), probability
    )
    return np.where(denominator_df > _MAX_F_DENOMINATOR_DF, limit, exact)
