"""The focal model's held-out accuracy and calibration."""

from hibermimo.comparison.classification import MAJORITY
from hibermimo.report.article.phrases import (
    describe_models,
    format_fold_units,
    format_supplement_reference,
)
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.supplement.held_out import draw_held_out_curves


def write_prediction(section: ReportSection, summary: StudySummary) -> None:
    """Add the cross-validated scores and curves, or without folds the leave-one-out accuracy."""
    fit = summary.focal_fit
    if not fit or fit.results.accuracy.empty:
        return
    section.heading("Prediction", name="prediction")
    held_out, compare, formatter = summary.held_out, summary.study.compare, fit.formatter
    if not held_out or not held_out.has_predictions(fit.name):
        overall = fit.results.accuracy.iloc[0]
        section.say(
            "With each outcome left out of its own prediction, {model} classified {accuracy:.1%} "
            "rightly, against {majority:.1%} for always guessing the commoner outcome. "
            "{checks} checks it against data simulated from the fit.",
            model=describe_models(formatter, fit.name),
            accuracy=overall["accuracy"],
            majority=overall["majority"],
            checks=format_supplement_reference("fig", f"{fit.name}-checks"),
        )
        return
    section.say(
        "For {units} held out in {folds} folds, {model} classified {accuracy:.1%} of the outcomes "
        "rightly, against {majority:.1%} for always guessing the commoner one, and the area under "
        "its ROC curve was {auc:.2f}. {figure} shows its calibration, and {table} more scores.",
        units=format_fold_units(summary),
        folds=compare.folds,
        model=describe_models(formatter, fit.name),
        accuracy=held_out.estimates["accuracy"][fit.name],
        majority=held_out.estimates["accuracy"][MAJORITY],
        auc=held_out.estimates["auc"][fit.name],
        figure=section.ref("fig", "calibration"),
        table=format_supplement_reference("tbl", "classification"),
    )
    caption = (
        f"Held-out predictions of the {formatter.format_model(fit.name)} "
        "model: the ROC curve (left), and "
        "observed against predicted shares in up to ten bins (right)."
    )
    figure = draw_held_out_curves(held_out.compute_curves([fit.name]), height=2.3)
    section.figure("calibration", figure, caption)
