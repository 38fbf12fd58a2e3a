"""Merge the spelling variants of a label into one level, and order the levels."""

from collections.abc import Sequence
from string import capwords

import numpy as np
import pandas as pd

from hibermimo.errors import InputError, format_suggestion, format_values, join_truncated
from hibermimo.readers.labels import (
    build_categorical,
    compute_label_key,
    encode_levels,
    get_levels,
    match_labels,
)
from hibermimo.readers.table import Table

# Each pair is (non-event, event).
BINARY_LABEL_PAIRS = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))
# In labels this short, case may be significant: AA, Aa and aa are genotypes.
_MAX_CASE_SENSITIVE_LENGTH = 3


def recode_levels(table: Table, name: str, levels: Sequence[str], message: str) -> Table:
    """Recode a column to the spelling and order of `levels`; reject others with `message`."""
    column = table[name]
    codes = encode_levels(column, levels)
    table.reject_cells((codes < 0) & column.notna(), name, message)
    report_respellings(table, name, levels)
    return table.assign_column(name, build_categorical(codes, levels, column.index))


def report_respellings(table: Table, name: str, levels: Sequence[str]) -> None:
    """Add a note that lists the labels which match one of `levels` in another spelling."""
    labels = get_levels(table[name])
    pairs = zip(labels, match_labels(labels, levels), strict=True)
    if changes := [
        f"{label!r} as {levels[index]!r}"
        for label, index in pairs
        if index >= 0 and label != levels[index]
    ]:
        table.add_note(name, f"read {join_truncated(changes, max_count=5)}.")


def merge_spellings(table: Table, name: str) -> Table:
    """Recode variants such as `Yes` and `YES` to their most frequent spelling.

    Raise `InputError` for two similar labels that may be distinct.
    """
    counts = table[name].value_counts(sort=False)
    canonical_by_key: dict[object, str] = {}
    for label in counts[counts > 0].sort_values(ascending=False, kind="stable").index.tolist():
        canonical = canonical_by_key.setdefault(compute_label_key(label), label)
        if label != canonical and not _is_spelling_variant(label, canonical):
            table.reject_cells(
                table[name] == label,
                name,
                f"{{}} and {canonical!r} may or may not be the same. If they are, spell them "
                "identically. If they are not, list all of the column's levels under "
                "data.categorical.",
            )
    canonical_labels = set(canonical_by_key.values())
    return recode_levels(
        table, name, [label for label in counts.index if label in canonical_labels], ""
    )


def _is_spelling_variant(first: str, second: str) -> bool:
    """Return whether two labels with one key differ only by a typist's case or a full stop.

    This is false for 007 and 7, and for generated keys such as aB3x and Ab3X.
    """
    first, second = first.removesuffix("."), second.removesuffix(".")
    if first == second or first.casefold() != second.casefold():
        return first == second
    if any(first.casefold() in pair for pair in BINARY_LABEL_PAIRS):
        return True
    is_word = [
        label in (label.lower(), label.upper(), capwords(label), label.capitalize())
        for label in (first, second)
    ]
    return (
        len(first) > _MAX_CASE_SENSITIVE_LENGTH and any(is_word) and (all(is_word) or " " in first)
    )


def order_levels(table: Table, name: str, declared_levels: Sequence[str], merge: bool) -> Table:
    """Return `table` with the column's unused levels removed and its reference level first.

    `declared_levels` is empty, the reference level alone, or all levels in order. Unless it lists
    all levels, `merge` says whether spelling variants are merged.
    """
    if len(declared_levels) > 1:
        message = (
            f"{{}} is not among the levels in data.categorical, "
            f"{format_values(declared_levels)}. Add it, or correct its spelling there."
        )
        table = recode_levels(table, name, declared_levels, message)
    elif merge:
        table = merge_spellings(table, name)
    levels = get_levels(table[name])
    if unused := [level for level in declared_levels[1:] if level not in levels]:
        table.add_note(name, f"no row has {format_values(unused)}.")
    for index in match_labels(declared_levels[:1], levels):
        if index < 0:
            raise InputError(
                f"{table.source}, column {name!r}: no row has the reference level "
                f"{declared_levels[0]!r}. {format_suggestion(declared_levels[0], levels)}"
            )
        levels.insert(0, levels.pop(index))
    return table.assign_column(name, table[name].cat.set_categories(pd.Index(levels, dtype="str")))


def match_rows(table: Table, name: str, labels: Sequence[str], key: str) -> pd.Series:
    """Return a mask of the rows that have one of `labels`, all of which must occur.

    `key` is the study key that lists them, for the error message.
    """
    levels = get_levels(table[name])
    indices = match_labels(labels, levels)
    for label in np.array(labels)[indices < 0].tolist():
        raise InputError(
            f"{table.source}, column {name!r}: {label!r} never occurs. "
            f"Set {key} to some of {format_values(levels)}."
        )
    return table[name].isin([levels[index] for index in indices])
