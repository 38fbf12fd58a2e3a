"""A boundary is a note on a parameter. The data are simulated, or constructed to be simple."""

import numpy as np
import pandas as pd
import pytest
from grouped import simulate_grouped_table
from monte_carlo import assert_agree
from scipy import stats
from scipy.optimize import brentq, minimize
from scipy.special import expit

import hibermimo


def fit_by_ml(frame, **keys):
    return hibermimo.fit(frame, outcome="y", method="ml", **keys)


def assert_valid_intervals(table, estimate="estimate"):
    assert len(table)
    assert (table["lower"] <= table[estimate]).all() and (table[estimate] <= table["upper"]).all()
    assert (table["upper"] - table["lower"] > 1e-4).all()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_levels_with_one_outcome_get_the_mid_p_limit(link):
    counts = pd.DataFrame({"a": list("abcd"), "n": [10, 200, 8, 20], "y": [0, 80, 8, 1]})
    fit = fit_by_ml(counts, trials="n", predictors="a", link=link)
    predictions = fit.predict(counts)
    assert fit.status == "ok"
    np.testing.assert_allclose(predictions["probability"], counts.y / counts.n, atol=1e-6)
    # Each limit is a quantile of 1,000 draws, so its tail's share is binomial.
    tails = [(1 - predictions["upper"][0]) ** 10 / 2, predictions["lower"][2] ** 8 / 2]
    assert_agree(tails, 0.025, np.sqrt(0.025 * 0.975 / 1000))
    assert_valid_intervals(predictions, "probability")
    assert_valid_intervals(fit.effects)


def test_separation_marks_only_the_divergent_coefficient():
    frame = simulate_grouped_table(40).assign(rare=lambda d: 1 * ((d.y == 1) & (d.index % 20 == 0)))
    fit, reduced_fit = (
        fit_by_ml(frame, predictors="x + rare"),
        fit_by_ml(frame[frame.rare == 0], predictors="x"),
    )
    assert (fit.status, list(fit.estimates["note"])) == ("ok", ["", "", "separation"])
    columns = ["estimate", "sd", "lower", "upper"]
    np.testing.assert_allclose(
        fit.estimates[columns][:2], reduced_fit.estimates[columns], atol=1e-6, equal_nan=False
    )
    assert 0 < fit.estimates["lower"].iloc[2] < 2 and fit.estimates["upper"].iloc[2] == np.inf


def test_a_separating_slope_keeps_its_sign_in_every_interval():
    x = np.linspace(-2, 2, 30)
    fit = fit_by_ml(pd.DataFrame({"x": x, "y": x > 0.3}), predictors="x")
    assert fit.estimates["lower"].iloc[1] > 0
    low, between, high = fit.predict(pd.DataFrame({"x": [-1, 0.28, 1.5]})).to_dict("records")
    assert low["upper"] < 0.1 and high["lower"] > 0.9
    assert between["lower"] < 0.1 and between["upper"] > 0.9


@pytest.mark.parametrize("largest", [1e3, 1e6, 1e9])
def test_one_large_value_is_no_separation(largest):
    rng = np.random.default_rng(1)
    x = np.append(rng.normal(50, 10, 400), largest)
    frame = pd.DataFrame({"x": x, "y": rng.logistic(0.1 * (x - 50)) > 0})
    fit, reduced_fit = fit_by_ml(frame, predictors="x"), fit_by_ml(frame[:-1], predictors="x")
    assert list(fit.estimates["note"]) == ["", ""]
    np.testing.assert_allclose(
        *(each_fit.estimates[["estimate", "sd"]] for each_fit in (fit, reduced_fit)),
        1e-4,
        equal_nan=False,
    )


def test_a_cubic_in_a_year_and_a_spline_of_many_zeros_are_fitted():
    rng = np.random.default_rng(1)
    year, x = rng.integers(2000, 2021, 900), rng.exponential(size=900) * (rng.random(900) < 0.3)
    frame = pd.DataFrame({"year": year, "x": x, "y": rng.logistic(np.sin(year / 3) + x) > 0})
    raw, orthogonal, spline = (
        fit_by_ml(frame, predictors=terms)
        for terms in ("year + I(year**2) + I(year**3)", "poly(year, 3)", "bs(x, df=5)")
    )
    assert raw.record.log_likelihood == pytest.approx(orthogonal.record.log_likelihood, abs=1e-5)
    assert (raw.status, spline.status) == ("ok", "ok")


