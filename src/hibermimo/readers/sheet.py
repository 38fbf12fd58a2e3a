"""The untyped columns of a file, and the detection of its header, title rows and footnotes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

import pandas as pd

from hibermimo.errors import InputError, format_suggestion, join_truncated
from hibermimo.readers.labels import format_label, normalise_name, normalise_text
from hibermimo.readers.table import Table

MAX_ROW_COUNT = 10_000_000
MAX_TITLE_ROWS = 100
REPLACEMENT_CHARACTER = "\ufffd"
ENCODING_REMEDY = (
    "Save the file as UTF-8, or name its encoding in data.encoding: cp1252 for Windows in Western "
    "Europe and the Americas, cp1250 in Central Europe, mac-roman for a Mac."
)
_FOOTNOTE_PREFIX = re.compile(r"[#*]|(source|note)s? ?:", re.IGNORECASE)
# Cells per batch, which bounds the memory that Python strings occupy.
_BATCH_CELL_COUNT = 200_000

type RowCells = list[Any]  # a row's cells, with "" for an empty one


@dataclass(frozen=True)
class ReadRequest:
    """The columns to read, and how to parse the file.

    The first column (the outcome, or the group) identifies the table in a workbook.
    """

    columns: Sequence[str]
    all_columns: bool = False  # whether to read the other columns too
    decimal: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Sheet(Table):
    """A table whose cells are not typed yet, with the metadata that its file declares."""

    header: Sequence[str] = ()  # all column names, including unread columns
    delimiter: str | None = None  # of a text file
    has_types: bool = False  # whether the format distinguishes text from numbers
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    decimal: str | None = None  # the decimal mark that data.decimal declares
    decimals: dict[str, str] = field(default_factory=dict)  # inferred marks, by column

    def __post_init__(self) -> None:
        if not len(self):
            raise InputError(f"{self.source}: there are no rows under the header. Add data rows.")

    def require_columns(self, columns: Iterable[str], remedy: str = "") -> None:
        """Raise `InputError` for the first absent column, suggesting a name in the header."""
        for column in columns:
            super().require_columns(
                [column], remedy or ("" if column in self else self.suggest_column(column))
            )

    def suggest_column(self, column: str, other_names: Sequence[str] = ()) -> str:
        """Return the remedy for an absent column: a similar name, or the file's encoding."""
        if REPLACEMENT_CHARACTER in "".join(self.header) and not column.isascii():
            return ENCODING_REMEDY
        return format_suggestion(column, filter(None, [*self.header, *other_names]))


def find_columns(header: Sequence[str], request: ReadRequest, source: object) -> dict[str, int]:
    """Return the header index of each column to read, keyed by its name as requested.

    An exact match takes precedence over a case-insensitive one. A duplicated name is an error.
    """
    requested = set(map(normalise_text, request.columns))
    exact_indices: dict[str, list[int]] = {}
    normalised_indices: dict[str, list[int]] = {}
    for index, name in enumerate(map(normalise_text, header)):
        exact_indices.setdefault(name, []).append(index)
        if name not in requested:
            normalised_indices.setdefault(normalise_name(name), []).append(index)
    names = {
        indices[0]: name
        for name, indices in exact_indices.items()
        if request.all_columns and len(indices) == 1
    }
    for name in request.columns:
        matches = exact_indices.get(normalise_text(name)) or normalised_indices.get(
            normalise_name(name), []
        )
        if len(matches) > 1:
            raise InputError(f"{source}: {len(matches)} columns are called {name!r}. Rename one.")
        names |= dict.fromkeys(matches, name)
    return {name: index for index, name in sorted(names.items()) if name}


@dataclass(frozen=True)
class HeaderCandidate:
    """A candidate for the header row."""

    has_key_column: bool  # whether it has the first requested column
    match_count: int  # requested columns that it has
    width: int  # non-empty cells
    row_index: int


