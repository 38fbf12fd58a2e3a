"""Heuristics by which `hibermimo init` selects predictors and nested ids."""

import math
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from hibermimo.data.levels import merge_spellings
from hibermimo.errors import InputError
from hibermimo.readers.columns import ColumnTypeHint, DistinctValues, convert_columns
from hibermimo.readers.sheet import Sheet
from hibermimo.readers.table import Table
from hibermimo.study.formula import parse_formula

_MAX_PROPOSED_LEVELS = 20
_MAX_MEAN_LABEL_LENGTH = 40
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{4})|\d\d?:\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?, \d{{4}})(?:[ T:].*)?"
)
_FREQUENCY_DESCRIPTION = "a frequency. If it counts identical rows, name it in data.counts"
# Patterns that are matched against a column name after `_split_into_words`.
_IDENTIFIER_NAME = (
    r"\b(hh|case|resp|subj(ect)?|pat(ient)?|pers(on)?|p|u)?id\b"
    r"|\b(child|mother|family|pupil|student|teacher|class|school|site|firm)id\b"
    r"|\b(key|rownames?|unnamed|serial|psu|strat(um|a))\b"
    r"|^(index|phone|cluster|subject|patient|person|household|respondent)$|. (no|nr|number)$"
)
_WEIGHT_NAME = r"weights?\b|wg?t\b|wght|^p?w$|\bipt?w\b"
_FREQUENCY_NAME = r"\bfreq|^(n|counts?|cases|trials|total)$"
_CODE_NAME = r"\b(code|zip|postcode)\b"
# Limits on encoded columns: a first run should be fast, and have several of the rarer outcome for
# each coefficient.
_MIN_COLUMN_BUDGET, _MAX_COLUMN_BUDGET = 10, 30
_EVENTS_PER_COLUMN = 3
_MIN_COMPLETE_FRACTION = 0.7
# A third level needs at least this many ids, and fewer than this many ids per row.
_MIN_ID_COUNT, _MAX_IDS_PER_ROW = 8, 0.9


class _UnsuitableColumnError(Exception):
    """A column cannot be proposed. The message is a predicate, such as `is constant`."""


