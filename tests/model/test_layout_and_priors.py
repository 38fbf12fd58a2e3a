"""The parameters' names and sharing, and the priors' draws and density."""

from dataclasses import replace
from functools import cache

import numpy as np
from monte_carlo import FALSE_ALARM_RATE
from scipy import stats
from simulation import build_test_model, simulate_mixture_table
from terms import assert_close

from hibermimo.model.parameter_layout import SharedIndices
from hibermimo.model.parameters import standardise_coefficients, standardise_covariances

MIXTURE = {"components": 2, "membership": {"per": "row", "known": "kind"}}
CASES = {
    "hierarchical": MIXTURE
    | {"predictors": ["x + job", "job"], "varying": ["intercept", "x"], "group_predictors": "w"}
    | {"shared": ["job", "sigma"]},
    "correlated": MIXTURE
    | {"predictors": "x + job + (1 + x | g)", "link": "glogit", "shared": "job"}
    | {
        "priors": {
            "coefficient": "normal(1, 2)",
            "sigma": "half_student_t(4, 2)",
            "correlation": "lkj(3)",
            "weights": "dirichlet(2)",
        }
    },
    "likelihood": {"predictors": "x + (1 | g)", "method": "ml"},
}


@cache
def build_case(case):
    return build_test_model(simulate_mixture_table(120, 4), **CASES[case])


def draw_prior(case, draw_count):
    model, design = build_case(case)
    return model, model.priors.draw_parameters(design, draw_count, np.random.default_rng(1))


def assert_distributed_as(values, distribution):
    assert stats.kstest(values, distribution.cdf).pvalue > FALSE_ALARM_RATE


def test_shared_indices_number_each_distinct_parameter_once():
    is_present = np.array([[True, False, False], [True, True, True], [False, True, True]])
    shared = SharedIndices.from_masks(is_present, np.array([False, True, False]))
    assert shared.indices.tolist() == [[0, -1, -1], [2, 1, 3], [-1, 1, 4]]
    assert shared.padded_indices.tolist() == [[0, 5, 5], [2, 1, 3], [5, 1, 4]]
    assert shared.select_distinct(np.arange(9).reshape(3, 3)).tolist() == [0, 4, 3, 5, 8]


def test_layout_omits_absent_terms_and_counts_shared_ones_once():
    layout = build_case("hierarchical")[0].layout
    # The design columns are Intercept, x, job[b], then w times Intercept and x.
    assert layout.coefficient_indices.indices.tolist() == [[0, 1, 2, 3, 4], [5, -1, 2, 6, -1]]
    assert layout.sigma_indices.indices.tolist() == [[0, 1], [0, -1]]
    assert layout.free_parameter_count == 7 + 2 + 1
    names = layout.build_table().index
    assert len(names) == layout.parameter_count
    assert {"sigma[first,x]", "gamma[second,Intercept,w]", "prior_scale[slope_sigma]"} < set(names)
    assert not {"beta[second,x]", "sigma[second,x]", "gamma[second,x,w]"} & set(names)


def test_flattened_draws_follow_the_table():
    model, draws = draw_prior("correlated", 3)
    names, values = model.layout.build_table(False).index, model.layout.flatten_parameters(draws)
    by_name = dict(zip(names, values.T, strict=True))
    assert_close(by_name["beta[second,x]"], draws.beta[:, 1, 1])
    assert_close(by_name["sigma[second,Intercept]"], draws.sigma[:, 1, 0])
    assert_close(by_name["correlation[first,Intercept with x]"], draws.correlation[:, 0, 0])
    assert_close(by_name["shape[lambda]"], draws.shape[:, 1])


def test_lone_random_intercept_has_the_layout_of_varying():
    frame = simulate_mixture_table(120, 4)
    varying = build_test_model(frame, predictors="x", varying="intercept", method="ml")[0].layout
    written = build_case("likelihood")[0].layout
    assert written.build_table().equals(varying.build_table())
    assert written.hierarchical_terms.tolist() == varying.hierarchical_terms.tolist() == [0]


def test_priors_are_those_that_apply_and_a_likelihood_fit_has_none():
    assert not build_case("likelihood")[0].priors
    priors = build_case("hierarchical")[0].priors
    assert str(priors) == (
        "intercept normal(0, 5), coefficient normal(0, 2.5), interaction learned(0.25), "
        "sigma half_normal(2.5), slope_sigma learned(0.25), weights dirichlet(1)"
    )
    assert priors.descriptions[0] == (r"$\operatorname{Normal}(0, 5^2)$", "the intercept")


def test_prior_draws_have_the_stated_distributions():
    model, draws = draw_prior("correlated", 20_000)
    sigma, correlation = standardise_covariances(model, draws)
    signs = np.resize([-1, 1], len(draws))
    assert_distributed_as(standardise_coefficients(model, draws)[:, 1, 1, 0], stats.norm(1, 2))
    assert_distributed_as(signs * sigma[:, 1, 1], stats.t(4, scale=2))
    assert_distributed_as(correlation[:, 0, 0], stats.beta(3, 3, loc=-1, scale=2))
    assert_distributed_as(draws.weight[:, 0], stats.beta(2, 2))
    assert_distributed_as(draws.shape[:, 0], stats.lognorm(0.5))
    assert_close(draws.beta[:, 0, 2], draws.beta[:, 1, 2])


def test_learned_priors_are_drawn_in_units_of_their_scales():
    model, draws = draw_prior("hierarchical", 4000)
    (interaction_scale, sigma_scale), signs = draws.prior_scale.T, np.resize([-1, 1], len(draws))
    gamma = standardise_coefficients(model, draws)[:, 0, 1, 1]
    sigma = standardise_covariances(model, draws)[0]
    assert_distributed_as(signs * interaction_scale, stats.t(3, scale=0.25))
    assert_distributed_as(gamma / interaction_scale, stats.norm())
    assert_distributed_as(sigma[:, 0, 1] / sigma_scale, stats.halfnorm())
    assert_close(sigma[:, 1], sigma[:, 0] * [1, 0])


def test_log_density_counts_each_prior_once():
    model, draws = draw_prior("correlated", 20)
    # Equal bits show that a parameter is shared, as they do in a fit.
    draws = replace(draws, beta=np.where([0, 0, 1], draws.beta[:, :1], draws.beta))
    beta = standardise_coefficients(model, draws)[..., 0]
    sigma, correlation = standardise_covariances(model, draws)
    parts = [
        stats.norm(0, 5).logpdf(beta[..., 0]),
        stats.norm(1, 2).logpdf(np.column_stack([beta[..., 1], beta[:, 0, 2]])),
        stats.t(4, scale=2).logpdf(sigma),
        stats.beta(3, 3, loc=-1, scale=2).logpdf(correlation),
        stats.beta(2, 2).logpdf(draws.weight[:, 0]),
        stats.norm(0, 0.5).logpdf(np.log(draws.shape)),
    ]
    expected = sum(part.reshape(20, -1).sum(axis=1) for part in parts)
    actual = model.priors.compute_log_density(draws)
    assert_close(actual - actual[0], expected - expected[0], atol=1e-8)
