"""stan/groups.stan against brute force and finite differences, and its posterior on real data."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from engines.stan_evaluation import ProgramEvaluator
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
from monte_carlo import assert_agree, compute_mean_error
from scipy import stats
from scipy.special import log_softmax, softmax
from simulation import build_test_model

from hibermimo.api.facade import Fit
from hibermimo.engines.ml.search import build_starts, find_maximum
from hibermimo.engines.stan.group_program import GroupProgram
from hibermimo.fitting.fit import fit_model
from hibermimo.likelihood.density import LogDensity
from hibermimo.likelihood.parameterization import UnconstrainedParameterization
from hibermimo.likelihood.pointwise import (
    compute_group_log_likelihood,
    compute_total_log_likelihood,
)
from hibermimo.prediction.scores import compute_pointwise_scores
from hibermimo.study.schema import CompareSpec

ALL_CASES = CASES | {"glogit": build_group_mixture_keys("some") | {"link": "glogit"}}


def check_density(model, design, output_directory):
    """Compare the log density at a random point with brute force, and return the evaluator."""
    stan = ProgramEvaluator(GroupProgram(model, design, np.random.default_rng(1)), output_directory)
    (point,) = stan.draw_points()
    parameters, parameterization = (
        stan.convert_point(point),
        UnconstrainedParameterization(model, design),
    )

    prior_sd = np.where(np.arange(parameterization.column_count) == 0, 5, 2.5)
    z_scores = parameterization.expand_parameters(parameters)[0, :, : len(prior_sd)] / prior_sd
    z_scores[1:, model.shared_terms] = 0
    assert not z_scores[:, : len(model.terms)][~model.in_formula].any()
    sigma = parameters.sigma.ravel()[: 1 if model.shares_sigma else None]
    log_odds = point["log_odds"]
    log_prior = (
        stats.halfnorm.logpdf(sigma, scale=2.5).sum()
        + log_softmax(log_odds[:, 0]).sum()
        - (np.sum(z_scores**2) + np.sum(log_odds[:, 1:] ** 2)) / 2
        - np.sum((np.log(parameters.shape) / 0.5) ** 2) / 2
    )
    expected = compute_grid_log_likelihood(model, parameters, design) + log_prior
    assert stan.compute_log_density(point) == pytest.approx(expected, abs=1e-6 * len(model.groups))
    return stan


@pytest.mark.parametrize("case", ALL_CASES)
def test_density_and_gradient(case, tmp_path):
    stan = check_density(*build_grouped_model(ALL_CASES[case], 25), tmp_path)
    assert stan.check_gradient() == stan.program.dimension


def test_density_with_large_groups(tmp_path):
    frame = simulate_grouped_table(8, sizes=(100, 200))
    check_density(*build_test_model(frame, predictors="x", **build_group_mixture_keys()), tmp_path)


def test_density_with_a_large_sigma(tmp_path):
    frame = simulate_grouped_table(40)
    frame["y"] = frame.y.where(frame.w.abs() < 0.3, 1 * (frame.w > 0))
    check_density(*build_test_model(frame, predictors="x", **build_group_mixture_keys()), tmp_path)


def test_a_few_groups_in_separated_components_are_identified():
    frame = pd.DataFrame(
        {"y": [20, 22, 18, 25, 19, 21, 23, 70, 72, 68, 75, 71], "n": 100, "g": range(12)}
    )
    fit = fit_model(
        *build_test_model(
            frame, predictors="1", trials="n", **build_group_mixture_keys(varying="none")
        ),
        1,
        1,
    )
    assert fit.status == "ok"
    assert fit.record.class_sizes == pytest.approx({"1": 7, "2": 5}, abs=1e-3)
    # With the components certain, the weight's posterior is Beta(1 + 7, 1 + 5).
    weight, exact = fit.estimates.loc["weight[1]"], stats.beta(8, 6)
    assert compute_mean_error(weight) < 0.1 * exact.std()
    assert_agree(
        weight[["estimate", "sd"]], [exact.mean(), exact.std()], compute_mean_error(weight)
    )


def estimate_moments_by_importance_sampling(model, design, draws):
    """Return posterior means and sds from the Python likelihood, and the standard errors of both.

    `draws` only set the proposal's location and scale.
    """
    parameterization = UnconstrainedParameterization(model, design)
    points = parameterization.to_unconstrained(parameterization.expand_parameters(draws))
    proposal = stats.multivariate_t(points.mean(axis=0), np.cov(points.T), df=5, seed=1)
    points = proposal.rvs(24_000)
    expanded = parameterization.expand_points(points)
    parameters = parameterization.to_parameters(expanded)
    weight = softmax(
        compute_total_log_likelihood(model, parameters, design)
        - ((expanded[..., :6] / [5, 2.5, 2.5, 2.5, 2.5, 2.5]) ** 2).sum(axis=(1, 2)) / 2
        + np.log(parameters.weight).sum(axis=1)
        + np.where(expanded[..., 5].min(axis=1) > 0, 0, -np.inf)
        - proposal.logpdf(points)
    )
    assert 1 / (weight @ weight) > 400
    values = model.layout.flatten_parameters(parameters)
    squares = (values - weight @ values) ** 2
    sd = np.sqrt(weight @ squares)
    errors = np.sqrt(weight**2 @ squares), np.sqrt(weight**2 @ (squares - sd**2) ** 2) / (2 * sd)
    return weight @ values, sd, *errors


def compute_takeuchi_penalty(model, design):
    """Return the trace of the inverse information times the covariance of the groups' scores."""
    parameterization, rows = (
        UnconstrainedParameterization(model, design),
        design.take_rows(np.argsort(design.group)),
    )
    starts = build_starts(parameterization, np.random.default_rng(1))
    maximum = find_maximum(LogDensity(parameterization), starts)

    def compute_by_group(steps):
        parameters = parameterization.to_parameters(
            parameterization.expand_points(maximum.point + steps)
        )
        return compute_group_log_likelihood(model, parameters, rows).fitted

    scores = (compute_by_group(1e-5 * np.eye(13)) - compute_by_group(-1e-5 * np.eye(13))) / 2e-5
    return np.trace(np.linalg.solve(maximum.information, scores.T @ scores))


