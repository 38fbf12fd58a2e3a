from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st

from hibermimo.data.coding import Coding
from hibermimo.data.design import Design
from hibermimo.data.encoder import Encoder, encode_dataset
from hibermimo.data.prepare import prepare_dataset
from hibermimo.errors import InputError
from hibermimo.readers.formats import read_frame, read_sheet
from hibermimo.readers.labels import encode_levels
from hibermimo.readers.sheet import ReadRequest
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import ColumnRoles


def simulate_frame(row_count=60):
    """Return a frame with an outcome, numeric and categorical predictors, and three groups."""
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "y": np.arange(row_count) % 2,
            "x": rng.uniform(1, 5, row_count),
            "z": rng.normal(size=row_count),
            "a": rng.choice(["p", "q", "r"], row_count),
            "b": rng.choice(["u", "v"], row_count),
            "k": rng.integers(1, 4, row_count),
            "g": np.resize(["007", "North", "South"], row_count),
            "w": np.resize([0.1, 0.2, 0.3], row_count),
        }
    )


def learn_encoder(frame, predictors, **keys):
    """Return the (encoder, design) of one model of `frame`."""
    spec, columns = ModelSpec(predictors=predictors, **keys), ColumnRoles(outcome="y", group="g")
    sheet = read_frame(frame, ReadRequest(list(frame)))
    return encode_dataset(prepare_dataset(sheet, None, columns, {"m": spec}), columns, spec)


def encode_new_rows(encoder, rows):
    """Return the design of new rows, given as a frame or a path."""
    reader = read_frame if isinstance(rows, pd.DataFrame) else read_sheet
    return encoder.encode_table(encoder.convert_sheet(reader(rows, encoder.read_request)))


@pytest.mark.parametrize(
    "formula",
    [
        "x + a",
        "0 + a + b",
        "a * b",
        "a:b",
        "x:a",
        "0 + x:a + b",
        "(x + z + b)**2",
        "log(x) + sqrt(x) + I(x * z - 2)",
        "I(-z / x + x**2)",
        "C(k) * scale(z)",
        "poly(x, 3) + a",
        "bs(x, df=5):b",
    ],
)
def test_columns_match_formulaic_before_and_after_json(formula):
    frame = simulate_frame()
    encoder, design = learn_encoder(frame, formula)
    expected = model_matrix(formula, frame, context={"sqrt": np.sqrt}).to_numpy(dtype=float)
    assert design.x.shape == expected.shape
    distances = np.abs(design.x[:, :, None] - expected[:, None, :]).max(axis=0)
    assert distances.min(axis=0).max() < 1e-10 and distances.min(axis=1).max() < 1e-10
    # Two rows would give other levels, knots and means if those were learned again.
    stored = Encoder.model_validate_json(encoder.model_dump_json())
    np.testing.assert_allclose(
        encode_new_rows(stored, frame[:2]).x, design.x[:2], atol=1e-12, equal_nan=False
    )


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.floats(-1e6, 1e6), st.sampled_from(["NA", "b[1]", "é:`", "{{x}}"])), max_size=8
    )
)
def test_interaction_equals_brute_force(rows):
    frame = pd.DataFrame([(1.0, "A"), (2.0, "z"), *rows], columns=["x", "a"])
    frame = frame.assign(y=frame.index % 2, g="one")
    encoder, design = learn_encoder(frame, "x * a")
    expected = {"Intercept": np.ones(len(frame)), "x": frame.x}
    for level in set(frame.a) - {"A"}:
        expected[f"a[{level}]"] = frame.a == level
        expected[f"x:a[{level}]"] = frame.x * (frame.a == level)
    assert set(encoder.predictors.names) == set(expected)
    columns = [expected[name] for name in encoder.predictors.names]
    np.testing.assert_array_equal(design.x, np.column_stack(columns))


def test_new_rows_get_stored_groups_and_group_values(tmp_path):
    encoder, _ = learn_encoder(simulate_frame(), "x + a", varying="intercept", group_predictors="w")
    (tmp_path / "new.csv").write_text("G;X;A;w\n7;1,5;Q;\nNORTH;2;p;\nEast;3;r;0,9\n")
    design = encode_new_rows(encoder, tmp_path / "new.csv")
    assert design.group.tolist() == [0, 1, -1]
    assert design.w[:, 1].tolist() == [0.1, 0.2, 0.9]
    assert design.x.tolist() == [[1, 1.5, 1, 0], [1, 2, 0, 0], [1, 3, 0, 1]]


def test_label_that_matches_two_groups_matches_neither():
    labels = pd.Series(["07", "007", "NORTH", "8"], dtype="category")
    assert encode_levels(labels, ["007", "7", "North"]).tolist() == [-1, 0, 2, -1]


def test_numeric_labels_are_in_numeric_order():
    frame = simulate_frame().assign(g=np.resize([10, 9, 100], 60))
    assert learn_encoder(frame, "x")[0].groups == ["9", "10", "100"]


def test_matrix_of_several_row_blocks_is_complete():
    frame = simulate_frame(20_000)
    _, design = learn_encoder(frame, "x + x:b")
    expected = np.column_stack([np.ones(len(frame)), frame.x, frame.x * (frame.b == "v")])
    np.testing.assert_array_equal(design.x, expected)


