"""The figures of a fit's answers: effects, probabilities and checks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hibermimo.fitting.draws import select_even_indices
from hibermimo.plots.basic import draw_curve, draw_diagonal, draw_points, plot_forest
from hibermimo.plots.style import (
    COLOURS,
    OVERALL_STYLE_INDEX,
    add_legend,
    create_grid,
    format_as_percent,
    get_line_style,
    get_point_style,
    wrap_label,
)
from hibermimo.study.label_formatter import LabelFormatter, capitalise_first

MAX_LEVELS = 8
MAX_GROUPS = 200


def plot_effects(rows: pd.DataFrame, formatter: LabelFormatter) -> Figure:
    """Plot rows of the `effects` table as a forest plot."""
    # The whole mixture comes last, so that each component has one colour in every figure.
    rows = rows.dropna(subset="estimate")
    rows = rows.sort_values("component", key=lambda name: name == "", kind="stable")
    rows = rows.assign(
        label=[
            formatter.format_effect_name(*row)
            for row in rows[["predictor", "level", "reference"]].values
        ],
        series=[
            formatter.capitalise_label(formatter.format_component(name))
            for name in rows["component"]
        ],
    )
    return plot_forest(rows, "Difference in probability (percentage points)")


def plot_probabilities(
    curves: pd.DataFrame,
    bins: pd.DataFrame,
    membership: pd.DataFrame,
    predictors: Sequence[str],
    formatter: LabelFormatter,
) -> Figure:
    """Plot a panel for each predictor in `curves`, and one for each in `membership`.

    The first has the event's probabilities and the observed `bins`, the second the classes'.
    """
    curves, panels = curves[curves["scope"] == "overall"], []
    for predictor in predictors:
        name = formatter.format_column_with_unit(predictor)
        for title, table, observed in (
            (name, curves, bins[bins["predictor"] == predictor]),
            (f"{name}: class membership", membership, bins[:0]),
        ):
            if len(rows := table[table["predictor"] == predictor]):
                panels.append((title, rows, observed))
    figure, axes = create_grid(len(panels), 2 if len(panels) == 4 else 3, 1.75, sharey=True)
    handles: dict[str, Artist] = {}
    for panel, (title, rows, observed) in zip(axes, panels, strict=True):
        handles |= _draw_components(panel, rows, observed, formatter)
        panel.set_title(wrap_label(title, 30))
        format_as_percent(panel.yaxis)
    figure.supylabel("Probability")
    add_legend(figure, list(handles.values()), handles)
    return figure


def _draw_components(
    axes: Axes, curves: pd.DataFrame, bins: pd.DataFrame, formatter: LabelFormatter
) -> dict[str, Artist]:
    """Draw one predictor's curve for each component, or else the whole model's; return handles."""
    components = [name for name in curves["component"].unique() if name] or [""]
    handles: dict[str, Artist] = {}
    for index, component in enumerate(components):
        curve, observed = (table[table["component"] == component] for table in (curves, bins))
        series = index if component else OVERALL_STYLE_INDEX
        shift = 0.6 * ((index + 0.5) / len(components) - 0.5)
        if curve["level"].any():
            observed = _draw_levels(axes, curve, observed, series, shift, formatter)
        else:
            draw_curve(axes, curve.assign(x=curve["value"], y=curve["estimate"]), series)
        style = get_line_style(series) | get_point_style(series)
        axes.plot(
            observed["value"], _get_drawn_shares(observed), "x", color=style["color"], ms=3, mew=0.6
        )
        label = formatter.capitalise_label(formatter.format_component(component))
        handles[label] = Line2D([], [], **style)
    return handles


def _get_drawn_shares(table: pd.DataFrame) -> pd.Series:
    """Return the observed shares, adjusted where a panel has missed occasions."""
    return table.get("adjusted", table["observed"]).fillna(table["observed"])


def _draw_levels(
    axes: Axes,
    curve: pd.DataFrame,
    observed: pd.DataFrame,
    series: int,
    shift: float,
    formatter: LabelFormatter,
) -> pd.DataFrame:
    """Draw a categorical predictor's levels; return `observed` with x coordinates as `value`."""
    levels = list(curve["level"][:MAX_LEVELS])
    curve, observed = (table[table["level"].isin(levels)] for table in (curve, observed))
    draw_points(axes, curve.assign(x=curve["level"].map(levels.index) + shift), series)
    names = [
        wrap_label(formatter.format_level(curve["predictor"].iloc[0], level), 18)
        for level in levels
    ]
    axes.set_xticks(range(len(levels)), names)
    if len(levels) * max(map(len, names)) > 32:
        axes.tick_params(axis="x", labelrotation=30, labelrotation_mode="xtick")
    axes.set_xlim(-0.5, len(levels) - 0.5)
    return observed.assign(value=observed["level"].map(levels.index).astype(float) + shift + 0.08)


def plot_trajectories(rows: pd.DataFrame, formatter: LabelFormatter) -> Figure:
    """Plot each class and its observed shares along a predictor, in a panel per `by_level`."""
    by, predictor = rows["by"].iloc[0], rows["predictor"].iloc[0]
    figure, axes = create_grid(rows["by_level"].nunique(), 3, 2.1, sharey=True)
    handles = {}
    for panel, (level, panel_rows) in zip(axes, rows.groupby("by_level", sort=False), strict=True):
        for series, (name, curve) in enumerate(panel_rows.groupby("component", sort=False)):
            line = draw_curve(panel, curve.assign(x=curve["value"], y=curve["estimate"]), series)
            panel.plot(
                curve["value"], _get_drawn_shares(curve), "x", color=COLOURS[series % len(COLOURS)]
            )
            handles[formatter.capitalise_label(formatter.format_component(str(name)))] = line
        panel.set_title(
            wrap_label(
                f"{formatter.format_column_with_unit(by)}: {formatter.format_level(by, str(level))}"
                if by
                else ""
            )
        )
        panel.set_xlabel(wrap_label(formatter.format_column_with_unit(predictor)))
        format_as_percent(panel.yaxis)
    figure.supylabel("Probability")
    add_legend(figure, list(handles.values()), handles)
    return figure


def plot_checks(bins: pd.DataFrame, groups: pd.DataFrame, formatter: LabelFormatter) -> Figure:
    """Plot observed or completed shares with their intervals, by bin and by group."""
    figure, axes = create_grid(1 + bool(len(groups)), row_height=1.7)
    draw_points(axes[0], bins.assign(x=bins["predicted"], estimate=bins["observed"]))
    draw_diagonal(axes[0], float(bins["predicted"].mean()))
    label = "Completed share" if "completed" in set(bins.get("basis", [])) else "Observed share"
    axes[0].set(xlabel="Predicted probability, in bins", ylabel=label)
    for panel in axes[1:]:
        ranked = groups.sort_values("expected").assign(x=np.arange(1, len(groups) + 1))
        ranked = ranked.iloc[select_even_indices(len(ranked), MAX_GROUPS)]
        draw_points(panel, ranked.assign(estimate=ranked["observed"]))
        panel.set_xlabel(
            wrap_label(
                f"{capitalise_first(formatter.get_plural_noun('group'))}, "
                "in order of expected share",
                60,
            )
        )
        panel.locator_params(axis="x", integer=True)
    for axis in (axes[0].xaxis, *(panel.yaxis for panel in axes)):
        format_as_percent(axis)
    return figure