@pytest.fixture(scope="module")
def aggression():
    """The rows of the verbal aggression data, and the posterior of a mixture of two components."""
    model, design = build_dataset_model(
        "verbagg", predictors=AGGRESSION, **build_group_mixture_keys()
    )
    result = fit_model(model, design, 1, 1)
    assert result.status == "ok"
    return design, result


def test_the_posterior_agrees_with_the_maximum(aggression):
    table = aggression[1].estimates[:14]
    # The posterior is skewed, which puts some means 0.7 sd from the maximum however long it runs.
    expected = R_REFERENCE["mixture"]["estimate"]
    assert_agree(table["estimate"], expected, compute_mean_error(table), 0.7 * table["sd"])


def test_the_posterior_agrees_with_importance_sampling(aggression):
    design, result = aggression
    table = result.estimates[:14]
    mean, sd, mean_error, sd_error = estimate_moments_by_importance_sampling(
        result.model, design, result.draws.sample
    )
    assert_agree(table["estimate"], mean, np.hypot(compute_mean_error(table), mean_error))
    chain_error = array_stats.mcse(np.moveaxis(result.draw_array[..., :14], 2, 0), method="sd")
    assert_agree(table["sd"], sd, np.hypot(chain_error, sd_error))


def test_the_weight_agrees_with_the_class_size(aggression):
    # Under a uniform prior, the weight's mean is (1 + the class's size) / (2 + the groups).
    weight, size = aggression[1].estimates.iloc[0], aggression[1].record.class_sizes["1"]
    assert_agree((1 + size) / 318, weight["estimate"], compute_mean_error(weight))


def test_a_saved_fit_predicts_the_same_and_scores_its_groups(aggression, tmp_path):
    design, result = aggression
    fit = Fit(result)
    fit.save(tmp_path, diagnostics=False)
    loaded = Fit.load(tmp_path)
    rows = pd.DataFrame({"id": [1, 2, None]} | dict.fromkeys(AGGRESSION.split(" + "), 0))
    pd.testing.assert_frame_equal(loaded.predict(rows), fit.predict(rows))

    # With many groups, leave-one-out costs the mean of Akaike's penalty and Takeuchi's.
    penalty = (13 + compute_takeuchi_penalty(result.model, design)) / 2
    draws = loaded.result.draws.sample
    scores = compute_pointwise_scores(result.model, draws, design, CompareSpec(unit="group"))
    assert len(scores) == 316
    assert not scores["unreliable"].any()
    assert scores["elpd_loo"].sum() == pytest.approx(
        R_REFERENCE["mixture"]["log_likelihood"] - penalty, abs=5
    )
