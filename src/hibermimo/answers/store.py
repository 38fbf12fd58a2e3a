"""The answers and scores in a model's directory.

The directory holds no predictors, so a loaded fit gives what was computed before it was saved.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from hibermimo.answers.context import AnswerContext
from hibermimo.answers.fingerprint import DataFingerprint
from hibermimo.answers.registry import ANSWER_TABLES, FINGERPRINT_FILE, TABLE_FILE
from hibermimo.answers.tables import build_table
from hibermimo.errors import InputError
from hibermimo.files import write_text
from hibermimo.fitting.column_sketch import sketch_for_saving
from hibermimo.fitting.migrations import REQUIRED_ANSWER_TABLES
from hibermimo.fitting.result import FitResult
from hibermimo.spreadsheets import read_csv, write_csv
from hibermimo.study.schema import CompareSpec


@dataclass(frozen=True)
class StoredAnswers:
    """A saved fit's answers, with the same getters as `AnswerContext`."""

    directory: Path
    tables: dict[str, pd.DataFrame]
    fingerprint: DataFingerprint
    saved_scores: pd.DataFrame | None

    @classmethod
    def from_directory(cls, directory: Path, result: FitResult) -> Self:
        """Read the answers that were saved with `result`. A table newer than the fit is empty."""
        scores_path = directory / "scores.csv"
        try:
            tables = {name: _read_table(directory, name) for name in ANSWER_TABLES}
            fingerprint = DataFingerprint.model_validate_json(
                (directory / FINGERPRINT_FILE).read_bytes()
            )
            scores = read_csv(scores_path, ["unit"]) if scores_path.exists() else None
        except (OSError, ValueError, KeyError) as error:
            raise InputError(
                f"{directory}: the answers are missing or damaged ({error}). "
                "They are computed from the fitted rows, so run the study or the fit again."
            ) from None
        if scores is not None and "by_group" not in scores:  # saved before the unit was recorded
            scores["by_group"] = result.model.spec.per_group or len(scores) != result.record.rows
        return cls(directory, tables, fingerprint, scores)

    def get_table(self, name: str) -> pd.DataFrame:
        return self.tables[name]

    def get_tables(self) -> dict[str, pd.DataFrame]:
        return dict(self.tables)

    def get_scores(self, compare: CompareSpec) -> pd.DataFrame:
        """Return the saved scores, or raise unless they have the unit and labels of `compare`."""
        scores = self.saved_scores
        if scores is not None and self.unit == compare.unit:
            expected = scores[f"elpd_waic_{compare.labels}"]
            if np.array_equal(scores["elpd_waic"], expected, equal_nan=True):
                return scores
        raise InputError(
            f"{self.directory}: this fit was not scored by {compare.unit} with labels "
            f"{compare.labels}, and a model's directory does not hold the rows. "
            "Give the unit and labels of its study, or fit it again."
        )

    @property
    def numbered_ids(self) -> list[str]:
        return self.fingerprint.numbered_ids

    @property
    def unit(self) -> str | None:
        """The unit of the saved scores: "row" or "group"."""
        if self.saved_scores is None:
            return None
        return "group" if self.saved_scores["by_group"].all() else "row"


def build_answer_files(source: AnswerContext | StoredAnswers) -> dict[str, pd.DataFrame | str]:
    """Return the content of each answer file, by its path within a model's directory."""
    files = {TABLE_FILE.format(name): table for name, table in source.get_tables().items()}
    fingerprint = source.fingerprint
    if isinstance(source, AnswerContext):
        sketch = sketch_for_saving(source.result, source.rows.design)
        fingerprint = fingerprint.model_copy(update={"sketch": sketch})
    return {**files, FINGERPRINT_FILE: fingerprint.model_dump_json(indent=2) + "\n"}


def write_answers(directory: Path, context: AnswerContext) -> None:
    """Write the answer files into a model's directory."""
    for path, content in build_answer_files(context).items():
        if isinstance(content, str):
            write_text(directory / path, content)
        else:
            write_csv(directory / path, content)


def _read_table(directory: Path, name: str) -> pd.DataFrame:
    """Read a table with the columns that it was written with, in the registry's types."""
    path = directory / TABLE_FILE.format(name)
    if name not in REQUIRED_ANSWER_TABLES and not path.exists():
        return build_table(name, [])
    header = pd.read_csv(path, nrows=0).columns
    stored = read_csv(path, header.intersection(ANSWER_TABLES[name].text_columns))
    typed = build_table(name, [stored])
    return stored.assign(**{column: typed[column] for column in header.intersection(typed.columns)})
