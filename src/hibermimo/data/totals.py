"""Detect total and subtotal rows by their sums, whatever their position or label."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.readers.columns import DistinctValues
from hibermimo.readers.sheet import Sheet, describe_skipped_rows
from hibermimo.study.schema import ColumnRoles

_MIN_SUMMAND_COUNT = 3  # by chance, one row is often the sum of two others
_MAX_SUBTOTAL_COUNT = 1_000


def drop_total_rows(rows: Sheet, columns: ColumnRoles, predictors: Sequence[str]) -> Sheet:
    """Return the sheet without its total rows, and note them.

    With `columns.trials`, a total sums both successes and trials. Otherwise it sums the outcome or
    a predictor, and its outcome is neither of the two most frequent values.
    """
    outcome = DistinctValues(rows, columns.outcome)
    if columns.trials:
        counts = [
            column.expand_to_rows(column.parsed_numbers)
            for column in (outcome, DistinctValues(rows, columns.trials))
        ]
        is_total = _find_totals(np.column_stack(counts))
        rows.reject_cells(
            is_total & (len(rows) - is_total.sum() < _MIN_SUMMAND_COUNT),
            columns.trials,
            "{} may be a total of the other rows. Delete the row, or split it in two if it is an "
            "observation.",
        )
    else:
        is_total = np.zeros(len(rows), dtype=bool)
        outcome_codes = pd.Series(
            outcome.expand_to_rows(
                np.where(outcome.is_missing, np.nan, range(len(outcome.is_missing)))
            )
        )
        is_other_outcome = ~outcome_codes.isin(outcome_codes.value_counts().index[:2]).to_numpy()
        names = [
            name
            for name in (columns.outcome, *predictors)
            if name in rows and is_other_outcome.any()
        ]
        for values in (DistinctValues(rows, name) for name in names):
            for numbers in values.numbers_by_mark.values():
                column = _find_totals(values.expand_to_rows(numbers)[:, None])
                is_total |= (
                    column
                    & is_other_outcome[column].all()
                    & (len(rows) - column.sum() >= _MIN_SUMMAND_COUNT)
                )
    if is_total.any():
        rows.notes.append(
            describe_skipped_rows(rows.cells.index[is_total].tolist(), "as the sum of other rows")
        )
    return rows.replace_cells(rows.cells[~is_total])


def _find_totals(values: Floats) -> Bools:
    """Return a mask of the rows of `values` (row, column) that are totals in every column."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    is_total = np.zeros(len(values), dtype=bool)
    rows = np.flatnonzero(values.any(axis=1))
    if len(rows) < 3:
        return is_total
    # A grand total is half of the column's sum, or a third of it if there are subtotals too.
    for multiple in (2, 3):
        for grand_total in rows[_match_row(multiple * values[rows], values.sum(axis=0))][-1:]:
            subtotals = _find_subtotals(values, rows[rows != grand_total])
            if multiple == 2 or subtotals:
                is_total[[grand_total, *(subtotals if multiple == 3 else [])]] = True
                return is_total
    is_total[_find_subtotals(values, rows)] = True
    return is_total


def _find_subtotals(values: Floats, rows: Ints) -> list[int]:
    """Return the subtotals that partition `rows` into blocks, or [] if there is no partition.

    Either every subtotal follows its block, or every subtotal precedes it.
    """
    for order in (rows, rows[::-1]):
        ordered = values[order]
        preceding_sums = ordered.cumsum(axis=0) - ordered
        # A block starts where the cumulative sum equals that before its subtotal, minus the
        # subtotal.
        starts = preceding_sums - ordered
        ends: list[int] = []
        start = 0
        while start < len(order) and len(ends) < _MAX_SUBTOTAL_COUNT:
            matches = np.flatnonzero(_match_row(starts[start + 1 :], preceding_sums[start]))
            if not len(matches):
                break
            ends.append(start + 1 + int(matches[0]))
            start = ends[-1] + 1
        if start == len(order) >= _MIN_SUMMAND_COUNT * len(ends) > _MIN_SUMMAND_COUNT:
            return [int(order[end]) for end in ends]
    return []


def _match_row(rows: Floats, row: Floats) -> Bools:
    """Return which of `rows` equal `row` in every column, up to rounding."""
    return np.asarray(np.isclose(rows, row, rtol=1e-9).all(axis=1))
