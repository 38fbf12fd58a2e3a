"""`hibermimo.fit` and `hibermimo.load`: the same fits as a study's, from data frames."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
import pandas as pd
from pydantic import Field

from hibermimo.answers.context import AnswerContext, FittedRows
from hibermimo.answers.panel import find_panel
from hibermimo.api.facade import Fit
from hibermimo.api.queries import join_warnings
from hibermimo.data.prepare import prepare_dataset
from hibermimo.data.roles import list_required_columns
from hibermimo.data.source import SourceTables
from hibermimo.data.wide import list_source_columns
from hibermimo.errors import InputError
from hibermimo.files import count_available_cores
from hibermimo.fitting.fit import fit_model
from hibermimo.model.build import build_model
from hibermimo.readers.formats import read_frame
from hibermimo.readers.sheet import ReadRequest
from hibermimo.study.latent_classes import apply_item_defaults, expand_component_counts
from hibermimo.study.load import translate_validation_errors
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import ColumnRoles, CompareSpec
from hibermimo.study.section import StudySection

log = logging.getLogger(__name__)

_MODEL_NAME = "fit"  # in messages, where a study would give the model's name


class ComputeOptions(StudySection):
    """The validated `seed` and `cores` of `fit` and `compare`."""

    seed: int = Field(ge=0, lt=2**31)
    cores: int = Field(ge=1)


class _FitKeys(ColumnRoles, ModelSpec):
    """The keys of a study's `data` and of one model, in one namespace."""


@overload
def fit(frame: pd.DataFrame, *, components: Sequence[int], **keys: Any) -> dict[int, Fit]: ...
@overload
def fit(frame: pd.DataFrame, **keys: Any) -> Fit: ...
def fit(
    frame: pd.DataFrame,
    *,
    groups: pd.DataFrame | None = None,
    labels: Literal["summed", "given"] = "summed",
    seed: int = 1,
    cores: int | None = None,
    **keys: Any,
) -> Fit | dict[int, Fit]:
    """Fit one model. If `components` is a list, return a dictionary of fits by that number.

    Args:
        frame: one row for each observation.
        groups: one row for each group, joined on the column `group`.
        labels: "given" makes effects, curves, checks and accuracy use the known labels.
        seed: the same seed gives the same fit, on any number of cores.
        cores: by default, all that this process may use.
        keys: those of a study file's `data` (outcome, group, event, trials, counts, weights, ...)
            and of one of its models (predictors, components, varying, ...).
    """
    options, components = parse_compute_options(seed, cores), keys.get("components")
    is_component_list = False
    if isinstance(components, Iterable) and not isinstance(components, str):
        is_component_list, keys["components"] = True, list(components)
        if len(set(map(str, keys["components"]))) < len(keys["components"]):
            raise InputError("components lists a number twice. Remove one.")
    settings = [
        _parse_keys(model_keys) for _, model_keys in expand_component_counts(_MODEL_NAME, keys)
    ]
    try:
        settings[0][0].check_group_weights_used(spec for _, spec in settings)
    except ValueError as error:
        raise InputError(str(error)) from None
    with translate_validation_errors(CompareSpec):
        CompareSpec(labels=labels)
    if labels == "given" and not any(spec.label_column for _, spec in settings):
        raise InputError('labels="given" needs membership.known.')
    fits = [_fit_frame(frame, groups, columns, spec, labels, options) for columns, spec in settings]
    return {each.model.spec.components: each for each in fits} if is_component_list else fits[0]


def load(folder: Path | str) -> Fit:
    """Read a model's directory, as written by a study or by `Fit.save`."""
    return Fit.load(folder)


def parse_compute_options(seed: int, cores: int | None) -> ComputeOptions:
    """Validate `seed` and `cores`, or raise `InputError`. None means all available cores."""
    with translate_validation_errors(ComputeOptions):
        return ComputeOptions(seed=seed, cores=count_available_cores() if cores is None else cores)


def _parse_keys(keys: dict[str, Any]) -> tuple[ColumnRoles, ModelSpec]:
    """Validate the keyword arguments of `fit`, and split them into data keys and model keys."""
    with translate_validation_errors(_FitKeys):
        if np.ndim(keys.get("outcome", "")):
            keys = apply_item_defaults(keys)
        _FitKeys.model_validate(keys)  # so that a misspelt key gets a suggestion from both sets
        columns = ColumnRoles.model_validate(
            {k: keys[k] for k in keys if k in ColumnRoles.model_fields}
        )
        spec = ModelSpec.model_validate({k: keys[k] for k in keys if k in ModelSpec.model_fields})
    return columns.resolve_group([spec]), spec


def _fit_frame(
    frame: pd.DataFrame,
    groups: pd.DataFrame | None,
    columns: ColumnRoles,
    spec: ModelSpec,
    labels: Literal["summed", "given"],
    options: ComputeOptions,
) -> Fit:
    """Read and encode the frames, fit `spec`, and log the notes on the data and the warnings."""
    specs = {_MODEL_NAME: spec}
    column_names = list_source_columns(columns, list_required_columns(columns, specs))
    request = ReadRequest(column_names, decimal=columns.decimal)
    group_sheet = None if groups is None else read_frame(groups, request, "the group table")
    dataset = prepare_dataset(read_frame(frame, request), group_sheet, columns, specs)
    for note in dataset.summary.notes:
        log.warning("%s", note)
    model, design = build_model(_MODEL_NAME, spec, dataset, columns)
    # Copies, so that later changes to the user's frames do not reach the fit.
    source = SourceTables(
        frame.copy(deep=False), None if groups is None else groups.copy(), columns
    )
    if columns.occasions:
        find_panel(model, design, dataset, source)  # rejects a bad column before the fit
    result = fit_model(model, design, options.seed, options.cores, _MODEL_NAME)
    if result.warnings:
        log.warning("The fit's status is %s: %s.", result.status, join_warnings(result))
    rows = FittedRows(dataset, design, options.seed, labels, source)
    return Fit(result, AnswerContext(result, rows))
