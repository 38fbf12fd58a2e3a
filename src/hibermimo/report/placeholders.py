"""Parse and fill the placeholders in the author's text, such as `{{ multilevel.elpd_loo }}`."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import pandas as pd

from hibermimo.answers.odds import compute_odds_ratios, flag_log_odds_ratios
from hibermimo.data.prepare import Dataset
from hibermimo.errors import InputError, format_suggestion
from hibermimo.fitting.record import read_record
from hibermimo.model.parameter_layout import KEY_COLUMNS
from hibermimo.model.storage import load_encoded
from hibermimo.model.structure import Model
from hibermimo.report.summary.ranking import get_best_model, read_comparison
from hibermimo.report.summary.sample import SampleTotals
from hibermimo.report.text import format_interval, format_number
from hibermimo.results_layout import ResultsLayout
from hibermimo.spreadsheets import read_csv
from hibermimo.study.schema import Study
from hibermimo.study.text import Label

_STUDY_QUANTITIES = (
    *("rows", "rows_dropped", "groups", "events", "trials", "event_share", "best_model"),
)
_PARAMETER_QUANTITIES = ("estimate", "sd", "lower", "upper", "interval")
_ODDS_QUANTITIES = ("odds_ratio", "odds_ratio_interval")
_QUESTION_QUANTITIES = ("estimate", "size", "interval", "lower", "upper")
# The table in a model's directory, and the format spec. Each of these also has `_interval`.
_ANSWER_SOURCES = {
    "effect": ("answers/effects", ".1f"),
    "probability": ("answers/curves", ".0%"),
    "icc": ("answers/icc", ".0%"),
    "share": ("estimates", ".0%"),
}
_ANSWER_QUANTITIES = (
    *_ANSWER_SOURCES,
    *(f"{name}_interval" for name in _ANSWER_SOURCES),
    "effect_size",
)
_NOT_COMPUTED = "[not computed]"


@dataclass(frozen=True)
class Placeholder:
    quantity: str
    model: str = ""
    parameter_index: int | None = None  # its row in estimates.csv
    row_keys: Mapping[str, str] = field(default_factory=dict)  # the cells that select its row
    table: str = ""  # the stem of a file in tables/
    step: float = 1  # of an odds ratio
    answer_format: str = ""  # the format spec, if the table is the answer to a question


def parse_placeholder(text: str, study: Study, get_model: Callable[[str], Model]) -> Placeholder:
    """Parse the `text` between the braces, or raise InputError with a suggestion.

    `get_model` is called only for a placeholder that names a parameter, a level or a component.
    """
    head, _, argument = text.partition(" ")
    name, dot, quantity = head.partition(".")
    if name == "question" and name not in study.models:
        return _parse_question(quantity, argument, study)
    if head == "table":
        return _parse_table_cell(argument)
    if not dot:
        _require_choice(text, _STUDY_QUANTITIES, "a number of the study")
        return Placeholder(text)
    _require_choice(name, list(study.models), "a model")
    if quantity in _ANSWER_QUANTITIES:
        row_keys = _parse_answer_keys(quantity, argument, get_model(name))
        return Placeholder(quantity, name, row_keys=row_keys)
    if argument:
        return _parse_parameter(name, quantity, argument, study, get_model(name))
    if quantity in (*_PARAMETER_QUANTITIES, *_ODDS_QUANTITIES):
        raise InputError(f"{head} needs a parameter, as in {{{{ {head} Intercept }}}}.")
    scores = study.models[name].list_score_columns(has_folds=bool(study.compare.folds))
    choices = ("status", *_ANSWER_QUANTITIES, *scores)
    _require_choice(quantity, choices, f"a number of model {name!r}")
    return Placeholder(quantity, name)


def _parse_parameter(
    model_name: str, quantity: str, parameter: str, study: Study, model: Model
) -> Placeholder:
    """Parse `MODEL.QUANTITY PARAMETER`. With one component, a term alone names its beta."""
    table = model.layout.build_table()
    indices = {str(name): index for index, name in enumerate(table.index)}
    if model.spec.components == 1:
        terms = table.loc[(table["parameter"] == "beta") & (table["group"] == ""), "term"]
        indices |= {term: indices[str(name)] for name, term in terms.items()}
    _require_choice(parameter, list(indices), f"a parameter of model {model_name!r}")
    row = table.iloc[indices[parameter]]
    _require_choice(
        quantity, (*_PARAMETER_QUANTITIES, *_ODDS_QUANTITIES), f"a number of {parameter!r}"
    )
    has_odds_ratio = flag_log_odds_ratios(model, table).iloc[indices[parameter]]
    if quantity in _ODDS_QUANTITIES and not has_odds_ratio:
        raise InputError(
            f"{parameter!r} has no odds ratio: that needs a logit coefficient of a term that can "
            f"change by itself, unlike a square or an interaction. Quote {model_name}.estimate, "
            f"or {model_name}.effect of the variable."
        )
    step = study.text.labels.get(row["group_term"] or row["term"], Label()).per or 1
    return Placeholder(quantity, model_name, indices[parameter], step=step)


def _parse_answer_keys(quantity: str, argument: str, model: Model) -> dict[str, str]:
    """Return the row keys for `x`, `job[trader]`, `job[trader] in 2`, a factor or a component."""
    kind, encoder = quantity.partition("_")[0], model.encoder
    components = model.components if model.spec.components > 1 else []
    if (kind == "icc" and not model.spec.is_multilevel) or (kind == "share" and not components):
        raise InputError(f"the model has no {kind}. Remove the placeholder.")
    if kind == "share":
        _require_choice(argument, components, "a component of the model")
        return {"component": argument, "parameter": "weight"}
    if kind == "icc":
        factors = [term.factor for term in model.random_terms]
        choices = {
            " in ".join(filter(None, [factor * (len(factors) > 1), component])): {
                "factor": factor,
                "component": component,
            }
            for factor in factors
            for component in components or [""]
        }
        _require_choice(argument, list(choices), "a factor or a component of the model")
        return choices[argument]
    is_effect = kind == "effect"
    choices = {
        f"{name}[{level}]": {"predictor": name, "level": level}
        for name, levels in encoder.levels.items()
        for level in levels[is_effect:]  # the reference level has no effect
    }
    numeric = [name for name in encoder.numeric_inputs if name in model.predictor_inputs]
    choices |= {name: {"predictor": name} for name in numeric * is_effect}
    choices |= {
        f"{name} in {component}": keys | {"component": component}
        for name, keys in choices.items()
        for component in components
    }
    _require_choice(argument, list(choices), f"a variable or level whose {kind} can be quoted")
    return {"component": ""} | choices[argument] | ({} if is_effect else {"scope": "overall"})


def _parse_question(head: str, argument: str, study: Study) -> Placeholder:
    """Parse `NAME key=value` or `NAME.interval key=value`, which follow `question.`."""
    name, _, quantity = head.partition(".")
    quantity = quantity or "estimate"
    _require_choice(name, list(study.questions), "a question")
    _require_choice(quantity, _QUESTION_QUANTITIES, "a number of a question")
    question = study.questions[name]
    placeholder = _parse_table_cell(f"question-{name} {quantity} {argument}")
    choices = [*question.by, *question.at, *(["level"] if question.predictor else [])]
    for key in placeholder.row_keys:
        _require_choice(key, choices, f"a key of the question {name!r}")
    return replace(placeholder, answer_format=".1f" if question.predictor else ".1%")


def _parse_table_cell(argument: str) -> Placeholder:
    """Parse `NAME COLUMN key=value ...`. The table may not exist yet: only syntax is checked."""
    try:
        table, column, *pairs = shlex.split(argument)
        row_keys = dict(pair.split("=", 1) for pair in pairs)
    except ValueError:
        table = ""
    if not re.fullmatch(r"[\w-]+", table):
        raise InputError("write a table's cell as {{ table NAME COLUMN key=value }}.")
    return Placeholder(column, row_keys=row_keys, table=table)


def make_placeholder_filler(
    study: Study, layout: ResultsLayout, staged: ResultsLayout
) -> Callable[[str], str]:
    """Return a function from a placeholder's text to its formatted value.

    It reads the results under `layout`, and prefers the paper's new tables under `staged`.
    """
    get_model = cache(lambda name: load_encoded(layout.get_encoded_directory(name))[0])
    get_estimates = cache(
        lambda name: read_csv(
            layout.get_model_directory(name) / "estimates.csv", [*KEY_COLUMNS, "note"]
        )
    )
    get_totals = cache(
        lambda: SampleTotals.from_dataset(Dataset.from_directory(layout.dataset), study.data)
    )
    comparison = read_comparison(layout)

    def fill_placeholder(text: str) -> str:
        """Parse the placeholder `text`, and return its formatted value."""
        placeholder = parse_placeholder(text, study, get_model)
        quantity, name, index = placeholder.quantity, placeholder.model, placeholder.parameter_index
        if placeholder.table:
            return _format_table_cell(placeholder, [staged.tables, layout.tables])
        if quantity == "best_model":
            best = get_best_model(comparison)
            return study.text.models.get(best, best or "[none]")
        if not name:
            spec = ".1%" if quantity == "event_share" else ""
            return format_number(getattr(get_totals(), quantity), spec)
        status = read_record(layout.get_model_directory(name)).status
        if quantity == "status":
            return status
        needs_identification = index is not None or placeholder.row_keys.get("component")
        if status == "failed" or (status == "unidentified" and needs_identification):
            return f"[not reported: the fit is {status}]"
        if placeholder.row_keys:
            return _format_answer(placeholder, layout.get_model_directory(name)) or _NOT_COMPUTED
        if index is None:
            return format_number(comparison.set_index("model")[quantity][name]) or _NOT_COMPUTED
        rows = get_estimates(name).iloc[[index]]
        return _format_parameter(placeholder, get_model(name), rows) or _NOT_COMPUTED

    return fill_placeholder


def _read_matching_rows(path: Path, row_keys: Mapping[str, str]) -> pd.DataFrame:
    """Return the rows of a CSV file whose cells, as text, equal `row_keys`."""
    header = list(pd.read_csv(path, nrows=0).columns)
    for key in row_keys:
        _require_choice(key, header, f"a column of {path.name}")
    rows = read_csv(path, row_keys)
    return rows[(rows[list(row_keys)] == pd.Series(row_keys)).all(axis="columns")]


def _format_answer(placeholder: Placeholder, model_directory: Path) -> str:
    """Return an effect, probability, ICC or share, or "" if the fit has no such row."""
    kind, _, statistic = placeholder.quantity.partition("_")
    table, spec = _ANSWER_SOURCES[kind]
    rows = _read_matching_rows(model_directory / f"{table}.csv", placeholder.row_keys)
    return _format_statistic(rows.iloc[0], statistic or "estimate", spec) if len(rows) else ""


def _format_parameter(placeholder: Placeholder, model: Model, rows: pd.DataFrame) -> str:
    """Return a statistic or the odds ratio of the one parameter in `rows`."""
    statistic = placeholder.quantity
    if statistic in _ODDS_QUANTITIES:
        rows = compute_odds_ratios(model, rows, placeholder.step)
        statistic = "estimate" if statistic == "odds_ratio" else "interval"
    return _format_statistic(rows.filter(_PARAMETER_QUANTITIES).astype(float).iloc[0], statistic)


def _format_statistic(row: pd.Series, statistic: str, spec: str = "") -> str:
    """Return a column of `row`, its `interval`, or its `size`: the estimate without its sign."""
    if statistic == "interval":
        return format_interval(row["lower"], row["upper"], spec)
    return format_number(abs(row["estimate"]) if statistic == "size" else row[statistic], spec)


def _format_table_cell(placeholder: Placeholder, directories: list[Path]) -> str:
    """Return one cell of the table in the first of `directories` that has it."""
    name = placeholder.table
    paths = [directory / f"{name}.csv" for directory in directories]
    if not (path := next(filter(Path.exists, paths), None)):
        choices = [file.stem for directory in directories for file in directory.glob("*.csv")]
        raise InputError(f"there is no table {name!r}. {format_suggestion(name, choices)}")
    rows, spec = _read_matching_rows(path, placeholder.row_keys), placeholder.answer_format
    if spec and not len(pd.read_csv(path, nrows=1)):
        return "[not reported: the fit has no answer]"
    if len(rows) != 1:
        raise InputError(
            f"{len(rows)} rows of {path.name} match the keys {dict(placeholder.row_keys)}, "
            "and exactly one must. Change the keys."
        )
    if spec:
        return _format_statistic(rows.iloc[0], placeholder.quantity, spec) or _NOT_COMPUTED
    column, is_percent = placeholder.quantity.removesuffix("%"), placeholder.quantity.endswith("%")
    _require_choice(column, list(rows.columns), f"a column of {path.name}")
    value = rows[column].tolist()[0]
    if isinstance(value, str):
        return value
    return format_number(value, ".0%" if is_percent else "") or _NOT_COMPUTED


def _require_choice(value: str, choices: Sequence[str], description: str) -> None:
    """Raise InputError, with the nearest of `choices`, unless `value` is one of them."""
    if value not in choices:
        raise InputError(f"{value!r} is not {description}. {format_suggestion(value, choices)}")
