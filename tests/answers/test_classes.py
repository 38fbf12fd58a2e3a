"""Latent classes of wide data, against a plain EM algorithm, StepMix and the simulated truth."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from latent_classes import (
    ITEMS,
    compute_joint_probability,
    fit_by_em,
    simulate_item_table,
)
from scipy import stats

import hibermimo

SETTINGS = {"outcome": ITEMS, "method": "ml"}
# StepMix 3.0.0 on simulate_item_table(1000): n_steps=3, correction="BCH", assignment="modal".
STEPMIX = {"age": [39.438882, 50.035508], "ill": [0.185184, 0.547676]}


@pytest.fixture(scope="module")
def item_fits():
    frame = simulate_item_table(1000)
    return frame, hibermimo.fit(frame, components=[1, 2], **SETTINGS), fit_by_em(frame[ITEMS])


def test_enumeration_table_equals_em(item_fits):
    frame, fits, (shares, probabilities, posterior) = item_fits
    best = hibermimo.compare(fits).iloc[0]
    value = np.log(compute_joint_probability(frame[ITEMS], shares, probabilities).sum(axis=1)).sum()
    entropy = -(posterior * np.log(posterior)).sum()
    expected = {
        "parameters": 11,
        "log_likelihood": value,
        "bic": 11 * np.log(1000) - 2 * value,
        "adjusted_bic": 11 * np.log(1002 / 24) - 2 * value,
        "icl": 11 * np.log(1000) - 2 * value + 2 * entropy,
        "entropy": 1 - entropy / 1000 / np.log(2),
        "smallest_class": shares[1],
    }
    np.testing.assert_allclose(best[list(expected)].astype(float), [*expected.values()], rtol=1e-5)
    assert best.model == "2" and "most components that were tried" in best.note
    assert not {"waic", "elpd_loo", "blrt_p", "lrt_p"} & set(best.index)
    three = hibermimo.fit(frame, components=3, **SETTINGS)
    assert "note" not in hibermimo.compare({**fits, 3: three})


def test_bootstrap_finds_the_second_class(item_fits):
    assert hibermimo.compare(item_fits[1], bootstrap=19).blrt_p[0] == 0.05
    with pytest.raises(hibermimo.InputError, match="no such pair"):
        hibermimo.compare(item_fits[1][2], bootstrap=19)


def test_classes_and_item_profiles_equal_em(item_fits):
    _, fits, (shares, probabilities, posterior) = item_fits
    fit, modal = fits[2], posterior.argmax(axis=1)
    means = pd.DataFrame(posterior).groupby(modal).mean().to_numpy()
    np.testing.assert_allclose(fit.assignment.probability, means.ravel(), atol=1e-5)
    np.testing.assert_allclose(fit.classes.share, shares, atol=1e-5)
    np.testing.assert_allclose(fit.classes.mean_probability, np.diag(means), atol=1e-5)
    assert fit.classes.members.tolist() == np.bincount(modal).tolist()
    assert fit.classify().query("modal").component.tolist() == list(map(str, modal + 1))
    for column in ("estimate", "observed"):
        np.testing.assert_allclose(fit.trajectories[column], probabilities.ravel(), atol=1e-5)


def test_goodness_of_fit_and_bivariate_residuals_equal_scipy(item_fits):
    frame, fits, (shares, probabilities, _) = item_fits
    patterns = pd.MultiIndex.from_tuples(product([0, 1], repeat=5), names=ITEMS)
    observed = frame[ITEMS].value_counts().reindex(patterns, fill_value=0)
    expected = 1000 * compute_joint_probability(patterns.to_frame(), shares, probabilities).sum(
        axis=1
    )
    williams_factor = 1 + (1 / expected).sum() / (6 * 31)
    rows = fits[2].item_fit.itertuples()
    for row, power, factor in zip(rows, (0, 1), (williams_factor, 1), strict=True):
        statistic = stats.power_divergence(observed, expected, lambda_=power).statistic
        test = statistic, stats.chi2.sf(statistic / factor, 20), 20
        assert (row.value, row.p_value, row.df) == pytest.approx(test, rel=1e-4)
    pair = pd.DataFrame({"o": observed, "e": expected}).groupby(["B", "D"]).sum()
    both_yes = fits[2].item_residuals.set_index(["item", "other"]).loc["B", "D"]
    np.testing.assert_allclose(both_yes[["observed", "expected"]], pair.loc[1, 1] / 1000, atol=1e-6)
    independence = stats.chi2_contingency(pd.crosstab(frame.A, frame.B), correction=False)
    assert fits[1].item_residuals.residual[0] == pytest.approx(independence.statistic)


def test_profiles_equal_stepmix(item_fits, tmp_path):
    frame, fits, _ = item_fits
    fits[2].save(tmp_path)
    for fit in (fits[2], hibermimo.load(tmp_path)):
        actual = fit.profile(frame, ["age", "ill"])
        np.testing.assert_allclose(actual.estimate, STEPMIX["age"] + STEPMIX["ill"], rtol=1e-4)
    text_profile = fits[2].profile(frame.assign(ill=frame.ill.map({0: "no", 1: "yes"})), "ill")
    np.testing.assert_allclose(text_profile.estimate[2:], actual.estimate[2:])
    for other, columns, message in (
        (frame[1:], "age", "the data frame that was fitted"),
        (frame[::-1], "age", "the data frame that was fitted"),
        (frame, "agee", "Did you mean 'age'"),
        (frame, [], "name the columns"),
        (frame.assign(age=1), "age", "no two values"),
    ):
        with pytest.raises(hibermimo.InputError, match=message):
            fits[2].profile(other, columns)
    with pytest.raises(hibermimo.InputError, match="one component"):
        fits[1].profile(frame, "age")


def test_wide_counted_and_long_tables_give_one_fit(item_fits):
    frame, fits, _ = item_fits
    counted = frame[ITEMS].replace({0: "no", 1: "yes"}).value_counts().reset_index()
    long = frame[ITEMS].reset_index().melt("index")
    others = [
        hibermimo.fit(counted, counts="count", components=2, **SETTINGS),
        hibermimo.fit(
            long,
            outcome="value",
            group="index",
            predictors="variable",
            components=2,
            membership={"per": "group"},
            method="ml",
        ),
    ]
    for other in others:
        assert other.record.bic == pytest.approx(fits[2].record.bic)
        assert other.classes.members.tolist() == fits[2].classes.members.tolist()
    np.testing.assert_allclose(
        others[1].profile(frame.reset_index()[::-1], "age").estimate, STEPMIX["age"], rtol=1e-4
    )


def test_missing_item_keeps_the_persons_other_items(item_fits):
    frame = item_fits[0].assign(B=lambda rows: rows.B.mask(rows.index % 3 == 1))
    with pytest.raises(hibermimo.InputError, match=r"row 2 .*column 'B': the value is missing"):
        hibermimo.fit(frame, components=2, **SETTINGS)
    fit = hibermimo.fit(frame, components=2, missing="drop", **SETTINGS)
    _, probabilities, posterior = fit_by_em(frame[ITEMS])
    np.testing.assert_allclose(fit.trajectories.estimate, probabilities.ravel(), atol=1e-5)
    np.testing.assert_allclose(fit.classify(frame).probability, posterior.ravel(), atol=1e-5)
    assert fit.item_fit.people.eq(1000).all() and fit.item_fit.p_value.notna().all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outcome": ["A", "age"]}, "column 'age'.*third value"),
        ({"outcome": ["A", "Z"]}, "no column 'Z'"),
        ({"outcome": ["A", "A"]}, "each of them once"),
        ({"predictors": "item + A"}, "explain itself"),
        ({"components": [2, 2]}, "twice"),
    ],
)
def test_bad_wide_input_is_explained(item_fits, settings, message):
    with pytest.raises(hibermimo.InputError, match=message):
        hibermimo.fit(item_fits[0], **SETTINGS | settings)
