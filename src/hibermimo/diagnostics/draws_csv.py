"""Draws in CSV files: CmdStan's, with a chain in each, or a table with `chain` and `draw`."""

import csv
import gzip
import math
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.errors import InputError

# Ours, then those of R's posterior package and of cmdstanpy; a third name is a column to ignore.
_INDEX_COLUMNS = (("chain", "draw"), (".chain", ".draw", ".iteration"), ("chain__", "draw__"))
_SETTING_PATTERN = re.compile(r"#\s*(\w+) = (\S+)")
_STAN_ELEMENT_PATTERN = re.compile(r"(.+?)\.(\d+(?:\.\d+)*)")


@dataclass(frozen=True)
class DrawRows:
    """A file's draws, in the order of its rows."""

    names: list[str]
    values: Floats  # (row, parameter)
    row_numbers: Ints  # lines of the file, from 1, as an editor or a spreadsheet shows them
    index: Floats | None  # each row's chain and draw; None if the file is one chain


@dataclass(frozen=True)
class _CsvText:
    """A CSV file's header, and its other lines by their numbers from 1."""

    path: Path
    header: list[str]
    rows: dict[int, str]
    comments: dict[int, str]


def read_csv_draws(path: Path) -> DrawRows:
    """Read a CmdStan chain or a table with `chain` and `draw`, depending on the header."""
    text = _read_text(path)
    for index_columns in _INDEX_COLUMNS:
        if set(index_columns[:2]) <= set(text.header):
            return _parse_indexed_table(text, index_columns)
    if "lp__" in text.header:
        return _parse_cmdstan_chain(text)
    missing_columns = " or ".join(
        repr(name) for name in _INDEX_COLUMNS[0] if name not in text.header
    )
    raise InputError(
        f"{path} has no column {missing_columns}, and is not CmdStan's output (no column 'lp__'). "
        "Give a comma-separated table with 'chain', 'draw' and a column for each parameter."
    )


def _parse_indexed_table(text: _CsvText, index_columns: tuple[str, ...]) -> DrawRows:
    """Parse a table whose first two `index_columns` give each row's chain and draw."""
    names = [name for name in text.header if _is_parameter(name) and name not in index_columns]
    columns = [*index_columns[:2], *names]
    values = _parse_columns(text, columns)
    row_numbers = np.array(list(text.rows))
    is_invalid = np.isnan(values)
    is_invalid[:, :2] |= np.isinf(values[:, :2])
    if is_invalid.any():
        row, column = np.argwhere(is_invalid)[0]
        raise _build_cell_error(
            text.path, row_numbers[row], columns[column], str(values[row, column])
        )
    return DrawRows(names, values[:, 2:], row_numbers, values[:, :2])


def _parse_cmdstan_chain(text: _CsvText) -> DrawRows:
    """Parse CmdStan's output of one chain, without the warm-up. Raise if it is truncated."""
    matches = filter(None, map(_SETTING_PATTERN.match, text.comments.values()))
    settings = {match[1]: match[2] for match in matches}
    if settings.get("method", "sample") != "sample":
        raise InputError(
            f"{text.path} comes from CmdStan's method {settings['method']!r}, which runs no "
            "Markov chain. Give the output of the method 'sample'."
        )
    # Stan writes nan and inf for a generated quantity, so they pass, and get no diagnostics.
    columns = [name for name in text.header if _is_parameter(name)]
    values = _parse_columns(text, columns)
    row_numbers = np.array(list(text.rows))
    warmup_count = _count_warmup_rows(text, settings)
    draw_count = len(row_numbers[warmup_count:])
    expected_count = _count_saved_iterations(settings, "num_samples")
    last_row = row_numbers[-1]
    if draw_count < expected_count or not text.rows[last_row].endswith("\n"):
        expectation = (
            f", of the {expected_count} that its header declares" if expected_count else ""
        )
        raise InputError(
            f"{text.path} is truncated at row {last_row}, with {draw_count} draws after warm-up"
            f"{expectation}. Let the chain finish, or copy the file again."
        )
    return DrawRows(
        list(map(_to_bracket_notation, columns)),
        values[warmup_count:],
        row_numbers[warmup_count:],
        None,
    )


def _count_warmup_rows(text: _CsvText, settings: dict[str, str]) -> int:
    """Return the number of leading rows that are saved warm-up iterations."""
    for end, comment in text.comments.items():
        if comment.startswith("# Adaptation terminated"):
            return sum(row_number < end for row_number in text.rows)
    # Without adaptation nothing marks the end of warm-up; the fixed sampler has none.
    if settings.get("save_warmup") in ("1", "true") and settings.get("algorithm") != "fixed_param":
        return _count_saved_iterations(settings, "num_warmup")
    return 0


