import numpy as np
import pandas as pd
import pytest

import hibermimo
from hibermimo.data.prepare import Dataset
from hibermimo.errors import InputError

GROUPS = "district,poverty\n007,0.1\nNA,0.2\nNone,0.3\nSão Tomé,0.4\n"
MULTILEVEL = {"varying": "intercept", "group_predictors": "poverty"}


def replace_cells(frame, column, value, rows=(3,)):
    """Return the frame as CSV text with `value` at `rows`. Index 3 is the file's row 5."""
    frame = frame.astype(object)
    frame.loc[list(rows), column] = value
    return frame.to_csv(index=False)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("accepted", "maybe", "'maybe' is a third value.*correct the cell"),
        ("accepted", "NA", "missing.*`missing: drop`"),
        ("größe", "tall", "'tall' is not a number.*Correct the cell"),
        ("größe", "1_000", "'1_000' is not a number"),
        ("größe", "-Inf", "infinite.*Correct the cell"),
        ("größe", "1e999", "infinite"),
        ("größe", "", "missing.*Fill it in"),
        ("job", "#REF!", "missing"),
        ("job", "#N/A", "missing"),
        ("district", "", "missing"),
        ("district", "7", "'7' and '007' may or may not be the same"),
    ],
)
def test_invalid_cell_is_located(encode_rows, frame, column, value, message):
    with pytest.raises(InputError, match=f"rows.csv, row 5, column '{column}': .*{message}"):
        encode_rows(replace_cells(frame, column, value))


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("accepted", ["no"], "every row is 'no'"),
        ("accepted", ["won", "lost"], "event is unclear. Set data.event to one of 'lost', 'won'"),
        ("größe", [1, 2, "?", 3], "'\\?' is not a number"),
        ("größe", ["12%", "7%"], "'12%' looks like an amount"),
        ("größe", ["$1,200", "$5"], "looks like an amount"),
        ("größe", [""], "whole column is empty"),
        ("job", ["farmer"], "every row is 'farmer'"),
        ("district", ["aB3x", "Ab3X"], "may or may not be the same"),
    ],
)
def test_invalid_column_is_located(encode_rows, frame, column, values, message):
    frame[column] = values * (12 // len(values))
    with pytest.raises(InputError, match=f"rows.csv.*column '{column}': .*{message}"):
        encode_rows(frame.to_csv(index=False))


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (GROUPS.replace("NA,0.2\n", ""), r"rows.csv, row 3 .*'NA' is not in .*groups.csv. Add it"),
        (GROUPS + "NA,0.2\n", "groups.csv, row 6, column 'district': 'NA' is listed twice"),
        (GROUPS + "none,0.2\n", "groups.csv, row 6, column 'district': 'none' is listed twice"),
        (GROUPS.replace("0.3", ""), "groups.csv, row 4, column 'poverty': the value is missing"),
        (GROUPS.replace("0.3", "high"), "groups.csv, row 4, column 'poverty': 'high' is not a"),
        (GROUPS.replace("poverty", "povrety"), "no column 'poverty'. Did you mean 'povrety'"),
    ],
)
def test_invalid_group_table_is_rejected(encode_rows, frame, groups, message):
    with pytest.raises(InputError, match=message):
        encode_rows(frame.to_csv(index=False), groups=groups, model=MULTILEVEL)


def test_groups_are_matched_across_spellings(encode_rows, frame):
    groups = "District;Poverty\nSÃO TOMÉ;0,4\n7;0,1\nna;0,2\nNone;0,3\nElsewhere;0,9\n"
    _, design = encode_rows(frame.to_csv(index=False), groups=groups, model=MULTILEVEL)
    assert design.w[:, 1].tolist() == [0.1, 0.2, 0.3, 0.4] * 3


def test_007_and_7_are_two_groups_if_both_tables_have_both(encode_rows, frame):
    rows, groups = replace_cells(frame, "district", "7"), GROUPS + "7,0.7\n"
    assert encode_rows(rows, groups=groups, model=MULTILEVEL)[1].w[:4, 1].tolist() == [
        0.1,
        0.2,
        0.3,
        0.7,
    ]


def test_group_predictor_must_be_constant_within_a_group(encode_rows, frame):
    rows = replace_cells(frame.assign(poverty=[0.1, 0.2, 0.3, 0.4] * 3), "poverty", 0.5, rows=[6])
    with pytest.raises(InputError, match=r"row 8, column 'poverty': '0.5' differs from the group"):
        encode_rows(rows, model=MULTILEVEL)
    with pytest.raises(InputError, match=r"row 8, column 'poverty': .*value in .*groups.csv"):
        encode_rows(rows, groups=GROUPS, model=MULTILEVEL)


