"""Power-scaling of independent draws from known posteriors, against a grid."""

import numpy as np
import pytest
from monte_carlo import assert_agree
from scipy.special import softmax

from hibermimo.answers.sensitivity import CONFLICT, WEAK_LIKELIHOOD, diagnose_term
from hibermimo.model.prior_density import ParameterKey, PriorTerm

DRAW_COUNT = 4000
COEFFICIENT, SIGMA = np.linspace(-8, 8, 40_001), np.linspace(1e-4, 8, 40_001)


def compute_normal_kernel(mean, sd):
    return -(((COEFFICIENT - mean) / sd) ** 2) / 2


def compute_group_log_likelihood(group_count, true_sigma, error_sd):
    """Return the log-likelihood of `SIGMA` from normal group means, with the expected squares."""
    variance = SIGMA**2 + error_sd**2
    return -group_count / 2 * (np.log(variance) + (true_sigma**2 + error_sd**2) / variance)


@pytest.mark.parametrize(
    ("grid", "log_likelihood", "diagnosis"),
    [
        (COEFFICIENT, compute_normal_kernel(0.5, 0.1), ""),
        (COEFFICIENT, compute_normal_kernel(0, 0.7), ""),
        (COEFFICIENT, compute_normal_kernel(3, 0.3), CONFLICT),
        (COEFFICIENT, compute_normal_kernel(8, 3), CONFLICT),
        (COEFFICIENT, compute_normal_kernel(1, 4), WEAK_LIKELIHOOD),
        (COEFFICIENT, compute_normal_kernel(0, np.inf), WEAK_LIKELIHOOD),
        (SIGMA, compute_group_log_likelihood(80, 0.5, 0.5), ""),
        (SIGMA, compute_group_log_likelihood(80, 1.8, 1.4), CONFLICT),
        (SIGMA, compute_group_log_likelihood(5, 1, 6), WEAK_LIKELIHOOD),
    ],
)
def test_changes_and_diagnosis_equal_those_on_a_grid(grid, log_likelihood, diagnosis):
    log_prior = -(grid**2) / 2
    posterior = softmax(log_prior + log_likelihood)
    z = grid - posterior @ grid
    z /= np.sqrt(posterior @ z**2)
    expected = []
    for doubled in (log_prior, log_likelihood):
        scaled = softmax(log_prior + log_likelihood + doubled)
        expected.append(np.hypot(scaled @ z, np.sqrt(scaled @ z**2 - (scaled @ z) ** 2) - 1))
    rng, results = np.random.default_rng(1), []
    for values in rng.choice(grid, (10, DRAW_COUNT), p=posterior):
        term = PriorTerm(ParameterKey("beta"), values, -(values**2) / 2, -(values**2) / 2)
        results.append(diagnose_term(term))
    assert {result[0] for result in results} == {diagnosis}
    changes = np.array([result[1:] for result in results])
    # One fit's error is at least that of a mean of its draws.
    assert_agree(changes.mean(axis=0), expected, changes.std(axis=0).clip(DRAW_COUNT**-0.5))


def test_vague_precision_prior_does_not_conflict_with_a_sigma_of_zero():
    log_prior = -1.002 * np.log(SIGMA) - 0.001 / SIGMA**2
    posterior = softmax(log_prior + compute_group_log_likelihood(20, 0, 0.5))
    indices = np.random.default_rng(1).choice(len(SIGMA), DRAW_COUNT, p=posterior)
    term = PriorTerm(ParameterKey("sigma"), SIGMA[indices], log_prior[indices], log_prior[indices])
    diagnosis, *changes = diagnose_term(term)
    assert diagnosis == WEAK_LIKELIHOOD and min(changes) > 0.2
