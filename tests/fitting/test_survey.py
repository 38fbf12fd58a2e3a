"""Weights, clusters, strata and counts: against svyglm, and against replicated rows."""

import json
from dataclasses import replace
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulation import build_test_model
from terms import CASES, CLASSES, simulate_panel

import hibermimo
from hibermimo.data import sampling
from hibermimo.errors import InputError
from hibermimo.fitting.fit import fit_model
from hibermimo.likelihood.pointwise import compute_group_log_likelihood

REFERENCE = Path(__file__).parents[1] / "reference" / "survey"
ML = {"outcome": "y", "method": "ml"}
GROUPED = {
    "intercept": {"predictors": "x + t + (1 | g)"},
    "nested": CASES["nested"],
    "correlated": CASES["correlated"],
    "classes": CLASSES | {"predictors": "t", "group": "g"},
}


def get_population_rows(fit):
    return fit.estimates.query("group == ''")


@pytest.mark.parametrize(("key", "design_df"), [("clusters", 9), ("strata", 2221)])
def test_coefficients_and_errors_equal_svyglms(key, design_df):
    reference, frame = (
        json.loads((REFERENCE / f"ces11_{key}.json").read_text()),
        datasets.load_dataset("ces11"),
    )
    fit = hibermimo.fit(
        frame, predictors=reference["formula"], weights="weight", **{key: "province"}, **ML
    )
    table, se = fit.estimates, np.array(list(reference["se"].values()))
    np.testing.assert_allclose(table.estimate, list(reference["coef"].values()), atol=1e-6)
    np.testing.assert_allclose(table.sd, se, atol=1e-4)
    np.testing.assert_allclose(
        table.upper - table.estimate, stats.t.isf(0.025, design_df) * se, rtol=1e-4
    )
    assert (fit.record.log_likelihood, fit.record.bic, fit.record.design_df) == (
        None,
        None,
        design_df,
    )

    # The draws behind every answer have the same spread: 500 pairs give an sd to 3.2%.
    draw_sd = fit.draws[0].std(axis=0) * stats.norm.isf(0.025) / stats.t.isf(0.025, design_df)
    np.testing.assert_allclose(draw_sd, se, rtol=5 * 0.032)
    shares = [
        np.average(fit.predict(frame.assign(male=male)).probability, weights=frame.weight)
        for male in (0, 1)
    ]
    assert fit.effect("male").estimate.item() == pytest.approx(100 * np.diff(shares).item())
    assert fit.average().estimate.item() == pytest.approx(np.average(frame.y, weights=frame.weight))
    assert fit.checks.observed[0] == pytest.approx(np.average(frame.y, weights=frame.weight))


@pytest.mark.parametrize("case", GROUPED)
def test_a_groups_weight_equals_replicating_the_group(case):
    frame = simulate_panel(120, size=8).assign(copies=lambda d: 1 + d.g % 3)
    replicated = pd.concat(
        frame[frame.copies > k].assign(g=lambda d, k=k: d.g + 1000 * k) for k in range(3)
    )
    weighted = hibermimo.fit(
        frame.assign(copies=7.5 * frame.copies), group_weights="copies", **GROUPED[case], **ML
    )
    replicated_fit = hibermimo.fit(replicated, **GROUPED[case], **ML)
    np.testing.assert_allclose(
        get_population_rows(weighted).estimate,
        get_population_rows(replicated_fit).estimate,
        atol=1e-4,
        equal_nan=False,
    )


