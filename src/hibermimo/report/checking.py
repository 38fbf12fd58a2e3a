"""Validate a study's `text` section before any fit: unusable pages and unused wording."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from hibermimo.data.prepare import Dataset, read_dataset
from hibermimo.errors import InputError, format_suggestion
from hibermimo.model.build import build_model
from hibermimo.readers.labels import format_label
from hibermimo.report.author import AuthorPageReader
from hibermimo.report.numbering import load_bibliography
from hibermimo.report.outputs import read_notebook
from hibermimo.report.placeholders import parse_placeholder
from hibermimo.study.formula import list_predictor_columns
from hibermimo.study.schema import Study


def check_author_text(study: Study, study_directory: Path) -> None:
    """Raise `InputError` for invalid nouns, focus, labels, bibliography, templates or pages.

    The tables are read only if there is a label, or a placeholder that names a parameter.
    """
    get_dataset = cache(lambda: read_dataset(study))
    get_model = cache(
        lambda name: build_model(name, study.models[name], get_dataset(), study.data)[0]
    )
    _check_nouns(study)
    _check_focus(study)
    _check_labels(study, get_dataset)
    citation_keys = load_bibliography(study.text.bibliography) if study.text.bibliography else None
    reader = AuthorPageReader(
        study_directory,
        lambda text: "0" if parse_placeholder(text, study, get_model) else "",
        citation_keys,
        notebooks=study.text.notebooks,
    )
    for path in study.text.templates.given.values():
        read_notebook(path)
    for role, path in study.text.pages.items():
        reader.read_blocks(role, path)


def _check_nouns(study: Study) -> None:
    """Reject a noun for groups or components if the study has none."""
    given = study.text.nouns.model_fields_set
    if "group" in given and not study.data.group:
        raise InputError("text.nouns.group: the study has no groups. Remove it.")
    if "component" in given and all(spec.components == 1 for spec in study.models.values()):
        raise InputError("text.nouns.component: no model is a mixture. Remove it.")


def _check_focus(study: Study) -> None:
    """Reject a focus predictor that the focus model, or by default every model, lacks."""
    focus = study.text.focus
    specs = [study.models[focus.model]] if focus.model else study.models.values()
    predictors = list(
        dict.fromkeys(name for spec in specs for name in list_predictor_columns(spec))
    )
    if focus.predictor and focus.predictor not in predictors:
        hint = format_suggestion(focus.predictor, predictors)
        raise InputError(f"text.focus.predictor: {focus.predictor!r} is not a predictor. {hint}")


def _check_labels(study: Study, get_dataset: Callable[[], Dataset]) -> None:
    """Reject a label for an unused column or an unknown level, and a unit for a category."""
    for name, label in study.text.labels.items():
        rows, summary, key = get_dataset().rows, get_dataset().summary, f"text.labels.{name}"
        by_columns = [column for question in study.questions.values() for column in question.by]
        used_columns = [*rows.cells.columns, *study.data.keep, *by_columns]
        if name not in used_columns:
            raise InputError(
                f"{key}: the study uses no such column. {format_suggestion(name, used_columns)}"
            )
        if (label.unit or label.per) and name not in summary.numeric:
            raise InputError(f"{key}: unit and per are for a numeric predictor. Remove them.")
        levels = list(study.data.keep.get(name, ()))
        if name == study.data.outcome:
            levels = str(summary.event).split(" or ")
        elif name in rows.cells:
            levels = list(map(format_label, rows[name].dropna().unique()))
        if label.levels and name in summary.numeric and len(levels) > 2:
            raise InputError(f"{key}: a number has no levels. List it under data.categorical.")
        # A column that only a question uses is not in the dataset, so its levels are unknown here.
        for level in label.levels if levels else ():
            if level not in levels:
                raise InputError(
                    f"{key}: {level!r} is not a level. {format_suggestion(level, levels)}"
                )
