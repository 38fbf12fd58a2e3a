"""The classes of single groups or rows, and the units' other columns for a profile."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hibermimo.answers.fingerprint import DataFingerprint
from hibermimo.answers.new_rows import NewRows
from hibermimo.data.design import Design
from hibermimo.data.prepare import Dataset
from hibermimo.data.source import SourceTables, is_integer_valued
from hibermimo.data.wide import parse_row_number
from hibermimo.errors import InputError
from hibermimo.fitting.draws import MIN_DRAW_COUNT, ParameterDraws
from hibermimo.likelihood.pointwise import compute_membership_probabilities
from hibermimo.model.structure import Model
from hibermimo.prediction.history import OutcomeHistory
from hibermimo.readers.columns import ColumnTypeHint, convert_columns
from hibermimo.readers.formats import read_frame
from hibermimo.readers.labels import encode_levels, format_label
from hibermimo.readers.sheet import ReadRequest
from hibermimo.readers.table import Table
from hibermimo.study.latent_classes import PERSON
from hibermimo.study.schema import ColumnRoles


def classify_units(draws: ParameterDraws, rows: NewRows) -> pd.DataFrame:
    """Return each unit's class probabilities, as in membership.csv, with `group` or `row`."""
    model = draws.model
    if model.spec.per_group:
        history = OutcomeHistory.from_rows(model, rows.table, rows.design)
        key, units, probability = (
            "group",
            np.array(history.groups),
            history.estimate_membership(draws),
        )
    else:
        parameters = draws.thin_sample(10 * MIN_DRAW_COUNT).point.parameters
        key, units = "row", rows.design.row
        probability = compute_membership_probabilities(model, parameters, rows.design)
    keys = {
        key: np.repeat(units, len(model.components)),
        "component": model.components * len(units),
    }
    return pd.DataFrame({**keys, "probability": probability.ravel()})


def convert_group_labels(labels: pd.Series, column: pd.Series | None) -> pd.Series:
    """Convert groups' `labels` to the type of the user's `column` of ids.

    Without that column, the labels are the numbers of a wide table's rows.
    """
    return convert_integer_labels(labels) if column is None or is_integer_valued(column) else labels


def convert_integer_labels(labels: pd.Series) -> pd.Series:
    """Convert each label that is a whole number to an integer, and keep the other labels."""
    codes, distinct = pd.factorize(labels, use_na_sentinel=False)
    values = [int(v) if str(v).removeprefix("-").isdecimal() else v for v in distinct.tolist()]
    if not any(isinstance(value, int) for value in values):
        return labels
    return pd.Series(pd.Series(values).to_numpy()[codes], labels.index, name=labels.name)


def mark_modal_classes(model: Model, membership: pd.DataFrame) -> pd.DataFrame:
    """Return `membership` with the column `modal`, which marks each unit's likeliest class."""
    probability = membership["probability"].to_numpy().reshape(-1, model.spec.components)
    modal = np.eye(model.spec.components, dtype=bool)[probability.argmax(axis=1)]
    columns = ["group" if model.spec.per_group else "row", "component", "probability"]
    return membership[columns].assign(modal=modal.ravel())


def get_unit_weight_column(model: Model, columns: ColumnRoles) -> str | None:
    """Return the column that weights a mixture's units: its groups, or else its rows."""
    return (columns.group_weight_column if model.spec.per_group else None) or columns.weights


def _build_profile_type_hints(
    model: Model, columns: ColumnRoles, names: Sequence[str]
) -> dict[str, ColumnTypeHint]:
    """Return how to read the columns `names`, and those of any sampling design."""
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError("name the columns to profile, as in columns=['age', 'died'].")
    readings = {
        name: ColumnTypeHint("category", columns.get_declared_levels(name))
        if name in columns.categorical
        else ColumnTypeHint("any")
        for name in names
    }
    for name in filter(None, (columns.strata, columns.clusters)):
        readings[name] = ColumnTypeHint("id")
    if weight_column := get_unit_weight_column(model, columns):
        readings[weight_column] = ColumnTypeHint("number")
    return readings


