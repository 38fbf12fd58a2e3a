"""A user's further rows, read as the fitted ones were."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hibermimo.answers.fingerprint import DataFingerprint
from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.data.outcome import check_counts
from hibermimo.data.wide import list_source_columns, reshape_to_long
from hibermimo.errors import InputError, format_values
from hibermimo.model.structure import Model
from hibermimo.prediction.rows import NEW_GROUPS_REMEDY
from hibermimo.readers.columns import ColumnTypeHint, convert_columns
from hibermimo.readers.formats import read_frame
from hibermimo.readers.labels import encode_levels
from hibermimo.readers.sheet import Sheet
from hibermimo.readers.table import Table


@dataclass(frozen=True)
class NewRows:
    """A typed table, and its encoding."""

    table: Table
    design: Design

    @classmethod
    def from_sheet(
        cls, model: Model, sheet: Sheet, extra_readings: Mapping[str, ColumnTypeHint]
    ) -> Self:
        """Read and encode the columns that the model uses, and read those of `extra_readings`."""
        sheet.require_columns(model.grouping_columns, NEW_GROUPS_REMEDY)
        table = model.encoder.complete_inputs(model.encoder.convert_sheet(sheet))
        extra_readings = {
            name: reading for name, reading in extra_readings.items() if name not in table
        }
        sheet.require_columns(extra_readings)
        for name in (typed := convert_columns(sheet, extra_readings)).cells.columns:
            table = table.assign_column(name, typed[name])
        return cls(table, model.encoder.encode_table(table))

    @classmethod
    def read_without_outcomes(
        cls, model: Model, fingerprint: DataFingerprint, frame: pd.DataFrame
    ) -> Self:
        """Read rows that have no outcomes yet. Without a column of trials, each has one."""
        columns, sheet = (
            fingerprint.settings,
            _read_frame(model, fingerprint, frame, with_outcomes=False),
        )
        names = [name for name in (columns.trials, columns.counts) if name and name in sheet]
        rows = cls.from_sheet(model, sheet, dict.fromkeys(names, ColumnTypeHint("number")))
        trials = rows.design.trials
        if columns.trials in names:
            check_counts(rows.table, str(columns.trials), str(columns.trials))
        for name in names:
            counts = rows.table.get_numbers(name)
            rows.table.reject_cells((counts < 0) | (counts % 1 != 0), name, "{} is not a count.")
            trials = trials * counts
        return cls(rows.table, replace(rows.design, trials=trials))

    @classmethod
    def read_with_outcomes(
        cls, model: Model, fingerprint: DataFingerprint, frame: pd.DataFrame, source: str
    ) -> Self:
        """Read rows with their outcomes. A row whose outcome is missing is left out."""
        columns = fingerprint.settings
        sheet = replace(_read_frame(model, fingerprint, frame, with_outcomes=True), source=source)
        sheet.require_columns([columns.outcome])
        reading = ColumnTypeHint(
            "number" if columns.trials else "category", fingerprint.outcome_labels
        )
        is_observed = convert_columns(sheet, {columns.outcome: reading})[columns.outcome].notna()
        if not is_observed.any():
            raise InputError(f"{source}: every outcome is blank. Give the outcomes seen so far.")
        count_columns = [
            name for name in (columns.trials, columns.counts) if name and name in sheet
        ]
        readings = dict.fromkeys(count_columns, ColumnTypeHint("number")) | {
            columns.outcome: reading
        }
        if columns.trials:
            sheet.require_columns([columns.trials])
        rows = cls.from_sheet(model, sheet.replace_cells(sheet.cells[is_observed]), readings)
        table, counts = rows.table, np.ones(len(rows.table))
        if columns.counts in count_columns and not columns.items:
            check_counts(table, str(columns.counts), str(columns.counts))
            counts = table.get_numbers(str(columns.counts))
        trials = table.get_numbers(columns.trials) if columns.trials else 1
        successes = counts * _count_successes(table, fingerprint)
        return cls(table, replace(rows.design, successes=successes, trials=counts * trials))


def _read_frame(
    model: Model, fingerprint: DataFingerprint, frame: pd.DataFrame, with_outcomes: bool
) -> Sheet:
    """Return the columns of `frame` that the fit used, in long form if it has wide outcomes."""
    columns, request = fingerprint.settings, model.encoder.read_request
    names = [*request.columns, *filter(None, (columns.outcome, columns.trials, columns.counts))]
    requested = dict.fromkeys([*names, *list_source_columns(columns, names)])
    sheet = read_frame(frame, replace(request, columns=list(requested), decimal=columns.decimal))
    is_wide = with_outcomes and any(name in sheet for name in columns.items)
    return reshape_to_long(sheet, columns) if is_wide else sheet


def _count_successes(table: Table, fingerprint: DataFingerprint) -> Floats:
    """Return each row's number of events, with the outcome coded as in the fit."""
    columns = fingerprint.settings
    if columns.trials:
        check_counts(table, columns.outcome, columns.trials)
        return table.get_numbers(columns.outcome)
    codes = encode_levels(table[columns.outcome], fingerprint.outcome_labels)
    if isinstance(columns.event, tuple):  # every other value is a non-event
        return (codes >= 0).astype(float)
    problem = (
        f"{{}} is not an outcome that was fitted. Use {format_values(fingerprint.outcome_labels)}."
    )
    table.reject_cells(codes < 0, columns.outcome, problem)
    return np.where(codes == 0, 1.0, 0.0)