def test_select_finds_the_columns_of_exactly_one_term():
    coding: Coding = learn_encoder(simulate_frame(), "x * a")[0].predictors
    assert coding.select_columns("a") == ["a[q]", "a[r]"]
    assert coding.select_columns("a:x") == ["x:a[q]", "x:a[r]"]
    assert (coding.select_columns("a[r]"), coding.select_columns("intercept")) == (
        ["a[r]"],
        ["Intercept"],
    )
    with pytest.raises(InputError, match="'z' is not among the predictors"):
        coding.select_columns("z")


@pytest.mark.parametrize("formula", ["scale(x)", "poly(x, 2)", "bs(x, df=5)"])
def test_transform_is_the_same_for_trials_and_for_repeated_rows(encode_rows, formula):
    frame = simulate_frame(20).rename(columns={"y": "accepted", "g": "district"})
    indices = frame.index.repeat(frame.k)
    _, counted = encode_rows(frame.to_csv(index=False), formula, trials="k")
    _, expanded = encode_rows(frame.loc[indices].to_csv(index=False), formula)
    np.testing.assert_allclose(counted.x[indices], expanded.x, atol=1e-12, equal_nan=False)


def test_membership_predictor_must_be_constant_only_with_membership_per_group():
    keys = {"predictors": "1", "components": 2}
    learn_encoder(simulate_frame(), membership={"per": "row", "predictors": "z"}, **keys)
    with pytest.raises(InputError, match=r"column 'z': .* differs from the group's first row"):
        learn_encoder(simulate_frame(), membership={"per": "group", "predictors": "z"}, **keys)


@pytest.mark.parametrize("name", ["x", "w", "m", "offsets", "level", "label", "group"])
def test_design_pattern_reflects_every_input_of_the_probability(name):
    design: Design = learn_encoder(simulate_frame(), "x + offset(z) + (1 | a)")[1]
    changed: Design = replace(design, **{name: getattr(design, name) + 1})
    assert not np.array_equal(changed.build_pattern_matrix(True), design.build_pattern_matrix(True))
    assert np.array_equal(
        changed.build_pattern_matrix(False), design.build_pattern_matrix(False)
    ) == (name == "group")


def test_long_identifiers_are_not_rounded_together():
    encoder, _ = learn_encoder(simulate_frame().assign(g=np.resize([str(2**62), "5"], 60)), "1")
    assert encode_new_rows(encoder, pd.DataFrame({"g": [2**62 + 1]})).group.tolist() == [-1]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("a", "s", "'s' is not a level that was fitted. Use one of 'p', 'q', 'r'"),
        ("a", None, "missing"),
        ("z", "many", "not a number"),
        ("z", np.inf, "infinite"),
        ("x", -1, "leaves log.x. undefined"),
        ("k", 9, "outside the spline's range"),
        ("g", "East", "has no known 'w'"),
    ],
)
def test_invalid_new_row_is_rejected(column, value, message):
    formula = "log(x) + z + a + bs(k, 2, 1)"
    encoder, _ = learn_encoder(simulate_frame(), formula, varying="intercept", group_predictors="w")
    new = simulate_frame()[:3].drop(columns="w").astype(object)
    new.loc[1, column] = value
    with pytest.raises(InputError, match=f"row 2, column '{column}': .*{message}"):
        encode_new_rows(encoder, new)


def test_size_limits_are_enforced(monkeypatch):
    frame = simulate_frame(2200)
    levels = {name: [f"{name}{i % n}" for i in frame.index] for name, n in [("a", 1001), ("b", 50)]}
    frame = frame.assign(**levels, c=levels["b"])
    with pytest.raises(InputError, match="column 'a': 1,001 different values are too many"):
        learn_encoder(frame, "a")
    with pytest.raises(InputError, match="more than 2,000 columns"):
        learn_encoder(frame, "b * c")
    monkeypatch.setattr("hibermimo.data.coding.MAX_MATRIX_SIZE", 4000)
    with pytest.raises(InputError, match="2,200 rows times 2 encoded columns"):
        learn_encoder(frame, "x")


def test_design_round_trips(tmp_path):
    _, design = learn_encoder(simulate_frame(), "x + a")
    design.write_npz(tmp_path / "design.npz")
    loaded = Design.read_npz(tmp_path / "design.npz")
    for field in fields(Design):
        assert np.isfinite(getattr(loaded, field.name)).all()
        np.testing.assert_array_equal(
            getattr(loaded, field.name), getattr(design, field.name), strict=True
        )


def test_new_rows_use_the_fitted_types_and_decimal_mark(encode_rows, tmp_path):
    header = "accepted;district;income;code;city\n"
    rows = header + "1;a;950;1;Łódź\n0;a;2.370;2;NA\n1;b;1.200;3;Kraków\n0;b;800;1;NA\n"
    keys = {"decimal": ",", "encoding": "cp1250", "categorical": {"code": None, "city": "NA"}}
    encoder, design = encode_rows(rows.encode("cp1250"), "income + code + city", **keys)
    encoder = Encoder.model_validate_json(encoder.model_dump_json())
    # Without the encoder, this row would be read as 2.37, a numeric code and a missing value.
    new = tmp_path / "new.csv"
    new.write_bytes("income,code,city\n2.370,2,NA\n".encode("cp1250"))
    np.testing.assert_array_equal(encode_new_rows(encoder, new).x, design.x[[1]])
    new.write_bytes("income,code,city\n950,1.0,Łódź\n".encode("cp1250"))
    np.testing.assert_array_equal(encode_new_rows(encoder, new).x, design.x[[0]])
