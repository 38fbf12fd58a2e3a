"""Replace the names of small groups by numbers, since a small group may be one person."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from hibermimo.answers.store import StoredAnswers
from hibermimo.api.facade import Fit
from hibermimo.data.prepare import Dataset
from hibermimo.fitting.record import FitRecord
from hibermimo.model.structure import Model
from hibermimo.study.label_formatter import LabelFormatter
from hibermimo.study.schema import DataSpec

MIN_ROWS_TO_NAME = 50


def assign_group_pseudonyms(dataset: Dataset, data: DataSpec) -> dict[str, str]:
    """Map each group of fewer than `MIN_ROWS_TO_NAME` rows to `Small group N`, largest first."""
    if not data.group or data.name_groups:
        return {}
    groups = dataset.rows[data.outcome].groupby(dataset.rows[data.group]).agg(["size", "sum"])
    # Numbers in alphabetical order would identify the groups to anyone with a list of them.
    small = groups[groups["size"] < MIN_ROWS_TO_NAME].sort_values(
        ["size", "sum"], ascending=False, kind="stable"
    )
    return {str(name): f"Small group {number}" for number, name in enumerate(small.index, start=1)}


def pseudonymise_fit(
    fit: Fit, diagnostics: pd.DataFrame, pseudonyms: Mapping[str, str]
) -> tuple[Fit, pd.DataFrame]:
    """Return `fit` and `diagnostics` with `pseudonyms` in their terms, levels and warnings.

    The `group` column of a table keeps the real names: the report exports none.
    """
    fit, diagnostics = _pseudonymise_levels(fit, diagnostics, pseudonyms)
    return _pseudonymise_warnings(fit, pseudonyms), diagnostics


def pseudonymise_labels(formatter: LabelFormatter, pseudonyms: Mapping[str, str]) -> LabelFormatter:
    """Return `formatter` with `pseudonyms` as the labels of the group column's levels.

    A coding keeps the real levels, which it needs to encode rows.
    """
    if (
        not pseudonyms
        or not formatter.group_column
        or formatter.group_column in formatter.numeric_columns
    ):
        return formatter
    label = formatter.get_label(formatter.group_column)
    label = label.model_copy(update={"levels": {**label.levels, **pseudonyms}})
    labels = {**formatter.wording.labels, formatter.group_column: label}
    return replace(formatter, wording=formatter.wording.model_copy(update={"labels": labels}))


def _pseudonymise_warnings(fit: Fit, pseudonyms: Mapping[str, str]) -> Fit:
    """Rename the parameters of small groups in the warnings, which name the worst parameter."""
    groups = fit.estimates["group"]

    def rename_parameter(name: str) -> str:
        group = str(groups.get(name))
        return name.replace(f",{group},", f",{pseudonyms[group]},") if group in pseudonyms else name

    record = _rename_warned_parameters(fit.record, rename_parameter)
    return replace(fit, result=replace(fit.result, record=record))


def _rename_warned_parameters(record: FitRecord, rename: Callable[[str], str]) -> FitRecord:
    """Return `record` with `rename` applied to the parameter names in its warnings."""
    warnings = [warning.rename_parameters(rename) for warning in record.warnings]
    return record.model_copy(update={"warnings": warnings})


def _pseudonymise_levels(
    fit: Fit, diagnostics: pd.DataFrame, pseudonyms: Mapping[str, str]
) -> tuple[Fit, pd.DataFrame]:
    """Rename the terms and levels of the group column, if that column is also a predictor."""
    encoder, source = fit.model.encoder, fit.answer_source
    column = str(encoder.group_column)
    if not pseudonyms or column not in encoder.levels or not isinstance(source, StoredAnswers):
        return fit, diagnostics
    terms = {f"{column}[{name}]": f"{column}[{number}]" for name, number in pseudonyms.items()}
    pattern = re.compile("|".join(map(re.escape, sorted(terms, key=len, reverse=True))))

    def rename_terms(value: Any) -> Any:
        """Rename the terms in every string of a JSON value."""
        match value:
            case str():
                return pattern.sub(lambda match: terms[match[0]], value)
            case list():
                return list(map(rename_terms, value))
            case dict():
                return {rename_terms(key): rename_terms(item) for key, item in value.items()}
        return value

    def pseudonymise_table(table: pd.DataFrame) -> pd.DataFrame:
        table = table.rename(index=rename_terms)
        is_group_row = table.filter(["predictor", "term"]).eq(column).any(axis="columns")
        for name in table.columns[table.dtypes == "str"]:
            table[name] = table[name].map(rename_terms).astype("str")
            if name in ("level", "reference"):
                table[name] = table[name].mask(is_group_row, table[name].replace(dict(pseudonyms)))
        return table

    tables = {name: pseudonymise_table(table) for name, table in source.tables.items()}
    model_json = fit.model.model_dump(mode="json", exclude_none=True)
    result = replace(
        fit.result,
        model=Model.model_validate(rename_terms(model_json)),
        record=_rename_warned_parameters(fit.record, rename_terms),
        estimates=pseudonymise_table(fit.estimates),
        path=None if fit.path is None else pseudonymise_table(fit.path),
    )
    return Fit(result, replace(source, tables=tables)), pseudonymise_table(diagnostics)