def test_na_is_a_level_only_if_declared(encode_rows, make_dataset, frame):
    rows = replace_cells(frame, "job", "NA")
    with pytest.raises(InputError, match=r"row 5, column 'job'.*If 'NA' is a name"):
        encode_rows(rows)
    assert make_dataset(rows, missing="drop").summary.missing == {"job": 1}
    levels = ["trader", "NA", "farmer", "civil servant"]
    assert encode_rows(rows, categorical={"job": levels})[0].levels["job"] == levels


def test_ranges_and_declared_codes_are_categorical(encode_rows, frame):
    rows = frame.assign(children=[0, 1, "3+"] * 4, code=[10, 2, 2.0] * 4).to_csv(index=False)
    names = encode_rows(rows, "children + code", categorical={"code": "10"})[0].predictors.names
    assert names == ["Intercept", "children[1]", "children[3+]", "code[2]"]


@pytest.mark.parametrize(
    ("values", "event"),
    [(["1.0", "0"], None), (["TRUE", "false"], None), (["Y", "N"], None), (["None", "a"], "none")],
)
def test_event_is_inferred_or_matched(encode_rows, frame, values, event):
    rows = frame.assign(accepted=values * 6).to_csv(index=False)
    assert encode_rows(rows, event=event)[1].successes.tolist() == [1, 0] * 6


def test_binomial_counts_exclude_the_total_row(encode_rows):
    rows = "district,accepted,n\na,1,4\nb,0,2\nc,3,3\nTotal,4,9\n"
    _, design = encode_rows(rows, "1", trials="n")
    assert (design.successes.tolist(), design.trials.tolist()) == ([1, 0, 3], [4, 2, 3])
    with pytest.raises(InputError, match="row 3, column 'accepted': '5' is not a whole number"):
        encode_rows(rows.replace("b,0", "b,5"), "1", trials="n")


def test_partly_known_labels(encode_rows, frame):
    model = {"components": 2, "membership": {"per": "row", "known": "z"}}
    rows = frame.assign(z=["1", "2", "NA", ""] * 3).to_csv(index=False)
    assert encode_rows(rows, model=model)[1].label.tolist() == [0, 1, -1, -1] * 3
    with pytest.raises(InputError, match="row 5, column 'z': 'c' makes 3 labels"):
        encode_rows(replace_cells(frame.assign(z=["a", "b"] * 6), "z", "c"), model=model)


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_saved_dataset_round_trips_and_is_reproducible(tmp_path, frame, make_dataset, groups):
    rows = replace_cells(frame, "größe", np.nan, rows=[1, 2])
    predictors = "job + größe" + " + poverty" * bool(groups)
    keys = {"missing": "drop", "categorical": {"job": ["trader", "farmer", "civil servant"]}}
    first, second = tmp_path / "first", tmp_path / "second"
    dataset = make_dataset(rows, predictors, groups, **keys)
    assert (len(dataset.rows), dataset.summary.missing) == (10, {"größe": 2})
    dataset.write_directory(first)
    (moved := tmp_path / "elsewhere" / "rows.csv").parent.mkdir()
    make_dataset((tmp_path / "rows.csv").rename(moved), predictors, groups, **keys).write_directory(
        second
    )
    saved = {file.name: file.read_bytes() for file in first.iterdir()}
    assert saved == {file.name: file.read_bytes() for file in second.iterdir()}
    assert set(saved) == {"rows.parquet", "groups.parquet", "summary.json"}
    loaded = Dataset.from_directory(first)
    pd.testing.assert_frame_equal(loaded.rows.cells, dataset.rows.cells)
    assert (loaded.groups.to_dict(), loaded.summary) == (dataset.groups.to_dict(), dataset.summary)


def test_ids_in_exponent_notation_match_as_integers(encode_rows):
    rows = "district,accepted\n1e+05,1\n100000,0\n200000,1\n2e+05,0\n"
    encoder, design = encode_rows(rows, "w", groups="district,w\n2e+05,2\n100000.0,1\n")
    assert (encoder.groups, design.x[:, 1].tolist()) == (["100000", "200000"], [1, 1, 2, 2])


