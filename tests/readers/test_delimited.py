import csv
import tracemalloc
import unicodedata

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tables import read_table

from hibermimo.errors import InputError
from hibermimo.readers.formats import read_sheet
from hibermimo.readers.labels import normalise_text
from hibermimo.readers.sheet import ReadRequest


def format_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def add_thousands_separators(frame, separator):
    formatted = [f"{n:,}".replace(",", separator) for n in frame["net income"]]
    return frame.assign(**{"net income": formatted})


VARIATIONS = {
    "plain": format_csv,
    "semicolons": lambda f: format_csv(f, sep=";"),
    "tabs": lambda f: format_csv(f, sep="\t"),
    "bars": lambda f: format_csv(f, sep="|"),
    "decimal commas": lambda f: format_csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: format_csv(f, decimal=","),
    "thousands by comma": lambda f: format_csv(add_thousands_separators(f, ",")),
    "thousands by point": lambda f: format_csv(
        add_thousands_separators(f, "."), sep=";", decimal=","
    ),
    "thousands by space": lambda f: format_csv(
        add_thousands_separators(f, "\u202f"), sep=";", decimal=","
    ),
    "true minus": lambda f: format_csv(f).replace("-", "−"),
    "byte-order mark": lambda f: format_csv(f).encode("utf-8-sig"),
    "UTF-16": lambda f: format_csv(f, sep="\t").encode("utf-16"),
    "decomposed accents": lambda f: unicodedata.normalize("NFD", format_csv(f)),
    "Windows line ends": lambda f: format_csv(f, lineterminator="\r\n"),
    "Mac line ends": lambda f: format_csv(f, lineterminator="\r"),
    "no final line end": lambda f: format_csv(f).rstrip(),
    "all quoted": lambda f: format_csv(f, quoting=csv.QUOTE_ALL),
    "title rows": lambda f: "Accepted\nWave 2, final,,,\n\n" + format_csv(f),
    "sep line": lambda f: "sep=;\n" + format_csv(f, sep=";"),
    "empty rows": lambda f: format_csv(f).replace("\n", "\n,,,,\n\n"),
    "empty columns": lambda f: "".join(f",{line},,\n" for line in format_csv(f).splitlines()),
    "stray spaces": lambda f: format_csv(f).replace(",", " ,\u00a0"),
    "header case": lambda f: format_csv(f.rename(columns=str.title)),
    "label case": lambda f: format_csv(f).replace("yes", "YES ", 1).replace("farmer", "Farmer", 1),
    "group case": lambda f: format_csv(f).replace("São", "SÃO", 1),
    "full stop": lambda f: format_csv(f).replace("trader", "trader.", 1),
    "joined files": lambda f: format_csv(f[:5]) + "\ufeff" + format_csv(f[5:]),
    "index column": lambda f: f.to_csv(),
    "cell with a line break": lambda f: format_csv(f.assign(remark='a, "b"\nc')),
    "final blanks left out": lambda f: format_csv(f).replace("accepted", "accepted,remark"),
    "total row": lambda f: format_csv(f) + f"Total,,{f['größe'].sum()},,\n",
    "total without a label": lambda f: (
        format_csv(f) + f",,{f['größe'].sum()},{f['net income'].sum()},\n"
    ),
    "notes": lambda f: format_csv(f) + "\nCollected in May\nby the office\n",
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_file_variation_encodes_like_the_frame(name, frame, assert_matches_frame):
    assert_matches_frame(VARIATIONS[name](frame))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("a,b,c\n", "no rows under the header"),
        ("a,b,c\n1,2,3\n4,5", "row 3: it has 2 cells.*cut off"),
        ("a,b,c\n1,2\n4,5,6\n", "row 2: it has 2 cells, and the header 3"),
        ("a,b,c\n1,2,3\n4,5,5,6\n", "row 3: it has 4 cells.*quotation marks"),
        ('a,b,c\n1,2,"x\n4,5,6\n', "row 2: a quotation mark is left open"),
        ('a,b,c\n1,2,"\n4,5,"\n7,8,9\n', "row 2: a quotation mark is left open"),
        ('a,b,c\n1,2,3\n4,5,"cut', "row 3: a quotation mark is left open"),
        ("a,b,a\n1,2,3\n", "2 columns are called 'a'"),
        ("PK\0\0", "not a text file"),
    ],
)
def test_malformed_file_is_rejected(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read_table(tmp_path / "t.csv", "a", "b")


def test_skipped_rows_are_listed_in_notes(tmp_path):
    (tmp_path / "t.csv").write_text("Title\na,b\n1,x\n\n,\na,b\n2,y\n\nFrom the office\n")
    table = read_table(tmp_path / "t.csv", "a")
    assert table["a"].to_dict() == {3: 1, 7: 2}
    assert sorted(table.notes) == [
        "Skipped row 1, above the header.",
        "Skipped row 6, as a repeated header.",
        "Skipped row 9, as a note under the table.",
        "Skipped rows 4, 5, as empty.",
    ]


@pytest.mark.parametrize("text", ["a,b\n0,0\n1,1\n2,2\n3,3\n", "a,b\nx,0\nx,1\nx,2\n\n,3\n"])
def test_last_data_row_is_not_skipped(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    assert read_table(tmp_path / "t.csv", "a", "b").get_numbers("b").tolist() == [0, 1, 2, 3]


def test_row_limit_is_enforced(tmp_path, monkeypatch):
    monkeypatch.setattr("hibermimo.readers.sheet.MAX_ROW_COUNT", 3)
    (tmp_path / "t.csv").write_text("a,b\n" + "1,2\n" * 4)
    with pytest.raises(InputError, match="more than 3 rows"):
        read_table(tmp_path / "t.csv", "a")


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(
        st.tuples(st.floats(-1e12, 1e12), st.text("aZé07 ,;\t|\"'\n#NA", max_size=8)),
        min_size=1,
        max_size=6,
    ),
    delimiter=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title_row_count=st.integers(0, 2),
)
@example(rows=[(0.0, "\t\n\t")], delimiter="\t", decimal=".", encoding="utf-8", title_row_count=0)
def test_written_values_round_trip(
    tmp_path_factory, rows, delimiter, decimal, encoding, title_row_count
):
    frame = pd.DataFrame([*rows, (0.5, "end")], columns=["x", "text"]).assign(kind="row")
    path = tmp_path_factory.getbasetemp() / "written.csv"
    text = "A title\n" * title_row_count + format_csv(frame, sep=delimiter, decimal=decimal)
    path.write_bytes(text.encode(encoding))
    records = (
        format_csv(frame.iloc[[index]], sep=delimiter, decimal=decimal).splitlines()[1:]
        for index in range(len(frame))
    )
    # A quoted line break is ambiguous if each of the record's lines could be a row by itself.
    if any(lines[1:] and all(line.count(delimiter) == 2 for line in lines) for lines in records):
        with pytest.raises(InputError, match="a quotation mark is left open"):
            read_sheet(path, ReadRequest(["x", "text"]))
        return
    written = read_sheet(path, ReadRequest(["x", "text"]))["text"]
    assert list(map(normalise_text, written)) == list(map(normalise_text, frame.text))
    table = read_table(path, "x", decimal=decimal)
    assert table.get_numbers("x").tolist() == frame.x.tolist()
    assert table.cells.index[0] == title_row_count + 2


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["a", "b", "1", "2.5", ",", ";", '"', "\n", "\r", " ", "Total"])))
def test_any_text_is_a_table_or_an_input_error(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("".join(pieces))
    try:
        table = read_table(path, "a", "b")
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert set(table.cells.dtypes.astype(str)) <= {"float64", "category"} and len(table)


def test_short_utf8_file_is_not_decoded_as_cp1252(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n007;€5\nMüller;café\n", "utf-8")
    assert read_table(tmp_path / "t.csv", "a", kind="id")["a"].tolist() == ["007", "Müller"]


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1250", "Płock"), ("mac-roman", "Köln"), ("cp1252", "Maceió")]
)
def test_encoding_is_required_only_for_used_columns(tmp_path, encoding, name):
    path = tmp_path / "t.csv"
    path.write_text(f"x,town,größe\n1,Rome,1\n2,{name},2\n", encoding)
    assert read_table(path, "x").get_numbers("x").tolist() == [1, 2]
    with pytest.raises(InputError, match=r"row 3, column 'town'.*data\.encoding"):
        read_table(path, "town")
    with pytest.raises(InputError, match=r"no column 'größe'.*data\.encoding"):
        read_sheet(path, ReadRequest(["größe"])).require_columns(["größe"])
    assert read_table(path, "town", "größe", encoding=encoding)["town"].tolist() == ["Rome", name]


def test_unused_columns_are_not_kept_in_memory(tmp_path):
    header = ",".join(f"c{index}" for index in range(300))
    (path := tmp_path / "t.csv").write_text(f"{header}\n" + ("0.1234," * 299 + "#REF!\n") * 1000)
    tracemalloc.start()
    table = read_table(path, "c1", "c7")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.cells.shape == (1000, 2) and peak < path.stat().st_size
