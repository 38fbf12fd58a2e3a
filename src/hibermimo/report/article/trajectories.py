"""The trajectories of classes of groups, along a number that changes within a group."""

from hibermimo.plots import answers
from hibermimo.report.article.averaging import describe_missed_occasions
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.text import Markup, fill_template

_MIN_POINTS = 3


def add_trajectory_figure(section: ReportSection, fit: FitSummary) -> Markup:
    """Add the figure and return the sentence that refers to it, which is empty without one."""
    formatter, focal_predictor = fit.formatter, fit.wording.focus.predictor
    rows = fit.results.trajectories.dropna(subset="value").query("component != ''")
    point_counts = rows.groupby("predictor", sort=False)["value"].nunique()
    candidates = list(point_counts.index[point_counts >= _MIN_POINTS])
    if not candidates:
        return Markup()
    predictor = focal_predictor if focal_predictor in candidates else candidates[0]
    rows = rows[rows["predictor"] == predictor]
    # A focal predictor that is constant within groups, such as a trial's arm, gives the panels.
    rows = rows[rows["by"] == (focal_predictor if focal_predictor in set(rows["by"]) else "")]
    component, group = formatter.get_noun("component"), formatter.get_noun("group")
    caption = (
        f"The probability of {formatter.outcome} in each {component} "
        f"of the {formatter.format_model(fit.name)} "
        f"model, with 95% intervals. Crosses are observed shares, with each {group} counted by its "
        f"probability of belonging to the {component}."
    ) + describe_missed_occasions(fit)
    section.figure("trajectories", answers.plot_trajectories(rows, formatter), caption)
    return fill_template(
        "{figure} follows each {component} along {predictor}.",
        figure=section.ref("fig", "trajectories"),
        component=component,
        predictor=formatter.format_column(str(predictor)),
    )
