"""Folds, baselines and the classification metrics."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp
from simulation import build_test_model, simulate_mixture_table
from sklearn import metrics
from studies import run_jobs, write_study

import hibermimo
from hibermimo.comparison.baselines import score_baseline
from hibermimo.comparison.classification import ClassificationScorer
from hibermimo.comparison.folds import (
    assign_folds,
    check_folds,
    resolve_fold_count,
    score_held_out_rows,
)
from hibermimo.study.schema import CompareSpec


@pytest.fixture(scope="module")
def design():
    return build_test_model(simulate_mixture_table(603, 12), predictors="x + job")[1]


def test_folds_of_rows_keep_every_group(design):
    fold = assign_folds(design, "row", 5, seed=1)
    assert np.ptp(np.bincount(fold)[1:]) <= 1
    assert (pd.crosstab(design.group, fold) > 0).all(axis=None)
    assert (fold != assign_folds(design, "row", 5, seed=2)).any()


def test_folds_of_ungrouped_outcomes_are_stratified():
    design = build_test_model(simulate_mixture_table(603, 12), group=None, predictors="x")[1]
    assert np.ptp(np.bincount(assign_folds(design, "row", 5, seed=1), design.successes)[1:]) <= 1


@pytest.mark.parametrize("unit", ["row", "group"])
def test_folds_of_grouped_rows_ignore_the_outcomes(design, unit):
    other = replace(design, successes=np.random.default_rng(1).permutation(design.successes))
    np.testing.assert_array_equal(
        *(assign_folds(candidate, unit, 4, seed=1) for candidate in (design, other))
    )


def test_folds_do_not_favour_group_differences_that_are_noise():
    """Each group's training share, shrunk halfway, must lose to the overall share."""
    rng, gains = np.random.default_rng(1), []
    frame = pd.DataFrame({"g": np.repeat(np.arange(40), 20), "x": rng.normal(size=800)})
    for seed in range(20):
        design = build_test_model(frame.assign(y=rng.integers(2, size=800)), predictors="x")[1]
        rows = pd.DataFrame({"g": design.group, "y": design.successes})
        fold, gain = assign_folds(design, "row", 5, seed), 0.0
        for held_out, training in ((rows[fold == k], rows[fold != k]) for k in range(1, 6)):
            overall = training.y.mean()
            shrunk_share = (held_out.g.map(training.groupby("g").y.mean()) + overall) / 2
            scores = (stats.bernoulli.logpmf(held_out.y, p).sum() for p in (shrunk_share, overall))
            gain += np.subtract(*scores)
        gains.append(gain)
    assert np.mean(gains) + 3 * stats.sem(gains) < 0


def test_folds_of_groups_keep_groups_whole(design):
    in_fold = pd.crosstab(design.group, assign_folds(design, "group", 4, seed=1)) > 0
    assert (in_fold.sum(axis=1) == 1).all()
    assert (in_fold.sum() == 3).all()


def test_metrics_equal_scikit_learns():
    rng = np.random.default_rng(1)
    p = rng.uniform(0.06, 0.94, 300).round(1)  # with ties
    y, weight = rng.random(300) < p, rng.integers(4, size=300) * 1.0
    actual = ClassificationScorer(
        pd.DataFrame({"probability": p, "successes": y, "trials": 1, "weight": 1})
    ).compute_metrics(weight)
    keys = {"sample_weight": weight}
    expected = [
        metrics.roc_auc_score(y, p, **keys),
        np.sqrt(metrics.recall_score(y, p > 0.5, average=None, **keys).prod()),
        metrics.accuracy_score(y, p > 0.5, **keys),
        metrics.brier_score_loss(y, p, **keys),
        -metrics.log_loss(y, p, **keys),
    ]
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("name", ["random_forest", "smote_bagging"])
def test_a_baseline_never_sees_the_held_out_outcomes(design, name):
    held_out = assign_folds(design, "row", 3, seed=1) == 1
    flipped = design.take_rows(np.arange(len(design)))
    flipped.successes[held_out] = 1 - flipped.successes[held_out]
    groups = list(map(str, range(12)))
    first, second = (score_baseline(name, d.x, d, groups, held_out, 1) for d in (design, flipped))
    assert first["probability"].equals(second["probability"])
    assert first["probability"].std() > 0.02


