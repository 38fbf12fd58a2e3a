"""Numbers, lists, tables and curves, apart from any fit."""

import html

import numpy as np
import pandas as pd
import pytest
from documents import render_plain_text
from scipy import stats
from sklearn import metrics

from hibermimo.plots.chains import estimate_density
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.held_out import compute_calibration_curve, compute_roc_curve
from hibermimo.report.tables import format_pipe_table
from hibermimo.report.text import format_number, join_items


@pytest.mark.parametrize(
    ("value", "spec", "text"),
    [
        (1558, "", "1,558"),
        (-0.7068, "", "−0.71"),
        (0.004565, "", "0.0046"),
        (240.74, "", "240.7"),
        (3e-7, "", "3.0e−07"),
        (-0.0001, ".1%", "0.0%"),
        (np.nan, ".1f", ""),
        (-np.inf, "", "−∞"),
    ],
)
def test_a_number_is_formatted_by_its_magnitude(value, spec, text):
    assert format_number(value, spec) == text


def test_a_long_list_is_truncated():
    assert join_items("abc") == "a, b and c"
    assert join_items(range(4000), max_count=2) == "0, 1 and 3,998 others"


def test_a_long_table_is_truncated_and_exported_in_full(tmp_path):
    section = ReportSection(tmp_path, "m-")
    section.table(
        "long", pd.DataFrame({"group": range(4000), "value": 0.5}), "Values.", max_rows=10
    )
    assert section.markdown.count("\n|") == 11
    assert "first 10 of 4,000 rows: see tables/m-long.csv" in render_plain_text(section.markdown)
    assert len(pd.read_csv(tmp_path / "tables" / "m-long.csv")) == 4000


def test_decimal_points_are_aligned():
    table = format_pipe_table(
        pd.DataFrame({"": list("abc"), "Mixed": [1234.5, -0.25, 0.0046], "Even": 1.5}), {}
    )
    _, rule, *rows = (
        html.unescape(line).replace("\\", "").split("|") for line in table.split("\n")
    )
    assert [cell.strip() for cell in rule[2:4]] == [":--", "--:"]
    assert {row[2].index(".") for row in rows} == {len(" 1,234")}


def test_roc_and_calibration_curves_agree_with_scikit_learn_and_the_true_curve():
    rng = np.random.default_rng(1)
    p = rng.uniform(size=5000).round(2)
    rows = pd.DataFrame({"probability": p, "successes": rng.binomial(1, p**2), "trials": 1})
    weight = rows["weight"] = 1 + 3 * p
    expected = metrics.roc_curve(
        rows["successes"], p, sample_weight=weight, drop_intermediate=False
    )[:2]
    np.testing.assert_allclose(compute_roc_curve(rows).T, expected)
    predicted, observed = compute_calibration_curve(rows).T
    assert len(predicted) == 10
    np.testing.assert_allclose(observed, predicted**2, atol=0.06)


def test_a_density_keeps_its_height_at_a_bound():
    x, height = estimate_density(np.abs(np.random.default_rng(1).normal(size=20_000)))
    np.testing.assert_allclose(height, stats.halfnorm.pdf(x), atol=0.04)
