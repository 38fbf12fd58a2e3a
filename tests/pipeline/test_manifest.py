"""The records of written files, and failures while a job's outputs are moved into place."""

import hashlib
import json
import os
from itertools import count

import pytest
from studies import read_results

from hibermimo.errors import InputError
from hibermimo.pipeline.manifest import OutputManifest
from hibermimo.pipeline.spec import JobKey
from hibermimo.results_layout import ResultsLayout

JOB = JobKey("fold", "m.1")
OLD_FILES = {"a.csv": b"old a", "tables/b.csv": b"old b", "tables/dropped.csv": b"old c"}
NEW_FILES = {"a.csv": b"new a", "tables/b.csv": b"new b", "figures/added.svg": b"new d"}


def write_outputs(directory, files, job_digest):
    """Run JOB as a job that writes `files`."""
    with OutputManifest(ResultsLayout(directory)).stage_outputs(JOB, job_digest) as staging:
        for name, content in files.items():
            (staging.root / name).parent.mkdir(exist_ok=True)
            (staging.root / name).write_bytes(content)


def test_records_keep_the_format_of_release_0_2(tmp_path):
    record = {"comparison.csv": hashlib.sha256(b"old").hexdigest(), "(job)": "0123456789"}
    record_path = tmp_path / ".work/written/fold/m.1.json"
    record_path.parent.mkdir(parents=True)
    record_path.write_text(json.dumps(record))
    (tmp_path / "comparison.csv").write_bytes(b"old")

    manifest = OutputManifest(ResultsLayout(tmp_path))
    manifest.check_directory_is_usable()
    assert manifest.list_jobs() == [JOB] and manifest.read_job_digest(JOB) == "0123456789"
    write_outputs(tmp_path, {"comparison.csv": b"new"}, "abc")
    assert read_results(tmp_path) == {"comparison.csv": b"new"}
    expected = {"comparison.csv": hashlib.sha256(b"new").hexdigest(), "(job)": "abc"}
    assert json.loads(record_path.read_text()) == expected


def test_a_file_as_the_output_directory_is_rejected(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match="out is a file"):
        OutputManifest(ResultsLayout(tmp_path / "out")).check_directory_is_usable()


def test_edited_and_unrecorded_files_are_backed_up_under_unused_names(tmp_path):
    write_outputs(tmp_path, OLD_FILES, "old")
    (tmp_path / "figures").mkdir()
    for name in ("a.csv", "a.edited-1.csv", "figures/added.svg"):
        (tmp_path / name).write_text(name)
    write_outputs(tmp_path, NEW_FILES, "new")
    assert read_results(tmp_path) == NEW_FILES | {
        "a.edited-1.csv": b"a.edited-1.csv",
        "a.edited-2.csv": b"a.csv",
        "figures/added.edited-1.svg": b"figures/added.svg",
    }


def test_a_job_that_raises_leaves_the_previous_outputs(tmp_path):
    write_outputs(tmp_path, OLD_FILES, "old")
    manifest = OutputManifest(ResultsLayout(tmp_path))
    with pytest.raises(ZeroDivisionError), manifest.stage_outputs(JOB, "new") as staging:
        (staging.root / "a.csv").write_text("partial")
        raise ZeroDivisionError
    assert read_results(tmp_path) == OLD_FILES and manifest.read_job_digest(JOB) == "old"


def interrupt_file_operation(patch, operation_index):
    """Raise KeyboardInterrupt from the rename or deletion with this index, counting from 0."""
    indices = count()

    def wrap_operation(operation):
        def call_or_interrupt(*arguments, **options):
            if next(indices) == operation_index:
                raise KeyboardInterrupt
            return operation(*arguments, **options)

        return call_or_interrupt

    for name in ("rename", "replace", "unlink"):
        patch.setattr(os, name, wrap_operation(getattr(os, name)))


def test_an_interrupt_at_any_file_operation_is_detected_and_recovered_from(tmp_path):
    for operation_index in count():
        directory = tmp_path / str(operation_index)
        write_outputs(directory, OLD_FILES, "old")
        try:
            with pytest.MonkeyPatch.context() as patch:
                interrupt_file_operation(patch, operation_index)
                write_outputs(directory, NEW_FILES, "new")
            break
        except KeyboardInterrupt:
            pass
        manifest = OutputManifest(ResultsLayout(directory))
        expected = {"old": OLD_FILES, "new": NEW_FILES, None: {}}[manifest.read_job_digest(JOB)]
        remaining = read_results(directory)
        assert remaining.items() <= expected.items()
        assert manifest.has_intact_outputs(JOB) == (remaining == expected)
        write_outputs(directory, NEW_FILES, "new")
        assert read_results(directory) == NEW_FILES
    assert operation_index > len(OLD_FILES) + len(NEW_FILES)
