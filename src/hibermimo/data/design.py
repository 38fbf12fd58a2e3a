"""The numeric arrays that every engine fits and every prediction reads."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.files import replace_atomically


@dataclass(frozen=True)
class Design:
    """Encoded rows, in the data's original units. The first axis of every field is the row."""

    x: Floats  # predictors, of shape (row, term)
    w: Floats  # group predictors, repeated for each row of the group; column 0 is the intercept
    m: Floats  # predictors of membership; column 0 is the intercept
    offsets: Floats  # one column for each offset, whose coefficient is fixed at 1
    group: Ints  # index into Encoder.groups; -1 for a group that was not fitted
    level: Ints  # shape (row, random term); -1 for a level that was not fitted
    label: Ints  # index of the known component, or -1
    successes: Floats
    trials: Floats
    row: Ints  # the row number in the user's table
    weight: Floats  # sampling weight, scaled to a mean of 1 over the fitted trials
    # The weight of the row's top-level unit, scaled to a mean of 1 over those units. In a model
    # without groups it is `weight`.
    group_weight: Floats
    stratum: Ints  # -1 without strata
    cluster: Ints  # -1 without clusters

    def __len__(self) -> int:
        return len(self.x)

    def take_rows(self, rows: Ints | Bools | slice) -> Self:
        """Return the design of `rows`, given as indices, a mask or a slice."""
        return replace(
            self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)}
        )

    def append_rows(self, other: Self) -> Self:
        """Return this design's rows followed by those of `other`."""
        arrays = {
            name: np.concatenate([array, vars(other)[name]]) for name, array in vars(self).items()
        }
        return replace(self, **arrays)

    def find_first_group_rows(self) -> Ints:
        """Return the index of each group's first row, in order of group index."""
        return np.unique(self.group, return_index=True)[1]

    @property
    def weighted_trials(self) -> Floats:
        """Each row's trials multiplied by its sampling weight."""
        return self.weight * self.trials

    def build_pattern_matrix(self, with_groups: bool) -> Floats:
        """Return a matrix (row, column) whose equal rows have equal probabilities in every draw.

        Rows of different groups are distinguished only if `with_groups` is true.
        """
        group = self.group * with_groups
        return np.column_stack(
            [group, self.level, self.x, self.w, self.m, self.offsets, self.label]
        )

    def write_npz(self, path: Path) -> None:
        """Write the arrays atomically to a compressed .npz file."""
        with replace_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
            np.savez_compressed(stream, **vars(self))

    @classmethod
    def read_npz(cls, path: Path) -> Self:
        """Read a design that `write_npz` wrote."""
        with np.load(path) as arrays:
            return cls(**arrays)
