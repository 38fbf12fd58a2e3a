"""The interval and p-value of a predictive check: from the replicates, or between sampling units.

The replicates' spread is wrong under a sampling design, and where outcomes decide which rows exist.
Their mean is still right, so the observed value is then compared with it through the variance of
the residuals between independent units.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import fdtri, stdtr

from hibermimo.answers.replicates import EventCounts, Replicates
from hibermimo.arrays import Floats
from hibermimo.fitting.inference import compute_wald_p_value, compute_wald_statistic
from hibermimo.intervals import INTERVAL_QUANTILES, compute_critical_value
from hibermimo.model.sampling_units import SamplingUnits

# The adjusted F loses its power as the contrasts approach the degrees of freedom. Four reach the
# cubic, which shows a wrong link.
_MIN_CONTRASTS, _DEGREES_PER_CONTRAST = 4, 4


def compare_with_replicates(counts: EventCounts, statistics: Floats) -> pd.DataFrame:
    """Summarise `statistics`, by (statistic, data set). Ties count half in the p-value.

    Each completed data set is compared with the replicate of its draw (Gelman et al. 2005), so the
    interval is the completed mean plus the quantiles of those differences.
    """
    by_data_set, simulated = counts.split_data_sets(statistics)
    observed = by_data_set.mean(axis=1, keepdims=True)
    shifted = simulated - (by_data_set - observed)
    lower, upper = np.quantile(shifted, INTERVAL_QUANTILES, axis=1)
    signs = np.sign(np.round(simulated - by_data_set, 12))
    return pd.DataFrame(
        {
            "observed": observed[:, 0],
            "expected": simulated.mean(axis=1),
            "lower": lower,
            "upper": upper,
            "p_value": (1 + signs.mean(axis=1)) / 2,
        }
    )


def compare_bins_between_units(replicates: Replicates) -> pd.DataFrame:
    """Compare each bin's share of events with its expectation, by Student's t."""
    counts, units = replicates.by_bin, _get_units(replicates)
    bin_count = len(counts.events)
    pairs = np.unique(replicates.row_bins * len(units) + units.row_units)
    degrees = units.count_domain_degrees_of_freedom(*np.divmod(pairs, len(units)), bin_count)
    sd = np.sqrt(np.diag(_compute_bin_covariance(replicates))) / counts.weighted_trials
    return _compare_by_t(*_compute_means(counts, counts.shares), sd, degrees)


def compare_total_between_units(replicates: Replicates) -> pd.DataFrame:
    """Compare the overall share of events with its expectation, by Student's t."""
    counts, total = replicates.by_bin, replicates.by_bin.weighted_trials.sum()
    shares = counts.events.sum(axis=0, keepdims=True) / total
    sd = np.sqrt(_compute_bin_covariance(replicates).sum()) / total
    degrees = _get_units(replicates).degrees_of_freedom
    return _compare_by_t(*_compute_means(counts, shares), sd, degrees)


