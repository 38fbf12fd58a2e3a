"""Reshape wide data, with a column for each item, to a row for each person and item."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hibermimo.data.levels import merge_spellings
from hibermimo.data.outcome import require_two_values
from hibermimo.data.sampling import MAX_EXPANDED_ROWS, drop_zero_weight_rows
from hibermimo.errors import InputError
from hibermimo.readers.columns import ColumnTypeHint, convert_columns
from hibermimo.readers.labels import build_categorical
from hibermimo.readers.sheet import Sheet
from hibermimo.study.latent_classes import ITEM, PERSON, RESPONSE
from hibermimo.study.schema import ColumnRoles

_COPY_SEPARATOR = "#"  # separates a counted row's number from the person's number within it


def list_source_columns(columns: ColumnRoles, names: Sequence[str]) -> list[str]:
    """Return the source columns needed for `names`, starting with the outcome or the items."""
    if not columns.items:
        return list(dict.fromkeys([columns.outcome, *names]))
    generated = (ITEM, PERSON, RESPONSE)
    return list(dict.fromkeys([*columns.items, *(name for name in names if name not in generated)]))


def check_items(sheet: Sheet, columns: ColumnRoles) -> None:
    """Validate the item columns before reshaping, so that an error names the original column."""
    items = convert_columns(replace(sheet, notes=[]), _build_item_hints(columns))
    for name in columns.items:
        if columns.missing == "refuse":
            remedy = "Fill it in, or set `missing: drop`, which keeps the person's other items."
            items.reject_cells(items[name].isna(), name, f"the value is missing. {remedy}")
        if not isinstance(columns.event, tuple) and items[name].nunique() > 2:
            require_two_values(merge_spellings(items, name), name)


def reshape_to_long(sheet: Sheet, columns: ColumnRoles, expand_counts: bool = False) -> Sheet:
    """Return the sheet with one row for each person and item, in the columns ITEM and RESPONSE.

    Rows keep their numbers, which also fill the column PERSON. With `expand_counts`, each row is
    first repeated by its count.
    """
    sheet.require_columns(columns.items)
    sheet = sheet.assign_column(PERSON, sheet.cells.index.to_series())
    sheet = _expand_counted_people(sheet, columns) if expand_counts else sheet
    responses, item_count = (
        convert_columns(sheet, _build_item_hints(columns)).cells.astype(object),
        len(columns.items),
    )
    people = sheet.cells.drop(columns=list(columns.items))
    cells = people.iloc[np.repeat(np.arange(len(people)), item_count)]
    generated = {
        ITEM: build_categorical(
            np.tile(np.arange(item_count), len(people)), columns.items, cells.index
        ),
        RESPONSE: pd.Series(responses.to_numpy().ravel(), cells.index, dtype="str"),
    }
    return sheet.replace_cells(cells.assign(**generated))


def parse_row_number(person: str) -> int:
    """Return the source row number in a person id such as `12` or `12#3`."""
    return int(person.partition(_COPY_SEPARATOR)[0])


def _expand_counted_people(sheet: Sheet, columns: ColumnRoles) -> Sheet:
    """Repeat each response pattern by its count, with a distinct person id for each copy."""
    name = str(columns.counts)
    table = convert_columns(sheet, {name: ColumnTypeHint("number")})
    table.reject_cells(table[name].isna(), name, "the count is missing. Fill it in.")
    unweighted = columns.model_copy(update={"weights": None, "group_weights": None})
    counts = drop_zero_weight_rows(table, unweighted)[name]
    if counts.sum() > MAX_EXPANDED_ROWS:
        raise InputError(f"with several outcomes, the counts may add up to {MAX_EXPANDED_ROWS:,}.")
    cells = sheet.cells.loc[counts.index.repeat(counts.to_numpy(dtype=np.int64))]
    copy_number = cells.groupby(level=0).cumcount() + 1
    people = cells[PERSON].astype("str") + _COPY_SEPARATOR + copy_number.astype("str")
    return sheet.replace_cells(cells.assign(**{name: 1})).assign_column(PERSON, people)


def _build_item_hints(columns: ColumnRoles) -> dict[str, ColumnTypeHint]:
    """Return a categorical type hint, with the declared events, for each item column."""
    return dict.fromkeys(
        columns.items, ColumnTypeHint("category", columns.get_declared_levels(RESPONSE))
    )
