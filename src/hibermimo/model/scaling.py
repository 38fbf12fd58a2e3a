"""Priors and samplers work on standardised predictors; results are in the data's units.

A column is centred, and a square or an interaction is replaced by its residual from the columns
of lower order. The result does not depend on any predictor's origin or unit.
"""

from collections import defaultdict
from itertools import batched
from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy import sparse

from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.data.coding import INTERCEPT, Coding
from hibermimo.model.hierarchy import build_lower_order_mask, compute_column_powers

# A value is an outlier at this multiple of the 90th percentile of the distances from the median.
_OUTLIER_MULTIPLE = 20
# A row with a standardised value beyond this is downweighted where only directions matter.
_MAX_STANDARDISED_VALUE = 30
# The largest residual, relative to the column's magnitude, that rounding alone can leave.
_ROUNDING_TOLERANCE = 1e-14
# The number of columns that are copied at a time, in addition to the number of their regressors.
_COLUMNS_PER_BLOCK = 50


class Scaling(BaseModel):
    """The affine map that standardises a design matrix.

    If any centre is not zero, the first column is the intercept.
    """

    centre: list[float]
    scale: list[float]
    # (column, column of lower order, the multiple of it that is subtracted)
    lower_order: list[tuple[int, int, float]] = []

    @classmethod
    def from_columns(
        cls, coding: Coding, matrix: Floats, weights: Floats | None, can_absorb: Bools | None = None
    ) -> Self:
        """Learn the scaling of `matrix`.

        With `weights` outliers are ignored, and without them every row counts once. `can_absorb[k,
        j]` says whether column j's coefficient is free to absorb a part of column k.
        """
        column_count, powers = matrix.shape[1], compute_column_powers(coding, matrix)
        degree = np.array([counter.total() for counter in powers])
        can_absorb = (
            np.ones((column_count, column_count), dtype=bool) if can_absorb is None else can_absorb
        )
        if weights is None:
            weights = np.ones(len(matrix))
        else:
            weights = weights * ~_find_outlying_rows(matrix, np.flatnonzero(degree == 1), weights)
        root_weights = np.sqrt(weights / weights.sum())[:, None]

        is_lower = build_lower_order_mask(powers) & can_absorb & (degree > 0)
        combinations = find_constant_combinations(coding, matrix)
        by_regressors = defaultdict(list)
        for k in np.argsort(degree, kind="stable"):
            usable = (
                c for c in combinations if degree[k] and k not in c and can_absorb[k, c].all()
            )
            by_regressors[tuple(np.flatnonzero(is_lower[k])), next(usable, ())].append(k)

        subtracted, scale = np.zeros((column_count, column_count)), np.ones(column_count)
        standardised, entries, identity = np.empty_like(matrix, order="F"), [], np.eye(column_count)
        blocks = [
            (parents, constant, list(part))
            for (parents, constant), columns in by_regressors.items()
            for part in batched(columns, _COLUMNS_PER_BLOCK + len(parents), strict=False)
        ]
        for parents, constant, columns in blocks:
            basis = (identity - subtracted)[list(parents)] / scale[list(parents), None]
            regressors = standardised[:, list(parents)]
            if constant:
                basis = np.vstack([basis, identity[list(constant)].sum(axis=0)])
                regressors = np.column_stack([regressors, np.ones(len(matrix))])
            values = matrix[:, columns]
            multiples = np.linalg.lstsq(
                root_weights * regressors, root_weights * values, rcond=1e-9
            )[0]
            residuals = values - regressors @ multiples
            subtracted[columns] = multiples.T @ basis
            for k, residual in zip(columns, residuals.T, strict=True):
                scale[k] = _compute_interaction_scale(coding, k, scale) or _compute_column_scale(
                    matrix[:, k], residual, root_weights
                )
            if is_lower[:, columns].any():  # memory that is never written costs nothing
                standardised[:, columns] = residuals / scale[columns]
            entries += [(k, j) for k in columns for j in np.flatnonzero(basis.any(axis=0))]

        has_intercept = coding.names[0] == INTERCEPT
        return cls(
            centre=(subtracted[:, 0] * has_intercept).tolist(),
            scale=scale.tolist(),
            lower_order=[(k, j, subtracted[k, j]) for k, j in entries if j or not has_intercept],
        )

    def standardise_columns(self, matrix: Floats) -> Floats:
        """Return the standardised columns."""
        return np.asarray(self.centre_columns(matrix) / np.array(self.scale))

    def centre_columns(self, matrix: Floats) -> Floats:
        """Return the columns without their centres and parts of lower order, but unscaled."""
        centred = matrix - np.array(self.centre)
        return np.asarray(centred - matrix @ self._multiples.T if self.lower_order else centred)

    @property
    def _multiples(self) -> sparse.csr_array:
        """`lower_order` as a sparse (column, column of lower order) matrix."""
        column, other, multiple = np.reshape(self.lower_order, (-1, 3)).T
        indices = column.astype(int), other.astype(int)
        return sparse.csr_array((multiple, indices), shape=(len(self.scale),) * 2)

    @property
    def to_data_units(self) -> Floats:
        """Standardised coefficients times this matrix are the coefficients of the raw columns."""
        matrix = np.eye(len(self.scale))
        if self.lower_order:
            matrix -= self._multiples.toarray()
        matrix[:, 0] -= self.centre
        return np.asarray(matrix / np.array(self.scale)[:, None])

    @property
    def to_standard(self) -> Floats:
        """The inverse of `to_data_units`."""
        return np.linalg.inv(self.to_data_units)


