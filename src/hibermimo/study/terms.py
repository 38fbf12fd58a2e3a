"""Split a formula into fixed terms, `offset(x)` terms and lme4's `(1 + x | g)` random terms."""

import re
from dataclasses import dataclass
from functools import cache

from hibermimo.errors import InputError

_OPERATORS = re.compile(r"[-+*/:()|~]")


@dataclass(frozen=True)
class RandomTermSpec:
    """A random term in lme4's notation, for one grouping factor."""

    effects: str  # the formula left of the bar
    factor: str  # `b` for the inner factor of `a/b`
    columns: tuple[str, ...]  # the columns whose values together identify a level
    correlated: bool


@dataclass(frozen=True)
class FormulaParts:
    """A formula's fixed part as text, its offset expressions and its random terms."""

    fixed: str
    offsets: tuple[str, ...]
    random: tuple[RandomTermSpec, ...]


@cache
def split_formula(text: str) -> FormulaParts:
    """Separate the top-level random terms and offsets of a formula from its fixed terms."""
    fixed, offsets, random = [], [], []
    for summand in _split_top_level(text, "+"):
        first, *removed = _split_top_level(summand, "-")
        call = re.fullmatch(r"(offset\s*|)\((.*)\)", first, re.DOTALL)
        sides = _split_top_level(call[2], "|") if call else []
        if not call or not _is_balanced(call[2]) or (len(sides) == 1 and not call[1]):
            fixed.append(summand)
            continue
        if call[1]:
            offsets.append(call[2].strip())
        else:
            random += _parse_random_terms(first, sides)
        fixed += [f"-{term}" for term in removed]
    if not offsets and not random:
        return FormulaParts(text, (), ())
    return FormulaParts(
        " + ".join(fixed).replace("+ -", "- ") or "1", tuple(offsets), tuple(random)
    )


def _parse_random_terms(text: str, sides: list[str]) -> list[RandomTermSpec]:
    """Parse the random term `text`, already split at its bars. `a/b` expands to `a` and `a:b`."""
    parts = [_split_top_level(part, ":") for part in _split_top_level(sides[-1], "/")]
    names = [name for part in parts for name in part]
    has_valid_bars = len(sides) == 2 or (len(sides) == 3 and not sides[1])
    if not (has_valid_bars and sides[0] and all(names)) or any(
        map(_OPERATORS.search, map(_mask_quoted_names, names))
    ):
        raise InputError(
            f"the random term {text!r} cannot be read. "
            "Write one such as (1 | g), (1 + x | g), (1 + x || g), (1 | a/b) or (1 | a:b)."
        )
    terms: list[RandomTermSpec] = []
    columns: tuple[str, ...] = ()
    for part in parts:
        part_columns = tuple(name.strip("`") for name in part)
        columns += part_columns
        terms.append(RandomTermSpec(sides[0], ":".join(part_columns), columns, len(sides) == 2))
    if len(set(columns)) < len(columns):
        raise InputError(f"the random term {text!r} names a column twice. Remove one.")
    return terms


def _mask_quoted_names(text: str) -> str:
    """Replace each backtick-quoted name by as many x's, so that its punctuation is ignored."""
    return re.sub(r"`[^`]*`", lambda match: "x" * len(match[0]), text)


def _is_balanced(text: str) -> bool:
    """Return whether the parentheses outside backticks are balanced."""
    depth = 0
    for character in _mask_quoted_names(text):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            return False
    return depth == 0


def _split_top_level(text: str, separator: str) -> list[str]:
    """Split `text` at each `separator` that is outside all parentheses and backticks."""
    parts, start, depth = [], 0, 0
    for index, character in enumerate(_mask_quoted_names(text)):
        depth += (character == "(") - (character == ")")
        if character == separator and depth == 0:
            parts.append(text[start:index].strip())
            start = index + 1
    return [*parts, text[start:].strip()]
