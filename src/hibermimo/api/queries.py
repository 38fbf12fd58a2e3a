"""The methods of `Fit` that take a question or further rows, with their validation and warnings."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import Field

from hibermimo.answers import members, profile_inputs
from hibermimo.answers.answer import Answer
from hibermimo.answers.context import AnswerContext
from hibermimo.answers.new_rows import NewRows
from hibermimo.answers.question_rows import QuestionRows
from hibermimo.answers.questions import answer_question
from hibermimo.api.answer_source import (
    AnswerSource,
    require_answers,
    require_rows,
    restore_id_types,
)
from hibermimo.arrays import Bools
from hibermimo.data.design import Design
from hibermimo.errors import InputError
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.fitting.result import FitResult
from hibermimo.model.structure import Model
from hibermimo.prediction.history import OutcomeHistory
from hibermimo.prediction.rows import NEW_GROUPS_REMEDY, list_prediction_warnings, predict_rows
from hibermimo.prediction.simulation import simulate_data_sets
from hibermimo.readers.table import Table
from hibermimo.study.load import translate_validation_errors
from hibermimo.study.questions import Question
from hibermimo.study.section import StudySection

log = logging.getLogger(__name__)

_PREDICTION_COLUMNS = ["probability", "lower", "upper"]


class SimulationOptions(StudySection):
    """The validated arguments of `Fit.simulate` and `Fit.to_arviz`."""

    draws: int | None = Field(ge=1)
    seed: int = Field(ge=0, lt=2**31)
    new_groups: bool = False


def parse_simulation_options(**arguments: object) -> SimulationOptions:
    """Validate `draws`, `seed` and `new_groups`, or raise `InputError`."""
    with translate_validation_errors(SimulationOptions):
        return SimulationOptions.model_validate(arguments)


def ask_question(
    result: FitResult, source: AnswerSource, question: Question, data: pd.DataFrame | Path | None
) -> Answer:
    """Return the effect or average of `question`, over `data` or else the fitted rows."""
    model, draws = result.model, _require_draws(result)
    if data is None:
        rows = require_rows(source, "data").get_question_rows(question)
    else:
        rows = QuestionRows.from_data(model, question, data)
        _warn_about_rows(model, rows.table, rows.design)
    labels_given = (
        bool(model.spec.label_column) and require_answers(source).fingerprint.labels == "given"
    )
    return answer_question(draws, question, rows, labels_given)


def predict_table(
    result: FitResult, source: AnswerSource, table: Table, given: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return `probability`, `lower` and `upper` for each row of `table`, indexed from 0.

    `source` is used only to read the outcomes in `given`.
    """
    model = result.model
    table.require_columns(model.grouping_columns, NEW_GROUPS_REMEDY)
    design = model.encoder.encode_table(table)
    if result.status != "ok":
        log.warning("This fit's status is %s: %s.", result.status, join_warnings(result))
    if given is not None:
        return _predict_given_history(result, source, table, design, given)
    _warn_about_rows(model, table, design)
    predictions = np.empty((len(design), len(_PREDICTION_COLUMNS)))
    for mask, draws in result.split_for_prediction(design):
        predictions[mask] = predict_rows(draws, design if mask.all() else design.take_rows(mask))
    return pd.DataFrame(predictions, columns=_PREDICTION_COLUMNS)


def classify_units(
    result: FitResult, source: AnswerSource, frame: pd.DataFrame | None
) -> pd.DataFrame:
    """Return the class probabilities and modal class of the units in `frame`, or those fitted."""
    model, draws = result.model, _require_classes(result)
    if frame is None:
        return members.mark_modal_classes(model, restore_id_types(result.membership, model, source))
    table = members.classify_units(draws, read_outcome_rows(model, source, frame, "the data frame"))
    if model.spec.per_group:
        group_ids = frame.get(str(model.encoder.group_column))
        table["group"] = members.convert_group_labels(table["group"], group_ids)
    return members.mark_modal_classes(model, table)


def profile_classes(
    result: FitResult, source: AnswerSource, frame: pd.DataFrame, columns: list[str]
) -> pd.DataFrame:
    """Return each class's means or shares of `columns` of `frame`."""
    _require_classes(result)
    model, fingerprint = result.model, require_answers(source).fingerprint
    membership = restore_id_types(result.membership, model, source)
    units = members.read_frame_units(model, fingerprint, membership, frame, columns)
    rows = source.rows.design if isinstance(source, AnswerContext) else None
    if rows is None and not model.spec.per_group:
        rows = members.encode_fitted_rows(model, fingerprint, frame, units)
    return profile_inputs.profile_classes(result, fingerprint, units, columns, rows)


