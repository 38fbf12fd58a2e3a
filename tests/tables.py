"""Helpers and fixtures that read a small table the way a study does."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hibermimo.data.encoder import encode_dataset
from hibermimo.data.prepare import read_dataset
from hibermimo.readers.columns import ColumnTypeHint, convert_columns
from hibermimo.readers.formats import read_sheet
from hibermimo.readers.sheet import ReadRequest
from hibermimo.study.schema import Study


def read_table(path, *names, kind="any", **settings):
    """Read the columns `names` of a file, all with the type hint `kind`."""
    sheet = read_sheet(path, ReadRequest(names, **settings))
    return convert_columns(sheet, dict.fromkeys(names, ColumnTypeHint(kind)))


def to_list(column):
    """Return the column as a list, with None for a missing value."""
    return [None if pd.isna(value) else value for value in column]


@pytest.fixture
def frame() -> pd.DataFrame:
    return pd.DataFrame(
        {
            "district": ["007", "NA", "None", "São Tomé"] * 3,
            "job": ["farmer", "trader", "civil servant"] * 4,
            "größe": [1.5, -0.25, 3.125, 2.0, 0.75, 1.2, 4.5, 2.25, 0.5, 1.75, 3.0, 2.5],
            "net income": [1200, 950, 15000, 2400, 300, 8000, 1250000, 70, 5, 1000, 999, 12],
            "accepted": ["yes", "no", "no", "yes", "no", "yes"] * 2,
        }
    )


@pytest.fixture
def make_study(tmp_path):
    """Return a factory of one-model studies. A table is a path, or a CSV file's text or bytes."""

    def write_if_text(content, name):
        if content is None or isinstance(content, Path):
            return content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    def make_study(rows, predictors="job + größe + `net income`", groups=None, model=(), **data):
        tables = {
            "rows": write_if_text(rows, "rows.csv"),
            "groups": write_if_text(groups, "groups.csv"),
        }
        return Study.model_validate(
            {
                "title": "Test",
                "data": {"outcome": "accepted", "group": "district"} | tables | data,
                "models": {"m": {"predictors": predictors, **dict(model)}},
            }
        )

    return make_study


@pytest.fixture
def make_dataset(make_study):
    """Return a function from the arguments of `make_study` to the preprocessed dataset."""
    return lambda *arguments, **keys: read_dataset(make_study(*arguments, **keys))


@pytest.fixture
def encode_rows(make_study):
    """Return a function from the arguments of `make_study` to the model's (encoder, design)."""

    def encode_rows(*arguments, **keys):
        study = make_study(*arguments, **keys)
        return encode_dataset(read_dataset(study), study.data, study.models["m"])

    return encode_rows


@pytest.fixture
def assert_matches_frame(encode_rows, frame):
    """Return a function that asserts that a file encodes to the values of `frame`."""

    def assert_matches(rows, **keys):
        encoder, design = encode_rows(rows, **keys)
        assert encoder.groups == ["007", "NA", "None", "São Tomé"]
        names = ["Intercept", "job[farmer]", "job[trader]", "größe", "net income"]
        assert encoder.predictors.names == names
        dummies = [frame.job == "farmer", frame.job == "trader"]
        expected = np.column_stack([np.ones(12), *dummies, frame["größe"], frame["net income"]])
        np.testing.assert_array_equal(design.x, expected)
        np.testing.assert_array_equal(design.group, [0, 1, 2, 3] * 3)
        np.testing.assert_array_equal(design.successes, frame.accepted == "yes")
        return design

    return assert_matches