def select_predictors(
    sheet: Sheet, outcome_rows: Table, outcome: str, guesses: list[str], groups: pd.Series | None
) -> tuple[dict[str, pd.Series], pd.Index]:
    """Return the selected predictors, and the numbers of the rows that are complete in them.

    `outcome_rows` has the encoded outcome. The reason for each exclusion is added to `guesses`.
    """
    candidates: dict[str, pd.Series] = {}
    reasons: dict[str, str] = {}
    for name in (name for name in sheet.cells.columns if name not in outcome_rows):
        try:
            candidates[name] = _read_candidate_predictor(sheet, name)
        except _UnsuitableColumnError as reason:
            reasons[name] = str(reason)

    numeric = [name for name in candidates if candidates[name].dtype == float]
    if len(numeric) == 1 and _is_contingency_count(numeric[0], candidates, outcome_rows):
        del candidates[numeric[0]]
        reasons[numeric[0]] = f"looks like {_FREQUENCY_DESCRIPTION}"

    complete_rows, selected = outcome_rows.cells.index, {}
    column_budget = min(
        _MAX_COLUMN_BUDGET,
        max(_MIN_COLUMN_BUDGET, outcome_rows[outcome].value_counts().min() // _EVENTS_PER_COLUMN),
    )
    group_column_budget = 0 if groups is None else groups.nunique() - 2
    # Columns with the fewest missing values go first, since each one drops a row from every model.
    for name in sorted(candidates, key=lambda name: candidates[name].isna().sum()):
        cells = candidates[name][complete_rows].dropna()
        outcomes = outcome_rows[outcome][cells.index]
        describes_groups = is_group_level(candidates[name], groups)
        width = 1 if name in numeric else candidates[name].nunique() - 1
        if len(cells) < _MIN_COMPLETE_FRACTION * len(outcome_rows) or outcomes.nunique() < 2:
            reasons[name] = "has missing values in too many rows"
        elif cells.nunique() < 2:
            reasons[name] = "is constant"
        elif (cells.nunique() == 2 or name not in numeric) and _is_constant_within(cells, outcomes):
            reasons[name] = "repeats the outcome"
        elif describes_groups and width > group_column_budget:
            reasons[name] = "describes the groups, which are too few to estimate it"
        elif width > column_budget:
            reasons[name] = "would make the first model too large for these rows"
        else:
            selected[name], complete_rows = candidates[name], cells.index
            column_budget -= width
            group_column_budget -= width * describes_groups
    for name in [name for name in selected if selected[name][complete_rows].nunique() < 2]:
        del selected[name]
        reasons[name] = "is constant in the complete rows"
    is_missing = pd.DataFrame(selected, outcome_rows.cells.index).isna()
    complete_rows = is_missing.index[~is_missing.any(axis="columns")]
    guesses += [
        f"Left out {name!r}: it {reasons[name]}." for name in sheet.cells.columns if name in reasons
    ]
    return {name: selected[name] for name in candidates if name in selected}, complete_rows


def _is_contingency_count(name: str, candidates: dict[str, pd.Series], outcome_rows: Table) -> bool:
    """Return whether `name` has integers and the other columns form a full contingency table."""
    others = outcome_rows.cells.assign(
        **{other: column for other, column in candidates.items() if other != name}
    )
    is_crossed = len(others) == math.prod(others.nunique()) and not others.duplicated().any()
    return is_crossed and bool((candidates[name] % 1 == 0).all())


def is_group_level(column: pd.Series, groups: pd.Series | None) -> bool:
    """Return whether `column` is constant within groups, some of which have several rows."""
    if groups is None or groups.is_unique:
        return False
    cells = column[groups.index].dropna()
    return _is_constant_within(groups[cells.index], cells)


def find_nested_term(
    sheet: Sheet, complete_rows: pd.Index, group: str, used_columns: list[str]
) -> str | None:
    """Return `group/inner` or `outer/group` for an unused id column nested with the groups."""
    groups = sheet[group][complete_rows]
    for name in sheet.cells.columns.difference(used_columns, sort=False):
        ids = sheet[name][complete_rows]
        if not _is_identifier(sheet, name):
            continue
        if not _MIN_ID_COUNT <= ids.nunique() < _MAX_IDS_PER_ROW * len(ids):
            continue
        is_inner, is_outer = _is_constant_within(ids, groups), _is_constant_within(groups, ids)
        if is_inner != is_outer:
            with suppress(_UnsuitableColumnError):
                return "/".join(map(format_term, (group, name) if is_inner else (name, group)))
    return None


def _read_candidate_predictor(sheet: Sheet, name: str) -> pd.Series:
    """Return the typed column if it can be a predictor, or raise `_UnsuitableColumnError`."""
    values, name_words = DistinctValues(sheet, name), _split_into_words(name)
    text = values.text[~values.is_missing]
    present_count = np.append(~values.is_missing, False)[values.codes].sum()
    if 2 * present_count <= len(sheet):
        raise _UnsuitableColumnError("is mostly missing")
    if text.str.fullmatch(_DATE).mean() > 0.9:
        raise _UnsuitableColumnError("holds dates or times")
    if text.str.len().mean() > _MAX_MEAN_LABEL_LENGTH:
        raise _UnsuitableColumnError("holds free text")
    if (
        re.search(_IDENTIFIER_NAME, name_words)
        and len(text) > 2
        and not (np.modf(values.parsed_numbers)[0] > 0).any()
    ):
        raise _UnsuitableColumnError("is named like an identifier")
    for role, pattern in (("a weight", _WEIGHT_NAME), (_FREQUENCY_DESCRIPTION, _FREQUENCY_NAME)):
        if (
            re.search(pattern, name_words)
            and (values.parsed_numbers[~values.is_missing] >= 0).all()
        ):
            raise _UnsuitableColumnError(f"is named like {role}")
    type_hint = ColumnTypeHint(
        "category" if re.search(_CODE_NAME, name_words) and text.str.isdigit().all() else "any"
    )
    try:
        table = convert_columns(replace(sheet, notes=[]), {name: type_hint})
        cells = table[name] if table[name].dtype == float else merge_spellings(table, name)[name]
    except InputError as error:
        message = str(error).removeprefix(f"{sheet.source}, ").rstrip(".")
        raise _UnsuitableColumnError(f"cannot be read as it is ({message})") from None
    if cells.dtype == float:
        _check_is_measurement(cells.dropna())
    elif (level_count := cells.nunique()) > min(_MAX_PROPOSED_LEVELS, max(2, present_count / 2)):
        raise _UnsuitableColumnError(
            f"has {level_count:,} different values, like an identifier or free text"
        )
    format_term(name)
    return cells


def _is_identifier(sheet: Sheet, name: str) -> bool:
    """Return whether the column has no missing value, and only integers or short non-date text."""
    values = DistinctValues(sheet, name)
    text = values.text[~values.is_missing]
    if (
        np.append(values.is_missing, True)[values.codes].any()
        or (np.modf(values.parsed_numbers)[0] > 0).any()
    ):
        return False
    is_weight_or_count = re.search(f"{_WEIGHT_NAME}|{_FREQUENCY_NAME}", _split_into_words(name))
    return not (
        is_weight_or_count
        or text.str.fullmatch(_DATE).any()
        or text.str.len().mean() > _MAX_MEAN_LABEL_LENGTH
    )


def _split_into_words(name: str) -> str:
    """Return the words of a camelCase or punctuated name, in lower case and space-separated."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+", spaced)).casefold()


def _check_is_measurement(numbers: pd.Series) -> None:
    """Raise `_UnsuitableColumnError` if the numbers look like weights or identifiers."""
    distinct_count, is_sorted = numbers.nunique(), numbers.is_monotonic_increasing
    if (numbers % 1 != 0).any():
        if numbers.min() > 0 and distinct_count > 2 and abs(numbers.mean() - 1) < 1e-4:
            raise _UnsuitableColumnError("averages 1, like a sampling weight")
        return
    step = np.ptp(numbers) / distinct_count
    if distinct_count == len(numbers) and (step < (10 if is_sorted else 2) or numbers.min() >= 1e8):
        raise _UnsuitableColumnError("numbers the rows")
    # Ages and scores have few rows at their extremes. Numbered units have about equal row counts.
    looks_numbered = numbers.value_counts().nunique() == 1 or is_sorted
    if (
        distinct_count > _MAX_PROPOSED_LEVELS
        and step < 1
        and numbers.min() in (0, 1)
        and looks_numbered
    ):
        raise _UnsuitableColumnError("numbers groups of rows")
    if numbers.abs().max() >= 1e15:
        raise _UnsuitableColumnError("contains numbers as long as an identifier's")


def format_term(name: str) -> str:
    """Return `name` as a formula term, quoted if needed, or raise `_UnsuitableColumnError`."""
    for term in (name, f"`{name}`") if re.fullmatch(r"[A-Za-z]\w*", name) else (f"`{name}`",):
        try:
            if name.casefold() != "intercept" and parse_formula(term).terms == ((f"`{name}`",),):
                return term
        except InputError:
            continue
    raise _UnsuitableColumnError("has a name that a formula cannot contain, and must be renamed")


def _is_constant_within(keys: pd.Series, values: pd.Series) -> bool:
    """Return whether `values` has exactly one distinct value for each value of `keys`."""
    return bool((values.groupby(keys, observed=True).nunique() == 1).all())
