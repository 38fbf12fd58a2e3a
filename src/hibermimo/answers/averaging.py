"""The record of how a fit's averages and effects count its rows."""

from typing import Literal

from pydantic import BaseModel

from hibermimo.study.latent_classes import ITEM, PERSON


class AveragingRecord(BaseModel):
    """The `averaging` key of answers/origin.json.

    With the unit "trial", `occasions` names a column that may be a panel's and was not used.
    """

    unit: Literal["trial", "person"] = "trial"  # what counts once
    person: str | None = None  # the column of the people
    occasions: list[str] = []  # the columns of the occasions
    occasion_count: int = 0  # to which the people were completed
    added_rows: int = 0  # predicted at missed occasions
    is_complete: bool = True  # False if some people still have fewer than `occasion_count`
    has_unknown_starts: bool = False  # so a schedule from each person's entry was not completed

    def describe_occasions(self, columns: str) -> str:
        """Return a phrase such as "all 5 items". `columns` is the formatted `occasions`."""
        count = f"{'all' if self.is_complete else 'up to'} {self.occasion_count}"
        noun = " and ".join(self.occasions).lower().removesuffix("s")
        if noun in (ITEM, "occasion"):
            return f"{count} {noun}s"
        if any("occasion" in name.lower() or name == ITEM for name in self.occasions):
            return f"{count} {'combinations' if len(self.occasions) > 1 else 'values'} of {columns}"
        return f"{count} occasions of {columns}"

    def describe_rule(self) -> list[str]:
        """Return the line for `print(fit)` and `hibermimo check`, or none for plain rows."""
        columns = " and ".join(self.occasions)
        if self.unit == "trial":
            hint = f"If {columns} is each {self.person}'s occasion, name it under occasions"
            return [f"Averages count rows. {hint}"] if columns else []
        line = f"Averages count each {'person' if self.person == PERSON else self.person} once"
        if self.added_rows:
            line += f", at {self.describe_occasions(columns)}"
            line += f" ({self.added_rows:,} missed rows are predicted)"
        if self.has_unknown_starts:
            line += ". Some may have missed the first visit, so absent rows are not predicted"
        return [line]
