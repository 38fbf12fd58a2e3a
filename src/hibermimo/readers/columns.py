"""Infer each column's type from its values and from what the file and the study declare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd

from hibermimo.arrays import Bools, Floats
from hibermimo.errors import format_values
from hibermimo.readers.labels import (
    build_categorical,
    format_label,
    match_labels,
    normalise_integer_label,
    normalise_text,
    sort_labels,
)
from hibermimo.readers.numerals import infer_decimal_mark, parse_numbers
from hibermimo.readers.sheet import ENCODING_REMEDY, REPLACEMENT_CHARACTER, Sheet
from hibermimo.readers.table import Table
from hibermimo.readers.value_labels import apply_value_labels

_MISSING_MARKER = r"|\.[a-z]?|<NA>|#(?:N/A|NULL!|DIV/0!|VALUE!|REF!|NAME\?|NUM!|SPILL!|CALC!|###+)"
_AMBIGUOUS_MISSING_MARKER = r"(?i:NA|N/A|NaN|null)"  # NA is also Namibia
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF|IDR|INR|Rp\.?|Rs\.?)"
_AMOUNT = rf"[-(]?{_CURRENCY} ?-?[0-9][0-9.,' ]*\)?|-?[0-9][0-9.,' ]*(?:%|{_CURRENCY})?"
_NUMBER_WITH_UNIT = r"(?:[^0-9 ]{1,3} )?-?[0-9].*"
_NUMERIC_RANGE = r"[0-9]+ ?(?:\+|or more|(?:-|–|to) ?[0-9]+)|[<>≤≥]=? ?[0-9]+"
_ROUNDED_ID = r"[0-9](?:[.,][0-9]{1,5})?E\+(?:1[1-9]|[2-9][0-9])|.*e\+(?:1[6-9]|[2-9][0-9])"
_MAX_INFERRED_LEVELS = 20
_CATEGORICAL_REMEDY = "or list the column under data.categorical."


@dataclass(frozen=True)
class ColumnTypeHint:
    """The type that a column's use requires. "any" infers it from the file and the values."""

    kind: Literal["any", "number", "category", "id"] = "any"
    known_labels: Sequence[str] = ()  # known labels, which are never read as missing (such as NA)


def convert_columns(sheet: Sheet, type_hints: Mapping[str, ColumnTypeHint]) -> Table:
    """Convert the columns of `type_hints` to floats or categories, skipping absent ones."""
    columns = {}
    for name, type_hint in type_hints.items():
        if name in sheet.value_labels:
            sheet = apply_value_labels(sheet, name, type_hint.kind)
        if name in sheet:
            columns[name] = DistinctValues(sheet, name).to_series(type_hint)
    return Table(pd.DataFrame(columns, sheet.cells.index), sheet.source, sheet.notes)


