"""The text and tables about one model agree with its fit. The data are simulated."""

import re

import numpy as np
import pandas as pd
import pytest
from documents import DraftSection, render_plain_text
from monte_carlo import assert_agree
from simulation import build_test_model, simulate_mixture_table

import hibermimo
from hibermimo.report.article.findings import describe_effects, describe_icc
from hibermimo.report.engine_text import ENGINE_TEXTS
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.supplement.checks import write_checks
from hibermimo.report.supplement.estimates import write_coefficients, write_group_variation
from hibermimo.report.supplement.specification import write_equations
from hibermimo.study.methods import METHODS
from hibermimo.study.schema import DataSpec
from hibermimo.study.text import Wording

ROWS = simulate_mixture_table(600, 12)


def summarise_new_fit(frame=ROWS, wording=None, **keys):
    """Fit `frame` with `keys`, by default by `ml`, and return the fit's summary."""
    fit = hibermimo.fit(frame, **{"outcome": "y", "group": "g", "method": "ml"} | keys)
    data, design = DataSpec(rows="rows.csv", outcome="y", group="g"), fit.answer_source.rows.design
    return FitSummary("m", data, "summed", fit, design, pd.DataFrame(), {}, wording or Wording())


@pytest.fixture
def write_section(tmp_path):
    """A function that returns the section which `builders` write about a fit's `summary`."""

    def call_builders(summary, *builders):
        section = DraftSection(tmp_path)
        for build in builders:
            build(section, summary)
        return section

    return call_builders


def test_every_method_has_its_text():
    assert ENGINE_TEXTS.keys() == METHODS.keys()


def test_the_sentence_on_a_skewed_amount_can_be_recomputed():
    frame = ROWS.assign(income=np.exp(10 + 2 * ROWS.x).round())
    summary = summarise_new_fit(frame, predictors="log(income)", varying="1")
    fit, text = summary.results, render_plain_text(*describe_effects(summary))
    points, high, low = re.search(
        r"was (\S+) percentage points higher \(.*?\) when income was (\d+) rather than (\d+)",
        text.replace(",", ""),
    ).groups()
    after, before = (fit.predict(frame.assign(income=v)).probability.mean() for v in (high, low))
    assert points == f"{100 * (after - before):.1f}"
    assert (frame.income <= float(low)).mean() == 0.25 == (frame.income > float(high)).mean()


