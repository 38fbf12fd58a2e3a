"""The random effects as an inner integral within an outer one, for the models that allow it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.model.linear_predictor import build_effect_design
from hibermimo.model.parameters import Parameters, standardise_covariances
from hibermimo.model.structure import Model


@dataclass(frozen=True)
class Nesting:
    """A unit has the outer effect. Given that, each of its cells has an independent inner effect.

    Two effects of one factor make one cell for each unit. Nested factors make many.
    """

    model: Model
    inner: int | None = None  # indices among the model's effects
    outer: int | None = None

    @classmethod
    def from_model(cls, model: Model) -> Self | None:
        """Return None if there are over two effects, or they are crossed or span groups."""
        groupings, term_indices = model.encoder.groupings, model.effect_random_terms
        if len(term_indices) > 2 or (
            model.spec.per_group and not all(grouping.in_groups for grouping in groupings)
        ):
            return None
        if len(term_indices) < 2:
            return cls(model, 0 if len(term_indices) else None)
        if len(groupings) == 1:
            inner = int(model.is_intercept[model.effect_terms].argmax())
        elif groupings[0].factor in groupings[1].within:
            inner = 1
        elif groupings[1].factor in groupings[0].within:
            inner = 0
        else:
            return None
        outer_term = model.random_terms[term_indices[1 - inner]]
        if model.spec.per_group and len(outer_term.levels) > len(model.groups):
            return None
        return cls(model, inner, 1 - inner)

    @classmethod
    def from_checked_model(cls, model: Model) -> Self:
        """Return the nesting of a model whose method or membership requires one."""
        nesting = cls.from_model(model)
        assert nesting is not None, "the model was checked when it was built"
        return nesting

    @property
    def is_correlated(self) -> bool:
        """Whether the model has a correlation between random effects."""
        return self.model.correlated_pair_count > 0

    @property
    def outer_columns(self) -> list[int]:
        """The effects that load on the outer variable."""
        if self.outer is None:
            return []
        return [self.outer, 1 - self.outer] if self.is_correlated else [self.outer]

    @property
    def unit_columns(self) -> list[str]:
        """The table columns that identify a unit, and none if the units are rows."""
        if self.model.spec.per_group:
            return [str(self.model.encoder.group_column)]
        if self.inner is None:
            return []
        effect = self.inner if self.outer is None else self.outer
        return list(self.model.encoder.groupings[self.model.effect_random_terms[effect]].labels)

    def get_cell_codes(self, design: Design) -> Ints:
        """Return each row's cell: its level of the inner effect's factor, or else its unit."""
        if self.inner is None:
            return self.get_unit_codes(design)
        return design.level[:, self.model.effect_random_terms[self.inner]]

    def get_unit_codes(self, design: Design) -> Ints:
        """Return each row's unit: its group, its level of the outer factor, or its index."""
        if self.model.spec.per_group:
            return design.group
        if self.inner is None:
            return np.arange(len(design))
        effect = self.inner if self.outer is None else self.outer
        return design.level[:, self.model.effect_random_terms[effect]]

    def build_effect_columns(self, design: Design) -> tuple[Floats, Floats]:
        """Return what the outer and the inner variable multiply in each row, before loadings."""
        z = build_effect_design(self.model, design)
        inner = np.ones(len(design)) if self.inner is None else z[:, self.inner]
        return z[:, self.outer_columns], inner

    def to_polar(self, parameters: Parameters) -> Floats:
        """Return by (draw, component) any outer sigma, any correlation angle, the inner sigma."""
        sigma, correlation = standardise_covariances(self.model, parameters)
        if self.inner is None:
            return np.zeros((*sigma.shape[:2], 1))
        outer = sigma[..., self.outer_columns[:1]]
        return np.dstack([outer, np.arccos(correlation), sigma[..., self.inner]])

    def from_polar(self, polar: Floats) -> tuple[Floats, Floats]:
        """Convert polar coordinates, whose sigmas may be negative, to sigmas and correlations."""
        sigma = np.zeros((*polar.shape[:2], len(self.model.effect_terms)))
        if self.inner is not None:
            sigma[..., self.inner] = polar[..., -1]
        if self.outer is not None:
            sigma[..., self.outer] = polar[..., 0]
        sign = np.copysign(1, sigma).prod(axis=2, keepdims=True)
        return np.abs(sigma), sign * np.cos(polar[..., 1:-1])


def convert_polar_to_loadings(polar: Floats) -> Floats:
    """Return the Cholesky factor's entries: the outer variable's loadings, then the inner one's."""
    if polar.shape[-1] < 3:
        return polar
    outer, angle, inner = np.moveaxis(polar, -1, 0)
    return np.stack([outer, inner * np.cos(angle), inner * np.sin(angle)], axis=-1)
