import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from tables import read_table, to_list

from hibermimo.errors import InputError
from hibermimo.readers.columns import ColumnTypeHint, convert_columns
from hibermimo.readers.formats import read_frame, read_sheet
from hibermimo.readers.sheet import ReadRequest

WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "sav": lambda frame, path: pyreadstat.write_sav(frame, str(path)),
    "dta": lambda frame, path: pyreadstat.write_dta(frame, str(path)),
}


def write_workbook(path, **sheets):
    """Save a workbook with one worksheet of rows for each keyword, and return `path`."""
    document = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = document.create_sheet(name)
        for row in rows:
            sheet.append(row)
    document.save(path)
    return path


def to_records(frame):
    """Return the header and the rows of `frame` as lists."""
    return [list(frame.columns), *map(list, frame.itertuples(index=False))]


@pytest.mark.parametrize("suffix", WRITERS)
def test_format_encodes_like_csv(tmp_path, frame, encode_rows, suffix):
    frame = frame.rename(columns={"größe": "size", "net income": "income"})
    WRITERS[suffix](frame, path := tmp_path / f"rows.{suffix}")
    encoder, design = encode_rows(path, "job + size + income")
    expected_encoder, expected = encode_rows(frame.to_csv(index=False), "job + size + income")
    assert encoder.model_dump(exclude={"decimals"}) == expected_encoder.model_dump(
        exclude={"decimals"}
    )
    np.testing.assert_array_equal(design.x, expected.x)
    np.testing.assert_array_equal(design.successes, expected.successes)


