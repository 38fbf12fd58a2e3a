"""A model's random terms. Both the `varying` key and lme4's notation are converted to them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.data.coding import INTERCEPT, Coding
from hibermimo.model.scaling import Scaling

if TYPE_CHECKING:
    from hibermimo.model.structure import Model


@dataclass(frozen=True)
class RandomTerm:
    """A factor, and the columns whose coefficients differ between its levels.

    Priors and engines work on standardised effects. A sigma is reported for each column: where
    the predictors are zero for a term of the formula, and at their means for `varying`.
    """

    factor: str
    levels: list[str]
    within: list[str]  # the factors in which this one is nested
    is_in_formula: bool  # written in lme4's notation, and not under `varying`
    # Whether the effects are independent, on standardised terms, about a regression on any group
    # predictors. Only a model's first random term can be: that of `varying`, or a lone `(1 | g)`.
    is_hierarchical: bool
    columns: Ints  # indices among the model's terms
    column_names: list[str]
    effect_columns: (
        Ints  # the indices among `columns` that have an effect; the others follow from them
    )
    block_starts: Ints  # by effect: the first effect of its block of correlated effects
    to_reported: Floats  # (effect, column): from standardised effects to the reported ones
    loadings: Floats  # (column, column): from those to the coefficients of the raw columns
    # Its offsets in the arrays that concatenate all random terms.
    first_column: int
    first_effect: int
    first_pair: int

    @property
    def effect_terms(self) -> Ints:
        """For each effect, the index of its column among the model's terms."""
        return self.columns[self.effect_columns]

    @property
    def effect_names(self) -> list[str]:
        """The names of the design columns that have a random effect in this term."""
        return [self.column_names[index] for index in self.effect_columns]

    @property
    def has_slopes(self) -> bool:
        return any(name != INTERCEPT for name in self.effect_names)

    @cached_property
    def basis(self) -> Floats:
        """(effect, column): how each standardised effect changes the raw coefficients."""
        return self.to_reported @ self.loadings

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """The later and the earlier effect of each correlated pair, in row-major order."""
        is_same_block = self.block_starts[:, None] == self.block_starts
        later, earlier = np.nonzero(np.tril(is_same_block, -1))
        return later, earlier

    @property
    def pair_names(self) -> list[str]:
        """The name of each correlated pair, as in estimates.csv."""
        names = self.column_names
        return [f"{names[j]} with {names[k]}" for k, j in zip(*self.pairs, strict=True)]

    @property
    def sigma_slice(self) -> slice:
        """This term's part of the last axis of `Parameters.sigma`."""
        return slice(self.first_column, self.first_column + len(self.columns))

    @property
    def effect_slice(self) -> slice:
        """This term's part of an axis over all the model's effects."""
        return slice(self.first_effect, self.first_effect + len(self.effect_columns))

    @property
    def correlation_slice(self) -> slice:
        """This term's part of the last axis of `Parameters.correlation`."""
        return slice(self.first_pair, self.first_pair + len(self.pairs[0]))

    def build_correlation_matrix(self, correlation: Floats) -> Floats:
        """Return (..., column, column) matrices. `correlation` is by (..., pair of any term)."""
        later, earlier = self.pairs
        matrix = np.tile(np.eye(len(self.columns)), (*correlation.shape[:-1], 1, 1))
        matrix[..., later, earlier] = correlation[..., self.correlation_slice]
        matrix[..., earlier, later] = correlation[..., self.correlation_slice]
        return matrix

    def compute_covariance_root(self, sigma: Floats, correlation: Floats) -> Floats:
        """Return a square root of the covariance matrix, given this term's `sigma`.

        Unlike a Cholesky factor, it exists at a correlation of 1 too.
        """
        if not len(self.pairs[0]):
            return sigma[..., None] * np.eye(sigma.shape[-1])
        values, vectors = np.linalg.eigh(self.build_correlation_matrix(correlation))
        return np.asarray(sigma[..., None] * vectors * np.sqrt(values.clip(0))[..., None, :])

    def transform_scores(self, scores: Floats, sigma: Floats, correlation: Floats) -> Floats:
        """Convert standard normal `scores` to effects, both by (..., level, column).

        `sigma` and `correlation` are those of all the model's random terms.
        """
        root = self.compute_covariance_root(sigma[..., self.sigma_slice], correlation)
        return scores @ (root.swapaxes(-2, -1) @ self.loadings)

    def transform_covariance(
        self, sigma: Floats, correlation: Floats, matrix: Floats
    ) -> tuple[Floats, Floats]:
        """Return the sds and the correlations of this term's effects times `matrix`."""
        later, earlier = self.pairs
        if not len(later):
            return np.sqrt(sigma**2 @ matrix**2), correlation[..., :0]
        root = matrix.T @ self.compute_covariance_root(sigma, correlation)
        sd = np.linalg.norm(root, axis=-1)
        covariance = (root[..., later, :] * root[..., earlier, :]).sum(axis=-1)
        return sd, (covariance / (sd[..., later] * sd[..., earlier]).clip(1e-300)).clip(-1, 1)


