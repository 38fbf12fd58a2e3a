"""Edit one input, and assert exactly which jobs' digests change. No job runs."""

import inspect
import os
import pkgutil
import shutil
from pathlib import Path

import pandas as pd
import pytest
from studies import STUDY, replace_text, write_study

from hibermimo import sources
from hibermimo.answers.registry import ANSWER_TABLES
from hibermimo.engines.stan import compilation
from hibermimo.files import ASSETS_DIRECTORY, PACKAGE_DIRECTORY
from hibermimo.pipeline import step_table as steps
from hibermimo.pipeline.plan import build_plan
from hibermimo.pipeline.run import StudyRun


def list_model_jobs(model):
    """Return the jobs of one of STUDY's models that follow from its fit."""
    step_names = ("fit", "diagnose", "answer", *(["score"] if model != "quick" else []))
    return {f"{step} {model}" for step in step_names} | {f"notebook model-{model}"}


PAPER = {"provenance study", "paper study"}
SUMMARIES = {"compare study", "notebook overview", "notebook article"}
FROM_FITS = list_model_jobs("bayes") | list_model_jobs("quick") | SUMMARIES | PAPER
ENCODING = {"preprocess study", "encode bayes", "encode quick"}
NOTEBOOKS = {job for job in FROM_FITS if job.startswith("notebook")}

# A study with a job of every step.
FULL_STUDY = """\
data: {rows: rows.csv, outcome: y, group: g, glossary: {n: trials, w: wealth}}
models:
  bayes: {predictors: x}
  classes: {predictors: "1", components: [1, 2], membership: {per: group}, method: ml}
compare: {folds: 2, baselines: random_forest, bootstrap: 19}
questions: {effect: {model: bayes, predictor: x}}
profiles: {classes-2: w}
"""
EXPENSIVE_STEPS = {"preprocess", "encode", "fit", "fold", "bootstrap", "baseline", "score"}


def compute_digests(directory):
    """Return the digest of each of the study's jobs, by a name such as `fit bayes`."""
    plan = build_plan(StudyRun(directory / "study.yaml", directory / "out"))
    return {str(key): spec.digest for key, spec in plan.specs.items()}


def find_stale_jobs(directory, previous_digests):
    """Return the jobs that are new, or whose digest differs from `previous_digests`."""
    return {job for job, _ in compute_digests(directory).items() - previous_digests.items()}


def get_step_names(jobs):
    return {job.split()[0] for job in jobs}


@pytest.fixture
def study(tmp_path):
    (tmp_path / "a.md").write_text("An opening.\n")
    return write_study(tmp_path, STUDY + "text: {introduction: a.md}\n")


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("study.yaml", "A simulated", "Another simulated", PAPER),
        ("a.md", "An opening", "A new opening", PAPER),
        ("study.yaml", "text: {", "text: {nouns: {row: pupil}, ", NOTEBOOKS | PAPER),
        ("study.yaml", "seed: 1", "seed: 2", FROM_FITS),
        (
            "study.yaml",
            "varying: intercept",
            "varying: intercept\n    priors: {sigma: half_normal(1)}",
            {"encode bayes"} | list_model_jobs("bayes") | SUMMARIES | PAPER,
        ),
        (
            "study.yaml",
            "models:",
            "models:\n  added: {predictors: w}",
            # The study uses one more column, which the sections and answers describe.
            {"preprocess study", "encode added", "answer bayes", "answer quick"}
            | list_model_jobs("added")
            | NOTEBOOKS
            | SUMMARIES
            | PAPER,
        ),
        (
            "rows.csv",
            ",a,",
            ",b,",
            {"preprocess study", "encode quick", "answer bayes"}
            | list_model_jobs("quick")
            | NOTEBOOKS
            | SUMMARIES
            | PAPER,
        ),
    ],
    ids=["title", "text", "noun", "seed", "prior", "model", "cell of one model"],
)
def test_an_edited_input_changes_the_digests_that_depend_on_it(study, file, old, new, expected):
    digests = compute_digests(study)
    replace_text(study / file, old, new)
    assert find_stale_jobs(study, digests) == expected


def test_an_outcome_edited_under_an_older_time_changes_every_digest(study):
    digests = compute_digests(study)
    rows = pd.read_csv(study / "rows.csv")
    rows.loc[7, "y"] = 1 - rows.loc[7, "y"]
    rows.to_csv(study / "rows.csv", index=False)
    os.utime(study / "rows.csv", (0, 0))
    assert find_stale_jobs(study, digests) == FROM_FITS | ENCODING == set(digests)


def test_moving_a_study_changes_no_digest(study, tmp_path_factory):
    copy = shutil.copytree(study, tmp_path_factory.mktemp("moved") / "study")
    assert compute_digests(copy) == compute_digests(study)


RANKING = {"compare", "notebook", "provenance", "paper"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("folds: 2", "folds: 3", {"fold", "baseline", "classify"} | RANKING),
        ("bootstrap: 19", "bootstrap: 20", {"bootstrap"} | RANKING),
        (
            "predictor: x}",
            "predictor: x, by: kind}",
            {"question", "notebook", *RANKING - {"compare"}},
        ),
        ("n: trials, w: wealth", "w: wealth, n: trials", RANKING - {"compare"}),
    ],
    ids=["folds", "bootstrap", "question", "glossary order"],
)
def test_an_edited_setting_changes_the_steps_that_read_it(tmp_path, old, new, expected):
    digests = compute_digests(write_study(tmp_path, FULL_STUDY))
    replace_text(tmp_path / "study.yaml", old, new)
    assert get_step_names(find_stale_jobs(tmp_path, digests)) == expected


