"""The likelihood of two random effects, its derivatives and conditionals, against a fixed grid."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from monte_carlo import assert_agree
from scipy.special import expit, logsumexp, softmax
from simulation import build_test_model
from terms import (
    CASES,
    GRID,
    assert_close,
    assert_derivatives_match_differences,
    build_panel_model,
    integrate_on_product_grid,
    simulate_panel,
)

from hibermimo.likelihood.density import LogDensity
from hibermimo.likelihood.group_effects import (
    compute_effect_moments,
    condition_on_rows,
    expand_to_nodes,
    get_node_weights,
)
from hibermimo.likelihood.histories import integrate_next_probabilities, sample_next_probabilities
from hibermimo.likelihood.leave_one_out import (
    compute_integrated_row_log_likelihood,
    compute_leave_out_shifts,
)
from hibermimo.likelihood.parameterization import ANGLE, SIGMA, UnconstrainedParameterization
from hibermimo.likelihood.pointwise import compute_group_log_likelihood
from hibermimo.likelihood.probabilities import compute_probabilities


def draw_point(model, design):
    """Return the parameterization, a random point in it, and that point's parameters."""
    parameterization = UnconstrainedParameterization(model, design)
    noise = np.random.default_rng(2).normal(0, 0.3, len(parameterization.roles))
    point = (noise + (parameterization.roles == SIGMA) + 2 * (parameterization.roles == ANGLE))[
        None
    ]
    return (
        parameterization,
        point,
        parameterization.to_parameters(parameterization.expand_points(point)),
    )


@cache
def build_case(case):
    """Return the model, its design, and the results of `draw_point`."""
    model, design = build_panel_model(case, method="ml")
    return model, design, *draw_point(model, design)


@cache
def integrate_case(case):
    model, design, _, _, parameters = build_case(case)
    return integrate_on_product_grid(model, parameters, design)


def predict_without_row(model, parameters, design, row):
    """Return P(event) in `row` given the other rows, from the grid likelihood of both outcomes."""
    log_likelihoods = []
    for outcome in (0.0, 1.0):
        successes = np.where(np.arange(len(design)) == row, outcome, design.successes)
        changed = replace(design, successes=successes)
        log_joint = integrate_on_product_grid(model, parameters, changed, design.group[row])[0]
        log_likelihoods.append(logsumexp(log_joint[design.group[row]]))
    return softmax(log_likelihoods)[1]


@pytest.mark.parametrize("case", CASES)
def test_marginal_likelihood_and_its_derivatives(case):
    model, design, parameterization, point, parameters = build_case(case)
    density, expected = LogDensity(parameterization), logsumexp(integrate_case(case)[0], axis=1)
    assert len(parameterization.roles) == model.layout.free_parameter_count
    assert_close(density.compute_derivatives(point).values, expected.sum(), atol=1e-5, rtol=0)
    sorted_design = design.take_rows(np.argsort(design.group))
    by_group = compute_group_log_likelihood(model, parameters, sorted_design)
    assert_close(by_group.fitted[:, 0], expected, atol=1e-6)
    assert_derivatives_match_differences(density, point)
    assert_close(
        parameterization.expand_parameters(parameters),
        parameterization.expand_points(point),
        atol=1e-9,
    )


