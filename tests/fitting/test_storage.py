"""Saving and loading, and fits of earlier formats.

reference/format-1 and format-2 hold fits of simulated data as those formats wrote them, with their
predictions. Never write them again: every later release must open them.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hibermimo
from hibermimo.errors import InputError
from hibermimo.fitting.migrations import FORMAT_VERSION
from hibermimo.fitting.storage import load_diagnostics, load_result, save_result
from hibermimo.spreadsheets import format_csv

REFERENCE = Path(__file__).parents[1] / "reference"
STORED_FITS = [
    *(f"format-1/{name}" for name in ("nuts", "mcem", "slopes")),
    *(f"format-2/{name}" for name in ("nuts-unidentified", "nuts-failed", "ml-mixture", "mcem")),
]


@pytest.fixture
def result():
    return load_result(REFERENCE / "format-2/mcem")


@pytest.fixture
def saved_directory(tmp_path):
    return shutil.copytree(REFERENCE / "format-2/mcem", tmp_path / "fit")


@pytest.mark.parametrize("name", STORED_FITS)
def test_an_earlier_format_opens_whole_and_predicts_the_same_after_saving(name, tmp_path):
    directory = REFERENCE / name
    new_rows = pd.read_csv(directory.with_name("new-slopes.csv" if "slopes" in name else "new.csv"))
    expected = pd.read_csv(directory.with_suffix(".csv"))
    stored_record = json.loads((directory / "fit.json").read_text())
    fit = hibermimo.load(directory)
    fit.save(tmp_path, diagnostics=False)
    for loaded in (fit, hibermimo.load(tmp_path)):
        pd.testing.assert_frame_equal(loaded.predict(new_rows), expected, rtol=1e-6)
        assert loaded.record.model_dump(include=set(stored_record)) == stored_record
        assert list(map(str, loaded.record.warnings)) == stored_record["reasons"]

    paths = [
        path.relative_to(directory)
        for path in directory.rglob("*.csv")
        if path.name != "diagnostics.csv"
    ]
    assert len(paths) >= 13
    for path in paths:
        stored, saved = pd.read_csv(directory / path), pd.read_csv(tmp_path / path)
        pd.testing.assert_frame_equal(saved[stored.columns], stored, obj=str(path))
    stored_draws, saved_draws = (
        xr.load_datatree(d / "posterior.nc") for d in (directory, tmp_path)
    )
    assert set(saved_draws.children) == set(stored_draws.children)
    for group_name, group in stored_draws.children.items():
        for variable_name, stored in group.data_vars.items():
            saved = saved_draws[group_name][variable_name].transpose(*stored.dims)
            xr.testing.assert_allclose(saved, stored, rtol=1e-12, atol=1e-12)


def test_the_reasons_of_format_2_become_warnings():
    unidentified = load_result(REFERENCE / "format-2/nuts-unidentified").warnings
    assert [(warning.code, warning.component) for warning in unidentified[:3]] == [
        ("vague_weight_posterior", "1"),
        ("vague_weight_posterior", "2"),
        ("unidentified_components", None),
    ]
    failed = load_result(REFERENCE / "format-2/nuts-failed")
    (warning,) = (warning for warning in failed.warnings if warning.code == "low_bulk_ess")
    assert (warning.severity, warning.parameter) == ("failed", failed.estimates.ess_bulk.idxmin())
    assert warning.value == int(failed.record.min_ess_bulk)


def test_only_format_1_keeps_its_fixed_priors_and_rejects_queries(result):
    result.require_query_support()
    early = load_result(REFERENCE / "format-1/slopes")
    assert not early.model.priors.learned_scales
    assert early.model.encoder.group_values["w"]["g000"] == 0.346
    with pytest.raises(InputError, match="Fit it again"):
        early.require_query_support()


@pytest.mark.parametrize("name", ["nuts-failed", "ml-mixture", "mcem"])
def test_diagnostics_are_recomputed_from_a_saved_fit(name):
    directory = REFERENCE / "format-2" / name
    actual, expected = load_diagnostics(directory), pd.read_csv(directory / "diagnostics.csv")
    assert actual["statistic"].tolist() == expected["statistic"].tolist()
    np.testing.assert_allclose(actual["value"], expected["value"], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("fit.json", json.dumps({"format_version": FORMAT_VERSION + 1}), "a later hibermimo"),
        ("fit.json", "{", "no readable fit.json"),
        ("fit.json", "[]", "no readable fit.json"),
        ("fit.json", '{"reasons": [1], "status": "ok"}', "no readable fit.json"),
        *((name, "", "damaged") for name in ("model.json", "posterior.nc", "path.csv")),
    ],
)
def test_an_unreadable_fit_is_an_input_error(file_name, content, message, saved_directory):
    (saved_directory / file_name).write_text(content)
    with pytest.raises(InputError, match=message):
        load_result(saved_directory)


def test_saving_replaces_the_previous_fit_and_keeps_other_files(saved_directory):
    (saved_directory / "notes.txt").write_text("kept")
    result = load_result(REFERENCE / "format-2/ml-mixture")
    extra_files = {"answers/bins.csv": None, "answers/icc.csv": result.membership, "a.txt": "text"}
    save_result(result, saved_directory, diagnostics=False, extra_files=extra_files)
    for name in ("path.csv", "diagnostics.csv", "answers/origin.json", "answers/bins.csv"):
        assert not (saved_directory / name).exists()
    contents = [(saved_directory / name).read_text() for name in ("notes.txt", "a.txt")]
    assert contents == ["kept", "text"]
    assert (saved_directory / "answers/icc.csv").read_text() == format_csv(result.membership)
    assert load_result(saved_directory).record == result.record


@pytest.mark.parametrize("file_name", ["estimates.csv", "model.json", "scores.csv"])
def test_saving_replaces_no_file_outside_a_fit(file_name, result, tmp_path):
    (tmp_path / file_name).write_text("kept")
    with pytest.raises(InputError, match="not part of a saved fit"):
        save_result(result, tmp_path)
    for directory in (tmp_path / file_name, tmp_path / file_name / "fit"):
        with pytest.raises(InputError, match=f"{file_name} is a file"):
            save_result(result, directory)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {file_name: "kept"}


def test_an_interrupted_save_leaves_no_fit_json(result, saved_directory):
    (saved_directory / "blocked").write_text("a file where a directory is needed")
    with pytest.raises(OSError, match="blocked"):
        save_result(result, saved_directory, extra_files={"blocked/table.csv": "text"})
    assert not (saved_directory / "fit.json").exists()


def test_records_and_the_engine_registry_import_no_numerical_library():
    script = f"""
import sys
from pathlib import Path
from hibermimo.engines.registry import ENGINES
from hibermimo.fitting.record import read_record
from hibermimo.study.methods import METHODS
assert ENGINES.keys() == METHODS.keys()
assert read_record(Path({str(REFERENCE / "format-2/nuts-failed")!r})).reasons
assert not {{"numpy", "pandas", "scipy", "numba"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
