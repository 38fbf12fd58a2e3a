"""The sentences on sampling designs, missing values and tests. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from documents import DraftSection, render_plain_text
from scipy.special import expit
from studies import run_jobs

import hibermimo
from hibermimo.report.article.abstract import write_abstract
from hibermimo.report.article.methods import write_methods
from hibermimo.report.article.prediction import write_prediction
from hibermimo.report.article.sample import write_sample
from hibermimo.report.summary.checks import select_dependent_pairs
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.supplement.algorithms import write_algorithms
from hibermimo.report.supplement.checks import write_checks
from hibermimo.report.supplement.components import write_components
from hibermimo.report.supplement.held_out import write_classification
from hibermimo.report.supplement.joint_tests import write_joint_tests
from hibermimo.report.supplement.maximum import write_search
from hibermimo.report.supplement.scores import write_scores
from hibermimo.report.text import P_VALUE_FORMAT, format_number, format_p_clause

DESIGN = {"outcome": "y", "weights": "w", "strata": "stratum", "clusters": "psu", "method": "ml"}
SURVEY_STUDY = """\
data: {rows: rows.csv, outcome: y, weights: w, strata: stratum, clusters: psu,
       group_weights: mean, keep: {adult: [1]}, missing: drop}
models:
  flat: {predictors: job * sex, method: ml}
  mixed: {predictors: "job + (1 | stratum:psu)", method: ml}
compare: {folds: 2}
"""
PANEL_STUDY = """\
data: {rows: rows.csv, outcome: y, group: id, missing: drop}
models:
  flat: {predictors: wave + x, method: ml}
  mixed: {predictors: wave + x + (1 | id), method: ml}
text: {nouns: {row: visit, group: [child, children]}}
"""
ITEM_STUDY = """\
data: {rows: rows.csv, outcome: [a, b, c, d, e, f], missing: drop}
models:
  two: {components: 2, method: ml, optimiser: {starts: 4}}
