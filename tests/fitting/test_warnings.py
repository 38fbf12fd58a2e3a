"""The text of each warning, and its way through fit.json in the current and earlier formats."""

import json
from pathlib import Path

import pytest

from hibermimo.fitting.migrations import migrate_record
from hibermimo.fitting.record import FitRecord, read_record
from hibermimo.fitting.warnings import FitWarning, WarningCode, format_warning

RECORD_FIELDS = {"method": "ml", "rows": 9, "groups": 0, "chains": 1, "identified": True}
# The text is that of format 2, which stored nothing else.
CASES = {
    "high_rhat": (
        {"parameter": "beta[1,x]", "value": 1.234, "threshold": 1.01},
        "R-hat is 1.234 for beta[1,x], above 1.01",
    ),
    "low_bulk_ess": (
        {"row": 25, "value": 372, "threshold": 400},
        "bulk ESS is 372 for the probability of row 25, below 400",
    ),
    "low_tail_ess": (
        {"value": 12, "threshold": 400},
        "tail ESS is 12 for the log-likelihood, below 400",
    ),
    "divergences": ({"value": 20, "count": 4000}, "20 of 4000 transitions diverged"),
    "max_tree_depth": (
        {"value": 90, "count": 4000},
        "90 of 4000 transitions reached the greatest tree depth",
    ),
    "low_ebfmi": (
        {"value": 0.21, "threshold": 0.3},
        "E-BFMI is 0.21, below 0.3, so a chain may miss the tails",
    ),
    "collapsed_component": (
        {"component": "2", "value": 3.1e-05},
        "component 2 has collapsed to a weight of 3.1e-05",
    ),
    "vague_weight_posterior": (
        {"component": "low income", "value": 0.12, "prior_sd": 0.14},
        "the data say little about the weight of component low income: its posterior sd is 0.12, "
        "against 0.14 under the prior",
    ),
    "vague_weight_interval": (
        {"component": "1", "lower": 0.1, "upper": 0.95},
        "the data say little about the weight of component 1: its interval is 0.10 to 0.95",
    ),
    "vague_coefficients": (
        {"component": "2", "value": 0.75},
        "the data say little about the coefficients of component 2: their posterior sds are "
        "typically 75% of the prior's",
    ),
    "flat_likelihood": (
        {"parameter": "weight[1]", "other_parameters": ("weight[2]", "beta[1,x]")},
        "the likelihood is flat in 'weight[1]', 'weight[2]', 'beta[1,x]'",
    ),
    "no_gain_over_one_component": (
        {"value": 1.5, "count": 3},
        "only the link's shape separates components of single outcomes, and these 3 more "
        "parameters raise one regression's log-likelihood by just 1.5",
    ),
    "unidentified_components": (
        {},
        "to mend this, use fewer components, share terms between them, "
        "or give labels in membership.known",
    ),
    "unbounded_parameter": (
        {"parameter": "sigma[1,Intercept]"},
        "the likelihood keeps rising as sigma[1,Intercept] grows without limit, since the groups "
        "and the predictors together settle nearly every outcome. Use `method: nuts`, whose prior "
        "bounds it",
    ),
    "few_groups": (
        {"parameter": "sigma[1,Intercept]"},
        "the groups are few for their predictors, so the interval of sigma[1,Intercept] lies too "
        "low. Use `method: nuts` to report it",
    ),
    "unreplicated_maximum": (
        {"count": 200},
        "only one of 200 starts found the best maximum, so a higher may exist",
    ),
    "second_likelihood_maximum": (
        {"value": 0.12},
        "another maximum is only 0.12 lower in log-likelihood, "
        "so other components fit about as well",
    ),
    "second_posterior_mode": (
        {"value": 1.5},
        "another maximum is only 1.50 lower in log density, so other components fit about as well",
    ),
    "newton_not_converged": ({}, "Newton's method did not settle on a maximum"),
    "em_below_maximum": (
        {"value": 0.5, "count": 50},
        "after 50 iterations the log-likelihood is 0.50 below the maximum that `method: ml` "
        "would find",
    ),
    "em_not_converged": (
        {"value": 0.5, "count": 200},
        "after 200 iterations the stopping rule was not met, and the log-likelihood is 0.50 "
        "below the maximum that `method: ml` would find",
    ),
    "other": (
        {"text": "the likelihood is flat in 'a', 'b', 'c', 'd' and 2 more"},
        "the likelihood is flat in 'a', 'b', 'c', 'd' and 2 more",
    ),
}


def build_warning(code, severity="caution"):
    return FitWarning(code=code, severity=severity, **CASES[code][0])


@pytest.mark.parametrize("code", WarningCode)
def test_a_warning_has_its_text_and_is_recovered_from_that_of_format_2(code):
    warning, text = build_warning(code), CASES[code][1]
    assert format_warning(warning) == text
    record = migrate_record({"format_version": 2, "status": "ok", "reasons": [text]})
    assert record["warnings"] == [warning]


@pytest.mark.parametrize(
    ("status", "severities"),
    [
        ("failed", {"vague_coefficients": "unidentified", "divergences": "failed"}),
        ("failed", {"high_rhat": "failed", "low_ebfmi": "caution", "other": "failed"}),
        ("unidentified", {"other": "unidentified", "em_not_converged": "caution"}),
    ],
)
def test_a_migrated_warning_gets_the_severity_that_its_fit_showed(status, severities):
    reasons = [CASES[code][1] for code in severities]
    warnings = migrate_record({"format_version": 2, "status": status, "reasons": reasons})
    assert {warning.code: warning.severity for warning in warnings["warnings"]} == severities


def test_labels_and_nouns_are_substituted_without_changing_other_text():
    labels = {"weight[1]": "the first components' share", "weight[2]": "b", "beta[1,x]": "Age"}
    wording = {
        "label_parameter": labels.get,
        "component_noun": "class",
        "component_plural": "classes",
    }
    texts = [
        format_warning(build_warning(code), **wording)
        for code in ("high_rhat", "flat_likelihood", "collapsed_component", "second_posterior_mode")
    ]
    assert texts == [
        "R-hat is 1.234 for Age, above 1.01",
        "the likelihood is flat in \"the first components' share\", 'b', 'Age'",
        "class 2 has collapsed to a weight of 3.1e-05",
        "another maximum is only 1.50 lower in log density, so other classes fit about as well",
    ]


def test_warnings_survive_fit_json_with_all_their_digits(tmp_path):
    warnings = [
        *(build_warning(code, "failed") for code in WarningCode),
        FitWarning(code="high_rhat", severity="failed", value=float("inf"), threshold=1.01),
        FitWarning(code="low_ebfmi", severity="caution", value=0.123456789, threshold=0.3),
    ]
    record = FitRecord(status="failed", warnings=warnings, **RECORD_FIELDS)
    (tmp_path / "fit.json").write_text(record.model_dump_json())
    assert read_record(tmp_path) == record
    stored = json.loads((tmp_path / "fit.json").read_text(), parse_constant=pytest.fail)
    assert (stored["format_version"], stored["reasons"]) == (3, list(map(str, warnings)))


def test_the_docs_list_every_code():
    page = (Path(__file__).parents[2] / "docs" / "results.md").read_text()
    assert [code for code in WarningCode if f"`{code}`" not in page] == []
