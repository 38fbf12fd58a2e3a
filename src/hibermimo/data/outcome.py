"""Validate the outcome, and encode it as a count of successes."""

from hibermimo.data.levels import BINARY_LABEL_PAIRS, match_rows, merge_spellings
from hibermimo.errors import InputError, format_values
from hibermimo.readers.labels import compute_label_key, get_levels
from hibermimo.readers.table import Table
from hibermimo.study.schema import ColumnRoles

_MAX_TRIAL_COUNT = 1_000_000_000


def infer_event(values: list[str]) -> str | None:
    """Return the event if `values` are a conventional pair such as no and yes, else None."""
    by_key = {compute_label_key(value): value for value in values}
    pairs = [list(map(compute_label_key, pair)) for pair in BINARY_LABEL_PAIRS]
    return next((by_key[pair[1]] for pair in pairs if set(pair) == set(by_key)), None)


def require_two_values(rows: Table, name: str) -> list[str]:
    """Return the column's two values, the more frequent first, or raise `InputError`."""
    values: list[str] = rows[name].value_counts().index.tolist()
    rows.reject_cells(
        rows[name].isin(values[2:]),
        name,
        f"{{}} is a third value beside {format_values(values[:2])}. The outcome must be yes or no: "
        "correct the cell, write the events as a list in data.event, or set data.trials if the "
        "column counts successes.",
    )
    if len(values) == 1:
        raise InputError(
            f"{rows.source}, column {name!r}: every row is {values[0]!r}. "
            "The outcome must take two values: check data.outcome and the rows."
        )
    return values


def encode_outcome(rows: Table, columns: ColumnRoles) -> tuple[Table, list[str], list[str]]:
    """Return the rows with a numeric outcome, the event labels and the non-event labels.

    With `columns.trials` the outcome is already a count, and both lists are empty.
    """
    name = columns.outcome
    if columns.trials:
        check_counts(rows, name, columns.trials)
        _check_variation(rows, name, columns.trials)
        return rows, [], []
    rows, events = merge_spellings(rows, name), columns.event
    if not isinstance(events, tuple):  # only a list of events allows more than two values
        values = require_two_values(rows, name)
        if not (event := events or infer_event(values)):
            raise InputError(
                f"{rows.source}, column {name!r}: the event is unclear. "
                f"Set data.event to one of {format_values(get_levels(rows[name]))}."
            )
        events = (event,)
    is_event = match_rows(rows, name, events, "data.event")
    if is_event.all():
        raise InputError(
            f"{rows.source}, column {name!r}: every row is in data.event. Remove a value from "
            "data.event."
        )
    encoded = rows.assign_column(name, is_event.astype(float))
    return encoded, get_levels(rows[name][is_event]), get_levels(rows[name][~is_event])


def check_counts(rows: Table, success_column: str, trial_column: str) -> None:
    """Raise `InputError` unless each row has integer counts with 0 <= successes <= trials."""
    successes, trials = rows.get_numbers(success_column), rows.get_numbers(trial_column)
    rows.reject_cells(
        (trials < 1) | (trials > _MAX_TRIAL_COUNT) | (trials % 1 != 0),
        trial_column,
        f"{{}} is not a whole number of trials from 1 to {_MAX_TRIAL_COUNT:,}. "
        "Correct the cell, or delete the row.",
    )
    rows.reject_cells(
        (successes < 0) | (successes > trials) | (successes % 1 != 0),
        success_column,
        f"{{}} is not a whole number between 0 and {trial_column!r}. Correct the cell.",
    )


def _check_variation(rows: Table, success_column: str, trial_column: str) -> None:
    """Raise `InputError` if all trials are successes or all are failures."""
    if rows.get_numbers(success_column).sum() in (0, rows.get_numbers(trial_column).sum()):
        raise InputError(
            f"{rows.source}, column {success_column!r}: every trial has the same outcome. "
            "Check data.outcome and data.trials."
        )
