"""Preprocessing: filter rows, join the group table, handle missing values, encode the outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd
from pydantic import BaseModel

from hibermimo.data.dropped import DroppedRowContrast, compare_dropped_rows
from hibermimo.data.group_table import join_group_table, match_group_names
from hibermimo.data.grouping import report_repeated_ids
from hibermimo.data.levels import match_rows, merge_spellings, order_levels
from hibermimo.data.outcome import encode_outcome
from hibermimo.data.roles import (
    check_roles,
    derive_type_hints,
    list_required_columns,
    list_role_columns,
)
from hibermimo.data.sampling import drop_zero_weight_rows, expand_counted_rows
from hibermimo.data.stratum_sizes import count_stratum_sizes
from hibermimo.data.totals import drop_total_rows
from hibermimo.data.wide import check_items, list_source_columns, reshape_to_long
from hibermimo.errors import InputError
from hibermimo.files import replace_atomically, write_text
from hibermimo.readers.columns import ColumnTypeHint, convert_columns
from hibermimo.readers.formats import read_sheet
from hibermimo.readers.labels import compute_label_key
from hibermimo.readers.numerals import describe_missing_codes
from hibermimo.readers.sheet import ReadRequest, Sheet
from hibermimo.readers.table import Table
from hibermimo.study.formula import list_predictor_columns
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import ColumnRoles, DataSpec, Study


class DataSummary(BaseModel):
    """A record of what preprocessing read, dropped and recoded, stored as summary.json."""

    source: str  # the file name, without its directory
    event: str | None  # None when the outcome counts successes out of trials
    non_event: str | None
    rows_read: int  # after data.keep
    rows_not_kept: int
    missing: dict[str, int]  # for each column, the dropped rows with a missing value in it
    dropped: list[DroppedRowContrast]
    numeric: list[str]
    categorical: list[str]
    decimals: dict[str, str]  # the decimal mark of each column that was written with one
    encoding: str | None
    notes: list[str]  # messages on skipped, merged, recoded or suspect values
    # For each kind of sampling unit, the whole file's count in each stratum that has fitted rows.
    stratum_sizes: dict[str, list[int]] = {}


@dataclass(frozen=True)
class Dataset:
    """The preprocessed rows that all of a study's models share. The outcome counts successes."""

    rows: Table
    groups: pd.DataFrame  # the group table's columns in use, indexed by group; may be empty
    summary: DataSummary

    def write_directory(self, directory: Path) -> None:
        """Write rows.parquet, groups.parquet and summary.json into `directory`."""
        for name, frame in (("rows", self.rows.cells), ("groups", self.groups)):
            with replace_atomically(directory / f"{name}.parquet") as temporary_path:
                frame.to_parquet(temporary_path, index=True)
        write_text(directory / "summary.json", self.summary.model_dump_json(indent=2))

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Read a dataset that `write_directory` wrote."""
        rows, groups = (
            pd.read_parquet(directory / f"{name}.parquet") for name in ("rows", "groups")
        )
        summary = DataSummary.model_validate_json((directory / "summary.json").read_bytes())
        return cls(Table(rows, summary.source), groups, summary)


def read_dataset(study: Study) -> Dataset:
    """Read and preprocess the study's row table and its optional group table."""
    data = study.data
    required = [*list_required_columns(data, study.models), *data.glossary]
    request = ReadRequest(
        list_source_columns(data, required), decimal=data.decimal, encoding=data.encoding
    )
    rows, groups = read_sheet(data.rows, request), None
    if data.groups and data.group:
        request = replace(request, columns=[data.group, *required])
        groups = read_sheet(data.groups, request, excluded_source=rows.source)
    _require_in_either_sheet(list_source_columns(data, list(data.glossary)), rows, groups)
    return prepare_dataset(rows, groups, data, study.models)