def compare_calibration_between_units(replicates: Replicates) -> pd.DataFrame:
    """Test the bins' residuals by Wald's statistic and the adjusted F (Archer and Lemeshow 2006).

    With few degrees of freedom it tests the lowest polynomials in the bins' order, and not every
    bin. The table is empty if there are too few for two.
    """
    counts, degrees = replicates.by_bin, _get_units(replicates).degrees_of_freedom
    covariance = _compute_bin_covariance(replicates)
    bins = np.flatnonzero(np.diag(covariance) > 0)  # without those whose outcomes are certain
    count = min(len(bins), max(_MIN_CONTRASTS, degrees // _DEGREES_PER_CONTRAST), degrees - 2)
    if count < 2:
        return pd.DataFrame()
    contrasts = np.zeros((len(covariance), count))
    contrasts[bins] = np.linalg.qr(np.vander(np.linspace(-1, 1, len(bins)), count))[0]
    observed, expected = _compute_means(counts, counts.events)
    statistic = compute_wald_statistic(
        (observed - expected) @ contrasts, contrasts.T @ covariance @ contrasts
    )
    if np.isnan(statistic):
        return pd.DataFrame()
    residual_df = degrees - count + 1
    scale = count * degrees / residual_df
    row = {
        "observed": statistic,
        "expected": scale * residual_df / (residual_df - 2),
        "lower": 0.0,
        "upper": scale * fdtri(count, residual_df, INTERVAL_QUANTILES[1]),
        "p_value": float(compute_wald_p_value(statistic, count, degrees)),
    }
    return pd.DataFrame([row])


def compare_groups_between_units(
    compute_statistic: Callable[[Replicates], Floats],
    linearise: Callable[[Replicates], Floats],
    replicates: Replicates,
) -> pd.DataFrame:
    """Compare a statistic of the groups with its expectation, if the groups' outcomes allow it.

    `linearise` returns values by (group, data set) whose weighted mean varies as the statistic.
    """
    rows, counts = replicates.rows, replicates.by_group
    if rows.group_units is None or not rows.has_comparable_groups:
        return pd.DataFrame()
    observed, expected = _compute_means(counts, linearise(replicates))
    weights = rows.group_weights / len(observed)
    residuals = observed - expected
    influence = weights * (residuals - weights @ residuals)
    statistic = compute_statistic(replicates)[None]
    # A sample that holds none of the rare groups would show no variance.
    variance = np.maximum(
        rows.group_units.compute_covariance(influence[:, None])[0],
        _compute_model_variance(counts, statistic),
    )
    degrees = rows.group_units.degrees_of_freedom
    return _compare_by_t(*_compute_means(counts, statistic), np.sqrt(variance), degrees)


def compare_correlation_between_units(replicates: Replicates) -> pd.DataFrame:
    """Test that the residuals of a group's trials are uncorrelated, if the model says so.

    The statistic sums products over pairs of trials. Unlike a function of a group's share, that has
    a mean of 0 whichever rows are missing at random, and under any weights of the rows.
    """
    rows, design = replicates.rows, replicates.rows.design
    if rows.group_units is None or rows.has_comparable_groups or not rows.has_independent_trials:
        return pd.DataFrame()

    def sum_over_pairs(values: Floats, squares: Floats) -> Floats:
        """Return each group's sum of products, from the rows' sums of values and of squares."""
        return np.bincount(design.group, values) ** 2 - np.bincount(design.group, squares)

    probability, weight = replicates.expected_events / design.trials, design.weight
    events, variance = replicates.observed_events, weight**2 * probability * (1 - probability)
    squares = weight**2 * (events * (1 - 2 * probability) + design.trials * probability**2)
    products = sum_over_pairs(weight * (events - replicates.expected_events), squares)
    sd_products = sum_over_pairs(design.trials * np.sqrt(variance), design.trials * variance)
    if (scale := sd_products.sum()) <= 1e-9 * variance.sum():  # no group has two trials
        return pd.DataFrame()
    correlation = products.sum() / scale
    influence = products - correlation * sd_products
    product_variance = np.maximum(
        rows.group_units.compute_covariance(influence[:, None])[0],
        2 * sum_over_pairs(design.trials * variance, design.trials * variance**2).sum(),
    )
    sd, degrees = np.sqrt(product_variance) / scale, rows.group_units.degrees_of_freedom
    return _compare_by_t(np.array([correlation]), np.zeros(1), sd, degrees)


def _get_units(replicates: Replicates) -> SamplingUnits:
    assert replicates.rows.units is not None, "run_checks uses the replicates if there are no units"
    return replicates.rows.units


def _compute_means(counts: EventCounts, values: Floats) -> tuple[Floats, Floats]:
    """Return the means of `values` over the observed data sets, and over the simulated ones."""
    observed, simulated = counts.split_data_sets(values)
    return observed.mean(axis=-1), simulated.mean(axis=-1)


def _compute_model_variance(counts: EventCounts, values: Floats) -> Floats:
    """Return the replicates' variance of `values`, less the part that is due to missing rows."""
    observed, simulated = counts.split_data_sets(values)
    return np.asarray((simulated.var(axis=-1) - observed.var(axis=-1)).clip(0))


def _compute_bin_covariance(replicates: Replicates) -> Floats:
    """Return the covariance of the bins' weighted residual events, between the units.

    A bin that happens to hold few events shows too little variance. Each therefore has at least the
    model's variance, times the bins' overall design effect if that is below 1.
    """
    counts, units, design = replicates.by_bin, _get_units(replicates), replicates.rows.design
    bins, residuals = replicates.row_bins, replicates.observed_events - replicates.expected_events
    mean_residuals = np.bincount(bins, design.weight * residuals) / counts.weighted_trials
    influence = design.weight * (residuals - design.trials * mean_residuals[bins])
    totals = sparse.coo_array((influence, (units.row_units, bins)), (len(units), bins.max() + 1))
    deviations = units.compute_deviations(totals.toarray())
    covariance = deviations.T @ deviations
    model_variance = _compute_model_variance(counts, counts.events)
    design_effect = np.trace(covariance) / max(model_variance.sum(), 1e-300)
    minimum = min(design_effect, 1) * model_variance
    return np.asarray(covariance + np.diag((minimum - np.diag(covariance)).clip(0)))


def _compare_by_t(
    observed: Floats, expected: Floats, sd: Floats, degrees_of_freedom: ArrayLike
) -> pd.DataFrame:
    """Return the interval about `expected`, and the probability of a value above `observed`."""
    margin = compute_critical_value(degrees_of_freedom) * sd
    difference = np.round(expected - observed, 12)
    return pd.DataFrame(
        {
            "observed": observed,
            "expected": expected,
            "lower": expected - margin,
            "upper": expected + margin,
            "p_value": stdtr(degrees_of_freedom, difference / np.maximum(sd, 1e-100)),
        }
    )
