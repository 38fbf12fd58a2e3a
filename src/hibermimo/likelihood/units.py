"""Rows aggregated into the independent units of the likelihood, with equal integrals merged.

A unit has one outer effect, and consists of cells that each have one inner effect.

Under the logit link a cell's outcomes enter only through X'y and their sums along its effects. So
cells with the same predictors, trials and sums share one integral, and differ from it by a term
that is linear in the coefficients. Units whose cells are all equivalent in that way have one
pattern, and units of a pattern that also have the same linear term are one distinct unit.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.links import LOGIT
from hibermimo.model.linear_predictor import build_fixed_design
from hibermimo.model.nesting import Nesting
from hibermimo.model.row_patterns import encode_distinct_rows

# Stan's fastest call takes no counts, so equal rows are merged only if at most this much remains.
_MAX_MERGED_FRACTION = 0.6


class Units(NamedTuple):
    """A tuple, so that Numba can take it. Each `starts` has one more entry, past the end."""

    link: int
    # The distinct rows of the distinct cells of one unit of each pattern, standardised.
    x: Floats
    offsets: Floats
    outer: Floats
    inner: Floats
    success_count: Floats
    failure_count: Floats
    cell_starts: Ints  # each cell's rows
    cell_weight: Floats  # how many of the unit's cells it represents
    # By pattern.
    pattern_starts: Ints  # its cells
    row_starts: Ints
    unit_starts: Ints  # its distinct units
    label: Ints  # the known component, or -1
    # By distinct unit.
    pattern: Ints
    statistic_difference: (
        Floats  # its log-likelihood is its pattern's, plus this times the coefficients
    )
    m: Floats
    frequency_weights: Floats
    # By original unit, in order of their codes.
    distinct: Ints
    constant: Floats  # what the offsets add to that log-likelihood
    weight: Floats  # the sampling weight
    first_row: Ints
    # The original cells, in order of the cell that represents them.
    member_starts: Ints
    member: Ints
    member_unit: Ints


def aggregate_units(nesting: Nesting, design: Design) -> Units:
    """Group the rows into cells and units, and keep one representative of each unit pattern."""
    model, link = nesting.model, nesting.model.link.code
    _, first_row, unit = np.unique(
        nesting.get_unit_codes(design), return_index=True, return_inverse=True
    )
    _, cell_row, cell = np.unique(
        nesting.get_cell_codes(design), return_index=True, return_inverse=True
    )
    cell_unit = unit[cell_row]
    cell_weight, row_weight = _scale_sampling_weights(design, cell, cell_unit)
    unit_weight = design.group_weight[first_row]
    if model.spec.is_grouped:
        unit_weight = unit_weight / unit_weight.mean()

    # Merge the rows of a cell that have the same predictors.
    row_pattern = encode_distinct_rows(np.column_stack([design.x, design.w, design.offsets]))
    _, row, merged = np.unique(
        cell * len(cell) + row_pattern, return_index=True, return_inverse=True
    )
    successes = np.bincount(merged, row_weight * design.successes)
    failures = np.bincount(merged, row_weight * (design.trials - design.successes))
    starts, rows = np.searchsorted(cell[row], np.arange(len(cell_unit) + 1)), design.take_rows(row)
    x, offsets = build_fixed_design(model, rows), rows.offsets.sum(axis=1)
    outer, inner = nesting.build_effect_columns(rows)

    def sum_over_successes(columns: Floats) -> Floats:
        """Return the columns' sums over each cell's successes, by (cell, column)."""
        return np.add.reduceat(columns * successes[:, None], starts[:-1])

    row_keys = np.column_stack(
        [row_pattern[row], successes + failures, successes * (link != LOGIT)]
    )
    effect_sums = sum_over_successes(np.column_stack([outer, inner * model.spec.is_multilevel]))
    cell_pattern = encode_distinct_rows(
        np.column_stack([_encode_distinct_runs(row_keys, starts), effect_sums.round(9)])
    )

    # Within a unit, the cells of one pattern are merged.
    _, first_cell, merged_cell = np.unique(
        cell_unit * len(cell_unit) + cell_pattern, return_index=True, return_inverse=True
    )
    merged_weight = np.bincount(merged_cell, cell_weight)
    merged_starts = np.searchsorted(cell_unit[first_cell], np.arange(len(first_row) + 1))
    cell_keys = np.column_stack([cell_pattern[first_cell], merged_weight.round(9)])
    pattern = encode_distinct_rows(
        np.column_stack([_encode_distinct_runs(cell_keys, merged_starts), design.label[first_row]])
    )
    first_unit = np.unique(pattern, return_index=True)[1]
    pattern_starts = np.cumulative_sum(np.diff(merged_starts)[first_unit], include_initial=True)
    kept_cells = _concatenate_ranges(merged_starts, first_unit)
    cell_starts = np.cumulative_sum(np.diff(starts)[first_cell[kept_cells]], include_initial=True)
    kept_rows = _concatenate_ranges(starts, first_cell[kept_cells])

    # Each unit differs from its pattern's representative by a term that is linear in X'y.
    representative = pattern_starts[pattern[cell_unit]] + merged_cell - merged_starts[cell_unit]
    statistic = sum_over_successes(np.column_stack([x, offsets]))
    difference = statistic - statistic[first_cell[kept_cells[representative]]]
    correction = np.zeros((len(first_row), statistic.shape[1]))
    np.add.at(correction, cell_unit, cell_weight[:, None] * difference)
    m = model.m_scaling.standardise_columns(design.m[first_row])
    unit_code = encode_distinct_rows(np.column_stack([pattern, correction[:, :-1], m]))
    _, kept_units, distinct = np.unique(
        pattern * len(pattern) + unit_code, return_index=True, return_inverse=True
    )
    member = np.argsort(representative, kind="stable")
    return Units(
        link=link,
        x=np.ascontiguousarray(x[kept_rows]),
        offsets=offsets[kept_rows],
        outer=np.ascontiguousarray(outer[kept_rows]),
        inner=inner[kept_rows],
        success_count=successes[kept_rows],
        failure_count=failures[kept_rows],
        cell_starts=cell_starts,
        cell_weight=merged_weight[kept_cells],
        pattern_starts=pattern_starts,
        row_starts=cell_starts[pattern_starts],
        unit_starts=np.searchsorted(pattern[kept_units], np.arange(len(first_unit) + 1)),
        label=design.label[first_row[first_unit]],
        pattern=pattern[kept_units],
        statistic_difference=np.ascontiguousarray(correction[kept_units, :-1]),
        m=np.ascontiguousarray(m[kept_units]),
        frequency_weights=np.bincount(distinct, unit_weight),
        distinct=distinct,
        constant=correction[:, -1].copy(),
        weight=np.ascontiguousarray(unit_weight),
        first_row=first_row,
        member_starts=np.searchsorted(representative[member], np.arange(len(kept_cells) + 1)),
        member=member,
        member_unit=cell_unit[member],
    )


def merge_equal_rows(design: Design) -> tuple[Ints, Ints]:
    """Return the indices of the rows to give to a sampler, and their frequency weights."""
    keys = np.column_stack(
        [design.build_pattern_matrix(with_groups=False), design.successes, design.trials]
    )
    _, rows, counts = np.unique(encode_distinct_rows(keys), return_index=True, return_counts=True)
    if len(rows) > _MAX_MERGED_FRACTION * len(design):
        return np.arange(len(design)), np.ones(len(design), dtype=np.int64)
    return rows, counts


def _scale_sampling_weights(design: Design, cell: Ints, cell_unit: Ints) -> tuple[Floats, Floats]:
    """Return the weights of cells and rows, each with a mean of 1 within the level above.

    This is the second method of Pfeffermann, Skinner, Holmes, Goldstein and Rasbash (1998).
    """
    cell_mean = np.bincount(cell, design.weighted_trials) / np.bincount(cell, design.trials)
    unit_mean = np.bincount(cell_unit, cell_mean) / np.bincount(cell_unit)
    cell_weight, row_weight = cell_mean / unit_mean[cell_unit], design.weight / cell_mean[cell]
    return cell_weight.round(12), row_weight.round(12)


def _encode_distinct_runs(matrix: Floats, starts: Ints) -> Ints:
    """Number the distinct blocks matrix[starts[i] : starts[i + 1]] in order of first appearance."""
    if len(starts) == len(matrix) + 1:
        return encode_distinct_rows(matrix)
    buffer, offsets = matrix.tobytes(), (starts * matrix[0].nbytes).tolist()
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(buffer[a:b], len(seen)) for a, b in pairwise(offsets)])


def _concatenate_ranges(starts: Ints, selected: Ints) -> Ints:
    """Return the concatenation of range(starts[i], starts[i + 1]) for each i in `selected`."""
    sizes = np.diff(starts)[selected]
    return np.asarray(
        np.repeat(starts[selected] - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
    )
