"""`hibermimo init`: draft a study file from a table."""

import shlex
from argparse import Namespace

from hibermimo.data.study_draft import draft_study
from hibermimo.errors import InputError
from hibermimo.files import write_json, write_text
from hibermimo.pipeline.exit_status import EXIT_SUCCESS
from hibermimo.study.json_schema import build_json_schema


def run_command(options: Namespace) -> int:
    """Write the study file and its JSON schema, and print what was inferred from the table."""
    study_file = options.out
    if study_file.exists():
        raise InputError(f"{study_file} exists already. Name another file with --out.")
    text, notes = draft_study(
        options.table, options.outcome, options.group, study_file, options.event
    )
    write_text(study_file, text)
    if not (schema_file := study_file.with_name("study.schema.json")).exists():
        write_json(schema_file, build_json_schema())
    print(*notes, sep="\n")
    print(f"Wrote {study_file}. Read it, then: hibermimo run {shlex.quote(str(study_file))}")
    return EXIT_SUCCESS