@pytest.mark.parametrize(
    ("key", "is_stale"), [("varying: intercept", True), ("link: probit", False)]
)
def test_baselines_get_each_rows_group_once_a_model_does(tmp_path, key, is_stale):
    text = """
    data: {rows: rows.csv, outcome: y, group: g}
    models: {m: {predictors: x, method: ml}}
    compare: {folds: 2, baselines: random_forest}
    """
    digests = compute_digests(write_study(tmp_path, text))
    replace_text(tmp_path / "study.yaml", "method: ml", f"method: ml, {key}")
    assert ("baseline random_forest.1" in find_stale_jobs(tmp_path, digests)) == is_stale


def clear_source_caches():
    for function in vars(sources).values():
        if hasattr(function, "cache_clear"):
            function.cache_clear()


@pytest.fixture
def edit_sources(tmp_path_factory, monkeypatch):
    """A function that appends a line to files in a copy of the package, which digests then read."""
    package = tmp_path_factory.mktemp("code") / "hibermimo"
    shutil.copytree(PACKAGE_DIRECTORY, package, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(sources, "PACKAGE_DIRECTORY", package)

    def append_line(pattern):
        files = list(package.glob(pattern))
        assert files
        for file in files:
            file.write_text(file.read_text() + "\n")
        clear_source_caches()

    clear_source_caches()
    yield append_line
    clear_source_caches()


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("comparison/table.py", SUMMARIES | NOTEBOOKS),
        ("fitting/relabel.py", FROM_FITS - PAPER),
        ("plots/style.py", NOTEBOOKS),
    ],
)
def test_an_edited_module_changes_the_jobs_that_import_it(study, edit_sources, file, expected):
    digests = compute_digests(study)
    edit_sources(file)
    assert find_stale_jobs(study, digests) == expected | {"paper study"}


def test_an_edited_stan_function_changes_only_sampled_fits(study, tmp_path_factory, monkeypatch):
    digests = compute_digests(study)
    stan = shutil.copytree(ASSETS_DIRECTORY / "stan", tmp_path_factory.mktemp("code") / "stan")
    file = stan / "functions" / "links.stan"
    file.write_text(file.read_text() + "\n")
    monkeypatch.setattr(compilation, "STAN_DIRECTORY", stan)
    assert find_stale_jobs(study, digests) == list_model_jobs("bayes") | SUMMARIES | {"paper study"}


@pytest.mark.parametrize("package", ["answers", "report", "api", "plots"])
def test_editing_every_module_of_a_later_package_refits_nothing(tmp_path, edit_sources, package):
    digests = compute_digests(write_study(tmp_path, FULL_STUDY))
    assert get_step_names(digests) >= EXPENSIVE_STEPS
    edit_sources(f"{package}/**/*.py")
    stale_steps = get_step_names(find_stale_jobs(tmp_path, digests))
    assert "notebook" in stale_steps
    assert not stale_steps & EXPENSIVE_STEPS


def list_covered_files(step):
    """Return the source files that the digests of the step's jobs cover."""
    return {file for module in step.modules for file in sources.list_source_files(module)}


@pytest.mark.parametrize("step", [steps.FIT, steps.FOLD], ids=["fit", "fold"])
def test_a_fits_digest_covers_every_module_of_every_engine(step):
    files = {
        file for file in (PACKAGE_DIRECTORY / "engines").rglob("*.py") if file.name != "__init__.py"
    }
    assert files
    assert files - list_covered_files(step) == set()


def test_the_answer_steps_digest_covers_the_function_of_every_table():
    names = [f"hibermimo.answers.{table.function}" for table in ANSWER_TABLES.values()]
    files = {Path(inspect.getfile(pkgutil.resolve_name(name))).resolve() for name in names}
    assert files
    assert files - list_covered_files(steps.ANSWER) == set()


@pytest.mark.parametrize("notebook", ["overview", "article", "model"])
def test_the_notebook_steps_digest_covers_what_a_notebook_imports(notebook):
    imported_files = set(
        sources.list_direct_imports(ASSETS_DIRECTORY / "reports" / f"{notebook}.py")
    )
    assert imported_files and imported_files <= list_covered_files(steps.NOTEBOOK)


@pytest.mark.parametrize(
    ("formula", "is_refitted"),
    [
        ("x+I(w**2)+(x|g)", False),
        ("x + I(w**3) + (1 + x | g)", True),
        ("x + I(w**2) + (x || g)", True),
    ],
)
def test_a_fit_follows_its_parsed_formula_and_not_its_spelling(tmp_path, formula, is_refitted):
    original = "x + I(w ** 2) + (1 + x | g)"
    data = "data: {rows: rows.csv, outcome: y, group: g}\n"
    write_study(tmp_path, f"{data}models:\n  m: {{predictors: '{original}', method: ml}}\n")
    digests = compute_digests(tmp_path)
    replace_text(tmp_path / "study.yaml", original, formula)
    assert ("fit m" in find_stale_jobs(tmp_path, digests)) == is_refitted
