"""Nested, correlated and crossed effects: against exact values on real data, and a known truth."""

import json
from functools import cache
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_agree, compute_mean_error
from scipy.special import expit, logsumexp
from simulation import build_test_model
from terms import CASES, CLASSES, integrate_on_product_grid, simulate_panel

import hibermimo
from hibermimo.fitting.fit import fit_model

REFERENCE = Path(__file__).parents[1] / "reference" / "terms"
TWO_CHAINS = {"sampler": {"chains": 2}}


@cache
def read_reference(name):
    return json.loads((REFERENCE / f"{name}.json").read_text())


def fit_reference_model(name, method):
    frame, formula = datasets.load_dataset(name.partition("_")[0]), read_reference(name)["formula"]
    return hibermimo.fit(frame, outcome="y", predictors=formula, method=method, cores=1)


def get_population_rows(fit, parameter):
    return fit.estimates.query("group == '' and parameter == @parameter")


@pytest.mark.parametrize("name", ["contraception_correlated", "guimmun_nested", "guprenat_nested"])
def test_ml_equals_the_exact_values(name):
    fit, exact = fit_reference_model(f"{name}.exact", "ml"), read_reference(f"{name}.exact")
    assert fit.status == "ok"
    assert fit.record.log_likelihood == pytest.approx(exact["logLik"], abs=1e-4)
    beta = get_population_rows(fit, "beta").set_index("term")
    sigma = get_population_rows(fit, "sigma").set_index(
        "term" if "correlation" in exact else "factor"
    )
    assert beta.estimate.to_dict() == pytest.approx(exact["coef"], abs=1e-3)
    assert beta.sd.to_dict() == pytest.approx(exact["se"], rel=0.01)
    assert sigma.estimate.to_dict() == pytest.approx(exact["sd"], abs=1e-3)
    if "correlation" in exact:
        assert get_population_rows(fit, "correlation").estimate.item() == pytest.approx(
            exact["correlation"], abs=1e-3
        )
    else:
        assert sigma.sd.to_dict() == pytest.approx(exact["sd_se"], rel=0.01)
    if name == "guimmun_nested":
        variance = pd.Series(exact["sd"]) ** 2
        shares = (variance / (variance.sum() + np.pi**2 / 3)).to_dict()
        assert fit.icc.set_index("factor").estimate.to_dict() == pytest.approx(shares, abs=1e-3)


def test_nuts_lies_near_the_maximum():
    name = "contraception_correlated.exact"
    fit, maximum = fit_reference_model(name, "nuts"), read_reference(name)
    beta = get_population_rows(fit, "beta")
    assert fit.status == "ok"
    coef, se = (np.array(list(maximum[key].values())) for key in ("coef", "se"))
    assert_agree(beta.estimate, coef, compute_mean_error(beta), allowance=0.4 * se)


def test_a_growth_mixture_recovers_a_known_truth():
    group_count, keys = 1500, {"method": "ml", "optimiser": {"starts": 6}}
    rng = np.random.default_rng(1)
    g, t = np.arange(group_count * 8) // 8, np.arange(group_count * 8) % 8
    component = 1 * (rng.random(group_count) < 0.35)
    beta, sd, rho = np.array([[-2.5, 0.7], [2.0, -0.6]]), np.array([1.0, 0.2]), -0.4
    covariance = np.outer(sd, sd) * np.array([[1, rho], [rho, 1]])
    coefficients = beta[component] + rng.multivariate_normal([0, 0], covariance, group_count)
    frame = pd.DataFrame(
        {
            "g": g,
            "t": t,
            "y": rng.random(len(g)) < expit(coefficients[g, 0] + coefficients[g, 1] * t),
        }
    )
    fit = hibermimo.fit(frame, outcome="y", cores=1, **CASES["shared growth"], **keys)
    table = fit.estimates.query("group == '' and parameter != 'prior_scale'")
    assert fit.status == "ok"
    truth = [0.65, 0.35, *beta.ravel(), *sd, *sd, rho, rho]
    assert ((table.estimate - truth).abs() < 3.5 * table.sd).all()
    assert (table.sd < [0.02, 0.02, *[0.15, 0.04] * 2, *[0.2, 0.05] * 2, 0.3, 0.3]).all()
    assert fit.record.free_parameters == 8