@pytest.mark.parametrize("suffix", WRITERS)
def test_truncated_misnamed_or_absent_file_is_rejected(tmp_path, suffix):
    path = tmp_path / f"rows.{suffix}"
    with pytest.raises(InputError, match="no such file"):
        read_table(path, "a")
    WRITERS[suffix](pd.DataFrame({"a": np.arange(2000) / 7}), path)
    complete = path.read_bytes()
    for content in (complete[: len(complete) * 3 // 4], b"a,b\n1,2\n", b""):
        path.write_bytes(content)
        with pytest.raises(InputError, match=rf"rows.{suffix}: .*Save it again"):
            read_table(path, "a")


def test_offset_table_on_a_later_sheet(tmp_path, frame, assert_matches_frame):
    shifted = [[None, None, *row] for row in to_records(frame)]
    total = [None, None, "Total", None, None, int(frame["net income"].sum())]
    rows = [[], [None, "Applicants"], [], *shifted, total, [], [None, None, "From the office"]]
    path = write_workbook(tmp_path / "t.xlsx", codebook=[["job", "occupation"]], data=rows)
    assert assert_matches_frame(path).row.tolist() == list(range(5, 17))


def test_both_tables_in_one_workbook(tmp_path, frame, encode_rows):
    districts = [["district", "poverty"], [7, 0.1], ["NA", 0.2], ["None", 0.3], ["São Tomé", 0.4]]
    path = write_workbook(tmp_path / "t.xlsx", districts=districts, people=to_records(frame))
    assert encode_rows(path, "poverty", groups=path)[1].x[:, 1].tolist() == [0.1, 0.2, 0.3, 0.4] * 3


def test_two_matching_sheets_are_rejected_unless_one_is_hidden(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", old=[["a"], [1]], new=[["a"], [2]])
    with pytest.raises(InputError, match="sheets 'old', 'new' all have"):
        read_table(path, "a")
    book = openpyxl.load_workbook(path)
    book["old"].sheet_state = "hidden"
    book.save(path)
    assert read_table(path, "a")["a"].tolist() == [2]


@pytest.mark.parametrize("cell", ["#DIV/0!", "=1+1"])
def test_error_cell_or_uncached_formula_is_located(tmp_path, frame, encode_rows, cell):
    rows = to_records(frame)
    rows[3][2] = cell
    with pytest.raises(InputError, match=r"sheet 'data', row 4, column 'größe'.*error.*formula"):
        encode_rows(write_workbook(tmp_path / "t.xlsx", data=rows))


def test_merged_cell_fills_the_rows_that_it_spans(tmp_path):
    path = write_workbook(
        tmp_path / "t.xlsx", data=[["g", "x"], ["north", 1], [None, 2], ["south", 3]]
    )
    book = openpyxl.load_workbook(path)
    book["data"].merge_cells("A2:A3")
    book.save(path)
    assert read_table(path, "g")["g"].tolist() == ["north", "north", "south"]


def write_labelled_file(tmp_path, write, codes, labels, **options):
    """Write a column `x` with value labels by the pyreadstat function `write`."""
    path = tmp_path / f"t.{write.__name__[-3:]}"
    write(pd.DataFrame({"x": codes}), str(path), variable_value_labels={"x": labels}, **options)
    return path


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_value_labels_are_levels_in_the_order_of_their_codes(tmp_path, write):
    labels = {1: "never", 2: "often", 3: "always", 10: "other", 11: "other"}
    column = read_table(write_labelled_file(tmp_path, write, [3, 11, 1, 10, 2], labels), "x")["x"]
    assert list(column.cat.categories) == ["never", "often", "always", "other (10)", "other (11)"]
    assert column.tolist() == ["always", "other (11)", "never", "other (10)", "often"]


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_a_scale_with_labelled_ends_is_numeric(tmp_path, write):
    ends = {1: "low", 5: "high"}
    assert read_table(write_labelled_file(tmp_path, write, [1, 2, 4, 5], ends), "x")[
        "x"
    ].tolist() == [1, 2, 4, 5]
    # New rows may contain only the labelled ends.
    assert read_table(write_labelled_file(tmp_path, write, [1, 5], ends), "x", kind="number")[
        "x"
    ].tolist() == [1, 5]


@pytest.mark.parametrize("kind", ["any", "number"])
@pytest.mark.parametrize("code", [-1, 99])
def test_labelled_code_outside_the_scale_is_rejected(tmp_path, code, kind):
    path = write_labelled_file(
        tmp_path, pyreadstat.write_sav, [0, 1, code, 2, 3], {code: "No answer"}
    )
    with pytest.raises(InputError, match=r"row 3, column 'x'.*No answer.*missing"):
        read_table(path, "x", kind=kind)


@pytest.mark.parametrize("measure", ["nominal", "ordinal"])
def test_nominal_or_ordinal_variable_is_categorical(tmp_path, measure):
    options = {"variable_measure": {"x": measure}}
    path = write_labelled_file(
        tmp_path, pyreadstat.write_sav, [3, 2, 1], {1: "rail", 3: "air"}, **options
    )
    assert list(read_table(path, "x")["x"].cat.categories) == ["rail", "2", "air"]


def test_user_missing_codes_are_missing(tmp_path):
    frame, labels = pd.DataFrame({"age": [30.0, 99]}), {"age": {99: "refused"}}
    sav, dta = tmp_path / "t.sav", tmp_path / "t.dta"
    pyreadstat.write_sav(
        frame, str(sav), variable_value_labels=labels, missing_ranges={"age": [99]}
    )
    extended = pd.DataFrame({"age": [30, "a"]})
    pyreadstat.write_dta(extended, str(dta), missing_user_values={"age": ["a"]})
    assert read_table(sav, "age")["age"].fillna(-1).tolist() == [30, -1]
    assert read_table(dta, "age")["age"].fillna(-1).tolist() == [30, -1]


@pytest.mark.parametrize("through_parquet", [False, True])
def test_data_frame_types(tmp_path, through_parquet):
    frame = pd.DataFrame(
        {
            "id": pd.array([2**62 + 1, None], dtype="Int64"),
            "float": [2.0, np.nan],
            "flag": [True, None],
            "kind": pd.Categorical(["a", None]),
            "day": pd.to_datetime(["2024-03-01", None]),
            "list": [[1], None],
        },
        index=[5, 5],
    )
    frame["code"] = pd.Categorical([30, 4])
    frame["size"] = pd.Categorical(["large", "small"], ["small", "medium", "large"], ordered=True)
    frame.assign(photo=[b"\xff\xd8", b"\x89"]).to_parquet(path := tmp_path / "t.parquet")
    request = ReadRequest(list(frame))
    sheet = read_sheet(path, request) if through_parquet else read_frame(frame, request)
    table = convert_columns(
        sheet, dict.fromkeys(frame, ColumnTypeHint()) | {"id": ColumnTypeHint("id")}
    )
    assert [to_list(table[name]) for name in ("id", "float", "flag", "kind")] == [
        [str(2**62 + 1), None],
        [2, None],
        ["True", None],
        ["a", None],
    ]
    assert list(table["code"].cat.categories) == ["4", "30"]
    assert list(table["size"].cat.categories) == ["small", "large"]


def test_ambiguous_text_among_workbook_numbers_needs_the_decimal_key(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", data=[["x"], [640], ["3.400"], [1.125]])
    with pytest.raises(InputError, match=r"row 3, column 'x'.*data\.decimal"):
        read_table(path, "x")
    assert read_table(path, "x", decimal=",")["x"].tolist() == [640, 3400, 1.125]