def _count_saved_iterations(settings: dict[str, str], key: str) -> int:
    """Return the iteration count `settings[key]` after thinning, or 0 if it is not a number."""
    iterations, thin = settings.get(key, "0"), settings.get("thin", "1")
    if not (iterations.isdecimal() and thin.isdecimal()):
        return 0
    return math.ceil(int(iterations) / max(int(thin), 1))


def _is_parameter(column: str) -> bool:
    """Return False for the sampler's statistics and for the unnamed row labels of R and pandas."""
    return column == "lp__" or not (column == "" or column.endswith("__"))


def _to_bracket_notation(column: str) -> str:
    """Convert `beta.1.2` to `beta[1,2]`."""
    element = _STAN_ELEMENT_PATTERN.fullmatch(column)
    return f"{element[1]}[{element[2].replace('.', ',')}]" if element else column


def _read_text(path: Path) -> _CsvText:
    """Read a plain or gzipped CSV file, and validate its header."""
    rows, comments = {}, {}
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for row_number, line in enumerate(file, start=1):
                if line.startswith("#"):
                    comments[row_number] = line
                elif not line.isspace():
                    rows[row_number] = line
    except UnicodeDecodeError:
        raise InputError(f"{path} is neither UTF-8 text nor netCDF. Save it as CSV.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read ({error}). Copy the file again.") from None
    if len(rows) < 2:
        raise InputError(f"{path} holds no draws. It needs a header, then a row for each draw.")

    header_row = min(rows)
    header = _split_cells(path, header_row, rows.pop(header_row))
    if "" in header[1:]:
        raise InputError(
            f"{path}, row {header_row}: column {header.index('', 1) + 1} has no name. "
            "Name it or remove it."
        )
    name, count = Counter(header).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{path}, row {header_row}: {count} columns are named {name!r}. "
            "Give each its own name, in quotes if it has a comma."
        )
    return _CsvText(path, header, rows, comments)


def _parse_columns(text: _CsvText, columns: list[str]) -> Floats:
    """Return the numbers in `columns`, shaped (row, column)."""
    header_indices = {name: index for index, name in enumerate(text.header)}
    column_indices = [header_indices[name] for name in columns]
    if all(line.count(",") == len(text.header) - 1 for line in text.rows.values()):
        lines = list(text.rows.values())
        try:
            values = np.loadtxt(
                lines, delimiter=",", quotechar='"', comments=None, usecols=column_indices, ndmin=2
            )
        except ValueError:
            pass  # parsing row by row, below, reports the invalid cell
        else:
            if len(values) == len(lines):
                return values
    return np.array([_parse_row(text, row_number, column_indices) for row_number in text.rows])


def _parse_row(text: _CsvText, row_number: int, column_indices: list[int]) -> Floats:
    """Return one row's numbers at `column_indices`, or raise an error that names the cell."""
    cells = _split_cells(text.path, row_number, text.rows[row_number])
    if len(cells) != len(text.header):
        is_truncated = len(cells) < len(text.header) and row_number == max(text.rows)
        remedy = (
            f"The file is truncated at column {text.header[len(cells) - 1]!r}: "
            "let the chain finish, or copy the file again."
            if is_truncated
            else "Give every row one cell for each column, and quote names that have a comma."
        )
        raise InputError(
            f"{text.path}, row {row_number}: {len(cells)} cells, but the header has "
            f"{len(text.header)}. {remedy}"
        )
    values = np.empty(len(column_indices))
    for index, column in enumerate(column_indices):
        try:
            values[index] = float(cells[column])
        except ValueError:
            raise _build_cell_error(
                text.path, row_number, text.header[column], cells[column]
            ) from None
    return values


def _split_cells(path: Path, row_number: int, line: str) -> list[str]:
    """Return the stripped cells of one line."""
    try:
        return [cell.strip() for cell in next(csv.reader([line], skipinitialspace=True))]
    except csv.Error as error:
        raise InputError(
            f"{path}, row {row_number} is not CSV ({error}). Save it as CSV."
        ) from None


def _build_cell_error(path: Path, row: int, column: str, cell: str) -> InputError:
    """Return the error for a `cell` that is blank or not a number."""
    problem = f"{cell!r} is not a number" if cell else "the cell is blank"
    return InputError(
        f"{path}, row {row}, column {column!r}: {problem}. Enter a number or remove the column."
    )
