"""Each class's probability along time or over items, beside its members' observed shares."""

import numpy as np
import pandas as pd

from hibermimo.answers.adjusted_shares import compute_adjusted_shares
from hibermimo.answers.context import AnswerContext
from hibermimo.answers.curves import MAX_CURVE_POINTS, compute_curve
from hibermimo.answers.input_columns import InputColumn, assign_bins
from hibermimo.arrays import Floats, Ints
from hibermimo.prediction.scenarios import ColumnValue
from hibermimo.readers.labels import format_label

_MAX_ARMS = 6


def compute_trajectories(context: AnswerContext) -> list[pd.DataFrame]:
    """Follow each column that varies within groups, overall and by each column that does not."""
    if not (context.model.spec.per_group and context.draws.identified):
        return []
    design = context.design
    first_rows = design.find_first_group_rows()[design.group]
    within_group_columns = []
    subsets: list[tuple[dict[str, str], Ints]] = [({}, np.arange(len(design)))]
    for column in context.input_columns:
        values = column.codes if column.levels else column.values
        if (values != values[first_rows]).any():
            within_group_columns.append(column)
        elif len(column.levels) <= _MAX_ARMS:
            subsets += [
                (
                    {"by": column.name, "by_level": format_label(level)},
                    np.flatnonzero(values == code),
                )
                for code, level in enumerate(column.levels)
            ]
    return [
        _compute_trajectory(context, column, rows).assign(**keys)
        for column in within_group_columns
        for keys, rows in subsets
    ]


def _compute_trajectory(context: AnswerContext, column: InputColumn, rows: Ints) -> pd.DataFrame:
    """Tabulate each class's curve along `column` in new groups, with `rows`' observed shares."""
    mean = context.row_mean.take_rows(
        np.flatnonzero(np.isin(context.averaged_rows.source_rows, rows))
    )
    design = context.design.take_rows(rows)
    if column.levels:
        codes, points = column.codes[rows], list(column.levels)
    else:
        codes, points = _choose_points(column.values[rows], design.weighted_trials)
    curves = compute_curve(context.draws, mean.move_to_new_groups(), column, points)
    if curves.empty:
        return curves
    keys = {"level": list(map(format_label, points))} if column.levels else {"value": points}
    observed, weights = [], design.weighted_trials * context.membership[:, rows]
    adjusted = compute_adjusted_shares(context, column, codes, rows)[1:]
    for component, weight, adjusted_shares in zip(
        context.model.components, weights, adjusted, strict=True
    ):
        if not weight.any():
            continue
        trials, events = (
            np.bincount(codes + 1, counts, len(points) + 1)[1:]
            for counts in (weight, weight * design.successes / design.trials)
        )
        shares = events / np.where(trials > 0, trials, np.nan)
        observed.append(
            pd.DataFrame(keys).assign(
                component=component, trials=trials, observed=shares, adjusted=adjusted_shares
            )
        )
    return curves.merge(pd.concat(observed))


def _choose_points(values: Floats, trials: Floats) -> tuple[Ints, list[ColumnValue]]:
    """Return each value's point, and the points: the distinct values or, if many, bins' means."""
    points, codes = np.unique(values, return_inverse=True)
    if len(points) > MAX_CURVE_POINTS:
        codes = assign_bins(values, trials)
        points = np.bincount(codes, values * trials) / np.bincount(codes, trials)
    return codes, points.tolist()
