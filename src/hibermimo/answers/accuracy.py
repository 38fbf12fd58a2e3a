"""The share of trials that a leave-one-out prediction classifies correctly."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from hibermimo.answers.context import AnswerContext
from hibermimo.answers.replicates import choose_replicate_count
from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.likelihood.group_effects import condition_on_rows
from hibermimo.likelihood.leave_one_out import compute_leave_out_shifts
from hibermimo.likelihood.mixture import build_label_mask
from hibermimo.likelihood.pointwise import (
    compute_row_weights,
    iterate_row_blocks,
)
from hibermimo.likelihood.probabilities import compute_probabilities, remove_labels
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model
from hibermimo.prediction.rows import estimate_probabilities

_MIN_PROBABILITY = 1e-12
# Each costs an integral for every group, and their part is the smaller one.
_MAX_POPULATION_DRAWS = 200


def compute_accuracy(context: AnswerContext) -> list[pd.DataFrame]:
    """Tabulate the accuracy at a threshold of 0.5, overall and then in each group."""
    design, groups = context.rows.design, context.model.encoder.groups
    count_correct = _build_correct_counter(
        context.draws.thin_sample(choose_replicate_count(design)), design
    )
    has_labels = design.label.max() >= 0
    correct_given = count_correct(design) if has_labels else np.full(len(design), np.nan)
    uses_labels = has_labels and context.rows.labels == "given"
    counts = pd.DataFrame(
        {
            "trials": design.trials,
            "events": design.successes,
            "accuracy": correct_given if uses_labels else count_correct(remove_labels(design)),
            "accuracy_given": correct_given,
        }
    )
    counts = counts.mul(design.weight, axis=0).assign(unweighted_trials=design.trials)
    by_group = counts.groupby(design.group).sum(min_count=1)[: len(groups)]
    sums = pd.concat([counts.sum(min_count=1).to_frame().T, by_group])
    shares = sums.div(sums["trials"].to_numpy(), axis=0)
    trials = sums["unweighted_trials"].to_numpy()
    majority = 0.5 + np.abs(shares["events"].to_numpy() - 0.5)
    return [shares.assign(group=["", *groups], trials=trials, majority=majority)]


def _build_correct_counter(draws: ParameterDraws, fitted: Design) -> Callable[[Design], Floats]:
    """Return a function that counts each row's correctly classified trials.

    Its argument is the `fitted` rows, with or without their labels.
    """
    model, sample, group_shifts = draws.model, draws.sample, np.zeros((2, len(fitted)))
    if (nodes := draws.group_nodes) is not None:
        # At a maximum, one outcome can rule a class or an intercept out, and no weight brings
        # that back. So the group's part is exact, and the draws give only the population's part.
        group_shifts = compute_leave_out_shifts(model, nodes, fitted)
        sample = sample.take_draws(slice(_MAX_POPULATION_DRAWS))
        maximum = nodes.take_draws(np.zeros(len(sample), dtype=np.int64))
        sample = replace(sample, sigma=maximum.sigma, correlation=maximum.correlation)
        sample = condition_on_rows(model, sample, fitted, None)
    by_class = model.spec.per_group and nodes is None

    def count_correct(scored: Design) -> Floats:
        shifts = _compute_leave_one_out_shifts(model, sample, fitted, scored, by_class)
        without_event, without_failure = (
            estimate_probabilities(draws, scored)[0] + group_shifts + shifts
        )
        events, failures = fitted.successes, fitted.trials - fitted.successes
        return np.asarray(events * (without_event > 0.5) + failures * (without_failure <= 0.5))

    return count_correct


def _compute_leave_one_out_shifts(
    model: Model, parameters: Parameters, fitted: Design, scored: Design, by_class: bool
) -> Floats:
    """Return by (event or non-event, row) how P(event) moves when one such trial is left out.

    Weighting each draw by the inverse of that trial's likelihood undoes its part in the fit.
    `by_class` also undoes its part in its group's membership.
    """
    shifts = np.empty((2, len(fitted)))
    for block in iterate_row_blocks(fitted, len(parameters)):
        rows = fitted.take_rows(block)
        by_output = compute_probabilities(model, parameters, scored.take_rows(block)).clip(
            _MIN_PROBABILITY, 1 - _MIN_PROBABILITY
        )
        overall, within = by_output[0], by_output[-model.spec.components :]
        shares = (
            compute_row_weights(parameters, rows)
            * build_label_mask(rows.label, model.spec.components)[..., None]
        )
        for outcome, likelihood in enumerate((within, 1 - within)):
            if by_class:
                weight = shares / likelihood
                left_out = (weight * within).sum(axis=(0, 2)) / weight.sum(axis=(0, 2))
            else:
                weight = 1 / (shares * likelihood).sum(axis=0).clip(1e-300)
                left_out = (weight * overall).sum(axis=1) / weight.sum(axis=1)
            shifts[outcome, block] = left_out - overall.mean(axis=1)
    return shifts