def read_fitted_units(
    model: Model, source: SourceTables, dataset: Dataset, names: Sequence[str]
) -> Table:
    """Return the columns `names` of the user's tables, with a row for each unit of membership."""
    columns, readings = source.columns, _build_profile_type_hints(model, source.columns, names)
    table, key = source.join_columns(dataset, readings)[0], str(columns.group)
    if not model.spec.per_group:
        return table
    table = table.replace_cells(table.cells[list(dict.fromkeys([key, *readings]))])
    return _collapse_to_groups(table, model, columns)


def read_frame_units(
    model: Model,
    fingerprint: DataFingerprint,
    membership: pd.DataFrame,
    frame: pd.DataFrame,
    names: list[str],
) -> Table:
    """Return the columns `names` of `frame`, with a row for each unit of membership.

    `frame` has the fitted groups. If the units have no names, it must be the fitted frame.
    """
    columns = fingerprint.settings
    is_named = model.spec.per_group and columns.group != PERSON
    readings = _build_profile_type_hints(model, columns, names)
    readings |= {str(columns.group): ColumnTypeHint("id", model.groups)} if is_named else {}
    sheet = read_frame(frame, ReadRequest(list(readings), decimal=columns.decimal))
    sheet.require_columns(readings)
    table = convert_columns(sheet, readings)
    if is_named:
        return _collapse_to_groups(table, model, columns)
    if fingerprint.frame_rows is None:
        raise InputError(
            "the fit was made from a file, so its units cannot be matched to rows of `frame`. "
            "Name the columns under `profiles` in its study."
        )
    if not fingerprint.has_rows_of_frame(frame):
        raise InputError("give the data frame that was fitted, with all its rows in order.")
    units = membership["group" if model.spec.per_group else "row"][:: model.spec.components]
    return table.replace_cells(
        table.cells.loc[[parse_row_number(format_label(unit)) for unit in units]]
    )


def encode_fitted_rows(
    model: Model, fingerprint: DataFingerprint, frame: pd.DataFrame, units: Table
) -> Design:
    """Encode again the rows of the fitted `frame` that are the `units` of a per-row mixture."""
    columns, row_numbers = fingerprint.settings, units.cells.index
    # A counted row is among the units once for each count, and a row of items once for each item.
    rows = frame.iloc[(row_numbers.unique() if columns.items else row_numbers) - 1]
    rows = rows.drop(columns=columns.counts or [], errors="ignore")
    design = NewRows.read_with_outcomes(model, fingerprint, rows, "the data frame").design
    if len(design) != len(units):
        raise InputError("the fitted rows cannot be rebuilt from `frame`. Fit the model again.")
    return design


def _collapse_to_groups(table: Table, model: Model, columns: ColumnRoles) -> Table:
    """Return one row for each fitted group. Raise if a column varies within a group."""
    groups, weights = model.groups, None if columns.group_weight_column else columns.weights
    codes = encode_levels(table[str(columns.group)], groups)
    if missing_count := len(groups) - len(np.unique(codes[codes >= 0])):
        raise InputError(
            f"{table.source}: {missing_count:,} of the {len(groups):,} fitted groups have no row. "
            "Give each a row, with blanks for what is not known."
        )
    table = table.replace_cells(table.cells[codes >= 0])
    grouped = table.cells.groupby(codes[codes >= 0])
    for name in table.cells.columns.drop([weights] if weights else []):
        differs = table[name].notna() & (table[name] != grouped[name].transform("first"))
        problem = "{} differs from its group's first row, and a class is a whole group's."
        table.reject_cells(differs, name, f"{problem} Give one value for each group.")
    first_values = grouped.first()
    return table.replace_cells(
        first_values.assign(**{weights: grouped[weights].mean()}) if weights else first_values
    )
