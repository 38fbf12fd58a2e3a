"""`method: ml` against R, and its statuses and warnings."""

import numpy as np
import pandas as pd
import pytest
from grouped import (
    AGGRESSION,
    CASES,
    R_REFERENCE,
    build_dataset_model,
    build_group_mixture_keys,
    build_grouped_model,
    compute_grid_log_likelihood,
    simulate_grouped_table,
)
from monte_carlo import assert_agree
from simulation import build_test_model, simulate_mixture_table

import hibermimo
from hibermimo.api.facade import Fit
from hibermimo.engines.registry import get_engine
from hibermimo.fitting.fit import fit_model
from hibermimo.fitting.point import exact_maximum
from hibermimo.fitting.storage import load_result, save_result


def run_fit(model_and_design, seed=1):
    return fit_model(*model_and_design, seed, cores=1)


def get_population_rows(fit):
    return fit.estimates[fit.estimates["group"] == ""]


@pytest.mark.parametrize("link", R_REFERENCE["glm"])
def test_one_regression_equals_glm(link):
    formula, expected = (
        R_REFERENCE["glmer"]["contraception"]["predictors"],
        R_REFERENCE["glm"][link],
    )
    fit = run_fit(
        build_dataset_model("contraception", None, predictors=formula, link=link, method="ml")
    )
    for name in ("log_likelihood", "aic", "bic"):
        assert getattr(fit.record, name) == pytest.approx(expected[name], abs=1e-6)
    np.testing.assert_allclose(fit.estimates["estimate"], expected["estimate"], atol=1e-6)
    if link == "logit":  # for the others, glm has the expected information and we the observed
        np.testing.assert_allclose(fit.estimates["sd"], expected["sd"], atol=1e-6)
    assert fit.status == "ok"
    assert get_engine(fit.model.spec).get_stan_source(fit.model) is None


@pytest.mark.parametrize("name", R_REFERENCE["glmer"])
def test_a_random_intercept_equals_lme4(name):
    expected = R_REFERENCE["glmer"][name]
    keys = {"predictors": expected["predictors"], "varying": "intercept", "method": "ml"}
    fit = run_fit(build_dataset_model(name, expected["group"], **keys))
    assert fit.status == "ok"
    assert fit.record.log_likelihood == pytest.approx(expected["log_likelihood"], abs=1e-4)
    np.testing.assert_allclose(
        get_population_rows(fit)["estimate"], expected["estimate"], atol=1e-3
    )
    np.testing.assert_allclose(get_population_rows(fit)["sd"][:-1], expected["sd"], atol=1e-3)


def test_a_group_predictor_equals_the_same_column_as_a_row_predictor():
    keys = {"varying": "intercept", "method": "ml", "group_predictors": "school_ses"}
    fit = run_fit(build_dataset_model("bdf", "school", predictors="iq_verb + ses10", **keys))
    slope = fit.estimates.loc["gamma[1,Intercept,school_ses]"]
    expected = R_REFERENCE["glmer"]["bdf"]
    assert slope["estimate"] == pytest.approx(expected["estimate"][3], abs=1e-3)
    assert slope["sd"] == pytest.approx(expected["sd"][3], abs=1e-3)


@pytest.mark.parametrize(("name", "formula"), [("ohio", "age + smoke"), ("verbagg", AGGRESSION)])
def test_log_likelihood_is_at_least_that_of_flexmix(name, formula):
    assert R_REFERENCE["flexmix"][name]
    for components, expected in R_REFERENCE["flexmix"][name].items():
        keys = build_group_mixture_keys(components=components, varying="none")
        point = exact_maximum(
            *build_dataset_model(name, predictors=formula, method="ml", **keys), seed=1
        )
        assert point.log_likelihood >= expected - 1e-3


