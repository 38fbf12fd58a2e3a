"""Plots that are independent of any model: intervals and curves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hibermimo.plots.style import (
    GREY,
    OVERALL_STYLE_INDEX,
    WIDTH,
    add_legend,
    create_grid,
    create_panels,
    get_line_style,
    get_point_style,
    wrap_label,
)

_MAX_HEIGHT = 7.6  # inches: a page, less a caption


def plot_forest(
    rows: pd.DataFrame, axis_label: str, reference: float | None = 0, log: bool = False
) -> Figure:
    """Plot intervals horizontally, from `label, estimate, lower, upper` and optionally `series`."""
    labels = list(dict.fromkeys(rows["label"]))
    names = _get_series_names(rows)
    texts = [wrap_label(name, 58) for name in labels]
    max_line_count = max(text.count("\n") + 1 for text in texts)
    step = max(0.11 + 0.05 * len(names), 0.12 * max_line_count)
    figure, (axes,) = create_panels(height=min(0.75 + step * len(labels), _MAX_HEIGHT), width=WIDTH)
    handles: list[Artist] = []
    for index, part in enumerate(_split_by_series(rows, names)):
        shift = 0.7 * ((index + 0.5) / len(names) - 0.5)
        height = part["label"].map(labels.index).to_numpy(float) + shift
        style = get_point_style(_get_style_index(names, index))
        axes.hlines(height, part["lower"], part["upper"], color=style["color"], linewidth=1)
        handles += axes.plot(part["estimate"], height, linestyle="", **style)
    if reference is not None:
        axes.axvline(reference, color=GREY, linewidth=0.6, zorder=0)
    if log:
        _set_log_scale(axes)
    axes.set_yticks(range(len(labels)), texts)
    axes.set(ylim=(len(labels) - 0.4, -0.6), xlabel=axis_label)
    axes.tick_params(axis="y", length=0)
    add_legend(figure, handles, names)
    return figure


def plot_curves(
    rows: pd.DataFrame,
    x_label: str,
    y_label: str,
    share_y: bool = False,
    row_height: float = 1.8,
    first_style_index: int = 0,
) -> Figure:
    """Plot the columns `x, y`, and optionally `lower, upper`, `series` and `panel`.

    `first_style_index` is the style index of the first series.
    """
    titles = list(dict.fromkeys(rows["panel"])) if "panel" in rows else [""]
    names = _get_series_names(rows)
    figure, axes = create_grid(
        len(titles), 2 if len(titles) == 4 else 3, row_height, sharey=share_y
    )
    handles: dict[int, Artist] = {}
    for title, panel in zip(titles, axes, strict=True):
        panel_rows = rows[rows["panel"] == title] if "panel" in rows else rows
        for index, part in enumerate(_split_by_series(panel_rows, names)):
            handles[index] = draw_curve(
                panel, part, _get_style_index(names, index, first_style_index)
            )
        panel.set_title(wrap_label(title, 30))
    figure.supxlabel(x_label)
    figure.supylabel(y_label)
    add_legend(figure, list(handles.values()), names)
    return figure


def draw_curve(axes: Axes, rows: pd.DataFrame, series: int) -> Artist:
    """Draw the columns `x, y` as a line, with a band if there are `lower, upper`."""
    style = get_line_style(series)
    if "lower" in rows:
        axes.fill_between(
            rows["x"], rows["lower"], rows["upper"], color=style["color"], alpha=0.18, linewidth=0
        )
    return axes.plot(rows["x"], rows["y"], **style)[0]


def draw_points(axes: Axes, rows: pd.DataFrame, series: int = OVERALL_STYLE_INDEX) -> Artist:
    """Draw `estimate` against `x`, with vertical intervals from `lower` to `upper`."""
    style = get_point_style(series)
    # One path broken by NaN is far smaller and faster than a line for each interval.
    segments = np.column_stack([rows["lower"], rows["upper"], np.full(len(rows), np.nan)])
    is_dense = len(rows) > 40
    segment_x = np.repeat(rows["x"].to_numpy(), 3)
    axes.plot(
        segment_x,
        segments.ravel(),
        color=style["color"],
        linewidth=0.7,
        alpha=0.4 if is_dense else 1,
    )
    size = 1.8 if is_dense else 3.5
    return axes.plot(rows["x"], rows["estimate"], linestyle="", markersize=size, **style)[0]


def draw_diagonal(axes: Axes, anchor: float) -> None:
    """Draw the line y = x. The axis limits extend to include the point (`anchor`, `anchor`)."""
    axes.axline((anchor, anchor), slope=1, color=GREY, linewidth=0.6, zorder=0)


def _get_series_names(rows: pd.DataFrame) -> list[str]:
    """Return the distinct values of the column `series` in order, or one empty name."""
    return list(dict.fromkeys(rows["series"])) if "series" in rows else [""]


def _get_style_index(names: Sequence[str], index: int, first: int = 0) -> int:
    """Return the style index of `names[index]`. A single series, or `all`, is drawn in black."""
    return (
        OVERALL_STYLE_INDEX
        if len(names) == 1 or names[index].casefold() == "all"
        else first + index
    )


def _split_by_series(rows: pd.DataFrame, names: Sequence[str]) -> list[pd.DataFrame]:
    """Return the rows of each series in `names`, or all rows if there is no `series` column."""
    return [rows[rows["series"] == name] for name in names] if "series" in rows else [rows]


def _set_log_scale(axes: Axes) -> None:
    """Make the x axis logarithmic, with plain tick labels: matplotlib's default needs mathtext."""
    axes.set_xscale("log")
    axes.minorticks_off()
    low, high = axes.get_xlim()
    axes.xaxis.set_major_formatter("{x:g}")
    if high / low < 5:
        axes.xaxis.set_major_locator(MaxNLocator(6))
    elif high / low < 2000:
        powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high))
        ticks = np.outer(powers, [1, 2, 5]).ravel()
        axes.set_xticks(ticks[(low <= ticks) & (ticks <= high)])