"""


def simulate_survey():
    rng, unit = np.random.default_rng(1), np.arange(900) % 30
    job = rng.integers(3, size=900)
    y = rng.binomial(1, expit(job - 1 + rng.normal(0, 0.7, 30)[unit]))
    return pd.DataFrame(
        {
            "y": np.where(rng.random(900) < 0.05, np.nan, y),
            "job": np.array(["a", "b", "c"])[job],
            "sex": rng.choice(["f", "m"], 900),
            "adult": rng.binomial(1, 0.8, 900),
            "w": 1 + unit % 4,
            "stratum": unit // 3,
            "psu": unit % 3,
        }
    )


def run_study(directory, frame, study):
    frame.to_csv(directory / "rows.csv", index=False)
    (directory / "study.yaml").write_text(study)
    plan = run_jobs(directory / "study.yaml", directory / "out")
    return StudySummary(plan.study, plan.run.layout)


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return run_study(tmp_path_factory.mktemp("survey"), simulate_survey(), SURVEY_STUDY)


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    rng, (person, wave) = np.random.default_rng(1), np.divmod(np.arange(1200), 4)
    y = rng.binomial(1, expit(0.3 * wave + rng.normal(0, 2.5, 300)[person]))
    frame = pd.DataFrame({"id": person, "wave": wave, "x": rng.normal(size=300)[person], "y": y})
    frame["y"] = frame["y"].mask((wave > 1) & (person % 4 == 0))
    frame["x"] = frame["x"].mask(person < 5)
    return run_study(tmp_path_factory.mktemp("panel"), frame, PANEL_STUDY)


@pytest.fixture
def write_text(tmp_path):
    """A function that returns the body, abstract and problems that `builder` writes."""

    def call_builder(builder, *arguments):
        section = DraftSection(tmp_path)
        builder(section, *arguments)
        return render_plain_text(*section.blocks, *section.findings, *section.problems)

    return call_builder


def test_a_weighted_fit_reports_its_maximum(survey, write_text):
    text = write_text(write_search, survey.fits["flat"], "ML")
    assert "ML reached a maximum of the pseudo-likelihood with 6 free parameters." in text


def test_information_criteria_are_described_only_if_fits_have_them(survey, panel, write_text):
    assert "AIC" not in write_text(write_algorithms, survey)
    assert "compared by AIC" in write_text(write_algorithms, panel)


@pytest.mark.parametrize(
    ("builder", "expected"),
    [
        (write_algorithms, "cross-validation over clusters"),
        (write_classification, "in 2 folds of clusters. On held-out clusters"),
        (write_methods, "(elpd) of held-out clusters"),
        (write_prediction, "For clusters held out in 2 folds"),
    ],
)
def test_folds_are_said_to_hold_out_clusters(survey, write_text, builder, expected):
    assert expected in write_text(builder, survey)


def test_whole_terms_have_their_joint_tests(survey, panel, write_text):
    fit = survey.fits["flat"]
    text, tests = write_text(write_joint_tests, fit), fit.results.tests.set_index("term")
    for term, test_type in (("job", " II"), ("sex", " II"), ("job:sex", "")):
        df, statistic, p_value = tests.loc[term, ["df", "statistic", "p_value"]]
        p_text = "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
        assert f"β {term} {df:.0f} {statistic:.2f} {p_text}{test_type}" in text
    assert "adjusted F" in text and "[" not in text and text.count(" II") == 3
    assert "II" not in write_text(write_joint_tests, survey.fits["mixed"])
    assert not write_text(write_joint_tests, panel.fits["mixed"]).strip()


def test_the_checks_caption_says_when_groups_have_no_intervals(survey, panel, write_text):
    fit = survey.fits["mixed"]
    assert fit.results.group_checks["upper"].isna().all()
    assert "(right) are not checked, and have no intervals" in write_text(write_checks, fit)
    assert "no intervals" not in write_text(write_checks, panel.fits["mixed"])


def test_a_subset_is_stated_and_analysed_as_a_domain(survey, panel, write_text):
    excluded_count = (simulate_survey()["adult"] == 0).sum()
    expected = f"only the observations for which adult was 1, which left out {excluded_count}. Of"
    assert expected in write_text(write_abstract, survey)
    assert expected in write_text(write_sample, survey)
    assert "analysed as a domain" in write_text(write_methods, survey)
    assert "analysed only" not in write_text(write_abstract, panel)


def test_the_methods_state_what_an_interval_covers(survey, panel, write_text):
    text = write_text(write_methods, survey)
    assert "for the population, and includes the sampling variance of the observations" in text
    text = write_text(write_methods, panel)
    assert "for the analysed visits, with their predictors and children held fixed" in text
    assert "at all 4 occasions of wave. They use predictions for the 146 missed visits," in text


def test_the_missing_data_assumption_follows_the_focal_model(survey, panel, write_text):
    text = write_text(write_abstract, panel)
    assert "neither the predictors nor the same child’s observed outcomes explain" in text
    assert "The visits that lack another value bias it if" in text
    text = write_text(write_abstract, survey)
    assert "the predictors do not explain. Averages describe only the observations that" in text
    assert "observed outcomes" not in text


def test_dependent_items_are_a_limitation(tmp_path, write_text):
    rng = np.random.default_rng(1)
    probability = np.where(rng.random((600, 1)) < 0.5, 0.15, 0.85)
    frame = pd.DataFrame(rng.binomial(1, probability, (600, 6)), columns=list("abcdef"))
    frame["b"] = frame["b"].mask(rng.random(600) < 0.6, frame["a"])
    frame["f"] = frame["f"].mask(frame.index < 30)
    summary = run_study(tmp_path, frame, ITEM_STUDY)
    text, fit = write_text(write_abstract, summary), summary.fits["two"]
    largest = fit.results.item_residuals["residual"].max()
    assert f"most in a and b (bivariate residual {largest:.1f})" in text
    assert "observed outcomes explain" in text and "another value" not in text
    assert "at all 6 items" in write_text(write_methods, summary)
    assert "items are dependent within components" in write_text(write_components, fit)


@pytest.mark.parametrize(("largest", "expected_count"), [(7.8, 0), (7.9, 1)])
def test_dependence_needs_a_residual_above_the_bonferroni_bound(largest, expected_count):
    # The upper 0.5% point of χ² on 1 df is 7.879. An untested pair does not count.
    residuals = pd.DataFrame({"residual": [*[5.0] * 9, largest, np.nan]})
    assert len(select_dependent_pairs(residuals)) == expected_count


def test_a_tiny_p_value_is_printed_as_a_bound(panel, write_text):
    assert panel.comparison["lrt_p"].min() < 1e-10
    assert "flat <0.001" in write_text(write_scores, panel)
    texts = [format_number(value, P_VALUE_FORMAT) for value in (0, 0.0009, 0.001, np.nan)]
    assert texts == ["<0.001", "<0.001", "0.001", ""]
    assert [format_p_clause(0), format_p_clause(0.25)] == ["p < 0.001", "p = 0.250"]


def test_clusters_numbered_within_strata_get_a_working_suggestion(survey):
    frame = simulate_survey().dropna()
    with pytest.raises(hibermimo.InputError, match=r"random term as \(1 \| stratum:psu\)"):
        hibermimo.fit(frame, predictors="job + (1 | psu)", group_weights="mean", **DESIGN)
    fit = survey.fits["mixed"]
    assert fit.status == "ok" and len(fit.model.random_terms[0].levels) == 30


def test_a_stratum_with_one_unit_suggests_keep():
    frame = simulate_survey().dropna().query("stratum > 0 or psu == 0")
    with pytest.raises(hibermimo.InputError, match="whole file and select them with `keep`"):
        hibermimo.fit(frame, predictors="job", **DESIGN)
