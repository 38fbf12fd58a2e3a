"""The registry of answer tables, and which tables a fit has."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hibermimo
from hibermimo.answers import classes
from hibermimo.answers.registry import ANSWER_TABLES, AnswerTable
from hibermimo.answers.store import StoredAnswers, write_answers


@pytest.fixture(scope="module")
def fit(quadratic_frame):
    return hibermimo.fit(quadratic_frame[:200], outcome="y", predictors="flag", method="ml")


def test_registry_imports_no_numerical_library():
    code = "import sys, hibermimo.answers.registry; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "hibermimo.answers.registry" in modules
    assert not {"numpy", "pandas", "scipy"} & set(modules)


def test_new_table_needs_one_function_and_one_entry(fit, tmp_path, monkeypatch):
    def count_rows(context):
        return [pd.DataFrame({"rows": [len(context.design)], "name": "007", "undeclared": 1})]

    fit.save(tmp_path / "before")
    monkeypatch.setattr(classes, "count_rows", count_rows, raising=False)
    entry = AnswerTable("classes.count_rows", "name:str note:str rows:int share", "Row counts.")
    monkeypatch.setitem(ANSWER_TABLES, "row_counts", entry)
    expected = pd.DataFrame({"name": ["007"], "note": "", "rows": 200, "share": np.nan})

    context = fit.answer_source
    write_answers(tmp_path / "after", context)
    for source in (context, StoredAnswers.from_directory(tmp_path / "after", fit.result)):
        pd.testing.assert_frame_equal(source.get_table("row_counts"), expected)
    earlier = StoredAnswers.from_directory(tmp_path / "before", fit.result).get_table("row_counts")
    pd.testing.assert_frame_equal(earlier, expected[:0])


def test_deleted_table_is_reported_as_damage(fit, tmp_path):
    fit.save(tmp_path)
    (tmp_path / "answers" / "effects.csv").unlink()
    with pytest.raises(hibermimo.InputError, match="missing or damaged"):
        hibermimo.load(tmp_path)


def test_failed_fit_has_only_empty_tables(fit):
    record = fit.record.model_copy(update={"status": "failed"})
    tables = replace(fit.answer_source, result=replace(fit.result, record=record)).get_tables()
    assert list(tables) == list(ANSWER_TABLES) and len(fit.effects) == 1
    for name, table in tables.items():
        assert table.empty and list(table) == list(ANSWER_TABLES[name].column_types)


def test_unidentified_fit_answers_only_for_the_whole_mixture(mixture):
    fit = mixture[1]
    draws = replace(fit.result.draws.thin_sample(400), identified=False)
    tables = replace(fit.answer_source, result=replace(fit.result, draws=draws)).get_tables()
    assert {name for name, table in tables.items() if len(table)} == {
        *("curves", "bins", "effects", "checks", "group_checks"),
        *("calibration", "accuracy", "prior_checks"),
    }
    assert all(set(tables[name].component) == {""} for name in ("curves", "bins", "effects"))
    assert all(len(getattr(fit, name)) for name in ("differences", "icc", "tests", "classes"))
