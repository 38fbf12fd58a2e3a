"""Monte Carlo EM: its sampler against quadrature, and its estimates against the exact maximum."""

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
    integrate_on_grid,
)
from monte_carlo import FALSE_ALARM_RATE
from scipy import stats
from scipy.special import softmax

from hibermimo.engines.mcem.iteration import MonteCarloEmRun
from hibermimo.fitting.fit import fit_model
from hibermimo.fitting.point import exact_maximum, monte_carlo_em
from hibermimo.fitting.storage import load_result, save_result
from hibermimo.likelihood.parameterization import UnconstrainedParameterization

START = {"weight": [0.6, 0.4], "sigma": [1, 2], "beta": [{"x": 0.5}, {"x": -0.2}]}


@pytest.mark.parametrize("proposal", ["prior", "adapted"])
@pytest.mark.parametrize("case", ["partly known", "probit"])
def test_one_iteration_is_the_exact_em_step(case, proposal):
    settings = {"start": START, "iterations": 1, "proposal": proposal}
    model, design = build_grouped_model(CASES[case], 30, method="mcem", optimiser=settings)
    parameterization = UnconstrainedParameterization(model, design)
    start = parameterization.expand_start(model.spec.optimiser.start)
    runs = [
        MonteCarloEmRun(parameterization, start[0], rng)
        for rng in np.random.default_rng(1).spawn(12)
    ]
    for run in runs:
        run.run_iterations([1500])
    estimates = parameterization.to_parameters(np.array([run.path[1] for run in runs]))

    posterior = softmax(
        integrate_on_grid(model, parameterization.to_parameters(start), design)[0], axis=(1, 2)
    )
    z = np.linspace(-9, 9, posterior.shape[2])
    size = posterior.sum(axis=(0, 2))
    sigma = START["sigma"] * np.sqrt((posterior @ z**2).sum(axis=0) / size)
    for actual, exact in ((estimates.weight, size / 30), (estimates.sigma[..., 0], sigma)):
        error = actual.std(axis=0, ddof=1) / np.sqrt(len(runs))
        assert np.all(error < 0.01)
        assert np.all(
            np.abs(actual.mean(axis=0) - exact) < stats.t.isf(FALSE_ALARM_RATE / 2, 11) * error
        )


@pytest.mark.parametrize(
    "case", [case for case in CASES if case not in ("no intercepts", "three components")]
)
def test_every_feature_reaches_the_maximum(case):
    start = {"beta": START["beta"]}
    model, design = build_grouped_model(CASES[case], method="mcem", optimiser={"start": start})
    point = monte_carlo_em(model, design, seed=1)
    exact = exact_maximum(model, design, 1, near=[point.parameters])
    assert point.converged
    assert 0 < exact.log_likelihood - point.log_likelihood < 0.1


def test_default_settings_on_verbal_aggression(tmp_path):
    fit = fit_model(
        *build_dataset_model(
            "verbagg", predictors=AGGRESSION, method="mcem", **build_group_mixture_keys()
        ),
        1,
        1,
    )
    table, expected = fit.estimates[:14], R_REFERENCE["mixture"]
    assert (fit.status, fit.record.reasons) == ("ok", [])
    assert 0 < expected["log_likelihood"] - fit.record.log_likelihood < 0.1
    assert (np.abs(table["estimate"] - expected["estimate"]) < 0.25 * table["sd"]).all()
    assert table["mc_error"].between(0, 0.05 * table["sd"], "right").all()
    assert fit.path["samples"].is_monotonic_increasing
    np.testing.assert_allclose(fit.path["estimate"][-14:], table["estimate"], equal_nan=False)

    save_result(fit, tmp_path)
    loaded = load_result(tmp_path)
    pd.testing.assert_frame_equal(loaded.path, fit.path, check_dtype=False)
    assert (loaded.diagnostics["statistic"] == "mc_error").sum() == 14


def test_the_monte_carlo_error_is_the_sd_between_seeds():
    settings = {"start": START, "iterations": 15, "samples": [10, 40], "proposal": "prior"}
    model, design = build_grouped_model(
        build_group_mixture_keys(), method="mcem", optimiser=settings
    )
    fit = fit_model(model, design, 0, 1)
    points = [monte_carlo_em(model, design, seed) for seed in range(60)]
    np.testing.assert_allclose(points[0].parameters.beta, fit.maximum.beta, equal_nan=False)
    np.testing.assert_allclose(points[0].path.sigma[0, :, 0], START["sigma"])
    np.testing.assert_allclose(points[0].path.beta[0], [[0, 0.5, 0], [0, -0.2, 0]], atol=1e-12)
    assert (fit.record.iterations, fit.path["samples"].max()) == (15, 40)

    sd_between_seeds = np.std([point.parameters.beta.ravel() for point in points], axis=0, ddof=1)
    errors = [
        fit_model(model, design, 60 + seed, 1).estimates["mc_error"][2:8] for seed in range(6)
    ]
    ratio = np.square(errors).mean(axis=0) / sd_between_seeds**2
    low, high = stats.f.interval(
        1 - FALSE_ALARM_RATE, 6 * 7, 59
    )  # each error comes from eight runs
    assert low < np.median(ratio) < high


def test_too_few_iterations_fail_the_fit():
    settings = {"start": {"sigma": [8, 9]}, "iterations": 1}
    fit = fit_model(
        *build_grouped_model(build_group_mixture_keys(), method="mcem", optimiser=settings), 1, 1
    )
    assert fit.status == "failed"
    assert "below the maximum" in fit.record.reasons[-1]
