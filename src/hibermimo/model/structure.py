"""A model on encoded columns: each component's terms, and the random terms."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel

from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.data.coding import INTERCEPT, Coding
from hibermimo.data.design import Design
from hibermimo.data.encoder import Encoder
from hibermimo.links import LINKS, LinkFunction
from hibermimo.model.hierarchy import list_separable_terms
from hibermimo.model.parameter_layout import ParameterLayout
from hibermimo.model.priors import PriorSet
from hibermimo.model.random_terms import (
    RandomTerm,
    build_random_terms,
    compute_effect_scaling,
    select_terms,
)
from hibermimo.model.scaling import Scaling, find_constant_combinations
from hibermimo.model.validation import check_settings
from hibermimo.study.models import ModelSpec


class Model(BaseModel):
    """The contents of model.json, and the structure that follows from them."""

    spec: ModelSpec
    encoder: Encoder
    x_scaling: Scaling
    w_scaling: Scaling
    m_scaling: Scaling
    # `RandomTerm.to_reported` of the formula's random terms, by factor.
    effect_scalings: dict[str, list[list[float]]] = {}
    # The mean offset as standardised coefficients, from which the priors are measured.
    mean_offset: list[float] = []
    # `list_separable_terms` by field of the design. A stored fit may lack them.
    separable_terms: dict[str, list[str]] = {}

    @classmethod
    def from_design(cls, spec: ModelSpec, encoder: Encoder, design: Design) -> Self:
        """Learn the scalings from the rows of `design`, and check `spec` against the terms."""
        groups = design.take_rows(design.find_first_group_rows())
        can_absorb = _find_absorbing_terms(spec, encoder.predictors)
        x_scaling = Scaling.from_columns(encoder.predictors, design.x, design.trials, can_absorb)
        model = cls(
            spec=spec,
            encoder=encoder,
            x_scaling=x_scaling,
            w_scaling=Scaling.from_columns(encoder.group_predictors, groups.w, None),
            m_scaling=Scaling.from_columns(encoder.membership_predictors, design.m, design.trials),
            effect_scalings={
                grouping.factor: compute_effect_scaling(
                    encoder.predictors, grouping.blocks, design.x, design.trials
                ).tolist()
                for grouping in encoder.groupings
                if grouping.blocks
            },
            mean_offset=_compute_mean_offset(spec, encoder.predictors, x_scaling, design),
            separable_terms={
                field: list_separable_terms(encoder, field, getattr(design, field))
                for field in ("x", "w", "m")
            },
        )
        check_settings(model)
        return model

    @cached_property
    def layout(self) -> ParameterLayout:
        return ParameterLayout(self)

    @cached_property
    def priors(self) -> PriorSet:
        return PriorSet(self)

    @property
    def link(self) -> LinkFunction:
        return LINKS[self.spec.link]

    @cached_property
    def components(self) -> list[str]:
        """The components' names: the known labels, then numbers for those that have none."""
        labels = self.encoder.labels
        numbers = map(str, range(len(labels) + 1, 2 * self.spec.components + 1))
        return (labels + [n for n in numbers if n not in labels])[: self.spec.components]

    @cached_property
    def terms(self) -> list[str]:
        """The names of the columns of `Design.x`."""
        return self.encoder.predictors.names

    @property
    def group_terms(self) -> list[str]:
        """The names of the columns of `Design.w`, of which the first is the intercept."""
        return self.encoder.group_predictors.names

    @property
    def membership_terms(self) -> list[str]:
        """The names of the columns of `Design.m`, of which the first is the intercept."""
        return self.encoder.membership_predictors.names

    def get_separable_terms(self, field: str) -> list[str]:
        """Return the columns of `Design.x`, `w` or `m` that can change while all others stay."""
        if field in self.separable_terms:
            return self.separable_terms[field]
        # Without the rows, only the scaling shows that a column of the table is a product.
        names = self.encoder.codings[field].names
        lower_order = getattr(self, f"{field}_scaling").lower_order if INTERCEPT in names else []
        related = {names[index] for *pair, _ in lower_order for index in pair}
        by_formula = list_separable_terms(self.encoder, field, np.zeros((1, len(names))))
        return [name for name in by_formula if name not in related]

    @property
    def predictor_inputs(self) -> list[str]:
        """The table columns that have a coefficient, which leaves out those of offsets alone."""
        codings = [self.encoder.codings[field] for field in ("x", "w", "m")]
        return list(dict.fromkeys(name for coding in codings for name in coding.inputs))

    @property
    def groups(self) -> list[str]:
        """The groups' names, if the model has random terms or membership per group."""
        return self.encoder.groups if self.spec.is_grouped else []

    @property
    def grouping_columns(self) -> list[str]:
        """The columns that name a row's levels and group, which a prediction requires."""
        return [
            *self.encoder.factor_labels,
            *([str(self.encoder.group_column)] if self.spec.per_group else []),
        ]

    @cached_property
    def in_formula(self) -> Bools:
        """(component, term): whether the term has a mean coefficient to estimate."""
        return _build_formula_mask(self.spec, self.encoder.predictors)

    @cached_property
    def is_intercept(self) -> Bools:
        """By term: whether it is the intercept."""
        return np.array([term == INTERCEPT for term in self.terms])

    @cached_property
    def shared_terms(self) -> Ints:
        """The indices of the terms whose coefficient is the same in all components."""
        return _select_shared_terms(self.spec, self.encoder.predictors)

    @property
    def shares_sigma(self) -> bool:
        """Whether the sigmas and correlations are the same in all components."""
        return "sigma" in self.spec.shared

    @cached_property
    def random_terms(self) -> list[RandomTerm]:
        """One for each factor. A hierarchical one comes first."""
        return build_random_terms(self)

    @cached_property
    def effect_terms(self) -> Ints:
        """For each effect of each random term, the index of its column among the terms."""
        indices = [index for term in self.random_terms for index in term.effect_terms]
        return np.array(indices, dtype=np.int64)

    @cached_property
    def effect_random_terms(self) -> Ints:
        """For each effect, the index of its random term."""
        sizes = [len(term.effect_columns) for term in self.random_terms]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def has_effect(self) -> Bools:
        """(component, effect). A hierarchical slope exists only where the formula has its term."""
        is_hierarchical = np.array([term.is_hierarchical for term in self.random_terms], dtype=bool)
        is_available = (self.in_formula | self.is_intercept)[:, self.effect_terms]
        return np.asarray(~is_hierarchical[self.effect_random_terms] | is_available)

    @property
    def correlated_pair_count(self) -> int:
        """The number of pairs of correlated effects, over all random terms."""
        return sum(len(term.pairs[0]) for term in self.random_terms)

    @cached_property
    def group_w(self) -> Floats:
        """(fitted group, group term): the group predictors of the fitted groups."""
        return self.encoder.group_predictors.build_matrix(self.encoder.build_group_table())

    @cached_property
    def exchangeable_components(self) -> list[list[int]]:
        """The sets of unlabelled components that have the same terms, whose labels can switch."""
        by_formula: dict[bytes, list[int]] = {}
        for component in range(len(self.encoder.labels), self.spec.components):
            by_formula.setdefault(self.in_formula[component].tobytes(), []).append(component)
        return [components for components in by_formula.values() if len(components) > 1]


