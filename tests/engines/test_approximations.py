"""The normal approximations that set the sampler's coordinates.

A wrong one leaves the posterior unchanged and only slows the sampler, so no other test detects it.
"""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from simulation import build_test_model, simulate_mixture_table

from hibermimo.engines.stan.family_program import FamilyProgram
from hibermimo.engines.stan.normal_approximation import (
    GaussianFactors,
    compute_bounded_covariance,
    solve_normal_posterior,
)
from hibermimo.engines.stan.row_program import RowProgram


def test_factors_are_recovered_from_the_posterior_that_they_give():
    score, information, prior_sd = np.array([[1.0, -2, 3], [4, 0.5, 2], [2, 0.3, 0]])
    shift, covariance = solve_normal_posterior(np.zeros(3), prior_sd, score, np.diag(information))
    factors = GaussianFactors.from_posterior(shift, np.diag(covariance), prior_sd**2)
    assert factors.score == pytest.approx([1, -2, 0])
    assert factors.information == pytest.approx([4, 0.5, 0])


def test_the_marginal_likelihood_is_that_of_normal_observations():
    observed, noise_variance = np.array([[0.7, -1.5], [0.2, 2.0]])
    prior_variance = np.array([[0, 0], [0.5, 3.0]])
    factors = GaussianFactors(observed / noise_variance, 1 / noise_variance)
    expected = stats.norm.logpdf(observed, 0, np.sqrt(prior_variance + noise_variance)).sum(axis=1)
    actual = factors.compute_marginal_log_likelihood(prior_variance)
    assert actual == pytest.approx(expected - expected[0])


@pytest.mark.parametrize(("includes_prior", "variance"), [(True, 1), (False, 0.8)])
def test_a_covariance_never_exceeds_that_of_the_prior(includes_prior, variance):
    actual = compute_bounded_covariance(np.diag([4.0, -3]), np.array([2.0, 3]), includes_prior)
    assert actual == pytest.approx(np.diag([variance, 9]))


def test_both_pilots_give_the_laplace_approximation_of_a_logistic_regression():
    priors = {"intercept": "normal(1, 0.2)", "coefficient": "normal(0, 0.2)"}
    model, design = build_test_model(
        simulate_mixture_table(400, 4), predictors="x + job", priors=priors
    )
    columns, prior_mean, prior_sd = (
        model.x_scaling.standardise_columns(design.x),
        np.array([1, 0, 0]),
        0.2,
    )
    mode = np.zeros(3)
    for _ in range(10):
        probability = expit(columns @ mode)
        precision = (columns.T * probability * (1 - probability)) @ columns + np.eye(
            3
        ) / prior_sd**2
        gradient = (design.successes - probability) @ columns - (mode - prior_mean) / prior_sd**2
        mode += np.linalg.solve(precision, gradient)
    covariance = np.linalg.inv(precision)

    rng = np.random.default_rng(1)
    sparse, dense = (
        FamilyProgram(model, design, rng).build_data(),
        RowProgram(model, design, rng).build_data(),
    )
    variance = 1 / (prior_sd**-2 + dense["information"][:, 0])
    dense_mean = prior_mean + variance * dense["score"][:, 0]
    dense_cholesky = np.sqrt(variance)[:, None] * dense["correlation_cholesky"][0]
    for mean, cholesky in (
        (sparse["approximate_mean"], sparse["approximate_cholesky"]),
        (dense_mean, dense_cholesky),
    ):
        assert mean == pytest.approx(mode, abs=1e-3)
        assert cholesky == pytest.approx(np.linalg.cholesky(covariance), abs=1e-3)


@pytest.mark.parametrize("program_class", [RowProgram, FamilyProgram])
def test_the_pilot_locates_a_random_intercepts_sigma(program_class):
    rng = np.random.default_rng(1)
    effects = rng.normal(0, 1.2, 60)
    frame = simulate_mixture_table(60, 60).assign(n=200, y=rng.binomial(200, expit(effects)))
    model, design = build_test_model(frame, predictors="1", trials="n", varying="intercept")
    data = program_class(model, design, rng).build_data()
    # With 200 trials in each group, the effects are all but observed.
    location = data["sigma_unit"] * np.logaddexp(0, data["sigma_offset"])
    assert location == pytest.approx([effects.std(ddof=1)], rel=0.05)
    assert data["sigma_unit"] == pytest.approx(location / np.sqrt(2 * 60), rel=0.15)