def downweight_outlying_rows(standardised: Floats) -> Floats:
    """Return the rows, with each outlying one scaled down so that it does not dominate X'X."""
    max_magnitude = np.abs(standardised).max(axis=1, keepdims=True, initial=0)
    return np.asarray(standardised / np.maximum(max_magnitude / _MAX_STANDARDISED_VALUE, 1))


def _find_outlying_rows(matrix: Floats, columns: Ints, weights: Floats) -> Bools:
    """Return, by row, whether it has a value that would dominate its column's mean and sd."""
    is_outlier = np.zeros(len(matrix), dtype=bool)
    for k in columns:
        values = matrix[:, k].copy()
        if _has_two_values(values):
            continue
        distance = np.abs(values - np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
        is_off_median = distance > 0
        percentile = np.quantile(
            distance[is_off_median], 0.9, weights=weights[is_off_median], method="inverted_cdf"
        )
        is_outlier |= distance > _OUTLIER_MULTIPLE * percentile
    return is_outlier if not is_outlier.all() else ~is_outlier


def find_constant_combinations(coding: Coding, matrix: Floats) -> list[tuple[int, ...]]:
    """Return the sets of columns that sum to one: the intercept, or a `0 +` factor's levels."""
    terms = defaultdict(list)
    for k, column in enumerate(coding.columns):
        if all(coding.factors[text].levels for text, _ in column.parts):
            terms[tuple(column.term)].append(k)
    return [
        tuple(columns)
        for columns in terms.values()
        if (matrix @ np.isin(range(matrix.shape[1]), columns) == 1).all()
    ]


def _compute_interaction_scale(coding: Coding, k: int, scale: Floats) -> float | None:
    """Return the product of the scales of column `k`'s parts, or None if it is no such product."""
    parts = coding.columns[k].parts
    if len(parts) < 2:
        return None
    product = 1.0
    for part in parts:
        matches = [j for j, column in enumerate(coding.columns) if column.parts == [part]]
        if coding.factors[part[0]].levels:
            product /= 2
        elif matches:
            product *= scale[matches[0]]
        else:
            return None
    return product


def _compute_column_scale(values: Floats, residual: Floats, root_weights: Floats) -> float:
    """Return a column's scale: the weighted sd of its `residual`, or half the range of a dummy."""
    magnitude = float(np.abs(values).max())
    if np.ptp(values) <= 1e-12 * magnitude:
        return magnitude or 1.0
    # A rare dummy has a tiny sd, which would make its prior almost flat. Scale it as if balanced.
    if _has_two_values(values):
        return float(np.ptp(values) / 2)
    weights = root_weights[:, 0] ** 2
    sd = float(np.sqrt(weights @ (residual - weights @ residual) ** 2))
    root_mean_square = float(np.sqrt(weights @ values**2))
    return sd if sd > _ROUNDING_TOLERANCE * root_mean_square else magnitude


def _has_two_values(values: Floats) -> bool:
    """Return whether `values` has at most two distinct values."""
    return bool(((values == values.min()) | (values == values.max())).all())
