"""The columns that a study uses, their required types, and conflicts between their roles."""

from collections.abc import Mapping

from hibermimo.errors import InputError
from hibermimo.readers.columns import ColumnTypeHint
from hibermimo.study.formula import list_predictor_columns, parse_factor, parse_model_formulas
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import ColumnRoles


def list_role_columns(columns: ColumnRoles, models: Mapping[str, ModelSpec]) -> list[str]:
    """Return the outcome, group, count, survey and grouping columns, which must not be missing."""
    names = [columns.outcome, columns.group, columns.trials, columns.counts]
    names += [*columns.survey_columns.values(), columns.group_weight_column]
    names += [name for spec in models.values() for name in spec.factor_columns]
    return list(dict.fromkeys(name for name in names if name))


def list_required_columns(columns: ColumnRoles, models: Mapping[str, ModelSpec]) -> list[str]:
    """Return every column that the data keys or the models refer to, once each."""
    names: list[str | None] = [
        *list_role_columns(columns, models),
        *columns.categorical,
        *columns.keep,
    ]
    for name, spec in models.items():
        try:
            names += [*list_predictor_columns(spec), spec.label_column]
        except InputError as error:
            raise InputError(f"model {name!r}: {error}") from None
    return list(dict.fromkeys(name for name in names if name))


def derive_type_hints(
    columns: ColumnRoles, models: Mapping[str, ModelSpec]
) -> dict[str, ColumnTypeHint]:
    """Return the type that each used column's role requires, with the predictors first."""
    uses: dict[str, set[str]] = {}
    for spec in models.values():
        for formula in parse_model_formulas(spec):
            for term in formula.terms:
                for factor in map(parse_factor, term):
                    use = "plain" if factor.is_column and not factor.transform else "number"
                    for name in factor.columns:
                        uses.setdefault(name, set()).add("C" if factor.transform == "C" else use)
    type_hints = {}
    for name, column_uses in uses.items():
        if column_uses == {"C"} or name in columns.categorical:
            type_hints[name] = ColumnTypeHint("category", columns.get_declared_levels(name))
        else:
            type_hints[name] = ColumnTypeHint("number" if "number" in column_uses else "any")
    for name in filter(None, [*(spec.label_column for spec in models.values()), columns.outcome]):
        type_hints[name] = ColumnTypeHint("category", columns.get_declared_levels(name))
    if columns.trials:
        type_hints[columns.outcome] = type_hints[columns.trials] = ColumnTypeHint("number")
    for name in filter(None, (columns.counts, columns.weights, columns.group_weight_column)):
        type_hints[name] = ColumnTypeHint("number")
    factors = [name for spec in models.values() for name in spec.factor_columns]
    # A column such as a year may be both a numeric predictor and a grouping factor.
    id_columns = [
        name for name in (*factors, columns.clusters, columns.strata) if name not in type_hints
    ]
    for name in filter(None, (*id_columns, columns.group)):
        if name not in factors or name not in uses:
            type_hints[name] = ColumnTypeHint("id", columns.get_declared_levels(name))
    return type_hints


def check_roles(columns: ColumnRoles, models: Mapping[str, ModelSpec]) -> None:
    """Raise `InputError` if a model lacks data.group, or a column or key has conflicting roles."""
    for name, spec in models.items():
        if (spec.per_group or spec.has_varying) and not columns.group:
            raise InputError(
                f"model {name!r} needs groups. Name their column in data.group."
                + (
                    " If two columns name a group together, join them in one."
                    if spec.random_terms
                    else ""
                )
            )
        if (keys := list(columns.survey_columns)) and not spec.capabilities.takes_survey:
            key = "group_weights" if columns.group_weights else keys[0]
            raise InputError(
                f"model {name!r}: `method: {spec.method}` cannot use data.{key}. Use "
                "`method: ml` for design-based errors. Or remove the key, and put the design in "
                "the model: the strata and what sets the weights as predictors, and the clusters "
                "as (1 | cluster)."
            )
        if columns.counts in list_predictor_columns(spec):
            raise InputError(f"model {name!r} has the counts {columns.counts!r} as a predictor.")
        for outcome in (columns.outcome, *columns.items):
            if outcome in (*list_predictor_columns(spec), *spec.factor_columns, spec.label_column):
                raise InputError(
                    f"model {name!r} uses the outcome {outcome!r} to explain itself. Remove it."
                )
        if spec.label_column and spec.label_column in list_predictor_columns(spec):
            raise InputError(
                f"model {name!r} has {spec.label_column!r} both as its known membership and as a "
                "predictor, but it is constant within a component. Remove it from the formula."
            )
