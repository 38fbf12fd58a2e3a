"""Scenarios: what the encoded rows would be if raw columns held other values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import pandas as pd
from numpy.typing import ArrayLike

from hibermimo.data.coding import Coding
from hibermimo.data.design import Design
from hibermimo.model.structure import Model
from hibermimo.readers.table import Table
from hibermimo.study.formula import parse_factor

type ColumnValue = str | float


@dataclass(frozen=True)
class Scenario:
    """A change that is made to every row. Scenarios that are compared change the same columns."""

    values: Mapping[str, ColumnValue] = field(default_factory=dict)  # raw column: its new value
    shifts: Mapping[str, float] = field(default_factory=dict)  # raw column: the amount added
    component: int | None = None  # the index of the component that every row is assigned to


def replace_columns(
    model: Model, design: Design, table: Table, columns: Mapping[str, ArrayLike]
) -> Design:
    """Return `design` with the raw `columns` of its `table` replaced.

    Only the terms that read those columns are encoded again.
    """
    for name, values in columns.items():
        table = table.assign_column(name, pd.Series(values, index=table.cells.index))
    matrices = {}
    for matrix_name, indices in find_dependent_columns(model, columns).items():
        coding = model.encoder.codings[matrix_name]
        encoded = [coding.columns[index] for index in indices]
        factors = {text: coding.factors[text] for column in encoded for text, _ in column.parts}
        matrix = matrices[matrix_name] = getattr(design, matrix_name).copy()
        matrix[:, indices] = Coding(factors=factors, columns=encoded).build_matrix(table)
    for index, grouping in enumerate(model.encoder.groupings):
        if grouping.labels.keys() & columns.keys():  # a year may be a predictor and a factor
            level = matrices.setdefault("level", design.level.copy())
            is_fitted = level[:, index] >= 0
            level[is_fitted, index] = grouping.encode_levels(table)[is_fitted]
    return replace(design, **matrices)


def find_dependent_columns(model: Model, names: Collection[str]) -> dict[str, list[int]]:
    """Map each matrix of a `Design` that reads the raw columns `names` to its columns that do."""
    dependent_columns = {}
    for matrix_name, coding in model.encoder.codings.items():
        factors = {text for text in coding.factors if set(names) & set(parse_factor(text).columns)}
        if factors:
            dependent_columns[matrix_name] = [
                index
                for index, column in enumerate(coding.columns)
                if factors & {text for text, _ in column.parts}
            ]
    return dependent_columns


def is_group_membership_predictor(model: Model, name: str) -> bool:
    """Return whether a whole group's membership depends on the raw column `name`.

    The data have determined a fitted group's membership, so only new groups show that path.
    """
    return model.spec.per_group and name in model.encoder.membership_predictors.inputs
