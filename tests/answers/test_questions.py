"""Effects and averages, against R's marginaleffects and against means of `predict`."""

import json
import tracemalloc
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import hibermimo

R_RESULTS = json.loads(Path(__file__).with_name("r_effects.json").read_text())
INTERVAL = ["estimate", "lower", "upper"]


@pytest.fixture(scope="module")
def contraception():
    frame = datasets.load_dataset("contraception")
    return frame, hibermimo.fit(frame, outcome="y", predictors=R_RESULTS["formula"], method="ml")


def test_effects_and_averages_equal_marginaleffects(contraception):
    _, fit = contraception
    answers = {
        "child_by_urban": (fit.effect("child", by="urban"), 100),
        "age10_plus_one": (fit.effect("age10", step=1), 100),
        "slope_of_age10_by_urban": (fit.effect("age10", step=1e-5, by="urban"), 1e-3),
        "probability_if_everyone_had_urban": (fit.average(at={"urban": [0, 1]}), 1),
    }
    for name, (actual, unit) in answers.items():
        expected = pd.DataFrame(R_RESULTS[name])
        np.testing.assert_allclose(actual.estimate / unit, expected.estimate, atol=1e-5)
        # R's is the delta method's, which leaves out the curvature that the draws have.
        np.testing.assert_allclose(actual.sd / unit, expected["std.error"], rtol=0.01)
        assert "urban" not in expected or actual.urban.tolist() == [0, 1]


def test_difference_is_computed_per_draw(contraception):
    _, fit = contraception
    both, effect = fit.average(at={"urban": [0, 1]}), fit.effect("urban")
    difference = both.difference(1, 0)
    np.testing.assert_allclose(100 * difference[INTERVAL], effect[INTERVAL])
    np.testing.assert_allclose(100 * difference.draws, effect.draws)
    assert effect.p_value.item() < 1e-6
    slopes = fit.effect("age10", step=1, by="urban").difference(1, 0).iloc[0]
    assert (slopes.p_value < 0.05) == (slopes.lower * slopes.upper > 0)
    assert type(both[both.urban == 1]) is pd.DataFrame
    with pytest.raises(hibermimo.InputError, match="from 0 to 1"):
        both.difference(2, 0)


def test_by_takes_a_column_outside_the_model_and_keeps_its_type(contraception):
    frame, fit = contraception
    actual = fit.average(by=["district", "child"], at={"age10": [-1, 1], "urban": 1})
    assert list(actual.columns[:4]) == ["district", "child", "age10", "estimate"]
    for age, rows in actual.groupby("age10"):
        predicted = fit.predict(frame.assign(age10=age, urban=1)).probability
        expected = predicted.groupby([frame.district, frame.child]).mean()
        pd.testing.assert_series_equal(
            rows.set_index(["district", "child"]).estimate, expected, check_names=False
        )


def test_a_census_is_post_stratified_also_by_a_loaded_fit(contraception, tmp_path):
    frame, fit = contraception
    census = pd.DataFrame({"region": list("bbaa"), "urban": [0, 1, 0, 1], "n": [10, 30, 5, 0]})
    arguments = {"by": "region", "at": {"child": 1, "age10": 0}, "data": census, "weights": "n"}
    actual, p = fit.average(**arguments), fit.predict(census.assign(child=1, age10=0)).probability
    np.testing.assert_allclose(actual.estimate, [p[2], (p[0] + 3 * p[1]) / 4])
    fit.save(tmp_path)
    loaded = hibermimo.load(tmp_path)
    np.testing.assert_allclose(loaded.average(**arguments)[INTERVAL], actual[INTERVAL])
    pd.testing.assert_frame_equal(loaded.effect("age10", data=frame), fit.effect("age10"))
    with pytest.raises(hibermimo.InputError, match="data="):
        loaded.average()


