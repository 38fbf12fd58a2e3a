"""Predicted probabilities for single rows, and warnings about rows unlike the fitted ones."""

from functools import partial

import numpy as np
import pandas as pd

from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.data.design import Design
from hibermimo.data.encoder import Encoder
from hibermimo.errors import format_values
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.likelihood.pointwise import iterate_row_blocks
from hibermimo.likelihood.probabilities import compute_probabilities
from hibermimo.model.parameters import Parameters
from hibermimo.model.row_patterns import find_distinct_rows
from hibermimo.model.structure import Model
from hibermimo.readers.labels import format_label
from hibermimo.readers.table import Table
from hibermimo.study.formula import parse_factor

NEW_GROUPS_REMEDY = "Add it, with blank cells for rows of new groups."
_EXTRAPOLATION_MARGIN = 0.25  # as a share of the fitted range


def predict_rows(draws: ParameterDraws, design: Design) -> pd.DataFrame:
    """Return each row's `probability` of the event, with `lower` and `upper`."""
    distinct, indices = _merge_encoded_rows(draws.model, design)
    summary = np.empty((len(distinct), 3))
    for block in iterate_row_blocks(distinct, draws.evaluation_count):
        predict_block = partial(_predict_whole_model, draws.model, distinct.take_rows(block))
        summary[block] = np.column_stack(list(draws.summarise_quantity(predict_block).values()))
    return pd.DataFrame(summary[indices].clip(0, 1), columns=["probability", "lower", "upper"])


def estimate_probabilities(draws: ParameterDraws, design: Design) -> Floats:
    """Return the point estimate of P(event), by (the whole model and each component, row)."""
    model, point = draws.model, draws.point
    distinct, indices = _merge_encoded_rows(model, design)
    row_blocks = list(iterate_row_blocks(distinct, len(point)))
    values = [
        point.compute_mean(
            compute_probabilities(model, point.parameters, distinct.take_rows(block))
        )
        for block in row_blocks
    ]
    return np.hstack(values)[:, np.argsort(np.concatenate(row_blocks))[indices]]


def list_prediction_warnings(
    model: Model, table: Table, design: Design, as_fitted: Bools | None = None
) -> list[str]:
    """Return a warning for each way in which rows of `table` differ from the fitted ones.

    `design` is the encoded table. `as_fitted` is false for the rows whose groups are learnt from
    other outcomes than the fit's, which get no warning about their groups.
    """
    encoder, messages = model.encoder, []
    as_fitted = np.ones(len(design), dtype=bool) if as_fitted is None else as_fitted
    table, in_fitted_group = encoder.complete_inputs(table), as_fitted & (design.group >= 0)

    def describe_rows(mask: Bools) -> str:
        return f"{mask.sum():,} row(s), the first of them row {design.row[mask][0]},"

    factors = {
        grouping.factor: (list(grouping.labels), codes)
        for grouping, codes in zip(encoder.groupings, design.level.T, strict=True)
    }
    if model.spec.per_group:
        factors[str(encoder.group_column)] = ([str(encoder.group_column)], design.group)
    for factor, (columns, codes) in factors.items():
        if (is_new := as_fitted & (codes < 0) & table[columns[-1]].notna().to_numpy()).any():
            levels = table.cells.loc[is_new, columns].drop_duplicates().to_numpy()
            names = (":".join(map(format_label, level)) for level in levels)
            messages.append(
                f"{describe_rows(is_new)} are in groups that were not fitted "
                f"({format_values(names, max_count=3)}). Each is "
                f"predicted as a new group of {factor!r}."
            )
    if len(model.group_terms) > 1:
        differs = in_fitted_group & _find_differing_rows(design.w, model.group_w[design.group])
        if differs.any():
            messages.append(
                f"{describe_rows(differs)} have other group predictors than their group was fitted "
                "with. The new values are used, and the group keeps its fitted random effects."
            )
    membership = encoder.membership_predictors
    if model.spec.per_group and encoder.group_values.keys() >= set(membership.inputs):
        fitted = membership.build_matrix(encoder.build_group_table())[design.group]
        if (differs := in_fitted_group & _find_differing_rows(design.m, fitted)).any():
            messages.append(
                f"{describe_rows(differs)} have other predictors of membership than their group "
                "was fitted with. A fitted group keeps its membership: leave the group blank to "
                "see the change."
            )
    for name, (low, high) in encoder.ranges.items():
        if (is_outside := is_far_outside_range(encoder, name, table.get_numbers(name))).any():
            messages.append(
                f"{describe_rows(is_outside)} have {name!r} far outside the fitted range of "
                f"{low:g} to {high:g}. Their predictions are extrapolations."
            )
    return messages


def is_far_outside_range(encoder: Encoder, name: str, values: Floats) -> Bools:
    """Return which `values` of the column `name` lie well beyond its fitted range.

    Under a logarithm, a value just above zero is far from all that was fitted.
    """
    low, high = encoder.ranges[name]
    margin = _EXTRAPOLATION_MARGIN * (high - low)
    lower_limit = low - margin
    factors = (text for coding in encoder.codings.values() for text in coding.factors)
    if low > 0 and any("log(" in text and name in parse_factor(text).columns for text in factors):
        lower_limit = low * (low / high) ** _EXTRAPOLATION_MARGIN
    return (values < lower_limit) | (values > high + margin)


def _predict_whole_model(model: Model, design: Design, parameters: Parameters) -> Floats:
    """Return P(event) by (row, draw), mixed over the components."""
    return np.asarray(compute_probabilities(model, parameters, design)[0])


def _merge_encoded_rows(model: Model, design: Design) -> tuple[Design, Ints]:
    """Return the rows that differ in their probabilities, and each row's index among them."""
    first_rows, indices = find_distinct_rows(
        design.build_pattern_matrix(with_groups=model.spec.per_group)
    )
    return design.take_rows(first_rows), indices


def _find_differing_rows(given: Floats, fitted: Floats) -> Bools:
    """Return which rows of two matrices differ by more than rounding."""
    return np.asarray(~np.isclose(given, fitted, rtol=1e-6, atol=1e-9).all(axis=1))