@pytest.mark.parametrize("case", ["correlated", "nested"])
@pytest.mark.parametrize("sd", [0.0, 4.0])
def test_marginal_likelihood_of_groups_with_constant_outcomes(case, sd):
    frame = simulate_panel(6, size=12).assign(y=lambda d: d.y.where(d.g < 2, d.g % 2))
    model, design = build_test_model(frame, method="ml", **CASES[case])
    parameterization, point, _ = draw_point(model, design)
    sigma_coordinates = np.flatnonzero(parameterization.roles == SIGMA)
    assert len(sigma_coordinates) == 2
    for k in sigma_coordinates:
        changed = point.copy()
        changed[0, k] = sd
        parameters = parameterization.to_parameters(parameterization.expand_points(changed))
        expected = integrate_on_product_grid(model, parameters, design)[0].sum()
        actual = LogDensity(parameterization).compute_derivatives(changed).values
        assert_close(actual, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("case", CASES)
def test_conditional_nodes_draws_and_moments(case):
    model, design, _, _, point = build_case(case)
    log_joint, expected = integrate_case(case)
    fitted = condition_on_rows(model, point, design, None)
    if model.spec.per_group:
        assert_close(fitted.membership[0].T, softmax(log_joint, axis=1), atol=1e-6)
    by_node = compute_probabilities(model, expand_to_nodes(model, fitted, design), design)[0]
    assert_close(by_node @ get_node_weights(model).ravel(), expected, atol=1e-3)

    draw_count, rng = 2000, np.random.default_rng(1)
    draws = condition_on_rows(model, point.take_draws(np.zeros(draw_count, int)), design, rng)
    drawn = compute_probabilities(model, draws, design.take_rows(slice(10)))[0]
    assert_agree(drawn.mean(axis=1), expected[:10], drawn.std(axis=1) / draw_count**0.5, 1e-4)
    means, variances = compute_effect_moments(model, point, design)
    assert len(means) == len(model.random_terms) > 0
    for effects, mean, variance in zip(draws.effects, means, variances, strict=True):
        squares = ((effects - mean) ** 2)[:, 0, 0]
        error = squares.std(axis=0) / draw_count**0.5
        assert_agree(squares.mean(axis=0), variance[0, 0, 0], error)


def test_new_level_of_either_factor_is_integrated_out():
    model, design, _, _, point = build_case("nested")
    point = condition_on_rows(model, point, design, None)
    sigma, effects = point.sigma[0, 0], [values[0, 0, :, 0] for values in point.effects]
    for is_new in ([False, True], [True, False], [True, True]):
        eta = design.x @ point.beta[0, 0]
        eta += sum(effects[k][design.level[:, k]] for k in range(2) if not is_new[k])
        on_grid = expit(eta[:, None] + np.linalg.norm(sigma[is_new]) * GRID)
        rows = replace(design, level=np.where(is_new, -1, design.level))
        actual = compute_probabilities(model, point, rows)[0, :, 0]
        assert_close(actual, on_grid @ softmax(-(GRID**2) / 2), atol=1e-7)


@pytest.mark.parametrize("case", ["correlated", "nested", "slope alone", "growth"])
def test_leaving_a_trial_out_equals_predicting_it_from_the_other_rows(case):
    model, design, _, _, point = build_case(case)
    nodes = expand_to_nodes(model, condition_on_rows(model, point, design, None), design)
    shifts, with_all_rows = compute_leave_out_shifts(model, nodes, design), integrate_case(case)[1]
    for outcome in (1, 0):
        row = np.argmax(np.abs(shifts[1 - outcome]) * (design.successes == outcome))
        expected = predict_without_row(model, point, design, row) - with_all_rows[row]
        assert abs(expected) > 0.01
        assert_close(shifts[1 - outcome, row], expected, atol=1e-3)


@pytest.mark.parametrize("case", ["correlated", "nested"])
def test_harmonic_mean_of_integrated_likelihood_is_the_leave_one_out_likelihood(case):
    model, design, _, _, point = build_case(case)
    nodes = expand_to_nodes(model, condition_on_rows(model, point, design, None), design)
    rows = np.array([5, 0])
    terms = compute_integrated_row_log_likelihood(model, nodes, design, rows)
    probability = np.array([predict_without_row(model, point, design, row) for row in rows])
    expected = np.where(design.successes[rows], probability, 1 - probability)
    harmonic_mean = 1 / (np.exp(-terms.fitted) @ get_node_weights(model).ravel())
    assert_close(harmonic_mean, expected, atol=1e-3)


@pytest.mark.parametrize("case", ["correlated", "nested", "growth"])
def test_next_outcome_given_a_history_equals_the_fitted_probability(case):
    model, design, _, _, point = build_case(case)
    history = design.take_rows(np.argsort(design.group))
    indices = np.concatenate([np.flatnonzero(design.group == group)[:3] for group in (7, 2, 9)])
    rows, expected = design.take_rows(indices), integrate_case(case)[1][indices]
    draw_count = 300
    draws = point.take_draws(np.zeros(draw_count, int))
    mean, drawn = integrate_next_probabilities(model, draws, history, rows)
    assert_close(mean[:, 0], expected, atol=1e-6)
    assert_agree(drawn.mean(axis=1), expected, drawn.std(axis=1) / draw_count**0.5)
    if not model.spec.per_group:
        new_terms = range(len(model.random_terms))
        sampled = sample_next_probabilities(
            model, point, history, rows.take_rows(slice(3)), new_terms
        )
        assert sampled.effective_size > 100
        error = drawn[:3].std(axis=1) / sampled.effective_size**0.5
        assert_agree(sampled.mean[:, 0], expected[:3], error)


def test_units_that_share_an_integral_keep_separate_offset_and_coefficient_terms():
    model, design = build_test_model(
        simulate_panel(12), predictors="t + offset(t * t / 10) + (1 | g)", method="ml"
    )
    parameterization, point, parameters = draw_point(model, design)
    assert len(parameterization.units.label) < 12 and parameterization.units.constant.any()
    expected = integrate_on_product_grid(model, parameters, design)[0][:, 0]
    by_group = compute_group_log_likelihood(
        model, parameters, design.take_rows(np.argsort(design.group))
    )
    assert_close(by_group.fitted[:, 0], expected, atol=1e-6)
    assert_close(
        LogDensity(parameterization).compute_values(point), expected.sum(), atol=1e-5, rtol=0
    )
