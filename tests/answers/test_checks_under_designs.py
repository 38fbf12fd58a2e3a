"""Under a survey or with missing rows, a true model passes the checks and a wrong one fails.

The data are simulated.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, ndtr

import hibermimo
from hibermimo.answers.checks import CALIBRATION, CORRELATION, GROUPS, KURTOSIS

SURVEY = {"weights": "w", "strata": "stratum", "clusters": "cluster"}
INTERCEPTS = {"group": "g", "varying": "intercept"}
CLASSES = {"group": "g", "components": 2, "membership": {"per": "group"}}


def fit_model(frame, **settings):
    return hibermimo.fit(frame, **{"outcome": "y", "predictors": "x", "method": "ml"} | settings)


def list_failures(checks):
    """Return the statistics that lie outside their intervals."""
    assert checks[["observed", "lower", "upper"]].notna().all(axis=None)
    return set(checks.statistic[~checks.observed.between(checks.lower, checks.upper)])


def assert_true_model_passes(checks):
    """Assert that no p-value is beyond chance. A misfit cannot be too small."""
    upper_tail = checks.p_value.where(~checks.statistic.isin([CALIBRATION, GROUPS]), 0.5)
    assert min(checks.p_value.min(), 1 - upper_tail.max()) > 0.005


def simulate_survey(seed, square=0.0):
    """Sample 20 strata of two clusters, and events more often. The marginal model is logistic."""
    rng, cluster = np.random.default_rng(seed), np.repeat(range(40), 150)
    x = rng.normal(size=40)[cluster] + rng.normal(0, 0.3, len(cluster))
    latent = 0.6 * rng.normal(size=40)[cluster] + 0.8 * rng.normal(size=len(cluster))
    y = ndtr(latent) < expit(-0.5 + 0.8 * x + square * x**2)
    frame = pd.DataFrame({"y": y, "x": x, "cluster": cluster, "stratum": cluster // 2})
    frame["w"] = np.where(y, 1.5, 4)
    return frame[rng.random(len(frame)) < 1 / frame.w]


def simulate_panel(log_odds, times, rng):
    """Return the rows of a complete panel, with each person's previous and final outcomes."""
    y = rng.logistic(log_odds) > 0
    columns = {
        "g": np.arange(len(y))[:, None],
        "x": times,
        "y": y,
        "previous": np.column_stack([np.zeros(len(y), dtype=bool), y[:, :-1]]),
        "final": y[:, -1:],
    }
    frame = pd.DataFrame({name: np.broadcast_to(v, y.shape).ravel() for name, v in columns.items()})
    return frame.assign(uniform=rng.random(len(frame)))


def drop_out(frame):
    """Remove 40% of the people after each event."""
    return frame[~(frame.previous & (frame.uniform < 0.4)).groupby(frame.g).cummax()]


def simulate_irregular_visits(sigma, square=0.0):
    rng = np.random.default_rng(1)
    times = np.cumulative_sum(rng.exponential(1, (500, 5)), axis=1, include_initial=True)
    log_odds = rng.normal(0, sigma, (500, 1)) - 0.2 * times + square * (times.clip(0, 6) - 3) ** 2
    return drop_out(simulate_panel(log_odds, times, rng))


def test_clusters_outside_the_model_raise_no_more_than_the_nominal_false_alarms():
    def compute_excess_p_value(**design):
        """Test that at most 5% of 8 surveys fail a check."""
        fits = (fit_model(simulate_survey(seed), **design) for seed in range(8))
        return stats.binom.sf(sum(bool(list_failures(fit.checks)) for fit in fits) - 1, 8, 0.05)

    assert compute_excess_p_value(**SURVEY) > 0.01 > compute_excess_p_value(weights="w")


def test_a_missing_square_fails_under_a_survey():
    frame = simulate_survey(0, square=-0.9)
    assert CALIBRATION in list_failures(fit_model(frame, **SURVEY).checks)
    assert_true_model_passes(fit_model(frame, predictors="x + I(x**2)", **SURVEY).checks)


def test_share_of_events_has_the_interval_of_the_stratified_residuals():
    frame = simulate_survey(0).assign(x=0.0)
    share = fit_model(frame, predictors="1", **SURVEY).checks.iloc[0]
    mean = np.average(frame.y, weights=frame.w)
    totals = (frame.w * (frame.y - mean)).groupby(frame.cluster).sum().to_numpy() / frame.w.sum()
    sd = np.sqrt(((totals[::2] - totals[1::2]) ** 2).sum())
    assert share.observed == pytest.approx(mean)
    # Each row's expectation is the mean of 1,000 replicates, which moves the sd by about 0.3%.
    assert (share.upper - share.expected) / stats.t.ppf(0.975, 20) == pytest.approx(sd, rel=0.015)


def test_groups_are_checked_only_where_the_model_describes_them():
    frame = simulate_survey(0)
    clustered = fit_model(frame, group="cluster", **SURVEY)
    assert clustered.checks.statistic.tolist() == ["share of events", CALIBRATION]
    assert clustered.group_checks[["lower", "upper", "p_value"]].isna().all(axis=None)
    # With weights alone, the model claims that the rows are independent.
    assert CORRELATION in list_failures(fit_model(frame, group="cluster", weights="w").checks)
    shuffled = frame.assign(g=np.random.default_rng(1).permutation(frame.cluster))
    assert_true_model_passes(fit_model(shuffled, group="g", weights="w").checks)


