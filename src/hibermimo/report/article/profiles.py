"""The classes' profiles on columns outside the model."""

import pandas as pd

from hibermimo.report.article.phrases import describe_models
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.intervals import ESTIMATE_COLUMNS
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.text import P_VALUE_FORMAT, format_estimate, format_number
from hibermimo.study.label_formatter import LabelFormatter

_MAX_ARTICLE_ROWS = 16  # a longer table goes to the supplement
_METHODS = {
    "bch": "the BCH method [@bolck2004]",
    "two_step": "regressing each variable on the posterior probabilities of membership",
}
_COVARIATES = {
    "patterns": "the number of observed outcomes",
    "predictors": "the predictors of membership",
}


def write_profiles(section: ReportSection, summary: StudySummary) -> None:
    """Add a sentence and a table for each model under `profiles` that has one."""
    for name in summary.study.profiles:
        rows, formatter = summary.read_profile(name), summary.fits[name].formatter
        if rows.empty:
            continue
        table = pd.DataFrame(
            _format_profile_row(formatter, str(column), str(level), part)
            for (column, level), part in rows.groupby(["column", "level"], sort=False)
        )
        path, classes = (
            summary.layout.get_profile_path(name),
            formatter.get_plural_noun("component"),
        )
        section.say(
            "{table} describes the {classes} of {model} by further variables. "
            + describe_profile_method(rows),
            table=section.ref("tbl", path.stem),
            classes=classes,
            model=describe_models(formatter, name),
        )
        design = " and the sampling design" if summary.study.data.survey_columns else ""
        caption = (
            f"The {classes} of the {formatter.format_model(name)} model, corrected for "
            f"misclassification. The 95% confidence intervals allow for the uncertainty of the "
            f"model’s parameters{design}. p is that of the adjusted F test that the {classes} "
            "are alike."
        )
        part = section if len(table) <= _MAX_ARTICLE_ROWS else section.appendix
        part.table(path.stem, table, caption, csv=f"tables/{path.name}")


def describe_profile_method(rows: pd.DataFrame) -> str:
    """Return the Markdown sentence that names the `method` and `adjusted_for` of a profile."""
    sentence = f"We corrected for misclassification by {_METHODS[rows['method'].iloc[0]]}"
    keys = str(rows["adjusted_for"].iloc[0]).split()
    if covariates := [phrase for key, phrase in _COVARIATES.items() if key in keys]:
        sentence += f", with terms for {' and '.join(covariates)}"
    return f"{sentence}."


def _format_profile_row(
    formatter: LabelFormatter, column: str, level: str, rows: pd.DataFrame
) -> dict[str, str]:
    """Return the cells of one level's percentage, or of a numeric column's mean, by header."""
    scale, spec = (100, ".1f") if level else (1, "")
    quantity = f": {formatter.format_level(column, level)}, %" if level else ", mean"
    cells = {
        formatter.capitalise_label(formatter.format_component(str(component))): format_estimate(
            row, spec, ", "
        )
        for component, row in (rows.set_index("component")[ESTIMATE_COLUMNS] * scale).iterrows()
    }
    p_text = format_number(rows["p_value"].iloc[0], P_VALUE_FORMAT)
    return {"": formatter.format_column_with_unit(column) + quantity, **cells, "p": p_text}
