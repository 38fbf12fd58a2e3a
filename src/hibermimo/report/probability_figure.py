"""The figure of probabilities along predictors, which the article and the supplement share."""

from collections.abc import Sequence

from hibermimo.answers.membership_curves import select_outcome_curves
from hibermimo.plots import answers
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.fit import FitSummary


def add_probability_figure(
    section: ReportSection,
    name: str,
    fit: FitSummary,
    predictors: Sequence[str],
    outcome_caption: str,
    remarks: str,
) -> None:
    """Add the figure `name`. Its caption has `outcome_caption` only if a panel is of the event."""
    results, membership = fit.results, fit.results.membership_curves
    curves = select_outcome_curves(results.model, results.curves, membership)
    sentences = [outcome_caption] if curves["predictor"].isin(predictors).any() else []
    if membership["predictor"].isin(predictors).any():
        sentences.append(
            "A panel of class membership has the average probability of each class if every "
            f"{fit.formatter.get_noun(fit.membership_unit)} had the value shown, "
            "with 95% intervals."
        )
    figure = answers.plot_probabilities(curves, results.bins, membership, predictors, fit.formatter)
    section.figure(name, figure, " ".join(sentences) + remarks)
