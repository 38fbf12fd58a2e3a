"""The stored encoder, which converts the fitted rows and any new rows to a `Design`."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import BaseModel

from hibermimo.arrays import Floats
from hibermimo.data.coding import INTERCEPT, Coding, EncodedColumn, learn_coding
from hibermimo.data.design import Design
from hibermimo.data.group_table import serialize_group_values
from hibermimo.data.grouping import Grouping, learn_groupings, record_nesting
from hibermimo.data.levels import report_respellings
from hibermimo.data.prepare import Dataset
from hibermimo.data.sampling import MAX_EXPANDED_ROWS, encode_survey_design
from hibermimo.errors import InputError, format_values
from hibermimo.readers.columns import ColumnTypeHint, convert_columns
from hibermimo.readers.labels import encode_levels, get_levels, sort_labels
from hibermimo.readers.sheet import ReadRequest, Sheet
from hibermimo.readers.table import Table
from hibermimo.study.formula import build_offset_formula, parse_factor, parse_formula
from hibermimo.study.models import ModelSpec, is_intercept_name
from hibermimo.study.schema import ColumnRoles


class Encoder(BaseModel):
    """The codings, groups and labels that were learned from the fitted rows, as in model.json."""

    predictors: Coding
    group_predictors: Coding
    membership_predictors: Coding
    offsets: Coding = Coding()
    groupings: list[Grouping] = []  # one for each grouping factor of the random terms
    survey: dict[str, str] = {}  # the fitted weights, clusters and strata columns, by study key
    # The sampling units in each stratum of `Design.stratum`, with those outside the fitted domain.
    stratum_sizes: list[int] = []
    group_weights: str | None = None  # data.group_weights, if the model has groups
    is_wide: bool = False  # whether a source row is a person, with a design row for each item
    group_column: str | None = None
    groups: list[str]
    # By column, then by group, so that new rows need no join.
    group_values: dict[str, dict[str, float | str]]
    label_column: str | None = None
    labels: list[str]
    ranges: dict[str, tuple[float, float]] = {}  # (min, max) of each numeric input in the fit
    decimals: dict[str, str] = {}  # the decimal mark that each numeric input was read with
    encoding: str | None = None

    @property
    def codings(self) -> dict[str, Coding]:
        """The codings, keyed by the field of `Design` that each one fills."""
        return {
            "x": self.predictors,
            "w": self.group_predictors,
            "m": self.membership_predictors,
            "offsets": self.offsets,
        }

    @property
    def factor_labels(self) -> dict[str, list[str]]:
        """The distinct labels of each column that identifies the levels of a random term."""
        pairs = (pair for grouping in self.groupings for pair in grouping.labels.items())
        return {name: list(dict.fromkeys(labels)) for name, labels in pairs}

    @property
    def inputs(self) -> list[str]:
        """The table columns that any coding reads."""
        names = (name for coding in self.codings.values() for name in coding.inputs)
        return list(dict.fromkeys(names))

    @property
    def numeric_inputs(self) -> list[str]:
        """The table columns that any coding reads as numbers."""
        names = (name for coding in self.codings.values() for name in coding.numeric_inputs)
        return list(dict.fromkeys(names))

    @property
    def levels(self) -> dict[str, list[str]]:
        """The levels of each categorical predictor, with the reference level first."""
        return {
            parse_factor(text).columns[0]: factor.levels
            for coding in self.codings.values()
            for text, factor in coding.factors.items()
            if factor.levels
        }

    @property
    def read_request(self) -> ReadRequest:
        """The request that reads every column that `encode_table` can use."""
        id_columns = [name for name in (self.group_column, self.label_column) if name]
        names = dict.fromkeys([*self.inputs, *id_columns, *self.factor_labels])
        return ReadRequest(list(names), encoding=self.encoding)

    def convert_sheet(self, sheet: Sheet) -> Table:
        """Convert new rows with the column types and decimal marks of the fitted rows."""
        type_hints = {
            name: ColumnTypeHint("category", levels) for name, levels in self.levels.items()
        }
        type_hints |= dict.fromkeys(self.numeric_inputs, ColumnTypeHint("number"))
        if self.label_column:
            type_hints[self.label_column] = ColumnTypeHint("category", self.labels)
        ids = {self.group_column: self.groups} if self.group_column else {}
        for name, labels in (self.factor_labels | ids).items():
            if name not in self.numeric_inputs:
                type_hints[name] = ColumnTypeHint("id", labels)
        stored = self.group_values if self.group_column and self.group_column in sheet else {}
        sheet.require_columns(name for name in self.inputs if name not in stored)
        table = convert_columns(replace(sheet, decimals=dict(self.decimals)), type_hints)
        for name in table.cells.columns[table.cells.dtypes == "category"]:
            report_respellings(table, name, type_hints[name].known_labels)
        return table

    def complete_inputs(self, table: Table) -> Table:
        """Fill in stored group-level values, and reject any input that is still missing."""
        table = self._fill_group_values(table)
        table.require_columns(self.inputs)
        for name in self.inputs:
            table.reject_cells(table[name].isna(), name, "the value is missing. Fill it in.")
        return table

    def build_group_table(self) -> Table:
        """Return the stored group-level values, with one row for each fitted group."""
        cells = {name: self._get_group_column(name) for name in self.group_values}
        return Table(pd.DataFrame(cells).reindex(self.groups), "the fitted groups")

    def encode_table(self, table: Table) -> Design:
        """Return the design of typed rows, each with one trial, no success and a weight of 1."""
        table = self.complete_inputs(table)
        group = label = np.full(len(table), -1)
        if self.group_column and self.group_column in table:
            group = encode_levels(table[self.group_column], self.groups)
        if self.label_column and self.label_column in table:
            label = encode_levels(table[self.label_column], self.labels)
            table.reject_cells(
                (label < 0) & table[self.label_column].notna(),
                self.label_column,
                f"{{}} is not a fitted component. Use "
                f"{format_values(self.labels)}, or leave it blank.",
            )
        level = np.empty((len(table), len(self.groupings)), dtype=np.int64)
        for index, grouping in enumerate(self.groupings):
            level[:, index] = grouping.encode_levels(table)
        return Design(
            x=self.predictors.build_matrix(table),
            w=self.group_predictors.build_matrix(table),
            m=self.membership_predictors.build_matrix(table),
            offsets=self.offsets.build_matrix(table),
            group=group,
            level=level,
            label=label,
            successes=np.zeros(len(table)),
            trials=np.ones(len(table)),
            row=table.cells.index.to_numpy(dtype=np.int64),
            weight=np.ones(len(table)),
            group_weight=np.ones(len(table)),
            stratum=np.full(len(table), -1),
            cluster=np.full(len(table), -1),
        )

    def _get_group_column(self, name: str) -> pd.Series:
        """Return a group-level column, indexed by the groups that have a value."""
        values = pd.Series(self.group_values[name], dtype=object)
        return values.astype(float) if name in self.numeric_inputs else values.astype("str")

    def _fill_group_values(self, table: Table) -> Table:
        """Fill absent or missing group-level columns from the stored values of each row's group."""
        if not self.group_column or self.group_column not in table:
            return table
        for name in self.group_values:
            stored = self._get_group_column(name)
            codes = encode_levels(table[self.group_column], stored.index.tolist())
            row_values = stored.reset_index(drop=True).reindex(codes).set_axis(table.cells.index)
            if name in table:
                row_values = table[name].astype(row_values.dtype).fillna(row_values)
            table = table.assign_column(name, row_values)
            table.reject_cells(
                row_values.isna(),
                self.group_column,
                f"the group {{}} has no known {name!r}. Give it in a column of this table.",
            )
        return table


