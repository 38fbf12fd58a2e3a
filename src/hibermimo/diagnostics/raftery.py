"""The Raftery-Lewis diagnostic: the chain length needed to estimate a quantile."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from hibermimo.arrays import Bools, Floats
from hibermimo.diagnostics.series import (
    check_probability,
    create_nan_array,
    map_chains,
    to_draw_array,
)

_DEFAULT_ACCURACIES = (0.005, 0.01, 0.02)
# Burn-in ends when the two-state chain is this close to its stationary distribution.
_BURN_IN_DISTANCE = 0.001


class RafteryLewis(NamedTuple):
    """The arrays are shaped (chain, *parameters), and NaN where the method does not apply."""

    r: float  # the accuracy used; NaN if none was given and the chains support none
    minimum: int  # the independent draws needed, and the shortest chain that can be judged
    burn_in: Floats
    total: Floats  # the draws needed, burn-in included
    dependence: Floats  # total over minimum, to 3 significant digits


def raftery_lewis(
    draws: ArrayLike, q: float = 0.025, r: float | None = None, s: float = 0.95
) -> RafteryLewis:
    """Return the run length that estimates the `q` quantile within `r`, with probability `s`.

    Raftery and Lewis (1992), Bayesian Statistics 4, 763-773. By default r is the finest of
    0.005, 0.01 and 0.02 that the chains are long enough for.
    """
    check_probability("q", q)
    check_probability("s", s)
    if r is not None:
        check_probability("r", r)
    values = to_draw_array(draws)
    for accuracy in _DEFAULT_ACCURACIES if r is None else (r,):
        draws_per_variance = (float(special.ndtri((1 + s) / 2)) / accuracy) ** 2
        minimum = math.ceil(q * (1 - q) * draws_per_variance)
        if minimum <= values.shape[1]:
            break
    else:
        nan_array = np.full((len(values), *values.shape[2:]), np.nan)
        return RafteryLewis(r or math.nan, minimum, nan_array, nan_array.copy(), nan_array.copy())

    burn_in, total = map_chains(
        lambda series: _compute_run_length(series, q, draws_per_variance), values
    )
    return RafteryLewis(accuracy, minimum, burn_in, total, _round_to_three_digits(total / minimum))


def _compute_run_length(series: Floats, q: float, draws_per_variance: float) -> list[Floats]:
    """Return the burn-in and the total run length of each row of a (series, draw) block."""
    # The same draws lie at or below the interpolated quantile as at or below this order statistic.
    rank = math.floor(round(q * (series.shape[-1] - 1), 9))
    is_below = series <= np.partition(series, rank, axis=-1)[:, [rank]]
    thinning, entry_rate, exit_rate = _thin_to_first_order(is_below)
    total_rate = entry_rate + exit_rate
    distance = _BURN_IN_DISTANCE * total_rate / np.maximum(entry_rate, exit_rate)
    steps = np.log(distance) / np.log(np.abs(1 - total_rate))
    burn_in = thinning * np.ceil(np.where(np.isfinite(steps), steps, np.nan))
    variance = (2 - total_rate) * entry_rate * exit_rate / total_rate**3
    return [burn_in, burn_in + thinning * np.ceil(variance * draws_per_variance)]


def _thin_to_first_order(states: Bools) -> tuple[Floats, Floats, Floats]:
    """Return the smallest thinning interval at which BIC prefers a first-order Markov chain, and
    that chain's transition probabilities into and out of the state True.

    `states` is shaped (series, draw). A series with no such interval gets NaN.
    """
    series_count, length = states.shape
    thinning, entry_rate, exit_rate = (
        create_nan_array(series_count),
        create_nan_array(series_count),
        create_nan_array(series_count),
    )
    pending = np.arange(series_count)
    # The comparison needs at least four thinned draws.
    for step in range(1, (length - 1) // 3 + 1):
        thinned = states[pending, ::step].view(np.uint8)
        triples = _count_triples(thinned)
        is_first_order = _compute_second_order_deviance(triples) < 2 * math.log(
            thinned.shape[-1] - 2
        )

        pairs = triples.sum(axis=3)
        pairs[np.arange(len(pending)), thinned[:, -2], thinned[:, -1]] += 1
        rates = (pairs / pairs.sum(axis=2, keepdims=True))[is_first_order]
        resolved = pending[is_first_order]
        thinning[resolved], entry_rate[resolved], exit_rate[resolved] = (
            step,
            rates[:, 0, 1],
            rates[:, 1, 0],
        )
        pending = pending[~is_first_order]
        if not pending.size:
            break
    return thinning, entry_rate, exit_rate


def _count_triples(states: NDArray[np.uint8]) -> Floats:
    """Return how often each sequence of three states occurs, shaped (series, 2, 2, 2)."""
    series_count = len(states)
    patterns = 4 * states[:, :-2] + 2 * states[:, 1:-1] + states[:, 2:]
    cells = patterns + 8 * np.arange(series_count)[:, None]
    return (
        np.bincount(cells.ravel(), minlength=8 * series_count)
        .reshape(series_count, 2, 2, 2)
        .astype(float)
    )


def _compute_second_order_deviance(triples: Floats) -> Floats:
    """Return G^2 for the independence of the first and third states, given the second."""
    expected = (
        triples.sum(axis=3, keepdims=True)
        * triples.sum(axis=1, keepdims=True)
        / triples.sum(axis=(1, 3), keepdims=True)
    )
    terms = np.where(triples > 0, triples * np.log(triples / expected), 0.0)
    return np.asarray(2 * terms.sum(axis=(1, 2, 3)))


def _round_to_three_digits(values: Floats) -> Floats:
    """Round `values` to three significant digits, as R's coda does."""
    scale = 10.0 ** (2 - np.floor(np.log10(np.where(values > 0, values, 1.0))))
    return np.asarray(np.round(values * scale) / scale)