class DistinctValues:
    """A column factorised into its distinct values, so that each is parsed once.

    `codes` has shape (row,), with -1 for a null. Every other array has shape (distinct value,).
    """

    def __init__(self, sheet: Sheet, name: str) -> None:
        self.sheet, self.name, column = sheet, name, sheet[name]
        self.is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        try:
            self.codes, self.values = pd.factorize(column, sort=self.is_categorical)
        except TypeError, NotImplementedError:  # such as lists
            self.codes, self.values = pd.factorize(column.map(str, na_action="ignore"))
        self.stored_numbers = _extract_stored_numbers(self.values)

    @cached_property
    def text(self) -> pd.Series:
        """The values as normalised strings."""
        # NumPy floats keep their precision, so that a float32 0.1 is not printed as 0.10000000149.
        values = self.values.to_numpy() if self.values.dtype.kind == "f" else self.values
        is_text = isinstance(values.dtype, pd.StringDtype)
        text = pd.Series(values if is_text else list(map(format_label, values)), dtype="str")
        needs_normalising = text.str.contains("[^ -~]|^ | $|  ")
        if not needs_normalising.any():
            return text
        return text.mask(needs_normalising, text[needs_normalising].map(normalise_text))

    @cached_property
    def is_missing(self) -> Bools:
        """Whether each value is a marker of missingness, such as "", ".", #N/A or NA."""
        if not np.isnan(self.stored_numbers).any():
            return np.zeros(len(self.stored_numbers), dtype=bool)
        return self.text.str.fullmatch(f"{_MISSING_MARKER}|{_AMBIGUOUS_MISSING_MARKER}").to_numpy()

    @cached_property
    def numbers_by_mark(self) -> dict[str, Floats]:
        """The values parsed under each decimal mark, with NaN for text and missing values."""
        is_text = np.isnan(self.stored_numbers)
        if not is_text.any():
            return dict.fromkeys(".,", self.stored_numbers)
        return {
            mark: np.where(is_text, parse_numbers(mark, self.text), self.stored_numbers)
            for mark in ".,"
        }

    @cached_property
    def parsed_numbers(self) -> Floats:
        """The larger of each value's two parses, or NaN if it is a number under neither mark."""
        return np.fmax(self.numbers_by_mark["."], self.numbers_by_mark[","])

    def expand_to_rows(self, values: Floats) -> Floats:
        """Map one float for each distinct value to the rows, with NaN for a null."""
        return np.append(values, np.nan)[self.codes]

    def to_series(self, type_hint: ColumnTypeHint) -> pd.Series:
        """Return the column as floats or as a categorical, according to `type_hint`."""
        if self.sheet.delimiter:
            message = f"{{}} contains a byte that is invalid in this encoding. {ENCODING_REMEDY}"
            self._reject_values(self.text.str.contains(REPLACEMENT_CHARACTER), message)
        if type_hint.kind != "number" and not (type_hint.kind == "any" and self._is_numeric()):
            return self._convert_to_categorical(type_hint)
        has_text = np.isnan(self.stored_numbers).any()
        values = self._parse_as_numbers() if has_text else self.stored_numbers
        self._reject_values(
            np.isinf(values), "{} is infinite. Correct the cell, or leave it blank."
        )
        return pd.Series(self.expand_to_rows(values), self.sheet.cells.index)

    def _add_note(self, message: str) -> None:
        self.sheet.add_note(self.name, message)

    def _reject_values(self, is_invalid: Bools | pd.Series, message: str) -> None:
        """Raise `InputError` at the first row whose distinct value is flagged in `is_invalid`."""
        if is_invalid.any():
            self.sheet.reject_cells(np.append(is_invalid, False)[self.codes], self.name, message)

    def _is_numeric(self) -> bool:
        """Infer whether the column is numeric. Zero-padded or text-typed digits are codes."""
        is_number = ~np.isnan(self.parsed_numbers)
        if self.is_categorical:
            if is_number.any():
                self._add_note(
                    "the file declares it categorical. `I(column)` would use its numbers."
                )
            return False
        if not np.isnan(self.stored_numbers).any():
            return True
        is_word = ~is_number & ~self.is_missing
        if is_word.any():
            return self._has_only_stray_words(is_word, is_number)
        digits = self.text[is_number]
        is_text = self.sheet.has_types and bool(np.isnan(self.stored_numbers).all())
        is_padded = self.text.str.match("0[0-9]")
        looks_like_code = is_padded[is_number].any() or (is_text and digits.str.isdigit().all())
        if not looks_like_code or digits.empty:
            return True
        reason = "is stored as text or padded with zeros, as a code is."
        self._reject_values(
            is_number & (len(digits) > _MAX_INFERRED_LEVELS) & (is_padded | is_text),
            f"{{}} {reason} Write `I(column)` in the formula if it is numeric, "
            + _CATEGORICAL_REMEDY,
        )
        self._add_note(f"it {reason} Each value is a level.")
        return False

    def _has_only_stray_words(self, is_word: Bools, is_number: Bools) -> bool:
        """Return whether the non-numeric values are typos in a numeric column, not levels.

        A stray word among numbers never makes the column categorical. Numbers with a currency or a
        unit are rejected.
        """
        row_counts = np.bincount(self.codes[self.codes >= 0], minlength=len(is_word))
        word_row_count, number_row_count = row_counts[is_word].sum(), row_counts[is_number].sum()
        text = self.text[is_word]
        if (
            len(is_word) <= _MAX_INFERRED_LEVELS
            and word_row_count > 1
            and text.str.fullmatch(_NUMERIC_RANGE).all()
        ):
            return False  # such as 0, 1, 2, 3+
        if word_row_count <= number_row_count or is_number.sum() > max(2, len(text)):
            return True
        has_units = (
            len(text) > _MAX_INFERRED_LEVELS and text.str.fullmatch(_NUMBER_WITH_UNIT).mean() > 0.9
        )
        self._reject_values(
            is_word & (has_units or text.str.fullmatch(_AMOUNT).mean() > 0.9),
            "{} looks like an amount, a date or a number with a unit. Save the column as plain "
            f"numbers, {_CATEGORICAL_REMEDY}",
        )
        return False

    def _parse_as_numbers(self) -> Floats:
        """Parse the values with the declared, stored or inferred decimal mark, in that order.

        Record the mark in `sheet.decimals`. Raise `InputError` for a non-number or an ambiguous
        mark.
        """
        sheet, point, comma = self.sheet, self.numbers_by_mark["."], self.numbers_by_mark[","]
        self._reject_values(
            np.isnan(self.parsed_numbers) & ~self.is_missing,
            "{} is not a number. Correct the cell, leave it blank if it is missing, "
            + _CATEGORICAL_REMEDY,
        )
        self._report_missing_markers(self.is_missing)
        evidence = {
            ".": np.isnan(comma) & ~self.is_missing,
            ",": np.isnan(point) & ~self.is_missing,
        }
        is_ambiguous = (point < comma) | (point > comma)
        marks = [mark for mark, mask in evidence.items() if mask.any()]
        mark, stored_mark = sheet.decimal, sheet.decimals.get(self.name)
        if mark:
            message = f"{{}} is not a number if data.decimal is {mark!r}. Correct one of them."
            self._reject_values(np.isnan(self.numbers_by_mark[mark]) & ~self.is_missing, message)
        elif stored_mark and set(marks) <= {stored_mark}:
            mark = stored_mark
        elif is_ambiguous.any():
            is_present, default_mark = ~self.is_missing, "." if sheet.delimiter == "," else None
            mark = infer_decimal_mark(
                self.text[is_present],
                is_ambiguous[is_present],
                {candidate: mask[is_present] for candidate, mask in evidence.items()},
                default_mark,
            )
            self._reject_values(
                is_ambiguous & (mark is None),
                "{} is ambiguous: its separator may mark decimals or thousands. Set data.decimal "
                'to the decimal mark, "." or ",", or save the numbers without thousands '
                "separators.",
            )
        elif len(marks) == 1:
            mark = marks[0]
        if mark is None:
            return self.parsed_numbers
        sheet.decimals[self.name], values = mark, self.numbers_by_mark[mark]
        is_worth_noting = not sheet.decimal and (mark == "," or not marks)
        if is_worth_noting and is_ambiguous.any():
            index = int(is_ambiguous.argmax())
            example = f"{self.text[index]!r} is {format_label(values[index])}"
            self._add_note(f"read as if data.decimal were {mark!r}, so {example}.")
        return values

    def _convert_to_categorical(self, type_hint: ColumnTypeHint) -> pd.Series:
        """Return the column as a categorical, in the file's declared order or else sorted."""
        is_missing = (
            self._find_missing_labels(type_hint) if self.is_missing.any() else self.is_missing
        )
        if type_hint.kind == "id":
            message = (
                "{} has lost digits to rounding, and may match several ids. Store the ids as text."
            )
            self._reject_values(self.text.str.fullmatch(_ROUNDED_ID), message)
        labels = [normalise_integer_label(text) for text in self.text.to_numpy()[~is_missing]]
        levels = list(dict.fromkeys(labels)) if self.is_categorical else sort_labels(labels)
        codes = np.full(len(is_missing) + 1, -1)
        codes[np.flatnonzero(~is_missing)] = match_labels(labels, levels)
        return build_categorical(codes[self.codes], levels, self.sheet.cells.index)

    def _find_missing_labels(self, type_hint: ColumnTypeHint) -> Bools:
        """Return which values of a categorical column are missing, and note the choice for NA."""
        text, is_na_like = self.text, self.text.str.fullmatch(_AMBIGUOUS_MISSING_MARKER).to_numpy()
        # Among words, NA may be a group's name, and a typed format has its own null.
        has_words = (np.isnan(self.parsed_numbers) & ~self.is_missing).any()
        is_missing: Bools = self.is_missing & ~(
            is_na_like & has_words & (type_hint.kind == "id" or self.sheet.has_types)
        )
        if is_missing.any() and type_hint.known_labels:
            is_missing[is_missing] = match_labels(text[is_missing], type_hint.known_labels) < 0
        self._report_missing_markers(is_missing)
        if (is_name := is_na_like & ~is_missing & ~text.isin(type_hint.known_labels)).any():
            self._add_note(f"read {format_values(text[is_name])} as a name, and not as missing.")
        return is_missing

    def _report_missing_markers(self, is_missing: Bools) -> None:
        """Note the non-empty markers that were read as missing."""
        if len(markers := self.text[is_missing & (self.text != "")].unique()):
            self._add_note(f"read {format_values(sorted(markers))} as missing.")


def _extract_stored_numbers(values: pd.Index) -> Floats:
    """Return the values that the file stores as numbers, and NaN for the others."""
    if values.dtype.kind in "iuf":
        return values.to_numpy(dtype=np.float64)
    if isinstance(values.dtype, pd.StringDtype):
        return np.full(len(values), np.nan)
    is_number = [
        isinstance(value, Real | Decimal) and not isinstance(value, bool) for value in values
    ]
    return np.where(is_number, values.to_numpy(dtype=object), np.nan).astype(np.float64)
