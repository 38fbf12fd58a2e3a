"""Draft a study file from a table, for `hibermimo init`."""

import math
import os
from dataclasses import replace
from pathlib import Path

import pandas as pd
import yaml

from hibermimo.data.candidates import (
    find_nested_term,
    format_term,
    is_group_level,
    select_predictors,
)
from hibermimo.data.encoder import encode_dataset
from hibermimo.data.levels import merge_spellings
from hibermimo.data.outcome import infer_event, require_two_values
from hibermimo.data.prepare import prepare_dataset
from hibermimo.data.totals import drop_total_rows
from hibermimo.errors import format_values
from hibermimo.readers.columns import ColumnTypeHint, convert_columns
from hibermimo.readers.formats import read_sheet
from hibermimo.readers.labels import get_levels
from hibermimo.readers.sheet import REPLACEMENT_CHARACTER, ReadRequest, Sheet
from hibermimo.study.load import translate_validation_errors
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import ColumnRoles, DataSpec, Study


def draft_study(
    table: Path, outcome: str, group: str | None, destination: Path, event: str | None = None
) -> tuple[str, list[str]]:
    """Return the YAML text of a study of `table`, and one sentence for each guess that it made.

    Nothing is written: the table's path is made relative to `destination`. Every drafted model is
    encoded once, to validate it.
    """
    with translate_validation_errors(ColumnRoles):
        roles = ColumnRoles(outcome=outcome, group=group, event=event, missing="drop")
    outcome, group, guesses = roles.outcome, roles.group, []
    request = ReadRequest([name for name in (outcome, group) if name], all_columns=True)
    sheet = read_sheet(table, request)
    if _has_decoding_errors(sheet):
        request = replace(request, encoding="cp1252")
        sheet = read_sheet(table, request)
        guesses.append(
            "The file is not UTF-8, so data.encoding is cp1252, as Windows writes it in Western "
            "Europe and the Americas. Change it if letters look wrong, such as to cp1250 or "
            "mac-roman."
        )
    sheet.require_columns(request.columns)
    sheet = drop_total_rows(sheet, roles, [])
    if event is None:
        roles = roles.model_copy(update={"event": _guess_event(sheet, outcome, guesses)})
    null_model = {"empty": ModelSpec.model_validate({"predictors": "1"})}
    null_dataset = prepare_dataset(sheet, None, roles, null_model)
    outcome_rows, read_count = null_dataset.rows, null_dataset.summary.rows_read
    groups = outcome_rows[group] if group else None

    predictors, complete_rows = select_predictors(sheet, outcome_rows, outcome, guesses, groups)
    group_predictors = [name for name in predictors if is_group_level(predictors[name], groups)]
    numeric = [name for name in predictors if predictors[name].dtype == float]
    for kind, names in (
        ("Numeric predictors", numeric),
        ("Categorical predictors", [name for name in predictors if name not in numeric]),
        ("Constant within each group, and so group predictors", group_predictors),
    ):
        if names:
            guesses.append(f"{kind}: {format_values(names, max_count=len(names))}.")
    if dropped_count := read_count - len(complete_rows):
        guesses.append(
            f"{dropped_count:,} of {read_count:,} rows have a missing value and are dropped."
        )
    multilevel = groups is not None and 1 < groups[complete_rows].nunique() < len(complete_rows)
    if group and not multilevel:
        guesses.append(f"No multilevel model: {group!r} has one group, or one row in each.")

    relative_path = Path(os.path.relpath(table.resolve(), destination.parent.resolve())).as_posix()
    missing = "drop" if dropped_count else "refuse"
    keys = {"rows": relative_path, "encoding": request.encoding, "missing": missing}
    data = DataSpec.model_validate(roles.model_dump() | keys)
    nested_term = (
        find_nested_term(sheet, complete_rows, str(group), [*outcome_rows.cells, *predictors])
        if multilevel
        else None
    )
    if nested_term:
        guesses.append(
            f"The groups have a further level, so a third model has (1 | {nested_term})."
        )
    text = _format_study_file(
        table.stem, data, predictors, group_predictors, multilevel, nested_term, guesses
    )
    with translate_validation_errors(Study):
        study = Study.model_validate(yaml.safe_load(text))
    dataset = prepare_dataset(sheet, None, study.data, study.models)
    for spec in study.models.values():
        encode_dataset(dataset, study.data, spec)
    return text, guesses + dataset.summary.notes