def _compute_mean_offset(
    spec: ModelSpec, coding: Coding, scaling: Scaling, design: Design
) -> list[float]:
    """Return the standardised coefficients that add the mean offset to every row, if any can.

    An offset's origin, such as the unit of a time under a logarithm, must not change a prior.
    """
    in_all_formulas = _build_formula_mask(spec, coding).all(axis=0)
    candidates = find_constant_combinations(coding, design.x)
    constant = next((terms for terms in candidates if in_all_formulas[list(terms)].all()), None)
    if not design.offsets.size or constant is None:
        return []
    mean = np.average(design.offsets.sum(axis=1), weights=design.trials)
    return list(mean * np.isin(range(len(in_all_formulas)), constant) @ scaling.to_standard)


def _build_formula_mask(spec: ModelSpec, coding: Coding) -> Bools:
    """Return, by (component, term), whether the component's formula has the term."""
    mask = np.array([np.isin(coding.names, formula) for formula in coding.formulas])
    return np.broadcast_to(mask, (spec.components, len(coding.names)))


def _select_shared_terms(spec: ModelSpec, coding: Coding) -> Ints:
    """Select the terms of `coding` that `spec.shared` names, ignoring its entry `sigma`."""
    return select_terms(coding, tuple(entry for entry in spec.shared if entry != "sigma"))


def _find_absorbing_terms(spec: ModelSpec, coding: Coding) -> Bools:
    """Return, by (term, other term), whether subtracting the other leaves the model unchanged.

    Every component that has the term must have the other. A shared intercept, for example, is
    equal where the predictors are zero, and centring an unshared slope would move that point.
    """
    is_present = _build_formula_mask(spec, coding)
    lacks_other = is_present.T @ ~is_present
    is_shared = np.isin(np.arange(len(coding.names)), _select_shared_terms(spec, coding))
    return np.asarray(~lacks_other & (~is_shared | (is_shared[:, None] & ~lacks_other.T)))