def prepare_dataset(
    sheet: Sheet, group_sheet: Sheet | None, columns: ColumnRoles, models: Mapping[str, ModelSpec]
) -> Dataset:
    """Validate, filter, type and join the sheets into the dataset that `models` are fitted to."""
    check_roles(columns, models)
    if group_sheet is not None and not columns.group:
        raise InputError("the group table needs `group`: the column that joins the tables.")
    _require_in_either_sheet(
        list_source_columns(columns, list_required_columns(columns, models)), sheet, group_sheet
    )
    if columns.items:
        sheet = replace(sheet, notes=[*sheet.notes])
        check_items(apply_keep_filter(sheet, columns), columns)
        sheet = reshape_to_long(sheet, columns, expand_counts=bool(columns.counts))
    roles = list_role_columns(columns, models)
    sheet.require_columns(name for name in (columns.outcome, columns.trials, columns.group) if name)
    predictors = list(
        dict.fromkeys(name for spec in models.values() for name in list_predictor_columns(spec))
    )
    required = list(dict.fromkeys(roles + predictors))
    type_hints = derive_type_hints(columns, models)

    sheet = drop_total_rows(replace(sheet, notes=[*sheet.notes]), columns, predictors)
    rows = convert_columns(apply_keep_filter(sheet, columns), type_hints)
    groups, decimals = pd.DataFrame(), sheet.decimals
    if group_sheet is not None:
        rows, groups = _merge_group_sheet(rows, group_sheet, columns, type_hints, required)
        decimals = decimals | group_sheet.decimals
    is_missing = rows.cells[required].isna()
    unfiltered, rows = rows, _drop_incomplete_rows(rows, is_missing, sheet, columns)

    complete_count = len(rows)
    rows, events, non_events = encode_outcome(drop_zero_weight_rows(rows, columns), columns)
    numeric = [name for name in predictors if rows[name].dtype == float]
    for name in type_hints:
        if name in numeric and (warning := describe_missing_codes(rows.get_numbers(name))):
            rows.add_note(name, warning)
        elif rows[name].dtype != float:
            # The group table has already fixed the spelling of the groups.
            is_from_group_table = name == columns.group and group_sheet is not None
            rows = order_levels(
                rows, name, columns.get_declared_levels(name), merge=not is_from_group_table
            )
    for spec in models.values():
        report_repeated_ids(rows, {term.factor: term.columns for term in spec.random_terms})
    if columns.counts:
        rows = expand_counted_rows(rows, columns.counts)
    described = [name for name in type_hints if name in predictors or name not in roles]
    summary = DataSummary(
        source=Path(rows.source).name,
        event=" or ".join(events) or None,
        non_event=" or ".join(non_events) or None,
        rows_read=len(rows) + len(is_missing) - complete_count,
        rows_not_kept=len(sheet) - len(is_missing),
        missing={str(name): int(count) for name, count in is_missing.sum().items() if count},
        dropped=compare_dropped_rows(
            unfiltered,
            is_missing.any(axis="columns"),
            columns,
            events,
            [name for name in predictors if name != columns.group],
        ),
        numeric=numeric,
        categorical=[name for name in described if name not in numeric],
        decimals={name: decimals[name] for name in numeric if name in decimals},
        encoding=columns.encoding if isinstance(columns, DataSpec) else None,
        notes=list(dict.fromkeys(rows.notes)),
        stratum_sizes=count_stratum_sizes(sheet, group_sheet, rows, columns, models, type_hints),
    )
    return Dataset(rows, groups, summary)


def _drop_incomplete_rows(
    rows: Table, is_missing: pd.DataFrame, sheet: Sheet, columns: ColumnRoles
) -> Table:
    """Return the rows with no missing value, or under `missing: refuse`, reject the first one.

    `is_missing` has shape (row, required column). A column of `sheet` that is entirely missing is
    always rejected.
    """
    is_rejected = is_missing.any() if columns.missing == "refuse" else is_missing.all()
    for name in is_missing.columns[is_rejected]:
        if name in sheet:
            _reject_missing_values(sheet, is_missing.index[is_missing[name]], name)
    complete = rows.replace_cells(rows.cells[~is_missing.any(axis="columns")])
    if not len(complete):
        raise InputError(
            f"{rows.source}: every row has a missing value, so none is left to fit. Column "
            f"{is_missing.sum().idxmax()!r} has the most: fill it in, or remove it from the models."
        )
    return complete


