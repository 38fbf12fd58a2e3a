"""`group_weights`, against repeated groups. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from documents import DraftSection, render_plain_text
from latent_classes import ITEMS, simulate_item_table
from simulation import build_test_model
from studies import run_jobs
from terms import CASES, CLASSES, simulate_panel

import hibermimo
from hibermimo.errors import InputError
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.supplement.specification import write_equations

ML = {"outcome": "y", "method": "ml"}
INTERCEPT = {"predictors": "x + t + (1 | g)"}
LATENT = CLASSES | {"predictors": "t", "group": "g"}


@pytest.fixture(scope="module")
def frame():
    """Groups with the selection weight `k`, which their rows' weights `w` do not reveal."""
    return simulate_panel(90, size=8).assign(k=lambda d: 1 + d.g % 3, w=lambda d: 1 + d.t % 2)


def get_population_estimates(fit):
    return fit.estimates.query("group == ''").estimate.to_numpy()


@pytest.mark.parametrize("keys", [INTERCEPT, CASES["nested"], LATENT], ids=["two", "three", "lca"])
def test_a_group_counts_by_its_own_weight_whatever_its_rows_weights(frame, keys):
    repeated = pd.concat(
        frame[frame.k > i].assign(g=lambda d, i=i: d.g + 1000 * i) for i in range(3)
    )
    expected = hibermimo.fit(repeated.assign(k=1), weights="w", group_weights="k", **keys, **ML)
    actual = hibermimo.fit(
        frame.drop(columns="k").assign(w=frame.w * (1 + frame.g % 5)),
        groups=frame[["g", "k"]].drop_duplicates(),
        weights="w",
        group_weights="k",
        **{"group": "g"} | keys | ML,
    )
    np.testing.assert_allclose(*map(get_population_estimates, (actual, expected)), atol=1e-4)
    if "components" in keys:
        np.testing.assert_allclose(actual.classes.share, expected.classes.share, atol=1e-4)
        assert actual.record.entropy == pytest.approx(expected.record.entropy, abs=1e-4)


def test_mean_is_the_mean_of_the_groups_row_weights(frame):
    frame = frame.assign(w=frame.w * frame.k + frame.x)
    _, design = build_test_model(frame, method="ml", weights="w", group_weights="mean", **INTERCEPT)
    means = frame.groupby("g").w.mean()
    np.testing.assert_allclose(design.group_weight, frame.g.map(means / means.mean()))


def test_a_group_of_weight_zero_is_outside_the_domain(frame):
    keys = {"method": "ml", "weights": "w", "group_weights": "k"} | INTERCEPT
    model, _ = build_test_model(frame.assign(k=frame.k - 1), **keys)
    assert (len(model.groups), model.encoder.stratum_sizes) == (60, [90])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (INTERCEPT | {"weights": "k"}, "set data.group_weights. Name a column.*`mean`"),
        ({"predictors": "x", "group": "g", "varying": "intercept", "weights": "k"}, "set data.gr"),
        (LATENT | {"weights": "w"}, "does not determine the weight of each 'g'"),
        (INTERCEPT | {"group_weights": "w"}, "row 2.*must be constant within each"),
        (INTERCEPT | {"group_weights": "mean"}, "Name their column in weights"),
        (INTERCEPT | {"group_weights": "k", "method": "nuts"}, "cannot use data.group_weights"),
        ({"predictors": "x", "weights": "w", "group_weights": "k"}, "needs a model with random"),
    ],
)
def test_undetermined_or_unused_group_weights_are_refused(frame, keys, message):
    with pytest.raises(InputError, match=message):
        hibermimo.fit(frame, **ML | keys)


def test_people_need_no_group_weights(frame):
    _, design = build_test_model(frame, method="ml", weights="k", **LATENT)
    np.testing.assert_allclose(design.group_weight, frame.k / 2)
    people = simulate_item_table(40).assign(id=range(40), k=[1, 3] * 20)
    keys = {"outcome": ITEMS, "group": "id", "predictors": "item + (1 | id)", "weights": "k"}
    _, design = build_test_model(people, method="ml", **keys)
    np.testing.assert_allclose(design.group_weight, np.repeat(people.k / 2, len(ITEMS)))


def test_held_out_groups_count_by_their_own_weights_in_every_model(frame):
    frame = frame[frame.g < 6].assign(w=1)
    keys = ML | {"weights": "w", "group": "g"}
    fits = {
        "flat": hibermimo.fit(frame, predictors="1", **keys),
        "grouped": hibermimo.fit(frame, predictors="1 + (1 | g)", group_weights="k", **keys),
    }
    table = hibermimo.compare(fits, folds=6, unit="group").set_index("model")
    p = frame.g.map({g: frame.y[frame.g != g].mean() for g in range(6)})
    expected = (frame.k / 2) @ np.log(np.where(frame.y, p, 1 - p))
    assert table.elpd_kfold["flat"] == pytest.approx(expected)


def test_the_supplement_states_the_group_weights_and_the_domain(frame, tmp_path):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "study.yaml").write_text(
        "data: {rows: rows.csv, outcome: y, weights: w, group_weights: k, keep: {k: [2, 3]}}\n"
        "models: {m: {predictors: x + (1 | g), method: ml}}\n"
    )
    plan = run_jobs(tmp_path / "study.yaml", tmp_path / "out", skip=("notebook", "paper", "answer"))
    section = DraftSection(tmp_path / "section")
    write_equations(section, StudySummary(plan.study, plan.run.layout, False).fits["m"])
    text = render_plain_text(section.markdown)
    assert "from 60 sampling units, and intervals have 59 degrees of freedom" in text
    assert "the variance also counts 30 sampling units without any" in text
    assert "A group counts by its weight k," in text
