"""Data sets simulated for the fitted rows, reduced to counts of events for predictive checks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from hibermimo.answers.check_rows import Basis, CheckRows, select_check_rows
from hibermimo.answers.context import AnswerContext
from hibermimo.answers.input_columns import assign_bins
from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.fitting.draws import MIN_DRAW_COUNT
from hibermimo.likelihood.group_effects import condition_on_rows, redraw_groups
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model
from hibermimo.prediction.simulation import simulate_blocks

# Keeps each random stream apart from the fit's, which starts from the same seed.
_POSTERIOR_STREAM, _PRIOR_STREAM = 1, 2
_MAX_REPLICATES = 1_000
_MAX_OUTCOMES = 5_000_000


@dataclass(frozen=True)
class EventCounts:
    """Events in subsets of the rows.

    The first data set is the observed one. If missing rows are imputed, the first half of the data
    sets are completed ones instead, each from the same draw as its replicate in the second half.
    """

    events: Floats  # (subset, data set), under any sampling weights
    weighted_trials: Floats  # (subset,)
    trial_count: Floats  # (subset,), unweighted
    observed_count: int  # of the data sets that are observed or completed

    @property
    def shares(self) -> Floats:
        """Events per weighted trial, by (group or bin, data set)."""
        return self.events / self.weighted_trials[:, None]

    def split_data_sets(self, values: Floats) -> tuple[Floats, Floats]:
        """Split the last axis of `values` into the observed data sets and the simulated ones."""
        return values[..., : self.observed_count], values[..., self.observed_count :]

    @cached_property
    def standardised_events(self) -> Floats:
        """Residuals by (subset, data set), which treat an observed data set like a replicate.

        Their mean and sd are those of the replicates together with the draw's observed data set.
        """
        observed, simulated = self.split_data_sets(self.events)
        count, mean = simulated.shape[1] + 1, simulated.mean(axis=1, keepdims=True)
        shift = (observed - mean) / count
        sd = np.sqrt((count - 1) * (simulated.var(axis=1, keepdims=True) / count + shift**2))
        return np.hstack([(part - mean - shift) / sd.clip(1e-9) for part in (observed, simulated)])


@dataclass(frozen=True)
class Replicates:
    """The observed and the simulated events, by group and by bin of predicted probability."""

    rows: CheckRows
    by_group: EventCounts  # rows without groups count as one group
    by_bin: EventCounts
    row_bins: Ints
    observed_events: Floats  # by row, unweighted; for a missing row, the mean of its imputations
    expected_events: Floats  # by row, unweighted: the mean of the replicates

    @property
    def basis(self) -> Basis:
        return self.rows.basis

    @property
    def bin_probabilities(self) -> Floats:
        """Each bin's mean predicted probability."""
        events = np.bincount(self.row_bins, self.rows.design.weighted_trials * self.rows.predicted)
        return events / self.by_bin.weighted_trials

    def average_over_groups(self, values: Floats) -> Floats:
        """Return the mean over the first axis of `values`, under the groups' sampling weights."""
        return np.asarray(self.rows.group_weights @ values / len(values))


