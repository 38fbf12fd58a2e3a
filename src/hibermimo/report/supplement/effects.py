"""Every average effect of a model, and its curves."""

import pandas as pd

from hibermimo.plots import answers
from hibermimo.report.article.averaging import describe_missed_occasions
from hibermimo.report.probability_figure import add_probability_figure
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.summary.intervals import select_clearest
from hibermimo.report.text import format_estimate

_MAX_ROWS = 40
_MAX_PANELS = 6
_MAX_COMPONENT_COLUMNS = 5


def write_effects(section: ReportSection, fit: FitSummary) -> None:
    """Add the table of effects, also those that the prior determines, and the curves."""
    effects, formatter = fit.results.effects.dropna(subset="estimate"), fit.formatter
    if effects.empty:
        return
    overall = effects[effects["component"] == ""]
    with_curves = overall[overall["predictor"].isin(fit.results.curves["predictor"])]
    section.say(
        "The average effects are in {table}"
        + (", and the curves in {curves}" if len(with_curves) else "")
        + ".",
        table=section.ref("tbl", "effects"),
        curves=section.ref("fig", "curves"),
    )
    cells = pd.DataFrame(
        {
            "Change": [
                formatter.format_effect_name(*row)
                for row in effects[["predictor", "level", "reference"]].values
            ],
            "Component": [
                formatter.capitalise_label(formatter.format_component(name))
                for name in effects["component"]
            ],
            "Effect": [format_estimate(row, ".1f") for _, row in effects.iterrows()],
        }
    )
    caption = f"Average effects in {fit.name}, in percentage points, with any 95% intervals."
    if len(names := effects.loc[effects["scope"] == "new", "predictor"].unique()):
        caption += f" Those of {', '.join(names)} are for new groups, whose membership is open."
    table = cells.drop(columns="Component")
    if effects["component"].any():
        caption += " A component's effect is averaged over its members."
        table = _pivot_components(cells)
    section.table("effects", table, caption, csv=fit.results.effects, max_rows=_MAX_ROWS)
    if len(with_curves):
        _add_curve_figure(section, fit, with_curves)


def _pivot_components(cells: pd.DataFrame) -> pd.DataFrame:
    """Return a column for each component, or `cells` if they are too many or labels repeat."""
    if (
        cells["Component"].nunique() > _MAX_COMPONENT_COLUMNS
        or cells.duplicated(["Change", "Component"]).any()
    ):
        return cells
    wide = cells.pivot(index="Change", columns="Component", values="Effect")
    wide = wide.loc[cells["Change"].unique(), cells["Component"].unique()]
    return pd.DataFrame(wide).fillna("").reset_index(allow_duplicates=True)


def _add_curve_figure(section: ReportSection, fit: FitSummary, effects: pd.DataFrame) -> None:
    """Draw the average probability along the predictors with the clearest `effects`."""
    curves = fit.results.curves
    predictors = list(select_clearest(effects, "predictor", _MAX_PANELS)["predictor"].unique())
    caption = (
        f"The average probability of the event in {fit.name} if one variable had each value in "
        "every row, and the others stayed as they are, with any 95% intervals. Crosses are "
        "observed shares, in which the others move too."
    ) + describe_missed_occasions(fit)
    if curves["component"].any():
        caption += " For a component, rows are weighted by their probability of belonging to it."
    remarks = ""
    if (effects["predictor"].value_counts()[predictors] >= answers.MAX_LEVELS).any():
        remarks += f" A variable's first {answers.MAX_LEVELS} levels are drawn."
    if len(predictors) < effects["predictor"].nunique():
        remarks += f" These are the {len(predictors)} variables with the clearest effects."
    add_probability_figure(section, "curves", fit, predictors, caption, remarks)
