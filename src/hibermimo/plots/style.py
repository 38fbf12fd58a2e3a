"""Figure style and layout. Series differ in dash or marker too, for greyscale print."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from hibermimo.study.label_formatter import collapse_whitespace

WIDTH = 6.3  # inches: the width of the PDF's text
GREY = "#777777"
# Okabe and Ito's palette, ordered so that neighbours differ in lightness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999933")
NON_COMPONENT_STYLE_INDEX = 4  # the first style index for series that are not components
OVERALL_STYLE_INDEX = -1  # the style index of the whole model: black, solid, with round markers
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_MARKERS = "sD^vPX<>"
_RC_PARAMS: dict[Any, Any] = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.titlesize": 8,
    "figure.labelsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": mpl.rcsetup.cycler(color=COLOURS),
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "hibermimo",
}


class _NotebookFigure(Figure):
    """A figure that a notebook displays even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        with use_temporary_style():
            self.savefig(stream, format="png", dpi=130)
        return stream.getvalue()


def use_temporary_style() -> AbstractContextManager[None]:
    """Return a context that applies the paper's rcParams, and restores the user's afterwards."""
    return mpl.style.context(["default", _RC_PARAMS])


def use_style() -> None:
    """Apply the paper's rcParams permanently, in a process that draws nothing else."""
    mpl.style.use(["default", _RC_PARAMS])


def create_panels(
    rows: int = 1,
    columns: int = 1,
    height: float = 2.6,
    width: float = WIDTH,
    **subplot_options: Any,
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes in row-major order. `height` and `width` are in inches."""
    figure = _NotebookFigure(figsize=(width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **subplot_options).flat)


def create_grid(
    count: int, columns: int = 3, row_height: float = 1.8, **subplot_options: Any
) -> tuple[Figure, list[Axes]]:
    """Return a figure and `count` axes, in at most `columns` columns."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure, axes = create_panels(
        rows,
        columns,
        rows * row_height + 0.4,
        WIDTH if columns > 1 else 0.7 * WIDTH,
        **subplot_options,
    )
    for index in range(count, len(axes)):
        axes[index].remove()
        axes[index - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def format_as_percent(axis: Axis) -> None:
    """Format an axis of probabilities as percentages, as the text gives them."""
    axis.set_major_formatter(lambda probability, _: f"{100 * probability:.6g}%")


def get_line_style(series: int) -> dict[str, Any]:
    """Return the colour and dash pattern of the series with this style index."""
    if series == OVERALL_STYLE_INDEX:
        return {"color": "black", "linestyle": "-"}
    return {"color": COLOURS[series % len(COLOURS)], "linestyle": _DASHES[series % len(_DASHES)]}


def get_point_style(series: int) -> dict[str, Any]:
    """Return the colour and marker of the series with this style index."""
    if series == OVERALL_STYLE_INDEX:
        return {"color": "black", "marker": "o"}
    return {"color": COLOURS[series % len(COLOURS)], "marker": _MARKERS[series % len(_MARKERS)]}


def wrap_label(text: object, width: int = 36) -> str:
    """Wrap `text` to at most three lines of `width` characters."""
    return textwrap.fill(collapse_whitespace(text), width, max_lines=3, placeholder="…")


def add_legend(figure: Figure, handles: Sequence[Artist], names: Iterable[object]) -> None:
    """Add a legend above the panels, unless there is only one series."""
    if len(handles) > 1:
        texts = [wrap_label(name) for name in names]
        max_line_length = max(len(line) for text in texts for line in text.split("\n"))
        columns = max(1, int(15 * figure.get_figwidth()) // (max_line_length + 9))
        figure.legend(handles, texts, loc="outside upper center", ncols=columns)


def render_figure_files(figure: Figure) -> dict[str, bytes]:
    """Return the SVG, PDF and PNG bytes by suffix, without dates, so that they are reproducible."""
    metadata_by_suffix = {
        "svg": {"Date": None, "Creator": None},
        "pdf": {"CreationDate": None},
        "png": {},
    }
    files = {}
    with use_temporary_style(), warnings.catch_warnings():
        # An SVG stores text as text, so the reader's fonts supply what matplotlib's lack.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for suffix, metadata in metadata_by_suffix.items():
            stream = io.BytesIO()
            figure.savefig(stream, format=suffix, metadata=metadata, dpi=300)
            figure.set_layout_engine("none")  # laid out once, for all three
            files[suffix] = stream.getvalue()
    # A hundredth of a point is fine enough for a path, and halves the file.
    files["svg"] = re.sub(
        rb'<path d="[^"]*"',
        lambda path: re.sub(rb"(\.\d\d)\d+", rb"\1", path[0]).replace(b" \n", b" "),
        files["svg"],
    )
    return files
