"""Where a `Fit` gets its answers: from the fitted rows, or from the files of a saved fit."""

from pathlib import Path

import pandas as pd

from hibermimo.answers.context import AnswerContext
from hibermimo.answers.members import convert_integer_labels
from hibermimo.answers.registry import ANSWER_FILES, FINGERPRINT_FILE
from hibermimo.answers.store import StoredAnswers, build_answer_files
from hibermimo.errors import InputError
from hibermimo.fitting.result import FitResult
from hibermimo.model.structure import Model
from hibermimo.study.schema import CompareSpec, resolve_comparison_unit

# None for a fit that was saved or loaded without its answers.
type AnswerSource = AnswerContext | StoredAnswers | None


def require_answers(source: AnswerSource) -> AnswerContext | StoredAnswers:
    """Return `source`, or raise `InputError` if the fit has no answers."""
    if source is None:
        raise InputError(
            "the fit was saved without its answers, or loaded with answers=False, and lacks "
            "the rows that they are computed from. Load it with its answers, or fit it again."
        )
    return source


def require_rows(source: AnswerSource, argument: str) -> AnswerContext:
    """Return `source` if it has the fitted rows, or raise an error that asks for `argument`."""
    if not isinstance(source, AnswerContext):
        raise InputError(f"a loaded fit does not store its rows. Pass them as {argument}=.")
    return source


def read_stored_answers(directory: Path, result: FitResult) -> StoredAnswers | None:
    """Read the answers in a model's `directory`, or return None if it has none."""
    has_answers = (directory / FINGERPRINT_FILE).exists()
    return StoredAnswers.from_directory(directory, result) if has_answers else None


def collect_answer_files(source: AnswerSource) -> dict[str, pd.DataFrame | str | None]:
    """Return the answers and scores to save, by relative path. None marks a file to remove."""
    if source is None:
        return dict.fromkeys(ANSWER_FILES)
    scores = None
    if isinstance(source, StoredAnswers):
        scores = source.saved_scores
    elif source.result.record.has_chain_statistics:
        settings = resolve_comparison_unit(
            CompareSpec(labels=source.rows.labels), [source.model.spec]
        )
        scores = source.get_scores(settings)
    return {**build_answer_files(source), "scores.csv": scores}


def restore_id_types(table: pd.DataFrame, model: Model, source: AnswerSource) -> pd.DataFrame:
    """Convert `group` back to numbers where the user's ids were integers, so that tables merge."""
    if "group" not in table or not (integer_columns := source and source.numbered_ids):
        return table
    factors = table.get("factor", pd.Series(model.encoder.group_column, table.index))
    is_integer, numbers = factors.isin(integer_columns), convert_integer_labels(table["group"])
    if is_integer.all():
        return table.assign(group=numbers)
    return table.assign(group=numbers.where(is_integer, table["group"]))
