"""The likelihood of one random effect, its derivatives and conditionals, against a fixed grid."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from grouped import (
    CASES,
    apply_inverse_link,
    build_grouped_model,
    compute_grid_log_likelihood,
    integrate_on_grid,
)
from monte_carlo import assert_agree
from scipy.special import log_ndtr, logsumexp, softmax
from terms import assert_close, assert_derivatives_match_differences

from hibermimo.likelihood.density import LogDensity
from hibermimo.likelihood.group_effects import condition_on_rows, expand_to_nodes, get_node_weights
from hibermimo.likelihood.histories import compute_history_membership
from hibermimo.likelihood.parameterization import SIGMA, UnconstrainedParameterization
from hibermimo.likelihood.pointwise import compute_group_log_likelihood
from hibermimo.likelihood.probabilities import (
    compute_probabilities,
    mark_groups_as_new,
    remove_labels,
)
from hibermimo.likelihood.quadrature import integrate_units
from hibermimo.links import LINKS, LOGIT

ALL_CASES = CASES | {
    "one component": {"varying": "intercept", "group_predictors": "w"},
    "per row": {"components": 2, "membership": {"per": "row", "predictors": "x"}, "trials": "n"},
}


@cache
def build_case(case):
    """Return the model, its design, its parameterization, a random point and its parameters."""
    model, design = build_grouped_model(ALL_CASES[case], groups=30, method="ml")
    parameterization = UnconstrainedParameterization(model, design)
    point = np.random.default_rng(2).normal(0, 0.5, (1, len(parameterization.roles))) + (
        parameterization.roles == SIGMA
    )
    return (
        model,
        design,
        parameterization,
        point,
        parameterization.to_parameters(parameterization.expand_points(point)),
    )


def integrate_one_group(link, eta, successes, failures, sd):
    starts, sds = np.array([0, len(eta)]), np.full((1, 1), float(sd))
    eta = eta[:, None].copy()
    return integrate_units(link, eta, successes, failures, starts, sds, np.ones((1, 2))).item()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("sd", [0.01, 1, 10, 50])
def test_integral_is_accurate_for_typical_and_constant_outcomes(link, sd):
    rng = np.random.default_rng(1)
    z = np.linspace(-14, 14, 28_001) * (3 if sd < 1 else 1)
    for row_count, trials in [(1, 1), (10, 1), (40, 2), (3, 200)]:
        eta = rng.normal(0, 1.5, row_count)
        with np.errstate(divide="ignore"):
            log_success, log_failure = {
                "logit": lambda v: (-np.logaddexp(0, -v), -np.logaddexp(0, v)),
                "probit": lambda v: (log_ndtr(v), log_ndtr(-v)),
                "cloglog": lambda v: (np.log(apply_inverse_link(link, v)), -np.exp(v.clip(max=99))),
            }[link](eta[:, None] + sd * z)
        typical = rng.binomial(trials, apply_inverse_link(link, eta))
        for successes in (0.0 * eta, 0.0 * eta + trials, np.eye(row_count)[0], 1.0 * typical):
            failures = trials - successes
            terms = successes @ log_success.clip(-1e9) + failures @ log_failure - z * z / 2
            expected = logsumexp(terms) - logsumexp(-z * z / 2)
            actual = integrate_one_group(LINKS[link].code, eta, successes, failures, sd)
            assert_close(actual, expected, atol=1e-6, rtol=0)


def test_integral_of_thousands_of_rows_neither_underflows_nor_overflows():
    rng = np.random.default_rng(1)
    eta, z = rng.normal(0, 0.3, 3000), np.linspace(-0.5, 0.5, 501)
    y = 1.0 * (rng.random(3000) < 0.5)
    terms = -np.logaddexp(0, (1 - 2 * y[:, None]) * (eta[:, None] + z)).sum(axis=0) - z * z / 2
    expected = logsumexp(terms) + np.log(0.002 / np.sqrt(2 * np.pi))
    assert_close(integrate_one_group(LOGIT, eta, y, 1 - y, 1), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("case", ALL_CASES)
def test_marginal_likelihood_and_its_derivatives(case):
    model, design, parameterization, point, parameters = build_case(case)
    if case == "per row":
        design = replace(design, group=np.arange(len(design)))
    density = LogDensity(parameterization)
    assert len(parameterization.roles) == model.layout.free_parameter_count
    expected = compute_grid_log_likelihood(model, parameters, design)
    assert_close(density.compute_derivatives(point).values, expected, atol=1e-6, rtol=0)
    assert_derivatives_match_differences(density, point)
    restored, flatten = (
        parameterization.to_parameters(parameterization.expand_parameters(parameters)),
        model.layout.flatten_parameters,
    )
    assert_close(flatten(restored), flatten(parameters), atol=1e-12)


@pytest.mark.parametrize("case", CASES)
def test_group_log_likelihood_and_membership(case):
    model, design, _, _, parameters = build_case(case)
    log_joint = logsumexp(integrate_on_grid(model, parameters, design)[0], axis=2)
    fitted = condition_on_rows(model, parameters, design, None)
    assert_close(fitted.membership[0].T, softmax(log_joint, axis=1), atol=1e-7)
    sorted_design = design.take_rows(np.argsort(design.group))
    membership = compute_history_membership(model, parameters, sorted_design)
    assert_close(membership[..., 0].T, softmax(log_joint, axis=1), atol=1e-7)

    # A group's fitted effects and membership must not leak into its own score.
    terms = compute_group_log_likelihood(model, fitted, sorted_design)
    assert_close(terms.fitted[:, 0], logsumexp(log_joint, axis=1), atol=1e-6)
    unlabelled = integrate_on_grid(model, parameters, remove_labels(design))[0]
    assert_close(terms.summed[:, 0], logsumexp(unlabelled, axis=(1, 2)), atol=1e-6)


@pytest.mark.parametrize("case", ["membership predictors", "group predictors", "no intercepts"])
def test_probabilities_for_fitted_and_new_groups(case):
    model, design, _, _, point = build_case(case)
    log_joint, on_grid = integrate_on_grid(model, point, design)
    draw_count, rng = 4000, np.random.default_rng(1)
    draws = condition_on_rows(model, point.take_draws(np.zeros(draw_count, int)), design, rng)
    rows = remove_labels(design).take_rows(slice(40))

    drawn = compute_probabilities(model, draws, rows)[0]
    expected = (softmax(log_joint, axis=(1, 2))[rows.group] * on_grid[:40]).sum(axis=(1, 2))
    assert_agree(drawn.mean(axis=1), expected, drawn.std(axis=1) / draw_count**0.5, 1e-7)
    if case != "no intercepts":
        nodes = expand_to_nodes(model, condition_on_rows(model, point, design, None), design)
        integrated = compute_probabilities(model, nodes, rows)[0] @ get_node_weights(model)[0]
        assert_close(integrated, expected, atol=1e-4)

    new = compute_probabilities(model, draws.take_draws(slice(1)), mark_groups_as_new(rows))[0]
    weight = softmax(rows.m @ point.alpha[0].T, axis=1)
    normal = softmax(-(np.linspace(-9, 9, on_grid.shape[2]) ** 2) / 2)
    assert_close(new[:, 0], (weight * (on_grid[:40] @ normal)).sum(axis=1), atol=1e-7)
