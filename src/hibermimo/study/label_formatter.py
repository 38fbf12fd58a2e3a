"""Display names for a study's rows, groups, columns, levels and models."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from hibermimo.study.text import Label, Wording

MINUS = "−"

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]")
_MAX_GLOSSARY_LABEL_LENGTH = 60  # the longest glossary entry that replaces its column's name


def collapse_whitespace(text: object) -> str:
    """Return `text` with control characters and runs of whitespace replaced by single spaces."""
    return " ".join(_UNPRINTABLE.sub(" ", str(text)).split())


def capitalise_first(text: str) -> str:
    """Capitalise the first letter if the first word is all lower case, so that pH stays pH."""
    return text[:1].upper() + text[1:] if text.split(" ")[0].islower() else text


def pluralise_noun(noun: str) -> str:
    """Return the regular English plural of `noun`."""
    if re.search(r"[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


@dataclass(frozen=True)
class LabelFormatter:
    """Formats names for the paper from the author's wording and the data's glossary."""

    wording: Wording = field(default_factory=Wording)
    glossary: Mapping[str, str] = field(default_factory=dict)
    numeric_columns: frozenset[str] = frozenset()  # the columns whose values are numbers
    label_column: str | None = None  # the column whose levels name the components
    group_column: str | None = None  # the group column

    def get_noun(self, kind: str, count: float = 1) -> str:
        """Return the noun for `kind` (row, group or component), plural unless `count` is 1."""
        forms: tuple[str, ...] = getattr(self.wording.nouns, kind)
        return forms[0] if count == 1 else forms[1] if forms[1:] else pluralise_noun(forms[0])

    def get_plural_noun(self, kind: str) -> str:
        """Return the plural noun for `kind` (row, group or component)."""
        return self.get_noun(kind, 2)

    def get_factor_noun(self, name: str, count: float = 1) -> str:
        """Return the noun for the levels of the grouping factor `name`, such as "school"."""
        if name == self.group_column:
            return self.get_noun("group", count)
        nouns = [
            self.get_noun("group")
            if part == self.group_column
            else self.get_label(part).label or part
            for part in name.split(":")
        ]
        noun = "–".join(nouns) + (" pair" if len(nouns) > 1 else "")
        return noun if count == 1 else pluralise_noun(noun)

    def format_count(self, kind: str, count: float) -> str:
        """Return a count with its noun, such as "1,200 pupils"."""
        return f"{count:,.0f} {self.get_noun(kind, count)}"

    @property
    def outcome(self) -> str:
        """The phrase that completes "the probability of"."""
        return self.wording.nouns.outcome or "the outcome"

    def get_label(self, column: str) -> Label:
        """Return the author's label entry for `column`, or an empty one."""
        return self.wording.labels.get(column, Label())

    def format_column(self, name: str) -> str:
        """Return the column's label, or else its glossary entry if short, or else its name."""
        description = self.glossary.get(name, "")
        return (
            self.get_label(name).label
            or description * (len(description) <= _MAX_GLOSSARY_LABEL_LENGTH)
            or name
        )

    def capitalise_label(self, text: str) -> str:
        """Capitalise `text` if it starts with the author's wording, and not a name in the data."""
        labels = [
            phrase
            for label in self.wording.labels.values()
            for phrase in (label.label, *label.levels.values())
        ]
        phrases = filter(
            None, [*labels, *self.glossary.values(), self.get_noun("component"), "all"]
        )
        return (
            capitalise_first(text)
            if any(re.match(rf"{re.escape(phrase)}(?!\w)", text) for phrase in phrases)
            else text
        )

    def format_column_with_unit(self, name: str) -> str:
        """Return the column's capitalised display name, with its unit in parentheses."""
        unit = self.get_label(name).unit
        return self.capitalise_label(self.format_column(name)) + (f" ({unit})" if unit else "")

    def format_level(self, column: str, level: str) -> str:
        """Return the author's label for a level, or the level itself."""
        return self.get_label(column).levels.get(level, level)

    def format_quantity(self, column: str, value: str) -> str:
        """Return a formatted number with the column's unit, such as "3 weeks" or "5%"."""
        unit = self.get_label(column).unit or ""
        if value == "1":
            unit = re.sub(r"^([a-z]{2,}[^su])s$", r"\1", unit)  # 1 week
        return f"{value}{' ' if unit not in ('', '%') else ''}{unit}".replace(
            "-", MINUS, value[0] == "-"
        )

    def format_contrast_values(self, column: str, level: str, reference: str) -> tuple[str, str]:
        """Return the display texts of `level` and `reference`, with enough digits to differ."""
        if column not in self.numeric_columns or self.get_label(column).levels:
            return self.format_level(column, level), self.format_level(column, reference)
        values = float(level), float(reference)
        scale = min(
            abs(value) for value in (10 * values[0], 10 * values[1], values[0] - values[1]) if value
        )
        decimals = max(0, 2 - math.floor(math.log10(scale)))
        level_text, reference_text = (
            re.sub(
                r"\.0*$|(\.\d*?)0+$",
                r"\1",
                f"{value:{',' if abs(value) >= 1e4 else ''}.{decimals}f}",
            )
            for value in values
        )
        return self.format_quantity(column, level_text), self.format_quantity(
            column, reference_text
        )

    def format_effect_name(self, column: str, level: str, reference: str) -> str:
        """Return an effect's name for a table or figure, such as "Age: 40 years vs 30 years"."""
        return "{}: {} vs {}".format(
            self.capitalise_label(self.format_column(column)),
            *self.format_contrast_values(column, level, reference),
        )

    def format_component(self, name: str) -> str:
        """Return a component's display name, or "all" for the empty name of the whole mixture."""
        if not name:
            return "all"
        if self.label_column and name in self.get_label(self.label_column).levels:
            return self.format_level(self.label_column, name)
        return f"{self.get_noun('component')} {name}" if name.isdigit() else name

    def format_model(self, name: str) -> str:
        """Return the author's name for a model, or its key in the study file."""
        return self.wording.models.get(name, name)
