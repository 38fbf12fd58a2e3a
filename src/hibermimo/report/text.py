"""Escape text for Markdown, and format numbers and lists for the paper."""

import math
import re
from collections.abc import Iterable
from numbers import Integral, Real
from string import Formatter
from typing import Any

from hibermimo.study.label_formatter import MINUS, capitalise_first, collapse_whitespace

P_VALUE_FORMAT = "p-value"  # a `spec` of `format_number`
_MIN_P_VALUE = 0.001
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


class Markup(str):
    """A string that is already Markdown, and so is not escaped again."""

    __slots__ = ()


def escape_markdown(text: object) -> Markup:
    """Escape `text` so that Markdown prints it verbatim on one line. `Markup` is unchanged."""
    if isinstance(text, Markup):
        return text
    line = _PUNCTUATION.sub(r"\\\g<0>", collapse_whitespace(text))
    return Markup(
        (" " if str(text).startswith(" ") else "") + line + (" " if str(text).endswith(" ") else "")
    )


def format_sentence_start(text: object) -> Markup:
    """Escape `text`, and capitalise it for the start of a sentence."""
    return Markup(capitalise_first(escape_markdown(text)))


def format_number(value: Any, spec: str = "") -> str:
    """Format by `spec`, or by default with two decimals and at least two significant digits.

    Values from 100 get one decimal, and from 10,000 none. Magnitudes outside [1e-4, 1e9) use
    exponent notation. None and NaN give "". `P_VALUE_FORMAT` gives three decimals, or `<0.001`.
    """
    if value is None or math.isnan(value):
        return ""
    if spec == P_VALUE_FORMAT:
        return f"<{_MIN_P_VALUE}" if value < _MIN_P_VALUE else f"{value:.3f}"
    magnitude = abs(value)
    if math.isinf(magnitude):
        return "∞" if value > 0 else f"{MINUS}∞"
    if spec:
        text = format(value, spec)
    elif isinstance(value, Integral) or magnitude == 0 or 1e4 <= magnitude < 1e9:
        text = f"{value:,.0f}"
    elif not 1e-4 <= magnitude < 1e9:
        text = f"{value:.1e}"
    else:
        decimals = 1 if magnitude >= 100 else max(2, 1 - math.floor(math.log10(magnitude)))
        text = f"{value:,.{decimals}f}"
    return re.sub(r"^-(?=[0.]*%?$)", "", text).replace("-", MINUS)


def format_p_clause(p_value: float) -> str:
    """Return `p = 0.032` or `p < 0.001`, for a sentence."""
    text = format_number(p_value, P_VALUE_FORMAT)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def format_interval(lower: float, upper: float, spec: str = "") -> str:
    """Return `lower to upper`, or "" if either limit is NaN."""
    if math.isnan(lower) or math.isnan(upper):
        return ""
    return f"{format_number(lower, spec)} to {format_number(upper, spec)}"


def format_estimate(row: Any, spec: str = "", separator: str = " to ") -> str:
    """Return `1.2 (0.9 to 1.6)` from a row with the keys estimate, lower and upper."""
    limits = format_interval(row["lower"], row["upper"], spec).replace(" to ", separator)
    return format_number(row["estimate"], spec) + (f" ({limits})" if limits else "")


def format_model_name(model: object) -> Markup:
    """Return a model's name in italics, since it may be an ordinary word."""
    return Markup(f"*{escape_markdown(model)}*")


def format_count(count: float, noun: str, plural: str = "") -> str:
    """Return `count` with `noun`, or unless it is 1, with `plural` (by default `noun` + s)."""
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"


def join_items(items: Iterable[object], max_count: int = 8) -> Markup:
    """Return the escaped items as `a, b and c`, or the first `max_count` and `N others`."""
    parts: list[str] = [escape_markdown(item) for item in items]
    if len(parts) > max_count + 1:
        parts[max_count:] = [f"{len(parts) - max_count:,} others"]
    return Markup(" and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])))


class _EscapingFormatter(Formatter):
    """A formatter that formats numbers for the paper and escapes all other values."""

    def format_field(self, value: Any, format_spec: str) -> str:
        """Format a number by `format_spec`, and escape any other value as Markdown."""
        return (
            format_number(value, format_spec) if isinstance(value, Real) else escape_markdown(value)
        )


def fill_template(template: str, /, **values: object) -> Markup:
    """Fill a trusted Markdown template, formatting numbers and escaping all but `Markup`."""
    return Markup(_EscapingFormatter().format(template, **values) if values else template)