def test_the_checks_say_what_they_compared(write_section):
    def describe_checks(frame, **keys):
        summary = summarise_new_fit(frame, predictors="wave", **keys)
        section = write_section(summary, write_checks)
        return render_plain_text(section.markdown, section.appendix.markdown)

    panel = ROWS.assign(g=np.arange(600) // 4, wave=np.arange(600) % 4)
    incomplete = panel[(panel.wave < 3) | (panel.g % 2 == 0)]
    complete, completed = (describe_checks(rows, varying="1") for rows in (panel, incomplete))
    assert "The observed share of events" in complete and "omplete" not in complete
    assert "impute their outcomes" in completed and "The completed share of events" in completed
    assert "Completed" in completed and "Observed" not in completed
    conditional, clustered = describe_checks(incomplete), describe_checks(panel, clusters="g")
    assert "compare residuals" in conditional and "sampling units" not in conditional
    assert "variance between sampling units" in clustered
    for text in (conditional, clustered):
        assert "are not checked" in text and "150 groups" not in text
    assert "150 groups" in complete


def test_a_miscalibrated_model_is_among_the_failed_checks(write_section):
    frame = ROWS.assign(y=np.random.default_rng(1).logistic(2 * ROWS.x**2 - 2) > 0)
    wrong, right = (
        write_section(summarise_new_fit(frame, predictors=formula), write_checks)
        for formula in ("x", "I(x**2)")
    )
    assert "Its calibration is off" in render_plain_text(*wrong.problems)
    assert "bins of predicted probability" in render_plain_text(right.markdown)
    assert "calibration" not in render_plain_text(*right.problems)


@pytest.mark.parametrize(
    ("keys", "predictor"),
    [
        ({"predictors": "x"}, r"\sum_k \beta_{k} \, x_{kij}"),
        ({"predictors": "x", "varying": "1"}, r"\sum_k \beta_{k} \, x_{kij} + u_{j} \\"),
        ({"predictors": "0 + job", "varying": "1"}, r"\sum_k \beta_{k} \, x_{kij} + u_{j} \\"),
    ],
)
def test_the_equation_has_the_random_terms_of_the_model(write_section, keys, predictor):
    section = write_section(summarise_new_fit(**keys), write_equations)
    text = render_plain_text(section.markdown).replace("x_{ki}", "x_{kij}")
    assert f"&= {predictor}" in text and ("u_" in text) == ("varying" in keys)


def test_a_varying_slope_alone_lists_no_prior_for_an_intercepts_sigma(write_section):
    summary = summarise_new_fit(predictors="x + job", varying="x", method="nuts")
    text = render_plain_text(
        write_section(summary, write_equations, write_group_variation).markdown
    )
    assert r"\sum_{k \in V} u_{kj} \, \tilde x_{kij}" in text and "vary by group are x." in text
    assert "groups’ slopes" in text and "groups’ intercepts" not in text
    assert "varying slopes averaged over the rows" in text


@pytest.mark.parametrize(
    ("formula", "separable"),
    [
        ("x + job + log(n2)", ["x", "job[b]", "log(n2)"]),
        ("x + I(x**2) + job", ["job[b]"]),
        ("x + square + job", ["job[b]"]),
        ("x * job + w", ["w"]),
        ("n2 + log(n2) + poly(x, 2) + bs(w, df=4)", []),
        ("0 + job + x", ["x"]),
    ],
)
def test_only_a_term_that_can_change_by_itself_has_an_odds_ratio(formula, separable):
    frame = ROWS.assign(square=ROWS.x**2, n2=1 + ROWS.index % 7)
    model, _ = build_test_model(frame, predictors=formula)
    assert model.get_separable_terms("x") == separable


def test_the_table_leaves_a_squares_odds_ratios_blank(write_section, tmp_path):
    write_section(summarise_new_fit(predictors="x + I(x**2) + job"), write_coefficients)
    table = pd.read_csv(tmp_path / "tables" / "estimates.csv")
    assert table.dropna(subset="odds_ratio_estimate").term.tolist() == ["job[b]"]
    row = table.iloc[-1]
    expected = np.exp(row[["estimate", "lower", "upper"]].astype(float))
    np.testing.assert_allclose(row.filter(like="odds_ratio").astype(float), expected, rtol=1e-8)


def test_a_group_predictors_effect_does_not_depend_on_the_years_origin(write_section, tmp_path):
    keys = {"predictors": "year", "varying": "all", "group_predictors": "w", "method": "nuts"}
    tables = []
    for origin in (0, 2000):
        summary = summarise_new_fit(ROWS.assign(year=origin + ROWS.x), **keys)
        write_section(summary, write_group_variation)
        tables.append(pd.read_csv(tmp_path / "tables" / "variation.csv").query("group_term == 'w'"))
    assert list(tables[1].term) == ["Intercept", "year"]
    assert (tables[0].sd < 1).all()
    assert_agree(tables[1].estimate, tables[0].estimate, tables[0].sd * np.sqrt(2 / 400))


def test_the_groups_intercepts_do_not_depend_on_the_years_origin():
    first, second = (
        summarise_new_fit(ROWS.assign(year=origin + ROWS.x), predictors="year", varying="1")
        for origin in (0, 2000)
    )
    assert len(first.group_coefficients) == 12
    assert first.group_coefficients["estimate"].std() > 0.05
    np.testing.assert_allclose(
        first.group_coefficients["estimate"], second.group_coefficients["estimate"], atol=1e-4
    )


def test_each_factor_has_its_variance_share_and_rows():
    rng = np.random.default_rng(1)
    school, room = np.arange(1200) // 40, np.arange(1200) // 8
    eta = rng.normal(0, 1.5, 30)[school] + rng.normal(0, 1, 150)[room]
    frame = pd.DataFrame({"g": school, "rm": room, "x": rng.normal(size=1200)})
    frame["y"] = rng.logistic(eta + frame.x) > 0
    wording = Wording(nouns={"group": "school"}, labels={"rm": "class"})
    summary = summarise_new_fit(frame, wording, predictors="x + (1 | g/rm)", group=None)
    sigma = summary.estimates.query("parameter == 'sigma'").set_index("factor")["estimate"]
    share = sigma**2 / ((sigma**2).sum() + np.pi**2 / 3)
    text = render_plain_text(describe_icc(summary))
    assert re.search(
        f"schools made up {share['g']:.0%} .* between classes {share['rm']:.0%} ", text
    )
    rows = summary.regression_table.query("quantity == 'sd'").set_index("heading")["estimate"]
    assert rows.to_dict() == {"Between schools": sigma["g"], "Between classes": sigma["rm"]}
