import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from hibermimo.errors import InputError
from hibermimo.study.json_schema import build_json_schema
from hibermimo.study.load import load_study

CONFIG = Path(__file__).parents[2] / "config"
STUDY = """\
data:
  rows: tables/rows.csv
  outcome: y
  event: yes
  categorical: {code: 007, job: null, flag: true}
authors: A. Name
models:
  link:
    predictors: 1
  mixed:
    predictors: [a + b]
    components: [1, 2]
    membership: {per: row}
    priors: {intercept: "normal(0, 2)"}
"""

SCHEMA_VIOLATIONS = [
    ("outcome: y", "outcom: y", "line 3: data.outcom: unknown key. Did you mean 'outcome'"),
    ("  outcome: y\n", "", "line 1: data.outcome: the key is required"),
    ("predictors: 1", "predictor: 1", "line 9: .*unknown key. Did you mean 'predictors'"),
    ("{per: row}", "{per: row, know: z}", "line 13: .*Did you mean 'known'"),
    ("[1, 2]", "[1, 21]", "line 12: .*less than or equal to 20"),
    ("[1, 2]", "two", "line 12: .*integer"),
    ('"normal(0, 2)"', "wide", "line 14: .*'wide' is not a prior"),
    ("{per: row}", "row", "line 13: .*must be a mapping"),
    ("{code: 007, job: null, flag: true}", "[job]", "line 5: .*must be a mapping"),
]


@pytest.fixture(scope="module")
def schema():
    return build_json_schema()


def load_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "survey.yaml").write_text(text, encoding)
    return load_study(tmp_path / "survey.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_scalars_are_not_coerced(tmp_path, encoding):
    study = load_text(tmp_path, STUDY.replace("Name", "Müller"), encoding)
    assert (study.title, study.authors, study.data.event) == ("survey", ("A. Müller",), "yes")
    assert study.data.categorical == {"code": "007", "job": None, "flag": "true"}
    assert study.data.rows == tmp_path / "tables" / "rows.csv"
    assert list(study.models) == ["link", "mixed-1", "mixed-2"]


def test_an_encoding_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match=r"survey.yaml, line 2: this is not UTF-8 text"):
        load_text(tmp_path, "seed: 1\ntitle: Łódź\n", "cp1250")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        *SCHEMA_VIOLATIONS,
        ("event: yes", "outcome: z", "line 4: the key 'outcome' appears twice. Remove"),
        ("mixed:", "link:", "line 10: the key 'link' appears twice"),
        ("mixed:", "../x:", "line .*cannot name a model's directory"),
        ("link:", "../x:", "line 8: .*'../x' cannot name a model's directory"),
        ("predictors: 1", "predictors: `a b`", "line 9: .*quotation marks"),
        ("  event", "\tevent", "line 4: .*indent with spaces"),
        ("event: yes", "event: !!python/name:os.getcwd", "line 4: could not determine"),
        ("event: yes", "[a]: b", "line 4: found unhashable key"),
        ("tables/rows.csv", '"a\\0b"', "path cannot be used"),
        (STUDY, "", "not a study file"),
        (STUDY, "[" * 600, "cannot be read|line 1"),
    ],
    ids=lambda value: value[:20],
)
def test_error_gives_the_line_and_the_remedy(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"survey.yaml.*({message})"):
        load_text(tmp_path, STUDY.replace(old, new))


def test_absent_file_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"none.yaml: No such file.*Check the path"):
        load_study(tmp_path / "none.yaml")


def test_json_schema_accepts_valid_and_rejects_invalid_yaml(schema):
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    validator.validate(yaml.safe_load(STUDY))
    for old, new, _ in SCHEMA_VIOLATIONS:
        assert not validator.is_valid(yaml.safe_load(STUDY.replace(old, new))), new


def test_shipped_schema_is_current_and_accepts_the_shipped_studies(schema):
    assert json.loads((CONFIG / "study.schema.json").read_text()) == schema, (
        "config/README.md says how to regenerate it"
    )
    paths = list(CONFIG.rglob("*.yaml"))
    assert len(paths) > 1
    for path in paths:
        jsonschema.Draft202012Validator(schema).validate(yaml.safe_load(path.read_text()))


def test_reference_names_every_key_and_its_example_loads(tmp_path, schema):
    reference = (CONFIG / "README.md").read_text()
    sections = [schema, *schema["$defs"].values()]
    keys = {key for section in sections for key in section.get("properties", {})}
    assert {"seed", "outcome", "adapt_delta"} <= keys
    assert not [key for key in keys if not re.search(rf"[`.]{key}`", reference)]
    example = re.search(r"```yaml\n(.*?)```", reference, re.S)[1]
    assert list(load_text(tmp_path, example).models) == ["logistic", "hibermimo"]