def test_groups_that_are_selected_by_their_outcomes_count_by_their_weights():
    rng, times = np.random.default_rng(1), np.arange(8.0)

    def check_sample(intercepts):
        frame = simulate_panel(intercepts[:, None] - 0.1 * times, times, rng)
        frame["w"] = np.where(frame.groupby("g").y.transform("mean") > 0.5, 1, 4)
        frame = frame[frame.groupby("g").uniform.transform("first") < 1 / frame.w]
        frame = frame.assign(cluster=frame.g % 40, stratum=frame.g % 20)
        return frame, fit_model(frame, **INTERCEPTS, **SURVEY, group_weights="mean").checks

    frame, checks = check_sample(rng.normal(0, 1.5, 1200))
    assert_true_model_passes(checks)
    people = frame.groupby("g")[["y", "w"]].mean()
    shares = people.y.repeat(people.w)
    expected = [shares.mean(), shares.std(), (shares == 0).mean(), (shares == 1).mean()]
    np.testing.assert_allclose(checks.observed[:4], expected)
    assert KURTOSIS in list_failures(check_sample(rng.choice([-1.5, 2], 1200))[1])


def test_integer_weights_give_the_bins_of_counts():
    frame = simulate_survey(0).assign(w=lambda rows: 1 + 3 * (rows.x > 0))
    weighted, counted = (
        fit_model(frame, **{key: "w"}).calibration for key in ("weights", "counts")
    )
    columns = ["predicted", "observed"]
    np.testing.assert_allclose(weighted[columns], counted[columns], rtol=1e-5)


def test_irregular_visits_with_dropout_are_checked_through_their_residuals():
    frame = simulate_irregular_visits(1.5)
    fit = fit_model(frame, **INTERCEPTS)
    assert_true_model_passes(fit.checks)
    assert set(fit.checks.basis) == {"conditional"} and fit.group_checks.upper.isna().all()
    assert fit.checks.observed[0] == pytest.approx(frame.y.mean())
    assert CORRELATION in list_failures(fit_model(frame, group="g").checks)
    assert_true_model_passes(fit_model(simulate_irregular_visits(0), group="g").checks)
    curved = simulate_irregular_visits(1.5, square=0.25)
    assert CALIBRATION in list_failures(fit_model(curved, **INTERCEPTS).checks)


def simulate_two_classes():
    """Return a complete panel in which one class keeps the outcome and the other loses it."""
    rng, times = np.random.default_rng(1), np.arange(5.0)
    log_odds = np.where(rng.random((1200, 1)) < 0.4, 1.2 - 1.2 * times, 2.5 - 0.2 * times)
    return simulate_panel(log_odds, times, rng)


def skip_before_a_final_event(frame):
    """Remove half the earlier rows of those whose last outcome is an event."""
    return frame[~(frame.final & (frame.uniform < 0.5) & (frame.x < frame.x.max()))]


@pytest.mark.parametrize("remove_rows", [drop_out, skip_before_a_final_event])
def test_completed_data_pass_the_true_model_and_fail_wrong_ones(remove_rows):
    complete = simulate_two_classes()
    frame = remove_rows(complete)
    fit = fit_model(frame, **CLASSES, optimiser={"starts": 3})
    assert_true_model_passes(fit.checks)
    assert len(fit.checks) == 7 and fit.calibration.trials.sum() == len(complete)
    for table in (fit.checks, fit.calibration, fit.group_checks):
        assert set(table.basis) == {"completed"}
    assert fit.plot("checks").axes[0].get_ylabel() == "Completed share"
    # Imputation recovers the share of people with only events, to within the interval's margin.
    check = fit.checks.set_index("statistic").loc["share of groups with only events"]
    before, after = (rows.groupby("g").y.all().mean() for rows in (complete, frame))
    assert abs(check.observed - before) < check.upper - check.expected < abs(after - before)
    assert CORRELATION in list_failures(fit_model(frame, group="g").checks)
    assert KURTOSIS in list_failures(fit_model(frame, **INTERCEPTS).checks)


def test_a_missing_square_fails_under_dropout_with_and_without_a_survey():
    rng, times = np.random.default_rng(1), np.arange(5.0)
    log_odds = rng.normal(-1, 1.5, (500, 1)) + 0.4 * (times - 2) ** 2
    frame = drop_out(simulate_panel(log_odds, times, rng))
    frame = frame.assign(w=1 + frame.g % 3, cluster=frame.g % 40, stratum=frame.g % 20)
    for design in ({}, SURVEY | {"group_weights": "mean"}):
        straight, curved = (
            fit_model(frame, predictors=terms, **INTERCEPTS, **design).checks
            for terms in ("x", "x + I(x**2)")
        )
        assert CALIBRATION in list_failures(straight)
        assert_true_model_passes(curved)


def test_prior_checks_of_a_sampled_fit_use_the_completed_data(tmp_path):
    frame = drop_out(simulate_two_classes()[:500])
    fit = fit_model(frame, **INTERCEPTS, method="nuts", sampler={"chains": 2})
    fit.save(tmp_path / "fit")
    loaded = hibermimo.load(tmp_path / "fit")
    assert set(loaded.prior_checks.basis) == {"completed"}
    np.testing.assert_allclose(loaded.prior_checks.observed, fit.checks.observed[:4])
