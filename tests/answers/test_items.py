"""Item fit and bivariate residuals, against brute force and the simulated truth."""

from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from latent_classes import ITEMS, compute_joint_probability, fit_by_em, simulate_item_table
from monte_carlo import assert_agree
from scipy import optimize, special, stats

import hibermimo

SETTINGS = {"outcome": ITEMS, "method": "ml", "components": 2, "missing": "drop"}
CELLS = np.array(list(product([0, 1], repeat=len(ITEMS))))


def simulate_dropout(person_count, seed=1):
    """Simulate people who stop after a yes with probability 0.3, and never after a no."""
    frame, rng = simulate_item_table(person_count, seed)[ITEMS] * 1.0, np.random.default_rng(0)
    for last, item in pairwise(ITEMS):
        frame.loc[frame[last].isna() | (rng.random(person_count) < 0.3 * frame[last]), item] = None
    return frame


def find_compatible_cells(frame):
    """Return by (person, cell) whether the cell agrees with the person's answered items."""
    responses = frame.to_numpy()[:, None]
    return ((responses == CELLS) | np.isnan(responses)).all(axis=2)


@pytest.fixture(scope="module")
def dropout():
    frame = simulate_dropout(1500)
    return frame, hibermimo.fit(frame, **SETTINGS)


def test_item_fit_under_dropout_equals_the_sequential_closed_form(dropout):
    """With monotone dropout, the saturated model has each item's share given the earlier ones."""
    frame, fit = dropout
    log_saturated = np.zeros(len(frame))
    for index, item in enumerate(ITEMS):
        history = frame[ITEMS[:index]].fillna(2) @ 3 ** np.arange(index)
        share = frame[item].groupby(history).transform("mean")
        log_saturated += np.log(1 - (frame[item] - share).abs()).fillna(0)
    fitted = compute_joint_probability(frame, *fit_by_em(frame)[:2]).sum(axis=1)
    ratios = np.exp(log_saturated) / fitted
    expected = [2 * np.log(ratios).sum(), (ratios - 1).sum()]
    np.testing.assert_allclose(fit.item_fit.value, expected, rtol=1e-3)
    cells = compute_joint_probability(pd.DataFrame(CELLS, columns=ITEMS), *fit_by_em(frame)[:2])
    counts = len(frame.dropna()) * cells.sum(axis=1)
    corrected = np.divide(expected, [1 + (1 / counts).sum() / (6 * 31), 1])
    np.testing.assert_allclose(fit.item_fit.p_value, stats.chi2.sf(corrected, 20), rtol=0.01)
    assert fit.item_fit.people.tolist() == [1500, 1500]


def test_residual_equals_the_score_test_from_numerical_derivatives(dropout):
    frame, fit = dropout
    patterns = frame.value_counts(dropna=False)
    is_compatible = find_compatible_cells(patterns.index.to_frame())
    shares, probabilities, _ = fit_by_em(frame)
    point = special.logit([0.5, shares[0], *probabilities.ravel()])

    def compute_log_likelihood(values):
        """The log-linear model with a term for B and D in both classes."""
        log_cells = values[2:].reshape(2, -1) @ CELLS.T + values[0] * CELLS[:, 1] * CELLS[:, 3]
        cells = special.expit([values[1], -values[1]]) @ special.softmax(log_cells, axis=1)
        return patterns.to_numpy() @ np.log(is_compatible @ cells)

    def compute_gradient(values):
        steps = 1e-4 * np.eye(len(values))
        differences = [
            compute_log_likelihood(values + s) - compute_log_likelihood(values - s) for s in steps
        ]
        return np.array(differences) / 2e-4

    gradient = compute_gradient(point)
    expected = -gradient @ np.linalg.solve(
        optimize.approx_fprime(point, compute_gradient, 1e-5), gradient
    )
    actual = fit.item_residuals.set_index(["item", "other"]).residual["B", "D"]
    assert actual == pytest.approx(expected, rel=5e-3)


def test_independent_items_pass_and_a_copied_item_fails(dropout):
    frame, fit = dropout
    assert fit.item_residuals.residual.max() < stats.chi2.isf(0.001 / 10, 1)
    is_copied = frame.C.notna() & (frame.index % 3 == 0)
    dependent = hibermimo.fit(frame.assign(C=frame.C.mask(is_copied, frame.B)), **SETTINGS)
    largest = dependent.item_residuals.sort_values("residual").iloc[-1]
    assert (largest["item"], largest.other) == ("B", "C")
    assert largest.residual > 10 and largest.observed > largest.expected
    assert (dependent.item_fit.p_value < 0.001).all()


def test_filter_question_lowers_the_degrees_of_freedom():
    frame = simulate_item_table(2000)[ITEMS]
    fit = hibermimo.fit(frame.assign(B=frame.B.mask(frame.A == 0)), **SETTINGS)
    assert fit.item_fit.df.tolist() == [16 + 8 - 1 - 11] * 2


def test_link_leaves_the_residuals_unchanged(dropout):
    frame, fit = dropout
    probit = hibermimo.fit(frame, link="probit", **SETTINGS)
    np.testing.assert_allclose(
        probit.item_residuals.residual, fit.item_residuals.residual, atol=1e-3
    )


def test_copies_of_a_person_in_one_cluster_add_no_evidence(dropout):
    frame = dropout[0][:600].reset_index(names="cluster")
    single, tripled = (
        hibermimo.fit(pd.concat([frame] * count), clusters="cluster", **SETTINGS)
        for count in (1, 3)
    )
    plain = hibermimo.fit(frame, **SETTINGS).item_residuals
    pd.testing.assert_frame_equal(tripled.item_residuals, single.item_residuals, atol=1e-3)
    np.testing.assert_allclose(single.item_residuals.residual, plain.residual, rtol=0.02, atol=1e-3)
    assert tripled.item_fit.p_value.isna().all()


def test_integer_weights_give_the_shares_of_counts(dropout):
    frame = dropout[0][:400].assign(n=lambda rows: 1 + 2 * rows.A.astype(int) + rows.index % 2)
    weighted, counted = (
        hibermimo.fit(frame, **SETTINGS, **{key: "n"}) for key in ("weights", "counts")
    )
    columns = ["observed", "expected"]
    np.testing.assert_allclose(
        weighted.item_residuals[columns], counted.item_residuals[columns], atol=1e-5
    )
    np.testing.assert_allclose(
        weighted.item_fit.eval("value / people"), counted.item_fit.eval("value / people"), rtol=1e-3
    )


def test_many_items_have_chi_squared_residuals_without_enumeration():
    rng = np.random.default_rng(1)
    responses = rng.random((1000, 25)) < rng.choice([0.3, 0.7], (1000, 1))
    frame = pd.DataFrame(1.0 * responses).add_prefix("item")
    frame.iloc[:, 1:] = frame.iloc[:, 1:].mask((rng.random((1000, 24)) < 0.2) & responses[:, :1])
    fit = hibermimo.fit(frame, **SETTINGS | {"outcome": list(frame)})
    assert_agree(fit.item_residuals.residual.mean(), 1, np.sqrt(2 / 300))
    assert len(fit.item_fit) == 2 and fit.item_fit.p_value.isna().all()


def test_exactly_fitted_pairs_have_no_residual():
    fit = hibermimo.fit(simulate_item_table(1000), **SETTINGS | {"outcome": ITEMS[:3]})
    assert len(fit.item_residuals) == 3
    assert fit.item_residuals.residual.isna().all() and fit.item_fit.p_value.isna().all()
