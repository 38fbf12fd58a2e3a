"""Plots of draws, given by (chain, draw, parameter)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from hibermimo.arrays import Floats
from hibermimo.diagnostics.spectrum import autocorrelation
from hibermimo.plots.style import (
    COLOURS,
    GREY,
    add_legend,
    create_panels,
    get_line_style,
    wrap_label,
)

MAX_CHAINS = 4
MAX_TRACE_POINTS = 500
_MAX_LAG = 20
_MAX_PARAMETERS = 4


def select_slowest_parameters(estimates: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `estimates` with the lowest bulk ESS, preferring one of each kind."""
    rows = estimates.sort_values("ess_bulk", kind="stable", na_position="first")
    return rows.iloc[np.argsort(rows["parameter"].duplicated().to_numpy(), kind="stable")][
        :_MAX_PARAMETERS
    ]


def plot_chains(draws: Floats, names: Sequence[str], tail_fraction: float | None = None) -> Figure:
    """Plot a row of trace, autocorrelation and density for each parameter.

    With `tail_fraction`, a fourth panel compares the density of all draws with that of this last
    fraction of each chain.
    """
    plotted_draws, length = draws[:MAX_CHAINS], draws.shape[1]
    widths = [2, 1, 1, 1][: 4 if tail_fraction else 3]
    figure, axes = create_panels(
        len(names), len(widths), 0.5 + 0.9 * len(names), width_ratios=widths
    )
    trace_indices = np.arange(0, length, -(-length // MAX_TRACE_POINTS))
    correlations = autocorrelation(plotted_draws, range(_MAX_LAG + 1))
    handles: list[Artist] = []
    for index, name in enumerate(names):
        trace_panel, lag_panel, density_panel, *tail_panels = axes[
            index * len(widths) : (index + 1) * len(widths)
        ]
        handles = []
        for chain in range(len(plotted_draws)):
            values = plotted_draws[chain, :, index]
            style = get_line_style(chain)
            trace_panel.plot(
                trace_indices + 1,
                values[trace_indices],
                color=style["color"],
                linewidth=0.3,
                alpha=0.7,
            )
            lag_panel.plot(correlations[chain, :, index], **style)
            handles += density_panel.plot(*estimate_density(values), **style)
        for panel in tail_panels:
            tail = draws[:, -round(length * (tail_fraction or 1)) :, index]
            panel.fill_between(
                *estimate_density(draws[:, :, index].ravel()), color="#cccccc", linewidth=0
            )
            panel.plot(*estimate_density(tail.ravel()), color="black")
        trace_panel.set_title(wrap_label(name, 44), loc="left")
        lag_panel.axhline(0, color=GREY, linewidth=0.6, zorder=0)
        for panel in (density_panel, *tail_panels):
            panel.set_yticks([])
            panel.spines["left"].set_visible(False)
            panel.locator_params(axis="x", nbins=3)
    titles = ("Autocorrelation", "Density", "All (grey), last part")
    for panel, title in zip(axes[1 : len(widths)], titles, strict=False):
        panel.set_title(title)
    for panel, title in zip(axes[-len(widths) :], ("Draw", "Lag"), strict=False):
        panel.set_xlabel(title)
    add_legend(figure, handles, (f"Chain {chain + 1}" for chain in range(len(plotted_draws))))
    return figure


def plot_pairs(draws: Floats, names: Sequence[str], max_points: int = 250) -> Figure:
    """Plot densities on the diagonal, scatter plots below it and correlations above it."""
    flat, count = draws.reshape(-1, len(names)), len(names)
    points = flat[:: -(-len(flat) // max_points)]
    correlation = np.atleast_2d(np.corrcoef(flat.T))
    side = min(1.3 * count + 0.5, 6.3)
    figure, axes = create_panels(count, count, side, side)
    for index, panel in enumerate(axes):
        row, column = divmod(index, count)
        if row < column:
            text = f"r = {correlation[row, column]:.2f}"
            panel.text(0.5, 0.5, text, ha="center", va="center", transform=panel.transAxes)
            panel.set_axis_off()
        elif row == column:
            panel.plot(*estimate_density(flat[:, row]))
            panel.set_yticks([])
        else:
            panel.plot(*points[:, [column, row]].T, ".", color=COLOURS[0], markersize=1.5)
        panel.locator_params(axis="x", nbins=3)
        panel.set_xlabel(wrap_label(names[column], 18) if row == count - 1 else "")
        panel.set_ylabel(wrap_label(names[row], 18) if column == 0 else "")
    return figure


def estimate_density(values: Floats, bin_count: int = 80) -> tuple[Floats, Floats]:
    """Return the bin centres and heights of a Gaussian kernel density estimate.

    The histogram is reflected at both ends, so that the estimate respects a bound.
    """
    margin = 1e-9 * np.abs(values).max()  # a constant chain would give bins of zero width
    bounds = (values.min() - margin, values.max() + margin)
    heights, edges = np.histogram(values, bin_count, bounds, density=True)
    bandwidth = max(1.06 * values.std() * len(values) ** -0.2 / (edges[1] - edges[0]), 0.5)
    kernel = np.exp(-0.5 * (np.arange(-bin_count, bin_count + 1) / bandwidth) ** 2)
    smooth = np.convolve(np.pad(heights, bin_count, "symmetric"), kernel / kernel.sum(), "valid")
    return (edges[:-1] + edges[1:]) / 2, smooth
