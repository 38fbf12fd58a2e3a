import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_agree
from scipy import stats
from scipy.special import expit, softmax

import hibermimo
from hibermimo import InputError
from hibermimo.comparison.folds import assign_folds


def test_ranking_is_the_same_in_memory_and_from_directories(fits, saved_directory):
    table = hibermimo.compare(fits)
    assert table.elpd_loo.is_monotonic_decreasing and table.verdict[0] == "best"
    loaded = {name: hibermimo.load(saved_directory / name) for name in fits}
    pd.testing.assert_frame_equal(hibermimo.compare(loaded), table, atol=1e-4)
    assert set(hibermimo.compare(*fits.values()).model) == {"model 1", "model 2"}

    # The labels are those that made the outcomes, so knowing them must help.
    given = hibermimo.compare(fits, labels="given").set_index("model")
    assert given.verdict.to_dict() == {"mixture": "best", "multilevel": "worse"}
    for keys in ({"labels": "given"}, {"unit": "group"}):
        with pytest.raises(InputError, match="was not scored by"):
            hibermimo.compare(loaded, **keys)
    with pytest.raises(InputError, match="folds need the rows"):
        hibermimo.compare(loaded, folds=3)


def test_folds_score_likelihood_fits_near_their_aic(frame, keys):
    fits = [hibermimo.fit(frame, **keys | {"predictors": p}, method="ml") for p in ("x", "1")]
    assert set(hibermimo.compare(fits).criterion) == {"bic"}
    table = hibermimo.compare(fits, folds=5)
    assert set(table.criterion) == {"kfold"}
    np.testing.assert_allclose(table.elpd_kfold, -table.aic / 2, atol=3, equal_nan=False)


def test_bic_counts_the_units_that_all_the_models_take_to_be_independent(frame, keys):
    def compute_penalties(*fits):
        table = hibermimo.compare(fits).sort_values("model")
        counts = [fit.record.free_parameters for fit in fits]
        return ((table.bic + 2 * table.log_likelihood) / counts).tolist()

    def fit_by_ml(rows, **extra_keys):
        return hibermimo.fit(rows, **keys | {"predictors": "job"} | extra_keys, method="ml")

    counts = frame.groupby(["g", "job"]).y.agg(y="sum", n="size").reset_index()
    three_groups = frame.assign(g=frame.index % 3)
    assert compute_penalties(fit_by_ml(frame)) == pytest.approx([np.log(400)])
    assert compute_penalties(fit_by_ml(counts, trials="n")) == pytest.approx([np.log(400)])
    both = fit_by_ml(frame, group=None), fit_by_ml(frame, varying="intercept")
    assert compute_penalties(*both) == pytest.approx([np.log(8)] * 2)
    assert compute_penalties(
        fit_by_ml(three_groups), fit_by_ml(three_groups, varying="intercept")
    ) == pytest.approx([2, 2])


def test_a_likelihood_of_labels_shares_no_table_with_one_of_outcomes_alone(frame, keys):
    labelled = {"components": 2, "membership": {"per": "row", "known": "kind"}}
    fits = {
        name: hibermimo.fit(frame, **keys, **extra_keys, method="ml")
        for name, extra_keys in {"plain": {}, "labelled": labelled}.items()
    }
    table = hibermimo.compare(fits, folds=2).set_index("model")[["aic", "bic", "log_likelihood"]]
    assert table.loc["labelled"].isna().all() and table.loc["plain"].notna().all()


def test_reordered_rows_with_the_same_outcome_sequence_are_rejected(frame):
    def fit_rows(rows, predictors):
        return hibermimo.fit(
            rows.reset_index(drop=True), outcome="y", predictors=predictors, method="ml"
        )

    one, other = frame.sort_values(["y", "x"]), frame.sort_values(["y", "w"])
    with pytest.raises(InputError, match="same rows in another order"):
        hibermimo.compare(fit_rows(one, "x"), fit_rows(other, "job"))
    reversed_x = one.assign(x=one.x.to_numpy()[::-1])
    assert len(hibermimo.compare(fit_rows(one, "x"), fit_rows(reversed_x, "x"))) == 2


