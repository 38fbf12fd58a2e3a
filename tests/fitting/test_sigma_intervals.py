"""Sigmas' intervals against brute force, and inference from few groups. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_agree
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logsumexp

import hibermimo

CRITICAL_STATISTIC = stats.chi2.isf(0.05, 1)
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(31)
LOG_WEIGHTS = np.log(WEIGHTS / WEIGHTS.sum())
QUANTILE_ERROR = 0.085  # of a 2.5% quantile of 1,000 draws, in standard errors


def fit_by_ml(frame, predictors, **keys):
    return hibermimo.fit(frame, outcome="y", predictors=predictors, method="ml", **keys)


def get_sigmas(fit):
    return fit.estimates.query("parameter == 'sigma'")


def get_coefficients(fit):
    return fit.estimates.query("parameter == 'beta' and group == ''").set_index("term")


def build_panel(log_odds, rng):
    """Return rows for `log_odds` by (group, occasion), and their outcomes in that shape."""
    y = rng.random(log_odds.shape) < expit(log_odds)
    group, occasion = np.indices(y.shape).reshape(2, -1)
    return pd.DataFrame({"y": y.ravel() * 1, "g": group, "t": occasion}), y


def sum_log_likelihoods(y, log_odds):
    """Sum over the last axis of `y`, for `log_odds` by (node..., that axis): (row..., node...)."""
    return np.inner(y, log_expit(log_odds)) + np.inner(~y, log_expit(-log_odds))


def assert_profile_limits(fit, sigma_row, compute_log_likelihood, start):
    """Check the statistic at both limits. `compute_log_likelihood` takes sigma and the rest."""
    for limit in (sigma_row["lower"], sigma_row["upper"]):
        loss = minimize(lambda x, sigma=limit: -compute_log_likelihood(sigma, x), start, tol=1e-3)
        statistic = 2 * (fit.record.log_likelihood + loss.fun)
        if limit == 0:
            assert -0.01 < statistic < CRITICAL_STATISTIC
        else:
            assert statistic == pytest.approx(CRITICAL_STATISTIC, abs=0.03)


def assert_icc_transforms_sigma(fit):
    sigmas, icc = get_sigmas(fit), fit.icc[["lower", "upper"]].to_numpy()
    limits = sigmas[["lower", "upper"]].to_numpy()
    error = QUANTILE_ERROR * np.abs(limits - sigmas[["estimate"]].to_numpy()) / 1.96
    # Near zero the likelihood root is flat, so a quantile's error has no useful bound.
    is_steep = limits > sigmas[["estimate"]].to_numpy() / 2
    implied = np.sqrt(icc / (1 - icc) * np.pi**2 / 3)
    assert_agree(implied[is_steep], limits[is_steep], 1.5 * error[is_steep])


@pytest.mark.parametrize("origin", [0, 2000])
def test_correlated_sigmas_have_the_profile_limits_at_any_origin(origin):
    rng, t = np.random.default_rng(1), np.arange(8)
    effects = rng.normal(size=(2, 50, 1))
    frame, y = build_panel(0.1 * t + effects[0] + 0.4 * effects[1] * (t - 2), rng)
    fit = fit_by_ml(frame.assign(t=frame.t + origin), "t + (1 + t | g)")

    def compute_log_likelihood(slope_sigma, shared_loading, slope_loading, beta):
        """The loadings are those of the effect at t = 3.5."""
        first, second = NODES[:, None, None], NODES[:, None]
        intercept = beta[0] + shared_loading * first + slope_loading * second
        terms = sum_log_likelihoods(y, intercept + (beta[1] + slope_sigma * first) * (t - 3.5))
        return logsumexp(terms + LOG_WEIGHTS[:, None] + LOG_WEIGHTS, axis=(1, 2)).sum()

    def fix_intercept_sigma(sigma, x):
        distance = origin + 3.5
        slope_sigma = (x[0] + np.sqrt(max(sigma**2 - x[1] ** 2, 0))) / distance
        return compute_log_likelihood(slope_sigma, *x[:2], x[2:])

    def fix_slope_sigma(sigma, x):
        return compute_log_likelihood(sigma, *x[:2], x[2:])

    intercept_row, slope_row = (row for _, row in get_sigmas(fit).iterrows())
    assert_profile_limits(fit, slope_row, fix_slope_sigma, [0.5, 0.5, 0, 0])
    assert_profile_limits(fit, intercept_row, fix_intercept_sigma, [0.5, 0.3, 0, 0])


def test_nested_sigmas_have_the_profile_limits():
    rng = np.random.default_rng(2)
    frame, y = build_panel(
        rng.normal(0, 0.8, (60, 1)) + np.repeat(rng.normal(0, 0.8, 20), 3)[:, None] + np.zeros(6),
        rng,
    )
    fit = fit_by_ml(frame.assign(school=frame.g // 3), "(1 | school) + (1 | g)")

    def compute_log_likelihood(outer, inner, mean):
        log_odds = mean + outer * NODES[:, None, None] + inner * NODES[:, None] + np.zeros(6)
        by_class = logsumexp(sum_log_likelihoods(y, log_odds) + LOG_WEIGHTS, axis=2)
        return logsumexp(by_class.reshape(20, 3, -1).sum(axis=1) + LOG_WEIGHTS, axis=1).sum()

    rows = get_sigmas(fit).set_index("factor")
    assert_profile_limits(
        fit, rows.loc["school"], lambda s, x: compute_log_likelihood(s, *x), [1, 0]
    )
    assert_profile_limits(
        fit, rows.loc["g"], lambda s, x: compute_log_likelihood(x[0], s, x[1]), [1, 0]
    )


@pytest.mark.parametrize(("sigma", "reaches_zero"), [(0.3, True), (1.2, False)])
def test_a_mixtures_shared_sigma_reaches_zero_just_if_the_likelihood_ratio_does(
    sigma, reaches_zero
):
    rng, t = np.random.default_rng(3), np.arange(6)
    trend = np.where(rng.random((250, 1)) < 0.4, 1.5 - 0.9 * t, -0.5 + 0.5 * t)
    frame, y = build_panel(trend + rng.normal(0, sigma, (250, 1)), rng)
    keys = {"group": "g", "components": 2, "membership": {"per": "group"}}
    fit, null_fit = (
        fit_by_ml(frame, "t + (1 | g)", shared="sigma", **keys),
        fit_by_ml(frame, "t", **keys),
    )
    statistic, row = (
        2 * (fit.record.log_likelihood - null_fit.record.log_likelihood),
        get_sigmas(fit).iloc[0],
    )
    assert (row["lower"] == 0) == (statistic < CRITICAL_STATISTIC) == reaches_zero

    def compute_log_likelihood(sigma, x):
        log_odds = x[:2, None, None] + x[2:4, None, None] * t + sigma * NODES[:, None]
        log_weights = log_expit([[x[4]], [-x[4]]]) + LOG_WEIGHTS
        return logsumexp(sum_log_likelihoods(y, log_odds) + log_weights, axis=(1, 2)).sum()

    assert_profile_limits(fit, row, compute_log_likelihood, [1.5, -0.5, -0.9, 0.5, 0])
    assert_icc_transforms_sigma(fit)


@pytest.fixture(scope="module")
def large_groups():
    """Twelve groups so large that their log odds are known, as in a normal linear model."""
    rng = np.random.default_rng(4)
    frame = pd.DataFrame(
        {"g": range(12), "n": 20_000, "w": rng.normal(size=12), "a": list("abc") * 4}
    )
    frame["y"] = rng.binomial(frame.n, expit(0.2 * frame.w + rng.normal(0, 0.3, 12)))
    return frame, fit_by_ml(frame, "w + a + (1 | g)", trials="n")


def test_large_groups_get_the_exact_t_and_f_of_least_squares(large_groups):
    frame, fit = large_groups
    x = np.column_stack([np.ones(12), frame.w, frame.a == "b", frame.a == "c"])
    beta, residual_sum = np.linalg.lstsq(x, np.log(frame.y / (frame.n - frame.y)))[:2]
    covariance = residual_sum / 8 * np.linalg.inv(x.T @ x)
    se, table, tests = (
        np.sqrt(np.diag(covariance)),
        get_coefficients(fit),
        fit.tests.set_index("term"),
    )
    # The standard errors remain the maximum's, whose variance divides by 12 and not by 8.
    np.testing.assert_allclose(table.sd, se * np.sqrt(8 / 12), rtol=0.01)
    # Wald's normal interval is 31% shorter.
    np.testing.assert_allclose(table.upper - table.estimate, stats.t.isf(0.025, 8) * se, rtol=0.04)
    statistic = beta[2:] @ np.linalg.solve(covariance[2:, 2:], beta[2:]) / 2
    assert stats.f.isf(tests.p_value["a"], 2, 8) == pytest.approx(statistic, rel=0.08)


def test_an_interval_agrees_with_its_p_value_and_with_the_draws(large_groups, tmp_path):
    large_groups[1].save(tmp_path / "fit")
    for fit in (large_groups[1], hibermimo.load(tmp_path / "fit")):
        row, p_value = get_coefficients(fit).loc["w"], fit.tests.set_index("term").p_value["w"]
        margin = row["upper"] - row["estimate"]
        assert stats.t.isf(p_value / 2, 8) / stats.t.isf(0.025, 8) == pytest.approx(
            abs(row["estimate"]) / margin, rel=0.02
        )
        assert f"{p_value:.3f}" in next(line for line in str(fit).splitlines() if " w " in line)
        limits = np.quantile(fit.draws[0][:, 1], [0.025, 0.975])
        assert_agree(limits, [row["lower"], row["upper"]], 1.5 * QUANTILE_ERROR * margin / 2.3)
        assert_icc_transforms_sigma(fit)


def test_no_test_for_few_groups_depends_on_the_reference_level_or_the_seed(large_groups):
    frame, fit = large_groups
    recoded = fit_by_ml(
        frame.assign(a=frame.a.replace("a", "z")), "w + a + (1 | g)", trials="n", seed=9
    )
    first, second = (each.tests.set_index("term").p_value[["w", "a"]] for each in (fit, recoded))
    np.testing.assert_allclose(first, second, rtol=1e-3)


def test_a_sigma_at_zero_does_not_shrink_the_fitted_groups_to_their_mean():
    """With a flat prior on the variance, a shrinkage factor is a truncated gamma variable."""
    counts = pd.DataFrame({"g": range(20), "n": 400, "y": 200 + np.tile([-9, 9], 10)})
    fit = fit_by_ml(counts, "(1 | g)", trials="n")
    assert get_sigmas(fit)["note"].item() == "at zero"
    shrinkage = np.linspace(0, 1, 1001)
    density = stats.gamma.pdf(shrinkage, (20 - 3) / 2, scale=2 / (20 * 0.9**2))
    averages = fit.average(by="g")
    differences = averages.draws[1::2].mean(axis=0) - averages.draws[::2].mean(axis=0)
    expected = 18 / 400 * np.average(1 - shrinkage, weights=density)
    assert_agree(differences.mean(), expected, differences.std() / np.sqrt(500), 0.05 * expected)


def test_a_sampling_design_scales_the_profile_by_the_design_effect_and_t():
    rng = np.random.default_rng(5)
    counts = pd.DataFrame({"g": range(30), "n": 12})
    counts["y"] = rng.binomial(12, expit(rng.standard_t(3, 30)))
    # Each cluster has four copies of one group, so its design effect is near 4.
    copies = pd.concat([counts.assign(cluster=counts.g, g=counts.g + 30 * k) for k in range(4)])
    fit = fit_by_ml(copies, "(1 | g)", trials="n", clusters="cluster")
    row, plain_row = (
        get_sigmas(fit).iloc[0],
        get_sigmas(fit_by_ml(copies, "(1 | g)", trials="n")).iloc[0],
    )
    scale = (row["sd"] / plain_row["sd"] * stats.t.isf(0.025, 29)) ** 2 / CRITICAL_STATISTIC
    nodes, weights = np.polynomial.hermite_e.hermegauss(120)

    def compute_loss(sigma, mean):
        rows = stats.binom.pmf(counts.y.to_numpy()[:, None], 12, expit(mean + sigma * nodes))
        return -4 * np.log(rows @ weights / weights.sum()).sum()

    lower, at_maximum, upper = (
        minimize(lambda x, sigma=sigma: compute_loss(sigma, x), 0.0).fun
        for sigma in row[["lower", "estimate", "upper"]]
    )
    np.testing.assert_allclose(
        2 * (np.array([lower, upper]) - at_maximum) / scale, CRITICAL_STATISTIC, rtol=0.01
    )
    assert_icc_transforms_sigma(fit)


@pytest.mark.parametrize(("group_count", "expected"), [(8, ["few_groups"]), (60, [])])
def test_a_sigma_from_few_groups_for_their_predictors_has_a_warning(group_count, expected):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(group_count, 3)), columns=["a", "b", "c"])
    frame["y"] = rng.binomial(200, 1 / (1 + np.exp(rng.normal(size=group_count))))
    keys = {"outcome": "y", "trials": "n", "predictors": "a + b + c + (1 | g)", "method": "ml"}
    fit = hibermimo.fit(frame.assign(n=200, g=frame.index), **keys)
    assert [warning.code for warning in fit.warnings] == expected
    assert fit.status == "ok" and ("lies too low" in repr(fit)) == bool(expected)
