"""Outcomes drawn from the model."""

from collections.abc import Iterator

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.errors import InputError
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.likelihood.group_effects import MAX_BLOCK_ELEMENTS
from hibermimo.likelihood.mixture import select_components
from hibermimo.likelihood.pointwise import compute_row_weights, iterate_row_blocks
from hibermimo.likelihood.probabilities import compute_probabilities, mark_groups_as_new
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model
from hibermimo.prediction.new_levels import NewLevels
from hibermimo.readers.table import Table

_MAX_OUTCOMES = 500_000_000


def simulate_blocks(
    model: Model, parameters: Parameters, design: Design, rng: np.random.Generator
) -> Iterator[tuple[Ints, Floats]]:
    """Yield row indices and their successes by (row, draw). Unknown classes are drawn too."""
    group_uniforms = rng.random((max(int(design.group.max()) + 1, 1), len(parameters)))
    for block in iterate_row_blocks(design, len(parameters)):
        rows = design.take_rows(block)
        by_output = compute_probabilities(model, parameters, rows)
        probability, is_bernoulli = by_output[0], bool((rows.trials == 1).all())
        # Trials that share a class are more alike than the mixed probability implies.
        if model.spec.components > 1 and (model.spec.per_group or not is_bernoulli):
            uniform_draws = group_uniforms[rows.group]
            is_independent = (rows.group < 0) | (not model.spec.per_group)
            uniform_draws[is_independent] = rng.random((is_independent.sum(), len(parameters)))
            classes = select_components(compute_row_weights(parameters, rows), uniform_draws)
            classes = np.where(rows.label[:, None] < 0, classes, rows.label[:, None])
            probability = np.take_along_axis(by_output, 1 + classes[None], axis=0)[0]
        if is_bernoulli:
            yield block, (rng.random(probability.shape) < probability).astype(float)
        else:
            trials = rows.trials.astype(int)[:, None]
            yield block, rng.binomial(trials, probability.clip(0, 1)).astype(float)


def simulate_successes(
    model: Model, parameters: Parameters, design: Design, rng: np.random.Generator
) -> Ints:
    """Simulate successes by (row, draw), in the smallest integer type that holds them."""
    dtype = np.min_scalar_type(-int(design.trials.max()) - 1)
    successes = np.empty((len(design), len(parameters)), dtype=dtype)
    for block, block_successes in simulate_blocks(model, parameters, design, rng):
        successes[block] = block_successes
    return successes


def simulate_data_sets(
    draws: ParameterDraws,
    table: Table,
    design: Design,
    count: int,
    new_groups: bool,
    rng: np.random.Generator,
) -> Ints:
    """Simulate successes by (row, data set), with one random draw for each of `count` data sets.

    Groups that were not fitted, or with `new_groups` all groups, get new effects in each.
    """
    if count * len(design) > _MAX_OUTCOMES:
        raise InputError(
            f"draws={count} for {len(design):,} rows would be too many outcomes. "
            f"Give draws={_MAX_OUTCOMES // len(design)} or fewer."
        )
    model, design = draws.model, mark_groups_as_new(design) if new_groups else design
    new_levels = NewLevels.from_rows(model, table, design)
    draw_indices = np.resize(rng.permutation(len(draws.sample)), count)
    batch_size, batches = max(1, MAX_BLOCK_ELEMENTS // len(design)), []
    for indices in np.split(draw_indices, range(batch_size, count, batch_size)):
        parameters, rows = new_levels.draw_effects(
            model, draws.sample.take_draws(indices), design, rng
        )
        batches.append(simulate_successes(model, parameters, rows, rng))
    return np.hstack(batches)
