"""Build design matrices from formulas, and store the levels and bases that reproduce them."""

import ast
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from hibermimo.arrays import Floats, Ints
from hibermimo.data.transforms import apply_transform, learn_transform
from hibermimo.errors import InputError, format_suggestion, format_values
from hibermimo.readers.labels import encode_levels, get_levels
from hibermimo.readers.table import Table
from hibermimo.study.formula import Factor, Formula, parse_factor, parse_formula
from hibermimo.study.models import is_intercept_name

INTERCEPT = "Intercept"
MAX_PREDICTOR_LEVELS = 1_000
MAX_ENCODED_COLUMNS = 2_000
MAX_MATRIX_SIZE = 100_000_000
# Rows filled at a time in column-major order, to avoid copying the whole matrix.
_BLOCK_ROW_COUNT = 8_192

_OPERATIONS: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    "log": np.log,
    "sqrt": np.sqrt,
    "I": operator.pos,
}


class FactorCoding(BaseModel):
    """How one formula factor is encoded: its levels, or its transform's parameters."""

    levels: list[str] | None = None  # the reference level comes first
    state: dict[str, Any] = {}  # the parameters of scale, poly or bs, from the fitted rows


class EncodedColumn(BaseModel):
    """One column of a design matrix."""

    name: str
    term: list[str]  # the formula term that generated the column, as its factors
    # (factor, level or basis index) pairs, whose product is the column.
    parts: list[tuple[str, int]]


class Coding(BaseModel):
    """The design matrix columns of one or more formulas. A shared column appears once."""

    factors: dict[str, FactorCoding] = {}
    columns: list[EncodedColumn] = []
    formulas: list[list[str]] = []  # the column names of each formula

    @property
    def names(self) -> list[str]:
        """The names of the design matrix columns, in order."""
        return [column.name for column in self.columns]

    @property
    def inputs(self) -> list[str]:
        """The table columns that the formulas read, in order of first use."""
        return list(
            dict.fromkeys(name for text in self.factors for name in parse_factor(text).columns)
        )

    @property
    def numeric_inputs(self) -> list[str]:
        """The table columns that the numeric factors read, possibly with repeats."""
        numeric_factors = [text for text, coding in self.factors.items() if not coding.levels]
        return [name for text in numeric_factors for name in parse_factor(text).columns]

    def build_matrix(self, table: Table) -> Floats:
        """Return the design matrix of `table`, of shape (row, column)."""
        if len(table) * len(self.columns) > MAX_MATRIX_SIZE:
            raise InputError(
                f"{table.source}: {len(table):,} rows times {len(self.columns):,} encoded columns "
                f"exceed {MAX_MATRIX_SIZE:,}. Use fewer terms or fewer rows."
            )
        values = {
            text: _evaluate_factor(parse_factor(text), coding, table)
            for text, coding in self.factors.items()
        }
        matrix = np.empty((len(table), len(self.columns)))
        for start in range(0, len(table), _BLOCK_ROW_COUNT):
            block = np.ones_like(matrix[start : start + _BLOCK_ROW_COUNT], order="F")
            for column_index, column in enumerate(self.columns):
                for text, index in column.parts:
                    value = values[text][start : start + _BLOCK_ROW_COUNT]
                    block[:, column_index] *= value == index if value.ndim == 1 else value[:, index]
            matrix[start : start + _BLOCK_ROW_COUNT] = block
        return matrix

    def select_columns(self, entry: str) -> list[str]:
        """Return the columns that `entry` names: `job`, `a:b`, `job[trader]` or `intercept`."""
        if entry in self.names:
            return [entry]
        if is_intercept_name(entry) and INTERCEPT in self.names:
            return [INTERCEPT]
        terms = [] if "[" in entry else [set(term) for term in parse_formula(entry).terms]
        selected = [column for column in self.columns if set(column.term) in terms]
        if not terms or len({frozenset(column.term) for column in selected}) < len(terms):
            choices = [
                ":".join(column.term).replace("`", "") or INTERCEPT for column in self.columns
            ]
            raise InputError(
                f"{entry!r} is not among the predictors. {format_suggestion(entry, choices)}"
            )
        return [column.name for column in selected]


def learn_coding(formulas: Sequence[Formula], table: Table, trials: Floats) -> Coding:
    """Learn the levels, transform parameters and full-rank columns of `formulas` from `table`.

    `trials`, of shape (row,), weights the rows for the transforms. The intercept comes first.
    """
    factors: dict[str, FactorCoding] = {}
    labels: dict[str, list[str]] = {}
    for text in dict.fromkeys(
        text for formula in formulas for term in formula.terms for text in term
    ):
        factor = parse_factor(text)
        levels, state = _learn_levels(factor, table), {}
        if factor.transform and not levels:
            state = learn_transform(factor, _evaluate_numeric_factor(factor, table), trials, table)
        factors[text] = coding = FactorCoding(levels=levels, state=state)
        name = factor.columns[0] if coding.levels else text.replace("`", "")
        if coding.levels:
            labels[text] = [f"{name}[{level}]" for level in coding.levels]
        elif factor.transform in ("poly", "bs"):
            width = _evaluate_factor(factor, coding, table).shape[1]
            labels[text] = [f"{name}[{index + 1}]" for index in range(width)]
        else:
            _evaluate_factor(factor, coding, table)
            labels[text] = [name]

    columns: dict[str, EncodedColumn] = {}
    formula_columns = []
    for formula in formulas:
        generated = [EncodedColumn(name=INTERCEPT, term=[], parts=[])] if formula.intercept else []
        for term, reduced in _find_full_rank_terms(formula, factors):
            index_ranges = [
                range(int(is_reduced), len(labels[text])) for text, is_reduced in reduced.items()
            ]
            if len(generated) + math.prod(map(len, index_ranges)) > MAX_ENCODED_COLUMNS:
                raise InputError(
                    f"the formula generates more than {MAX_ENCODED_COLUMNS:,} columns. Merge rare "
                    "levels, drop interactions, or treat a column with many levels as the group."
                )
            for indices in itertools.product(*index_ranges):
                parts = list(zip(reduced, indices, strict=True))
                name = ":".join(labels[text][index] for text, index in parts)
                generated.append(EncodedColumn(name=name, term=list(term), parts=parts))
        names = [column.name for column in generated]
        if len(set(names)) < len(names) or any(
            column.name == INTERCEPT and column.parts for column in generated
        ):
            duplicate = max(names, key=lambda name: (names.count(name), name == INTERCEPT))
            raise InputError(f"two terms would be called {duplicate!r}. Remove or rename one.")
        formula_columns.append(names)
        columns |= {column.name: column for column in generated if column.name not in columns}
    ordered = sorted(columns.values(), key=lambda column: bool(column.parts))
    return Coding(factors=factors, columns=ordered, formulas=formula_columns)


