"""Apply SPSS and Stata value labels, which name either levels or points on a numeric scale."""

import pandas as pd

from hibermimo.errors import format_values
from hibermimo.readers.labels import build_categorical, format_label
from hibermimo.readers.numerals import MISSING_CODE_PATTERN
from hibermimo.readers.sheet import Sheet


def apply_value_labels(sheet: Sheet, name: str, kind: str) -> Sheet:
    """Replace the column's codes by their labels, in code order, unless it is a numeric scale.

    It is a scale if `kind` is "number", or if `kind` is "any" and some numeric codes have no label.
    A labelled code outside the scale's range is rejected, since it may mean "missing".
    """
    codes, labels = sheet[name], sheet.value_labels[name]
    distinct_codes = pd.Series(sorted(codes.dropna().unique()), dtype=object)
    unlabelled = distinct_codes[~distinct_codes.isin(labels)]
    may_be_scale = (
        len(unlabelled) and codes.dtype != "category" and not isinstance(unlabelled.iloc[0], str)
    )
    if kind != "number" and not (kind == "any" and may_be_scale):
        text = distinct_codes.map(format_label).astype("str")
        levels = distinct_codes.map(labels).fillna(text).astype("str")
        levels = levels.mask(levels.duplicated(keep=False), levels + " (" + text + ")")
        indices = pd.Index(distinct_codes).get_indexer(pd.Index(codes))
        return sheet.assign_column(name, build_categorical(indices, levels.tolist(), codes.index))

    is_missing_code = distinct_codes.map(format_label).str.fullmatch(
        MISSING_CODE_PATTERN
    ) & distinct_codes.isin(labels)
    scale = pd.to_numeric(
        distinct_codes[~is_missing_code] if kind == "number" else unlabelled, errors="coerce"
    )
    low, high = scale.min(), scale.max()
    if (low - 1 in labels and high + 1 in labels) or kind == "number":
        low, high = low - (low != 0), high + 1  # a scale from 0 does not extend to -1
    for code in pd.to_numeric(distinct_codes, errors="coerce").loc[
        lambda v: (v < low) | (v > high)
    ]:
        sheet.reject_cells(
            codes == code,
            name,
            f"{{}} has the label {labels[code]!r} and may not be a quantity. Declare it missing "
            "in the file, write `I(column)` in the formula if it is a point on the scale, or list "
            "the column under data.categorical.",
        )
    if labelled_points := [
        f"{format_label(code)} = {labels[code]}" for code in distinct_codes if code in labels
    ]:
        sheet.add_note(name, f"read {format_values(labelled_points)} as numbers.")
    return sheet