def test_likelihoods_of_different_labels_are_ranked_by_folds(tmp_path):
    study = """
    data: {rows: rows.csv, outcome: y}
    models:
      plain: {predictors: x, method: ml}
      labelled: {predictors: x, method: ml, components: 2, membership: {per: row, known: kind}}
    compare: {labels: given}
    """
    run_jobs(write_study(tmp_path, study) / "study.yaml", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/comparison.csv").set_index("model")
    assert table["bic"].isna().to_dict() == {"labelled": True, "plain": False}
    assert table["verdict"].to_dict() == {"labelled": "best", "plain": "worse"}
    assert set(table["criterion"]) == {"kfold"}

    keys = {"outcome": "y", "predictors": "x", "method": "ml"}
    labels = {"components": 2, "membership": {"per": "row", "known": "kind"}}
    fits = [
        hibermimo.fit(simulate_mixture_table(300, 6), **keys | extra_keys)
        for extra_keys in (labels, {})
    ]
    with pytest.raises(hibermimo.InputError, match="Add folds=5"):
        hibermimo.compare(fits)
    api_table = hibermimo.compare(fits, labels="given", folds=5)
    np.testing.assert_allclose(api_table["elpd_kfold"], table["elpd_kfold"], equal_nan=False)


def test_a_study_adds_folds_exactly_where_compare_asks_for_them():
    """The factor `h` lies above the groups, so a whole group has no marginal likelihood."""
    frame = simulate_mixture_table(300, 12).assign(h=lambda rows: rows.index % 12 // 3)
    keys = {"outcome": "y", "group": "g", "predictors": "x + (1 | h)", "method": "ml"}
    encoded_models, fit = {"m": build_test_model(frame, **keys)}, hibermimo.fit(frame, **keys)
    assert resolve_fold_count(encoded_models, CompareSpec(unit="row")) == 0
    assert hibermimo.compare(fit, unit="row").criterion.item() == "bic"
    assert resolve_fold_count(encoded_models, CompareSpec(unit="group")) == 5
    assert resolve_fold_count(encoded_models, CompareSpec(unit="group", folds=3)) == 3
    with pytest.raises(hibermimo.InputError, match=r"only by folds\. Add folds=5"):
        hibermimo.compare(fit, unit="group")


@pytest.mark.parametrize(("cluster_count", "expected"), [(4, 4), (9, 5)])
def test_added_folds_are_no_more_than_the_clusters(cluster_count, expected):
    frame = simulate_mixture_table(200, cluster_count)
    encoded = build_test_model(frame, group=None, clusters="g", predictors="x", method="ml")
    assert resolve_fold_count({"a": encoded}, CompareSpec()) == 0
    assert resolve_fold_count({"a": encoded, "b": encoded}, CompareSpec()) == expected


def test_folds_that_cannot_be_filled_or_fitted_are_rejected():
    frame = simulate_mixture_table(200, 4)
    with pytest.raises(hibermimo.InputError, match="4 groups cannot fill 5 folds"):
        check_folds({"m": build_test_model(frame, predictors="x")}, CompareSpec(unit="group"), 5, 1)
    rare_outcome = frame.assign(y=(frame.index < 2).astype(int))
    with pytest.raises(hibermimo.InputError, match="occurs less than twice"):
        check_folds({"m": build_test_model(rare_outcome, predictors="x")}, CompareSpec(), 5, 1)


def test_an_extreme_count_gets_its_exact_score():
    frame = simulate_mixture_table(40, 20, trials=30)
    frame.loc[0, "y"], frame.loc[20, "y"] = 30, 0
    model, design = build_test_model(
        frame, trials="n", predictors="1", varying="intercept", method="ml"
    )
    held_out = np.arange(40) == 0
    actual = score_held_out_rows(model, design, held_out, CompareSpec(), 1, 1, "m").log_score.item()
    fit = hibermimo.fit(
        frame[~held_out], outcome="y", trials="n", predictors="(1 | g)", method="ml"
    )
    z = np.linspace(-9, 9, 2001)
    maximum = fit.result.maximum
    p = expit(maximum.beta.item() + maximum.sigma.item() * z)
    log_posterior = stats.binom.logpmf(0, 30, p) - z**2 / 2
    assert actual == pytest.approx(
        logsumexp(log_posterior + 30 * np.log(p)) - logsumexp(log_posterior), abs=1e-4
    )
