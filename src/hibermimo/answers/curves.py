"""Average predictions along each predictor, and the observed shares to draw them over."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hibermimo.answers.adjusted_shares import compute_adjusted_shares
from hibermimo.answers.context import AnswerContext
from hibermimo.answers.estimand import Budget, Estimand
from hibermimo.answers.estimate import Estimate
from hibermimo.answers.input_columns import InputColumn, assign_bins
from hibermimo.arrays import Floats
from hibermimo.errors import InputError
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.model.structure import Model
from hibermimo.prediction.scenarios import ColumnValue, Scenario, is_group_membership_predictor
from hibermimo.readers.labels import format_label
from hibermimo.study.formula import parse_factor

MAX_CURVE_POINTS = 25
_MAX_GROUP_CURVES = 12
_POINT_COST = 1_000_000  # in inverse links
_GROUPS_PER_BUDGET = 8  # so many groups' curves together get the budget of one overall curve
_SPLINE_STRIDE = 4


def compute_curves(context: AnswerContext) -> list[pd.DataFrame]:
    """Set one raw column to each value in every row, and leave the others as they are."""
    model, draws, mean = context.model, context.draws, context.distinct_row_mean
    if not model.spec.is_grouped:
        columns = context.input_columns
        return [compute_curve(draws, mean, column).assign(scope="overall") for column in columns]

    group_means, group_names = _select_largest_groups(mean)
    tables = []
    for column in context.input_columns:
        new = compute_curve(draws, mean.move_to_new_groups(), column)
        if is_group_membership_predictor(model, column.name):
            tables += [new.assign(scope="overall"), new.assign(scope="new")]
            continue
        tables += [
            compute_curve(draws, mean, column).assign(scope="overall"),
            new.assign(scope="new"),
            compute_curve(draws, group_means, column, groups=group_names).assign(scope="group"),
        ]
    return tables


def compute_bins(context: AnswerContext) -> list[pd.DataFrame]:
    """Tabulate the observed and fitted shares of events at each level, or in bins of a number.

    In a component, each row counts by its probability of membership.
    """
    design, tables = context.design, []
    fitted = context.estimate_row_probabilities(design)
    weights = design.weight * np.vstack([np.ones(len(design)), context.membership])
    for column in context.input_columns:
        codes = (
            column.codes if column.levels else assign_bins(column.values, design.weighted_trials)
        )
        labels = list(map(format_label, column.levels))
        adjusted = compute_adjusted_shares(context, column, codes, np.arange(len(design)))
        for output, component in enumerate(context.draws.components):
            counts = pd.DataFrame(
                {
                    "trials": design.trials,
                    "observed": design.successes,
                    "fitted": design.trials * fitted[output],
                    "value": design.trials * (np.nan if column.levels else column.values),
                }
            )
            sums = counts.mul(weights[output], axis=0).groupby(codes).sum(min_count=1)
            sums = sums[(sums.index >= 0) & (sums["trials"] > 0)]
            table = sums.div(sums["trials"], axis=0).assign(trials=sums["trials"])
            table["adjusted"] = adjusted[output, table.index]
            level = [labels[code] for code in table.index] if labels else ""
            tables.append(table.assign(predictor=column.name, level=level, component=component))
    return tables


def compute_curve(
    draws: ParameterDraws,
    mean: Estimand,
    column: InputColumn,
    values: Sequence[ColumnValue] = (),
    groups: Sequence[str] = (),
) -> pd.DataFrame:
    """Tabulate `mean` with `column` at each of `values`, by default its levels or a grid.

    There is a curve for the whole model and each component or, if `groups` names the subgroups
    of `mean`, for each of those. Values that leave a term undefined are left out.
    """
    key, curve_names = ("group", groups) if groups else ("component", draws.components)
    cost = _POINT_COST * len(groups) // _GROUPS_PER_BUDGET or _POINT_COST

    def estimate_points(values: Sequence[ColumnValue], stride: int = 1) -> Estimate:
        estimand = replace(mean, scenarios=[Scenario({column.name: value}) for value in values])
        return estimand.compute_estimate(draws, Budget(cost, cost, scenario_stride=stride))

    def is_defined(value: ColumnValue) -> bool:
        """Return whether every term of the model can be evaluated at `value`."""
        try:
            estimate_points([value])
        except InputError:  # a term such as log(a - b) is undefined for some rows
            return False
        return True

    values = values or column.levels or _build_grid(column.values)
    try:
        stride = _SPLINE_STRIDE if _can_interpolate(draws.model, column, values) else 1
        estimate = estimate_points(values, stride)
    except InputError:
        if not (values := list(filter(is_defined, values))):
            return pd.DataFrame()
        estimate = estimate_points(values)
    by_curve = np.arange(estimate.value.size).reshape(len(values), -1).T[: len(curve_names)]
    points = list(values) * len(curve_names)
    return pd.DataFrame(
        {
            "predictor": column.name,
            **({"level": list(map(format_label, points))} if column.levels else {"value": points}),
            key: np.repeat(curve_names, len(values)),
            **estimate.flatten_quantities()[by_curve].summarise_interval(),
        }
    )


def _select_largest_groups(mean: Estimand) -> tuple[Estimand, list[str]]:
    """Return the whole model's mean in each of the largest groups, and those groups' names."""
    group = mean.predictor.design.group
    sizes = np.bincount(group, mean.weights[0])
    largest = np.sort(np.argsort(-sizes, kind="stable")[:_MAX_GROUP_CURVES])
    rows = np.flatnonzero(np.isin(group, largest))
    mean, subgroups = mean.take_rows(rows), np.searchsorted(largest, group[rows])
    names = [mean.predictor.model.groups[index] for index in largest]
    return replace(
        mean, weights=mean.weights[:1], subgroups=subgroups, spans_group_classes=False
    ), names


def _can_interpolate(model: Model, column: InputColumn, values: Sequence[ColumnValue]) -> bool:
    """Return whether `values` are a fine, even grid, along which the linear predictor is linear."""
    if column.levels or len(values) != MAX_CURVE_POINTS or len(values) <= 4 * _SPLINE_STRIDE:
        return False
    steps = np.diff(np.array(values, dtype=float))
    texts = (text for coding in model.encoder.codings.values() for text in coding.factors)
    factors = [factor for factor in map(parse_factor, texts) if column.name in factor.columns]
    is_linear = all(factor.is_column and factor.transform in (None, "scale") for factor in factors)
    return is_linear and bool(np.allclose(steps, steps[0]))


def _build_grid(values: Floats) -> list[float]:
    """Return the distinct values or, if they are many, an even grid over their range."""
    grid = np.unique(values)
    if len(grid) > MAX_CURVE_POINTS:
        grid = np.linspace(grid[0], grid[-1], MAX_CURVE_POINTS)
    return list(map(float, grid))