def encode_dataset(
    dataset: Dataset, columns: ColumnRoles, spec: ModelSpec
) -> tuple[Encoder, Design]:
    """Learn one model's encoder from the dataset, and return it with the dataset's design."""
    rows = dataset.rows

    def get_numbers_or_ones(name: str | None) -> Floats:
        return rows.get_numbers(name) if name else np.ones(len(rows))

    counts = get_numbers_or_ones(columns.counts)
    trials = counts * get_numbers_or_ones(columns.trials)
    weight = get_numbers_or_ones(columns.weights)
    # Transforms are learned as if the rows were repeated by their weights, the lightest once.
    frequencies = trials * (weight / weight.min()).round(9)
    weight = weight / np.average(weight, weights=trials)
    per_row = spec.components > 1 and not spec.per_group
    if counts.max() > 1 and (per_row or (columns.survey_columns and not columns.clusters)):
        raise InputError(
            f"with membership per row, or a design without clusters, "
            f"the counts may add up to {MAX_EXPANDED_ROWS:,} at most."
        )

    predictors, effects = _learn_predictor_coding(spec, rows, frequencies)
    encoder = Encoder(
        predictors=predictors,
        group_predictors=_learn_coding_with_intercept(
            "group_predictors", spec.group_predictors, rows, frequencies
        ),
        membership_predictors=_learn_coding_with_intercept(
            "membership.predictors", spec.membership_predictors, rows, frequencies
        ),
        offsets=_learn_offset_coding(spec, rows, frequencies),
        groupings=learn_groupings(spec, effects, rows, columns.group),
        survey=columns.survey_columns,
        group_weights=columns.group_weights if spec.is_grouped else None,
        is_wide=bool(columns.items),
        group_column=columns.group,
        groups=sort_labels(get_levels(rows[columns.group])) if columns.group else [],
        group_values={},
        label_column=spec.label_column,
        labels=_learn_component_labels(rows, spec),
        encoding=dataset.summary.encoding,
    )
    stratum, cluster = encode_survey_design(rows, columns)
    design = replace(
        encoder.encode_table(rows),
        successes=counts * rows.get_numbers(columns.outcome),
        trials=trials,
        weight=weight,
        group_weight=weight,
        stratum=stratum,
        cluster=cluster,
    )
    record_nesting(encoder.groupings, design.level, design.group)
    encoder.ranges = {
        name: (float(values.min()), float(values.max()))
        for name in encoder.numeric_inputs
        for values in [rows.get_numbers(name)]
    }
    encoder.decimals = {
        name: mark for name, mark in dataset.summary.decimals.items() if name in encoder.ranges
    }
    encoder.group_values = _collect_group_values(dataset, spec, encoder, design)
    return encoder, design


