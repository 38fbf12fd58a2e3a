"""Highest posterior density intervals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hibermimo.arrays import Floats
from hibermimo.diagnostics.series import (
    check_probability,
    create_nan_array,
    map_chains,
    to_draw_array,
)


class Interval(NamedTuple):
    """The lower and upper bounds, shaped (chain, *parameters), or (*parameters) when pooled."""

    lower: Floats
    upper: Floats


def hpd(draws: ArrayLike, prob: float = 0.95, *, pooled: bool = False) -> Interval:
    """Return the shortest interval with `prob` of each chain's draws, or of all if `pooled`.

    Chen and Shao (1999), J. Comput. Graph. Statist. 8, 69-92. It is one interval even where the
    posterior has two modes; of equally short ones, the lowest.
    """
    check_probability("prob", prob)
    values = to_draw_array(draws)
    if pooled:
        values = values.reshape(1, values.shape[0] * values.shape[1], *values.shape[2:])

    def find_shortest_interval(series: Floats) -> list[Floats]:
        """Return each series' bounds of the shortest interval that holds `prob` of it."""
        series_count, length = series.shape
        if length < 2:
            return [create_nan_array(series_count), create_nan_array(series_count)]
        span = min(max(round(length * prob), 1), length - 1)
        ordered = np.sort(series, axis=-1)
        lower_index = (ordered[:, span:] - ordered[:, :-span]).argmin(axis=-1)
        rows = np.arange(series_count)
        return [ordered[rows, lower_index], ordered[rows, lower_index + span]]

    lower, upper = map_chains(find_shortest_interval, values)
    return Interval(lower[0, ...], upper[0, ...]) if pooled else Interval(lower, upper)
