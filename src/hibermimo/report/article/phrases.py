"""Phrases that several of the article's sections use."""

from hibermimo.model.random_terms import RandomTerm
from hibermimo.report.section import make_anchor
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.text import Markup, fill_template, format_model_name, join_items
from hibermimo.study.formula import parse_factor
from hibermimo.study.label_formatter import LabelFormatter, capitalise_first


def describe_models(formatter: LabelFormatter, *names: str) -> Markup:
    """Return `the a model` or `the a and b models`, under any names from `text.models`."""
    titles = join_items(
        (formatter.wording.models.get(name) or format_model_name(name) for name in names),
        max_count=20,
    )
    return fill_template("the {titles} model" + ("s" if len(names) > 1 else ""), titles=titles)


def format_fold_units(summary: StudySummary) -> str:
    """Return the plural noun for what cross-validation holds out whole."""
    unit = summary.fold_unit
    return "clusters" if unit == "cluster" else summary.formatter.get_plural_noun(unit)


def format_model_heading(formatter: LabelFormatter, name: str) -> str:
    """Return a model's name as a table prints it."""
    return (
        capitalise_first(formatter.format_model(name)) if name in formatter.wording.models else name
    )


def format_supplement_reference(kind: str, name: str) -> Markup:
    """Return a cross-reference to the supplement. `kind` is tbl, fig or sec."""
    return Markup(f"@{kind}-{make_anchor(name)}")


def describe_random_term(fit: FitSummary, term: RandomTerm) -> str:
    """Return the effects of `term`, such as `intercept and slope on age`."""
    columns = [fit.model.encoder.predictors.columns[index] for index in term.columns]
    factors = (parse_factor(text) for column in columns for text, _ in column.parts)
    inputs = dict.fromkeys(name for factor in factors for name in factor.columns)
    effects = ["intercept"] if any(not column.parts for column in columns) else []
    if inputs:
        labels = " and ".join(map(fit.formatter.format_column, inputs))
        effects.append(f"slope{'s' if len(inputs) > 1 else ''} on {labels}")
    return " and ".join(effects)
