"""The paper's text, tables and figures name no small group. The data are simulated."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml
from studies import run_jobs

import hibermimo
from hibermimo.fitting.record import read_record
from hibermimo.fitting.warnings import FitWarning, WarningCode
from hibermimo.paper import Article, ModelPages
from hibermimo.results_layout import ResultsLayout

SIZES = {"Adeyemi": 20, "Brandt": 49, "Castro": 30, "Northfield": 50, "Southgate": 90}
MODELS = {
    "random": {"predictors": "x", "varying": "intercept", "method": "ml"},
    "fixed": {"predictors": "x + clinic", "method": "ml"},
}


@pytest.fixture(scope="module")
def clinics(tmp_path_factory):
    """The study and its results. Each fit has a warning that names a small group's parameter."""
    directory, rng = tmp_path_factory.mktemp("clinics"), np.random.default_rng(1)
    frame = pd.DataFrame({"clinic": np.repeat(list(SIZES), list(SIZES.values()))})
    frame["x"] = rng.normal(size=len(frame))
    odds = np.exp(frame.x + frame.clinic.map(dict(zip(SIZES, [-1, 1, 0, 1.5, -1], strict=True))))
    frame["y"] = rng.binomial(1, odds / (1 + odds))
    frame.to_csv(directory / "rows.csv", index=False)
    keys = {"data": {"rows": "rows.csv", "outcome": "y", "group": "clinic"}, "models": MODELS}
    (directory / "study.yaml").write_text(yaml.safe_dump(keys))
    layout = ResultsLayout(directory / "out")
    study = run_jobs(directory / "study.yaml", layout.root).study
    for name in MODELS:
        (parameter,) = (
            hibermimo.load(layout.get_model_directory(name))
            .estimates.filter(like="Castro", axis=0)
            .index
        )
        warning = FitWarning(
            code=WarningCode.HIGH_RHAT,
            severity="caution",
            parameter=parameter,
            value=1.2,
            threshold=1.01,
        )
        record = read_record(layout.get_model_directory(name)).model_copy(
            update={"warnings": [warning]}
        )
        (layout.get_model_directory(name) / "fit.json").write_text(record.model_dump_json())
    return study, layout


def read_text_files(directory):
    """Return the content of each SVG, CSV and JSON file under `directory`, by its name."""
    files = (file for file in directory.rglob("*") if file.suffix in (".svg", ".csv", ".json"))
    return {file.name: file.read_text() for file in files}


def find_group_names(files):
    return {name for name in SIZES if any(name in text for text in files.values())}


@pytest.mark.parametrize(("model", "figure"), [("random", "groups"), ("fixed", "curves")])
def test_a_models_pages_number_the_small_groups(clinics, tmp_path, model, figure):
    study, layout = clinics
    pages = ModelPages(model, dict(study), layout.root, tmp_path)
    for write in (pages.equations, pages.convergence, pages.estimates, pages.effects, pages.checks):
        write()
    pages.save()
    files = read_text_files(tmp_path)
    assert find_group_names(files) == {"Northfield", "Southgate"}
    assert all(name in files[f"{model}-{figure}.svg"] for name in ("Southgate", "Small group 3"))
    assert re.search(r"R-hat is 1.200 for \S+Small group 2", pages.problems[0].replace("\\", ""))


def test_the_article_numbers_the_small_groups_by_size(clinics, tmp_path):
    study, layout = clinics
    article = Article(dict(study), layout.root, tmp_path)
    for write in (article.data, article.estimates, article.abstract, article.save):
        write()
    assert find_group_names(read_text_files(tmp_path)) == {"Northfield", "Southgate"}
    levels = pd.read_csv(tmp_path / "tables" / "sample.csv").query("variable == 'clinic'")
    assert levels["rows"].tolist() == [50, 90, 49, 30, 20]
    assert levels["level"].tolist()[2:] == ["Small group 1", "Small group 2", "Small group 3"]


def test_name_groups_keeps_every_name(clinics, tmp_path):
    study, layout = clinics
    keys = dict(study) | {"data": study.data.model_copy(update={"name_groups": True})}
    ModelPages("random", keys, layout.root, tmp_path).estimates()
    assert all(name in read_text_files(tmp_path)["random-groups.svg"] for name in SIZES)
