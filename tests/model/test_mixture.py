"""Sums over components, for one unlabelled and one labelled unit."""

import numpy as np
from terms import assert_close

from hibermimo.likelihood.mixture import (
    average_over_components,
    compute_responsibilities,
    select_components,
    sum_over_components,
)

LIKELIHOOD = np.array([[0.1, 0.2], [0.5, 0.6]])[..., None]  # (component, unit, draw)
WEIGHTS = np.array([0.75, 0.25])[:, None, None]
LABEL = np.array([-1, 1])


def test_label_changes_the_fitted_and_given_likelihoods_but_not_the_summed_one():
    terms = sum_over_components(np.log(LIKELIHOOD), np.log(WEIGHTS), LABEL)
    assert_close(np.exp(terms.summed[:, 0]), [0.2, 0.3])
    assert_close(np.exp(terms.fitted[:, 0]), [0.2, 0.15])
    assert_close(np.exp(terms.given[:, 0]), [0.2, 0.6])


def test_responsibilities_follow_bayes_rule_without_underflow():
    actual = compute_responsibilities(np.log(LIKELIHOOD) - 5000, np.log(WEIGHTS), LABEL)
    assert_close(actual[..., 0], [[0.375, 0], [0.625, 1]])


def test_labelled_unit_gets_its_components_probability():
    assert_close(average_over_components(LIKELIHOOD, WEIGHTS, LABEL)[:, 0], [0.2, 0.6])


def test_uniform_draws_select_components_by_cumulative_weight():
    weights, uniform_draws = (
        np.array([[0.2], [0.5], [0.3]]),
        np.array([0, 0.19, 0.21, 0.69, 0.71, 1]),
    )
    assert select_components(weights, uniform_draws).tolist() == [0, 0, 1, 1, 2, 2]
