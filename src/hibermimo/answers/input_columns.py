"""The raw columns that a model reads, with the values at which the answer tables compare them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.model.structure import Model
from hibermimo.prediction.scenarios import ColumnValue
from hibermimo.readers.labels import encode_levels
from hibermimo.readers.table import Table

MAX_LEVELS = 30
MAX_BINS = 10


@dataclass(frozen=True)
class InputColumn:
    """A raw column. A numeric one with two values is treated as categorical."""

    name: str
    levels: Sequence[ColumnValue]  # the reference first; none for a numeric column
    codes: Ints  # each row's level, or -1; empty for a numeric column
    values: Floats  # each row's number; empty for a categorical column


def list_input_columns(model: Model, table: Table) -> list[InputColumn]:
    """Return the model's inputs that vary in `table`, without those that are only offsets.

    Of more than `MAX_LEVELS` levels, the reference and the most frequent others are kept.
    """
    fitted_levels, columns = model.encoder.levels, []
    for name in model.predictor_inputs:
        if name in fitted_levels:
            codes = encode_levels(table[name], fitted_levels[name])
            counts = np.bincount(codes, minlength=len(fitted_levels[name]))
            by_frequency = np.argsort(-counts, kind="stable")
            kept = np.sort([0, *by_frequency[by_frequency > 0][: MAX_LEVELS - 1]])
            levels: Sequence[ColumnValue] = [fitted_levels[name][code] for code in kept]
            if name in model.encoder.numeric_inputs:  # as in x + C(x)
                levels = list(map(float, levels))
            codes = np.where(np.isin(codes, kept), np.searchsorted(kept, codes), -1)
            columns.append(InputColumn(name, levels, codes, np.zeros(0)))
            continue
        values = table.get_numbers(name)
        _, first_rows, codes = np.unique(values, return_index=True, return_inverse=True)
        if len(first_rows) == 2:
            levels = table[name].iloc[first_rows].tolist()
            columns.append(InputColumn(name, levels, codes, np.zeros(0)))
        elif len(first_rows) > 2:
            columns.append(InputColumn(name, [], codes[:0], values))
    return columns


def compute_quartiles(values: Floats, weights: Floats) -> tuple[float, float]:
    """Return the lower and upper quartile or, if they tie, that value and the nearest other one."""
    lower, upper = np.quantile(values, [0.25, 0.75], weights=weights, method="inverted_cdf")
    if lower == upper:
        others = np.unique(values[values != lower])[::-1]
        lower, upper = sorted([lower, others[np.abs(others - lower).argmin()]])
    return float(lower), float(upper)


def assign_bins(values: Floats | Ints, trials: Floats) -> Ints:
    """Return each value's bin, from 0. Bins hold about equally many trials, and no tie is split."""
    codes = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(codes, trials)
    if len(sizes) <= MAX_BINS:
        return codes
    midpoints = (sizes.cumsum() - sizes / 2) / sizes.sum()
    # Rounded, so that the scale of the weights cannot move a midpoint across an edge.
    return np.unique((MAX_BINS * midpoints).round(9).astype(int), return_inverse=True)[1][codes]
