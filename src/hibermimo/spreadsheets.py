"""CSV input and output of result tables, with text escaped against formula injection."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from hibermimo.files import write_text

# A spreadsheet evaluates a cell that starts with one of these characters, unless it is a plain
# number. A leading apostrophe is escaped too, so that escaping is reversible.
_NEEDS_ESCAPE = re.compile(r"(?![+-]?\d+(?:\.\d+)?(?:e[+-]?\d+)?$)['=+\-@\t\r]")


def _escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    return f"'{text}" if _NEEDS_ESCAPE.match(text) else text


def format_csv(frame: pd.DataFrame) -> str:
    """Return `frame` as CSV with escaped text, 10 significant digits and no index."""
    escaped = frame.copy(deep=False)
    for name in frame.select_dtypes(include=["object", "str", "category"]) if len(frame) else []:
        strings = frame[name].astype("str")
        if any(map(_NEEDS_ESCAPE.match, strings.dropna().unique())):
            strings = strings.map(_escape_formula, na_action="ignore")
        escaped[name] = strings
    header = [_escape_formula(str(name)) for name in frame.columns]
    return escaped.to_csv(index=False, header=header, float_format="%.10g", lineterminator="\n")


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    """Write `frame` atomically, in the form that `format_csv` gives."""
    write_text(path, format_csv(frame))


def read_csv(path: Path, text_columns: Iterable[str]) -> pd.DataFrame:
    """Invert `write_csv`. The `text_columns` are read as strings, with "" for an empty cell."""
    names = list(text_columns)
    converters = dict.fromkeys(map(_escape_formula, names), str)
    frame = pd.read_csv(path, converters=converters, keep_default_na=False, na_values=[""])
    frame = frame.rename(columns=lambda name: name.removeprefix("'"))
    for name in names:
        frame[name] = frame[name].astype("str").fillna("").str.removeprefix("'")
    return frame
