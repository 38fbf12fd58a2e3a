"""The probability of each class along the predictors of membership, averaged over the units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self, override

import numpy as np
import pandas as pd

from hibermimo.answers.context import AnswerContext
from hibermimo.answers.curves import compute_curve
from hibermimo.answers.estimand import Estimand
from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.fitting.membership import get_membership_weights
from hibermimo.model.parameters import Parameters, compute_log_weights
from hibermimo.model.row_patterns import find_distinct_rows
from hibermimo.model.structure import Model
from hibermimo.prediction.mean_weights import MeanWeights
from hibermimo.prediction.predictor import Predictor
from hibermimo.prediction.scenarios import Scenario, find_dependent_columns


@dataclass(frozen=True)
class MembershipPredictor(Predictor):
    """Predicts classes before any outcome is seen. Output c + 1 is class c, and 0 their sum."""

    @override
    def merge_rows(self, scenario: Scenario) -> tuple[Self, Ints]:
        """Return the rows with distinct predictors of membership, and each row's index in them."""
        inputs = self.model.encoder.membership_predictors.inputs
        names = [name for name in inputs if name not in scenario.values]
        codes = [pd.factorize(self.table[name], sort=True)[0] for name in names]
        first_rows, indices = find_distinct_rows(np.column_stack([np.zeros(len(self)), *codes]))
        return self.take_rows(first_rows), indices

    @override
    def predict_means(
        self, parameters: Parameters, scenarios: Sequence[Scenario], weights: MeanWeights
    ) -> Floats:
        """Return the weighted means of P(class), with shape (scenario, mean, draw)."""
        designs = (self.encode_scenarios([scenario]) for scenario in scenarios)
        return np.concatenate(
            [self._sum_blocks(_predict_classes, 1, parameters, rows, weights) for rows in designs]
        )


def build_membership_mean(context: AnswerContext) -> Estimand:
    """Return the mean probability of each class over a mixture's fitted groups, or else rows."""
    model, design, variation = context.model, context.rows.design, context.sampling_variation
    rows = design.find_first_group_rows() if model.spec.per_group else np.arange(len(design))
    weight = get_membership_weights(model, design)
    predictor = MembershipPredictor(model, design, context.rows.dataset.rows)
    return Estimand(
        predictor.take_rows(rows).move_to_new_groups(),
        np.tile(weight, (1 + model.spec.components, 1)),
        sampling_variation=variation and variation.take_rows(rows),
    )


def compute_membership_curves(context: AnswerContext) -> list[pd.DataFrame]:
    """Set one predictor of membership to each value in every unit, and average P(class)."""
    inputs = context.model.encoder.membership_predictors.inputs
    if not inputs or len(context.draws.components) == 1:
        return []
    mean = build_membership_mean(context)
    columns = (column for column in context.input_columns if column.name in inputs)
    tables = (compute_curve(context.draws, mean, column) for column in columns)
    return [table[table["component"] != ""] for table in tables if len(table)]


def select_outcome_curves(
    model: Model, curves: pd.DataFrame, membership: pd.DataFrame
) -> pd.DataFrame:
    """Return the rows of the table `curves` that are worth drawing beside `membership` curves.

    A column that only predicts membership has a constant curve within each component. The whole
    model's curve stands in for its class probabilities in a fit that was saved without them.
    """
    inputs = model.encoder.membership_predictors.inputs
    names = [name for name in inputs if list(find_dependent_columns(model, [name])) == ["m"]]
    is_substitute = (curves["component"] == "") & ~curves["predictor"].isin(membership["predictor"])
    return curves[~curves["predictor"].isin(names) | is_substitute]


def _predict_classes(parameters: Parameters, rows: Design) -> Iterator[Floats]:
    """Yield, once, ones and then the classes' probabilities, by (output, row, draw)."""
    probabilities = np.exp(compute_log_weights(parameters.alpha, rows.m))
    yield np.concatenate([np.ones_like(probabilities[:1]), probabilities])