def _guess_event(sheet: Sheet, outcome: str, guesses: list[str]) -> str | None:
    """Return the conventional event, or else the rarer value, and add the choice to `guesses`.

    Return None if the outcome column is empty, which preprocessing reports.
    """
    table = convert_columns(replace(sheet, notes=[]), {outcome: ColumnTypeHint("category")})
    if table[outcome].isna().all():
        return None
    table = merge_spellings(table, outcome)
    values, reason = require_two_values(table, outcome), ""
    if not (event := infer_event(values)):
        event, counts = values[1], table[outcome].value_counts()
        reason = ", as the rarer in the rows" if counts.iloc[1] < counts.iloc[0] else ", as a guess"
    guesses.append(f"The event is {event!r} in {outcome!r}{reason}.")
    return event


def _has_decoding_errors(sheet: Sheet) -> bool:
    """Return whether a text file contained bytes that its assumed encoding could not decode."""
    if not sheet.delimiter:
        return False
    in_cells = (
        column.str.contains(REPLACEMENT_CHARACTER).any() for _, column in sheet.cells.items()
    )
    return REPLACEMENT_CHARACTER in "".join(sheet.header) or any(in_cells)


def _quote_yaml(text: str) -> str:
    """Return `text` as a double-quoted YAML scalar on one line."""
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()


def _format_study_file(
    title: str,
    data: DataSpec,
    predictors: dict[str, pd.Series],
    group_predictors: list[str],
    multilevel: bool,
    nested_term: str | None,
    guesses: list[str],
) -> str:
    """Return the study file's YAML, with `guesses` as its leading comments."""

    def format_formula(names: list[str]) -> str:
        return _quote_yaml(" + ".join(map(format_term, names)) or "1")

    # The loader would expand a leading ~ to the home directory.
    rows_path = ("./" if data.rows.as_posix().startswith("~") else "") + data.rows.as_posix()
    levels = {name: get_levels(cells) for name, cells in predictors.items() if cells.dtype != float}
    digit_coded = [name for name in levels if "".join(levels[name]).isdigit()]
    lines = [
        "# yaml-language-server: $schema=study.schema.json",
        "#",
        "# Drafted by `hibermimo init`. Check what it guessed:",
        *(f"# - {guess}" for guess in guesses),
        "",
        f"title: {_quote_yaml(title.strip() or 'Study')}",
        "authors: []",
        "seed: 1",
        "",
        "data:",
        f"  rows: {_quote_yaml(rows_path)}  # relative to this file",
        f"  outcome: {_quote_yaml(data.outcome)}",
        f"  event: {_quote_yaml(str(data.event))}  # the models give this value's probability",
        *([f"  group: {_quote_yaml(data.group)}"] if data.group else []),
        *([f"  encoding: {data.encoding}"] if data.encoding else []),
        "  # Also `counts`, and for a survey `weights`, `clusters` and `strata`.",
        "  # With `weights`, a model with random terms needs `group_weights`: a column, or mean.",
        f"  missing: {data.missing}  # refuse, or drop a row from all the models",
        "  # Codes that stand for categories, as `column: [first, second]` or `column: null`.",
        f"  categorical:{'' if digit_coded else ' {}'}",
        *(f"    {_quote_yaml(name)}: null" for name in digit_coded),
        "",
        "models:",
        "  logistic:",
        f"    predictors: {format_formula(list(predictors))}  # also a:b, a*b, log(x), poly(x, 2)",
    ]
    if multilevel:
        row_predictors = [name for name in predictors if name not in group_predictors]
        lines += [
            "  multilevel:",
            f"    predictors: {format_formula(row_predictors)}",
            "    varying: intercept  # or all, or a list of terms",
            *(
                [f"    group_predictors: {format_formula(group_predictors)}"]
                if group_predictors
                else []
            ),
        ]
    if nested_term:
        terms = " + ".join([*map(format_term, predictors), f"(1 | {nested_term})"])
        lines += ["  three-level:", f"    predictors: {_quote_yaml(terms)}  # also (1 + x | g)"]
    lines += [
        "  # One regression may not fit everyone. Remove the # signs to try two.",
        "  # mixture:",
        f"  #   predictors: {format_formula(list(predictors))}",
        "  #   components: 2",
        f"  #   membership: {{per: {'group' if multilevel else 'row'}}}"
        "  # add `known: COLUMN` if a column holds the labels",
    ]
    return "\n".join(lines) + "\n"
