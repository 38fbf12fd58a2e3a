"""Predictive checks: statistics of outcomes simulated from the model, beside the observed ones.

To add a check, write a function of `Replicates` and give it an entry in `CHECKS`, at the end.
If it is a distance, also update "the misfit statistics" in the caption of the checks' table, in
report/supplement/checks.py.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from hibermimo.answers.check_intervals import (
    compare_bins_between_units,
    compare_calibration_between_units,
    compare_correlation_between_units,
    compare_groups_between_units,
    compare_total_between_units,
    compare_with_replicates,
)
from hibermimo.answers.context import AnswerContext
from hibermimo.answers.replicates import (
    Replicates,
    simulate_posterior_replicates,
    simulate_prior_replicates,
)
from hibermimo.arrays import Floats

CALIBRATION, GROUPS = "misfit of the calibration bins", "misfit of the groups' shares"
KURTOSIS = "kurtosis of the groups' residuals"
CORRELATION = "correlation of residuals within groups"
_LIMITS = ["lower", "upper"]


@dataclass(frozen=True)
class PredictiveCheck:
    """A statistic of a data set, and when it is reported."""

    # For each data set, the observed ones first. None if the replicates never judge the check.
    compute_statistic: Callable[[Replicates], Floats] | None
    # Completes the article's "Data simulated from the model did not reproduce ...". {groups}
    # stands for the study's plural noun for its groups.
    meaning: str
    # The check's row where the replicates' spread is not valid, or no row. None omits it there.
    compare_between_units: Callable[[Replicates], pd.DataFrame] | None = None
    min_group_count: int = 1
    min_bin_count: int = 1
    is_distance: bool = False  # which cannot be too small, so that its interval starts at 0
    checks_priors: bool = False  # whether it is in `prior_checks` too
    bounds: tuple[float, float] = (0, np.inf)  # of the statistic, and so of its interval


def compute_checks(context: AnswerContext) -> list[pd.DataFrame]:
    """Run every check on data sets simulated from the fit's draws."""
    return [run_checks(CHECKS, context.compute_once(simulate_posterior_replicates))]


def compute_prior_checks(context: AnswerContext) -> list[pd.DataFrame]:
    """Run the checks of the shares on data sets simulated from the prior, if there is one.

    On a conditional basis there are none: the prior alone does not give the groups' effects.
    """
    if not context.model.priors:
        return []
    if context.compute_once(simulate_posterior_replicates).basis == "conditional":
        return []
    checks = {name: check for name, check in CHECKS.items() if check.checks_priors}
    return [run_checks(checks, simulate_prior_replicates(context))]


def compute_group_checks(context: AnswerContext) -> list[pd.DataFrame]:
    """Compare each group's share of events with its simulated shares, where that is valid."""
    if not (groups := context.model.encoder.groups):
        return []
    replicates = context.compute_once(simulate_posterior_replicates)
    counts = replicates.by_group
    table = compare_with_replicates(counts, counts.shares)
    table[_LIMITS] = table[_LIMITS].clip(0, 1)
    if not replicates.rows.has_comparable_groups:
        table[[*_LIMITS, "p_value"]] = np.nan
    return [table.assign(group=groups, trials=counts.trial_count, basis=replicates.basis)]


def compute_calibration(context: AnswerContext) -> list[pd.DataFrame]:
    """Compare the share of events in each bin of predictions with its simulated shares."""
    replicates = context.compute_once(simulate_posterior_replicates)
    counts, predicted = replicates.by_bin, replicates.bin_probabilities
    if replicates.rows.units is None:
        table = compare_with_replicates(counts, counts.shares)
    else:
        table = compare_bins_between_units(replicates)
    table[_LIMITS] = table[_LIMITS].clip(0, 1)
    table = table.assign(bin=table.index + 1, trials=counts.trial_count, predicted=predicted)
    return [table.assign(basis=replicates.basis)]


def run_checks(checks: Mapping[str, PredictiveCheck], replicates: Replicates) -> pd.DataFrame:
    """Return a row for each of `checks` that is valid, and has enough groups and bins."""
    rows = []
    for name, check in checks.items():
        if (
            len(replicates.by_group.events) >= check.min_group_count
            and len(replicates.by_bin.events) >= check.min_bin_count
            and len(row := _run_check(check, replicates))
        ):
            row[_LIMITS] = row[_LIMITS].clip(*check.bounds)
            row["lower"] *= not check.is_distance
            rows.append(row.assign(statistic=name, basis=replicates.basis))
    return pd.concat(rows, ignore_index=True)


def _run_check(check: PredictiveCheck, replicates: Replicates) -> pd.DataFrame:
    """Return the row of `check`, or no row if it has no valid comparison."""
    if replicates.rows.units is None and check.compute_statistic:
        statistics = check.compute_statistic(replicates)[None]
        return compare_with_replicates(replicates.by_group, statistics)
    if replicates.rows.units is not None and check.compare_between_units:
        return check.compare_between_units(replicates)
    return pd.DataFrame()


def _compute_event_share(replicates: Replicates) -> Floats:
    """Return each data set's weighted share of events."""
    counts = replicates.by_group
    return np.asarray(counts.events.sum(axis=0) / counts.weighted_trials.sum())


