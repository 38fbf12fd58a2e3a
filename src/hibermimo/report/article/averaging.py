"""The sentences on how averages count the people of a panel."""

from collections.abc import Iterable

from hibermimo.report.article.phrases import describe_models
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.text import Markup, fill_template


def describe_averaging(fits: Iterable[FitSummary]) -> list[Markup]:
    """Return a sentence for each way in which some of `fits` count people instead of rows."""
    fits, by_sentence = list(fits), dict[Markup, list[FitSummary]]()
    for fit in fits:
        if fit.averaging.unit == "person":
            by_sentence.setdefault(_describe_record(fit), []).append(fit)
    return [
        fill_template(
            "Averages and effects {rule}"
            if len(members) == len(fits)
            else "In {models}, averages and effects {rule}",
            models=describe_models(fits[0].formatter, *(fit.name for fit in members)),
            rule=rule,
        )
        for rule, members in by_sentence.items()
    ]


def describe_missed_occasions(fit: FitSummary) -> str:
    """Return what a caption adds about the observed shares of a panel with missed occasions."""
    record = fit.averaging
    if record.added_rows:
        return " The shares are adjusted for missed occasions by the model’s predictions for them."
    if record.unit == "person":
        return " The shares are among those who were seen, who may differ from those who left."
    return ""


def _describe_record(fit: FitSummary) -> Markup:
    """Return the predicate of the sentence, for a record whose unit is the person."""
    formatter, record = fit.formatter, fit.averaging
    columns = " and ".join(map(formatter.format_column, record.occasions))
    return fill_template(
        "count each {person} once"
        + (
            ", at {occasions}. They use predictions for the {added}, which are assumed to be "
            "missing at random."
            if record.added_rows
            else ", whatever the number of {rows}."
        ),
        person=formatter.get_factor_noun(str(record.person)),
        occasions=record.describe_occasions(columns),
        added=f"{record.added_rows:,} missed {formatter.get_noun('row', record.added_rows)}",
        rows=formatter.get_plural_noun("row"),
    )
