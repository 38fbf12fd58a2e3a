"""The publication's figures of convergence and of mean squared error."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from hibermimo.examples.karras.claims import SYMBOLS
from hibermimo.examples.karras.published import TRUTH
from hibermimo.examples.karras.summaries import DESIGNS
from hibermimo.plots.style import add_legend, create_panels, get_line_style


def plot_em_paths(paths: pd.DataFrame) -> Figure:
    """Plot the EM paths, with a row for each parameter and a column for each design."""
    figure, axes = create_panels(len(SYMBOLS), len(DESIGNS), 6.2, sharex=True, sharey="row")
    handles: list[Artist] = []
    for row, ((name, symbol), truth) in enumerate(zip(SYMBOLS.items(), TRUTH, strict=True)):
        for column, (design, title) in enumerate(DESIGNS.items()):
            panel = axes[row * len(DESIGNS) + column]
            rows = paths[paths["design"] == design]
            wide = rows.pivot(index="iteration", columns="replicate", values=name)
            others = panel.plot(wide.iloc[:, 1:], color="#bbbbbb", linewidth=0.5)
            first = panel.plot(wide.iloc[:, 0], **get_line_style(0))
            handles = [*first, panel.axhline(truth, **get_line_style(1)), *others[:1]]
            panel.set(title=title if row == 0 else "", ylabel=symbol if column == 0 else "")
    figure.supxlabel("Iteration")
    add_legend(figure, handles, ["First experiment", "True value", "The next ones"][: len(handles)])
    return figure


def plot_squared_errors(mse: pd.DataFrame) -> Figure:
    """Plot the running mean squared errors against the maximum and against the truth."""
    references = {"maximum": "Against the maximum", "truth": "Against the truth"}
    figure, axes = create_panels(len(references), len(SYMBOLS), 3.6, sharex=True, sharey=True)
    handles: list[Artist] = []
    for row, (against, reference_label) in enumerate(references.items()):
        for column, (name, symbol) in enumerate(SYMBOLS.items()):
            panel, handles = axes[row * len(SYMBOLS) + column], []
            for index, design in enumerate(DESIGNS):
                part = mse[(mse["design"] == design) & (mse["against"] == against)]
                handles += panel.plot(part["experiments"], part[name], **get_line_style(index))
            panel.set(
                title=symbol if row == 0 else "", ylabel=reference_label if column == 0 else ""
            )
    axes[0].set_yscale("log")
    axes[0].yaxis.set_major_locator(LogLocator(numticks=10))
    axes[0].yaxis.set_major_formatter("{x:g}")
    axes[0].minorticks_off()
    figure.supxlabel("Experiments")
    add_legend(figure, handles, DESIGNS.values())
    return figure
