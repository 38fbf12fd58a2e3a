"""Tests of coefficients, factors and nested fits, against closed-form results."""

import numpy as np
import pandas as pd
import pytest
from grouped import build_group_mixture_keys, simulate_grouped_table
from scipy import stats

import hibermimo

SETTINGS = {"outcome": "y", "method": "ml"}


def test_wald_tests_equal_those_from_the_information(quadratic_frame):
    rows = quadratic_frame.assign(job=np.where(quadratic_frame.index % 7, quadratic_frame.job, "d"))
    fit = hibermimo.fit(rows, predictors="job + age", **SETTINGS)
    x = np.column_stack([np.ones(len(rows)), pd.get_dummies(rows.job).to_numpy()[:, 1:], rows.age])
    p, b = fit.predict(rows).probability.to_numpy(), fit.estimates.estimate.to_numpy()
    covariance = np.linalg.inv(x.T @ (x * (p * (1 - p))[:, None]))
    joint = b[1:4] @ np.linalg.solve(covariance[1:4, 1:4], b[1:4])
    tests = fit.tests.set_index("term")
    assert tests.index.tolist() == ["Intercept", "job", "job[b]", "job[c]", "job[d]", "age"]
    actual = tests.loc["job", ["df", "statistic", "p_value"]].astype(float)
    np.testing.assert_allclose(actual, [3, joint, stats.chi2.sf(joint, 3)], rtol=1e-5)
    single = 2 * stats.norm.sf(np.abs(b) / np.sqrt(np.diag(covariance)))
    np.testing.assert_allclose(tests.p_value.drop("job"), single, rtol=1e-4)
    assert f"{single[1]:.3f}" in repr(fit) and f"{np.exp(b[1]):#.3g}" in repr(fit)


def test_few_clusters_give_students_t(quadratic_frame):
    fit = hibermimo.fit(
        quadratic_frame.assign(c=quadratic_frame.index % 6),
        predictors="flag",
        clusters="c",
        **SETTINGS,
    )
    estimate, sd = fit.estimates[["estimate", "sd"]].iloc[1]
    assert fit.tests.p_value[1] == pytest.approx(2 * stats.t.sf(abs(estimate) / sd, 5))


def test_sampled_fit_gives_posterior_probabilities(quadratic_frame):
    rows = quadratic_frame[:600]
    sampled = hibermimo.fit(rows, outcome="y", predictors="job", sampler={"chains": 2})
    wald = hibermimo.fit(rows, predictors="job", **SETTINGS).tests.set_index("term").p_value
    tests, draws = sampled.tests.set_index("term"), sampled.draws.reshape(-1, 3)
    assert tests.probability_positive["job[b]"] == (draws[:, 1] > 0).mean()
    # Five standard errors of a share among 1,000 effective draws.
    assert tests.contour_probability["job"] == pytest.approx(wald["job"], abs=0.08)
    assert tests.p_value.isna().all()


def test_likelihood_ratio_tests_allow_for_the_boundary_of_sigma():
    rng, group = np.random.default_rng(1), np.arange(600) // 10
    frame = pd.DataFrame({"g": group, "x": rng.normal(size=600), "z": rng.normal(size=600)})
    effects = rng.normal(0, 0.5, (2, 60))[:, group]
    frame["y"] = rng.logistic(frame.x * (1 + effects[1]) + effects[0]) > 0
    formulas = ["x", "x + z", "x + (1 | g)", "x + (1 + x | g)", "z + I(x**2) + I(z**2)"]
    fits = {f: hibermimo.fit(frame, group="g", predictors=f, **SETTINGS) for f in formulas}
    table = hibermimo.compare(fits).set_index("model")
    for large, small, degrees in (
        ("x + z", "x", [1]),
        ("x + (1 | g)", "x", [0, 1]),
        ("x + (1 + x | g)", "x + (1 | g)", [1, 2]),
    ):
        statistic = 2 * (table.log_likelihood[large] - table.log_likelihood[small])
        expected = np.mean([stats.chi2.sf(statistic, df) if df else 0 for df in degrees])
        assert (table.lrt_against[large], table.lrt_df[large]) == (small, degrees[-1])
        assert table.lrt_p[large] == pytest.approx(expected)
    assert table.lrt_against[formulas[-1]] == ""
    tied = hibermimo.compare(fits["x"], fits["x"])
    assert "does not show that a term has no effect" in tied.note[1]


def test_membership_odds_and_trajectories_by_arm_equal_crosstabs():
    frame = simulate_grouped_table(400).assign(
        arm=lambda rows: np.where(rows.w > 0, "new", "usual")
    )
    settings = build_group_mixture_keys("kind", "arm", varying="none")
    fit = hibermimo.fit(frame, group="g", predictors="x", **settings, **SETTINGS)
    people = frame.groupby("g").first()
    (a, b), (c, d) = counts = pd.crosstab(people.arm, people.kind).to_numpy()
    margins = np.array([0, -1, 1]) * 1.959964 * np.sqrt((1 / counts).sum())
    actual = fit.membership_odds[["estimate", "lower", "upper"]].iloc[0]
    np.testing.assert_allclose(actual, a * d / (b * c) * np.exp(margins), rtol=1e-4)

    actual = fit.trajectories.query("by == 'arm'").set_index(["by_level", "component", "value"])
    grouped = frame.assign(p=fit.predict(frame).probability).groupby(["arm", "kind", "x"])
    expected = grouped.agg(trials=("y", "size"), observed=("y", "mean"), estimate=("p", "mean"))
    np.testing.assert_allclose(actual[list(expected)], expected, rtol=1e-6)
