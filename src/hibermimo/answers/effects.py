"""Average effects: set a raw column to two values in every row, and average the change in P."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from hibermimo.answers.context import AnswerContext
from hibermimo.answers.estimand import Budget
from hibermimo.answers.estimate import Estimate
from hibermimo.answers.input_columns import compute_quartiles
from hibermimo.arrays import Bools, Floats
from hibermimo.errors import InputError
from hibermimo.prediction.scenarios import ColumnValue, Scenario, is_group_membership_predictor
from hibermimo.readers.labels import format_label

# In inverse links. A predictor with many levels shares the first, but each level gets the second.
_TOTAL_COST, _MIN_COST_PER_VALUE = 200_000_000, 16_000_000
_SAMPLING_COST = 100_000_000
_ROUNDING_ERROR = 1e-10  # in percentage points


def get_effect_budget(value_count: int) -> Budget:
    """Return the budget for comparing `value_count` values, in the table and in a question."""
    return Budget(max(_TOTAL_COST // value_count, _MIN_COST_PER_VALUE), _SAMPLING_COST)


def subtract_reference(means: Floats, value_count: int) -> Floats:
    """Return each value's mean minus the reference's, in percentage points.

    Along its first axis, `means` has runs of `value_count` scenarios, the reference first in each.
    """
    runs = means.reshape(-1, value_count, *means.shape[1:])
    return (100 * (runs[:, 1:] - runs[:, :1])).reshape(-1, *means.shape[1:])


def compute_effects(context: AnswerContext) -> list[pd.DataFrame]:
    """Tabulate the default effects, without the components in which a predictor has no part."""
    components, tables = context.draws.components, []
    for keys, effect in context.compute_once(estimate_default_effects):
        reported = effect[: len(components)]
        table = pd.DataFrame({"component": components, **keys, **reported.summarise_interval()})
        tables.append(table[is_nonzero(reported)])
    return tables


def estimate_default_effects(context: AnswerContext) -> list[tuple[dict[str, str], Estimate]]:
    """Compare each level with the reference, and each number's upper quartile with its lower.

    Returns each effect's keys in the table, and its estimate for the whole model and then for each
    component. A component's effect is the mean over its members.
    """
    effects, rows = [], context.averaged_rows
    for column in context.input_columns:
        values = column.levels or compute_quartiles(
            rows.table.get_numbers(column.name), rows.weight
        )
        try:
            effects += _estimate_column_effects(context, column.name, values)
        except InputError:
            continue  # a term such as log(a - b) is undefined for some rows at those values
    return effects


def is_nonzero(effect: Estimate) -> Bools:
    """Return for each quantity whether it exceeds rounding error in any draw."""
    return np.asarray(np.abs(effect.draws).max(axis=-1) > _ROUNDING_ERROR)


def _estimate_column_effects(
    context: AnswerContext, name: str, values: Sequence[ColumnValue]
) -> list[tuple[dict[str, str], Estimate]]:
    """Compare each later one of `values` with the first."""
    scope, estimand = "fitted", context.distinct_row_mean
    if is_group_membership_predictor(context.model, name):
        scope, estimand = "new", estimand.move_to_new_groups()
    scenarios = [Scenario({name: value}) for value in values]
    contrast = partial(subtract_reference, value_count=len(values))
    estimand = replace(estimand, scenarios=scenarios, contrast=contrast)
    estimate = estimand.compute_estimate(context.draws, get_effect_budget(len(values)))
    reference, *levels = map(format_label, values)
    keys = {"predictor": name, "reference": reference, "scope": scope}
    return [(keys | {"level": level}, estimate[index, :, 0]) for index, level in enumerate(levels)]
