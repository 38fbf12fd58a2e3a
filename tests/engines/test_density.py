"""`LogDensity`: its prior, its batches and its units' scores. tests/model checks the likelihood."""

import numpy as np
import pytest
from grouped import build_group_mixture_keys, build_grouped_model
from scipy import stats

from hibermimo.likelihood.density import LogDensity, NormalLogPrior
from hibermimo.likelihood.parameterization import UnconstrainedParameterization


@pytest.fixture(scope="module")
def likelihood() -> LogDensity:
    return LogDensity(
        UnconstrainedParameterization(
            *build_grouped_model(build_group_mixture_keys("some", "w"), 20, method="ml")
        )
    )


@pytest.fixture(scope="module")
def points(likelihood: LogDensity):
    return np.random.default_rng(1).normal(size=(3, likelihood.parameterization.basis.shape[1]))


def test_a_normal_prior_adds_its_density_and_derivatives(likelihood, points):
    size = points.shape[1]
    mean, sd = np.linspace(-1, 1, size), np.linspace(0.5, 2, size)
    posterior = LogDensity(likelihood.parameterization, NormalLogPrior(np.diag(1 / sd), mean / sd))
    actual, without_prior = (d.compute_derivatives(points) for d in (posterior, likelihood))
    log_prior = (stats.norm.logpdf(points, mean, sd) - stats.norm.logpdf(mean, mean, sd)).sum(
        axis=1
    )
    assert actual.values - without_prior.values == pytest.approx(log_prior)
    assert actual.gradients - without_prior.gradients == pytest.approx((mean - points) / sd**2)
    expected_hessians = np.tile(np.diag(-1 / sd**2), (len(points), 1, 1))
    assert actual.hessians - without_prior.hessians == pytest.approx(expected_hessians, abs=1e-9)
    assert posterior.compute_values(points) == pytest.approx(actual.values)


def test_the_drop_is_computed_in_batches(likelihood, points):
    expected = 5 - likelihood.compute_derivatives(points).values
    # With about 150 distinct rows, 7,500 points do not fit in one batch.
    actual = likelihood.compute_drop(5, np.tile(points, (2500, 1)))
    np.testing.assert_allclose(actual, np.tile(expected, 2500), equal_nan=False)


def test_the_units_scores_sum_to_the_gradient(likelihood, points):
    scores = likelihood.compute_unit_scores(points[0])
    assert scores.shape == (20, points.shape[1])
    assert scores.sum(axis=0) == pytest.approx(likelihood.compute_derivatives(points).gradients[0])