def test_two_components_with_random_intercepts():
    fit = run_fit(
        build_dataset_model(
            "verbagg", predictors=AGGRESSION, method="ml", **build_group_mixture_keys()
        )
    )
    record, table, expected = fit.record, get_population_rows(fit), R_REFERENCE["mixture"]
    assert (record.status, record.free_parameters, record.starts) == ("ok", 13, 50)
    assert 10 < record.starts_agreeing < 50
    assert record.log_likelihood == pytest.approx(expected["log_likelihood"], abs=1e-6)
    assert record.bic == pytest.approx(expected["bic"], abs=1e-5)
    np.testing.assert_allclose(table["estimate"], expected["estimate"], atol=1e-4)
    np.testing.assert_allclose(table["sd"][2:], expected["sd"], atol=1e-4)
    # The second sigma's profile is a quarter wider than its curvature implies, and the coefficients
    # follow it, so compare the draws' limits with the sigmas' own. Each has an error of 0.085 sd.
    draws, sigmas = fit.draw_array[0], table[12:]
    limits = np.quantile(draws[:, 12:14], [0.025, 0.975], axis=0)
    assert_agree(limits, sigmas[["lower", "upper"]].T, 0.085 * sigmas["sd"])
    # Of 500 mirrored pairs, an sd has a relative error of 1 / sqrt(1000).
    assert_agree(draws[:, :7].std(axis=0) / table["sd"][:7], 1, 1000**-0.5)

    # At a maximum, each weight is the mean of the groups' probabilities.
    probability = fit.membership["probability"].to_numpy().reshape(316, 2)
    np.testing.assert_allclose(probability.mean(axis=0), expected["estimate"][:2], atol=1e-5)
    assert record.class_sizes["1"] == pytest.approx(316 * expected["estimate"][0], abs=1e-2)
    assert record.entropy == pytest.approx(
        1 + (probability * np.log2(probability)).sum() / 316, abs=1e-6
    )


def test_a_flat_coefficient_in_one_component_leaves_the_other_interpreted():
    fit = run_fit(
        build_dataset_model(
            "ohio", predictors="age + smoke", method="ml", **build_group_mixture_keys()
        )
    )
    assert fit.status == "ok"
    assert fit.estimates.loc["beta[2,age]", "note"] == "not determined"
    assert np.isnan(fit.estimates.loc["beta[2,age]", "sd"])
    assert fit.estimates.loc["beta[1,age]", "sd"] < 0.1
    first, second = np.unique(np.round(fit.record.start_log_likelihoods, 2))[:-3:-1]
    assert f"another maximum is only {first - second:.1f}" in fit.record.reasons[0]


def test_a_sigma_at_zero_is_marked():
    fit = run_fit(
        build_dataset_model(
            "bacteria", predictors="late", method="ml", **build_group_mixture_keys()
        )
    )
    assert fit.record.log_likelihood == pytest.approx(-96.50367154, abs=1e-6)
    assert fit.estimates.loc["sigma[1,Intercept]", ["lower", "note"]].tolist() == [0, "at zero"]


def test_a_sigma_without_a_maximum_is_unidentified():
    frame = simulate_grouped_table(40).assign(y=lambda d: 1 * (d.w > 0))
    fit = run_fit(build_test_model(frame, predictors="1", varying="intercept", method="ml"))
    assert fit.status == "unidentified"
    assert fit.estimates.loc["sigma[1,Intercept]", "note"] == "unbounded"
    (warning,) = fit.warnings
    assert (warning.code, warning.parameter) == ("unbounded_parameter", "sigma[1,Intercept]")


def test_components_that_the_data_do_not_need_are_unidentified():
    rng = np.random.default_rng(1)
    counts = pd.DataFrame({"y": rng.integers(9, 12, 30), "n": 20, "g": range(30)})
    keys = build_group_mixture_keys(varying="none") | {"trials": "n", "method": "ml"}
    fit = run_fit(build_test_model(counts, predictors="1", **keys))
    assert fit.status == "unidentified" and "use fewer components" in fit.record.reasons[-1]
    assert np.ptp(fit.draw_array, axis=1).max() == 0


