"""Integer weights give the point estimates of counts, in every table. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from latent_classes import ITEMS, simulate_item_table
from scipy.special import entr, expit

import hibermimo
from hibermimo.answers.registry import ANSWER_TABLES
from hibermimo.report.summary.held_out import compute_calibration_curve, compute_roc_curve

# These depend on the size of the sample, which counts enlarge and weights do not.
SAMPLE_SIZE_COLUMNS = {
    *("sd", "lower", "upper", "p_value", "statistic", "probability_positive"),
    *("contour_probability", "trials", "members", "people", "residual", "units"),
    "expected",  # a mean over simulated samples of that size
    "accuracy",  # leaves out a row with all of its weight, but only one copy of a counted row
}


def simulate_regression():
    rng = np.random.default_rng(3)
    x, z, job = rng.normal(size=400), rng.gamma(3, size=400), rng.choice(list("abc"), 400)
    y = 1 * (rng.random(400) < expit(x + 0.3 * z - (job == "b") - 0.5))
    frame = pd.DataFrame({"x": x, "z": z, "job": job, "y": y, "n": 1 + y + 2 * (x > 0) + (z > 3)})
    return frame, {"outcome": "y", "predictors": "scale(x) + bs(z, df=4) + job"}


def simulate_classes():
    frame = simulate_item_table(200)
    frame["n"] = 1 + 3 * (frame[ITEMS].sum(axis=1) < 2) + (frame.age > 45)
    return frame, {"outcome": ITEMS, "components": 2, "membership": {"predictors": "ill"}}


def fit_with_weights_and_counts(frame, keys):
    return [
        hibermimo.fit(frame, method="ml", **keys, **{key: "n"}) for key in ("weights", "counts")
    ]


@pytest.fixture(scope="module")
def fit_pairs():
    return {
        "regression": fit_with_weights_and_counts(*simulate_regression()),
        "classes": fit_with_weights_and_counts(*simulate_classes()),
    }


def assert_equal_point_estimates(weighted, counted, tolerance=1e-4):
    if "group" in weighted:  # a person's first copy is compared, if both tables list that person
        counted = counted.assign(group=counted.group.str.removesuffix("#1"))
        groups = set(weighted.group) & set(counted.group)
        weighted, counted = (
            table[table.group.isin(groups)].sort_values("group", kind="stable")
            for table in (weighted, counted)
        )
    assert len(weighted) == len(counted)
    for name in weighted.columns.difference(list(SAMPLE_SIZE_COLUMNS)):
        if weighted[name].dtype.kind == "f":
            np.testing.assert_allclose(weighted[name], counted[name], atol=tolerance, err_msg=name)
        else:
            assert weighted[name].tolist() == counted[name].tolist()


@pytest.mark.parametrize("name", ["estimates", *ANSWER_TABLES])
@pytest.mark.parametrize("case", ["regression", "classes"])
def test_every_table_has_the_same_point_estimates(fit_pairs, case, name):
    tables = [getattr(fit, name) for fit in fit_pairs[case]]
    if name == "item_residuals":  # here `expected` is a point estimate
        np.testing.assert_allclose(*(table.expected for table in tables), atol=1e-4)
    if name == "checks":  # the others measure misfit in standard errors
        tables = [table[~table.statistic.str.contains("misfit|kurtosis")] for table in tables]
    assert_equal_point_estimates(*tables)


def test_entropy_and_profiles_are_the_same(fit_pairs):
    frame, (weighted, counted) = simulate_classes()[0], fit_pairs["classes"]
    entropies = entr(weighted.classify().probability.to_numpy()).reshape(-1, 2).sum(axis=1)
    expected = 1 - np.average(entropies, weights=frame.n) / np.log(2)
    assert [weighted.record.entropy, counted.record.entropy] == pytest.approx([expected] * 2, 1e-4)
    assert_equal_point_estimates(
        *(fit.profile(frame, ["age"]).drop(columns="df") for fit in (weighted, counted))
    )


@pytest.mark.parametrize("compute_curve", [compute_roc_curve, compute_calibration_curve])
def test_held_out_curves_are_the_same(compute_curve):
    frame = simulate_regression()[0]
    rows = pd.DataFrame({"probability": expit(frame.x), "successes": frame.y, "trials": 1})
    repeated = rows.loc[rows.index.repeat(frame.n)].assign(weight=1)
    np.testing.assert_allclose(compute_curve(rows.assign(weight=frame.n)), compute_curve(repeated))
