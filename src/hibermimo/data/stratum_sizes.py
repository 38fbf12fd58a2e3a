"""Count each stratum's sampling units in the whole file, of which the fitted rows are a domain."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hibermimo.arrays import Floats, Ints
from hibermimo.data.sampling import list_sorted_levels
from hibermimo.readers.columns import ColumnTypeHint, DistinctValues, convert_columns
from hibermimo.readers.labels import compute_label_key, encode_levels, get_levels, match_labels
from hibermimo.readers.sheet import Sheet
from hibermimo.readers.table import Table
from hibermimo.study.latent_classes import PERSON
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import ColumnRoles


def format_unit_key(unit_columns: Sequence[str]) -> str:
    """Return the key of the unit that `unit_columns` identify. That of a row is empty."""
    return ":".join(sorted(unit_columns))


def count_stratum_sizes(
    sheet: Sheet,
    group_sheet: Sheet | None,
    fitted: Table,
    columns: ColumnRoles,
    models: Mapping[str, ModelSpec],
    type_hints: Mapping[str, ColumnTypeHint],
) -> dict[str, list[int]]:
    """Return the units in each stratum of `fitted`, for each unit that a model may sample by.

    The sheets are unfiltered. A row that is not fitted may have any cells: it belongs to no unit if
    its stratum or unit is blank, or its count is 0.
    """
    if not columns.survey_columns:
        return {}

    def read_labels(source: Sheet, name: str) -> pd.Series:
        return _read_labels(source, name, fitted, type_hints.get(name, ColumnTypeHint("id")))

    def find_source(name: str) -> tuple[Sheet, Ints]:
        """Return the sheet that has the column, and each row's index in it, or -1."""
        if group_sheet is None or name not in group_sheet or name == columns.group:
            return sheet, np.arange(len(sheet))
        key = str(columns.group)
        group_names = read_labels(group_sheet, key).astype(object).fillna("").tolist()
        return group_sheet, encode_levels(read_labels(sheet, key), group_names)

    def encode_column(name: str, levels: Sequence[str]) -> Ints:
        source, indices = find_source(name)
        return np.append(_encode_labels(read_labels(source, name), levels), -1)[indices]

    counts = np.ones(len(sheet))
    if columns.counts:
        source, indices = find_source(columns.counts)
        counts = np.append(_read_counts(source, columns.counts), 1)[indices]
    stratum, stratum_count = np.zeros(len(sheet), dtype=np.int64), 1
    if columns.strata:
        strata = list_sorted_levels(fitted, columns.strata)
        stratum, stratum_count = encode_column(columns.strata, strata), len(strata)
    is_sampled = (stratum >= 0) & (counts > 0)

    sizes = {}
    totals: Ints | Floats
    for unit_columns in _list_possible_units(columns, models):
        if unit_columns:
            codes = [
                encode_column(name, get_levels(fitted[name]) if name in fitted else [])
                for name in unit_columns
            ]
            units = pd.DataFrame(np.column_stack([stratum, *codes])[is_sampled]).drop_duplicates()
            totals = np.bincount(units[0][(units >= 0).all(axis="columns")], None, stratum_count)
        else:
            totals = np.bincount(stratum[is_sampled], counts[is_sampled], stratum_count)
        sizes[format_unit_key(unit_columns)] = list(map(int, totals[:stratum_count]))
    return sizes


def _list_possible_units(
    columns: ColumnRoles, models: Mapping[str, ModelSpec]
) -> set[tuple[str, ...]]:
    """Return the identifying columns of each kind of sampling unit, with none for a row."""
    if columns.clusters:
        return {(columns.clusters,)}
    units = {term.columns for spec in models.values() for term in spec.random_terms}
    units.add((PERSON,) if columns.items else ())
    return units | ({(columns.group,)} if columns.group else set())


def _read_labels(sheet: Sheet, name: str, fitted: Table, type_hint: ColumnTypeHint) -> pd.Series:
    """Return a column as labels in the form that the fitted rows have, and record no note."""
    # Without a delimiter, no cell is rejected for its encoding.
    sheet = replace(sheet, notes=[], delimiter=None)
    if name in fitted and fitted[name].dtype == float:
        values = DistinctValues(sheet, name)
        numbers = values.numbers_by_mark[sheet.decimals.get(name, ".")]
        return pd.Series(values.expand_to_rows(numbers))
    type_hint = ColumnTypeHint(
        "id" if type_hint.kind == "id" else "category",
        get_levels(fitted[name]) if name in fitted else (),
    )
    return convert_columns(sheet, {name: type_hint})[name]


def _encode_labels(column: pd.Series, levels: Sequence[str]) -> Ints:
    """Return each row's index in `levels`, or -1 if it is blank.

    Other labels are numbered after `levels`, with one number for all of a label's spellings.
    """
    labels = get_levels(column)
    other_codes = pd.factorize(np.array(list(map(compute_label_key, labels)), dtype=object))[0]
    matches = match_labels(labels, levels)
    codes = np.where(matches >= 0, matches, len(levels) + other_codes)
    return np.append(codes, -1)[encode_levels(column, labels)]


def _read_counts(sheet: Sheet, name: str) -> Floats:
    """Return each row's count, or 1 where the cell is not a count."""
    values = DistinctValues(sheet, name)
    mark = sheet.decimals.get(name, sheet.decimal)
    counts = values.expand_to_rows(values.numbers_by_mark[mark] if mark else values.parsed_numbers)
    return np.where(np.isfinite(counts) & (counts >= 0), counts, 1)