def build_random_terms(model: Model) -> list[RandomTerm]:
    """Return a random term for each of the encoder's groupings."""
    groupings = model.encoder.groupings
    # A lone `(1 | g)` is the same model as `varying: intercept`.
    is_lone_intercept = [grouping.blocks for grouping in groupings] == [[[INTERCEPT]]]
    is_lone_intercept &= not model.is_intercept[model.shared_terms].any()
    terms: list[RandomTerm] = []
    for grouping in groupings:
        if grouping.blocks:
            names = [name for block in grouping.blocks for name in block]
            columns = np.array([model.terms.index(name) for name in names])
            sizes = list(map(len, grouping.blocks))
            effect_columns = np.arange(len(columns))
            block_starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
            to_reported = np.array(model.effect_scalings[grouping.factor])
            loadings = np.eye(len(columns))
        else:
            effect_terms = _select_varying_terms(model)
            columns = _add_lower_order_terms(model.x_scaling, effect_terms)
            scale = np.array(model.x_scaling.scale)[columns]
            effect_columns = np.searchsorted(columns, effect_terms)
            block_starts = np.arange(len(effect_terms))
            to_reported = np.diag(1 / scale)[effect_columns]
            loadings = model.x_scaling.to_data_units[np.ix_(columns, columns)] * scale[:, None]
        terms.append(
            RandomTerm(
                factor=grouping.factor,
                levels=grouping.levels,
                within=list(grouping.within),
                is_in_formula=bool(grouping.blocks),
                is_hierarchical=is_lone_intercept or not grouping.blocks,
                columns=columns,
                column_names=[model.terms[index] for index in columns],
                effect_columns=effect_columns,
                block_starts=block_starts,
                to_reported=to_reported,
                loadings=loadings,
                first_column=terms[-1].sigma_slice.stop if terms else 0,
                first_effect=terms[-1].effect_slice.stop if terms else 0,
                first_pair=terms[-1].correlation_slice.stop if terms else 0,
            )
        )
    return terms


def select_terms(coding: Coding, entries: tuple[str, ...]) -> Ints:
    """Return the indices of the columns that the entries of `varying` or `shared` name."""
    names = {name for entry in entries for name in coding.select_columns(entry)}
    return np.flatnonzero([term in names for term in coding.names])


def compute_effect_scaling(
    coding: Coding, blocks: list[list[str]], x: Floats, trials: Floats
) -> Floats:
    """Return `RandomTerm.to_reported` for a term of the formula with these blocks of columns.

    Only a slope that is correlated with the intercept can be centred without changing the model.
    """
    size = sum(map(len, blocks))
    to_reported, start = np.zeros((size, size)), 0
    for names in blocks:
        indices = [coding.names.index(name) for name in names]
        block_coding = Coding(factors=coding.factors, columns=[coding.columns[k] for k in indices])
        scaling = Scaling.from_columns(block_coding, x[:, indices], trials)
        matrix = scaling.to_data_units
        if INTERCEPT not in names:
            mean = np.average(scaling.standardise_columns(x[:, indices]), axis=0, weights=trials)
            matrix /= np.hypot(1, mean)[:, None]
        block = slice(start, start + len(names))
        to_reported[block, block], start = matrix, block.stop
    return to_reported


def _select_varying_terms(model: Model) -> Ints:
    """Return the indices of the terms that the `varying` key names."""
    if model.spec.varying == ("all",):
        return np.flatnonzero(model.in_formula.any(axis=0))
    return select_terms(model.encoder.predictors, model.spec.varying)


def _add_lower_order_terms(scaling: Scaling, effect_terms: Ints) -> Ints:
    """Return the terms whose raw coefficients change with effects on these standardised terms.

    A slope that varies about the predictor's mean changes the intercept too, and a square or an
    interaction changes its terms of lower order.
    """
    affected = [other for term, other, _ in scaling.lower_order if term in effect_terms]
    if np.array(scaling.centre)[effect_terms].any():
        affected.append(0)
    return np.union1d(effect_terms, np.array(affected, dtype=np.int64))
