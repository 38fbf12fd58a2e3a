"""The grouping factors of random terms: their levels and their nesting."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from hibermimo.arrays import Ints
from hibermimo.errors import InputError
from hibermimo.readers.labels import encode_levels, get_levels, sort_labels
from hibermimo.readers.table import Table
from hibermimo.study.models import ModelSpec


class Grouping(BaseModel):
    """One grouping factor, with its levels and the columns that have random effects."""

    factor: str
    labels: dict[str, list[str]]  # for each identifying column, its label at each level
    # The encoded columns that have effects, in blocks of correlated effects. None means the terms
    # under `varying`.
    blocks: list[list[str]] | None = None
    within: list[str] = []  # the other factors that this one is nested in
    in_groups: bool = True  # whether this factor is nested in data.group

    @classmethod
    def from_table(cls, factor: str, columns: tuple[str, ...], rows: Table) -> Self:
        """Create a factor whose levels are the sorted combinations of `columns` in `rows`."""
        column_levels = [sort_labels(get_levels(rows[name])) for name in columns]
        codes = [
            encode_levels(rows[name], labels)
            for name, labels in zip(columns, column_levels, strict=True)
        ]
        combinations = pd.MultiIndex.from_arrays(codes).unique().sort_values()
        labels = {
            name: [column_levels[index][code] for code in combinations.get_level_values(index)]
            for index, name in enumerate(columns)
        }
        return cls(factor=factor, labels=labels)

    @property
    def levels(self) -> list[str]:
        """The level names, with the labels of several columns joined by a colon."""
        return list(map(":".join, zip(*self.labels.values(), strict=True)))

    def encode_levels(self, table: Table) -> Ints:
        """Return each row's level index, or -1 for a level that was not fitted."""
        if not all(name in table for name in self.labels):
            return np.full(len(table), -1)
        fitted_codes, row_codes = [], []
        for name, labels in self.labels.items():
            codes, distinct = pd.factorize(np.array(labels, dtype=object))
            fitted_codes.append(codes)
            row_codes.append(encode_levels(table[name], list(distinct)))
        indices = pd.MultiIndex.from_arrays(fitted_codes).get_indexer(
            pd.MultiIndex.from_arrays(row_codes)
        )
        return np.asarray(indices, dtype=np.int64)

    def select_levels(self, level_indices: Ints) -> Self:
        """Return a copy that has only the levels at `level_indices`, in that order."""
        labels = {
            name: [column_labels[level] for level in level_indices]
            for name, column_labels in self.labels.items()
        }
        return self.model_copy(update={"labels": labels})


def learn_groupings(
    spec: ModelSpec, effects: list[list[str]], rows: Table, group: str | None
) -> list[Grouping]:
    """Return one `Grouping` for each grouping factor, with that of `varying` first.

    `effects` has the encoded column names of each of `spec.random_terms`.
    """
    by_columns: dict[frozenset[str], Grouping] = {}
    if spec.has_varying and group:
        by_columns[frozenset([group])] = Grouping.from_table(group, (group,), rows)
    for term, names in zip(spec.random_terms, effects, strict=True):
        key = frozenset(term.columns)
        if key not in by_columns:
            is_taken = any(term.factor == other.factor for other in by_columns.values())
            factor = ":".join(term.columns) if is_taken else term.factor
            by_columns[key] = Grouping.from_table(factor, term.columns, rows)
            by_columns[key].blocks = []
        blocks = by_columns[key].blocks
        if blocks is None:
            raise InputError(f"{group!r} has effects in `varying` and in the formula. Choose one.")
        if not names:
            raise InputError(f"a random term of {term.factor!r} has no effect. Write (1 | ...).")
        if duplicates := [name for name in names if any(name in block for block in blocks)]:
            raise InputError(
                f"{duplicates[0]!r} varies by {term.factor!r} in two terms. Remove one."
            )
        blocks += [names] if term.correlated else [[name] for name in names]
    return list(by_columns.values())


def record_nesting(groupings: Sequence[Grouping], levels: Ints, groups: Ints) -> None:
    """Set each grouping's `in_groups` and `within` from the fitted rows.

    `levels` has shape (row, grouping), and `groups` has shape (row,).
    """
    for grouping, inner in zip(groupings, levels.T, strict=True):
        grouping.in_groups = not count_non_nested_levels(inner, groups)
        grouping.within = [
            other.factor
            for other, outer in zip(groupings, levels.T, strict=True)
            if other is not grouping and not count_non_nested_levels(inner, outer)
        ]


def count_non_nested_levels(inner: Ints, outer: Ints) -> int:
    """Return how many levels of `inner` occur in more than one level of `outer`."""
    pairs = pd.DataFrame({"inner": inner, "outer": outer}).drop_duplicates()
    return int((pairs["inner"].value_counts() > 1).sum())


def report_repeated_ids(rows: Table, factors: dict[str, tuple[str, ...]]) -> None:
    """Add a note to `rows` for each factor whose ids recur across the levels of another.

    Pupils numbered from 1 in each school are indistinguishable from raters crossed with schools, so
    the note says which interpretation is fitted.
    """
    codes = {name: pd.factorize(rows[name])[0] for columns in factors.values() for name in columns}
    single_columns = [columns[0] for columns in factors.values() if len(columns) == 1]
    for factor, columns in factors.items():
        name = columns[-1]
        if len(columns) > 1 and factor == name:
            if count := count_non_nested_levels(codes[name], codes[columns[-2]]):
                rows.add_note(
                    name,
                    f"{count:,} of its ids occur in more than one {columns[-2]!r}, "
                    f"and are taken for a different {name!r} in each.",
                )
        elif len(columns) == 1:
            for other in single_columns[: single_columns.index(name)]:
                counts = (
                    count_non_nested_levels(codes[name], codes[other]),
                    count_non_nested_levels(codes[other], codes[name]),
                )
                if all(counts):
                    rows.add_note(
                        name,
                        f"{counts[0]:,} of its ids occur in more than one {other!r}, so the two "
                        "are fitted as crossed. If one's ids start again in each of the other, "
                        "write the term as (1 | outer/inner).",
                    )