def simulate_outcomes(
    result: FitResult, source: AnswerSource, frame: pd.DataFrame | None, options: SimulationOptions
) -> pd.DataFrame:
    """Return simulated success counts by (row, data set), for `frame` or else the fitted rows."""
    if frame is None:
        rows = require_rows(source, "frame").rows
        table, design, index = (
            rows.dataset.rows,
            rows.design,
            rows.source.get_original_index(rows.dataset),
        )
    else:
        new_rows = NewRows.read_without_outcomes(
            result.model, require_answers(source).fingerprint, frame
        )
        table, design, index = new_rows.table, new_rows.design, frame.index
        _warn_about_rows(result.model, table, design)
    draws, rng = _require_draws(result), np.random.default_rng(options.seed)
    successes = simulate_data_sets(
        draws, table, design, options.draws or 1, options.new_groups, rng
    )
    return pd.DataFrame(successes, index)


def read_outcome_rows(
    model: Model, source: AnswerSource, frame: pd.DataFrame, frame_name: str
) -> NewRows:
    """Encode `frame` with its outcomes. Messages call it `frame_name`."""
    rows = NewRows.read_with_outcomes(model, require_answers(source).fingerprint, frame, frame_name)
    _warn_about_rows(model, rows.table, rows.design, np.zeros(len(rows.design), dtype=bool))
    return rows


def join_warnings(result: FitResult) -> str:
    """Return the text of the fit's warnings as one clause, with no final full stop."""
    return "; ".join(result.record.reasons).removesuffix(".")


def _predict_given_history(
    result: FitResult, source: AnswerSource, table: Table, design: Design, given: pd.DataFrame
) -> pd.DataFrame:
    """Predict the groups that occur in `given` from those outcomes, and the others as usual."""
    model, draws = result.model, _require_draws(result)
    has_group_effects = any(grouping.in_groups for grouping in model.encoder.groupings)
    if not (model.spec.per_group or has_group_effects):
        raise InputError(
            "`given` has no effect, since the model has no group-level parameter to "
            "update. Give the groups a random intercept, or membership per group."
        )
    table.require_columns([str(model.encoder.group_column)])
    observed = read_outcome_rows(model, source, given, "given")
    history = OutcomeHistory.from_rows(model, observed.table, observed.design)
    rows = history.recode_rows(table, design)
    has_history = rows.group >= 0
    if not has_history.any():
        raise InputError("no group of the frame has an outcome in given. Check their names.")
    predictions = np.empty((len(design), len(_PREDICTION_COLUMNS)))
    predictions[has_history] = history.predict_rows(draws, rows.take_rows(has_history))
    _warn_about_rows(model, table, design, ~has_history)
    if not has_history.all():
        predictions[~has_history] = predict_rows(draws, design.take_rows(~has_history))
    return pd.DataFrame(predictions, columns=_PREDICTION_COLUMNS)


def _warn_about_rows(
    model: Model, table: Table, design: Design, uses_fitted_group: Bools | None = None
) -> None:
    """Log the reader's notes on `table`, and how its rows differ from the fitted ones.

    Rows where `uses_fitted_group` is false get no warning about their group.
    """
    for note in table.notes:
        log.warning("%s: %s", table.source, note)
    for message in list_prediction_warnings(model, table, design, uses_fitted_group):
        log.warning("In %s, %s", table.source, message)


def _require_classes(result: FitResult) -> ParameterDraws:
    """Return the draws, or raise `InputError` unless the fit is an identified mixture."""
    if result.model.spec.components == 1:
        raise InputError("the model has one component, and so no classes. Set components=2.")
    if not result.record.identified:
        raise InputError(f"the fit's classes cannot be interpreted: {join_warnings(result)}.")
    return _require_draws(result)


def _require_draws(result: FitResult) -> ParameterDraws:
    """Return the draws, or raise `InputError` if the fit cannot answer queries."""
    if result.status == "failed":
        raise InputError(f"the fit failed, so it cannot be queried: {join_warnings(result)}.")
    result.require_query_support()
    return result.draws
