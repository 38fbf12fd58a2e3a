"""`ParameterDraws`: its point estimate, its intervals and tests, and its laziness."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from grouped import simulate_grouped_table
from scipy import stats
from simulation import build_test_model

from hibermimo.fitting import draws as draws_module
from hibermimo.fitting.draws import select_even_indices
from hibermimo.fitting.fit import fit_model
from hibermimo.fitting.inference import LikelihoodInference, PosteriorInference
from hibermimo.fitting.storage import load_result

REFERENCE = Path(__file__).parents[1] / "reference" / "format-2"
NORMAL_SCORES = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)


def get_coefficients(parameters):
    """Return the first component's coefficients, with the draws last."""
    return parameters.beta[:, 0].T


def test_even_indices_are_the_midpoints_of_equal_parts():
    assert select_even_indices(12, 3).tolist() == [2, 6, 10]
    assert select_even_indices(3, 12).tolist() == [0, 1, 2]


def test_a_posterior_is_summarised_by_its_mean_in_one_evaluation():
    draws, sample_sizes = load_result(REFERENCE / "nuts-failed").draws.thin_sample(50), []

    def count_evaluations(parameters):
        sample_sizes.append(len(parameters))
        return get_coefficients(parameters)

    summary, values = draws.summarise_quantity(count_evaluations), get_coefficients(draws.sample)
    assert sample_sizes == [50] == [draws.evaluation_count]
    expected = [values.mean(axis=1), *np.quantile(values, [0.025, 0.975], axis=1)]
    np.testing.assert_allclose(list(summary.values()), expected)
    np.testing.assert_allclose(
        draws.point.compute_log_mean(values), np.log(np.exp(values).mean(axis=1))
    )


def test_a_likelihood_fit_is_summarised_at_its_maximum_however_it_is_thinned():
    draws = load_result(REFERENCE / "ml-mixture").draws
    for variant in (draws, draws.thin_sample(3), draws.drop_group_nodes()):
        estimate = variant.summarise_quantity(lambda p: np.exp(get_coefficients(p)))["estimate"]
        np.testing.assert_allclose(estimate, np.exp(draws.maximum.beta[0, 0]))
    assert (len(draws.point), len(draws.drop_group_nodes().point)) == (21, 1)
    assert draws.thin_sample(3).evaluation_count == 24
    effects = np.moveaxis(draws.point.parameters.effects[0], 0, -1)
    np.testing.assert_allclose(
        draws.point.compute_mean(effects), draws.maximum.effects[0][0], atol=1e-3
    )


def test_group_effects_are_drawn_once_and_only_on_use(monkeypatch):
    draw_effects, calls = draws_module.condition_on_rows, []
    monkeypatch.setattr(
        draws_module, "condition_on_rows", lambda *args: calls.append(args) or draw_effects(*args)
    )
    model, design = build_test_model(
        simulate_grouped_table(10), predictors="x", varying="intercept", method="ml"
    )
    draws = fit_model(model, design, seed=1, cores=1).draws
    thinned = draws.thin_sample(10)
    assert (thinned.draw_count, thinned.evaluation_count, len(calls)) == (10, 31, 0)
    unpickled = pickle.loads(pickle.dumps(thinned))
    np.testing.assert_array_equal(thinned.sample.effects[0], draws.sample.effects[0][50::100])
    assert len(calls) == 1 and thinned.sample.effects[0].shape == (10, 1, 10, 1)
    np.testing.assert_array_equal(unpickled.sample.effects[0], thinned.sample.effects[0])


def test_the_tests_against_zero_equal_those_of_a_normal_distribution():
    estimate = np.array([1.0, -2.5])
    values = estimate[:, None] + NORMAL_SCORES
    (probability,) = PosteriorInference().test_against_zero(estimate, values).values()
    np.testing.assert_allclose(probability, stats.norm.cdf(estimate), atol=1e-4)
    p_value = LikelihoodInference().test_against_zero(estimate, values)["p_value"]
    np.testing.assert_allclose(p_value, 2 * stats.norm.sf(np.abs(estimate)), atol=1e-3)


@pytest.mark.parametrize(
    ("design_df", "expected"), [(None, stats.chi2.sf(5, 2)), (9, stats.f.sf(2.5 * 8 / 9, 2, 8))]
)
def test_the_wald_test_allows_for_a_design(design_df, expected):
    estimate, inference = np.array([2.0, 6.0]), LikelihoodInference(design_df=design_df)
    evidence = inference.test_coefficients(estimate, np.diag([4.0, 9.0]), np.empty((0, 2)))
    assert evidence == pytest.approx({"statistic": 5, "p_value": expected})
    assert not inference.test_coefficients(estimate, np.ones((2, 2)), np.empty((0, 2)))


def test_an_interval_contains_its_estimate_and_a_flat_likelihood_has_none():
    estimate, values = np.zeros(1), 1 + np.abs(NORMAL_SCORES[None])
    assert LikelihoodInference().compute_interval(estimate, values)[0] == 0
    assert np.isnan(LikelihoodInference(identified=False).compute_interval(estimate, values)).all()
