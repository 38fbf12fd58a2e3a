"""Compare the rows that were dropped for a missing value with the rows that were kept."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from pydantic import BaseModel

from hibermimo.readers.labels import compute_label_key, format_label
from hibermimo.readers.table import Table
from hibermimo.study.schema import ColumnRoles

_MIN_ROW_COUNT = 5  # a mean of fewer rows would nearly disclose their values
_MAX_COMPARED_LEVELS = 30


class DroppedRowContrast(BaseModel):
    """A numeric column's mean, or one level's proportion, in the dropped and the kept rows."""

    column: str
    level: str | None
    known: int  # the number of dropped rows that have a value
    dropped: float
    kept: float
    standardised: float  # (dropped - kept) / the sd of all rows


def compare_dropped_rows(
    rows: Table,
    is_dropped: pd.Series,
    columns: ColumnRoles,
    events: list[str],
    predictors: Sequence[str],
) -> list[DroppedRowContrast]:
    """Compare the event proportion, then each predictor's mean or its most different level."""
    if not is_dropped.any():
        return []
    row_counts = rows[columns.counts].fillna(0).clip(lower=0) if columns.counts else 1.0
    weight, results = pd.Series(row_counts, rows.cells.index), []
    outcome = rows[columns.outcome]
    if columns.trials:
        proportions = (outcome / rows[columns.trials]).where(rows[columns.trials] > 0)
        results += _compare_means(
            proportions, weight, is_dropped, columns.outcome, "", rows[columns.trials]
        )
    else:
        event_keys = set(map(compute_label_key, events))
        is_event = outcome.map(
            lambda value: compute_label_key(format_label(value)) in event_keys, na_action="ignore"
        )
        results += _compare_means(is_event.astype(float), weight, is_dropped, columns.outcome, "")
    for name in predictors:
        candidates = [
            contrast
            for level, values in _iterate_numeric_views(rows[name])
            for contrast in _compare_means(values, weight, is_dropped, name, level)
        ]
        results += sorted(candidates, key=lambda contrast: -abs(contrast.standardised))[:1]
    return results


def _iterate_numeric_views(column: pd.Series) -> Iterator[tuple[str | None, pd.Series]]:
    """Yield (None, values) for a numeric column, or (level, indicator) for each common level."""
    if column.dtype == float:
        yield None, column
        return
    counts = column.value_counts()
    for level in counts.index[counts >= _MIN_ROW_COUNT][:_MAX_COMPARED_LEVELS]:
        yield format_label(level), (column == level).astype(float).where(column.notna())


def _compare_means(
    values: pd.Series,
    weight: pd.Series,
    is_dropped: pd.Series,
    column: str,
    level: str | None,
    trials: pd.Series | None = None,
) -> list[DroppedRowContrast]:
    """Return a list of one comparison of weighted means, or [] if too few dropped rows remain."""
    weight = weight.where(values.notna(), 0)
    if (observed_count := int(weight[is_dropped].sum())) < _MIN_ROW_COUNT:
        return []
    weight, values = weight * (1 if trials is None else trials.fillna(0)), values.fillna(0)
    dropped, kept = (
        np.average(values, weights=weight * mask) for mask in (is_dropped, ~is_dropped)
    )
    sd = float(np.sqrt(np.cov(values, aweights=weight, ddof=0)))
    standardised = (dropped - kept) / sd if sd else 0
    return [
        DroppedRowContrast(
            column=column,
            level=level,
            known=observed_count,
            dropped=dropped,
            kept=kept,
            standardised=standardised,
        )
    ]
