"""The predictor's mean probabilities, against the probabilities of rows that are encoded afresh."""

from dataclasses import replace

import numpy as np
import pytest
from simulation import build_test_model, simulate_mixture_table

from hibermimo.likelihood.group_effects import redraw_groups
from hibermimo.likelihood.probabilities import compute_probabilities
from hibermimo.prediction import predictor as predictor_module
from hibermimo.prediction.mean_weights import MeanWeights
from hibermimo.prediction.predictor import Predictor
from hibermimo.prediction.scenarios import Scenario
from hibermimo.readers.formats import read_frame

ROW_COUNT, DRAW_COUNT = 700, 520  # more than one block of rows, and more than one batch of draws
MIXTURE = {"components": 2, "membership": {"per": "row", "known": "some"}}
VARYING = {"varying": "all", "group_predictors": "w"}
VALUES = {"x": [-1.0, 0.5, 2.0], "job": ["b", "a"], "w": [0.0, 1.0]}


def encode_frame(model, frame):
    table = model.encoder.convert_sheet(read_frame(frame, model.encoder.read_request))
    return Predictor(model, model.encoder.encode_table(table), table)


def simulate_case(**settings):
    """Return simulated rows, a model of them, and draws from its prior with group effects."""
    frame, rng = simulate_mixture_table(ROW_COUNT, 9), np.random.default_rng(1)
    model, design = build_test_model(frame, **settings)
    parameters = model.priors.draw_parameters(design, DRAW_COUNT, rng)
    return frame, model, redraw_groups(model, parameters, design, rng)


def assert_means_equal_brute_force(frame, model, parameters, scenarios, changed_frames):
    """Compare random weighted means in three subgroups, for every output of the model."""
    rng, components = np.random.default_rng(2), model.spec.components
    weights = rng.random((components + (components > 1), len(frame)))
    subgroups = rng.integers(3, size=len(frame))
    in_subgroup = weights[:, None] * (subgroups == np.arange(3)[:, None])
    in_subgroup /= in_subgroup.sum(axis=2, keepdims=True)
    expected = [
        in_subgroup @ compute_probabilities(model, parameters, encode_frame(model, changed).design)
        for changed in changed_frames
    ]
    predictor, indices = encode_frame(model, frame).merge_rows(scenarios[0])
    mean_weights = MeanWeights.from_subgroups(weights, subgroups).merge_rows(indices)
    actual = predictor.predict_means(parameters, scenarios, mean_weights)
    expected = np.reshape(expected, (len(scenarios), -1, len(parameters)))
    np.testing.assert_allclose(actual, expected, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize(
    ("settings", "name", "uses_cache"),
    [
        ({"predictors": "x + I(x**2) + job + offset(w)"}, "x", True),
        ({"predictors": "x + job + (1 | g)"}, "job", True),
        ({"predictors": "x + job + (1 + x | g)"}, "x", True),
        ({"predictors": "x + job"} | MIXTURE | VARYING, "job", True),
        ({"predictors": "x + job"} | MIXTURE | VARYING, "w", False),
        ({"predictors": "x * job"}, "job", False),
        ({"predictors": "x + job + offset(x)"}, "x", False),
        ({"predictors": "x + job + (1 | job)"}, "job", False),
        ({"predictors": "x + job", "link": "probit"}, "job", False),
        (
            MIXTURE | {"predictors": "x", "membership": {"per": "row", "predictors": "x"}},
            "x",
            False,
        ),
    ],
)
def test_means_equal_brute_force(settings, name, uses_cache, monkeypatch):
    frame, model, parameters = simulate_case(**settings)
    calls = []

    def record_call(*arguments):
        calls.append(arguments)
        return compute_probabilities(*arguments)

    monkeypatch.setattr(predictor_module, "compute_probabilities", record_call)
    scenarios = [Scenario({name: value}) for value in VALUES[name]]
    changed_frames = [frame.assign(**{name: value}) for value in VALUES[name]]
    assert_means_equal_brute_force(frame, model, parameters, scenarios, changed_frames)
    assert (not calls) == uses_cache


@pytest.mark.parametrize(("intercept", "slope"), [(-2000, 4000), (-800, 200), (800, -200)])
def test_extreme_coefficients_do_not_overflow(intercept, slope):
    frame, model, parameters = simulate_case(predictors="job")
    parameters = replace(parameters, beta=parameters.beta + np.array([intercept, slope]))
    scenarios = [Scenario({"job": job}) for job in "ab"]
    changed_frames = [frame.assign(job=job) for job in "ab"]
    assert_means_equal_brute_force(frame, model, parameters, scenarios, changed_frames)


def test_shifts_components_and_new_groups_equal_brute_force(monkeypatch):
    frame, model, parameters = simulate_case(predictors="x + job", varying="intercept", **MIXTURE)
    frame, parameters = (
        frame.assign(g=frame.g.mask(frame.index < 20)),
        parameters.take_draws(slice(10)),
    )
    monkeypatch.setattr(predictor_module, "_MAX_ENCODED_CELLS", 2 * ROW_COUNT * 3)  # two batches
    changes = [(0.0, 0), (1.5, 0), (1.5, 1)]
    scenarios = [Scenario({"job": "b"}, {"x": shift}, component) for shift, component in changes]
    changed_frames = [
        frame.assign(job="b", x=frame.x + shift, some=model.components[component])
        for shift, component in changes
    ]
    assert_means_equal_brute_force(frame, model, parameters, scenarios, changed_frames)


def test_merged_rows_do_not_depend_on_the_row_order():
    frame, model, _ = simulate_case(predictors="x + job + (1 | g)")
    first, second = (
        encode_frame(model, rows).merge_rows(Scenario({"x": 0.0}))[0]
        for rows in (frame, frame[::-1])
    )
    assert len(first) == 9 * 2
    np.testing.assert_array_equal(first.design.level, second.design.level)
    np.testing.assert_array_equal(first.table["job"], second.table["job"])


def test_row_sample_reproduces_the_weighted_means():
    values = np.linspace(0, 1, 10_000)
    weights = np.array([1 + 0 * values, values**3])
    rows, sampled = MeanWeights.from_subgroups(weights, np.zeros(10_000, int)).sample_rows(200)
    assert 150 < len(rows) <= 200
    # The sample is stratified along the values, so its error is below one stratum's width.
    np.testing.assert_allclose(sampled.matrix @ values[rows], [1 / 2, 4 / 5], atol=1 / 200)
