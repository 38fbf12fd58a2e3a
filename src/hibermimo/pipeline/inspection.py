"""Validate a study's input, and summarise what the planner needs to know about it.

Numerical libraries are imported on use: with a cached inspection, planning needs none.
"""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from hibermimo.engines.registry import get_engine
from hibermimo.errors import InputError
from hibermimo.files import compute_digest, write_text
from hibermimo.pipeline.extensions import load_extensions
from hibermimo.pipeline.provenance import NUMERICAL_PACKAGES, describe_data_files, get_versions
from hibermimo.results_layout import ResultsLayout
from hibermimo.sources import compute_code_digest
from hibermimo.study.schema import Study
from hibermimo.study.text import AuthorText

if TYPE_CHECKING:
    from hibermimo.answers.averaged_rows import AveragedRows
    from hibermimo.data.design import Design
    from hibermimo.data.prepare import Dataset
    from hibermimo.model.structure import Model

log = logging.getLogger(__name__)

type EncodedModels = dict[str, tuple[Model, Design]]


class EncodingSummary(BaseModel):
    """The digest and size of one encoded model."""

    digest: str  # of the model and its arrays, so that an edit that changes neither refits nothing
    program: str | None  # the Stan program, if the model's engine uses one
    rows: int
    columns: int
    parameters: int
    groups: int = 0


class Inspection(BaseModel):
    """.work/inspection.json, which spares an idle run or a cluster job from encoding the tables."""

    key: str  # a digest of everything that the other fields derive from
    dataset: str  # a digest of the preprocessed tables
    models: dict[str, EncodingSummary]
    folds: int
    questions: dict[str, str]  # a digest of each question's keys and rows
    occasions: str  # a digest of data.occasions, whose column the dataset need not have
    profiles: dict[str, str]  # a digest of each profile's columns
    features: str  # a digest of the baselines' feature matrix, which depends on the models
    feature_shape: tuple[int, int]

    def write_json(self, layout: ResultsLayout) -> None:
        write_text(_get_cache_path(layout), self.model_dump_json())


_inspection_cache: dict[str, Inspection] = {}


def read_inputs(study: Study) -> "tuple[Dataset, EncodedModels]":
    """Read the tables and encode every model. Raises InputError for any fault in either."""
    from hibermimo.comparison.baselines import build_baseline_features
    from hibermimo.comparison.folds import check_folds, resolve_fold_count
    from hibermimo.data.prepare import read_dataset
    from hibermimo.model.build import build_model

    dataset = read_dataset(study)
    models = {
        name: build_model(name, spec, dataset, study.data) for name, spec in study.models.items()
    }
    check_folds(models, study.compare, resolve_fold_count(models, study.compare), study.seed)
    if study.compare.baselines:
        build_baseline_features(dataset, study)
    _validate_and_hash_occasions(study, dataset, models)
    for name in study.questions:
        _validate_and_hash_question(study, name, dataset, models)
    for name in study.profiles:
        _validate_and_hash_profile(study, name, dataset, models)
    for extension in load_extensions():
        extension.check_study(study)
    return dataset, models


def check_text(study: Study, study_directory: Path) -> None:
    """Raise InputError for any fault in the author's text, if the study has any."""
    if study.text != AuthorText():
        from hibermimo.report.checking import check_author_text

        check_author_text(study, study_directory)


def replace_fold_count(study: Study, fold_count: int) -> Study:
    """Return the study with `compare.folds` set, so that the paper also describes added folds."""
    compare = study.compare.model_copy(update={"folds": fold_count})
    return study.model_copy(update={"compare": compare})


def inspect_study(study: Study, layout: ResultsLayout) -> Inspection:
    """Return the study's inspection, from memory or the output directory if it is up to date."""
    key = _compute_cache_key(study)
    with suppress(OSError, ValueError):
        saved = Inspection.model_validate_json(_get_cache_path(layout).read_bytes())
        _inspection_cache[saved.key] = saved
    if key not in _inspection_cache:
        _inspection_cache[key] = _build_inspection(study, key)
    return _inspection_cache[key]


def _compute_cache_key(study: Study) -> str:
    """Hash the settings, tables, code and library versions that an inspection depends on."""
    settings = study.model_dump(
        mode="json",
        exclude={"title": True, "authors": True, "text": True, "data": {"rows", "groups"}},
    )
    code = compute_code_digest("pipeline.inspection"), get_versions(NUMERICAL_PACKAGES)
    return compute_digest(settings, list(study.models), describe_data_files(study), code)


def _get_cache_path(layout: ResultsLayout) -> Path:
    return layout.work_directory / "inspection.json"


