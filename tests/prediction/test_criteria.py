"""WAIC, PSIS-LOO and the ranking against R's loo 2.9.0, on simulated log-likelihoods."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import softmax

from hibermimo.comparison.table import ComparisonEntry, build_comparison_table
from hibermimo.fitting.record import FitRecord
from hibermimo.prediction.criteria import (
    compute_psis_loo,
    compute_stacking_weights,
    compute_total_and_se,
    compute_waic,
)
from hibermimo.prediction.pareto import smooth_tails
from hibermimo.prediction.scores import SCORE_COLUMNS

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference" / "loo"
R_RESULTS = json.loads((REFERENCE_DIRECTORY / "loo.json").read_text())


def read_log_likelihood(name):
    """Return the stored log-likelihoods by (unit, draw)."""
    return pd.read_csv(REFERENCE_DIRECTORY / f"{name}.csv.gz").to_numpy().T


@pytest.mark.parametrize("name", ["m1", "m2"])
def test_waic_equals_r(name):
    terms, expected = read_log_likelihood(name), R_RESULTS[name]["waic"]["value"]
    elpd, penalty = compute_waic(terms, terms)
    np.testing.assert_allclose(elpd, expected["pointwise"]["elpd_waic"], rtol=1e-10)
    np.testing.assert_allclose(penalty, expected["pointwise"]["p_waic"], rtol=1e-10)
    totals = list(expected["estimates"]["elpd_waic"].values())
    np.testing.assert_allclose(compute_total_and_se(elpd), totals, rtol=1e-10)


@pytest.mark.parametrize("name", ["m1", "m2"])
def test_loo_equals_r(name):
    terms, expected = read_log_likelihood(name), R_RESULTS[name]["loo"]["value"]
    elpd, pareto_k = compute_psis_loo(terms, terms)
    np.testing.assert_allclose(elpd, expected["pointwise"]["elpd_loo"], rtol=1e-6)
    np.testing.assert_allclose(pareto_k, expected["diagnostics"]["pareto_k"], atol=1e-6)


def test_smoothed_weights_equal_arviz_s_on_light_and_heavy_tails():
    rng = np.random.default_rng(1)
    fitted = -np.abs(rng.standard_t([[2], [5], [50]], (3, 1000))) * [[1], [0.3], [1e-3]]
    # At this efficiency ArviZ's tail, which it rounds down, has the paper's 95 draws.
    expected, expected_k = array_stats.psislw(fitted, r_eff=9000 / 95.5**2)
    weights = fitted.min(axis=1, keepdims=True) - fitted
    np.testing.assert_allclose(smooth_tails(weights), expected_k, atol=1e-8)
    np.testing.assert_allclose(softmax(weights, axis=1), softmax(expected, axis=1), rtol=1e-7)


def test_unit_with_constant_log_likelihood_is_not_smoothed():
    terms = np.full((2, 400), -0.25)
    terms[1, :3] = -0.5  # too few distinct weights to fit a tail to
    elpd, pareto_k = compute_psis_loo(terms, terms)
    np.testing.assert_allclose(elpd, -np.log(np.exp(-terms).mean(axis=1)))
    assert pareto_k.tolist() == [0, np.inf]


def build_entry(name, status="ok", shift=0.0, source=None):
    """Return a model to rank, whose scores are those of `source` plus `shift`."""
    terms = read_log_likelihood(source or name)
    scores = pd.DataFrame(
        0.0, index=range(len(terms)), columns=["unit", *SCORE_COLUMNS, "unreliable"]
    )
    scores["elpd_loo"] = compute_psis_loo(terms, terms)[0] + shift
    record_fields = {"method": "nuts", "rows": 30, "groups": 0, "cpu_seconds": 0, "chains": 1}
    return ComparisonEntry(
        name, FitRecord(status=status, reasons=[], identified=True, **record_fields), scores
    )


def test_ranking_has_r_differences_and_leaves_out_a_failed_fit():
    entries = [
        build_entry("broken", "failed", 5, "m1"),
        build_entry("poor", "ok", -1, "m1"),
        *map(build_entry, ["m2", "m1"]),
    ]
    table = build_comparison_table(entries, "row").set_index("model")
    assert table["verdict"].to_dict() == {"m1": "best", "m2": "tie", "poor": "worse", "broken": ""}
    assert list(table.index) == ["m1", "m2", "poor", "broken"]
    for column in ("elpd_diff", "se_diff"):
        assert table.loc["m2", column] == pytest.approx(
            R_RESULTS["compare_loo"]["value"]["m2"][column]
        )
    assert table.loc["broken", ["elpd_loo", "weight"]].isna().all()


def test_leaving_out_a_row_leaves_out_its_label():
    """With Beta posteriors, the exact score of a row without its label has a closed form."""
    rng = np.random.default_rng(1)
    label = rng.integers(2, size=40)
    y = rng.random(40) < np.where(label, 0.8, 0.3)
    ones, sizes = np.bincount(label, y), np.bincount(label)
    weight = rng.dirichlet(1 + sizes, 40_000).T
    p = stats.beta(1 + ones, 1 + sizes - ones).rvs((40_000, 2), random_state=rng).T
    joint = weight * np.where(y[:, None, None], p, 1 - p)
    fitted, summed = np.log(joint[np.arange(40), label]), np.log(joint.sum(axis=1))

    label_indicator = np.eye(2)[label]
    rate = (1 + ones - label_indicator * y[:, None]) / (2 + sizes - label_indicator)
    exact = np.log(
        ((1 + sizes - label_indicator) / 41 * np.where(y[:, None], rate, 1 - rate)).sum(axis=1)
    )
    assert compute_psis_loo(fitted, summed)[0].sum() == pytest.approx(exact.sum(), abs=0.03)
    assert compute_waic(fitted, summed)[0].sum() == pytest.approx(exact.sum(), abs=0.05)


def test_stacking_equals_a_grid_search():
    elpd = np.column_stack(
        [compute_psis_loo(t, t)[0] for t in map(read_log_likelihood, ["m1", "m2"])]
    )
    grid = np.linspace(0, 1, 10_001)
    best = grid[np.log(np.exp(elpd) @ [grid, 1 - grid]).sum(axis=0).argmax()]
    np.testing.assert_allclose(compute_stacking_weights(elpd), [best, 1 - best], atol=1e-3)
