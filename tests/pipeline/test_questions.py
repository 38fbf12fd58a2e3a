"""A study's questions and bootstrap, as a user runs them."""

import numpy as np
import pandas as pd
import pytest
from latent_classes import ITEMS, simulate_item_table
from studies import parse_finished_jobs, replace_text, run_forked, write_study

import hibermimo
from hibermimo.pipeline.inspection import read_inputs
from hibermimo.study.load import load_study

STUDY = """\
data: {rows: rows.csv, outcome: y, group: g, simulated: true}
models:
  m: {predictors: x + job, method: ml}
  classes: {predictors: "1", components: [1, 2], membership: {per: group}, method: ml}
compare: {bootstrap: 29}
questions:
  by-kind: {model: m, predictor: job, by: kind, at: {x: [0, 1]}}
  areas: {model: m, by: area, data: census.csv, weights: people}
  groups: {model: m, by: g}
"""
CENSUS = pd.DataFrame({"area": [7, 7, 12], "x": [0, 1, 2], "job": list("aba"), "people": [1, 3, 2]})


@pytest.fixture
def directory(tmp_path):
    CENSUS.to_csv(write_study(tmp_path, STUDY) / "census.csv", index=False)
    return tmp_path


def test_questions_equal_the_python_apis_and_editing_one_refits_nothing(directory):
    rows = pd.read_csv(directory / "rows.csv").iloc[:-1]  # which leaves g005 with 49 rows
    rows.to_csv(directory / "rows.csv", index=False)
    jobs = parse_finished_jobs(run_forked(directory, "--no-paper").stderr)
    assert {"bootstrap classes-2.1", "bootstrap classes-2.2"} < jobs
    keys = {"outcome": "y", "group": "g", "method": "ml"}
    fit = hibermimo.fit(rows, predictors="x + job", **keys)

    def read_answer(name):
        return pd.read_csv(directory / f"out/tables/question-{name}.csv")

    for name, expected in {
        "by-kind": fit.effect("job", by="kind", at={"x": [0, 1]}),
        "areas": fit.average(by="area", data=CENSUS, weights="people"),
    }.items():
        pd.testing.assert_frame_equal(read_answer(name), pd.DataFrame(expected), check_dtype=False)
    assert read_answer("groups").g.tolist()[-2:] == ["g004", "Small group 1"]

    one = hibermimo.fit(rows, predictors="1", **keys)
    two = hibermimo.fit(rows, predictors="1", components=2, membership={"per": "group"}, **keys)
    expected = hibermimo.compare(one, two, bootstrap=29).blrt_p.dropna()
    ranking = pd.read_csv(directory / "out/comparison.csv", index_col="model")
    assert len(expected) == 1
    np.testing.assert_allclose(ranking.blrt_p.dropna(), expected)
    assert ranking.lrt_against["m"] == "classes-1"

    replace_text(directory / "study.yaml", "[0, 1]", "[0, 2]")
    replace_text(directory / "study.yaml", "  groups: {model: m, by: g}\n", "")
    replace_text(directory / "census.csv", "12", "13")
    jobs = parse_finished_jobs(run_forked(directory, "--no-paper").stderr)
    assert jobs == {"question by-kind", "question areas", "provenance study"}
    assert read_answer("areas").area.tolist() == [7, 13]
    assert not (directory / "out/tables/question-groups.csv").exists()


def test_a_study_of_wide_items_with_profiles(tmp_path):
    frame = simulate_item_table(500)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "study.yaml").write_text(
        "data: {rows: rows.csv, outcome: [A, B, C, D, E], simulated: true}\n"
        "models: {lca: {components: [1, 2], method: ml}}\n"
        "profiles: {lca-2: [age, ill]}\n"
        "questions: {ill: {model: lca-2, by: [ill, item]}}\n"
    )
    assert "most components that were tried" in run_forked(tmp_path, "--no-paper").stdout
    fit = hibermimo.fit(frame, outcome=ITEMS, components=2, method="ml")
    for name, expected in {
        "profile-lca-2": fit.profile(frame, ["age", "ill"]),
        "question-ill": fit.average(by=["ill", "item"]),
    }.items():
        actual = pd.read_csv(tmp_path / f"out/tables/{name}.csv")
        assert len(actual) and actual.estimate.notna().all()
        np.testing.assert_allclose(actual.estimate, expected.estimate, rtol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("model: m, by: g", "model: classes, by: g", "Did you mean 'classes-"),
        ("by: kind", "by: knd", "question 'by-kind'.*Did you mean 'kind'"),
        ("by: kind", "bye: kind", "line 7.*Did you mean 'by'"),
        ("predictor: job", "predictor: job, values: [a, c]", "'c' is not a level"),
        ("census.csv", "sensus.csv", "no such file"),
        ("[1, 2]", "[2]", "no such pair"),
        ("questions:", "profiles: {m: x}\nquestions:", "'m' is no mixture"),
        ("questions:", "profiles: {classes-2: x}\nquestions:", "one value for each group"),
        ("29", "9", "cannot reach 0.05"),
    ],
)
def test_a_bad_question_is_rejected_before_any_fit(directory, old, new, message):
    replace_text(directory / "study.yaml", old, new)
    with pytest.raises(hibermimo.InputError, match=message):
        read_inputs(load_study(directory / "study.yaml"))
