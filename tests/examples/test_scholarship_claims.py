"""The reproduction on small tables at user-supplied paths, with real fits."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import studies
from documents import render_plain_text
from monte_carlo import MAX_STANDARD_ERRORS, assert_agree, compute_answer_error

from hibermimo.api.facade import Fit
from hibermimo.examples.scholarship.article_section import write_gains
from hibermimo.examples.scholarship.batches import compute_gains
from hibermimo.examples.scholarship.claims import write_tables
from hibermimo.examples.scholarship.tables import simulate
from hibermimo.examples.verdicts import (
    NEEDS_REAL_DATA,
    NOT_JUDGED,
    NOT_REPRODUCED,
    OUR_REMARK,
    REPRODUCED,
)
from hibermimo.report.section import ReportSection
from hibermimo.results_layout import ResultsLayout

STUDY = """
reproduction: bidikmisi
data: {rows: applicants.csv, groups: districts.csv, group: district, outcome: accepted}
models:
  bbmarm:
    predictors: scale(rank_4) + scale(rank_5) + scale(poverty)
    components: 2
    membership: {per: row, known: condition}
  hibermimo: &hibermimo
    predictors: scale(rank_4) + scale(rank_5)
    components: 2
    membership: {per: row, known: condition}
    varying: all
    group_predictors: scale(poverty)
    priors: {sigma: "gamma_precision(2, 0.05)"}
"""
WAIC_CLAIM = "Hibermimo has a smaller WAIC than BBMARM (labels summed out)"


def run_study(directory, spread, extra_models=""):
    for name, frame in simulate(900, 6, spread).files.items():
        frame.to_csv(directory / name, index=False)
    (directory / "study.yaml").write_text(STUDY + extra_models)
    return studies.run_jobs(directory / "study.yaml", directory / "out").run


@pytest.fixture(scope="module")
def equal_districts(tmp_path_factory):
    by_hmc = "  fixed-length: {<<: *hibermimo, method: hmc}\n"
    return run_study(tmp_path_factory.mktemp("alike"), 0, by_hmc)


def read_verdicts(tables):
    return pd.read_csv(tables / "claims.csv", index_col="claim")["verdict"]


def test_hibermimo_does_not_win_where_districts_do_not_differ(equal_districts):
    assert read_verdicts(equal_districts.layout.tables)[WAIC_CLAIM] == NOT_REPRODUCED
    ranking = pd.read_csv(equal_districts.layout.comparison, index_col="model")
    assert ranking.loc["bbmarm", "verdict"] in ("best", "tie")


def test_hibermimo_wins_where_districts_differ(tmp_path):
    run = run_study(tmp_path, 1.5)
    assert read_verdicts(run.layout.tables)[WAIC_CLAIM] == REPRODUCED


def test_the_gain_on_new_applicants_grows_with_the_spread(equal_districts, tmp_path):
    study = equal_districts.read_study()
    rows = pd.concat(compute_gains(study, spread, 1, rows=600) for spread in (0, 1.5))
    equal, apart = (rows[rows["spread"] == spread].set_index("priors") for spread in (0, 1.5))
    assert (equal["gain"] < 2 * equal["se"]).all() and (apart["gain"] > 2 * apart["se"]).all()
    section = ReportSection(tmp_path)
    write_gains(section, rows)
    assert f"was {apart['gain']['study']:.0f} higher than BBMARM’s" in render_plain_text(
        *section.findings
    )


def test_accuracy_is_computed_from_the_fits_predictions(equal_districts):
    rows = pd.read_csv(equal_districts.study_file.with_name("applicants.csv"))
    event = rows["accepted"] == "yes"
    predicted = Fit.load(equal_districts.layout.get_model_directory("hibermimo")).predict(rows)
    is_correct = (predicted["probability"] > 0.5) == event
    table = pd.read_csv(equal_districts.layout.tables / "district_accuracy.csv", index_col=[0, 1])
    districts, share = table.loc["hibermimo"].iloc[:-1], event.groupby(rows["district"]).mean()
    assert districts["majority"].tolist() == pytest.approx(np.maximum(share, 1 - share).tolist())
    # The table thins the draws, which can move a row that sits at one half.
    movable = (predicted["probability"] - 0.5).abs() < MAX_STANDARD_ERRORS * compute_answer_error(
        predicted, 400
    )
    expected, allowance = (
        values.groupby(rows["district"]).mean() for values in (is_correct, movable)
    )
    assert_agree(districts["fitted_given"], expected, 1e-9, allowance)


def test_waic_is_the_comparisons_and_the_samplers_agree(equal_districts):
    waic = pd.read_csv(equal_districts.layout.tables / "waic.csv", index_col=[0, 1])["waic"]
    ranking = pd.read_csv(equal_districts.layout.comparison, index_col="model")
    assert len(waic) == 6
    for model, labels in waic.index:
        assert waic[model, labels] == pytest.approx(ranking.loc[model, f"waic_{labels}"])
    samplers = pd.read_csv(equal_districts.layout.tables / "samplers.csv", index_col="method")
    draws = [
        Fit.load(equal_districts.layout.get_model_directory(m)).record.min_ess_bulk
        for m in ("hibermimo", "fixed-length")
    ]
    assert (
        0
        < samplers.loc["hmc", "largest_shift"]
        < MAX_STANDARD_ERRORS * np.sqrt(sum(1 / n for n in draws))
    )
    assert 1 <= samplers.loc["hmc", "steps"] < samplers.loc["nuts", "steps"]


def test_real_tables_are_never_called_simulated(equal_districts, run_notebook):
    section = run_notebook(equal_districts.read_study(), equal_districts.layout)
    assert {"#fig-graph", "#tbl-gammas_2_1", "#eq-macro_fitted"} <= {
        word.strip("{}") for word in (section.markdown + " " + section.appendix.markdown).split()
    }
    files = [*section.directory.rglob("*.*"), *equal_districts.layout.tables.iterdir()]
    text = " ".join(
        file.read_text() for file in files if file.suffix not in (".pdf", ".png")
    ).lower()
    assert "hibermimo" in text
    assert "simulat" not in text
    assert "generator" not in text
    assert NEEDS_REAL_DATA not in text


def test_simulated_tables_cannot_confirm_a_published_figure(equal_districts, tmp_path):
    study = equal_districts.read_study()
    study = study.model_copy(update={"data": study.data.model_copy(update={"simulated": True})})
    write_tables(study, equal_districts.layout, False, tmp_path)
    claims = pd.read_csv(tmp_path / "claims.csv")
    assert (
        read_verdicts(tmp_path)[WAIC_CLAIM]
        == read_verdicts(tmp_path)["Hibermimo's larger weight"]
        == NEEDS_REAL_DATA
    )
    assert set(claims.loc[claims["basis"] == "real data", "verdict"]) == {NEEDS_REAL_DATA}
    assert set(claims.loc[claims["published"].isna(), "verdict"]) == {OUR_REMARK}
    assert read_verdicts(equal_districts.layout.tables)["Hibermimo's WAIC"] == NOT_REPRODUCED


def test_a_failed_fit_is_not_interpreted(equal_districts, tmp_path, run_notebook):
    layout = ResultsLayout(shutil.copytree(equal_districts.output_directory, tmp_path / "results"))
    record = layout.get_model_directory("hibermimo") / "fit.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"status": "failed"}))
    shutil.rmtree(layout.tables)
    write_tables(equal_districts.read_study(), layout, False, layout.tables)
    assert read_verdicts(layout.tables).tolist() == [NOT_JUDGED]
    assert "tbl-waic_both" not in run_notebook(equal_districts.read_study(), layout).markdown
