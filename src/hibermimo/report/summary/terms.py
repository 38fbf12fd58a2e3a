"""A model's terms under readable labels, each with the step that its odds ratio is for."""

import ast
import math
from dataclasses import dataclass

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.data.coding import Coding, EncodedColumn
from hibermimo.study.formula import Factor, parse_factor
from hibermimo.study.label_formatter import LabelFormatter

_POWER_NAMES = {2: "squared", 3: "cubed"}
_OPERATOR_SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "−",
    ast.Mult: "×",
    ast.Div: "/",
    ast.Pow: "^",
}


@dataclass(frozen=True)
class LabelledTerm:
    name: str  # as in estimates.csv
    inputs: tuple[str, ...]  # the data columns that it is computed from
    heading: str  # of a categorical predictor, printed above its levels
    label: str
    step: float  # in the term's units

    @property
    def subject(self) -> str:
        """The heading and label, without the step or the reference level."""
        parts = (self.heading.partition(" (vs ")[0], self.label.partition(", per ")[0])
        return ": ".join(filter(None, parts)) if self.inputs else "intercept"

    @property
    def full_label(self) -> str:
        """`heading: label`, or the label alone if there is no heading."""
        return f"{self.heading}: {self.label}".removeprefix(": ")


def label_terms(
    coding: Coding, matrix: Floats, separable: list[str], formatter: LabelFormatter
) -> dict[str, LabelledTerm]:
    """Return the term of each column of `matrix`, the (row, term) values that `coding` made."""
    return {
        column.name: _label_term(
            coding, column, matrix[:, index], formatter, column.name in separable
        )
        for index, column in enumerate(coding.columns)
    }


def _label_term(
    coding: Coding,
    column: EncodedColumn,
    values: Floats,
    formatter: LabelFormatter,
    is_separable: bool,
) -> LabelledTerm:
    """Label the intercept, an interaction, a level or a numeric term, and choose its step."""
    factors = [parse_factor(text) for text, _ in column.parts]
    inputs = tuple(dict.fromkeys(name for factor in factors for name in factor.columns))
    if len(factors) != 1:
        label = " × ".join(_label_factor(coding, *part, formatter) for part in column.parts)
        label = formatter.capitalise_label(label) or "Intercept"
        return LabelledTerm(column.name, inputs, "", label, 1)
    (factor,), name, ((text, index),) = factors, inputs[0], column.parts
    column_label = formatter.capitalise_label(formatter.format_column(name))
    if levels := coding.factors[text].levels:
        has_reference = not any(other.parts == [(text, 0)] for other in coding.columns)
        heading = column_label + (
            f" (vs {formatter.format_level(name, levels[0])})" if has_reference else ""
        )
        label = formatter.capitalise_label(formatter.format_level(name, levels[index]))
        return LabelledTerm(column.name, inputs, heading, label, 1)
    label = formatter.capitalise_label(_label_factor(coding, text, index, formatter))
    step, given_step = 1.0, formatter.get_label(name).per
    if factor.is_column and not factor.transform:
        step = given_step or (_choose_step(values) if is_separable else 1)
        distinct_values = [f"{value:g}" for value in np.unique(values)[::-1]]
        if len(distinct_values) == 2 and not given_step and is_separable:
            step, label = (
                float(np.ptp(values)),
                formatter.format_effect_name(name, *distinct_values),
            )
        else:
            amount = formatter.format_quantity(name, f"{step:,.10g}")
            label += f", per {'unit' if amount == '1' else amount.removeprefix('1 ')}"
    elif factor.is_column and factor.transform == "scale":
        step = given_step / coding.factors[text].state["sd"] if given_step else 1
        amount = formatter.format_quantity(name, f"{given_step:,.10g}") if given_step else "SD"
        label = f"{column_label}, per {amount}"
    elif is_separable and not factor.transform and _is_logarithm(factor):
        step, label = math.log(2), f"{column_label}, per doubling"
    return LabelledTerm(column.name, inputs, "", label, step)


def _choose_step(values: Floats) -> float:
    """Return a power of ten near the sd of `values`, so that an odds ratio is readable."""
    sd = float(values.std())
    return 10.0 ** math.floor(math.log10(sd) + 0.3) if sd else 1.0


def _is_logarithm(factor: Factor) -> bool:
    """Return whether `factor` is `log(column)`."""
    match factor.arithmetic:
        case ast.Call(ast.Name("log"), [ast.Name()]):
            return True
    return False


def _label_factor(coding: Coding, text: str, index: int, formatter: LabelFormatter) -> str:
    """Return the label of column `index` (a level, degree or spline) of the factor `text`."""
    factor, levels = parse_factor(text), coding.factors[text].levels
    if levels:
        name = factor.columns[0]
        return f"{formatter.format_column(name)} ({formatter.format_level(name, levels[index])})"
    suffixes = {
        "scale": " (standardised)",
        "poly": f", degree {index + 1}",
        "bs": f", spline {index + 1}",
    }
    return _describe_expression(factor.arithmetic, formatter) + suffixes.get(
        factor.transform or "", ""
    )


def _describe_expression(
    node: ast.expr, formatter: LabelFormatter, is_operand: bool = False
) -> str:
    """Return a formula's arithmetic in words, such as `log of income` or `age squared`."""
    match node:
        case ast.Name(name):
            return formatter.format_column(name)
        case ast.Call(ast.Name("I"), [operand]):
            return _describe_expression(operand, formatter, is_operand)
        case ast.Call(ast.Name(function), [operand]):
            operation = "log" if function == "log" else "square root"
            return f"{operation} of {_describe_expression(operand, formatter, True)}"
        case ast.BinOp(left, ast.Pow(), ast.Constant(int() as power)) if power in _POWER_NAMES:
            return f"{_describe_expression(left, formatter, True)} {_POWER_NAMES[power]}"
        case ast.BinOp(left, operator, right):
            operands = (_describe_expression(side, formatter, True) for side in (left, right))
            text = f" {_OPERATOR_SYMBOLS[type(operator)]} ".join(operands)
            return f"({text})" if is_operand else text
        case ast.UnaryOp(operator, operand):
            sign = "−" if isinstance(operator, ast.USub) else ""
            return sign + _describe_expression(operand, formatter, True)
    return ast.unparse(node)
