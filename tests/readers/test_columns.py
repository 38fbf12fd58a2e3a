import numpy as np
import pandas as pd
import pytest
from tables import read_table, to_list

from hibermimo.errors import InputError
from hibermimo.readers.columns import ColumnTypeHint, convert_columns
from hibermimo.readers.formats import read_frame
from hibermimo.readers.sheet import ReadRequest


@pytest.fixture
def read_column(tmp_path):
    """Return a reader of `cells` from a text file whose other columns must have no effect."""

    def read_column(cells, delimiter=",", **keys):
        frame = pd.DataFrame({"x": cells, "month": "01.2024", "other": "0,5"})
        frame.to_csv(tmp_path / "t.csv", sep=delimiter, index=False)
        return read_table(tmp_path / "t.csv", "x", **keys)

    return read_column


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        ("1.200 3.125", ",", [1.2, 3.125]),
        ("1,200 0,5", ";", [1.2, 0.5]),
        ("1.200 950 12,5", ";", [1200, 950, 12.5]),
        ("1,200 950 1,250,000", ",", [1200, 950, 1250000]),
        ("2.5 2,75", ";", [2.5, 2.75]),
        ("1e+05 −2 1'000", ",", [100000, -2, 1000]),
        ("1,200 950", ",", None),
        ("1.200 2.500", ",", None),
        ("1.200 950", ",", None),
        ("1.200 3.125", ";", None),
        ("1,200 3,125", ";", None),
        ("1,200 0,5 0.5", ";", None),
        ("1,200 950 2,370 1,20", ",", None),
        ("1,200 2,370 4,100 3,550 1,20", ",", None),
        ("1,234 2,371 4,105 3,556 1.2", ";", None),
    ],
)
def test_ambiguous_separator_is_inferred_or_rejected(read_column, cells, delimiter, expected):
    if expected:
        assert read_column(cells.split(), delimiter)["x"].tolist() == expected
    else:
        with pytest.raises(InputError, match=r"row 2.*column 'x'.*data\.decimal"):
            read_column(cells.split(), delimiter)


@pytest.mark.parametrize("digits", ["%.3f", "%g", None])
@pytest.mark.parametrize(("delimiter", "decimal"), [(",", "."), (";", ","), ("\t", ".")])
@pytest.mark.parametrize("scale", [1, 30, 500])
def test_machine_written_numbers_need_no_decimal_key(tmp_path, digits, delimiter, decimal, scale):
    frame = pd.DataFrame({"y": 1, "x": np.random.default_rng(1).normal(0, scale, 300).round(3)})
    frame.to_csv(path := tmp_path / "t.csv", sep=delimiter, decimal=decimal, float_format=digits)
    np.testing.assert_allclose(read_table(path, "x")["x"], frame.x, rtol=1e-5)


def test_declared_decimal_mark_overrides_inference(read_column):
    assert read_column(["2.370", "950"], decimal=",")["x"].tolist() == [2370, 950]
    assert read_column(["2.370", "950"], decimal=".")["x"].tolist() == [2.37, 950]
    with pytest.raises(InputError, match=r"row 3, column 'x': '1,20' is not a number"):
        read_column(["2,370", "1,20"], decimal=".")


@pytest.mark.parametrize("template", ["EUR {}", "{} kr", "${}", "{}%", "Rp {}", "zł {}", "{} kg"])
def test_numbers_with_units_are_rejected(read_column, template):
    cells = [template.format(number) for number in range(500, 3000, 100)]
    with pytest.raises(InputError, match=r"looks like an amount.*data\.categorical"):
        read_column(cells)
    assert read_column(cells, kind="category")["x"].nunique() == 25


def test_numbered_names_are_levels(read_column):
    assert read_column([f"school {number}" for number in range(40)])["x"].nunique() == 40


def test_integer_ids_are_normalised(read_column):
    cells = ["1e+05", "100000", "7.0", "007", "1.2e+07", ".", "#N/A", "#REF!", "NA"]
    table = read_column(cells, kind="id")
    assert to_list(table["x"]) == ["100000", "100000", "7", "007", "12000000", *[None] * 4]
    assert table.notes == ["Column 'x': read '#N/A', '#REF!', '.', 'NA' as missing."]
    with pytest.raises(InputError, match="lost digits"):
        read_column(["1.23457E+14", "5"], kind="id")


def test_na_among_text_ids_is_a_label_with_a_note(read_column):
    table = read_column(["NA", "EU", "."], kind="id")
    assert to_list(table["x"]) == ["NA", "EU", None]
    assert "Column 'x': read 'NA' as a name, and not as missing." in table.notes


def test_zero_padded_or_text_digits_are_categorical(read_column):
    assert read_column(["01", "02", "10"])["x"].tolist() == ["01", "02", "10"]
    frame = pd.DataFrame({"few": ["1", "2", "3"] * 10, "many": list(map(str, range(30)))})
    sheet = read_frame(frame, ReadRequest(list(frame)))
    assert convert_columns(sheet, {"few": ColumnTypeHint()})["few"].dtype == "category"
    with pytest.raises(InputError, match=r"column 'many'.*data\.categorical"):
        convert_columns(sheet, {"many": ColumnTypeHint()})
    assert convert_columns(sheet, {"many": ColumnTypeHint("number")})["many"].tolist() == list(
        range(30)
    )
