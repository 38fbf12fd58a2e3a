"""The data section: the sample's size, the rows that were left out, and the sample table."""

import pandas as pd

from hibermimo.report.section import ReportSection
from hibermimo.report.summary.sample import MIN_TRIALS_FOR_SHARE
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.tables import indent_cell, mark_heading_cell
from hibermimo.report.text import Markup, escape_markdown, fill_template, format_number, join_items
from hibermimo.spreadsheets import write_csv
from hibermimo.study.label_formatter import LabelFormatter, capitalise_first

_MAX_LEVELS = 12  # of one predictor; the others share a row
_MAX_ARTICLE_ROWS = 34  # a longer table goes to the supplement


def write_sample(section: ReportSection, summary: StudySummary) -> None:
    """Add the data's description, their counts and the sample table, and export dropped.csv."""
    data = summary.study.data
    section.heading("Data", 1, "data")
    credit = fill_template("Source: {credit}", credit=data.credit) if data.credit else Markup()
    section.add_paragraph([escape_markdown(data.description), credit])
    section.add_paragraph(
        [
            describe_row_filter(summary),
            describe_size(summary),
            _describe_group_sizes(summary),
            _describe_other_factors(summary),
            _describe_dropped_rows(summary),
            _describe_dropped_outcome(summary),
            _describe_dropped_predictor(summary),
            fill_template("{table} describes the sample.", table=section.ref("tbl", "sample")),
        ]
    )
    if contrasts := summary.sample.dataset.summary.dropped:
        write_csv(section.directory / "tables" / "dropped.csv", pd.DataFrame(map(dict, contrasts)))
    _add_sample_table(section, summary)


def describe_size(summary: StudySummary) -> Markup:
    """State the numbers of rows, groups and events."""
    data, totals, formatter = summary.study.data, summary.sample.totals, summary.formatter
    groups = ""
    if data.group:
        preposition = "from" if any(fit.spec.per_group for fit in summary.fits.values()) else "in"
        groups = f" {preposition} {formatter.format_count('group', totals.groups)}"
    levels = str(summary.sample.dataset.summary.event).split(" or ")
    event = " or ".join(f"“{formatter.format_level(data.outcome, level)}”" for level in levels)
    default_phrase = "had the outcome"
    default_phrase += "" if data.trials else f" {event} for {formatter.format_column(data.outcome)}"
    counts = fill_template(
        "The {rows:,d} {simulated}{nouns}{groups} hold {trials:,d} trials, of which {events:,d} "
        "({share:.1%}) {event}."
        if data.trials
        else "Of {rows:,d} {simulated}{nouns}{groups}, {events:,d} ({share:.1%}) {event}.",
        rows=totals.rows,
        simulated="simulated " if data.simulated else "",
        nouns=formatter.get_noun("row", totals.rows),
        groups=groups,
        trials=totals.trials,
        events=totals.events,
        share=totals.event_share,
        event=formatter.wording.nouns.event or default_phrase,
    )
    if not data.weights:
        return counts
    template = "{counts} The weighted share is {share:.1%}."
    return fill_template(template, counts=counts, share=summary.weighted_event_share)


def _describe_other_factors(summary: StudySummary) -> Markup:
    """State the number of levels of each grouping factor other than `data.group`."""
    sizes = {
        term.factor: len(term.levels)
        for fit in summary.fits.values()
        for term in fit.model.random_terms
        if term.factor != fit.data.group
    }
    counts = join_items(
        f"{size:,} {summary.formatter.get_factor_noun(name, size)}" for name, size in sizes.items()
    )
    return fill_template("There are {counts}.", counts=counts) if sizes else Markup()


def _describe_group_sizes(summary: StudySummary) -> Markup:
    """Return the sentence on the number of rows in each group, or nothing without groups."""
    sizes, formatter = summary.sample.group_sizes, summary.formatter
    if not sizes:
        return Markup()
    return fill_template(
        "Each {group} has {maximum}."
        if sizes.minimum == sizes.maximum
        else "The {groups} have from {minimum:,.0f} to {maximum}, with a median of {median:,g}.",
        group=formatter.get_noun("group"),
        groups=formatter.get_plural_noun("group"),
        minimum=sizes.minimum,
        maximum=formatter.format_count("row", sizes.maximum),
        median=sizes.median,
    )


def describe_row_filter(summary: StudySummary) -> Markup:
    """State the conditions of `data.keep`, without naming any group."""
    data, formatter = summary.study.data, summary.formatter
    if not data.keep:
        return Markup()
    return fill_template(
        "We analysed only the {rows} for which {conditions}, which left out {others:,d}.",
        rows=formatter.get_plural_noun("row"),
        conditions=join_items(
            f"the {formatter.get_noun('group')} was one of {len(levels)} chosen"
            if name == data.group
            else f"{formatter.format_column(name)} had one of {len(levels)} chosen values"
            if len(levels) > _MAX_LEVELS
            else f"{formatter.format_column(name)} was "
            f"{' or '.join(formatter.format_level(name, v) for v in levels)}"
            for name, levels in data.keep.items()
        ),
        others=summary.sample.dataset.summary.rows_not_kept,
    )


