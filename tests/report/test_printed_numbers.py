"""Every output withholds the same odds ratios and offsets, and has one kind of interval."""

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from documents import DraftSection, render_plain_text
from simulation import build_test_model, simulate_mixture_table
from studies import run_jobs

import hibermimo
from hibermimo.answers.odds import MAX_LOG_ODDS, compute_odds_ratios
from hibermimo.examples.scholarship.fits import load_with_hpd_intervals
from hibermimo.fitting.estimates import convert_intervals
from hibermimo.fitting.identification import check_posterior_identification
from hibermimo.report.placeholders import parse_placeholder
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.supplement.algorithms import _describe_statuses
from hibermimo.report.supplement.estimates import write_coefficients
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import DataSpec
from hibermimo.study.text import Wording

ROWS = simulate_mixture_table(600, 12).assign(
    square=lambda rows: rows.x**2, t=1.0 + np.arange(600) % 7, u=np.sin(np.arange(600))
)
SETTINGS = {"outcome": "y", "group": "g", "cores": 1}
STUDY = SimpleNamespace(models={"m": None}, text=Wording())
OLD_SAMPLED_FIT = Path(__file__).parents[1] / "reference" / "format-1" / "nuts"


def has_placeholder(model, text):
    try:
        return bool(parse_placeholder(f"m.{text}", STUDY, lambda _: model))
    except hibermimo.InputError:
        return False


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"predictors": "x + square + job"}, {"job[b]"}),
        ({"predictors": "x * job + u"}, {"u"}),
        ({"predictors": "x + t + offset(log(t))"}, {"x"}),
        ({"predictors": "x", "link": "probit"}, set()),
    ],
)
def test_summary_tables_and_placeholders_give_the_same_odds_ratios(tmp_path, keys, expected):
    fit = hibermimo.fit(ROWS, method="ml", **SETTINGS, **keys)
    fit.save(tmp_path / "fit", diagnostics=False, answers=False)
    for text in (str(fit), str(hibermimo.load(tmp_path / "fit"))):
        rows = re.findall(r"^ *(\S+) .* to +\S+ +(\S+) +\S+$", text, re.M)
        assert {term for term, _ in rows} == expected
    assert {t for t in fit.model.terms if has_placeholder(fit.model, f"odds_ratio {t}")} == expected
    data, design = DataSpec(rows="rows.csv", outcome="y"), fit.answer_source.rows.design
    summary = FitSummary("m", data, "summed", fit, design, pd.DataFrame())
    assert set(summary.regression_table.query("quantity == 'odds ratio'").term) == expected
    write_coefficients(DraftSection(tmp_path), summary)
    table = pd.read_csv(tmp_path / "tables" / "estimates.csv")
    assert set(table.term[table.filter(like="odds_ratio").notna().any(axis=1)]) == expected
    # A fit that was stored without the list has the same one.
    earlier = fit.model.model_copy(update={"separable_terms": {}})
    assert earlier.get_separable_terms("x") == fit.model.get_separable_terms("x")


def test_membership_odds_are_withheld_for_a_square():
    membership = {"per": "row", "known": "kind", "predictors": "u + I(u**2) + job"}
    fit = hibermimo.fit(
        ROWS, predictors="x", components=2, membership=membership, method="ml", **SETTINGS
    )
    odds = fit.membership_odds.set_index("term").estimate
    assert len(odds) == 3 and list(odds.dropna().index) == ["job[b]"]


def test_odds_ratios_apply_the_step_before_the_limit_and_are_withheld_with_a_note():
    model, _ = build_test_model(ROWS, predictors="x")
    log_odds = [[0.5, -1, 2], [2, 1, MAX_LOG_ODDS + 8], [2, 1, MAX_LOG_ODDS + 8], [1, 0, 2]]
    rows = pd.DataFrame(log_odds, columns=["estimate", "lower", "upper"])
    rows = rows.assign(parameter="beta", term="x", group_term="", note=["", "", "", "a note"])
    actual = compute_odds_ratios(model, rows, pd.Series([2, 1, 0.1, 1]))
    expected = [[1, -2, 4], [np.nan] * 3, [0.2, 0.1, (MAX_LOG_ODDS + 8) / 10], [np.nan] * 3]
    np.testing.assert_allclose(actual, np.exp(expected))


