"""Which encoded columns are of lower order than which: `t` than `t**2`, and both than `t**2:z`."""

import ast
from collections import Counter

import numpy as np

from hibermimo.arrays import Bools, Floats
from hibermimo.data.coding import Coding, EncodedColumn
from hibermimo.data.encoder import Encoder
from hibermimo.study.formula import parse_factor

# The power of each variable in a column. All the levels of a factor count as one variable.
type Powers = Counter[str]

_MAX_SEARCHED_COLUMNS = 300
_PROBE_ROW_COUNT = 16
_RELATIVE_TOLERANCE = 1e-6


def compute_column_powers(coding: Coding, matrix: Floats) -> list[Powers]:
    """Return the power of each variable in each column.

    A column of the table that equals a product of two others, such as `age_squared`, has their
    powers.
    """
    parsed = [_parse_column_powers(coding, column) for column in coding.columns]
    linear_columns = [k for k, powers in enumerate(parsed) if powers.total() == 1]
    products = (
        _find_product_columns(matrix, linear_columns)
        if len(linear_columns) <= _MAX_SEARCHED_COLUMNS
        else {}
    )

    def resolve_powers(k: int) -> Powers:
        """Return the powers of column `k`, summed over its factors if it is a product."""
        return sum(map(resolve_powers, products[k]), Counter()) if k in products else parsed[k]

    return list(map(resolve_powers, range(len(parsed))))


def build_lower_order_mask(powers: list[Powers]) -> Bools:
    """Return, by (column, other column), whether the other one is of lower order."""
    distinct = {frozenset(counter.items()): counter for counter in powers}
    is_lower = np.array(
        [[other < counter for other in distinct.values()] for counter in distinct.values()]
    )
    index_by_key = {key: index for index, key in enumerate(distinct)}
    indices = [index_by_key[frozenset(counter.items())] for counter in powers]
    return np.asarray(is_lower[np.ix_(indices, indices)])


def list_separable_terms(encoder: Encoder, field: str, matrix: Floats) -> list[str]:
    """Return the columns of `matrix`, a `field` of the design, that can change by themselves.

    Only these have an odds ratio. A factor's levels qualify if the factor has a reference level.
    """
    coding = encoder.codings[field]
    powers = compute_column_powers(coding, matrix)
    is_related = build_lower_order_mask(powers) & np.array(
        [counter.total() > 0 for counter in powers]
    )
    inputs = [
        {c for text, _ in column.parts for c in parse_factor(text).columns}
        for column in coding.columns
    ]
    terms = {
        tuple(column.term): column_inputs
        for column, column_inputs in zip(coding.columns, inputs, strict=True)
    }
    use_counts = Counter(name for column_inputs in terms.values() for name in column_inputs)
    if field != "m":  # the other three make one linear predictor
        for other in {"x", "w", "offsets"} - {field}:
            use_counts.update(encoder.codings[other].inputs)
    names = []
    for k, column in enumerate(coding.columns):
        if not column.parts or is_related[k].any() or is_related[:, k].any():
            continue
        text = column.parts[0][0]
        is_basis = parse_factor(text).transform in ("poly", "bs")
        levels = coding.factors[text].levels or []
        has_no_reference = sum(other.term == column.term for other in coding.columns) == len(levels)
        is_only_use = len(column.parts) == 1 and all(use_counts[name] == 1 for name in inputs[k])
        if is_only_use and not (is_basis or has_no_reference):
            names.append(column.name)
    return names


def _parse_column_powers(coding: Coding, column: EncodedColumn) -> Powers:
    """Return the powers that the column's expression in the formula shows."""
    powers: Powers = Counter()
    for text, index in column.parts:
        factor = parse_factor(text)
        if coding.factors[text].levels:
            powers[text] += 1
        elif factor.transform == "bs":
            powers[f"{text}[{index}]"] += 1
        else:
            degree = index + 1 if factor.transform == "poly" else 1
            powers += _multiply_powers(_parse_expression_powers(factor.arithmetic), degree)
    return powers


def _parse_expression_powers(node: ast.expr) -> Powers:
    """Return each variable's highest power. A non-polynomial, such as `log(x)`, is a variable."""
    match node:
        case ast.Constant():
            return Counter()
        case ast.UnaryOp(_, inner) | ast.Call(ast.Name("I"), [inner]):
            return _parse_expression_powers(inner)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _parse_expression_powers(left) | _parse_expression_powers(right)
        case ast.BinOp(left, ast.Mult(), right):
            return _parse_expression_powers(left) + _parse_expression_powers(right)
        case ast.BinOp(left, ast.Div(), right) if not _parse_expression_powers(right):
            return _parse_expression_powers(left)
        case ast.BinOp(left, ast.Pow(), ast.Constant(int() | float() as power)) if power % 1 == 0:
            return _multiply_powers(_parse_expression_powers(left), int(power))
    return Counter([ast.dump(node)])


def _multiply_powers(powers: Powers, degree: int) -> Powers:
    """Return the powers of an expression that is raised to `degree`."""
    return Counter({name: power * degree for name, power in powers.items()})


def _find_product_columns(matrix: Floats, linear_columns: list[int]) -> dict[int, tuple[int, int]]:
    """Return the two factors of each column that is a constant times a product of two others."""
    products: dict[int, tuple[int, int]] = {}

    def depends_on(k: int, other: int) -> bool:
        """Return whether column `k` is `other`, or a product that contains it."""
        return k == other or any(depends_on(factor, other) for factor in products.get(k, ()))

    for k in linear_columns:
        values = matrix[:, k]
        if np.isin(values, [values.min(), values.max()]).all():
            continue
        rows = np.flatnonzero(values)
        rows = rows[np.linspace(0, len(rows) - 1, _PROBE_ROW_COUNT).astype(int)]
        # In logs a product is a sum, so one contrast of a few rows rules out nearly every pair.
        with np.errstate(all="ignore"):
            contrast = np.linspace(-1, 1, _PROBE_ROW_COUNT) @ np.log(
                np.abs(matrix[np.ix_(rows, linear_columns)])
            )
            discrepancy = np.abs(
                np.add.outer(contrast, contrast) - contrast[linear_columns.index(k)]
            )
        for i, j in np.array(linear_columns)[
            np.argwhere(np.triu(discrepancy < _PROBE_ROW_COUNT * _RELATIVE_TOLERANCE))
        ]:
            if depends_on(i, k) or depends_on(j, k):
                continue
            product = matrix[:, i] * matrix[:, j]
            if np.allclose(
                values, product * values[rows[0]] / product[rows[0]], _RELATIVE_TOLERANCE, 0
            ):
                products[k] = (i, j)
                break
    return products