def test_a_sigma_at_zero_answers_as_the_plain_regression():
    """Every group has two events in four rows, which is less than the binomial variance."""
    rng, y = np.random.default_rng(1), np.tile([0, 0, 1, 1], 40)
    frame = pd.DataFrame({"y": y, "x": rng.normal(0.5 * y), "g": np.arange(160) // 4})
    plain_fit, fit = (
        fit_by_ml(frame, predictors="x"),
        fit_by_ml(frame, predictors="x", group="g", varying="1"),
    )
    sigma = fit.estimates.loc["sigma[1,Intercept]"]
    assert (fit.status, sigma["note"], sigma["lower"]) == ("ok", "at zero", 0)
    assert fit.effects.estimate.item() == pytest.approx(plain_fit.effects.estimate.item(), abs=1e-3)
    np.testing.assert_allclose(
        *(each_fit.predict(frame).probability for each_fit in (fit, plain_fit)),
        atol=1e-5,
        equal_nan=False,
    )
    assert fit.accuracy.accuracy[0] == pytest.approx(plain_fit.accuracy.accuracy[0], abs=1.01 / 160)
    assert fit.icc.iloc[0, 2:4].tolist() == [0, 0] and fit.icc["upper"][0] > 0.005


def test_sigmas_interval_is_that_of_the_profile_likelihood():
    rng = np.random.default_rng(2)
    y, (nodes, weight) = (
        rng.binomial(30, expit(rng.normal(0, 0.8, 12))),
        np.polynomial.hermite_e.hermegauss(150),
    )
    counts = pd.DataFrame({"y": y, "n": 30, "g": range(12)})
    fit = fit_by_ml(counts, trials="n", group="g", predictors="1", varying="1")

    def compute_excess_drop(sigma):
        def compute_loss(mean):
            rows = stats.binom.pmf(y[:, None], 30, expit(mean + sigma * nodes))
            return -np.log(rows @ weight / weight.sum()).sum()

        return minimize(compute_loss, 0.0).fun + fit.record.log_likelihood - 1.96**2 / 2

    sigma_row = fit.estimates.loc["sigma[1,Intercept]"]
    limits = [
        brentq(compute_excess_drop, sigma_row["estimate"], bracket) for bracket in (0.05, 2.5)
    ]
    np.testing.assert_allclose(sigma_row[["lower", "upper"]].astype(float), limits, rtol=0.03)


def test_groups_of_single_outcomes_are_rejected():
    frame = simulate_grouped_table(20).assign(g=lambda d: d.index)
    with pytest.raises(hibermimo.InputError, match="of 'g' has a single yes/no outcome"):
        fit_by_ml(frame, predictors="x", group="g", varying="intercept")


def test_latent_classes_with_certain_answers_have_profiles():
    rng, truth = np.random.default_rng(1), np.array([[0, 0.3, 0.1, 0.2, 0], [1, 0.9, 1, 0.7, 0.6]])
    answers = rng.random((300, 5)) < truth[rng.choice(2, 300, p=[0.6, 0.4])]
    frame = pd.DataFrame(answers).reset_index().melt("index", var_name="item", value_name="y")
    keys = {"group": "index", "components": 2, "membership": {"per": "group"}}
    fit = fit_by_ml(frame, predictors="C(item)", **keys)
    assert fit.status == "ok" and "separation" in set(fit.estimates["note"])
    curves = fit.curves.query("scope == 'new'")
    assert_valid_intervals(curves)
    np.testing.assert_allclose(curves["estimate"][5:], truth.ravel(), atol=0.09)
    # An item's overall share is a plain binomial one, whatever the classes' boundaries.
    share = answers.mean(axis=0)
    se = np.sqrt(share * (1 - share) / 300)
    # A 2.5% quantile of 1,000 draws has an error of 0.085 sd.
    for limit, sign in (("lower", -1), ("upper", 1)):
        assert_agree(curves[limit][:5], share + sign * 1.96 * se, 0.085 * se, 0.3 * se)


@pytest.fixture(scope="module")
def separated_classes():
    """The answers and the fit of two classes, which the first item alone separates perfectly."""
    rng, truth = np.random.default_rng(1), np.array([[0, 0.4, 0.45, 0], [1, 0.6, 0.65, 0.3]])
    answers = pd.DataFrame(rng.random((600, 4)) < truth[rng.choice(2, 600)])
    frame = answers.reset_index().melt("index", var_name="item", value_name="y")
    keys = {"group": "index", "components": 2, "membership": {"per": "group"}}
    return answers, fit_by_ml(frame, predictors="C(item)", **keys)


def test_no_left_out_accuracy_beats_the_best_rule_from_the_other_items(separated_classes):
    answers, fit = separated_classes
    best_accuracies = [
        answers.groupby([other for other in answers if other != item])[item]
        .transform("mean")
        .gt(0.5)
        .eq(answers[item])
        .mean()
        for item in answers
    ]
    assert np.mean(best_accuracies) - 0.03 < fit.accuracy.accuracy[0] <= np.mean(best_accuracies)


def test_a_coefficient_without_a_finite_estimate_has_no_difference(separated_classes):
    fit = separated_classes[1]
    separated_terms = set(fit.estimates.query("note == 'separation'").term)
    assert separated_terms and not separated_terms & set(
        fit.differences.query("quantity == 'coefficient'").term
    )
