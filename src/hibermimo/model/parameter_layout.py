"""The names, indices and sharing of a model's parameters.

The names are those of the arrays in posterior.nc and of the rows of estimates.csv.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.model.parameters import Parameters, compute_level_coefficients

if TYPE_CHECKING:
    from hibermimo.model.nesting import Nesting
    from hibermimo.model.structure import Model

KEY_COLUMNS = ["parameter", "component", "term", "group", "group_term"]

# The key column of each dimension, for the kinds of array that are not (component, term).
_KEY_COLUMNS_BY_KIND = {
    "gamma": ("component", "term", "group_term"),
    "shape": ("term",),
    "prior_scale": ("term",),
    "group_beta": ("component", "group", "term"),
}
_RANDOM_TERM_DIMENSIONS = ("varying_term", "pair", "group")


class ParameterArray(NamedTuple):
    """One array of posterior.nc."""

    kind: str  # a field of `Parameters`, or "group_beta"
    labels: dict[str, list[str]]  # by dimension
    mask: Bools  # the entries that are parameters of this model
    random_term_index: int | None = None


@dataclass(frozen=True)
class SharedIndices:
    """Maps the entries of a (component, column) array to distinct parameters.

    Components that share a parameter have the same index in its column.
    """

    indices: Ints  # (component, column), from 0; -1 where the component lacks the parameter

    @classmethod
    def from_masks(cls, is_present: Bools, is_shared: Bools | bool) -> Self:
        """Number the entries in row-major order. `is_shared` is by column, or one for all."""
        positions = np.arange(is_present.size).reshape(is_present.shape)
        positions = np.where(is_shared, positions[0], positions)
        distinct = np.unique(positions[is_present])
        return cls(np.where(is_present, np.searchsorted(distinct, positions), -1))

    @property
    def count(self) -> int:
        """The number of distinct parameters."""
        return int(self.indices.max(initial=-1)) + 1

    @property
    def padded_indices(self) -> Ints:
        """`indices` with `count` for -1, to index the distinct values followed by a zero."""
        return np.where(self.indices >= 0, self.indices, self.count)

    @cached_property
    def first_positions(self) -> Ints:
        """For each distinct parameter, its first position in the flattened array."""
        distinct, first = np.unique(self.indices, return_index=True)
        return first[distinct >= 0]

    def select_distinct[T: np.generic](self, values: NDArray[T]) -> NDArray[T]:
        """Return one value for each distinct parameter. `values` broadcasts to `indices`."""
        return np.broadcast_to(values, self.indices.shape).ravel()[self.first_positions]


class ParameterLayout:
    """Which parameters a model has, what they are called and which components share them.

    Standardised coefficients are held by (component, term, group term). Group term 0 is the
    intercept, so [..., 0] is beta and [..., 1:] are the group predictors' coefficients, gamma.
    Engines hold the same values by design column: every term, then each hierarchical term times
    each group predictor.
    """

    def __init__(self, model: Model) -> None:
        self._model = model

    @cached_property
    def hierarchical_terms(self) -> Ints:
        """The indices of the terms with an effect in the hierarchical random term, if any."""
        terms = (term for term in self._model.random_terms if term.is_hierarchical)
        return next((term.effect_terms for term in terms), np.zeros(0, dtype=np.int64))

    @cached_property
    def non_hierarchical_terms(self) -> Ints:
        """The indices of all the other terms."""
        return np.setdiff1d(np.arange(len(self._model.terms)), self.hierarchical_terms)

    @cached_property
    def gamma_terms(self) -> Ints:
        """The indices of the terms in `Parameters.gamma`: that random term's columns."""
        terms = (term for term in self._model.random_terms if term.is_hierarchical)
        return next((term.columns for term in terms), np.zeros(0, dtype=np.int64))

    @cached_property
    def has_coefficient(self) -> Bools:
        """(component, term, group term): whether the standardised coefficient is a parameter."""
        model = self._model
        mask = np.zeros((*model.in_formula.shape, len(model.group_terms)), dtype=bool)
        mask[..., 0] = model.in_formula
        # The hierarchical random term is the first, and so are its effects.
        effect_count = len(self.hierarchical_terms)
        mask[:, self.hierarchical_terms, 1:] = model.has_effect[:, :effect_count, None]
        return mask

    @cached_property
    def coefficient_indices(self) -> SharedIndices:
        """The distinct coefficients, by (component, design column)."""
        is_present = self.to_design_columns(self.has_coefficient)
        is_shared = np.isin(np.arange(is_present.shape[1]), self._model.shared_terms)
        return SharedIndices.from_masks(is_present, is_shared)

    @cached_property
    def sigma_indices(self) -> SharedIndices:
        """The distinct sigmas, by (component, effect)."""
        return SharedIndices.from_masks(self._model.has_effect, self._model.shares_sigma)

    @cached_property
    def correlation_indices(self) -> SharedIndices:
        """The distinct correlations, by (component, correlated pair)."""
        model = self._model
        is_present = np.ones((model.spec.components, model.correlated_pair_count), dtype=bool)
        return SharedIndices.from_masks(is_present, model.shares_sigma)

    @cached_property
    def source_components(self) -> Ints:
        """(component, term): the first component that has the same coefficient."""
        model = self._model
        is_copy = model.in_formula & np.isin(np.arange(len(model.terms)), model.shared_terms)
        components = np.arange(model.spec.components)[:, None]
        return np.where(is_copy, model.in_formula.argmax(axis=0), components)

    def build_marginal_indices(self, nesting: Nesting) -> SharedIndices:
        """Return the distinct parameters of the marginal likelihood, by (component, column).

        The columns are the design columns, the polar coordinates of the effects' covariance, and
        the membership terms, whose log odds are zero in the first component.
        """
        model = self._model
        coefficients = self.coefficient_indices.indices >= 0
        polar_shape = (model.spec.components, len(nesting.outer_columns) + 1)
        polar = np.full(polar_shape, nesting.inner is not None)
        for column, effect in ((0, nesting.outer), (-1, nesting.inner)):
            if effect is not None:
                polar[:, column] = model.has_effect[:, effect]
        membership = np.ones((model.spec.components, len(model.membership_terms)), dtype=bool)
        membership[0] = False
        is_shared = [
            np.isin(np.arange(coefficients.shape[1]), model.shared_terms),
            np.full(polar.shape[1], model.shares_sigma),
            np.zeros(membership.shape[1], dtype=bool),
        ]
        return SharedIndices.from_masks(
            np.hstack([coefficients, polar, membership]), np.concatenate(is_shared)
        )

    @property
    def shape_names(self) -> list[str]:
        """The names of the link's shape parameters."""
        return list(self._model.link.shape_names)

    @cached_property
    def free_parameter_count(self) -> int:
        """The number of distinct parameters, with the random effects integrated out."""
        model = self._model
        groups = (self.coefficient_indices, self.sigma_indices, self.correlation_indices)
        membership_count = (model.spec.components - 1) * len(model.membership_terms)
        return sum(group.count for group in groups) + membership_count + len(self.shape_names)

    @property
    def parameter_count(self) -> int:
        """The number of rows of `build_table`."""
        return sum(int(array.mask.sum()) for array in self.arrays.values())

    def to_design_columns[T: np.generic](self, values: NDArray[T]) -> NDArray[T]:
        """Convert from (..., term, group term) to (..., design column)."""
        products = values[..., self.hierarchical_terms, 1:]
        product_count = products.shape[-2] * products.shape[-1]
        products = products.reshape(*values.shape[:-2], product_count)
        return np.concatenate([values[..., 0], products], axis=-1)

    def from_design_columns(self, coefficients: Floats) -> Floats:
        """Convert from (..., design column) to (..., term, group term)."""
        leading_shape, terms = coefficients.shape[:-1], self.hierarchical_terms
        term_count, group_term_count = self.has_coefficient.shape[1:]
        values = np.zeros((*leading_shape, term_count, group_term_count))
        values[..., 0] = coefficients[..., :term_count]
        values[..., terms, 1:] = coefficients[..., term_count:].reshape(
            *leading_shape, len(terms), group_term_count - 1
        )
        return values

    @cached_property
    def arrays(self) -> dict[str, ParameterArray]:
        """The arrays of posterior.nc by name, in the order of estimates.csv.

        With several factors, the names of a random term's arrays end in the factor's name.
        """
        model, suffixes = self._model, self._build_suffixes()
        components, terms = model.components, model.random_terms
        arrays: dict[str, ParameterArray] = {}

        def add_array(
            kind: str, mask: Bools | bool, index: int | None = None, **labels: list[str]
        ) -> None:
            suffix = "" if index is None else suffixes[index]
            dimensions = {
                name + suffix * (name in _RANDOM_TERM_DIMENSIONS): values
                for name, values in {"component": components, **labels}.items()
                if name != "component" or kind not in ("shape", "prior_scale")
            }
            shape = [len(values) for values in dimensions.values()]
            arrays[kind + suffix] = ParameterArray(
                kind, dimensions, np.broadcast_to(mask, shape), index
            )

        has_sigma, has_group_beta = [], []
        for term in terms:
            mask = np.zeros((len(components), len(term.columns)), dtype=bool)
            mask[:, term.effect_columns] = model.has_effect[:, term.effect_slice]
            has_sigma.append(mask)
            has_group_beta.append(mask | model.in_formula[:, term.columns])
        has_alpha = (np.arange(len(components)) > 0)[:, None] & (len(model.membership_terms) > 1)

        add_array("weight", len(components) > 1)
        add_array("alpha", has_alpha, membership_term=model.membership_terms)
        add_array("beta", model.in_formula, term=model.terms)
        if len(model.group_terms) > 1:
            mask, names = has_group_beta[0][:, :, None], terms[0].column_names
            add_array("gamma", mask, 0, varying_term=names, group_term=model.group_terms)
        for index, term in enumerate(terms):
            add_array("sigma", has_sigma[index], index, varying_term=term.column_names)
        for index, term in enumerate(terms):
            add_array("correlation", True, index, pair=term.pair_names)
        add_array("shape", True, shape_term=self.shape_names)
        add_array("prior_scale", True, prior=model.priors.learned_scales)
        for index, term in enumerate(terms):
            mask, names = has_group_beta[index][:, None], term.column_names
            add_array("group_beta", mask, index, group=term.levels, varying_term=names)
        if model.spec.per_group:
            add_array("membership", False, group=model.groups)  # listed in membership.csv instead
        return arrays

    def get_values(self, parameters: Parameters, array: ParameterArray) -> Floats:
        """Return the draws of one of `arrays`, by (draw, *its dimensions)."""
        if array.random_term_index is None or array.kind == "gamma":
            return np.asarray(getattr(parameters, array.kind))
        term = self._model.random_terms[array.random_term_index]
        if array.kind == "sigma":
            return parameters.sigma[..., term.sigma_slice]
        if array.kind == "correlation":
            return parameters.correlation[..., term.correlation_slice]
        return compute_level_coefficients(self._model, parameters, array.random_term_index)

    def flatten_parameters(self, parameters: Parameters) -> Floats:
        """Return the draws by (draw, row of `build_table`).

        If `parameters` holds no effects, the result ends before the levels' coefficients.
        """
        has_effects = any(effects.size for effects in parameters.effects)
        return np.hstack(
            [
                self.get_values(parameters, array)[:, array.mask]
                for array in self.arrays.values()
                if array.mask.any() and (has_effects or array.kind != "group_beta")
            ]
        )

    def flatten_population(self, parameters: Parameters) -> Floats:
        """Return the draws of the parameters that belong to no level, by (draw, parameter)."""
        return self.flatten_parameters(replace(parameters, effects=()))

    def flatten_coefficients(self, beta: Floats, gamma: Floats) -> Floats:
        """Return one draw's beta and gamma by row of `build_table`, with zero in other rows."""
        values = {"beta": beta, "gamma": gamma}
        return np.concatenate(
            [
                values[array.kind][array.mask]
                if array.kind in values
                else np.zeros(array.mask.sum())
                for array in self.arrays.values()
            ]
        )

    def compute_coefficient_variances(self, standardised_sd: Floats | Bools) -> Floats:
        """Return the variances in the data's units, by row of `build_table`.

        `standardised_sd` is by (component, term, group term), of independent coefficients.
        """
        model = self._model
        x_squares, w_squares = model.x_scaling.to_data_units**2, model.w_scaling.to_data_units**2
        variance = np.square(standardised_sd, dtype=float)
        return self.flatten_coefficients(
            variance[..., 0] @ x_squares, x_squares[:, self.gamma_terms].T @ variance @ w_squares
        )

    def build_table(self, with_levels: bool = True) -> pd.DataFrame:
        """Return `KEY_COLUMNS` and `factor`, indexed by each parameter's name in posterior.nc.

        `with_levels=False` omits the coefficients of the random terms' levels, which come last.
        """
        index: list[str] = []
        columns: dict[str, list[str]] = {column: [] for column in (*KEY_COLUMNS, "factor")}
        for name, array in self.arrays.items():
            if array.kind == "group_beta" and not with_levels:
                continue
            dimensions = zip(array.labels.values(), np.nonzero(array.mask), strict=True)
            entry_labels = [[labels[i] for i in indices] for labels, indices in dimensions]
            names = [f"{name}[{','.join(key)}]" for key in zip(*entry_labels, strict=True)]
            index += names
            key_columns = _KEY_COLUMNS_BY_KIND.get(array.kind, ("component", "term"))
            keys = dict(zip(key_columns, entry_labels, strict=False))
            keys["parameter"] = [array.kind.removeprefix("group_")] * len(names)
            if array.random_term_index is not None:
                factor = self._model.random_terms[array.random_term_index].factor
                keys["factor"] = [factor] * len(names)
            for column, values in columns.items():
                values += keys.get(column, [""] * len(names))
        return pd.DataFrame(columns, index=pd.Index(index, dtype="str"), dtype="str")

    def _build_suffixes(self) -> list[str]:
        """Return, for each random term, the suffix that makes its arrays' names unique."""
        model, terms = self._model, self._model.random_terms
        if len(terms) == 1 and (not model.spec.per_group or terms[0].levels == model.groups):
            return [""]
        suffixes = ["_" + re.sub(r"\W", "_", term.factor) for term in terms]
        # `group_term` and `group_beta` are reserved names.
        if len({*suffixes, "_term", "_beta"}) < len(suffixes) + 2:
            return [f"_{index + 1}" for index in range(len(terms))]
        return suffixes
