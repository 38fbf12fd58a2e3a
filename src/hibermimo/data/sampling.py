"""Frequency counts, sampling weights, and the strata and clusters of a survey design."""

from dataclasses import replace

import numpy as np

from hibermimo.arrays import Ints
from hibermimo.errors import InputError
from hibermimo.readers.labels import encode_levels, get_levels, sort_labels
from hibermimo.readers.table import Table
from hibermimo.study.schema import ColumnRoles

# Counted rows are expanded up to this total, so that a score leaves out one row at a time.
MAX_EXPANDED_ROWS = 200_000
_MAX_FREQUENCY = 1_000_000_000


def drop_zero_weight_rows(rows: Table, columns: ColumnRoles) -> Table:
    """Validate the counts and weights, and return the rows in which all are positive."""
    for name in filter(None, (columns.counts, columns.weights, columns.group_weight_column)):
        values = rows.get_numbers(name)
        rows.reject_cells(values < 0, name, "{} is negative. Correct the cell.")
        if name == columns.counts:
            rows.reject_cells(
                (values % 1 != 0) | (values > _MAX_FREQUENCY),
                name,
                f"{{}} is not a whole number of rows up to {_MAX_FREQUENCY:,}. "
                "Correct the cell, or if these are sampling weights, name them in data.weights.",
            )
        if not values.any():
            raise InputError(f"{rows.source}, column {name!r}: every row is 0, so none is left.")
        if not values.all():
            rows.add_note(name, f"{(values == 0).sum():,} row(s) with 0 are left out.")
            rows = rows.replace_cells(rows.cells[values > 0])
    return rows


def expand_counted_rows(rows: Table, count_column: str) -> Table:
    """Repeat each row by its count, and set the counts to 1.

    If the total exceeds `MAX_EXPANDED_ROWS`, return `rows` unchanged: the counts become trials.
    """
    counts = rows.get_numbers(count_column).astype(np.int64)
    if counts.sum() > MAX_EXPANDED_ROWS:
        rows.add_note(
            count_column,
            f"the counts add up to over {MAX_EXPANDED_ROWS:,}, so scores and folds leave out "
            "all that a row stands for together.",
        )
        return rows
    cells = rows.cells.iloc[np.repeat(np.arange(len(rows)), counts)]
    return replace(rows, cells=cells.assign(**{count_column: 1.0}))


def list_sorted_levels(rows: Table, column: str) -> list[str]:
    """Return the levels that have rows, in an order that the column's type does not affect."""
    return sort_labels(get_levels(rows[column]))


def encode_survey_design(rows: Table, columns: ColumnRoles) -> tuple[Ints, Ints]:
    """Return each row's stratum and cluster index, or -1 where the design has none.

    Cluster labels are nested in strata: one label in two strata gives two clusters. The indices
    follow the sorted labels, so that another table of the same units gets the same ones.
    """
    stratum = cluster = np.full(len(rows), -1)
    if columns.strata:
        stratum = encode_levels(rows[columns.strata], list_sorted_levels(rows, columns.strata))
    if columns.clusters:
        labels = encode_levels(rows[columns.clusters], list_sorted_levels(rows, columns.clusters))
        cluster = np.unique(stratum * len(rows) + labels, return_inverse=True)[1]
    return stratum, cluster
