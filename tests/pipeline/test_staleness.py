"""Snakemake reruns the jobs whose digests changed or whose files are damaged, and no others.

test_digests.py asserts which edits change which digests.
"""

import json
import os
import re

import pandas as pd
import pytest
from studies import parse_finished_jobs, read_results, replace_text, run_forked

from hibermimo.files import compute_file_digest


def list_model_jobs(model):
    """Return the jobs that follow from a model's fit."""
    return {f"{step} {model}" for step in ("fit", "diagnose", "answer")}


FROM_FITS = {*list_model_jobs("small"), *list_model_jobs("large"), "compare study"}
ENCODING = {"preprocess study", "encode small", "encode large"}
PROVENANCE = {"provenance study"}


def rerun_study(directory, *arguments):
    """Run the study without the paper, and return the jobs that ran."""
    return parse_finished_jobs(run_forked(directory, "--no-paper", *arguments).stderr)


def list_scheduled_jobs(directory):
    """Return the jobs that a dry run without the paper lists."""
    process = run_forked(directory, "--no-paper", "--", "--dry-run")
    logs = re.findall(r"log: \.\./logs/([a-z]+)-?(\S*)\.log", process.stdout + process.stderr)
    return {f"{step} {name or 'study'}" for step, name in logs}


def test_moving_or_touching_files_reruns_no_job(study_copy):
    for name in ("rows.csv", "study.yaml", "out/models/small/posterior.nc"):
        (study_copy / name).touch()
    expected = read_results(study_copy / "out")
    assert "Nothing to be done" in run_forked(study_copy, "--no-paper").stderr
    assert read_results(study_copy / "out") == expected


def test_a_cell_edited_under_an_older_time_refits_only_the_model_that_uses_it(study_copy):
    replace_text(study_copy / "rows.csv", ",a,", ",b,")
    os.utime(study_copy / "rows.csv", (0, 0))
    expected = {"preprocess study", "encode large", "answer small", "compare study"}
    expected |= list_model_jobs("large") | PROVENANCE
    assert list_scheduled_jobs(study_copy) == expected
    assert rerun_study(study_copy) == expected


def test_a_new_seed_is_detected_below_a_model_whose_columns_did_not_change(study_copy):
    replace_text(study_copy / "rows.csv", ",a,", ",b,")
    replace_text(study_copy / "study.yaml", "seed: 1", "seed: 2")
    expected = FROM_FITS | PROVENANCE | ENCODING - {"encode small"}
    assert list_scheduled_jobs(study_copy) == expected
    assert rerun_study(study_copy) == expected
    assert "Nothing to be done" in run_forked(study_copy, "--no-paper").stderr


def test_a_removed_model_leaves_the_comparison_and_keeps_its_directory(study_copy):
    assert "large" in (study_copy / "out/comparison.csv").read_text()
    replace_text(study_copy / "study.yaml", "  large: {predictors: x + job, method: ml}\n", "")
    assert not any(job.startswith("fit") for job in rerun_study(study_copy))
    assert list(pd.read_csv(study_copy / "out/comparison.csv")["model"]) == ["small"]
    assert (study_copy / "out/models/large/fit.json").exists()


def test_an_edited_result_is_backed_up_and_rebuilt(study_copy):
    expected = read_results(study_copy / "out")
    (study_copy / "out/comparison.csv").write_text("my notes")
    (study_copy / "out/mine.txt").write_text("mine")
    assert rerun_study(study_copy) == {"compare study"}
    expected |= {"comparison.edited-1.csv": b"my notes", "mine.txt": b"mine"}
    assert read_results(study_copy / "out") == expected


def test_a_dry_run_changes_no_file(study_copy):
    (study_copy / "out/comparison.csv").write_text("my notes")
    replace_text(study_copy / "study.yaml", "seed: 1", "seed: 2")

    def read_all_files():
        paths = [path for path in (study_copy / "out").rglob("*") if path.is_file()]
        return {
            path: path.read_bytes() for path in paths if not {"commands", "iocache"} & {*path.parts}
        }

    expected = read_all_files()
    assert list_scheduled_jobs(study_copy) == FROM_FITS | PROVENANCE
    assert read_all_files() == expected


def test_forcing_reruns_a_rule_and_its_dependents_to_the_same_bytes(study_copy):
    expected = read_results(study_copy / "out")
    jobs = rerun_study(study_copy, "--", "--forcerun", "diagnose", "compare")
    assert jobs == {"diagnose small", "diagnose large", "compare study"}
    assert rerun_study(study_copy, "--", "--forcerun", "preprocess") == ENCODING | FROM_FITS
    assert rerun_study(study_copy, "--", "--forceall") == ENCODING | FROM_FITS | PROVENANCE
    assert read_results(study_copy / "out") == expected


@pytest.mark.parametrize("length", [0, 20])
def test_an_edit_is_detected_despite_truncated_metadata(study_copy, length):
    work = study_copy / "out/.work"
    snakemake_records = list(work.glob(".snakemake/metadata/*"))
    assert snakemake_records
    for file in (work / "inspection.json", *snakemake_records):
        file.write_bytes(file.read_bytes()[:length])
    replace_text(study_copy / "study.yaml", "x + job", "job")
    output = run_forked(study_copy, "--no-paper").stderr
    assert {job for job in parse_finished_jobs(output) if job.startswith("fit")} == {"fit large"}
    terms = set(pd.read_csv(study_copy / "out/models/large/estimates.csv")["term"].dropna())
    assert terms == {"Intercept", "job[b]"}
    assert "Traceback" not in output


def test_a_truncated_record_and_truncated_results_are_rebuilt(study_copy):
    out = study_copy / "out"
    expected = read_results(out)
    for name in ("models/large/posterior.nc", ".work/encoded/large/design.npz"):
        (out / name).write_bytes((out / name).read_bytes()[:100])
    (out / ".work/written/compare/study.json").write_text("")
    output = run_forked(study_copy, "--no-paper").stderr
    assert "posterior.nc matches no recorded checksum" in output
    assert {job for job in parse_finished_jobs(output) if job.startswith("fit")} == {"fit large"}
    assert read_results(out).items() >= expected.items()


def test_bad_input_leaves_the_results_untouched(study_copy):
    expected = read_results(study_copy / "out")
    replace_text(study_copy / "rows.csv", "\n0,", "\n2,")
    message = run_forked(study_copy, status=2).stderr
    assert re.fullmatch(r"hibermimo: .*rows\.csv, row \d+, column 'y': .*\n", message)
    assert read_results(study_copy / "out") == expected


def test_provenance_names_the_inputs(finished_study):
    record = json.loads((finished_study / "out/provenance.json").read_text())
    assert record["data"]["rows"]["sha256"] == compute_file_digest(finished_study / "rows.csv")
    assert record["study"]["sha256"] == compute_file_digest(finished_study / "study.yaml")
    assert (record["seed"], record["versions"]["cmdstan"]) == (1, "2.39.0")
    assert set(record["code"]) == {"python", "stan", "workflow", "reports"}
