"""The validation matrix supplies every cell, its truths are right, and its verdict can fail."""

import itertools

import numpy as np
import pandas as pd
import pytest

from validation.matrix.designs import DESIGNS, SURVEY_DESIGNS
from validation.matrix.families import FAMILIES
from validation.matrix.outputs import OUTPUTS
from validation.matrix.population import enumerate_population
from validation.matrix.simulation import (
    CORRECT,
    ERROR,
    EXCEPTION,
    NO_VALUE,
    NOT_OK,
    list_scenarios,
    run_replicate,
)
from validation.matrix.truth import MatrixQuestion
from validation.matrix.verdict import format_report, judge_records


def build_records(counts, output="averages", design="plain", quantity="a", is_conservative=False):
    """Return one quantity's records, with `counts` replicates of each status."""
    statuses = np.repeat(list(counts), list(counts.values()))
    return pd.DataFrame({"status": statuses, "replicate": range(len(statuses))}).assign(
        output=output,
        design=design,
        family="panel" if design == "plain" else "regression",
        quantity=quantity,
        is_conservative=is_conservative,
        message="",
    )


def list_failures(*records):
    return [failure for failure in judge_records(pd.concat(records))["failure"] if failure]


def test_every_cell_has_a_family_with_all_the_replicates():
    cells = {
        (output, design)
        for family, design in list_scenarios()
        if FAMILIES[family].replicate_share == 1
        for output in FAMILIES[family].list_outputs(design)
    }
    assert cells == set(itertools.product(OUTPUTS, DESIGNS))


@pytest.mark.parametrize(("family", "design"), list_scenarios())
def test_a_replicate_gives_each_declared_value_or_refusal(family, design):
    records = run_replicate(family, design, 1)
    assert set(records["output"]) == set(FAMILIES[family].list_outputs(design))
    assert list_failures(records) == []


@pytest.mark.parametrize("design", SURVEY_DESIGNS)
def test_weights_recover_the_population_average_and_clusters_inflate_its_variance(design):
    model, rng, means = FAMILIES["regression"].model, np.random.default_rng(1), []
    for _ in range(200):
        sample = DESIGNS[design](model, 960, rng)
        is_member = sample.people.get("domain", np.full(len(sample.people), "inside")) == "inside"
        outcomes, weights = sample.outcomes[is_member, 0], sample.people["weight"][is_member]
        means.append((np.average(outcomes, weights=weights), outcomes.mean()))
    truth = model.compute_answer(MatrixQuestion(), enumerate_population(model.variables))[""]
    weighted, unweighted = np.transpose(means)
    tolerance = 4 * weighted.std() / np.sqrt(len(means))
    assert weighted.mean() == pytest.approx(truth, abs=tolerance)
    assert unweighted.mean() > truth + 0.1
    assert weighted.var() > 2 * truth * (1 - truth) / 960


def test_one_undercovering_quantity_fails_a_cell_whose_pooled_coverage_is_nominal():
    good = [build_records({CORRECT: 289, ERROR: 11}, quantity=name) for name in "abcdefgh"]
    bad = build_records({CORRECT: 255, ERROR: 45}, quantity="z")
    assert list_failures(*good) == []
    assert list_failures(*good, bad) == ["z: 85.0% of 300"]
    report = format_report(judge_records(pd.concat([*good, bad])))
    assert "| averages | Covered | **85.0 to 96.3: FAILS** | not run |" in report


def test_overcoverage_fails_unless_the_output_is_conservative():
    assert list_failures(build_records({CORRECT: 300})) == ["a: 100.0% of 300"]
    assert list_failures(build_records({CORRECT: 300}, is_conservative=True)) == []
    assert list_failures(build_records({CORRECT: 250, ERROR: 50}, is_conservative=True))


@pytest.mark.parametrize(
    ("status", "count", "expected"),
    [
        (NO_VALUE, 1, "an undeclared refusal in 1 "),
        (EXCEPTION, 1, "an exception in 1 "),
        (NOT_OK, 7, "a fit that is not ok in 7 "),
    ],
)
def test_replicates_without_a_value_fail_a_calibrated_cell(status, count, expected):
    (failure,) = list_failures(build_records({CORRECT: 285 - count, ERROR: 15, status: count}))
    assert failure.startswith(expected)


def test_a_few_fits_that_are_not_ok_pass_and_are_shown():
    records = build_records({CORRECT: 279, ERROR: 15, NOT_OK: 6})
    assert "| 94.9 (6 not ok) |" in format_report(judge_records(records))


def test_a_declared_refusal_must_hold_in_every_replicate():
    cell = {"output": "likelihood-ratio test", "design": "survey"}
    assert list_failures(build_records({NO_VALUE: 300}, **cell)) == []
    (failure,) = list_failures(build_records({NO_VALUE: 299, CORRECT: 1}, **cell))
    assert failure.startswith("a value despite the declared refusal in 1 ")
