"""The same data give the same answer, however they are coded. The data are simulated."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_agree, compute_answer_error
from scipy.special import expit
from simulation import build_test_model

import hibermimo

KEYS = {
    "outcome": "y",
    "group": "g",
    "predictors": "dose * arm + I(dose**2)",
    "group_predictors": "size",
}
MODELS = {
    "ml": KEYS | {"varying": "intercept", "method": "ml"},
    "nuts": KEYS | {"varying": ["intercept", "dose"]},
}


def simulate_panel():
    """Return a balanced panel of few distinct rows, in which the high doses are rare."""
    rng, group = np.random.default_rng(1), np.repeat(np.arange(12), 60)
    dose, arm = np.tile(np.repeat([0, 1, 2, 5], [13, 9, 6, 2]), 24), np.arange(720) // 30 % 2
    size = rng.lognormal(size=12).round(2)[group]
    eta = rng.normal(0, 0.6, 12)[group] + dose * (0.9 + 0.4 * arm) - 0.2 * dose**2 - 0.8
    columns = {"dose": dose, "arm": np.array(["control", "drug"])[arm], "size": size}
    return pd.DataFrame({"y": rng.binomial(1, expit(eta)), "g": group, **columns})


PANEL = simulate_panel()


def shuffle_rows(frame, rng):
    return frame.iloc[rng.permutation(len(frame))]


def aggregate_to_counts(frame, rng):
    """Split the rows of each covariate pattern at random between two rows of counts."""
    patterns = [*frame.columns.drop("y"), rng.integers(2, size=len(frame))]
    return frame.groupby(patterns).y.agg(y="sum", n="size").reset_index()


def rescale_predictors(frame, rng):
    (dose_unit, size_unit), origin = 10.0 ** rng.integers(-2, 3, 2), rng.choice([-50, 1990, 2027])
    return frame.assign(
        dose=dose_unit * (frame.dose + origin), size=size_unit * (frame["size"] - origin)
    )


def rename_groups(frame, rng):
    return frame.assign(g=np.char.add("clinic ", rng.permutation(12).astype(str))[frame.g])


def add_unused_columns(frame, rng):
    notes = rng.choice(["", "n/a", "1,5", "Total"], len(frame))
    return frame.assign(notes=notes, weight=np.where(notes == "", np.nan, 1.5))


RECODINGS = [
    aggregate_to_counts,
    shuffle_rows,
    rescale_predictors,
    rename_groups,
    add_unused_columns,
]


def compute_answers(method, frame):
    """Return the minimum bulk ESS, and the effects followed by covariate patterns' predictions."""
    fit = hibermimo.fit(frame, **MODELS[method], trials="n" if "n" in frame else None)
    assert fit.status == "ok"
    patterns = frame.drop_duplicates(["g", "dose", "arm"]).sort_values(["size", "dose", "arm"])[::5]
    predicted = fit.predict(patterns).rename(columns={"probability": "estimate"})
    assert len(fit.effects) and len(predicted)
    return fit.record.min_ess_bulk, pd.concat([fit.effects[predicted.columns] / 100, predicted])


@cache
def compute_expected_answers(method):
    return compute_answers(method, PANEL)


@pytest.mark.parametrize("recode", RECODINGS)
def test_a_recoding_changes_no_answer_of_a_likelihood_fit(recode):
    _, expected = compute_expected_answers("ml")
    for seed in range(6):
        _, actual = compute_answers("ml", recode(PANEL, np.random.default_rng(seed)))
        np.testing.assert_allclose(
            actual["estimate"], expected["estimate"], atol=1e-5, equal_nan=False
        )


@pytest.mark.parametrize(
    ("recodings", "seed"), [(RECODINGS, 0), (RECODINGS[1:], 1)], ids=["counts", "rows"]
)
def test_all_recodings_together_change_no_answer_of_a_sampled_fit(recodings, seed):
    expected_ess, expected = compute_expected_answers("nuts")
    frame, rng = PANEL, np.random.default_rng(seed)
    for recode in recodings:
        frame = recode(frame, rng)
    actual_ess, actual = compute_answers("nuts", frame)
    error = np.hypot(
        compute_answer_error(expected, expected_ess), compute_answer_error(actual, actual_ess)
    )
    assert_agree(actual["estimate"], expected["estimate"], error)


@pytest.mark.parametrize("formula", ["{0} * arm + I({0}**2)", "{0} * arm + square"])
def test_standardised_columns_do_not_depend_on_the_origin(formula):
    """The priors act on these columns. The square may also be a column of the table."""

    def standardise_columns(name):
        frame = PANEL.assign(year=2000 + PANEL.dose).eval(f"square = {name} ** 2")
        model, design = build_test_model(frame, predictors=formula.format(name))
        return model.x_scaling.standardise_columns(design.x)

    np.testing.assert_allclose(
        standardise_columns("year"), standardise_columns("dose"), atol=1e-6, equal_nan=False
    )