def apply_keep_filter(sheet: Sheet, columns: ColumnRoles) -> Sheet:
    """Return the rows of `sheet` that satisfy data.keep."""
    return sheet.replace_cells(sheet.cells[_evaluate_keep_filter(sheet, columns)])


def _evaluate_keep_filter(sheet: Sheet, columns: ColumnRoles) -> pd.Series:
    """Return a mask of the rows that satisfy data.keep.

    The other rows are never typed, so invalid values in them raise no error.
    """
    is_kept = pd.Series(True, sheet.cells.index)
    for name, labels in columns.keep.items():
        if name in sheet:
            table = convert_columns(sheet, {name: ColumnTypeHint("category", labels)})
            declared_levels = columns.get_declared_levels(name)
            if len(set(map(compute_label_key, declared_levels))) == len(
                declared_levels
            ):  # else the study distinguishes spellings
                table = merge_spellings(table, name)
            is_kept &= match_rows(table, name, labels, "data.keep")
    if not is_kept.any():
        raise InputError(
            f"{sheet.source}: no row meets all of data.keep. Remove a condition or add values."
        )
    return is_kept


def _merge_group_sheet(
    rows: Table,
    sheet: Sheet,
    columns: ColumnRoles,
    type_hints: dict[str, ColumnTypeHint],
    required: list[str],
) -> tuple[Table, pd.DataFrame]:
    """Return the joined rows of the groups that satisfy data.keep, and those groups' columns."""
    key = str(columns.group)
    sheet.require_columns([key])
    names, is_kept = (
        convert_columns(sheet, {key: type_hints[key]}),
        _evaluate_keep_filter(sheet, columns),
    )
    rows = match_group_names(rows, names, key)
    rows = rows.replace_cells(rows.cells[~rows[key].isin(names[key][~is_kept])])
    if not len(rows):
        raise InputError(
            f"{rows.source}: no row is in the groups of data.keep. Remove a condition or add "
            "values."
        )
    group_hints = {
        name: type_hint
        for name, type_hint in type_hints.items()
        if name not in (columns.outcome, columns.trials, key)
    }
    groups = convert_columns(sheet.replace_cells(sheet.cells[is_kept]), group_hints)
    groups = groups.assign_column(key, names[key][is_kept])
    is_missing = groups.cells[groups[key].isin(rows[key])].filter(required).isna()
    for name in is_missing.columns[is_missing.any() & (columns.missing == "refuse")]:
        _reject_missing_values(sheet, is_missing.index[is_missing[name]], name)
    rows.notes.extend(f"Group table: {note}" for note in sheet.notes)
    return join_group_table(rows, groups, key), groups.cells.astype({key: "str"}).set_index(key)


def _reject_missing_values(sheet: Sheet, row_numbers: pd.Index, name: str) -> None:
    """Raise `InputError` for the missing values of column `name` at `row_numbers`."""
    is_missing = sheet.cells.index.isin(row_numbers)
    remedy = "Fill it in, or set `missing: drop` under data."
    if is_missing.all():
        remedy = "The whole column is empty: fill it in, or remove it from the models."
    if not sheet.has_types and not sheet.delimiter:
        remedy += " An error reads as missing, as does a formula that was saved without its value."
    if sheet[name][is_missing][:1].astype("str").str.isalpha().any():
        remedy += " If {} is a name, list it among the column's levels under data.categorical."
    sheet.reject_cells(is_missing, name, f"the value is missing. {remedy}")


def _require_in_either_sheet(names: list[str], rows: Sheet, groups: Sheet | None) -> None:
    """Raise `InputError` for the first of `names` that is in neither sheet."""
    for name in names:
        if groups is None:
            rows.require_columns([name])
        elif name not in rows and name not in groups:
            message = f"there is no column {name!r}. {rows.suggest_column(name, groups.header)}"
            raise InputError(f"{rows.source} and {groups.source}: {message}")