def test_a_growth_mixtures_maximum_is_its_likelihood_by_brute_force():
    keys = CASES["shared growth"] | {"method": "ml", "optimiser": {"starts": 3}}
    model, design = build_test_model(simulate_panel(80, sd=(1.0, 0.3, 0.0)), **keys)
    fit = fit_model(model, design, seed=1, cores=1)
    joint = integrate_on_product_grid(model, fit.maximum, design)[0]
    assert fit.record.log_likelihood == pytest.approx(logsumexp(joint, axis=1).sum(), abs=1e-4)


@pytest.mark.parametrize("method", ["ml", "nuts"])
def test_the_origin_and_unit_of_a_slope_change_no_prediction(method):
    frame = simulate_panel(60, size=10, sd=(1.0, 0.3, 0.0))
    rescaled = frame.assign(t=2000 + 0.01 * frame.t)
    keys = CASES["correlated"] | (TWO_CHAINS if method == "nuts" else {})
    fits = [
        hibermimo.fit(table, outcome="y", method=method, cores=1, **keys)
        for table in (frame, rescaled)
    ]
    first, second = (
        fit.predict(table.assign(g=None).head(8))
        for fit, table in zip(fits, (frame, rescaled), strict=True)
    )
    error = (first.upper - first.lower) / 4 / np.sqrt(200) * (method == "nuts")
    assert_agree(first.probability, second.probability, error, allowance=1e-5)
    assert [fit.status for fit in fits] == ["ok", "ok"]


def test_a_correlation_of_one_gives_a_note():
    """Each group is a mirror image of another, in which only the last visits can differ."""
    visits = pd.DataFrame({"t": [0, 1, 2], "n": 20})
    events = [[11, 13, 15], [9, 7, 5], [12, 15, 18], [8, 5, 2], [10, 10, 10]] * 4
    frame = pd.concat(visits.assign(g=g, y=y) for g, y in enumerate(events)).reset_index()
    fit = hibermimo.fit(frame, outcome="y", trials="n", predictors="t + (t | g)", method="ml")
    correlation = get_population_rows(fit, "correlation").iloc[0]
    assert (fit.status, correlation.note) == ("ok", "at its limit")
    assert correlation.lower < 0.99 and correlation.estimate == pytest.approx(1)
    assert get_population_rows(fit, "beta").sd.notna().all()
    for table in (fit.predict(frame), fit.effects, fit.estimates):
        assert len(table) and (table.upper > table.lower).all()