def test_a_latent_mixture_of_single_outcomes_is_unidentified():
    keys = {"components": 2, "membership": {"per": "row"}, "method": "ml"}
    assert (
        run_fit(build_test_model(simulate_mixture_table(300, 4), predictors="x", **keys)).status
        == "unidentified"
    )


def test_a_component_of_fewer_than_five_trials_has_collapsed():
    """One group has only events, so a separate component fits it best."""
    keys = build_group_mixture_keys(varying="none") | {
        "trials": "n",
        "method": "ml",
        "predictors": "1",
    }
    codes = []
    for size in (4, 6):
        counts = pd.DataFrame({"y": [1] * 30 + [size], "n": [50] * 30 + [size], "g": range(31)})
        codes.append(
            [warning.code for warning in run_fit(build_test_model(counts, **keys)).warnings]
        )
    assert codes[0] == ["collapsed_component", "unidentified_components"]
    assert "collapsed_component" not in codes[1]


def test_the_truth_is_recovered_with_its_membership_predictor():
    fit = run_fit(
        build_grouped_model(
            build_group_mixture_keys("some", "w"),
            600,
            shared="job",
            method="ml",
            optimiser={"starts": 3},
        )
    )
    truth = [-0.5, 1, -1, 0.9, 0.5, 1, -0.7, 0.5, 0.8, 1.3]
    table = get_population_rows(fit)[2:]
    assert fit.status == "ok"
    assert (np.abs(table["estimate"] - truth) < 3.5 * table["sd"]).all()
    assert table["sd"].max() < 0.2


def test_a_given_start_keeps_its_component_order():
    start = {"weight": [0.4, 0.6], "beta": [{"Intercept": -1, "x": 1}, {"Intercept": 1, "x": -1}]}
    given_start_fit = run_fit(
        build_grouped_model(build_group_mixture_keys(), method="ml", optimiser={"start": start})
    )
    default_fit = run_fit(build_grouped_model(build_group_mixture_keys(), method="ml"))
    assert given_start_fit.record.starts == 1
    assert given_start_fit.maximum.beta[0, 0, 1] > 0
    assert default_fit.maximum.weight[0, 0] > 0.5
    np.testing.assert_allclose(
        given_start_fit.maximum.beta[0, ::-1], default_fit.maximum.beta[0], atol=1e-4
    )


@pytest.mark.parametrize("case", ["no intercepts", "membership predictors", "two formulas"])
def test_a_fit_round_trips_through_save_and_load(case, tmp_path):
    model, design = build_grouped_model(CASES[case], method="ml", optimiser={"starts": 5})
    fit = run_fit((model, design))
    assert fit.record.log_likelihood == pytest.approx(
        compute_grid_log_likelihood(model, fit.maximum, design), abs=1e-6
    )
    save_result(fit, tmp_path / "a")
    save_result(run_fit((model, design)), tmp_path / "b")
    for name in ("estimates.csv", "membership.csv", "diagnostics.csv"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()

    loaded = load_result(tmp_path / "a")
    rows = simulate_grouped_table(60)[:20].assign(g=lambda d: d.g.where(d.index % 2 == 0, "new"))
    pd.testing.assert_frame_equal(
        hibermimo.load(tmp_path / "a").predict(rows), Fit(fit).predict(rows)
    )
    assert loaded.record == fit.record
    pd.testing.assert_frame_equal(loaded.membership, fit.membership)
    pd.testing.assert_frame_equal(loaded.estimates, fit.estimates)
    np.testing.assert_array_equal(loaded.maximum.membership, fit.maximum.membership)
    assert set(loaded.posterior.children) - {"nodes"} == {
        "normal_approximation",
        "maximum",
        "linearisation",
    }
    assert "rhat" not in set(loaded.diagnostics["statistic"])
