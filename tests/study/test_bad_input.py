"""Invalid input makes `hibermimo run` exit with status 2 and one message, and change no file."""

import pytest
from simulation import simulate_mixture_table

from hibermimo.cli.main import main

STUDY = """\
data: {rows: rows.csv, groups: groups.csv, group: g, outcome: y}
models:
  m:
    predictors: x + job
    varying: intercept
    group_predictors: w
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HIBERMIMO_CACHE", str(tmp_path / "cache"))
    rows = (
        simulate_mixture_table(60, 4).assign(double=lambda rows: 2 * rows.x, same=5).astype(object)
    )
    return {"rows": rows.drop(columns="w"), "groups": rows[["g", "w"]][:4], "study": STUDY}


def write_files(files, directory):
    files["rows"].to_csv(directory / "rows.csv", index=False)
    files["groups"].to_csv(directory / "groups.csv", index=False)
    (directory / "study.yaml").write_text(files["study"])


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("rows", (5, "y"), 2, "rows.csv, row 7, column 'y': '2' is a third value"),
        ("rows", (slice(None), "y"), 1, "rows.csv, column 'y': every row is '1'"),
        ("rows", (5, "x"), "tall", "rows.csv, row 7, column 'x': 'tall' is not a number"),
        ("rows", (5, "x"), "inf", "rows.csv, row 7, column 'x': 'inf' is infinite"),
        ("rows", (5, "g"), "far", "rows.csv, row 7, column 'g': the group 'far' is not in"),
        ("groups", (3, "g"), "g000", "groups.csv, row 5, column 'g': 'g000' is listed twice"),
        ("study", "predictors: w", "predictors: double", "row 6 (and 55 more), column 'double'"),
        ("study", "varying", "predictors", "line 5: the key 'predictors' appears twice"),
        ("study", "  m:", "  ../x:", "'../x' cannot name a model's directory"),
        ("study", "job", "job\n    components: 21", "less than or equal to 20"),
        ("study", "job", "double\n    method: ml", "double"),
        ("study", "job", "same\n    method: mcem", "same"),
    ],
)
def test_invalid_input_is_rejected_before_any_output(
    files, tmp_path, capsys, file, old, new, message
):
    if file == "study":
        files[file] = STUDY.replace(old, new)
    else:
        files[file].loc[old] = new
    write_files(files, tmp_path)
    earlier = tmp_path / "results" / "study" / "models" / "m" / "estimates.csv"
    earlier.parent.mkdir(parents=True)
    earlier.write_text("earlier")
    assert main(["run", "study.yaml", "--no-paper"]) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert earlier.read_text() == "earlier"
    assert not list(tmp_path.glob("cache/**/*.stan"))


def test_check_lists_collinear_and_constant_columns(files, tmp_path, capsys):
    write_files(files | {"study": STUDY.replace("job", "job + double + same")}, tmp_path)
    assert main(["check", "study.yaml"]) == 0
    named = capsys.readouterr().out.partition("collinear or constant")[2].splitlines()[0]
    assert all(f",{term}]" in named for term in ("x", "double", "same")) and "job" not in named