def test_with_zero_sigmas_the_fit_is_the_plain_regression():
    frame = pd.DataFrame(
        {"g": np.arange(40) // 4, "sub": np.arange(40) // 2, "t": [0, 1] * 20, "n": 10}
    )
    frame["y"] = 3 + 3 * frame.t
    keys = {"outcome": "y", "trials": "n", "method": "ml"}
    plain = hibermimo.fit(frame, predictors="t", **keys)
    for term in ("(1 + t | g)", "(1 | g/sub)"):
        fit = hibermimo.fit(frame, predictors=f"t + {term}", **keys)
        assert (fit.status, set(get_population_rows(fit, "sigma").note)) == ("ok", {"at zero"})
        np.testing.assert_allclose(
            get_population_rows(fit, "beta")[["estimate", "sd"]],
            plain.estimates[["estimate", "sd"]],
            atol=1e-4,
        )
        np.testing.assert_allclose(fit.predict(frame).probability, frame.y / 10, atol=1e-5)


def test_random_intercept_in_lme4_notation_equals_varying_intercept():
    frame = simulate_panel(40)
    keys = {"outcome": "y", "method": "ml"}
    formula_fit = hibermimo.fit(frame, predictors="x + (1 | g)", **keys)
    varying_fit = hibermimo.fit(frame, predictors="x", group="g", varying="intercept", **keys)
    pd.testing.assert_frame_equal(formula_fit.estimates, varying_fit.estimates)


@pytest.mark.parametrize("method", ["ml", "nuts"])
def test_an_offsets_unit_moves_only_the_intercept(method):
    frame = simulate_panel(20)
    keys = {"outcome": "y", "method": method, "link": "cloglog", "cores": 1}
    months, seconds = (
        hibermimo.fit(frame, predictors=f"x + offset(log({unit} * months))", **keys).estimates
        for unit in (1, 2_600_000)
    )
    error = (
        np.hypot(compute_mean_error(months), compute_mean_error(seconds)) if method == "nuts" else 0
    )
    assert_agree(seconds.estimate, months.estimate - [np.log(2.6e6), 0], error, allowance=1e-6)


@pytest.mark.parametrize(
    "keys",
    [
        CASES["nested"] | {"method": "ml"},
        CASES["offset"] | {"method": "ml"},
        CASES["centred"] | {"method": "ml"},
        CLASSES
        | {
            "predictors": "x + (1 | g:sub)",
            "group": "g",
            "method": "ml",
            "optimiser": {"starts": 3},
        },
        {"predictors": "x + t + (1 + t | g) + (1 | rater)"},
        {
            "predictors": "x + t + (1 | rater)",
            "varying": "all",
            "group_predictors": "w",
            "group": "g",
            **TWO_CHAINS,
        },
    ],
)
def test_every_answer_is_saved_and_a_loaded_fit_predicts_the_same(keys, tmp_path):
    frame = simulate_panel(40, size=8)
    fit = hibermimo.fit(frame, outcome="y", cores=1, **{"group": "g"} | keys)
    fit.save(tmp_path)
    loaded = hibermimo.load(tmp_path)
    new_rows = frame.head(12).assign(sub=[0, 9] * 6, rater=[0, 1, 99] * 4, g=[0, 1, 2, 999] * 3)
    pd.testing.assert_frame_equal(loaded.predict(new_rows), fit.predict(new_rows))
    pd.testing.assert_frame_equal(loaded.estimates, fit.estimates, check_dtype=False)
    mean_probabilities = [fit.predict(frame.assign(x=x)).probability.mean() for x in (0, 1)]
    effect = loaded.effects.query("predictor == 'x' and component == ''").estimate.item()
    assert effect == pytest.approx(100 * np.diff(mean_probabilities).item(), abs=1e-6)
    assert 0.5 < loaded.accuracy.accuracy[0] < 0.9


@pytest.mark.parametrize("case", ["nested", "correlated"])
def test_accuracy_equals_leave_one_out_accuracy(case):
    frame = simulate_panel(150, size=5, sd=(1.5, 0.5, 1.5))
    fit = hibermimo.fit(frame, outcome="y", method="ml", **CASES[case])
    design = build_test_model(frame, method="ml", **CASES[case])[1]
    observed = integrate_on_product_grid(fit.model, fit.result.maximum, design)[0][:, 0]
    log_ratio = np.empty(len(design))
    for visit in range(5):
        flipped = design.take_rows(np.arange(len(design)))
        rows = frame.t.to_numpy() == visit
        flipped.successes[rows] = 1 - flipped.successes[rows]
        alternative = integrate_on_product_grid(fit.model, fit.result.maximum, flipped)[0][:, 0]
        log_ratio[rows] = (observed - alternative)[design.group[rows]]
    # Leaving a row out also moves the coefficients a little, which changes only near ties.
    assert (log_ratio > 0.1).mean() <= fit.accuracy.accuracy[0] <= (log_ratio > 0).mean()


def test_models_that_group_differently_are_compared_by_bic_and_by_folds():
    frame = simulate_panel(100, size=12, sd=(0.7, 0.0, 2.0))
    formulas = {"two": "x + t + (1 | g)", "three": "x + t + (1 | g/sub)"}
    exact = {
        name: hibermimo.fit(frame, outcome="y", predictors=formula, method="ml")
        for name, formula in formulas.items()
    }
    tables = [hibermimo.compare(exact)]
    tables += [hibermimo.compare(exact, folds=3, unit=unit) for unit in ("row", "group")]
    for table in tables:
        assert table[["model", "verdict"]].values.tolist() == [["three", "best"], ["two", "worse"]]


def test_any_correlation_fits_where_a_sigma_may_be_zero():
    frame = simulate_panel(60, sd=(1.0, 0.0, 0.0))
    fit = hibermimo.fit(frame, outcome="y", method="ml", **CASES["correlated"])
    simpler = hibermimo.fit(frame, outcome="y", method="ml", predictors="x + t + (1 | g)")
    assert 0 < 2 * (fit.record.log_likelihood - simpler.record.log_likelihood) < 3
    assert get_population_rows(fit, "correlation")[["lower", "upper"]].values.tolist() == [[-1, 1]]


def test_the_membership_unit_is_not_guessed_from_a_pair_of_columns():
    with pytest.raises(hibermimo.InputError, match=r"data\.group.*join them in one"):
        hibermimo.fit(
            simulate_panel(20), outcome="y", method="ml", predictors="(1 | g:sub)", **CLASSES
        )