def _compute_calibration_misfit(replicates: Replicates) -> Floats:
    """Return one distance for all the bins, since single bins fail at the test's level.

    Bins that share groups rise and fall together, which Mahalanobis's distance allows for.
    """
    counts = replicates.by_bin
    residuals = counts.standardised_events
    # One observed data set joins the replicates. More would let a misfit inflate the covariance.
    precision = np.linalg.pinv(np.cov(residuals[:, counts.observed_count - 1 :]), hermitian=True)
    return np.asarray((residuals * (precision @ residuals)).sum(axis=0))


def _square_share_deviations(replicates: Replicates) -> Floats:
    """Return values by (group, data set) whose mean is the variance of the groups' shares.

    In Bessel's correction the smallest weight is one group, so that integer weights act as counts.
    """
    shares, weights = replicates.by_group.shares, replicates.rows.group_weights
    count = weights.sum() / weights.min()
    return np.asarray((shares - replicates.average_over_groups(shares)) ** 2 * count / (count - 1))


def _compute_group_share_sd(replicates: Replicates) -> Floats:
    """Return each data set's sd of the groups' shares of events."""
    return np.sqrt(replicates.average_over_groups(_square_share_deviations(replicates)))


def _linearise_group_share_sd(replicates: Replicates) -> Floats:
    squares = _square_share_deviations(replicates)
    sd = np.sqrt(replicates.average_over_groups(squares).mean())
    return np.asarray(squares / (2 * max(sd, 1e-9)))


def _mark_groups_without_events(replicates: Replicates) -> Floats:
    """Return, by (group, data set), 1 for a group that has no event."""
    return np.asarray(replicates.by_group.shares == 0, dtype=float)


def _mark_groups_with_only_events(replicates: Replicates) -> Floats:
    """Return, by (group, data set), 1 for a group in which every trial is an event."""
    return np.isclose(replicates.by_group.shares, 1, 0, 1e-12).astype(float)


def _scale_squared_residuals(replicates: Replicates) -> Floats:
    """Return values by (group, data set) whose mean is the sum of the groups' squared residuals."""
    residuals = replicates.by_group.standardised_events
    return np.asarray(len(residuals) * residuals**2)


def _compute_group_kurtosis(replicates: Replicates) -> Floats:
    """Return each data set's kurtosis of the groups' standardised counts of events."""
    squares, average = replicates.by_group.standardised_events**2, replicates.average_over_groups
    return np.asarray(average(squares**2) / average(squares).clip(1e-12) ** 2)


def _linearise_group_kurtosis(replicates: Replicates) -> Floats:
    squares, average = replicates.by_group.standardised_events**2, replicates.average_over_groups
    second, fourth = max(average(squares).mean(), 1e-12), average(squares**2).mean()
    return np.asarray(squares * (squares - 2 * fourth / second) / second**2)


def _build_group_check(
    linearise: Callable[[Replicates], Floats],
    meaning: str,
    compute_statistic: Callable[[Replicates], Floats] | None = None,
) -> PredictiveCheck:
    """Return the check of a statistic of the groups: by default, the mean of `linearise`.

    `linearise` returns values by (group, data set) whose weighted mean varies as the statistic.
    """

    def compute_mean(replicates: Replicates) -> Floats:
        return replicates.average_over_groups(linearise(replicates))

    compute_statistic = compute_statistic or compute_mean
    compare = partial(compare_groups_between_units, compute_statistic, linearise)
    return PredictiveCheck(compute_statistic, meaning, compare, min_group_count=2)


CHECKS = {
    "share of events": PredictiveCheck(
        _compute_event_share,
        "the overall share with the outcome",
        compare_total_between_units,
        checks_priors=True,
        bounds=(0, 1),
    ),
    "sd of groups' shares": replace(
        _build_group_check(
            _linearise_group_share_sd, "how much the {groups} differ", _compute_group_share_sd
        ),
        checks_priors=True,
    ),
    "share of groups with no event": replace(
        _build_group_check(
            _mark_groups_without_events, "the share of {groups} that never have the outcome"
        ),
        checks_priors=True,
        bounds=(0, 1),
    ),
    "share of groups with only events": replace(
        _build_group_check(
            _mark_groups_with_only_events, "the share of {groups} that always have the outcome"
        ),
        checks_priors=True,
        bounds=(0, 1),
    ),
    CALIBRATION: PredictiveCheck(
        _compute_calibration_misfit,
        "the observed shares across the range of its predictions",
        compare_calibration_between_units,
        min_bin_count=2,
        is_distance=True,
    ),
    GROUPS: replace(
        _build_group_check(_scale_squared_residuals, "the {groups}’ own shares"), is_distance=True
    ),
    KURTOSIS: replace(
        _build_group_check(
            _linearise_group_kurtosis,
            "the tails of the {groups}’ distribution",
            _compute_group_kurtosis,
        ),
        min_group_count=10,
    ),
    CORRELATION: PredictiveCheck(
        None,
        "how much the {groups} differ",
        compare_correlation_between_units,
        min_group_count=10,
        bounds=(-1, 1),
    ),
}
