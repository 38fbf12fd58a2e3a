"""Groups that a table names and the fit never saw, given effects drawn from the population.

The predicted probabilities integrate such effects out, which gives the mean over all such groups.
One particular group, such as an area without data, may lie far from that mean.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hibermimo.arrays import Ints
from hibermimo.data.design import Design
from hibermimo.likelihood.mixture import select_components
from hibermimo.model.parameters import Parameters, compute_log_weights
from hibermimo.model.structure import Model
from hibermimo.readers.table import Table


@dataclass(frozen=True)
class NewLevels:
    """Codes from 0, as in a design. A fitted or a missing level has -1."""

    group: Ints  # (row,); only with membership per group
    level: Ints  # (row, random term)

    @classmethod
    def from_rows(cls, model: Model, table: Table, design: Design) -> Self:
        """Number the levels that `table` names and its encoded `design` marks as not fitted."""

        def encode_levels(columns: list[str], fitted_codes: Ints) -> Ints:
            """Number the levels of `columns` that were not fitted. Other rows get -1."""
            codes = np.full(len(design), -1)
            is_new = (fitted_codes < 0) & table.cells[columns].notna().all(axis=1).to_numpy()
            codes[is_new] = table.cells[is_new].groupby(columns, observed=True).ngroup()
            return codes

        encoder, level = model.encoder, np.empty_like(design.level)
        for index, grouping in enumerate(encoder.groupings):
            level[:, index] = encode_levels(list(grouping.labels), design.level[:, index])
        if model.spec.per_group:
            return cls(encode_levels([str(encoder.group_column)], design.group), level)
        return cls(np.full(len(design), -1), level)

    def __len__(self) -> int:
        """Return the number of new groups and levels."""
        return int(self.group.max() + 1 + (self.level.max(axis=0) + 1).sum())

    def draw_effects(
        self, model: Model, parameters: Parameters, design: Design, rng: np.random.Generator
    ) -> tuple[Parameters, Design]:
        """Draw an effect and a class for each new level, in each draw of `parameters`.

        Returns the parameters with the new levels after the fitted ones, and `design` with codes
        that point at them.
        """
        effects, level = [], design.level.copy()
        for index, term in enumerate(model.random_terms):
            fitted, codes = parameters.effects[index], self.level[:, index]
            noise = rng.standard_normal((*fitted.shape[:2], codes.max() + 1, len(term.columns)))
            added = term.transform_scores(noise, parameters.sigma, parameters.correlation)
            effects.append(np.concatenate([fitted, added], axis=2))
            level[codes >= 0, index] = fitted.shape[2] + codes[codes >= 0]
        membership, group = parameters.membership, design.group
        if (self.group >= 0).any():
            codes, first_rows = np.unique(self.group, return_index=True)
            shares = np.exp(compute_log_weights(parameters.alpha, design.m[first_rows[codes >= 0]]))
            classes = select_components(shares, rng.random(shares.shape[1:]))
            group = np.where(self.group >= 0, membership.shape[2] + self.group, group)
            membership = np.dstack([membership, np.eye(len(shares))[classes].transpose(1, 2, 0)])
        extended = replace(parameters, effects=tuple(effects), membership=membership)
        return extended, replace(design, group=group, level=level)


def draw_group_classes(parameters: Parameters, rng: np.random.Generator) -> Parameters:
    """Replace each fitted group's class probabilities by one drawn class, in each draw."""
    shares = parameters.membership.swapaxes(0, 1)
    classes = select_components(shares, rng.random(shares.shape[1:]))
    return replace(parameters, membership=np.eye(len(shares))[classes].swapaxes(1, 2))