def test_difference_between_known_classes_is_adjusted(mixture):
    frame, fit = mixture
    first, second = (fit.predict(frame.assign(kind=k)).probability for k in ("first", "second"))
    difference = fit.effect("kind", by="job")
    np.testing.assert_allclose(
        difference.estimate, 100 * (second - first).groupby(frame.job).mean()
    )
    pd.testing.assert_frame_equal(difference, fit.effect("component", by="job"))
    assert difference.probability_positive.tolist() == (difference.draws > 0).mean(axis=1).tolist()
    class_means = fit.predict(frame).probability.groupby(frame.kind).mean()
    for by in ("component", "kind"):
        np.testing.assert_allclose(fit.average(by=by).estimate, class_means)
        np.testing.assert_allclose(fit.average(by=by, data=frame).estimate, class_means)
    default_effects = fit.effects.query("predictor == 'x'")[INTERVAL]
    np.testing.assert_allclose(fit.effect("x", by="component")[INTERVAL], default_effects[1:])
    np.testing.assert_allclose(fit.effect("x", data=frame)[INTERVAL], default_effects[:1])


def test_by_takes_a_column_of_the_group_table():
    rng, group = np.random.default_rng(1), np.arange(400) % 8
    frame = pd.DataFrame({"g": group, "x": rng.normal(size=400), "y": rng.integers(2, size=400)})
    groups = pd.DataFrame({"g": range(7, -1, -1), "north": [True] * 3 + [False] * 5})
    fit = hibermimo.fit(frame, groups=groups, outcome="y", group="g", predictors="x", method="ml")
    actual = fit.average(by="north")
    assert actual.north.tolist() == [False, True]
    expected = fit.predict(frame).probability.groupby(group >= 5).mean()
    np.testing.assert_allclose(actual.estimate, expected)


def test_fitted_rows_count_by_their_sampling_weights(contraception):
    frame = contraception[0].assign(
        w=lambda rows: 1 + 4 * rows.urban, n=lambda rows: rows.index % 3
    )
    fit = hibermimo.fit(frame, outcome="y", predictors="age10 * urban", weights="w", method="ml")
    p = fit.predict(frame).probability
    assert fit.average().estimate.item() == pytest.approx(np.average(frame.y, weights=frame.w))
    assert fit.average(weights="n").estimate.item() == pytest.approx(np.average(p, weights=frame.n))
    default_effects = fit.effects.query("predictor == 'age10'")[INTERVAL]
    np.testing.assert_allclose(fit.effect("age10")[INTERVAL], default_effects)


def test_peak_memory_is_far_below_draws_times_rows(contraception):
    ages = np.linspace(-1, 1, 60_000)
    census = pd.DataFrame({"age10": ages, "urban": 1, "child": 0, "area": np.arange(60_000) % 50})
    tracemalloc.start()
    actual = contraception[1].average(by="area", data=census)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * actual.draws.shape[1] * len(census) / 5
    b = contraception[1].estimates.estimate.to_numpy()
    names = contraception[1].estimates.term.tolist()
    eta = b[0] + b[names.index("urban")] + b[names.index("I(age10 ** 2)")] * ages**2
    eta += (b[names.index("age10")] + b[names.index("age10:urban")]) * ages
    np.testing.assert_allclose(actual.estimate, expit(eta).reshape(-1, 50).mean(axis=0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "distrct"}, "Did you mean 'district'"),
        ({"by": "component"}, "no column 'component'"),
        ({"by": ["urban", "urban"]}, "twice"),
        ({"at": {"district": 1}}, "not a predictor"),
        ({"at": {"age10": "old"}}, "not a number"),
        ({"at": {"age10": []}}, "at.age10"),
        ({"at": {"child": 1}}, "Remove it from at"),
        ({"at": {"age10": np.arange(400)}, "by": "district"}, "24,000 rows"),
        ({"weights": "age10"}, "negative"),
        ({"values": (1, 1.0)}, "two that differ"),
        ({"values": (0, 1), "step": 1}, "not both"),
        ({"step": np.inf}, "finite"),
        ({"data": pd.DataFrame({"urban": [1], "child": 1})}, "no column 'age10'"),
        ({"data": [1, 2]}, "pandas DataFrame"),
    ],
)
def test_bad_questions_are_explained(contraception, arguments, message):
    with pytest.raises(hibermimo.InputError, match=message):
        contraception[1].effect("child", **arguments)
