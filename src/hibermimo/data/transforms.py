"""The formula transforms `scale`, `poly` and `bs`, learned with rows weighted by frequency."""

from typing import Any

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.errors import InputError
from hibermimo.readers.table import Table
from hibermimo.study.formula import Factor


def learn_transform(factor: Factor, values: Floats, trials: Floats, table: Table) -> dict[str, Any]:
    """Return the state for `apply_transform`, in formulaic's format.

    `values` and `trials` have shape (row,). `table` is used only in error messages.
    """
    degree, column_count = _get_basis_size(factor)
    distinct, inverse = np.unique(values, return_inverse=True)
    counts = np.bincount(inverse, trials)
    if column_count < degree or len(distinct) <= column_count:
        raise InputError(
            f"{table.source}, column {factor.columns[0]!r}: {factor.text} needs more than "
            f"{column_count} different values, and df no lower than the degree. Simplify the term."
        )
    if factor.transform == "scale":
        centre = counts @ distinct / counts.sum()
        variance = counts @ (distinct - centre) ** 2 / (counts.sum() - 1)
        return {"centre": float(centre), "sd": float(np.sqrt(variance))}
    if factor.transform == "poly":
        return _fit_orthogonal_polynomials(distinct, counts, degree)
    probabilities = np.linspace(0, 1, column_count - degree + 2)
    knots = _compute_weighted_quantiles(distinct, counts, probabilities)
    # A frequent value, such as zero, would coincide with several knots or with a boundary.
    if (np.diff(knots) == 0).any():
        knots = np.quantile(distinct, probabilities)
    return {
        "lower_bound": float(distinct[0]),
        "upper_bound": float(distinct[-1]),
        "knots": np.pad(knots, degree, mode="edge").tolist(),
    }


def apply_transform(factor: Factor, state: dict[str, Any], values: Floats, table: Table) -> Floats:
    """Apply a learned transform to `values` (row,), and return shape (row, basis function)."""
    from formulaic.transforms import basis_spline, poly

    degree, column_count = _get_basis_size(factor)
    if factor.transform == "scale":
        return np.asarray((values[:, None] - state["centre"]) / state["sd"])
    if factor.transform == "poly":
        # JSON keys are strings, and formulaic expects integer keys.
        integer_keyed = {key: {int(k): v for k, v in part.items()} for key, part in state.items()}
        return np.asarray(poly(values, degree=degree, _state=integer_keyed))
    low, high = state["lower_bound"], state["upper_bound"]
    message = f"{{}} lies outside the spline's range, {low:g} to {high:g}. Remove the row."
    table.reject_cells((values < low) | (values > high), factor.columns[0], message)
    splines = basis_spline(values, df=column_count, degree=degree, _state=state)
    return np.column_stack(list(splines.values()))


def _get_basis_size(factor: Factor) -> tuple[int, int]:
    """Return the transform's degree and its number of basis functions, with defaults applied."""
    degree = factor.options.get("degree", 3 if factor.transform == "bs" else 1)
    return degree, factor.options.get("df", degree)


def _fit_orthogonal_polynomials(values: Floats, counts: Floats, degree: int) -> dict[str, Any]:
    """Return the three-term recurrence of the polynomials that are orthogonal under `counts`.

    See Kennedy and Gentle (1980), section 8.7.
    """
    alpha: list[float] = []
    norms = [float(counts.sum())]
    previous, current = np.zeros(len(values)), np.ones(len(values))
    for order in range(degree):
        alpha.append(float(counts @ (values * current**2)) / norms[order])
        next_polynomial = (values - alpha[order]) * current - norms[order] / norms[
            order - 1
        ] * previous
        previous, current = current, next_polynomial
        norms.append(float(counts @ current**2))
    parts = {"alpha": alpha, "norms2": norms}
    return {key: {str(k): v for k, v in enumerate(part)} for key, part in parts.items()}


def _compute_weighted_quantiles(values: Floats, counts: Floats, probabilities: Floats) -> Floats:
    """Return R's default (type 7) quantiles of sorted `values`, each repeated `counts` times."""
    cumulative = counts.cumsum()
    # With fractional counts, the last whole rank is that of the maximum.
    rank = probabilities * (np.ceil(cumulative[-1]) - 1)
    below, above = (
        values[np.searchsorted(cumulative, integer_rank, side="right")]
        for integer_rank in (np.floor(rank), np.ceil(rank))
    )
    return np.asarray(below + (rank % 1) * (above - below))
