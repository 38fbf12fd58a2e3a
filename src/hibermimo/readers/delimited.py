"""Read CSV and TSV files, detecting the delimiter and skipping rows above the header."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from charset_normalizer.utils import identify_sig_or_bom

from hibermimo.errors import InputError
from hibermimo.readers.sheet import MAX_TITLE_ROWS, ReadRequest, Sheet, build_sheet, find_header

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",;\t|"


def read_delimited(path: Path, request: ReadRequest) -> Sheet:
    """Read a text file with the delimiter whose header matches the most requested columns."""
    with path.open("rb") as stream:
        encoding = identify_sig_or_bom(stream.read(4))[0] or request.encoding or "utf-8"
    # Lift the limit, because `_iterate_records` reports an unclosed quotation mark more clearly.
    csv.field_size_limit(2**31 - 1)
    # An undecodable byte is rejected later, and only in a column that is used.
    with path.open(encoding=encoding, errors="replace") as file:
        first_lines = [line.removeprefix("\ufeff") for line in islice(file, MAX_TITLE_ROWS + 1)]
        if first_lines and "\0" in first_lines[0]:
            raise InputError(f"{path}: this is not a text file. Save it as UTF-8 text.")
        headers = {
            delimiter: header
            for delimiter in _DELIMITERS
            if (header := find_header(_create_reader(first_lines, delimiter), request.columns))
        }
        if not headers:
            raise InputError(f"{path}: the file is empty. It needs a header and rows.")
        delimiter = max(headers, key=lambda d: (headers[d].match_count, headers[d].width))
        header_index = headers[delimiter].row_index
        records = _iterate_records(chain(first_lines, file), delimiter, header_index, path)
        return build_sheet(records, header_index, request, str(path), delimiter)


def _create_reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> "Reader":
    """Return a CSV reader that ignores spaces after each delimiter."""
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _iterate_records(
    lines: Iterable[str], delimiter: str, header_index: int, path: Path
) -> Iterator[list[str]]:
    """Yield the header, then each record padded or trimmed to the header's width.

    Raise `InputError` for an unclosed quotation mark, extra cells, or a row that is ambiguously
    short.
    """
    record_lines: list[str] = []

    def track_lines() -> Iterator[str]:
        """Yield the lines, and collect those of the current record in `record_lines`."""
        # The extra line makes the last record span two lines if the file ends inside quotes.
        for line in chain(lines, ["\n"]):
            record_lines.append(line)
            yield line

    reader = _create_reader(track_lines(), delimiter)
    yield (names := next(islice(reader, header_index, None)))
    record_lines.clear()
    width = len(names)
    named_width = max(index for index, name in enumerate(names, start=1) if name.strip())
    short_rows: list[tuple[int, int]] = []  # each short row's number and length
    has_trailing_blanks = False
    for row, record in enumerate(reader, start=header_index + 2):
        if len(record_lines) > 1 and _has_unclosed_quote(record_lines, delimiter, width):
            raise InputError(
                f"{path}, row {row}: a quotation mark is left open. Close it, or remove it."
            )
        record_lines.clear()
        if len(record) != width:
            if "".join(record[width:]).strip():
                raise InputError(
                    f"{path}, row {row}: it has {len(record)} cells, and the header {width}. Put "
                    f"quotation marks around a cell that contains {delimiter!r}, and give every "
                    "column a name."
                )
            if 1 < len(record) < named_width and any(record):  # a single cell is a footnote
                short_rows.append((row, len(record)))
            record = (record + [""] * width)[:width]
        elif not has_trailing_blanks and not record[named_width - 1]:
            has_trailing_blanks = any(record)
        yield record
    # Some programs omit all trailing empty cells. Otherwise any cell could be the omitted one.
    if len(short_rows) > 1 and not has_trailing_blanks:
        min_length = min(length for _, length in short_rows[:-1])
        short_rows = (
            short_rows[-1:]
            if short_rows[-1][0] == row - 1 and short_rows[-1][1] < min_length
            else []
        )
    for row_number, length in short_rows:
        remedy = (
            "The file may be cut off: copy it again, or fill" if row_number == row - 1 else "Fill"
        )
        raise InputError(
            f"{path}, row {row_number}: it has {length} cells, and the header {named_width}. "
            f"{remedy} the row, with a {delimiter!r} for each empty cell."
        )


def _has_unclosed_quote(lines: list[str], delimiter: str, width: int) -> bool:
    """Return whether a multi-line record comes from a stray quote, not a quoted line break."""
    try:
        list(_create_reader(lines, delimiter, strict=True))
    except csv.Error:
        return True
    return width > 1 and all(line.count(delimiter) == width - 1 for line in lines)
