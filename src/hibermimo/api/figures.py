"""`Fit.plot`: validate its arguments, and pass the fit's tables to the paper's plots."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.figure import Figure

from hibermimo.answers.membership_curves import select_outcome_curves
from hibermimo.errors import InputError, format_suggestion
from hibermimo.plots import answers, chains
from hibermimo.plots.style import use_temporary_style
from hibermimo.study.label_formatter import LabelFormatter
from hibermimo.study.load import translate_validation_errors
from hibermimo.study.text import Wording

if TYPE_CHECKING:
    from hibermimo.api.facade import Fit

_KINDS_BY_PREDICTOR = ("effects", "probabilities", "trajectories")
_KINDS = (*_KINDS_BY_PREDICTOR, "checks", "chains")


def plot_fit(
    fit: "Fit", kind: str, predictors: Sequence[str] | str, text: Mapping[str, object]
) -> Figure:
    """Return the figure of this `kind`, for `predictors` or else all, with the labels in `text`."""
    encoder, label_column = fit.model.encoder, fit.model.spec.label_column
    predictors = [predictors] if isinstance(predictors, str) else list(predictors)
    _check_names([kind], _KINDS, "a kind of plot")
    _check_names(list(text), ("labels", "nouns"), "an argument of plot")
    with translate_validation_errors(Wording):
        wording = Wording.model_validate(text)
    _check_names(predictors, fit.model.predictor_inputs, "a predictor")
    labelled_columns = [*encoder.inputs, *filter(None, [label_column])]
    _check_names(list(wording.labels), labelled_columns, "a predictor")
    if predictors and kind not in _KINDS_BY_PREDICTOR:
        raise InputError(f"the plot of {kind} is not by predictor. Remove predictors.")
    predictors = predictors or list(encoder.inputs)
    formatter = LabelFormatter(wording, {}, frozenset(encoder.numeric_inputs), label_column)
    with use_temporary_style():
        if kind == "chains":
            return _plot_slowest_chains(fit)
        if kind == "checks":
            return answers.plot_checks(
                _require_rows(fit.calibration, kind), fit.group_checks, formatter
            )
        if kind == "trajectories":
            return answers.plot_trajectories(
                _select_trajectories(fit.trajectories, predictors), formatter
            )
        table = fit.effects if kind == "effects" else fit.curves
        table = _require_rows(table[table["predictor"].isin(predictors)], kind)
        if kind == "effects":
            return answers.plot_effects(table, formatter)
        membership = fit.membership_curves
        curves = select_outcome_curves(fit.model, table, membership)
        predictors = list(table["predictor"].unique())
        return answers.plot_probabilities(curves, fit.bins, membership, predictors, formatter)


def _plot_slowest_chains(fit: "Fit") -> Figure:
    """Plot the chains of the population parameters with the lowest effective sample sizes."""
    if not fit.sample_stats:
        raise InputError("a likelihood fit has no chains. Plot its effects or its checks.")
    rows = chains.select_slowest_parameters(fit.estimates[fit.estimates["group"] == ""])
    indices = fit.estimates.index.get_indexer(rows.index)
    return chains.plot_chains(fit.draws[:, :, indices], list(rows.index))


def _select_trajectories(table: pd.DataFrame, predictors: Sequence[str]) -> pd.DataFrame:
    """Return the classes' rows of `table` for the first numeric predictor among `predictors`."""
    rows = table.dropna(subset="value").query("by == '' and component != ''")
    if rows.empty and len(table):
        raise InputError("trajectories follow a number. For items, plot probabilities.")
    rows = _require_rows(rows[rows["predictor"].isin(predictors)], "trajectories")
    return rows[rows["predictor"].eq(rows["predictor"].iloc[0])]


def _require_rows(table: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Return `table`, or raise `InputError` if it is empty."""
    if table.empty:
        raise InputError(f"cannot plot kind={kind!r}: the fit has no {kind} to draw.")
    return table


def _check_names(names: Sequence[str], valid_names: Sequence[str], description: str) -> None:
    """Raise `InputError`, with the nearest valid name, for the first of `names` that is invalid."""
    for name in names:
        if name not in valid_names:
            raise InputError(
                f"{name!r} is not {description}. {format_suggestion(name, valid_names)}"
            )
