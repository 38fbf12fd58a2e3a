"""The `Extension` through which the bundled tables and the reproductions join a workflow."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from hibermimo.examples.registry import (
    EXAMPLES,
    find_example_directory,
    get_marker_path,
    needs_tables,
    write_example_tables,
)
from hibermimo.examples.reproductions import REPRODUCTIONS, list_study_batches
from hibermimo.pipeline import step_table as steps
from hibermimo.pipeline.provenance import serialize_data_settings
from hibermimo.pipeline.spec import Step, StepSpec, select_specs
from hibermimo.sources import compute_code_digest
from hibermimo.study.schema import Study

_CLAIMS = steps.RELATIVE_LAYOUT.tables / "claims.csv"
REPLICATES = Step(
    "replicates", "examples.steps", (steps.RELATIVE_LAYOUT.get_batch_path("{batch}"),)
)
REPRODUCE = Step("reproduce", "examples.steps", (_CLAIMS,), report_output=_CLAIMS)


def prepare_study(study: Study) -> Study:
    """Write the study's bundled tables if they are missing or outdated, and flag simulated ones."""
    directory = find_example_directory(study)
    if directory is None:
        return study
    if needs_tables(directory):
        write_example_tables(directory)
    if not EXAMPLES[directory.name].simulated:
        return study
    return study.model_copy(update={"data": study.data.model_copy(update={"simulated": True})})


def list_marker_files(study: Study) -> list[Path]:
    """Return the marker of the study's bundled tables, if it has any."""
    directory = find_example_directory(study)
    return [get_marker_path(directory)] if directory and get_marker_path(directory).exists() else []


def check_study(study: Study) -> None:
    """Raise InputError if the study does not suit the reproduction that it names."""
    if study.reproduction:
        module = REPRODUCTIONS[study.reproduction].claims_module
        import_module(f"hibermimo.{module}").check_study(study)


def plan_jobs(
    study: Study, quick: bool, specs: Sequence[StepSpec], display_digest: str
) -> list[StepSpec]:
    """Declare a reproduction's replicates, the test of its claims and its section."""
    if not study.reproduction:
        return []
    reproduction = REPRODUCTIONS[study.reproduction]
    model_settings = [study.models[name].model_dump_json() for name in reproduction.models]
    batches = [
        StepSpec(
            REPLICATES,
            {"batch": batch},
            settings=[study.seed, model_settings, compute_code_digest(reproduction.batch_module)],
        )
        for batch in list_study_batches(study, quick)
    ]
    model_steps = (steps.ENCODE, steps.FIT, steps.DIAGNOSE, steps.SCORE)
    results = select_specs(specs, *model_steps, *steps.SUMMARY_STEPS)
    claims = StepSpec(
        REPRODUCE,
        inputs=(*results, *batches),
        settings=[serialize_data_settings(study), compute_code_digest(reproduction.claims_module)],
    )
    notebook = StepSpec(
        steps.NOTEBOOK,
        {"section": "reproduction"},
        inputs=(*select_specs(specs, steps.PREPROCESS, steps.ANSWER), *results, claims),
        settings=[display_digest, compute_code_digest(reproduction.section_module)],
    )
    return [*batches, claims, notebook]