def _describe_dropped_rows(summary: StudySummary) -> Markup:
    """State how many rows had a missing value, and in which columns."""
    counts, formatter = summary.sample.dataset.summary, summary.formatter
    if not summary.sample.totals.rows_dropped:
        return Markup("None was dropped for a missing value.")
    return fill_template(
        "These remain of {read:,d}, after we dropped {dropped:,d} with a missing value in "
        "{columns}.",
        dropped=summary.sample.totals.rows_dropped,
        read=counts.rows_read,
        columns=join_items(
            f"{formatter.format_column(name)} ({n:,})" for name, n in counts.missing.items()
        ),
    )


def _describe_dropped_outcome(summary: StudySummary) -> Markup:
    """Compare the share of events in the dropped rows with that in the kept rows."""
    if not (contrast := summary.sample.dropped_outcome):
        return Markup()
    return fill_template(
        "Of the {known} that were dropped and have an outcome, {dropped:.1%} {event}, against "
        "{kept:.1%} of those kept.",
        known=summary.formatter.format_count("row", contrast.known),
        event=summary.formatter.wording.nouns.event or "had the event",
        dropped=contrast.dropped,
        kept=contrast.kept,
    )


def _describe_dropped_predictor(summary: StudySummary) -> Markup:
    """Name the predictor on which the dropped rows differ most from the kept rows."""
    if not (contrast := summary.sample.dropped_predictor):
        return Markup()
    clause, spec = "its mean was {dropped}, against {kept}", _choose_mean_format(contrast.kept)
    if contrast.level is not None:
        clause, spec = "it was {level} for {dropped}, against {kept}", ".1%"
    return fill_template(
        f"Among the predictors, the dropped {{rows}} differed most in {{column}}: {clause}.",
        rows=summary.formatter.get_plural_noun("row"),
        column=summary.formatter.format_column(contrast.column),
        level=summary.formatter.format_level(contrast.column, contrast.level or ""),
        dropped=format_number(contrast.dropped, spec),
        kept=format_number(contrast.kept, spec),
    )


def _choose_mean_format(mean: float) -> str:
    """Return a format spec. A number of four digits may be a year, which takes no comma."""
    return ".1f" if 1_000 <= mean < 10_000 else ""


def _add_sample_table(section: ReportSection, summary: StudySummary) -> None:
    """Add the counts of each categorical predictor, then the mean and sd of each numeric one."""
    sample, formatter = summary.sample, summary.formatter
    lines = [["All", f"{sample.totals.rows:,}", "", _format_percent(sample.totals.event_share)]]
    for name, counts in sample.level_counts.items():
        lines += _format_level_rows(formatter, name, counts)
    columns = [
        "",
        capitalise_first(formatter.get_plural_noun("row")),
        "% of all",
        "% with the outcome",
    ]
    table = pd.DataFrame(lines, columns=columns)
    for name, statistics in sample.numeric_statistics.items():
        mean = format_number(statistics["mean"], _choose_mean_format(statistics["mean"]))
        row = {
            "": [formatter.format_column_with_unit(name)],
            "Mean (SD)": f"{mean} ({format_number(statistics['sd'])})",
        }
        table = pd.concat([table, pd.DataFrame(row)])
    table = table if sample.level_counts else table.drop(columns="% of all")
    caption = "The sample, unweighted." if sample.data.weights else "The sample."
    if sample.table.dropna(subset="rows")["event_share"].isna().any():
        caption += f" The outcome is withheld for a level of fewer than {MIN_TRIALS_FOR_SHARE}."
    part = section if len(table) <= _MAX_ARTICLE_ROWS else section.appendix
    if part is section.appendix:
        part.heading("The sample", 1)
    part.table("sample", table.fillna(""), caption, csv=sample.table)


def _format_level_rows(
    formatter: LabelFormatter, column: str, counts: pd.DataFrame
) -> list[list[str]]:
    """Return a heading row, a row for each of the first levels, and one for all the others."""
    lines = [
        [mark_heading_cell(formatter.capitalise_label(formatter.format_column(column))), "", "", ""]
    ]
    for level, row_count, row_share, event_share in counts.to_numpy()[:_MAX_LEVELS]:
        label = indent_cell(
            formatter.capitalise_label(formatter.format_level(column, level) or "missing")
        )
        lines.append([label, f"{row_count:,.0f}", *map(_format_percent, (row_share, event_share))])
    if len(others := counts[_MAX_LEVELS:]):
        row_count, row_share = others[["rows", "row_share"]].sum()
        label = indent_cell(f"{len(others):,} more")
        lines.append([label, f"{row_count:,.0f}", _format_percent(row_share), ""])
    return lines


def _format_percent(share: float) -> str:
    """Return 100 times `share` to one decimal place, with no percent sign."""
    return format_number(100 * share, ".1f")