def test_rows_that_determine_their_groups_intercept_get_their_exact_score():
    """Simulated counts, one for each group. The exact posterior is taken on a grid."""
    rng = np.random.default_rng(1)
    y = rng.binomial(60, expit(rng.normal(0, 1, 40)))
    counts = pd.DataFrame({"y": y, "n": 60, "g": range(40)})
    fit = hibermimo.fit(counts, outcome="y", trials="n", group="g", predictors="1", varying="1")
    actual = hibermimo.compare(fit).iloc[0]

    mean, sigma = (a.ravel() for a in np.meshgrid(np.linspace(-1, 1, 41), np.linspace(0.3, 2, 41)))
    z = np.linspace(-6, 6, 241)
    p = expit(mean[:, None] + sigma[:, None] * z)
    likelihoods = np.array([stats.binom.pmf(count, 60, p) @ softmax(-z * z / 2) for count in y])
    posterior = softmax(
        np.log(likelihoods).sum(axis=0) - (mean / 5) ** 2 / 2 - (sigma / 2.5) ** 2 / 2
    )
    exact = -np.log((1 / likelihoods) @ posterior).sum()
    # To first order the total errs as the mean over draws of the rows' normalised weights' sum.
    weights = (1 / ((1 / likelihoods) @ posterior)) @ (1 / likelihoods)
    variance = (weights - len(y)) ** 2 @ posterior
    assert_agree(actual.elpd_loo, exact, np.sqrt(variance / fit.record.min_ess_tail))
    assert actual.high_pareto_k == 0


def test_fits_of_different_rows_are_rejected(frame, keys):
    def fit_rows(rows, **extra_keys):
        return hibermimo.fit(rows, **keys | extra_keys, method="ml", missing="drop")

    def fit_without_row(row):
        return fit_rows(frame.assign(x=frame.x.mask(frame.index == row)))

    complete = fit_rows(frame)
    # Either of two neighbours with the same outcome leaves the same sequence of outcomes.
    row_index = 5 + np.flatnonzero(np.diff(frame.y[5:]) == 0)[0]
    for pair in (
        (complete, fit_rows(frame[1:])),
        (complete, fit_rows(frame[::-1])),
        (complete, fit_rows(frame, event=0)),
        (fit_without_row(row_index), fit_without_row(row_index + 1)),
    ):
        with pytest.raises(InputError, match=r"not fitted to the same rows|in another order"):
            hibermimo.compare(*pair)
    assert len(hibermimo.compare(fit_without_row(row_index), fit_rows(frame.drop(row_index)))) == 2
    with pytest.raises(InputError, match="same groups in every fit"):
        hibermimo.compare(complete, fit_rows(frame, group=None), unit="group")
    with pytest.raises(InputError, match="give fits to compare"):
        hibermimo.compare(complete, "results/study/models/logistic")


def test_folds_score_a_likelihood_fit_as_predict_does():
    rng, group = np.random.default_rng(1), np.arange(600) // 4
    frame = pd.DataFrame({"g": group, "y": rng.logistic(rng.normal(0, 3, 150)[group]) > 0})
    keys = {"outcome": "y", "group": "g", "predictors": "1", "varying": "1", "method": "ml"}
    fit = hibermimo.fit(frame, **keys)
    folds, total = assign_folds(fit.answer_source.rows.design, "row", 3, 1), 0
    for _, test_rows in frame.groupby(folds):
        p = hibermimo.fit(frame.drop(test_rows.index), **keys).predict(test_rows).probability
        total += np.log(p.where(test_rows.y, 1 - p)).sum()
    assert hibermimo.compare(fit, folds=3).elpd_kfold.item() == pytest.approx(total)


def test_rows_that_are_predicted_almost_surely_leave_loo_reliable():
    rng = np.random.default_rng(1)
    x = np.append(rng.normal(size=200), np.full(10, 12))
    frame = pd.DataFrame({"x": x, "y": rng.logistic(1.5 * x) > 0})
    fits = [hibermimo.fit(frame, outcome="y", predictors=terms) for terms in ("x", "1")]
    assert hibermimo.compare(fits).verdict.tolist() == ["best", "worse"]
