"""Observed shares that can be drawn over a curve although people missed occasions."""

import numpy as np
import pandas as pd

from hibermimo.answers.context import AnswerContext
from hibermimo.answers.input_columns import InputColumn
from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.readers.labels import encode_levels, format_label


def compute_adjusted_shares(
    context: AnswerContext, column: InputColumn, codes: Ints, rows: Ints
) -> Floats:
    """Return the share of events by (output, code), or NaN if no occasion was missed.

    It is the mean prediction for everybody who was due, plus the mean residual of those who came.
    `codes` are the levels or bins of `column` in the fitted rows with the indices `rows`.
    """
    averaged, code_count = context.averaged_rows, len(column.levels) or int(codes.max()) + 1
    if not averaged.completion:
        return np.full((len(context.draws.components), code_count), np.nan)
    if column.levels:
        labels = list(map(format_label, column.levels))
        averaged_codes = encode_levels(averaged.table[column.name], labels)
    else:
        lower_edges = pd.Series(column.values[rows]).groupby(codes).min().to_numpy()
        values = averaged.table.get_numbers(column.name)
        averaged_codes = np.searchsorted(lower_edges[1:], values, side="right")
    is_due = np.isin(averaged.source_rows, rows) & (averaged_codes >= 0)

    def average_by_code(values: Floats, weights: Floats, mask: Bools) -> Floats:
        sums, totals = (
            np.bincount(averaged_codes[mask], terms[mask], code_count)
            for terms in (weights * values, weights)
        )
        return np.asarray(sums / np.where(totals > 0, totals, np.nan))

    outcomes = averaged.design.successes / averaged.design.trials
    predictions = context.compute_once(_predict_averaged_rows)
    shares = [
        average_by_code(predicted, weights, is_due)
        + average_by_code(outcomes - predicted, weights, is_due & averaged.is_observed)
        for predicted, weights in zip(predictions, context.row_mean.weights, strict=True)
    ]
    return np.clip(shares, 0, 1)


def _predict_averaged_rows(context: AnswerContext) -> Floats:
    return context.estimate_row_probabilities(context.row_mean.predictor.design)
