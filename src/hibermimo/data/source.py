"""Access to the user's original tables, for columns that the dataset does not contain."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd

from hibermimo.arrays import Ints
from hibermimo.data.prepare import Dataset, apply_keep_filter
from hibermimo.data.wide import list_source_columns
from hibermimo.errors import InputError
from hibermimo.readers.columns import ColumnTypeHint, convert_columns
from hibermimo.readers.formats import read_frame, read_sheet
from hibermimo.readers.labels import build_categorical, encode_levels, format_label
from hibermimo.readers.sheet import ReadRequest, Sheet
from hibermimo.readers.table import Table
from hibermimo.study.latent_classes import ITEM, PERSON
from hibermimo.study.schema import ColumnRoles, DataSpec


@dataclass(frozen=True)
class SourceTables:
    """The row table and the optional group table, as paths or frames, and their column roles."""

    rows: Path | pd.DataFrame
    groups: Path | pd.DataFrame | None
    columns: ColumnRoles

    @classmethod
    def from_data_spec(cls, data: DataSpec) -> Self:
        """Refer to the files that a study's `data` section names."""
        return cls(data.rows, data.groups, data)

    def join_columns(
        self, dataset: Dataset, type_hints: Mapping[str, ColumnTypeHint]
    ) -> tuple[Table, pd.DataFrame]:
        """Return the dataset's rows with the columns of `type_hints` added, and their originals.

        The second value has those columns untyped and aligned with the rows, for a source that
        stores types and has no value labels.
        """
        table, key = dataset.rows, str(self.columns.group)
        original = pd.DataFrame(index=table.cells.index)
        absent = {name: hint for name, hint in type_hints.items() if name not in table}
        if not absent and isinstance(self.rows, Path):
            return table, original
        sheet = self._read_sheet(self.rows, list_source_columns(self.columns, list(type_hints)))
        fitted_sheet = sheet.replace_cells(sheet.cells.loc[table.cells.index])
        sources: list[tuple[Sheet, Ints | slice]] = [(fitted_sheet, slice(None))]
        header: list[str] = []
        if self.groups is not None:
            group_sheet = self._read_sheet(self.groups, [key, *type_hints], sheet.source)
            names = convert_columns(group_sheet, {key: ColumnTypeHint("id")})[key]
            header = list(group_sheet.header)
            sources.append((group_sheet, encode_levels(table[key], list(map(format_label, names)))))
        for source_sheet, row_indices in sources:
            remaining = {name: hint for name, hint in absent.items() if name not in table}
            for name, column in convert_columns(source_sheet, remaining).cells.items():
                table = table.assign_column(str(name), _align_column(column, row_indices, table))
            has_originals = source_sheet.has_types and not source_sheet.value_labels
            for name in type_hints:
                if has_originals and name in source_sheet and name not in original:
                    original[name] = _align_column(source_sheet[name], row_indices, table)
        for name in absent:
            if name not in table:
                sheet.require_columns([name], sheet.suggest_column(name, header))
        return table, original

    def read_blank_rows(
        self, dataset: Dataset, fitted: pd.DataFrame, ids: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Return the rows within data.keep whose outcome is blank, typed as `fitted` is.

        A cell is missing if its level is not in `fitted`, or if its column is not in the row table
        or cannot be typed. Wide items and counted rows give no rows. `ids` are the id columns.
        """
        roles = self.columns
        if roles.items or roles.counts or roles.outcome not in dataset.summary.missing:
            return fitted.iloc[:0]
        sheet = self._read_sheet(self.rows, [roles.outcome, *roles.keep, *fitted.columns])
        sheet = apply_keep_filter(replace(sheet, notes=[]), roles)
        sheet.decimals.update(dataset.summary.decimals)
        outcome_hint = ColumnTypeHint("category", roles.get_declared_levels(roles.outcome))
        is_blank = convert_columns(sheet, {roles.outcome: outcome_hint})[roles.outcome].isna()
        sheet = sheet.replace_cells(sheet.cells[is_blank].drop(fitted.index, errors="ignore"))
        cells = fitted.iloc[:0].reindex(sheet.cells.index)
        for name in filter(sheet.__contains__, fitted.columns):
            with suppress(InputError):
                cells[name] = _convert_like(sheet, fitted[name], name in ids)
        return cells

    def get_original_index(self, dataset: Dataset) -> pd.Index:
        """Return the fitted rows' original index labels, paired with the item for wide data."""
        index = dataset.rows.cells.index
        index = self.rows.index[index - 1] if isinstance(self.rows, pd.DataFrame) else index
        if not self.columns.items or ITEM not in dataset.rows:
            return index
        return pd.MultiIndex.from_arrays([index.to_flat_index(), dataset.rows[ITEM]])

    def find_integer_ids(self, names: Sequence[str]) -> list[str]:
        """Return those of the id columns `names` that a source data frame stores as integers."""
        if not isinstance(self.rows, pd.DataFrame):
            return []
        generated = [PERSON] if PERSON in names and not self.columns.counts else []
        return generated + [
            name for name in names if name in self.rows and is_integer_valued(self.rows[name])
        ]

    def _read_sheet(
        self, table: Path | pd.DataFrame, names: Sequence[str], excluded_source: str | None = None
    ) -> Sheet:
        """Read the columns `names` of `table` with the study's decimal mark and encoding."""
        encoding = self.columns.encoding if isinstance(self.columns, DataSpec) else None
        request = ReadRequest(list(dict.fromkeys(names)), False, self.columns.decimal, encoding)
        return open_table(table, request, excluded_source)


def open_table(
    table: Path | pd.DataFrame, request: ReadRequest, excluded_source: str | None = None
) -> Sheet:
    """Read the requested columns from a file or a data frame."""
    if isinstance(table, Path):
        return read_sheet(table, request, excluded_source)
    return read_frame(table, request)


def is_integer_valued(column: pd.Series) -> bool:
    """Return whether the column's non-missing values are all numbers with no fractional part."""
    values = pd.Series(column.dropna().unique().tolist())
    return values.dtype.kind in "iuf" and bool((values % 1 == 0).all())


def _convert_like(sheet: Sheet, fitted: pd.Series, is_id: bool) -> pd.Series:
    """Return the column of `sheet` that has the name of `fitted`, with its type and levels."""
    name = str(fitted.name)
    if fitted.dtype == float:
        return convert_columns(sheet, {name: ColumnTypeHint("number")})[name]
    levels = list(fitted.cat.categories)
    hint = ColumnTypeHint("id" if is_id else "category", levels)
    column = convert_columns(sheet, {name: hint})[name]
    return build_categorical(encode_levels(column, levels), levels, column.index)


def _align_column(column: pd.Series, row_indices: Ints | slice, table: Table) -> pd.Series:
    """Return `column` at `row_indices`, with the index of `table`."""
    return column.iloc[row_indices].set_axis(table.cells.index)