def _build_inspection(study: Study, key: str) -> Inspection:
    """Read and encode the tables, log the readers' notes, and summarise the result."""
    import numpy as np

    from hibermimo.comparison.baselines import build_baseline_features
    from hibermimo.comparison.folds import resolve_fold_count

    dataset, models = read_inputs(study)
    for note in dataset.summary.notes:
        log.info("%s", note)
    features = (
        build_baseline_features(dataset, study)[0] if study.compare.baselines else np.empty((0, 0))
    )
    tables = [frame.to_csv() for frame in (dataset.rows.cells, dataset.groups)]
    return Inspection(
        key=key,
        dataset=compute_digest(tables, dataset.summary.model_dump(exclude={"source"})),
        models={name: _summarise_encoding(*encoded) for name, encoded in models.items()},
        folds=resolve_fold_count(models, study.compare),
        questions={
            name: _validate_and_hash_question(study, name, dataset, models)
            for name in study.questions
        },
        occasions=_validate_and_hash_occasions(study, dataset, models),
        profiles={
            name: _validate_and_hash_profile(study, name, dataset, models)
            for name in study.profiles
        },
        features=hashlib.sha256(features.tobytes()).hexdigest(),
        feature_shape=(features.shape[0], features.shape[1]),
    )


def build_averaged_rows(
    study: Study, dataset: "Dataset", model: "Model", design: "Design"
) -> "AveragedRows":
    """Return the rows that the model's averages will run over. This needs no fit."""
    from hibermimo.answers.averaged_rows import AveragedRows
    from hibermimo.answers.panel import find_panel
    from hibermimo.data.source import SourceTables

    panel = find_panel(model, design, dataset, SourceTables.from_data_spec(study.data))
    return AveragedRows.from_fitted(model, design, dataset.rows, study.data, panel)


def _validate_and_hash_occasions(study: Study, dataset: "Dataset", models: EncodedModels) -> str:
    """Return a digest of data.occasions and the panels. Raises InputError for a bad column."""
    from hibermimo.answers.panel import find_panel
    from hibermimo.data.source import SourceTables

    source, name = SourceTables.from_data_spec(study.data), study.data.occasions
    # The dataset's digest covers neither a declared column nor the rows with a blank outcome.
    reads_source = name or study.data.outcome in dataset.summary.missing
    panels = (find_panel(*encoded, dataset, source) for encoded in models.values() if reads_source)
    return compute_digest(
        name,
        [(panel.occasions.tolist(), panel.blank_rows.to_csv()) for panel in panels if panel],
    )


def _validate_and_hash_question(
    study: Study, name: str, dataset: "Dataset", models: EncodedModels
) -> str:
    """Return a digest of the question's keys and rows. Raises InputError, and needs no fit."""
    from hibermimo.answers.question_rows import QuestionRows
    from hibermimo.answers.questions import validate_question
    from hibermimo.data.source import SourceTables

    question = study.questions[name]
    model, design = models[question.model]
    try:
        if question.data:
            rows = QuestionRows.from_data(model, question, question.data)
        else:
            averaged_rows = build_averaged_rows(study, dataset, model, design)
            rows = QuestionRows.from_fitted(
                model, question, dataset, averaged_rows, SourceTables.from_data_spec(study.data)
            )
        validate_question(model, question, rows, study.compare.labels == "given")
    except InputError as error:
        raise InputError(f"question {name!r}: {error}") from None
    keys = question.model_dump_json(exclude={"data"})
    return compute_digest(keys, rows.table.cells.to_csv(), rows.weight.tolist())


def _validate_and_hash_profile(
    study: Study, name: str, dataset: "Dataset", models: EncodedModels
) -> str:
    """Return a digest of the columns profiled for model `name`. Raises InputError for bad ones."""
    from hibermimo.answers.members import read_fitted_units
    from hibermimo.answers.profiles import iterate_profile_variables
    from hibermimo.data.source import SourceTables

    (model, _), columns = models[name], study.profiles[name]
    try:
        units = read_fitted_units(model, SourceTables.from_data_spec(study.data), dataset, columns)
        for column in columns:
            list(iterate_profile_variables(units[column]))
    except InputError as error:
        raise InputError(f"profiles of {name!r}: {error}") from None
    return compute_digest(columns, units.cells.to_csv())


def _summarise_encoding(model: "Model", design: "Design") -> EncodingSummary:
    """Hash the model and its design arrays, and record their size."""
    # The encoder has the parsed formulas, so their spelling need not count.
    settings = model.model_dump_json(
        exclude={
            "spec": {"predictors": True, "group_predictors": True, "membership": {"predictors"}}
        }
    )
    checksum = hashlib.sha256(settings.encode())
    for array in vars(design).values():
        checksum.update(array.tobytes())
    source = get_engine(model.spec).get_stan_source(model)
    return EncodingSummary(
        digest=checksum.hexdigest(),
        program=source.stem if source else None,
        rows=len(design),
        columns=len(model.terms),
        parameters=model.layout.parameter_count,
        groups=len(model.encoder.groups),
    )
