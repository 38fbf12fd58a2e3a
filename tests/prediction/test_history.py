"""Predictions given a group's outcomes, against integrals on a grid and against fitted groups."""

import numpy as np
import pandas as pd
import pytest
from grouped import build_group_mixture_keys, simulate_grouped_table
from monte_carlo import assert_agree
from scipy.special import expit, softmax

import hibermimo

SETTINGS = {"outcome": "y", "group": "g", "method": "ml"}
GRID = np.linspace(-8, 8, 401)


@pytest.fixture(scope="module")
def class_fit():
    frame = simulate_grouped_table(200)
    return frame, hibermimo.fit(
        frame, predictors="x", **build_group_mixture_keys(predictors="w"), **SETTINGS
    )


def test_prediction_and_class_given_outcomes_equal_a_grid_integral(class_fit, tmp_path):
    fit, x = class_fit[1], np.array([0, 1, 1, 2])
    fit.save(tmp_path)
    fit, maximum = hibermimo.load(tmp_path), fit.result.maximum
    observed = pd.DataFrame({"g": list("aaaabbbbb"), "x": [*x, *x, 2], "w": 0.5})
    observed["y"] = [1] * 4 + [0] * 4 + [None]
    rows = pd.DataFrame({"g": ["b", "c", "a"], "x": -1, "w": 0.5}, index=[7, 8, 9])
    intercept = maximum.beta[0, :, :1] + maximum.sigma[0] * GRID
    slope, prior = maximum.beta[0, :, 1:], softmax(maximum.alpha[0] @ [1, 0.5])
    predicted, classified = fit.predict(rows, given=observed), fit.classify(observed)
    for group, row, sign in (("a", 9, 1), ("b", 7, -1)):
        weight = expit(sign * (intercept + slope * x[:, None, None])).prod(axis=0)
        weight *= prior[:, None] * np.exp(-GRID * GRID / 2)
        weight /= weight.sum()
        expected = (weight * expit(intercept - slope)).sum()
        assert predicted.probability[row] == pytest.approx(expected, abs=1e-5)
        membership = classified[classified.group == group].probability
        np.testing.assert_allclose(membership, weight.sum(axis=1), atol=1e-5)
    pd.testing.assert_series_equal(predicted.loc[8], fit.predict(rows).loc[8])


def test_fitted_groups_are_classified_as_they_were_fitted(class_fit):
    frame, fit = class_fit
    pd.testing.assert_frame_equal(fit.classify(frame), fit.classify(), atol=1e-6)


def test_difference_between_classes_of_groups_is_that_of_new_groups(class_fit):
    _, fit = class_fit
    eta = fit.result.maximum.beta[0].sum(axis=1)[:, None] + fit.result.maximum.sigma[0] * GRID
    first, second = 100 * expit(eta) @ softmax(-GRID * GRID / 2)
    difference = fit.effect("component", at={"x": 1}).estimate.item()
    assert difference == pytest.approx(second - first, abs=1e-3)


@pytest.mark.parametrize("terms", ["(1 + x | g)", "(1 | g/job)"])
def test_given_its_fitted_rows_a_group_has_its_fitted_prediction(terms):
    frame = simulate_grouped_table(80)
    fit = hibermimo.fit(frame, predictors=f"x + {terms}", **SETTINGS)
    rows = pd.concat([frame[:10], frame[:2].assign(job="c")], ignore_index=True)
    given = fit.predict(rows, given=frame).probability
    np.testing.assert_allclose(given, fit.predict(rows).probability, atol=1e-3)


def test_a_crossed_factor_keeps_its_fitted_effects():
    rng, (person, item) = np.random.default_rng(1), np.divmod(np.arange(600), 10)
    y = rng.logistic(rng.normal(size=60)[person] + rng.normal(size=10)[item]) > 0
    frame = pd.DataFrame({"y": y, "person": person, "item": item})
    keys = {"predictors": "1 + (1 | person) + (1 | item)", "sampler": {"chains": 2}}
    fit = hibermimo.fit(frame, outcome="y", **keys)
    observed = pd.DataFrame({"person": "new", "item": [0, 1, 2], "y": [True, True, False]})
    actual = fit.predict(pd.DataFrame({"person": ["new"], "item": 5}), given=observed).iloc[0]
    draws = fit.result.draws.thin_sample(400).sample
    eta = (draws.beta[:, 0] + draws.effects[1][:, 0, :, 0]).T[..., None] + draws.sigma[
        :, 0, :1
    ] * GRID
    weight = expit(eta[0]) * expit(eta[1]) * expit(-eta[2]) * np.exp(-GRID * GRID / 2)
    probability = (weight * expit(eta[5])).sum(axis=1) / weight.sum(axis=1)
    assert actual.probability == pytest.approx(probability.mean(), abs=1e-3)
    weight /= weight.sum(axis=1, keepdims=True)
    below = [(weight * (expit(eta[5]) < limit)).sum(axis=1).mean() for limit in actual[1:]]
    assert_agree(below, [0.025, 0.975], np.sqrt(0.025 * 0.975 / 400))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": "maybe"}, "'maybe' is not an outcome"),
        ({"y": None}, "every outcome is blank"),
        ({"g": None}, "needs its group"),
        ({"w": [0, 1]}, "differ in a predictor of membership"),
    ],
)
def test_bad_histories_are_explained(class_fit, change, message):
    observed = pd.DataFrame({"g": "a", "x": [0, 1], "w": 0, "y": 1})
    with pytest.raises(hibermimo.InputError, match=message):
        class_fit[1].predict(observed, given=observed.assign(**change))


def test_an_area_without_data_has_the_whole_spread_between_areas():
    frame = simulate_grouped_table(150)
    fit = hibermimo.fit(frame, predictors="x + (1 | g)", **SETTINGS)
    census = pd.DataFrame({"g": ["new", "new", None], "x": [0, 1, 0]})
    actual = fit.average(by="g", data=census)
    assert actual.estimate[0] == pytest.approx(fit.predict(census[:2]).probability.mean())
    assert actual.upper[1] == pytest.approx(fit.predict(census[2:]).upper.item())
    draws = fit.result.draws.sample
    eta = draws.beta[:, 0, :1] + draws.sigma[:, 0] * GRID
    probability = (expit(eta) + expit(eta + draws.beta[:, 0, 1:])) / 2
    for limit, share in ((actual.lower[0], 0.025), (actual.upper[0], 0.975)):
        below = ((probability < limit) @ softmax(-GRID * GRID / 2)).mean()
        assert_agree(below, share, np.sqrt(0.025 * 0.975 / len(draws)))


def test_simulated_outcomes_have_the_predicted_means_and_share_their_groups_effect(class_fit):
    frame, fit = class_fit
    rows = pd.DataFrame({"g": ["a", "a", None, None], "x": 1, "w": 0})
    outcomes = fit.simulate(rows, draws=4000)
    assert_agree(outcomes.mean(axis=1), fit.predict(rows).probability, 0.5 / np.sqrt(4000))
    correlation = np.corrcoef(outcomes)
    assert correlation[0, 1] > 0.1
    assert_agree(correlation[[0, 2], 3], 0, 1 / np.sqrt(4000))
    for new_groups, predicted_rows in ((False, frame), (True, frame.assign(g=None))):
        outcomes = fit.simulate(draws=1000, new_groups=new_groups)
        assert outcomes.index.equals(frame.index)
        assert_agree(
            outcomes[:50].mean(axis=1),
            fit.predict(predicted_rows[:50]).probability,
            0.5 / 1000**0.5,
        )
    with pytest.raises(hibermimo.InputError, match="draws"):
        fit.simulate(draws=0)
