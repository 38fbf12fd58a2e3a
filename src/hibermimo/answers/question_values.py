"""The values that a question gives to columns, checked against the model and converted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hibermimo.errors import InputError, format_suggestion, format_values
from hibermimo.model.structure import Model
from hibermimo.prediction.scenarios import ColumnValue
from hibermimo.readers.labels import match_labels
from hibermimo.study.questions import COMPONENT, Question


def is_component_keyword(model: Model, name: str | None) -> bool:
    """Return whether `name` is the keyword for a mixture's classes, and not also a predictor."""
    is_mixture = model.spec.components > 1
    return is_mixture and name == COMPONENT and name not in model.encoder.inputs


def is_class_column(model: Model, name: str | None) -> bool:
    """Return whether `name` is the keyword for the classes, or the column of known labels."""
    return is_component_keyword(model, name) or (
        name is not None and name == model.spec.label_column
    )


def parse_settings(model: Model, question: Question) -> dict[str, list[ColumnValue]]:
    """Return the values of each column under `at`."""
    return {name: parse_values(model, name, texts) for name, texts in question.at.items()}


def parse_values(model: Model, name: str, texts: Sequence[str]) -> list[ColumnValue]:
    """Convert `texts` to numbers or to fitted levels of the column `name`, or raise."""
    encoder = model.encoder
    if name not in encoder.inputs and not is_class_column(model, name):
        choices = [*encoder.inputs, *([COMPONENT] if model.spec.components > 1 else [])]
        raise InputError(
            f"{name!r} is not a predictor of this fit. {format_suggestion(name, choices)}"
        )
    if name in encoder.numeric_inputs:
        numbers = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").astype(float)
        for text in np.array(texts)[~np.isfinite(numbers)]:
            raise InputError(f"{str(text)!r} is not a number, which the column {name!r} requires.")
        return list(map(float, texts))
    levels = model.components if is_class_column(model, name) else encoder.levels[name]
    codes = match_labels(texts, levels)
    for text in np.array(texts)[codes < 0]:
        raise InputError(
            f"{str(text)!r} is not a level of {name!r} that "
            f"was fitted. Use {format_values(levels)}."
        )
    return [levels[code] for code in codes]


def choose_placeholders(model: Model, question: Question) -> dict[str, ColumnValue]:
    """Return a valid value for each column that the question sets, which a table may then lack."""
    values = {name: settings[0] for name, settings in parse_settings(model, question).items()}
    name = question.predictor or ""
    if texts := question.values or model.encoder.levels.get(name):
        values[name] = parse_values(model, name, texts)[0]
    return {name: value for name, value in values.items() if not is_class_column(model, name)}
