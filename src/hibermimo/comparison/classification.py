"""Classification metrics of held-out probabilities, with bootstrap intervals."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hibermimo.arrays import Floats
from hibermimo.intervals import INTERVAL_QUANTILES
from hibermimo.study.section import ComparisonUnit

MAJORITY = "(majority)"
METRICS = ("auc", "g_mean", "accuracy", "brier", "log_score")
_RESAMPLE_COUNT = 400


def build_classification_table(
    held_out: Mapping[str, pd.DataFrame], unit: ComparisonUnit, seed: int
) -> pd.DataFrame:
    """Return tables/classification.csv from each model's held-out table.

    All models get the same bootstrap resamples of the independent units.
    """
    first_table = next(iter(held_out.values()))
    unit_ids = pd.factorize(get_independent_units(first_table, unit))[0]
    unit_count = unit_ids.max() + 1
    tables = []
    for name, rows in {**held_out, MAJORITY: _predict_base_rate(first_table)}.items():
        if (rows["status"] == "failed").any():
            continue
        scorer = ClassificationScorer(rows, is_constant=name == MAJORITY)
        rng = np.random.default_rng(seed)
        resamples = (rng.integers(unit_count, size=unit_count) for _ in range(_RESAMPLE_COUNT))
        unit_weights = (np.bincount(ids, minlength=unit_count).astype(float) for ids in resamples)
        replicates = [scorer.compute_metrics(weights[unit_ids]) for weights in unit_weights]
        lower, upper = np.nanquantile(replicates, INTERVAL_QUANTILES, axis=0)
        columns = {
            "model": name,
            "metric": METRICS,
            "estimate": scorer.compute_metrics(np.ones(len(rows))),
            "se": np.nanstd(replicates, axis=0, ddof=1),
            "lower": lower,
            "upper": upper,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def get_independent_units(rows: pd.DataFrame, unit: ComparisonUnit) -> pd.Series:
    """Return each held-out row's cluster if the design has any, else its group or its index."""
    if rows["cluster"].max() >= 0:
        return rows["cluster"]
    return rows[unit] if unit == "group" else pd.Series(range(len(rows)), rows.index)


def _predict_base_rate(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the held-out table that predicts the event rate of the other folds for every row."""
    counts = rows[["successes", "trials"]].mul(rows["weight"], axis=0)
    training_counts = counts.sum() - counts.groupby(rows["fold"]).transform("sum")
    base_rate = training_counts["successes"] / training_counts["trials"]
    return rows.assign(probability=base_rate, status="ok")


class ClassificationScorer:
    """The per-trial metrics of one held-out table, under any frequency weights of its rows."""

    def __init__(self, rows: pd.DataFrame, is_constant: bool = False) -> None:
        """`is_constant` ties all rows for the AUC: a base rate differs slightly between folds."""
        self.probabilities, successes, trials, weights = (
            rows[name].to_numpy(float) for name in ("probability", "successes", "trials", "weight")
        )
        self.successes, self.failures = weights * successes, weights * (trials - successes)
        self.ranks = np.unique(self.probabilities * (not is_constant), return_inverse=True)[1]
        clipped = self.probabilities.clip(1e-15, 1 - 1e-15)
        self.log_scores = self.successes * np.log(clipped) + self.failures * np.log1p(-clipped)

    def compute_metrics(self, frequency_weights: Floats) -> Floats:
        """Return the values of `METRICS`. An event is predicted where its probability is > 0.5."""
        successes, failures = frequency_weights * self.successes, frequency_weights * self.failures
        success_count, failure_count = successes.sum(), failures.sum()
        is_positive = self.probabilities > 0.5
        true_positives, true_negatives = successes[is_positive].sum(), failures[~is_positive].sum()

        pair_count = success_count * failure_count or np.nan
        failures_by_rank = np.bincount(self.ranks, failures)
        failures_below = failures_by_rank.cumsum() - failures_by_rank / 2  # a tie counts as half
        auc = np.bincount(self.ranks, successes) @ failures_below / pair_count
        g_mean = np.sqrt(true_positives * true_negatives / pair_count)

        squared_error = successes @ (1 - self.probabilities) ** 2 + failures @ self.probabilities**2
        sums = [true_positives + true_negatives, squared_error, frequency_weights @ self.log_scores]
        return np.array([auc, g_mean, *np.array(sums) / (success_count + failure_count)])
