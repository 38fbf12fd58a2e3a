"""The model's graph, its gain on BBMARM, and the estimates against the generator."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch, Patch, Rectangle

from hibermimo.comparison.table import TIE_THRESHOLD
from hibermimo.examples.scholarship.batches import DEFAULT_PRIORS, STUDY_PRIORS
from hibermimo.plots.basic import draw_diagonal, draw_points
from hibermimo.plots.style import (
    GREY,
    NON_COMPONENT_STYLE_INDEX,
    WIDTH,
    add_legend,
    create_grid,
    create_panels,
    get_line_style,
    wrap_label,
)

_RADIUS = 0.3
_NODES = {
    "m, s": (0.1, 2, "constant"),
    "a, b": (0.1, 3.1, "constant"),
    "γ": (1.4, 2, "unknown"),
    "τ": (1.4, 3.1, "unknown"),
    "W": (2.8, 0.95, "observed"),
    "μ": (2.8, 2, "derived"),
    "β": (4.1, 2, "unknown"),
    "X": (5.4, 0.95, "observed"),
    "θ": (5.4, 2, "derived"),
    "y": (6.6, 2, "observed"),
    "z": (7.8, 2, "observed"),
    "π": (9.2, 2, "unknown"),
    "α": (9.2, 3.1, "constant"),
}
_PARENTS = {
    "γ": ["m, s"],
    "τ": ["a, b"],
    "μ": ["γ", "W"],
    "β": ["μ", "τ"],
    "θ": ["β", "X"],
    "y": ["θ", "z"],
    "z": ["π"],
    "π": ["α"],
}
# Left, bottom, right and top, and the height of the name.
_PLATES = {
    "component c": (0.85, 1.5, 5.95, 3.6, 3.35),
    "district j": (2.25, 0, 8.5, 2.75, 0.1),
    "applicant i": (4.8, 0.45, 8.3, 2.55, 0.55),
}


def plot_model_graph() -> Figure:
    """Plot Hibermimo as a directed graph with plates (the publication's Figure 1)."""
    figure, (axes,) = create_panels(height=2.5)
    for name, (left, bottom, right, top, height) in _PLATES.items():
        plate = Rectangle(
            (left, bottom), right - left, top - bottom, fill=False, color=GREY, lw=0.6
        )
        axes.add_patch(plate)
        axes.text(right - 0.08, height, name, ha="right", color=GREY)
    shapes: dict[str, Patch] = {}
    for name, (x, y, kind) in _NODES.items():
        corner = (x - _RADIUS, y - _RADIUS)
        square = Rectangle(corner, 2 * _RADIUS, 2 * _RADIUS)
        shapes[name] = square if kind == "constant" else Circle((x, y), _RADIUS)
        shapes[name].set(
            facecolor="#d9d9d9" if kind == "observed" else "white",
            edgecolor="black",
            linestyle="--" if kind == "derived" else "-",
            linewidth=0.8,
        )
        axes.add_patch(shapes[name])
        axes.text(x, y, name, ha="center", va="center", size=8 if kind == "constant" else 10)
    for child, parents in _PARENTS.items():
        for parent in parents:
            arrow = FancyArrowPatch(
                *(_NODES[name][:2] for name in (parent, child)),
                patchA=shapes[parent],
                patchB=shapes[child],
                arrowstyle="-|>",
                mutation_scale=8,
                color="black",
                linewidth=0.7,
            )
            axes.add_patch(arrow)
    axes.set(xlim=(-0.3, 9.6), ylim=(-0.1, 3.7), aspect="equal")
    axes.set_axis_off()
    return figure


def plot_gains(rows: pd.DataFrame) -> Figure:
    """Plot Hibermimo's gain in log score against the spread between districts."""
    figure, (axes,) = create_panels(height=2.7, width=0.8 * WIDTH)
    names = {
        STUDY_PRIORS: "The publication’s forms of prior",
        DEFAULT_PRIORS: "Scales learned from the data",
    }
    handles = []
    for index, priors in enumerate(names):
        prior_rows, series = rows[rows["priors"] == priors], NON_COMPONENT_STYLE_INDEX + index
        gain, margin = prior_rows["gain"], TIE_THRESHOLD * prior_rows["se"]
        x_position = prior_rows["spread"] + 0.016 * (index - 0.5)
        points = {"x": x_position, "estimate": gain, "lower": gain - margin, "upper": gain + margin}
        handles.append(draw_points(axes, pd.DataFrame(points), series))
        axes.plot(gain.groupby(x_position).mean(), **get_line_style(series))
    axes.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    axes.set(xlabel="Standard deviation of each coefficient between districts")
    axes.set(ylabel="Hibermimo’s gain in log score")
    add_legend(figure, handles, names.values())
    return figure


def plot_recovery(recovery: pd.DataFrame) -> Figure:
    """Plot estimates against the truth. Intervals that miss it get a second colour and marker."""
    parts = list(recovery.groupby(["parameter", "component"], sort=False))
    figure, axes = create_grid(len(parts), 2, row_height=2.4, sharex="row", sharey="row")
    for panel, ((parameter, component), part) in zip(axes, parts, strict=True):
        rows = part.rename(columns={"truth": "x"})
        draw_points(panel, rows[rows["covered"]], 0)
        draw_points(panel, rows[~rows["covered"]], 1)
        draw_diagonal(panel, float(rows["x"].mean()))
        symbol = {"beta": "β", "gamma": "γ"}[str(parameter)]
        panel.set_title(wrap_label(f"{symbol}, {component}: {rows['covered'].mean():.1%} covered"))
    figure.supxlabel("The generator's coefficient")
    figure.supylabel("Posterior mean and 95% HPD interval")
    return figure
