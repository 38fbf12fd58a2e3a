"""Format a data frame as a Markdown table whose numbers align on their decimal points."""

import re
from collections.abc import Mapping

import pandas as pd

from hibermimo.report.text import escape_markdown, format_number

_NUMERIC = re.compile(r"[−+<>]? ?(\d|∞)[\d.,e−+%∞()/*†‡§ ]*((to|of) [\d.,e−+%∞)*†‡§ ]+)?")
_INTEGER_PART = re.compile(r"[−+<>]?[\d,∞]*")
# Spaces as wide as a digit and a comma. As entities, they survive the trimming of a cell.
_DIGIT_SPACE, _COMMA_SPACE = "&#8199;", "&#8200;"
# Marker prefixes, since a data frame preserves a string's characters but not its class.
_HEADING_MARKER, _INDENT_MARKER = "\u2002", "\u2003"


def mark_heading_cell(text: str) -> str:
    """Mark `text` as a heading, which spans the table if the rest of its row is empty."""
    return _HEADING_MARKER + text


def indent_cell(text: str) -> str:
    """Mark `text` as an indented cell."""
    return _INDENT_MARKER + text


def format_pipe_table(frame: pd.DataFrame, formats: Mapping[str, str]) -> str:
    """Return `frame` as an escaped pipe table. `formats` has format specs by column name."""
    columns = []
    for index, (name, values) in enumerate(frame.items()):
        cells = [_format_value(value, formats.get(str(name), "")) for value in values.tolist()]
        is_numeric = (
            sum(bool(_NUMERIC.fullmatch(cell)) for cell in cells) > sum(map(bool, cells)) / 2
        )
        rule, printed = (
            _align_numbers(cells)
            if index and is_numeric
            else (":--", map(_format_text_cell, cells))
        )
        columns.append([escape_markdown(name), rule, *printed])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def _format_text_cell(cell: str) -> str:
    """Escape a text cell, and apply its heading or indent marker."""
    if cell.startswith(_HEADING_MARKER):
        return f"*{escape_markdown(cell)}*"
    return ("&#8195;" if cell.startswith(_INDENT_MARKER) else "") + escape_markdown(cell)


def _align_numbers(cells: list[str]) -> tuple[str, list[str]]:
    """Return a numeric column's alignment rule and its escaped cells.

    The column is right-aligned if that aligns the decimal points, else padded and left-aligned.
    """
    integer_parts = [match[0] if (match := _INTEGER_PART.match(cell)) else "" for cell in cells]
    unbroken = [escape_markdown(cell).replace(" ", "\u00a0") for cell in cells]
    if (
        len(
            {
                len(cell) - len(integer_part)
                for cell, integer_part in zip(cells, integer_parts, strict=True)
                if cell
            }
        )
        < 2
    ):
        return "--:", unbroken
    commas = [integer_part.count(",") for integer_part in integer_parts]
    digits = [
        len(integer_part) - comma_count
        for integer_part, comma_count in zip(integer_parts, commas, strict=True)
    ]
    return ":--", [
        _DIGIT_SPACE * (max(digits) - digit_count)
        + _COMMA_SPACE * (max(commas) - commas_in_cell)
        + text
        if digit_count
        else escape_markdown(cell)
        for cell, text, digit_count, commas_in_cell in zip(
            cells, unbroken, digits, commas, strict=True
        )
    ]


def _format_value(value: object, format_spec: str) -> str:
    """Return a value as unescaped text: "" if missing, and yes or no for a boolean."""
    if value is None or value is pd.NA:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return format_number(value, format_spec)
    return value if isinstance(value, str) else str(value)
