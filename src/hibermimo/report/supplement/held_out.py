"""Classification of held-out rows, always beside guessing the majority."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from hibermimo.comparison.classification import MAJORITY, METRICS
from hibermimo.plots.basic import draw_diagonal
from hibermimo.plots.style import (
    OVERALL_STYLE_INDEX,
    add_legend,
    create_panels,
    format_as_percent,
    get_line_style,
    get_point_style,
)
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.held_out import HeldOutCurves, HeldOutSummary
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.text import (
    Markup,
    fill_template,
    format_model_name,
    format_number,
    join_items,
)

_HEADERS = dict(zip(METRICS, ("AUC", "G-mean", "Accuracy", "Brier", "Log score"), strict=True))
_BASELINE_NAMES = {
    "random_forest": "a random forest [@breiman2001]",
    "smote_bagging": "bagged trees with SMOTE [@chawla2002], resampled inside each training fold",
}
_MAX_CURVES = 10


def write_classification(section: ReportSection, summary: StudySummary) -> None:
    """Add the held-out metrics and curves of every model and baseline, if there are folds."""
    if not (held_out := summary.held_out):
        return
    compare = summary.study.compare
    section.heading("Held-out classification")
    lines = [
        fill_template(
            "{table} scores each row by a fit that did not see it, in {folds} folds of {unit}s.",
            table=section.ref("tbl", "classification"),
            folds=compare.folds,
            unit=summary.fold_unit,
        )
    ]
    if compare.baselines:
        names = join_items(Markup(_BASELINE_NAMES[name]) for name in compare.baselines)
        lines.append(fill_template("The same folds serve {names}.", names=names))
    if held_out.models_with_failed_folds:
        warning = fill_template(
            "A fit failed in at least one fold of {names}, so there is no held-out score.",
            names=join_items(map(format_model_name, held_out.models_with_failed_folds)),
        )
        section.add_problem(warning)
        lines.append(warning)
    if len(held_out.predictions):
        lines.append(_describe_best_scores(held_out, summary.fold_unit))
    section.add_paragraph(lines)
    _add_metric_table(section, held_out)
    if len(held_out.predictions):
        _add_curve_figure(section, held_out)


def draw_held_out_curves(curves: HeldOutCurves, height: float = 3.2) -> Figure:
    """Draw the ROC curves on the left and the calibration on the right. `height` is in inches."""
    figure, (roc, calibration) = create_panels(1, 2, height=height)
    handles: list[Artist] = []
    for index, name in enumerate(curves.roc):
        series = index if len(curves.roc) > 1 else OVERALL_STYLE_INDEX
        style = get_line_style(series) | get_point_style(series)
        roc.plot(*curves.roc[name].T, **get_line_style(series), linewidth=0.9)
        handles += calibration.plot(
            *curves.calibration[name].T, **style, linewidth=0.9, markersize=3
        )
    draw_diagonal(roc, 0.5)
    draw_diagonal(calibration, curves.mean_probability)
    roc.set(xlabel="False positive rate", ylabel="True positive rate")
    calibration.set(xlabel="Predicted probability", ylabel="Observed share of events")
    for axis in (roc.xaxis, roc.yaxis, calibration.xaxis, calibration.yaxis):
        format_as_percent(axis)
    add_legend(figure, handles, curves.roc)
    return figure


def _describe_best_scores(held_out: HeldOutSummary, fold_unit: str) -> Markup:
    """State the highest accuracy, beside that of guessing the majority, and the highest AUC."""
    accuracy, auc = (held_out.estimates[metric].drop(MAJORITY) for metric in ("accuracy", "auc"))
    return fill_template(
        "On held-out {unit}s the highest accuracy is {accuracy:.1%} ({accuracy_model}; "
        "SE {se:.1%}), against {majority:.1%} for always guessing the majority. "
        "The highest AUC is {auc:.3f} ({auc_model}).",
        unit=fold_unit,
        accuracy=accuracy.max(),
        accuracy_model=format_model_name(accuracy.idxmax()),
        se=held_out.standard_errors["accuracy"][str(accuracy.idxmax())],
        majority=held_out.estimates["accuracy"][MAJORITY],
        auc=auc.max(),
        auc_model=format_model_name(auc.idxmax()),
    )


def _add_metric_table(section: ReportSection, held_out: HeldOutSummary) -> None:
    """Add the table of each model's cross-validated classification metrics."""
    models = held_out.estimates.index.str.replace(MAJORITY, "Guessing the majority")
    table = pd.DataFrame({"Model": models})
    for metric, header in _HEADERS.items():
        pairs = zip(held_out.estimates[metric], held_out.standard_errors[metric], strict=True)
        table[header] = [
            f"{format_number(value, '.3f')} ({format_number(se, '.3f')})" for value, se in pairs
        ]
    caption = (
        "Held-out performance, with bootstrap standard errors. An event is predicted where its "
        "probability is over a half. The Brier score is better when lower, the others when higher."
    )
    section.table("classification", table, caption, csv="tables/classification.csv")


def _add_curve_figure(section: ReportSection, held_out: HeldOutSummary) -> None:
    """Draw the curves of the models with the highest AUCs."""
    auc = held_out.estimates["auc"].drop(MAJORITY)
    names = list(auc.nlargest(_MAX_CURVES).index)
    caption = (
        "ROC curves (left) and calibration (right) of the held-out predictions. The grey "
        "diagonal is the ROC curve of any constant guess, such as the majority, and is also "
        "perfect calibration."
    )
    if len(names) < len(auc):
        caption += f" Only the {len(names)} highest AUCs are drawn."
    section.figure("roc", draw_held_out_curves(held_out.compute_curves(names)), caption)
