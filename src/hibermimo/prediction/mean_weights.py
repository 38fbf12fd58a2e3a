"""The weights of several means over the same rows, as one sparse matrix."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from hibermimo.arrays import Floats, Ints


@dataclass(frozen=True)
class MeanWeights:
    """Each mean averages one output of the model: 0 is the whole model, and c + 1 component c."""

    matrix: sparse.csc_array  # (mean, row); each mean's weights sum to 1, or all are 0
    outputs: Ints  # (mean,)

    @classmethod
    def from_subgroups(cls, weights: Floats, subgroups: Ints) -> Self:
        """Build a mean for each output and subgroup, in that order.

        `weights` has shape (output, row), and `subgroups` has each row's subgroup from 0.
        """
        subgroup_count = int(subgroups.max()) + 1
        outputs, rows = np.nonzero(weights)
        matrix = sparse.csc_array(
            (weights[outputs, rows], (outputs * subgroup_count + subgroups[rows], rows)),
            shape=(len(weights) * subgroup_count, len(subgroups)),
        )
        return cls(_normalise_weights(matrix), np.repeat(np.arange(len(weights)), subgroup_count))

    def select_means(self, means: Ints) -> Self:
        """Keep the means with the indices `means`."""
        return replace(self, matrix=self.matrix[means], outputs=self.outputs[means])

    def merge_rows(self, merged_indices: Ints) -> Self:
        """Sum the weights of the rows that have the same entry in `merged_indices`."""
        entries = self.matrix.tocoo()
        shape = (len(self.outputs), int(merged_indices.max()) + 1)
        coordinates = (entries.row, merged_indices[entries.col])
        return replace(self, matrix=sparse.csc_array((entries.data, coordinates), shape=shape))

    def split_means(self, row_parts: Ints) -> tuple[Self, Ints, Ints]:
        """Return a weighted sum for each mean and each part of its rows, and its mean and part.

        `row_parts` has each row's part, from 0. A mean's sums add up to it.
        """
        entries, part_count = self.matrix.tocoo(), int(row_parts.max()) + 1
        pairs, indices = np.unique(
            entries.row.astype(np.int64) * part_count + row_parts[entries.col], return_inverse=True
        )
        shape, (means, parts) = (len(pairs), len(row_parts)), np.divmod(pairs, part_count)
        matrix = sparse.csc_array((entries.data, (indices, entries.col)), shape=shape)
        return replace(self, matrix=matrix, outputs=self.outputs[means]), means, parts

    def repeat_per_scenario(self, scenario_count: int) -> Self:
        """Return the weights by (scenario and mean, scenario and row), which are block diagonal."""
        if scenario_count == 1:
            return self
        matrix = sparse.kron(sparse.eye_array(scenario_count), self.matrix, format="csc")
        return replace(self, matrix=matrix, outputs=np.tile(self.outputs, scenario_count))

    def sample_rows(self, max_row_count: int) -> tuple[Ints, Self]:
        """Return at most `max_row_count` row indices, and weights with which they represent all.

        Rows are drawn in proportion to their total weight, with a fixed seed.
        """
        # One at random from each equal stratum: every k-th row of a panel would be the same visit.
        offsets = np.arange(max_row_count) + np.random.default_rng(0).random(max_row_count)
        totals = self.matrix.sum(axis=0)
        cumulative = totals.cumsum()
        rows, counts = np.unique(
            np.searchsorted(cumulative, offsets / max_row_count * cumulative[-1]),
            return_counts=True,
        )
        matrix = self.matrix[:, rows] @ sparse.diags_array(counts / totals[rows])
        return rows, replace(self, matrix=_normalise_weights(matrix))

    def build_block_matrix(self, rows: Ints, output_count: int) -> tuple[Ints, sparse.csr_array]:
        """Return the means in which `rows` have weight, and a matrix that sums them.

        The matrix multiplies these rows' probabilities, flattened to (output and row, draw).
        """
        entries = self.matrix[:, rows].tocoo()
        means, mean_indices = np.unique(entries.row, return_inverse=True)
        coordinates = (mean_indices, self.outputs[entries.row] * len(rows) + entries.col)
        shape = (len(means), output_count * len(rows))
        return means, sparse.csr_array((entries.data, coordinates), shape=shape)


def _normalise_weights(matrix: sparse.csc_array) -> sparse.csc_array:
    """Scale each mean's weights to a sum of 1."""
    return sparse.csc_array(sparse.diags_array(1 / matrix.sum(axis=1).clip(1e-300)) @ matrix)