@pytest.mark.parametrize("case", ["intercept", "nested"])
def test_cluster_robust_errors_are_the_sandwich_of_the_groups_scores(case):
    frame = simulate_panel(120, size=8).assign(region=lambda d: d.g // 4)
    model, design = build_test_model(frame, clusters="region", method="ml", **GROUPED[case])
    fit = fit_model(model, design, seed=1, cores=1)
    point = fit.maximum
    design, term_count, step_size = (
        design.take_rows(np.argsort(design.group)),
        point.beta.shape[2],
        1e-3,
    )

    def compute_group_log_likelihoods(shift):
        shifted = replace(
            point, beta=point.beta + shift[:term_count], sigma=point.sigma + shift[term_count:]
        )
        return compute_group_log_likelihood(model, shifted, design).fitted[:, 0]

    steps = step_size * np.eye(len(get_population_rows(fit)))

    def compute_scores(shift):
        return np.array(
            [
                compute_group_log_likelihoods(shift + offset)
                - compute_group_log_likelihoods(shift - offset)
                for offset in steps
            ]
        ) / (2 * step_size)

    bread = np.linalg.inv(
        [
            (compute_scores(offset) - compute_scores(-offset)).sum(axis=1) / (2 * step_size)
            for offset in steps
        ]
    )
    totals = compute_scores(0 * steps[0]).reshape(len(steps), 30, 4).sum(axis=2)
    se = np.sqrt(np.diag(bread @ (30 * np.cov(totals)) @ bread))
    np.testing.assert_allclose(get_population_rows(fit).sd, se, rtol=1e-3)
    assert fit.record.log_likelihood is not None


def test_weights_within_a_group_are_scaled_to_its_size():
    """Every group has weights of 1 and 3, so each row counts a half or one and a half."""
    frame = simulate_panel(150, size=6).assign(weight=lambda d: 1 + 2 * (d.t % 2))
    fit = hibermimo.fit(frame, weights="weight", group_weights="mean", **GROUPED["intercept"], **ML)
    nodes, node_weights = np.polynomial.hermite_e.hermegauss(60)

    def compute_pseudo_log_likelihood(values):
        eta = (values[0] + values[1] * frame.x + values[2] * frame.t).to_numpy()[:, None] + values[
            3
        ] * nodes
        rows = (
            -np.logaddexp(0, (1 - 2 * frame.y.to_numpy()[:, None]) * eta)
            * frame.weight.to_numpy()[:, None]
            / 2
        )
        return np.log(np.exp(pd.DataFrame(rows).groupby(frame.g).sum()) @ node_weights).sum()

    estimate = get_population_rows(fit).estimate.to_numpy()
    gradient = [
        (
            compute_pseudo_log_likelihood(estimate + step)
            - compute_pseudo_log_likelihood(estimate - step)
        )
        / 2e-4
        for step in 1e-4 * np.eye(4)
    ]
    np.testing.assert_allclose(gradient, 0, atol=0.01)


def test_weighted_fits_are_ranked_by_weighted_folds_of_whole_clusters():
    frame = datasets.load_dataset("ces11")
    keys = ML | {"weights": "weight", "clusters": "province"}
    fits = {
        name: hibermimo.fit(frame, predictors=name, **keys) for name in ("male", "very_religious")
    }
    with pytest.raises(InputError, match="no likelihood to rank"):
        hibermimo.compare(fits)
    table = hibermimo.compare(fits, folds=10).set_index("model")
    total = 0
    for _, held_out in frame.groupby("province"):
        probability = (
            hibermimo.fit(frame.drop(held_out.index), predictors="male", **keys)
            .predict(held_out)
            .probability
        )
        total += (
            held_out.weight @ stats.bernoulli.logpmf(held_out.y, probability) / frame.weight.mean()
        )
    assert table.elpd_kfold["male"] == pytest.approx(total)
    assert (table.index[0], set(table.criterion)) == ("very_religious", {"kfold"})
    assert "bic" not in table or table.bic.isna().all()


@pytest.mark.parametrize("max_repeated_rows", [200_000, 10])
def test_frequency_weights_give_the_same_fit_as_repeated_rows(max_repeated_rows, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_EXPANDED_ROWS", max_repeated_rows)
    frame = simulate_panel(30, size=30)[["y", "x", "g"]]
    counted = (
        frame.astype("category")
        .groupby(["y", "x", "g"], observed=False)
        .size()
        .reset_index(name="Freq")
    )
    keys = ML | {"predictors": "x + (1 | g)"}
    rows, counts = (
        hibermimo.fit(frame, **keys),
        hibermimo.fit(counted.astype(int), counts="Freq", **keys),
    )
    assert (counted.Freq == 0).any()
    assert counts.record.bic == pytest.approx(rows.record.bic)
    for name in ("estimates", "effects", "accuracy"):
        columns = ["accuracy", "trials"] if name == "accuracy" else ["estimate"]
        actual, expected = (getattr(fit, name)[columns] for fit in (counts, rows))
        assert len(expected)
        np.testing.assert_allclose(actual, expected, atol=1e-5, equal_nan=False)


def test_clusters_alone_are_not_ranked_by_bic():
    keys = ML | {"clusters": "g"}
    fits = [hibermimo.fit(simulate_panel(20), predictors=terms, **keys) for terms in ("x", "x + w")]
    with pytest.raises(InputError, match="rows of a cluster for independent"):
        hibermimo.compare(fits)


def test_a_coefficient_determined_by_one_cluster_has_a_nonzero_standard_error():
    frame = simulate_panel(6, size=30).assign(y=lambda d: 1 * (d.t < 10 + d.g))
    fit = hibermimo.fit(frame, predictors="C(g)", clusters="g", **ML)
    assert set(fit.estimates.note) == {"too few clusters"}
    assert fit.estimates[["sd", "lower", "upper"]].isna().all(axis=None)
    assert (fit.effects.upper - fit.effects.lower > 10).all()