def choose_replicate_count(design: Design) -> int:
    """Return how many data sets to simulate: fewer for a design with many rows."""
    return int(np.clip(_MAX_OUTCOMES // len(design), MIN_DRAW_COUNT, _MAX_REPLICATES))


def simulate_posterior_replicates(context: AnswerContext) -> Replicates:
    """Simulate from the fit's draws, or under a sampling design from its estimate.

    The draws of such a fit hold the design's variance, which the checks compute for themselves.
    """
    model, rng = context.model, np.random.default_rng([context.rows.seed, _POSTERIOR_STREAM])
    rows = select_check_rows(context)
    count = choose_replicate_count(rows.design)
    if not model.encoder.survey:
        return simulate_replicates(model, context.draws.thin_sample(count).sample, rows, rng)
    parameters = context.draws.repeat_maximum(count)
    if rows.basis != "observed":
        parameters = condition_on_rows(model, parameters, context.rows.design, rng)
    return simulate_replicates(model, parameters, rows, rng)


def simulate_prior_replicates(context: AnswerContext) -> Replicates:
    """Return the fit's observed or completed data sets, beside replicates from the prior."""
    model, rng = context.model, np.random.default_rng([context.rows.seed, _PRIOR_STREAM])
    posterior = context.compute_once(simulate_posterior_replicates)
    design, count = posterior.rows.design, posterior.by_group.observed_count
    sample = model.priors.draw_parameters(
        context.design, count if count > 1 else choose_replicate_count(design), rng
    )
    partitions = design.group.clip(0), posterior.row_bins
    sample = redraw_groups(model, sample, design, rng)
    totals, expected_events = _simulate_totals(model, sample, design, partitions, rng)
    by_group, by_bin = (
        replace(counts, events=np.hstack([counts.events[:, :count], total]))
        for counts, total in zip((posterior.by_group, posterior.by_bin), totals, strict=True)
    )
    return replace(posterior, by_group=by_group, by_bin=by_bin, expected_events=expected_events)


def simulate_replicates(
    model: Model, parameters: Parameters, rows: CheckRows, rng: np.random.Generator
) -> Replicates:
    """Simulate the same rows once for each draw: the groups' effects, unknown classes, outcomes.

    A group's fitted effect would reproduce its outcomes under almost any model. The effects and
    classes in `parameters` therefore serve only to impute missing rows and for a conditional basis.
    """
    design, is_missing = rows.design, rows.is_missing
    # Whole numbers for integer weights, so that rounding puts no row in another bin than counts do.
    relative_weights = (design.weight / design.weight.min()).round(9)
    bins = assign_bins(rows.predicted.round(10), relative_weights * design.trials)
    partitions = design.group.clip(0), bins
    population = parameters
    if rows.basis != "conditional":
        population = redraw_groups(model, parameters, design, rng)
    simulated, expected_events = _simulate_totals(model, population, design, partitions, rng)

    observed_events = np.where(is_missing, 0.0, design.successes)
    observed = [
        np.bincount(codes, design.weight * observed_events)[:, None] for codes in partitions
    ]
    if is_missing.any():
        imputed, row_means = _simulate_totals(
            model, parameters, design, partitions, rng, np.flatnonzero(is_missing)
        )
        observed = [known + total for known, total in zip(observed, imputed, strict=True)]
        observed_events += row_means
    by_group, by_bin = (
        EventCounts(
            np.hstack([first, total]),
            np.bincount(codes, design.weighted_trials),
            np.bincount(codes, design.trials),
            observed_count=first.shape[1],
        )
        for codes, first, total in zip(partitions, observed, simulated, strict=True)
    )
    return Replicates(rows, by_group, by_bin, bins, observed_events, expected_events)


def _simulate_totals(
    model: Model,
    parameters: Parameters,
    design: Design,
    partitions: tuple[Ints, ...],
    rng: np.random.Generator,
    rows: Ints | None = None,
) -> tuple[list[Floats], Floats]:
    """Simulate the row indices `rows`, by default all of them.

    Return each partition's weighted events by (subset, draw), and each row's mean events.
    """
    totals = [np.zeros((codes.max() + 1, len(parameters))) for codes in partitions]
    row_means = np.zeros(len(design))
    selected = design if rows is None else design.take_rows(rows)
    for block, events in simulate_blocks(model, parameters, selected, rng):
        indices = block if rows is None else rows[block]
        row_means[indices] = events.mean(axis=1)
        for codes, total in zip(partitions, totals, strict=True):
            _accumulate_rows(total, codes[indices], design.weight[indices], events)
    return totals, row_means


def _accumulate_rows(totals: Floats, codes: Ints, weight: Floats, values: Floats) -> None:
    """Add each row of `values`, times its `weight`, to the row of `totals` that `codes` names."""
    used_codes, indices = np.unique(codes, return_inverse=True)
    totals[used_codes] += sparse.csr_array((weight, (indices, range(len(codes))))) @ values