def test_case_in_short_codes_is_not_merged(encode_rows, frame):
    rows = frame.assign(job=["Bb", "BB", "bb"] * 4).to_csv(index=False)
    with pytest.raises(InputError, match=r"may or may not be the same.*data\.categorical"):
        encode_rows(rows, categorical={"job": "bb"})
    encoder, design = encode_rows(rows, "job", categorical={"job": ["bb", "Bb", "BB"]})
    assert encoder.predictors.names == ["Intercept", "job[Bb]", "job[BB]"]
    assert design.x[:3, 1:].tolist() == [[1, 0], [0, 1], [0, 0]]


def test_merged_spellings_are_noted(make_dataset, frame):
    notes = make_dataset(replace_cells(frame, "job", "FARMER")).summary.notes
    assert "Column 'job': read 'FARMER' as 'farmer'." in notes


def test_declared_levels_must_be_complete(encode_rows, frame):
    with pytest.raises(InputError, match=r"row 4.*'civil servant' is not among the levels"):
        encode_rows(frame.to_csv(index=False), categorical={"job": ["trader", "farmer"]})


def test_several_events(make_dataset, frame):
    rows = frame.assign(accepted=["full", "part", "none", "late"] * 3).to_csv(index=False)
    dataset = make_dataset(rows, event=["full", "part"])
    assert dataset.rows["accepted"].tolist() == [1, 1, 0, 0] * 3
    assert (dataset.summary.event, dataset.summary.non_event) == ("full or part", "late or none")
    for event, message in [("full", "third value"), (["full", "prat"], "'prat' never occurs")]:
        with pytest.raises(InputError, match=message):
            make_dataset(rows, event=event)


def test_keep_filters_rows_before_validation(make_dataset, frame):
    rows = replace_cells(frame.assign(wave=[1, 2, 3.0] * 4), "größe", "unmeasured", rows=[2])
    dataset = make_dataset(rows, keep={"wave": [1, 2]})
    assert dataset.rows.cells.index.tolist() == [2, 3, 5, 6, 8, 9, 11, 12]
    assert list(dataset.rows["job"].cat.categories) == ["farmer", "trader"]
    assert (dataset.summary.rows_read, dataset.summary.rows_not_kept) == (8, 4)
    with pytest.raises(InputError, match=r"'4' never occurs.*data\.keep"):
        make_dataset(rows, keep={"wave": 4})


def test_keep_matches_every_spelling(make_dataset, frame):
    rows = replace_cells(frame, "district", "SÃO TOMÉ")
    assert len(make_dataset(rows, keep={"district": ["São Tomé", "NA"]}).rows) == 6


def test_keep_by_a_column_of_the_group_table(make_dataset, frame):
    dataset = make_dataset(frame.to_csv(index=False), groups=GROUPS, keep={"poverty": [0.1, 0.2]})
    assert dataset.rows["district"].tolist() == ["007", "NA"] * 3


def test_python_api_accepts_numeric_levels_in_data_keys():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({name: rng.integers(3, size=300) for name in ("y", "dose", "wave")})
    keys = {"event": [1, 2], "keep": {"wave": 0}, "categorical": {"dose": [2, 0, 1]}}
    fit = hibermimo.fit(frame, outcome="y", predictors="dose", method="ml", **keys)
    assert fit.estimates["term"].tolist() == ["Intercept", "dose[0]", "dose[1]"]
    proportions = (frame.y > 0)[frame.wave == 0].groupby(frame.dose).mean()
    predicted = fit.predict(pd.DataFrame({"dose": [0, 1, 2]}))["probability"]
    np.testing.assert_allclose(predicted, proportions, atol=1e-5, equal_nan=False)


@pytest.mark.parametrize(
    ("regular_values", "code", "is_flagged"),
    [
        (range(20, 60), -99, True),
        (range(20, 60), 999, True),
        (range(5), -1, True),
        (range(1, 5), 99, True),
        (range(60, 99), 99, False),
        (range(-8, 9), -9, False),
    ],
)
def test_suspected_missing_value_codes_are_noted(make_dataset, regular_values, code, is_flagged):
    frame = pd.DataFrame({"x": [*regular_values, code, code]})
    rows = frame.assign(accepted=frame.index % 2).to_csv(index=False)
    notes = " ".join(make_dataset(rows, "x", group=None).summary.notes)
    assert (f"'{code}' in 2 row(s) may be a code" in notes) == is_flagged
