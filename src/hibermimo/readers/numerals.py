"""Parse numbers from text. Only a value such as 1,200 or 1.200 is ambiguous."""

import re

import numpy as np
import pandas as pd

from hibermimo.arrays import Bools, Floats
from hibermimo.errors import format_values
from hibermimo.readers.labels import format_label

MISSING_CODE_PATTERN = r"-[1-9]|-?(?:9+[6-9]|77+|88+)(?:\.9+)?"  # survey codes for "no answer"
_OTHER_MARK = {".": ",", ",": "."}
# Each unambiguous value determines the decimal mark of at most this many ambiguous ones.
_MAX_AMBIGUOUS_PER_EVIDENCE = 3


def parse_numbers(mark: str, text: pd.Series) -> Floats:
    """Parse each string with the decimal mark `mark`. Return NaN for one that is not a number."""
    separator = f"[{_OTHER_MARK[mark]} '’]"
    integer_part = f"(?:[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+|[0-9]+)"
    digits = f"(?:{integer_part}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    numerals = text.where(text.str.fullmatch(f"[-+−]?(?:{digits}|(?i:inf|infinity))"))
    normalised = numerals.str.replace(separator, "", regex=True).str.replace(",", ".")
    return np.asarray(normalised.str.replace("−", "-").astype("float64[pyarrow]").astype(float))


def infer_decimal_mark(
    text: pd.Series, is_ambiguous: Bools, evidence: dict[str, Bools], default_mark: str | None
) -> str | None:
    """Infer a column's decimal mark from its distinct values `text`, or return None if unclear.

    `is_ambiguous` flags the values that parse differently under the two marks, and `evidence[mark]`
    those that parse under `mark` alone. One typo, such as 1,20 for 1,200, must not turn a column of
    thousands into decimals.
    """
    marks = [mark for mark, mask in evidence.items() if mask.any()]
    mark = marks[0] if marks else default_mark
    if len(marks) > 1 or mark is None:
        return None
    evidence_count = int(evidence[mark].sum())
    if text[evidence[mark]].str.contains("[.,].*[.,]").any():
        return mark
    if not text[is_ambiguous].str.contains(mark, regex=False).all():
        return mark if evidence_count * _MAX_AMBIGUOUS_PER_EVIDENCE >= is_ambiguous.sum() else None
    if text.str.fullmatch("[-−]?[1-9][0-9]{2}").sum() >= max(evidence_count, 1):
        return None  # 950 beside 1.200
    if not marks and text[is_ambiguous].str.endswith("0").all():
        return None  # round thousands
    # A program writes either the same number of decimals throughout, or no final zeros.
    has_fixed_decimals = text.str.contains(f"[{mark}][0-9]{{3}}$").all()
    has_no_trailing_zeros = not text[is_ambiguous].str.endswith("0").any()
    return (
        mark
        if has_fixed_decimals
        or has_no_trailing_zeros
        or evidence_count * _MAX_AMBIGUOUS_PER_EVIDENCE >= is_ambiguous.sum()
        else None
    )


def describe_missing_codes(values: Floats) -> str:
    """Return a warning if outliers such as -99 look like missing-value codes, or else ""."""
    distinct = np.unique(values[~np.isnan(values)])
    extremes = np.union1d(distinct[:4], distinct[-4:])
    codes = np.array(
        [value for value in extremes if re.fullmatch(MISSING_CODE_PATTERN, format_label(value))]
    )
    regular_values = np.setdiff1d(distinct, codes)
    is_rating = len(distinct) > 3 and np.array_equal(distinct, -distinct[::-1])  # such as -2 to 2
    if len(regular_values) < 2 or (is_rating and np.ptp(distinct) == len(distinct) - 1):
        return ""
    # A distance of ten mean spacings is unlikely by chance. If the regular values are non-negative,
    # as counts are, every negative code is an outlier.
    margin = np.ptp(regular_values) * np.clip(10 / len(regular_values), 0.1, 1)
    outliers = codes[
        (codes > regular_values[-1] + margin)
        | (codes < (0 if regular_values[0] >= 0 else regular_values[0] - margin))
    ]
    if not len(outliers):
        return ""
    row_count = np.isin(values, outliers).sum()
    return (
        f"{format_values(map(format_label, outliers))} in "
        f"{row_count:,} row(s) may be a code for a missing "
        f"value, since the others run from {regular_values[0]:g} to {regular_values[-1]:g}. "
        "It is used as a number: blank those cells if it is a code."
    )
