"""Plain `snakemake` in a checkout, as `make paper` calls it."""

import re
import shutil
import subprocess
import sys
from functools import partial

import pandas as pd
import pytest
from studies import (
    LIKELIHOOD_STUDY,
    STUDY,
    call_in_fork,
    read_results,
    replace_text,
    run_jobs,
    run_snakemake,
    write_checkout,
)

import hibermimo
from hibermimo.cli.main import main
from hibermimo.files import ASSETS_DIRECTORY
from hibermimo.pipeline.plan import build_plan
from hibermimo.pipeline.run import StudyRun

WITH_NOTEBOOKS = ("--config", "run_notebooks=true")
WITHOUT_PAPER = ("--config", "paper=false")
NON_MIXING_STUDY = """\
data: {rows: rows.csv, outcome: y}
models:
  short:
    predictors: x + job
    method: hmc
    sampler: {chains: 2, draws: 100, adapt_delta: 0.999, integration_time: 0.001}
  sound: {predictors: x}
"""


def parse_edges(mermaid):
    """Return the pairs of rule names that a Mermaid graph from Snakemake connects."""
    names = dict(re.findall(r"(id\d+)\[(\w+)", mermaid))
    return {(names[a], names[b]) for a, b in re.findall(r"(id\d+) --> (id\d+)", mermaid)}


def run_command(checkout, status=0):
    """Run `hibermimo run --no-paper` into the directory that `snakemake` also writes to."""
    process = call_in_fork(partial(main, ["run", "config/study.yaml", "--no-paper"]), checkout)
    assert process.returncode == status, process.stderr
    return process.stdout + process.stderr


@pytest.fixture
def paper_copy(paper_checkout, tmp_path):
    return shutil.copytree(paper_checkout, tmp_path / "with a space")


def test_the_default_target_needs_every_job_of_the_plan(tmp_path):
    text = STUDY + (
        "  classes: {predictors: 1, components: [1, 2], membership: {per: group}, method: ml}\n"
        "compare: {folds: 2, baselines: random_forest, bootstrap: 19}\n"
        "questions: {effect: {model: bayes, predictor: x}}\n"
        "profiles: {classes-2: w}\n"
    )
    output = run_snakemake(write_checkout(tmp_path, text), "--dry-run")
    assert not (tmp_path / "results").exists()
    logs = re.findall(r"log: results/study/logs/([a-z]+)-?(\S*)\.log", output)
    plan = build_plan(StudyRun(tmp_path / "config/study.yaml", tmp_path / "results/study"))
    assert {(step, name or "study") for step, name in logs} == set(plan.specs)
    assert "results/study/paper.pdf" in output and "results/study/supplement.pdf" in output


def test_snakemakes_listings_work_after_a_run(paper_copy):
    for name in ("data/rows.csv", "config/study.yaml", "config/introduction.md"):
        (paper_copy / name).touch()
    assert "Nothing to be done" in run_snakemake(paper_copy, *WITH_NOTEBOOKS)
    edges = parse_edges(run_snakemake(paper_copy, "--dag", "mermaid-js"))
    assert {("preprocess", "encode"), ("encode", "fit"), ("fit", "compare")} <= edges
    summary = run_snakemake(paper_copy, "--summary")
    assert re.search(
        r"results/study/models/only/estimates.csv\t.*\tfit\t.*\tok\tno update", summary
    )
    assert "good condition" in run_snakemake(paper_copy, "--lint")
    assert "Missing metadata" not in run_snakemake(paper_copy, "--report", "report.html")
    assert "paper.pdf" in (paper_copy / "report.html").read_text()


def test_edited_text_reruns_only_the_paper(paper_copy):
    replace_text(paper_copy / "config/introduction.md", "An opening", "A new opening")
    output = run_snakemake(paper_copy, "--dry-run", *WITH_NOTEBOOKS)
    assert set(re.findall(r"log: results/study/logs/(\S+)\.log", output)) == {"provenance", "paper"}


def test_an_outdated_paper_and_a_removed_models_section_are_deleted(paper_copy):
    results = paper_copy / "results/study"

    def list_paper_files():
        prefixes = ("paper", "supplement", "tables", "figures")
        return [name for name in read_results(results) if name.startswith(prefixes)]

    section = results / ".work/sections/model-only"
    assert any("only" in name for name in list_paper_files()) and any(section.rglob("*.*"))
    replace_text(paper_copy / "config/study.yaml", "only: {", "renamed: {")
    assert "fit renamed: done" in run_command(paper_copy)
    assert not list_paper_files() and not any(section.rglob("*.*"))


def test_outputs_of_the_other_command_are_neither_rebuilt_nor_left_stale(tmp_path):
    study_file = write_checkout(tmp_path, LIKELIHOOD_STUDY) / "config/study.yaml"
    estimates = tmp_path / "results/study/models/large/estimates.csv"
    run_snakemake(tmp_path, *WITHOUT_PAPER)
    expected = estimates.read_bytes()
    assert "Nothing to be done" in run_command(tmp_path)
    replace_text(study_file, "x + job", "job")
    assert "fit large: done" in run_command(tmp_path) and estimates.read_bytes() != expected
    replace_text(study_file, "predictors: job", "predictors: x + job")
    run_snakemake(tmp_path, *WITHOUT_PAPER)
    assert estimates.read_bytes() == expected


def test_a_fit_that_never_mixes_is_unranked_and_gives_status_3_even_when_idle(tmp_path):
    results = write_checkout(tmp_path, NON_MIXING_STUDY) / "results/study"
    run_jobs(tmp_path / "config/study.yaml", results, skip=("compare", "notebook", "paper"))
    assert len(hibermimo.load(results / "models/short").record.attempts) == 3
    for run_study in (
        partial(run_command, tmp_path, status=3),
        partial(run_snakemake, tmp_path, *WITHOUT_PAPER, status=3),
    ):
        (results / "comparison.csv").unlink(missing_ok=True)
        for _ in ("running compare", "idle"):
            assert "short: failed" in run_study()
    assert "results/study/paper.pdf" in run_snakemake(tmp_path, "--dry-run")
    table = pd.read_csv(results / "comparison.csv").set_index("model")
    assert table["verdict"].fillna("").to_dict() == {"sound": "best", "short": ""}


def test_bad_input_gets_a_message_and_no_traceback(tmp_path):
    write_checkout(tmp_path, STUDY.replace("outcome: y", "outcome: yy"))
    command = [sys.executable, "-m", "snakemake", "--cores=2", "--dry-run"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 2 and "there is no column 'yy'" in process.stderr
    assert "Traceback" not in process.stdout + process.stderr


def test_the_readmes_graph_is_the_workflows(tmp_path):
    write_checkout(tmp_path, STUDY + "compare: {folds: 2, baselines: random_forest}\n")
    graph = run_snakemake(tmp_path, "results/study/paper.pdf", "--rulegraph", "mermaid-js")
    workflow_edges, readme = parse_edges(graph), (ASSETS_DIRECTORY / "README.md").read_text()
    readme_edges = set(re.findall(r"^ +(\w+) --> (\w+)$", readme, re.M))
    assert readme_edges and readme_edges <= workflow_edges
    # The README omits an edge that a longer path implies.
    closure = set(readme_edges)
    for _ in readme_edges:
        closure |= {(a, d) for a, b in closure for c, d in readme_edges if b == c}
    assert workflow_edges <= closure
