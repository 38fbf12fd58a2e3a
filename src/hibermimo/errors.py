"""Exceptions that are shown to the user without a traceback, and helpers for their messages."""

import errno
import os
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class InputError(ValueError):
    """The study file or a table is invalid. The message gives the location and the remedy."""


class ToolError(RuntimeError):
    """An external program (CmdStan, the compiler, Quarto) is missing or failed."""


DISK_FULL_MESSAGE = "the disk is full. Free some space, and run the same command again."


def is_disk_full(error: object) -> bool:
    """Return whether an exception or a program's output reports ENOSPC or EDQUOT.

    The message is searched because libraries wrap the original `OSError`.
    """
    return any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))


def join_truncated(items: Sequence[str], max_count: int) -> str:
    """Join the first `max_count` items with commas, and append "and N more" for the others."""
    suffix = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return ", ".join(items[:max_count]) + suffix


def format_values(values: Iterable[object], max_count: int = 8) -> str:
    """Return the first `max_count` values, quoted and comma-separated, and the count of others."""
    return join_truncated([repr(str(value)) for value in values], max_count)


def format_suggestion(unknown_name: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `choices`, or lists them if none is close."""
    by_casefold = {name.casefold(): name for name in choices}
    matches = get_close_matches(unknown_name.casefold(), by_casefold, n=1)
    if matches:
        return f"Did you mean {by_casefold[matches[0]]!r}?"
    return f"The choices are {format_values(by_casefold.values(), max_count=20)}."
