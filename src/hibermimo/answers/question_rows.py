"""The rows that a question is about: those that were fitted, or another table's."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from hibermimo.answers.averaged_rows import AveragedRows
from hibermimo.answers.new_rows import NewRows
from hibermimo.answers.question_values import choose_placeholders, is_component_keyword
from hibermimo.answers.sampling_variation import SamplingVariation
from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.data.prepare import Dataset
from hibermimo.data.source import SourceTables, is_integer_valued, open_table
from hibermimo.errors import InputError
from hibermimo.model.structure import Model
from hibermimo.readers.columns import ColumnTypeHint
from hibermimo.readers.table import Table
from hibermimo.study.questions import Question


@dataclass(frozen=True)
class QuestionRows:
    """Rows with their weights, and with the columns that divide them into subgroups."""

    table: Table  # with the model's columns and the question's
    design: Design
    weight: Floats
    original_columns: pd.DataFrame  # columns of `by`, in the types that the user gave them
    membership: Floats | None = None  # (component, row), given the outcomes; only of fitted rows
    sampling_variation: SamplingVariation | None = None  # of fitted rows; a census has none

    @classmethod
    def from_fitted(
        cls,
        model: Model,
        question: Question,
        dataset: Dataset,
        rows: AveragedRows,
        source: SourceTables,
    ) -> Self:
        """Add the question's columns from the user's tables to the averaged `rows`."""
        table, original_columns = source.join_columns(dataset, _build_readings(model, question))
        if question.weights:
            _read_weights(table, question.weights)  # so that an error counts only the user's rows
        added_columns = table.cells.drop(columns=dataset.rows.cells.columns)
        table, weight = rows.table, rows.weight
        blank_rows = pd.DataFrame()
        if rows.completion and len(rows.completion.panel.blank_rows):
            # An added row keeps its person's weight.
            subgroup_columns = added_columns.drop(columns=question.weights or [], errors="ignore")
            blank_rows = source.read_blank_rows(dataset, subgroup_columns)
        for name, column in rows.complete_frame(added_columns, blank_rows).items():
            table = table.assign_column(str(name), column)
        if question.weights:
            weight = rows.frequencies * table.get_numbers(question.weights)
        if rows.completion:
            originals = {
                name: _extend_original_column(column, table[str(name)])
                for name, column in original_columns.items()
            }
            original_columns = pd.DataFrame(originals, table.cells.index)
        return cls(table, rows.design, weight, original_columns)

    @classmethod
    def from_data(cls, model: Model, question: Question, data: Path | pd.DataFrame) -> Self:
        """Read and encode `data`, which may lack the columns that the question sets."""
        placeholders = choose_placeholders(model, question)
        request, readings = model.encoder.read_request, _build_readings(model, question)
        sheet = open_table(data, replace(request, columns=[*request.columns, *readings]))
        for name, value in placeholders.items():
            if name in question.at or name not in sheet:
                sheet = sheet.assign_column(name, pd.Series(value, sheet.cells.index))
        rows = NewRows.from_sheet(model, sheet, readings)
        table, design = rows.table, rows.design
        weight = _read_weights(table, question.weights) if question.weights else np.ones(len(table))
        keeps_types = sheet.has_types and not sheet.value_labels
        return cls(table, design, weight, sheet.cells.filter(list(readings) if keeps_types else []))

    def find_subgroups(self, columns: list[str]) -> tuple[pd.DataFrame, Ints]:
        """Return the sorted combinations of `columns` that occur, and each row's index in them."""
        if not columns:
            return pd.DataFrame(index=range(1)), np.zeros(len(self.table), dtype=np.int64)
        grouped = self.table.cells.groupby(columns, observed=True, dropna=False)
        subgroups = np.asarray(grouped.ngroup(), dtype=np.int64)
        first_rows = np.unique(subgroups, return_index=True)[1]
        keys = {
            name: self.original_columns.get(name, self.table[name])
            .iloc[first_rows]
            .reset_index(drop=True)
            for name in columns
        }
        return pd.DataFrame(keys), subgroups


def list_subgroup_columns(model: Model, question: Question) -> list[str]:
    """Return the columns of `by` that divide the rows."""
    names = (name for name in question.by if name not in question.at)
    return [name for name in names if not is_component_keyword(model, name)]


def _extend_original_column(original: pd.Series, typed: pd.Series) -> pd.Series:
    """Return `typed`, whose first rows are the fitted ones, in the type of their `original`."""
    codes = pd.factorize(typed, use_na_sentinel=False)[0]
    rows = np.unique(codes, return_index=True)[1][codes]
    if rows.max() < len(original):
        return original.iloc[rows].set_axis(typed.index)
    is_integer = original.dtype.kind == "i" and is_integer_valued(typed)
    return typed.astype(original.dtype) if is_integer else typed


def _build_readings(model: Model, question: Question) -> dict[str, ColumnTypeHint]:
    """Return how to read the question's subgroup columns and its weights."""
    readings = dict.fromkeys(list_subgroup_columns(model, question), ColumnTypeHint("category"))
    return readings | ({question.weights: ColumnTypeHint("number")} if question.weights else {})


def _read_weights(table: Table, name: str) -> Floats:
    """Return the column `name`, or raise unless it is numeric, non-negative and not all 0."""
    if table[name].dtype != float:
        raise InputError(f"{table.source}, column {name!r}: weights must be numbers.")
    weights = table.get_numbers(name)
    table.reject_cells(
        np.isnan(weights), name, "the weight is missing. Give one; 0 excludes the row."
    )
    table.reject_cells(weights < 0, name, "the weight {} is negative. Correct the cell.")
    if not weights.any():
        raise InputError(f"{table.source}, column {name!r}: every weight is 0.")
    return weights