def test_an_offset_is_no_finding_but_can_be_asked_about():
    fit = hibermimo.fit(ROWS, predictors="x + offset(log(t))", method="ml", **SETTINGS)
    assert all(set(table.predictor) == {"x"} for table in (fit.effects, fit.curves, fit.bins))
    assert has_placeholder(fit.model, "effect x") and not has_placeholder(fit.model, "effect t")
    assert (fit.effect("t").estimate > 0).all()


def test_a_study_tests_a_column_within_its_polynomial(tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    formulas = {"line": "x", "curve": "poly(x, 2)"}
    models = {name: {"predictors": text, "method": "ml"} for name, text in formulas.items()}
    study = {"data": {"rows": "rows.csv", "outcome": "y"}, "models": models}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    run_jobs(tmp_path / "study.yaml", tmp_path / "out")
    table = pd.read_csv(next(tmp_path.rglob("comparison.csv"))).set_index("model")
    assert list(table.loc["curve", ["lrt_against", "lrt_df"]]) == ["line", 1]


def test_a_sigma_and_its_icc_have_corresponding_equal_tailed_intervals(tmp_path):
    fit = hibermimo.fit(ROWS, predictors="x + (1 | g)", **SETTINGS)
    limits = fit.estimates[["lower", "upper"]]
    np.testing.assert_allclose(limits.T, np.quantile(fit.draws, [0.025, 0.975], axis=(0, 1)))
    variance = limits.loc["sigma[1,Intercept]"] ** 2
    expected = variance / (variance + np.pi**2 / 3)
    np.testing.assert_allclose(fit.icc[["lower", "upper"]].iloc[0], expected, rtol=1e-3)
    assert "HPD" not in str(fit)

    fit.save(tmp_path, diagnostics=False, answers=False)
    shortest = load_with_hpd_intervals(tmp_path).estimates[["lower", "upper"]]
    np.testing.assert_allclose(shortest.T, hibermimo.coda.hpd(fit.draws, pooled=True))


def test_an_earlier_fit_keeps_and_names_its_hpd_intervals(tmp_path):
    hibermimo.load(OLD_SAMPLED_FIT).save(tmp_path, diagnostics=False, answers=False)
    fit, stored = hibermimo.load(tmp_path), pd.read_csv(OLD_SAMPLED_FIT / "estimates.csv")
    assert "95% HPD interval" in str(fit)
    np.testing.assert_allclose(fit.estimates.lower, stored.lower)
    converted = convert_intervals(fit.result, "equal-tailed").estimates
    np.testing.assert_allclose(converted.upper, np.quantile(fit.draws, 0.975, axis=(0, 1)))


def test_the_supplement_names_the_source_of_the_errors():
    specs = [ModelSpec(predictors="x", method="ml")]
    plain, survey = (render_plain_text(*_describe_statuses(specs, flag)) for flag in (False, True))
    assert "observed information" in plain and "sandwich" not in plain
    assert "Satterthwaite" in plain and "Satterthwaite" not in survey
    assert "profile likelihood" in plain and "profile likelihood" in survey
    assert "observed information" not in survey and "sandwich" in survey


@pytest.fixture(scope="module")
def class_fit():
    """Two clear classes of 30 groups, each of which is one row of 40 trials."""
    frame = pd.DataFrame({"g": np.arange(2, 32), "n": 40})
    frame["y"] = np.random.default_rng(1).binomial(40, np.where(frame.g < 5, 0.9, 0.2))
    keys = {"components": 2, "membership": {"per": "group"}, "trials": "n"}
    return hibermimo.fit(frame, predictors="1", **keys, **SETTINGS)


def test_a_class_of_few_rows_and_many_trials_has_not_collapsed(class_fit):
    assert class_fit.status == "ok"
    sample, design = class_fit.result.draws.sample, class_fit.answer_source.rows.design
    single_trials = replace(design, trials=np.ones(30))
    warnings = check_posterior_identification(class_fit.model, sample, single_trials)
    assert warnings[0].code == "collapsed_component"


def test_a_loaded_mixture_of_one_row_groups_was_scored_by_group(class_fit, tmp_path):
    class_fit.save(tmp_path, diagnostics=False)
    expected = hibermimo.compare(class_fit).elpd_loo.item()
    assert hibermimo.compare(hibermimo.load(tmp_path)).elpd_loo.item() == pytest.approx(expected)
    scores = pd.read_csv(tmp_path / "scores.csv")
    scores.drop(columns="by_group").to_csv(tmp_path / "scores.csv", index=False)
    assert hibermimo.load(tmp_path).answer_source.unit == "group"
