import cProfile

import numpy as np
import pandas as pd
import pytest

from hibermimo.data.prepare import read_dataset
from hibermimo.data.study_draft import draft_study
from hibermimo.errors import InputError
from hibermimo.model.build import build_model
from hibermimo.study.formula import list_predictor_columns
from hibermimo.study.load import load_study


@pytest.fixture
def survey():
    rng, row_count = np.random.default_rng(1), 200
    school = np.arange(row_count) % 10
    return pd.DataFrame(
        {
            "passed": rng.choice(["Yes", "No"], row_count),
            "school": school,
            "age": rng.integers(10, 19, row_count),
            "score": rng.normal(size=row_count).round(2),
            "job": rng.choice(["farmer", "trader"], row_count),
            "area code": rng.choice([11, 12, 31], row_count),
            "funding": school * 1.5 + 2,
        }
    )


def draft_and_load(tmp_path, frame, outcome="passed", group="school", event=None, **options):
    """Draft a study in another directory than the table's, and load it and build its models.

    Return the study and the guesses, one on each line.
    """
    table, destination = tmp_path / "my: table.csv", tmp_path / "studies" / "study.yaml"
    frame.to_csv(table, index=False, **options)
    text, guesses = draft_study(table, outcome, group, destination, event)
    assert text.startswith("# yaml-language-server: $schema=study.schema.json\n")
    assert '"../my: table.csv"' in text and not destination.parent.exists()
    destination.parent.mkdir()
    destination.write_text(text)
    study = load_study(destination)
    for name, spec in study.models.items():
        build_model(name, spec, read_dataset(study), study.data)
    return study, "\n".join(guesses)


def test_selects_predictors_and_reports_exclusions(tmp_path, survey):
    unsuitable = {
        "number": (survey.index + 1000, "numbers the rows"),
        "name": ([f"Pupil {i}" for i in survey.index], "like an identifier"),
        "comment": ("a remark that goes on for longer than any label would", "free text"),
        "born": (pd.date_range("2010-01-01", periods=200), "dates"),
        "wave": (1, "constant"),
        "rare": (survey.score.where(survey.index < 50), "mostly missing"),
        "result": (survey.passed == "Yes", "repeats the outcome"),
        "school name": ("School " + survey.school.astype(str), "describes the groups"),
        "height": (["tall", *survey.score[1:]], "row 2, column 'height': 'tall' is not a number"),
        "familyID": (survey.index // 20, "like an identifier"),
        "home": (survey.index // 4, "numbers groups of rows"),
        "sample_weight": (survey.age / 7, "like a weight"),
        "v005": (survey.age / survey.age.mean(), "like a sampling weight"),
        "Freq": (survey.age - 9, "like a frequency"),
        "a`b": (survey.age, "name that a formula cannot contain"),
    }
    frame = survey.assign(**{name: values for name, (values, _) in unsuitable.items()})
    study, guesses = draft_and_load(tmp_path, frame, sep=";", decimal=",")
    assert study.models["logistic"].predictors == ("age + score + job + `area code` + funding",)
    assert study.models["multilevel"].predictors == ("age + score + job + `area code`",)
    assert study.models["multilevel"].group_predictors == "funding"
    data = study.data
    assert (data.event, data.missing, data.categorical) == ("Yes", "refuse", {"area code": None})
    for name, (_, reason) in unsuitable.items():
        assert any(f"Left out {name!r}" in line and reason in line for line in guesses.split("\n"))


def test_suggestive_name_alone_does_not_exclude_a_column(tmp_path, survey):
    names = {"age": "wealth index", "score": "weight change", "job": "frequency"}
    study, _ = draft_and_load(tmp_path, survey.rename(columns=names))
    assert set(names.values()) <= set(list_predictor_columns(study.models["logistic"]))


def test_any_name_is_quoted(tmp_path, survey):
    names = ['a: "b" #c', "{{< env HOME >}}", "x^2 | ~y", "class", "log", "1st", "é\\n'", "C(x)"]
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({name: rng.normal(size=200) for name in names})
    study, _ = draft_and_load(tmp_path, frame.assign(**{"no: #1": survey.passed}), "no: #1", None)
    assert list(study.models) == ["logistic"]
    assert list_predictor_columns(study.models["logistic"]) == names


def test_incomplete_rows_are_dropped_and_the_rarer_value_is_the_event(tmp_path, survey):
    survey["passed"] = np.resize(["stayed", "left", "stayed", None], 200)
    survey.loc[:1, "score"] = np.nan
    study, guesses = draft_and_load(tmp_path, survey, na_rep="NA")
    assert (study.data.event, study.data.missing) == ("left", "drop")
    assert "as the rarer in the rows" in guesses and "52 of 200 rows" in guesses


def test_given_event_and_no_predictors(tmp_path, survey):
    study, _ = draft_and_load(tmp_path, survey[["passed"]], group=None, event="no")
    assert (study.data.event, study.models["logistic"].predictors) == ("no", ("1",))


@pytest.mark.parametrize(
    ("outcome", "event", "message"),
    [("pased", None, "Did you mean 'passed'"), ("age", None, "third value"), ("job", "x", "never")],
)
def test_invalid_outcome_is_rejected(tmp_path, survey, outcome, event, message):
    with pytest.raises(InputError, match=message):
        draft_and_load(tmp_path, survey, outcome, event=event)


def test_missing_value_codes_and_the_encoding_are_reported(tmp_path, survey):
    survey.loc[:4, "age"] = -99
    study, guesses = draft_and_load(
        tmp_path, survey.replace("trader", "épicier"), encoding="cp1252"
    )
    assert study.data.encoding == "cp1252" and "data.encoding" in guesses
    assert "'-99' in 5 row(s) may be a code" in guesses


def test_work_is_linear_in_the_column_count(tmp_path):
    def count_calls(column_count):
        values = np.resize(["red", "blue", "NA"], 200)
        frame = pd.DataFrame({f"c{index}": values for index in range(column_count)})
        frame.assign(y=[0, 1] * 100).to_csv(tmp_path / "t.csv", index=False)
        with cProfile.Profile() as profile:
            draft_study(tmp_path / "t.csv", "y", None, tmp_path / "study.yaml")
        return sum(entry.callcount for entry in profile.getstats())

    count_calls(1)  # fills the import and regular expression caches
    small, medium, large = map(count_calls, (2, 8, 14))
    assert medium > small and large - medium < 1.02 * (medium - small)


def test_contingency_table_counts_are_excluded(tmp_path):
    cells = pd.MultiIndex.from_product([list("pqr"), ["u", "v"], ["No", "Yes"]])
    frame = cells.to_frame(index=False, name=["a", "b", "passed"])
    frame["Anzahl"] = [3, 50, 12, 7, 90, 33, 2, 0, 14, 71, 25, 8]
    study, guesses = draft_and_load(tmp_path, frame, group=None)
    assert study.models["logistic"].predictors == ("a + b",)
    assert "Left out 'Anzahl': it looks like a frequency" in guesses