def _learn_predictor_coding(
    spec: ModelSpec, rows: Table, trials: Floats
) -> tuple[Coding, list[list[str]]]:
    """Return the coding of `Design.x`, and the column names of each random term's effects."""
    # A column that occurs only in a random term belongs to no fixed formula, so its mean is zero.
    texts = [*spec.fixed_formulas, *(term.effects for term in spec.random_terms)]
    predictors = learn_coding(list(map(parse_formula, texts)), rows, trials)
    effects = predictors.formulas[len(spec.predictors) :]
    del predictors.formulas[len(spec.predictors) :]
    if INTERCEPT not in predictors.names and any(map(is_intercept_name, spec.varying)):
        predictors.columns.insert(0, EncodedColumn(name=INTERCEPT, term=[], parts=[]))
    if not all(predictors.formulas) and INTERCEPT not in predictors.names:
        raise InputError("a formula has no terms. Write `1` for an intercept alone.")
    return predictors, effects


def _learn_coding_with_intercept(key: str, text: str | None, rows: Table, trials: Floats) -> Coding:
    """Return the coding of the optional formula under the study key `key`, which defaults to 1."""
    formula = parse_formula(text or "1")
    if not formula.intercept:
        raise InputError(f"{key} always have an intercept. Remove the `0 +`.")
    return learn_coding([formula], rows, trials)


def _collect_group_values(
    dataset: Dataset, spec: ModelSpec, encoder: Encoder, design: Design
) -> dict[str, dict[str, float | str]]:
    """Return the values of the group-level inputs, by column and then by group.

    These are the group table's columns and the predictors of whole groups. Raise `InputError` if
    one of the latter varies within a group.
    """
    rows, group_values = dataset.rows, {}
    group_inputs = encoder.group_predictors.inputs
    if spec.per_group:
        group_inputs += encoder.membership_predictors.inputs
    for name in encoder.inputs:
        if name in dataset.groups:
            by_group = dataset.groups[name]
        elif name in group_inputs:
            first_rows = design.find_first_group_rows()
            first_values = rows[name].iloc[first_rows[design.group]].set_axis(rows.cells.index)
            rows.reject_cells(
                rows[name] != first_values,
                name,
                "{} differs from the group's first row, and a predictor of whole groups must be "
                "constant within each. Correct the cell, or move the column to predictors.",
            )
            by_group = first_values.iloc[first_rows].set_axis(encoder.groups)
        else:
            continue
        group_values[name] = serialize_group_values(by_group, name in encoder.ranges)
    return group_values


def _learn_offset_coding(spec: ModelSpec, rows: Table, trials: Floats) -> Coding:
    """Return the coding of the model's offsets, which is empty if it has none."""
    if not spec.offsets:
        return Coding()
    return learn_coding([parse_formula(build_offset_formula(spec))], rows, trials)


def _learn_component_labels(rows: Table, spec: ModelSpec) -> list[str]:
    """Return the labels in the known-membership column, checked against the component count."""
    if not spec.label_column:
        return []
    cells = rows[spec.label_column]
    counts = cells.value_counts()
    rows.reject_cells(
        cells.isin(counts.index[spec.components :]),
        spec.label_column,
        f"{{}} makes {len(counts)} labels for {spec.components} components. Correct the label, "
        "leave the cell blank if membership is unknown, or raise components.",
    )
    if len(counts) < spec.components and cells.notna().all():
        raise InputError(
            f"{rows.source}, column {spec.label_column!r}: every row "
            f"is labelled {format_values(counts.index)}, "
            f"which leaves some of the {spec.components} components empty. Lower components."
        )
    return get_levels(cells)