def _find_full_rank_terms(
    formula: Formula, factors: Mapping[str, FactorCoding]
) -> list[tuple[tuple[str, ...], dict[str, bool]]]:
    """Return each term with a {factor: whether it drops its reference level} mapping.

    formulaic decides this, on a two-row dummy table. A term may appear more than once.
    """
    from formulaic import Formula as FormulaicFormula

    if not formula.terms:
        return []
    aliases = {text: f"f{index}" for index, text in enumerate(factors)}
    texts = {alias: text for text, alias in aliases.items()}
    dummy_table = pd.DataFrame(
        {
            aliases[text]: ["a", "b"] if coding.levels else [0.0, 1.0]
            for text, coding in factors.items()
        }
    )
    terms = [":".join(aliases[text] for text in term) for term in formula.terms]
    matrix = FormulaicFormula(" + ".join([str(int(formula.intercept)), *terms])).get_model_matrix(
        dummy_table
    )
    return [
        (
            tuple(texts[factor.expr] for factor in row.term.factors),
            {texts[part.factor.expr]: part.reduced for part in scoped.factors},
        )
        for row in matrix.model_spec.structure
        for scoped in row.scoped_terms
        if scoped.factors
    ]


def _learn_levels(factor: Factor, table: Table) -> list[str] | None:
    """Return a categorical factor's levels, reference first, or None for a numeric factor."""
    name = factor.columns[0]
    categorical = [column for column in factor.columns if table[column].dtype != float]
    if factor.transform != "C" and not (factor.is_column and not factor.transform):
        for column in categorical:
            raise InputError(
                f"{table.source}, column {column!r}: {factor.text} needs numbers, and the column "
                "is categorical. Use it by its name alone."
            )
        return None
    if factor.transform != "C" and not categorical:
        return None
    levels = get_levels(table[name])
    if len(levels) > MAX_PREDICTOR_LEVELS or 20 < len(levels) == len(table):
        raise InputError(
            f"{table.source}, column {name!r}: {len(levels):,} different values are too many for "
            "a categorical predictor (such as "
            f"{format_values(levels, max_count=3)}). Remove it from the "
            "formula, merge its levels, or use it as the group."
        )
    if len(levels) == 1:
        raise InputError(
            f"{table.source}, column {name!r}: every row is {levels[0]!r}, so there is nothing "
            "to contrast. Remove it from the formula."
        )
    return levels


def _evaluate_factor(factor: Factor, coding: FactorCoding, table: Table) -> Floats | Ints:
    """Return level indices of shape (row,), or numbers of shape (row, basis function)."""
    name = factor.columns[0]
    if coding.levels:
        codes = encode_levels(table[name], coding.levels)
        message = f"{{}} is not a level that was fitted. Use one of {format_values(coding.levels)}."
        table.reject_cells(codes < 0, name, message)
        return codes
    values = _evaluate_numeric_factor(factor, table)
    if factor.transform is None:
        return values[:, None]
    return apply_transform(factor, coding.state, values, table)


def _evaluate_numeric_factor(factor: Factor, table: Table) -> Floats:
    """Evaluate the factor's arithmetic, and reject a row whose result is NaN or exceeds 1e100."""
    with np.errstate(all="ignore"):
        values = _evaluate_expression(factor.arithmetic, table)
    table.reject_cells(
        ~(np.abs(values) < 1e100),
        factor.columns[0],
        f"{{}} leaves {factor.text} undefined or too large. Correct the cell or the formula.",
    )
    return values


def _evaluate_expression(node: ast.expr, table: Table) -> Floats:
    """Evaluate an expression that `parse_factor` has validated, for each row of `table`."""
    match node:
        case ast.Name(name):
            return table.get_numbers(name)
        case ast.Constant(int() | float() as number):
            return np.full(len(table), float(min(number, 1e300)))
        case ast.UnaryOp(op, operand):
            operation, operands = _OPERATIONS[type(op)], [operand]
        case ast.BinOp(left, op, right):
            operation, operands = _OPERATIONS[type(op)], [left, right]
        case ast.Call(ast.Name(function), operands):
            operation = _OPERATIONS[function]
    return np.asarray(operation(*(_evaluate_expression(operand, table) for operand in operands)))
