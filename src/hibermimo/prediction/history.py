"""Classes and predictions for groups, conditional on their outcomes so far."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.data.grouping import Grouping
from hibermimo.fitting.draws import MIN_DRAW_COUNT, ParameterDraws
from hibermimo.likelihood.histories import (
    compute_history_membership,
    integrate_next_probabilities,
    sample_next_probabilities,
)
from hibermimo.model.nesting import Nesting
from hibermimo.model.parameters import Parameters
from hibermimo.model.row_patterns import find_distinct_rows
from hibermimo.model.structure import Model
from hibermimo.readers.labels import encode_levels, get_levels
from hibermimo.readers.table import Table

log = logging.getLogger(__name__)

_MAX_COST = 500_000_000  # inverse links, past which the draws are thinned
_NODES_PER_DIMENSION = 30  # about what each dimension of an integral costs
_BATCH_SIZE = 200  # groups to classify, or rows to predict
_MIN_EFFECTIVE_SIZE = 30  # of the importance weights


@dataclass(frozen=True)
class OutcomeHistory:
    """Rows with outcomes. Their groups are treated as new, whether or not they were fitted."""

    model: Model
    groups: list[str]
    groupings: dict[int, Grouping]  # by random term: the factors whose levels lie within groups
    design: Design  # sorted by group, with new codes for those, and the fit's for any other factor

    @classmethod
    def from_rows(cls, model: Model, table: Table, design: Design) -> Self:
        """Give new codes to the groups of `table`, whose encoding with outcomes is `design`."""
        group_column, groupings = str(model.encoder.group_column), {}
        problem = "an outcome needs its group. Name the group."
        table.reject_cells(table[group_column].isna(), group_column, problem)
        for index, grouping in enumerate(model.encoder.groupings):
            if grouping.in_groups:
                for name in grouping.labels:
                    table.reject_cells(table[name].isna(), name, problem)
                labels = Grouping.from_table(grouping.factor, tuple(grouping.labels), table).labels
                groupings[index] = grouping.model_copy(update={"labels": labels})
        history = cls(model, get_levels(table[group_column]), groupings, design)
        design = history.recode_rows(table, design)
        first_rows = design.take_rows(design.find_first_group_rows()[design.group])
        differs = (design.m != first_rows.m).any(axis=1) | (design.label != first_rows.label)
        table.reject_cells(
            differs & model.spec.per_group,
            group_column,
            "the rows of {} differ in a predictor of membership, or in their label. Correct them.",
        )
        return replace(history, design=design.take_rows(np.argsort(design.group, kind="stable")))

    def recode_rows(self, table: Table, design: Design) -> Design:
        """Return `design` in the history's codes, with the group -1 for a group that it lacks."""
        level = design.level.copy()
        for index, grouping in self.groupings.items():
            level[:, index] = grouping.encode_levels(table)
        group = encode_levels(table[str(self.model.encoder.group_column)], self.groups)
        return replace(design, group=group, level=level)

    def estimate_membership(self, draws: ParameterDraws) -> Floats:
        """Return the class probabilities given the outcomes, by (group, component)."""
        point = (
            draws.drop_group_nodes().thin_sample(self._choose_draw_count(len(self.design))).point
        )
        batches = []
        for first_group in range(0, len(self.groups), _BATCH_SIZE):
            bounds = np.searchsorted(self.design.group, [first_group, first_group + _BATCH_SIZE])
            rows = self.design.take_rows(slice(*bounds))
            membership = compute_history_membership(self.model, point.parameters, rows)
            batches.append(point.compute_mean(membership).T)
        return np.vstack(batches)

    def predict_rows(self, draws: ParameterDraws, rows: Design) -> Floats:
        """Return the estimate and the interval's limits for each of the recoded `rows`."""
        first_rows, indices = find_distinct_rows(rows.build_pattern_matrix(with_groups=True))
        rows, summary = rows.take_rows(first_rows), np.empty((len(first_rows), 3))
        if self._has_quadrature:
            row_count = 2 * int((np.bincount(self.design.group)[rows.group] + 1).sum())
            draws = draws.drop_group_nodes().thin_sample(self._choose_draw_count(row_count))
            batches = np.split(np.arange(len(rows)), range(_BATCH_SIZE, len(rows), _BATCH_SIZE))
        else:
            draws = draws.thin_sample(MIN_DRAW_COUNT)
            batches = [np.flatnonzero(rows.group == group) for group in np.unique(rows.group)]
        # In one call, so that the estimate and the draws share a quadrature grid.
        parameters = draws.sample
        if draws.evaluation_count > draws.draw_count:
            parameters = draws.point.parameters.append_draws(parameters)
        for batch in batches:
            integrated, drawn = self._predict_batch(parameters, rows.take_rows(batch))
            # The estimate integrates the group's effects out, and the interval spans them.
            estimate = draws.point.compute_mean(integrated[:, : len(draws.point)])
            interval = draws.inference.compute_interval(estimate, drawn[:, -draws.draw_count :])
            summary[batch] = np.column_stack([estimate, *interval])
        return summary[indices].clip(0, 1)

    def _predict_batch(self, parameters: Parameters, rows: Design) -> tuple[Floats, Floats]:
        """Return P(event) by (row, draw): with the groups' effects integrated out, and drawn.

        Without quadrature, `rows` must belong to one group.
        """
        if self._has_quadrature:
            return integrate_next_probabilities(self.model, parameters, self.design, rows)
        sampled = sample_next_probabilities(
            self.model, parameters, self.design, rows, self.groupings
        )
        if sampled.effective_size < _MIN_EFFECTIVE_SIZE:
            log.warning(
                "Group %r has too many given rows for a precise prediction. Fit it with the rest.",
                self.groups[rows.group[0]],
            )
        return sampled.mean, sampled.drawn

    def _choose_draw_count(self, row_count: int) -> int:
        """Return how many draws the integrals over `row_count` rows can use within `_MAX_COST`."""
        node_count = _NODES_PER_DIMENSION ** len(self.model.effect_terms)
        cost = row_count * self.model.spec.components * node_count
        return max(int(_MAX_COST // cost), MIN_DRAW_COUNT)

    @property
    def _has_quadrature(self) -> bool:
        """Whether a group's likelihood is made of integrals of one or two dimensions."""
        spec, is_nested = self.model.spec, len(self.groupings) == len(self.model.random_terms)
        has_one_class = spec.per_group or spec.components == 1
        return is_nested and has_one_class and bool(Nesting.from_model(self.model))
