"""Checks must pass for the true model and fail for a misspecified one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from monte_carlo import FALSE_ALARM_RATE, assert_agree, compute_answer_error
from scipy import stats
from scipy.special import expit, logit
from simulation import build_test_model, simulate_mixture_table

import hibermimo
from hibermimo.answers.check_rows import CheckRows
from hibermimo.answers.checks import (
    CALIBRATION,
    CHECKS,
    GROUPS,
    KURTOSIS,
    PredictiveCheck,
    run_checks,
)
from hibermimo.answers.replicates import simulate_replicates
from hibermimo.likelihood.group_effects import redraw_groups
from hibermimo.model.parameters import compute_level_coefficients

INTERCEPTS = {"outcome": "y", "group": "g", "varying": "intercept", "method": "ml"}


def select_failures(table):
    """Return the checks whose observed value lies outside the simulated interval."""
    assert table[["observed", "lower", "upper"]].notna().all(axis=None)
    return table[~table.observed.between(table.lower, table.upper)]


def simulate_groups(intercepts, size):
    """Simulate `size` rows for each group, with these intercepts and a slope of 1 in x."""
    rng, group = np.random.default_rng(2), np.repeat(np.arange(len(intercepts)), size)
    x = rng.normal(size=len(group))
    return pd.DataFrame({"g": group, "x": x, "y": rng.logistic(intercepts[group] + x) > 0})


def test_checks_simulate_what_predict_gives_for_new_groups(mixture):
    frame, fit = mixture
    new = fit.predict(frame.drop(columns="kind").assign(g=None)).probability
    by_group, bins = fit.group_checks, fit.calibration
    np.testing.assert_allclose(by_group.observed, frame.groupby("g").y.mean())
    draws = min(1000, fit.record.min_ess_bulk)
    assert_agree(
        by_group.expected, new.groupby(frame.g).mean(), compute_answer_error(by_group, draws)
    )
    assert bins.trials.tolist() == [90] * 10
    assert_agree(
        bins.expected, new.groupby(pd.qcut(new, 10)).mean(), compute_answer_error(bins, draws)
    )


@pytest.mark.parametrize("size", [3, 20])
def test_true_model_passes(size):
    frame = simulate_groups(np.random.default_rng(1).normal(0, 1.5, 300), size)
    fit = hibermimo.fit(frame, predictors="x", **INTERCEPTS)
    assert (fit.checks.p_value > 0.005).all() and len(fit.checks) == 7
    assert len(fit.calibration) == 10 and len(fit.group_checks) == 300
    assert (
        len(select_failures(fit.calibration)) <= 1 and len(select_failures(fit.group_checks)) < 25
    )


@pytest.mark.parametrize(
    ("intercepts", "statistic"),
    [
        (np.tile([-1.5, 1.5], 100), KURTOSIS),
        (np.repeat([0, -9], [170, 30]), "share of groups with no event"),
        (np.repeat([0, 9], [170, 30]), "share of groups with only events"),
    ],
)
def test_non_normal_intercepts_fail_a_check(intercepts, statistic):
    fit = hibermimo.fit(simulate_groups(intercepts, 30), predictors="x", **INTERCEPTS)
    assert statistic in set(select_failures(fit.checks).statistic)


def test_model_without_intercept_fails_the_share_of_events(quadratic_frame):
    fit = hibermimo.fit(
        quadratic_frame.assign(y=quadratic_frame.y * quadratic_frame.flag),
        outcome="y",
        predictors="0 + x",
        method="ml",
    )
    assert "share of events" in set(select_failures(fit.checks).statistic)


def test_omitted_groups_and_an_omitted_square_fail_a_check(quadratic_frame):
    frame = quadratic_frame.assign(g=quadratic_frame.age.round(-1))  # the outcome depends on age
    pooled = hibermimo.fit(frame, outcome="y", group="g", predictors="x", method="ml")
    assert {"sd of groups' shares", GROUPS} <= set(select_failures(pooled.checks).statistic)
    assert len(select_failures(pooled.group_checks)) >= 2
    straight, curved = (
        hibermimo.fit(frame, predictors=terms, **INTERCEPTS) for terms in ("x", "x + I(x**2)")
    )
    assert CALIBRATION in set(select_failures(straight.checks).statistic) - set(
        select_failures(curved.checks).statistic
    )


def test_registered_check_is_reported(quadratic_frame, monkeypatch):
    def count_events(replicates):
        return replicates.by_group.events.sum(axis=0)

    monkeypatch.setitem(
        CHECKS, "events", PredictiveCheck(count_events, "the count", is_distance=True)
    )
    monkeypatch.setitem(
        CHECKS, "between groups", PredictiveCheck(count_events, "the count", min_group_count=2)
    )
    checks = hibermimo.fit(quadratic_frame, outcome="y", predictors="flag", method="ml").checks
    assert checks.statistic.tolist() == ["share of events", CALIBRATION, "events"]
    share, _, events = checks.itertuples()
    assert (events.observed, events.lower) == (quadratic_frame.y.sum(), 0)
    assert events.upper == pytest.approx(share.upper * len(quadratic_frame))


def classify_correctly(fit, rows):
    """Return for each row whether its outcome is the one that `fit` finds likelier."""
    return (fit.predict(rows).probability > 0.5) == rows.y


def assert_leave_one_out_accuracy(fit, frame, expected):
    """Assert that `fit.accuracy` is near `expected`, and that the in-sample accuracy is not."""
    assert classify_correctly(fit, frame).mean() > expected + 0.05
    assert fit.accuracy.accuracy[0] == pytest.approx(expected, abs=0.03)
    assert fit.accuracy.majority[0] == pytest.approx(max(frame.y.mean(), 1 - frame.y.mean()))


def test_accuracy_with_many_terms_equals_refitting_without_each_row():
    rng = np.random.default_rng(1)
    frame = simulate_groups(rng.normal(0, 2, 40), 3)
    noise = pd.DataFrame(rng.normal(size=(120, 12))).add_prefix("z")
    frame, x = frame.join(noise), np.column_stack([np.ones(120), noise])
    is_correct = []
    for left_out in frame.index:
        rows, y, beta = np.delete(x, left_out, axis=0), frame.y.drop(left_out), np.zeros(13)
        for _ in range(8):  # Newton's method
            p = expit(rows @ beta)
            beta += np.linalg.solve(rows.T * p * (1 - p) @ rows, rows.T @ (y.to_numpy() - p))
        is_correct.append((x[left_out] @ beta > 0) == frame.y[left_out])
    fit = hibermimo.fit(frame, outcome="y", group="g", predictors=" + ".join(noise), method="ml")
    assert_leave_one_out_accuracy(fit, frame, np.mean(is_correct))


CLASSES = {"components": 2, "membership": {"per": "group"}, "optimiser": {"starts": 3}}


@pytest.mark.parametrize("changes", [{}, CLASSES | {"varying": "none"}], ids=["groups", "classes"])
def test_accuracy_in_small_groups_equals_refitting_without_each_row(changes):
    frame = simulate_groups(np.random.default_rng(1).normal(0, 2, 40), 3)
    settings = INTERCEPTS | {"predictors": "1"} | changes
    correct_count = 0
    # Without predictors, a refit depends only on the row's outcome and its group's total.
    for _, rows in frame.groupby([frame.y, frame.groupby("g").y.transform("sum")]):
        refit = hibermimo.fit(frame.drop(rows.index[0]), **settings)
        correct_count += len(rows) * classify_correctly(refit, rows[:1]).item()
    assert_leave_one_out_accuracy(hibermimo.fit(frame, **settings), frame, correct_count / 120)


@pytest.mark.parametrize("per", ["row", "group"])
def test_trials_that_share_a_membership_are_simulated_together(per):
    """One component never has an event and the other always has, so no unit is mixed."""
    frame = simulate_mixture_table(*((40, 40, 1, 9) if per == "row" else (120, 40, 1, 3)))
    settings = {"predictors": "1", "components": 2, "membership": {"per": per}}
    model, design = build_test_model(frame, trials="n", **settings)
    parameters = model.priors.draw_parameters(design, 200, np.random.default_rng(1))
    parameters = replace(parameters, beta=np.tile([[-30.0], [30.0]], (200, 1, 1)))
    rows = CheckRows(model, design, 0 * design.trials)
    replicates = simulate_replicates(model, parameters, rows, np.random.default_rng(2))
    events = replicates.by_group.events[:, 1:]
    assert set(events.ravel()) == {0, 9}
    assert np.corrcoef(events.mean(axis=0), parameters.weight[:, 1])[0, 1] > 0.9


def test_prior_predictive_share_follows_the_intercepts_prior():
    model, design = build_test_model(
        simulate_mixture_table(2000, 4), predictors="1", priors={"intercept": "normal(-2, 0.5)"}
    )
    rng = np.random.default_rng(1)
    parameters = model.priors.draw_parameters(design, 2000, rng)
    replicates = simulate_replicates(
        model, parameters, CheckRows(model, design, 0 * design.trials), rng
    )
    share = run_checks(CHECKS, replicates).set_index("statistic").loc["share of events"]
    expected = stats.logistic.cdf(stats.norm.ppf([0.025, 0.975], -2, 0.5))
    # A 2.5% quantile of 2,000 draws has an error of 0.06 sd, here of the log odds.
    assert_agree(logit([share.lower, share.upper]), logit(expected), 0.06 * 0.5, 0.03)
    assert share.p_value < 0.01


def test_prior_draws_scatter_the_groups_about_gamma_and_keep_shared_terms_equal():
    frame = simulate_mixture_table(200, 20).eval("w = 3 * w - 7")
    settings = {"components": 2, "membership": {"per": "row", "known": "kind"}, "shared": "job"}
    model, design = build_test_model(
        frame, predictors="job", varying="intercept", group_predictors="w", **settings
    )
    rng = np.random.default_rng(1)
    parameters = redraw_groups(model, model.priors.draw_parameters(design, 2000, rng), design, rng)
    np.testing.assert_array_equal(parameters.beta[:, 0, 1], parameters.beta[:, 1, 1])
    mean = parameters.gamma[:, :, 0] @ np.stack([np.ones(20), frame.w[:20]])
    for values, distribution in (
        (
            (compute_level_coefficients(model, parameters)[..., 0] - mean) / parameters.sigma,
            stats.norm(),
        ),
        (parameters.sigma, stats.halfnorm(0, 2.5)),
        (parameters.weight[:, 0], stats.uniform()),
        (parameters.beta[:, 0, 1], stats.norm(0, 2.5 / 0.5)),  # a dummy is scaled by a half
    ):
        assert stats.kstest(values.ravel(), distribution.cdf).pvalue > FALSE_ALARM_RATE


def test_prior_draws_of_slopes_follow_their_learned_scales():
    settings = {"predictors": "x", "varying": "all", "group_predictors": "w"}
    model, design = build_test_model(simulate_mixture_table(200, 20), **settings)
    parameters = model.priors.draw_parameters(design, 2000, np.random.default_rng(1))
    x, w = design.x[:, 1].std(), design.w[:20, 1].std()
    for values, distribution in (
        (parameters.prior_scale.ravel() / 0.25, lambda v: 2 * stats.t.cdf(v, 3) - 1),
        (parameters.gamma[:, 0, 1, 1] * x * w / parameters.prior_scale[:, 0], stats.norm.cdf),
        (parameters.sigma[:, 0, 1] * x / parameters.prior_scale[:, 1], stats.halfnorm.cdf),
    ):
        assert stats.kstest(values, distribution).pvalue > FALSE_ALARM_RATE


def test_sensitivity_is_the_change_from_a_prior_that_counts_twice(quadratic_frame):
    """With a normal posterior that has a closed form, and either sampler must find it."""
    for method in ("nuts", "hmc"):
        settings = {"priors": {"coefficient": "normal(0, 0.2)"}, "method": method}
        fit = hibermimo.fit(quadratic_frame, outcome="y", predictors="age", **settings)
        slope = fit.estimates.iloc[1]
        mean, sd = slope[["estimate", "sd"]] * np.std(quadratic_frame.age) / 0.2
        change = np.hypot(mean * sd / (1 + sd**2), 1 - (1 + sd**2) ** -0.5)
        actual = fit.sensitivity.prior.iloc[1]
        assert_agree(
            actual, change, np.sqrt(np.expm1(change**2) * (1 + 2 * change**2) / slope["ess_tail"])
        )


def test_sensitivity_distinguishes_conflict_from_weak_likelihood(quadratic_frame):
    def diagnose_priors(frame, **settings):
        fit = hibermimo.fit(frame, outcome="y", sampler={"chains": 2}, **settings)
        return fit.sensitivity.set_index("term").diagnosis.to_dict()

    rows = quadratic_frame[:500]
    assert set(diagnose_priors(rows, predictors="age").values()) == {""}
    tight = diagnose_priors(rows, predictors="age", priors={"coefficient": "normal(-1, 0.1)"})
    assert tight["age"] == "prior-data conflict"
    # No row has both, so the data say nothing of the product.
    disjoint = rows.assign(other=(1 - rows.flag) * rows.x)
    assert diagnose_priors(disjoint, predictors="flag:other")["flag:other"] == "weak likelihood"
