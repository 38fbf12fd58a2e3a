"""Fixed-effect formulas, parsed by formulaic and never evaluated as Python."""

import ast
import math
import re
import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any

from hibermimo.errors import InputError
from hibermimo.study.models import ModelSpec

# Transforms of a whole factor, with their option names in positional order.
_TRANSFORM_OPTIONS = {"C": (), "scale": (), "poly": ("degree",), "bs": ("df", "degree")}
_ELEMENTWISE_FUNCTIONS = ("log", "sqrt", "I")
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.UAdd, ast.USub)
# Built-in exceptions that formulaic raises for some malformed formulas.
_UNWRAPPED_PARSER_ERRORS = (AttributeError, LookupError, StopIteration, TypeError)
_MAX_FORMULA_LENGTH = 20_000
_MAX_EXPANDED_TERMS = 10_000
_MAX_INTERACTION_ORDER = 8


@dataclass(frozen=True)
class Factor:
    """One operand of a formula: arithmetic on columns, optionally inside one transform."""

    text: str
    arithmetic: ast.expr  # every ast.Name in it, apart from a call's function, is a column
    transform: str | None
    options: dict[str, int]
    columns: tuple[str, ...]

    @property
    def is_column(self) -> bool:
        """Whether the arithmetic is a bare column name."""
        return isinstance(self.arithmetic, ast.Name)


@dataclass(frozen=True)
class Formula:
    """A parsed right-hand side, expanded into terms."""

    intercept: bool
    terms: tuple[tuple[str, ...], ...]  # each term is the texts of the factors that it multiplies

    @property
    def columns(self) -> list[str]:
        """The table columns that the terms read, with repeats."""
        return [name for term in self.terms for text in term for name in parse_factor(text).columns]


@cache
def parse_formula(text: str) -> Formula:
    """Parse and validate a right-hand side such as `a * b + log(x)`, or raise `InputError`."""
    from formulaic import Formula as FormulaicFormula
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    masked = re.sub(r"`[^`]*`", "x", text)
    if "~" in masked:
        raise InputError(
            f"in the formula {text!r}, write only the right side, such as `a + b`. "
            "The outcome goes in data.outcome."
        )
    if "|" in masked or re.search(r"\boffset\s*\(", masked):
        raise InputError(
            f"in the formula {text!r}, a random term or an offset is out of place. Add "
            "each to predictors as a separate term, as in `a + offset(log(t)) + (1 + a | g)`."
        )
    too_large = InputError(
        f"the formula {text[:60]!r} is too large. Use fewer terms, and interactions of at most "
        f"{_MAX_INTERACTION_ORDER} columns."
    )
    if len(text) > _MAX_FORMULA_LENGTH:
        raise too_large
    # R's ^ is a power, and Python would parse it with the precedence of exclusive or.
    with_powers = re.sub(r"(`[^`]*`)|\^", lambda match: match[1] or "**", text)
    try:
        with warnings.catch_warnings(action="ignore"):
            # a*b*c... doubles the term count with each operand, so bound it before expansion.
            is_small = (
                _estimate_term_count(DefaultFormulaParser().get_ast(with_powers))
                <= _MAX_EXPANDED_TERMS
            )
            terms = [term.factors for term in FormulaicFormula(with_powers)] if is_small else []
    except RecursionError:
        raise too_large from None
    except (FormulaicError, SyntaxError, ValueError, *_UNWRAPPED_PARSER_ERRORS) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"the formula {text!r} cannot be read: {reason}. Put a name that contains spaces or "
            "punctuation in backticks."
        ) from None
    if not is_small or any(len(factors) > _MAX_INTERACTION_ORDER for factors in terms):
        raise too_large
    non_intercept_terms = [
        factors for factors in terms if [factor.expr for factor in factors] != ["1"]
    ]
    formula = Formula(
        intercept=len(non_intercept_terms) < len(terms),
        terms=tuple(
            tuple(
                f"`{factor.expr}`" if factor.eval_method.value == "lookup" else factor.expr
                for factor in factors
            )
            for factors in non_intercept_terms
        ),
    )
    formula.columns  # noqa: B018 (parses and validates every factor)
    return formula


