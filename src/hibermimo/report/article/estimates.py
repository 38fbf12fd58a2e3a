"""The estimates section: the regression table, and the focal model's findings and figures."""

from hibermimo.plots import answers
from hibermimo.report.article import findings
from hibermimo.report.article.averaging import describe_missed_occasions
from hibermimo.report.article.phrases import describe_models
from hibermimo.report.article.regression import add_regression_table
from hibermimo.report.article.trajectories import add_trajectory_figure
from hibermimo.report.probability_figure import add_probability_figure
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.summary.intervals import select_clearest
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.text import Markup, fill_template, format_sentence_start

_MAX_POINTS = 32  # in the figure of effects
_MAX_PANELS = 3


def write_estimates(section: ReportSection, summary: StudySummary) -> None:
    """Add the findings, then the regression table and the figures. Sets `section.focus`."""
    fit, formatter, lines = summary.focal_fit, summary.formatter, []
    section.heading("Estimates", name="estimates")
    first_display = len(section.blocks)
    if add_regression_table(section, summary):
        lines.append(
            fill_template("{table} gives the estimates.", table=section.ref("tbl", "models"))
        )
    if not fit:
        name = summary.study.text.focus.model
        subject = (
            f"{format_sentence_start(describe_models(formatter, name))} could not"
            if name
            else "No model could"
        )
        failure = Markup(f"{subject} be fitted reliably, so we report no effects.")
        section.add_paragraph([failure, *lines])
        return
    section.focus = fit.name
    if len(summary.ranking) > 1:
        model = describe_models(formatter, fit.name)
        lines.append(fill_template("What follows is from {model}.", model=model))
    lines += [*findings.describe_effects(fit), findings.describe_unclear_effects(fit)]
    lines.append(_add_figures(section, fit))
    # The text goes before the table and the figures that it refers to.
    displays, section.blocks = section.blocks[first_display:], section.blocks[:first_display]
    section.add_paragraph(lines)
    if fit.status == "ok":
        section.add_paragraph([*_describe_classes(fit), findings.describe_icc(fit)])
    section.blocks += displays


def _describe_classes(fit: FitSummary) -> list[Markup]:
    """Return the sentences on a mixture's weights, entropy and largest difference."""
    if not fit.is_mixture:
        return []
    return [
        findings.describe_weights(fit),
        findings.describe_entropy(fit),
        findings.describe_class_difference(fit),
    ]


def _add_figures(section: ReportSection, fit: FitSummary) -> Markup:
    """Add the effects, then the trajectories or else the probabilities; return their sentence."""
    rows, formatter, results = fit.effects.table, fit.formatter, fit.results
    if rows.empty:
        return Markup()
    rows = rows.assign(key=rows["predictor"] + "\n" + rows["level"])
    overall = rows[rows["component"] == ""]
    drawn = overall if len(rows) > _MAX_POINTS else rows
    drawn = drawn[drawn["key"].isin(select_clearest(overall, "key", _MAX_POINTS // 2)["key"])]
    model = f"the {formatter.format_model(fit.name)} model"
    intervals = ", with 95% intervals" if drawn["lower"].notna().any() else ""
    caption = (
        f"Average differences in the probability of {formatter.outcome} in {model}{intervals}."
    )
    if drawn["key"].nunique() < len(overall):
        caption += f" These are the {drawn['key'].nunique()} clearest of {len(overall)}."
    section.figure("effects", answers.plot_effects(drawn, formatter), caption)
    effects_figure = section.ref("fig", "effects")

    if trajectories := add_trajectory_figure(section, fit):
        template = "{figure} shows the effects. {trajectories}"
        return fill_template(template, figure=effects_figure, trajectories=trajectories)
    by_priority = dict.fromkeys([*fit.effects.leading["predictor"], *overall["predictor"]])
    with_curves = set(results.curves["predictor"])
    predictors = [name for name in by_priority if name in with_curves][:_MAX_PANELS]
    if not predictors:
        return fill_template("{figure} shows the effects.", figure=effects_figure)
    caption = (
        f"The average probability of {formatter.outcome} in {model}, "
        f"if every {formatter.get_noun('row')} had "
        f"the value shown{intervals}. Crosses are observed shares, in which the other variables "
        "differ too."
    ) + describe_missed_occasions(fit)
    remarks = ""
    if (overall["predictor"].value_counts()[predictors] >= answers.MAX_LEVELS).any():
        remarks = f" A variable’s first {answers.MAX_LEVELS} levels are drawn."
    add_probability_figure(section, "probabilities", fit, predictors, caption, remarks)
    return fill_template(
        "{effects} shows the effects, and {curves} the probabilities behind them.",
        effects=effects_figure,
        curves=section.ref("fig", "probabilities"),
    )