def find_header(records: Iterable[RowCells], requested: Sequence[str]) -> HeaderCandidate | None:
    """Return the first record with the most `requested` names, or None if all are empty."""
    keys = [normalise_name(name) for name in requested]
    candidates = []
    for row_index, record in enumerate(records):
        if names := [name for cell in record if (name := normalise_name(format_label(cell)))]:
            matched = set(names).intersection(keys)
            candidates.append(
                HeaderCandidate(
                    not matched.isdisjoint(keys[:1]), len(matched), len(names), row_index
                )
            )
    if not candidates:
        return None
    max_match_count = max(header.match_count for header in candidates)
    best = [header for header in candidates if header.match_count == max_match_count]
    # A title row may contain a column's name too, but it has few non-empty cells.
    max_width = max(header.width for header in best)
    return next(header for header in best if 2 * header.width > max_width)


def check_row_count(row_count: int, source: object) -> None:
    """Raise `InputError` if `row_count` exceeds `MAX_ROW_COUNT`."""
    if row_count > MAX_ROW_COUNT:
        raise InputError(
            f"{source}: more than {MAX_ROW_COUNT:,} rows. Aggregate identical rows, and name the "
            "column of counts in data.trials."
        )


def describe_skipped_rows(row_numbers: Sequence[int], reason: str) -> str:
    """Return a note that lists the first five skipped rows and the `reason`."""
    noun = "rows" if len(row_numbers) > 1 else "row"
    return f"Skipped {noun} {join_truncated(list(map(str, row_numbers)), max_count=5)}, {reason}."


def build_sheet(
    records: Iterator[RowCells],
    header_index: int,
    request: ReadRequest,
    source: str,
    delimiter: str | None,
) -> Sheet:
    """Build a sheet from records that start with the header, which is at `header_index`."""
    header = [normalise_text(format_label(cell)) for cell in next(records)]
    column_indices = find_columns(header, request, source)
    skipped = {"above the header": list(range(1, header_index + 1))}
    rows = _iterate_data_rows(enumerate(records, start=header_index + 2), header, skipped)
    selected = (
        (row, [record[column_index] for column_index in column_indices.values()])
        for row, record in rows
    )
    parts, row_count = [], 0
    for batch in batched(selected, _BATCH_CELL_COUNT // max(1, len(column_indices)), strict=False):
        check_row_count(row_count := row_count + len(batch), source)
        index, cells = map(list, zip(*batch, strict=True))
        parts.append(
            pd.DataFrame(cells, index, list(column_indices), "str" if delimiter else object)
        )
    notes = [
        describe_skipped_rows(row_numbers, reason)
        for reason, row_numbers in skipped.items()
        if row_numbers
    ]
    table = pd.concat(parts) if parts else pd.DataFrame()
    return Sheet(table, source, notes, header, delimiter, decimal=request.decimal)


def _iterate_data_rows(
    rows: Iterable[tuple[int, RowCells]], header: list[str], skipped: dict[str, list[int]]
) -> Iterator[tuple[int, RowCells]]:
    """Yield the (row number, record) pairs that are data.

    The numbers of empty rows, repeated headers and footnotes are added to `skipped`, by reason.
    """
    has_several_columns = sum(map(bool, header)) > 1
    last_named_index = max(index for index, name in enumerate(header) if name)
    empty_rows: list[int] = []
    footer: list[tuple[int, RowCells]] = []  # footnotes, unless a data row follows
    for row, record in rows:
        filled_count = len(record) - record.count("")
        if not filled_count:
            empty_rows.append(row)
        elif (
            has_several_columns
            and str(record[last_named_index]).strip() == header[last_named_index]
            and [normalise_text(format_label(cell)) for cell in record] == header
        ):
            skipped.setdefault("as a repeated header", []).append(row)
        elif (
            has_several_columns
            and filled_count == 1
            and (footer or _is_first_footnote(record, bool(empty_rows)))
        ):
            footer.append((row, record))
        else:
            if empty_rows or footer:
                yield from footer
                skipped.setdefault("as empty", []).extend(empty_rows)
                empty_rows, footer = [], []
            yield row, record
    skipped["as a note under the table"] = [row for row, _ in footer]


def _is_first_footnote(record: RowCells, after_empty_row: bool) -> bool:
    """Return whether a record with one non-empty cell looks like the first footnote."""
    text = "".join(map(str, record))
    return bool(_FOOTNOTE_PREFIX.match(text) or (after_empty_row and any(map(str.isalpha, text))))