def _estimate_term_count(node: Any) -> float:
    """Return an upper bound on the terms that a formulaic syntax node expands to, or infinity."""
    if not hasattr(node, "operator"):
        return 1
    sizes = list(map(_estimate_term_count, node.args))
    match node.operator.symbol:
        case "**":
            power = str(node.args[1])
            is_too_high = power.isdecimal() and int(power) > _MAX_INTERACTION_ORDER
            size = math.inf if is_too_high else sizes[0] ** (int(power) if power.isdecimal() else 1)
        case ":":
            size = math.prod(sizes)
        case "*":
            size = math.prod(sizes) + sum(sizes)
        case _:
            size = sum(sizes)
    return size if size <= _MAX_EXPANDED_TERMS else math.inf


@cache
def parse_factor(text: str) -> Factor:
    """Parse one operand such as `bs(log(x), df=5)`, and reject syntax outside the allowlist."""
    quoted: dict[str, str] = {}

    def substitute_placeholder(match: re.Match[str]) -> str:
        """Replace a backtick-quoted name by a Python identifier, and record it in `quoted`."""
        quoted[name := f"quoted_column_{len(quoted)}_"] = match[1]
        return name

    not_allowed = InputError(
        f"{text!r} is not allowed in a formula. Use columns, numbers, + - * / ** and log(x), "
        "sqrt(x), I(x), C(x), scale(x), poly(x, degree), bs(x, df, degree). Put a name that "
        "contains a dot or a space in backticks, and set a reference level under "
        "data.categorical."
    )
    try:
        node = ast.parse(re.sub(r"`([^`]*)`", substitute_placeholder, text), mode="eval").body
    except SyntaxError, ValueError, RecursionError:
        raise not_allowed from None

    transform, options = None, {}
    if (
        isinstance(node, ast.Call)
        and getattr(node.func, "id", None) in _TRANSFORM_OPTIONS
        and node.args
    ):
        transform = ast.unparse(node.func)
        arguments = [*zip(_TRANSFORM_OPTIONS[transform], node.args[1:], strict=False)]
        arguments += [(str(keyword.arg), keyword.value) for keyword in node.keywords]
        for name, value in arguments:
            if not (isinstance(value, ast.Constant) and type(value.value) is int):
                raise not_allowed
            options[name] = value.value
        argument_count = len(node.args) - 1 + len(node.keywords)
        if len(options) != argument_count or not set(options) <= set(_TRANSFORM_OPTIONS[transform]):
            raise not_allowed
        if not all(1 <= number <= 50 for number in options.values()):
            raise InputError(f"in {text!r}, df and degree must lie between 1 and 50.")
        node = node.args[0]

    columns: list[str] = []

    def validate_node(part: ast.expr) -> None:
        """Reject syntax outside the allowlist, restore quoted names, and collect `columns`."""
        match part:
            case ast.Name():
                part.id = quoted.get(part.id, part.id)
                columns.append(part.id)
            case ast.Constant(value=int() | float()):
                pass
            case ast.UnaryOp(op, operand) if isinstance(op, _OPERATORS):
                validate_node(operand)
            case ast.BinOp(left, op, right) if isinstance(op, _OPERATORS):
                validate_node(left)
                validate_node(right)
            case ast.Call(ast.Name(function), [argument], []) if function in _ELEMENTWISE_FUNCTIONS:
                validate_node(argument)
            case _:
                raise not_allowed

    validate_node(node)
    if not columns or (transform == "C" and not isinstance(node, ast.Name)):
        raise not_allowed
    return Factor(text, node, transform, options, tuple(columns))


def build_offset_formula(spec: ModelSpec) -> str:
    """Return a formula without intercept that has one term for each of the model's offsets."""
    return " + ".join(["0", *map(_wrap_as_term, spec.offsets)])


def _wrap_as_term(text: str) -> str:
    """Wrap an offset's expression in `I()`, unless it is a call that already gives one column."""
    return text if re.fullmatch(r"(log|sqrt|scale)\([^()]*\)", text) else f"I({text})"


def parse_model_formulas(spec: ModelSpec) -> list[Formula]:
    """Parse the model's fixed, group, membership, random-effect and offset formulas."""
    texts = [*spec.fixed_formulas, spec.group_predictors, spec.membership_predictors]
    texts += [term.effects for term in spec.random_terms] + [build_offset_formula(spec)]
    return [parse_formula(text) for text in texts if text and text != "0"]


def list_predictor_columns(spec: ModelSpec) -> list[str]:
    """Return every column that the model's formulas read, in order of first appearance."""
    return list(
        dict.fromkeys(name for formula in parse_model_formulas(spec) for name in formula.columns)
    )
