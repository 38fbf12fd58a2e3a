"""Cross-validated predictions: their classification metrics, ROC curves and calibration."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from hibermimo.answers.input_columns import assign_bins
from hibermimo.arrays import Floats
from hibermimo.results_layout import ResultsLayout
from hibermimo.spreadsheets import read_csv

_MAX_ROC_POINTS = 150


@dataclass(frozen=True)
class HeldOutCurves:
    roc: dict[str, Floats]  # `compute_roc_curve` of each model
    calibration: dict[str, Floats]  # `compute_calibration_curve` of each model
    mean_probability: float  # over all of these models' predictions


@dataclass(frozen=True)
class HeldOutSummary:
    """The tables omit every model whose fit failed, on all rows or in any fold."""

    estimates: pd.DataFrame  # (model, metric), with a row for guessing the majority
    standard_errors: pd.DataFrame  # (model, metric)
    predictions: pd.DataFrame  # one row for each model and row of data
    models_with_failed_folds: list[str]

    @classmethod
    def from_results(cls, layout: ResultsLayout, comparison: pd.DataFrame) -> Self:
        """Read the cross-validated metrics and predictions under `layout`."""
        metrics = read_csv(layout.tables / "classification.csv", ["model", "metric"])
        predictions = read_csv(layout.held_out_rows, ["model", "group", "status"])
        failed_in_fold = list(predictions.loc[predictions["status"] == "failed", "model"].unique())
        omitted = [*failed_in_fold, *comparison.loc[comparison["status"] == "failed", "model"]]
        metrics, predictions = (
            table[~table["model"].isin(omitted)] for table in (metrics, predictions)
        )
        models = metrics["model"].unique()
        estimates, standard_errors = (
            metrics.pivot(index="model", columns="metric", values=column).loc[models]
            for column in ("estimate", "se")
        )
        return cls(estimates, standard_errors, predictions, failed_in_fold)

    def has_predictions(self, model_name: str) -> bool:
        return bool((self.predictions["model"] == model_name).any())

    def compute_curves(self, model_names: list[str]) -> HeldOutCurves:
        """Return the curves of these models, in the order of the study."""
        rows = self.predictions[self.predictions["model"].isin(model_names)]
        by_model = {str(name): part for name, part in rows.groupby("model", sort=False)}
        return HeldOutCurves(
            roc={name: compute_roc_curve(part) for name, part in by_model.items()},
            calibration={name: compute_calibration_curve(part) for name, part in by_model.items()},
            mean_probability=float(
                np.average(rows["probability"], weights=_weight_counts(rows)["trials"])
            ),
        )


def compute_roc_curve(predictions: pd.DataFrame) -> Floats:
    """Return (point, 2) false and true positive rates, from (0, 0) to (1, 1).

    `predictions` has `probability`, `successes`, `trials` and `weight`. A long curve is thinned.
    """
    counts = _weight_counts(predictions)[["failures", "successes"]]
    cumulative = counts.groupby(-predictions["probability"]).sum().cumsum().to_numpy(float)
    curve = np.vstack([[0, 0], cumulative / cumulative[-1]])
    indices = np.linspace(0, len(curve) - 1, _MAX_ROC_POINTS).round().astype(int)
    return np.asarray(curve[np.unique(indices)])


def compute_calibration_curve(predictions: pd.DataFrame) -> Floats:
    """Return (bin, 2) predicted and observed event shares, in bins of about equal weight."""
    counts, probabilities = _weight_counts(predictions), predictions["probability"]
    bins = assign_bins(probabilities.to_numpy(), counts["trials"].to_numpy())
    sums = counts.assign(expected=probabilities * counts["trials"]).groupby(bins).sum()
    return sums[["expected", "successes"]].div(sums["trials"], axis=0).to_numpy(float)


def _weight_counts(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return each row's `successes`, `failures` and `trials`, times its sampling weight."""
    counts = predictions[["successes", "trials"]].mul(predictions["weight"], axis=0)
    return counts.assign(failures=counts["trials"] - counts["successes"])
