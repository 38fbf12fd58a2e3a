"""People's responses to items, beside the probabilities that a latent class model gives them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logit

from hibermimo.answers.context import AnswerContext
from hibermimo.answers.input_columns import InputColumn
from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.data.design import Design
from hibermimo.fitting.draws import MIN_DRAW_COUNT, ParameterDraws
from hibermimo.likelihood.mixture import compute_responsibilities
from hibermimo.likelihood.pointwise import compute_row_weights
from hibermimo.likelihood.probabilities import mark_groups_as_new, remove_labels
from hibermimo.prediction.rows import estimate_probabilities
from hibermimo.readers.labels import format_label

_MIN_PROBABILITY = 1e-12
_LINK_STEP = 0.01  # of the linear predictor, in a central difference


@dataclass(frozen=True)
class ItemResponses:
    """The fitted rows by (person, item). An item that was not answered is 0 in every array."""

    names: list[str]
    rows: Ints  # (person, item): the index of the fitted row
    is_answered: Bools  # (person, item)
    responses: Floats  # (person, item)
    probabilities: Floats  # (component, person, item)
    link_slopes: Floats  # the same shape: the log odds' derivative in the linear predictor
    shares: Floats  # (component, person), before the responses are seen
    weight: Floats  # (person,), with a mean of 1
    label: Ints  # (person,): the known component, or -1

    @classmethod
    def from_context(cls, context: AnswerContext) -> Self | None:
        """Return None unless the rows are items that are independent given a person's class."""
        if (column := _find_item_column(context)) is None:
            return None
        design, draws = context.rows.design, context.draws.thin_sample(MIN_DRAW_COUNT)
        first_rows, new_rows = design.find_first_group_rows(), mark_groups_as_new(design)
        rows = np.full((len(first_rows), len(column.levels)), -1)
        rows[design.group, column.codes] = np.arange(len(design))
        is_answered, rows = rows >= 0, rows.clip(0)
        people = new_rows.take_rows(first_rows)
        shares = draws.point.compute_mean(compute_row_weights(draws.point.parameters, people))
        return cls(
            names=list(map(format_label, column.levels)),
            rows=rows,
            is_answered=is_answered,
            responses=design.successes[rows] * is_answered,
            probabilities=_estimate_by_component(draws, new_rows)[:, rows] * is_answered,
            link_slopes=_compute_link_slopes(draws, new_rows)[:, rows] * is_answered,
            shares=shares + np.zeros(len(people)),
            weight=people.group_weight,
            label=people.label,
        )

    @cached_property
    def errors(self) -> Floats:
        """The responses minus their probabilities, by (component, person, item)."""
        return self.responses - self.probabilities

    @cached_property
    def log_likelihoods(self) -> Floats:
        """The log probability of the answered items, by (component, person)."""
        return np.asarray(np.log1p(-np.abs(self.errors)).sum(axis=2))

    @cached_property
    def membership(self) -> Floats:
        """The probability of each class given the responses and label, by (component, person)."""
        log_shares = np.log(self.shares.clip(1e-300))
        return compute_responsibilities(
            self.log_likelihoods[..., None], log_shares[..., None], self.label
        )[..., 0]


def _estimate_by_component(draws: ParameterDraws, design: Design, offset: float = 0) -> Floats:
    """Return P(event) by (component, row), with `offset` added to the linear predictor."""
    if offset:
        offsets = np.column_stack([design.offsets, np.full(len(design), offset)])
        design = replace(design, offsets=offsets)
    outputs = estimate_probabilities(draws, remove_labels(design))
    return outputs[-draws.model.spec.components :].clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)


def _compute_link_slopes(draws: ParameterDraws, design: Design) -> Floats:
    """Return the derivative of the log odds in the linear predictor, by (component, row)."""
    if draws.model.spec.link == "logit":
        return np.ones((draws.model.spec.components, len(design)))
    upper, lower = (
        logit(_estimate_by_component(draws, design, step)) for step in (_LINK_STEP, -_LINK_STEP)
    )
    return np.asarray((upper - lower) / (2 * _LINK_STEP))


def _find_item_column(context: AnswerContext) -> InputColumn | None:
    """Return the first categorical column of which no person (group) has a level twice."""
    spec, design = context.model.spec, context.design
    is_independent = not spec.is_multilevel and (spec.per_group or spec.components == 1)
    if not (is_independent and 0 < design.group.max() + 1 < len(design)):
        return None
    if design.trials.max() != 1:
        return None
    for column in context.input_columns:
        if column.levels and column.codes.min() >= 0:
            counts = np.bincount(design.group * len(column.levels) + column.codes)
            if counts.max() == 1:
                return column
    return None
