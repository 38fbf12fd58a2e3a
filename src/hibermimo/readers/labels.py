"""Normalise, sort and match the labels of levels and groups."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from hibermimo.arrays import Ints

# Zero-width space, soft hyphen, byte-order mark (in concatenated files) and DOS end-of-file mark.
_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\u200b\u00ad\ufeff\x1a"))
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]{1,2})?")
# Matches 7.0 and R's 1e+05, but not 1.000 (possibly a thousand) or 1E5 (possibly a name).
_INTEGER_AS_FLOAT = re.compile(r"-?(?:0|[1-9][0-9]*)(?:[.,]00?|(?:[.,][0-9]+)?[eE]\+[0-9]{1,2})")


def normalise_text(text: str) -> str:
    """Return `text` in NFC form, without invisible characters and with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE_CHARACTERS)).split())


def normalise_name(text: str) -> str:
    """Return the case- and whitespace-insensitive form in which names are compared."""
    return unicodedata.normalize("NFKC", normalise_text(text)).casefold()


def format_label(value: object) -> str:
    """Return a cell value as text. A float round-trips exactly, and 7.0 becomes `7`."""
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def normalise_integer_label(text: str) -> str:
    """Rewrite an integer such as `7.0` or `1e+05` as plain digits; leave other text unchanged."""
    if not _INTEGER_AS_FLOAT.fullmatch(text):
        return text
    number = Decimal(text.replace(",", "."))
    return str(int(number)) if number == int(number) else text


def compute_label_key(text: str) -> Decimal | str:
    """Return a key that is equal for equivalent labels: `007` and `7`, or `Yes` and `yes.`."""
    # Decimal, because a float would round a long identifier.
    return (
        Decimal(text) if _NUMBER.fullmatch(text) else normalise_name(text).removesuffix(".") or text
    )


def sort_labels(labels: Iterable[str]) -> list[str]:
    """Return the distinct labels, sorted numerically if all are numbers, else alphabetically."""
    ordered = sorted(set(labels), key=lambda label: (label.casefold(), label))
    return sorted(ordered, key=Decimal) if all(map(_NUMBER.fullmatch, ordered)) else ordered


def match_labels(labels: Iterable[str], levels: Sequence[str]) -> Ints:
    """Return each label's index in `levels`, or -1 if it has no unambiguous match.

    An exact match takes precedence; otherwise `Yes` matches `yes`, and `7` matches `007`.
    """
    index_by_level, labels = {level: index for index, level in enumerate(levels)}, list(labels)
    index_by_key: dict[Decimal | str, int] = {}
    for level, index in index_by_level.items() if set(labels) - index_by_level.keys() else ():
        key = compute_label_key(level)
        index_by_key[key] = -1 if key in index_by_key else index
    indices = [
        index_by_level[label]
        if label in index_by_level
        else index_by_key.get(compute_label_key(label), -1)
        for label in labels
    ]
    return np.array(indices, dtype=np.int64)


def encode_levels(column: pd.Series, levels: Sequence[str]) -> Ints:
    """Return each row's index in `levels`, or -1 for a missing or unmatched value."""
    codes, distinct = pd.factorize(column)
    return np.append(match_labels(map(format_label, distinct.tolist()), levels), -1)[codes]


def get_levels(column: pd.Series) -> list[str]:
    """Return the labels that occur in a typed column, in category or numeric order."""
    return list(map(format_label, pd.factorize(column, sort=True)[1].tolist()))


def build_categorical(codes: Ints, levels: Sequence[str], index: pd.Index) -> pd.Series:
    """Return a categorical series from indices into `levels`, where -1 is a missing value."""
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(list(levels), dtype="str")), index)
