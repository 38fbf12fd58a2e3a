"""Convert an author's notebook to Markdown: its Markdown cells and its displayed outputs."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hibermimo.errors import InputError
from hibermimo.report import pandoc
from hibermimo.report.numbering import LABEL_PATTERN
from hibermimo.report.pandoc import extract_text, get_table_rows
from hibermimo.report.text import escape_markdown


def read_notebook(path: Path) -> Any:
    """Read an author's notebook in any format of jupytext, or raise `InputError`."""
    import jupytext

    try:
        notebook = jupytext.read(path)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path}: the notebook cannot be read ({error}). Check its path and format."
        ) from None
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    # Without the tag, the notebook's defaults would overwrite the injected paths of this run.
    if code_cells and not any("parameters" in cell.metadata.get("tags", ()) for cell in code_cells):
        raise InputError(
            f"{path}: no cell is tagged `parameters`, so the notebook could read another run's "
            'results. Start the cell that sets `results` with `# %% tags=["parameters"]`.'
        )
    return notebook


def convert_to_markdown(
    notebook: Any, images: dict[str, Path], image_directory: Path | None = None
) -> str:
    """Return the notebook as Markdown, with its outputs only if `image_directory` is given.

    Images are written there and added to `images`. A cell's `caption` and `label` metadata apply to
    the table or figure that it displays.
    """
    blocks: list[str] = []
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            blocks.append(cell.source)
        elif cell.cell_type == "code" and image_directory:
            blocks += _convert_outputs(cell, images, image_directory)
    return "\n\n".join(blocks)


def _convert_outputs(cell: Any, images: dict[str, Path], image_directory: Path) -> Iterator[str]:
    """Yield the Markdown for each of a code cell's Markdown, PNG and HTML table outputs."""
    caption, label = (
        escape_markdown(cell.metadata.get("caption", "")),
        str(cell.metadata.get("label", "")),
    )
    for mime_bundle in (output.get("data", {}) for output in cell.outputs):
        target = f"{{#{label}}}" if LABEL_PATTERN.fullmatch(label) else ""
        if "text/markdown" in mime_bundle:
            yield mime_bundle["text/markdown"]
        elif "image/png" in mime_bundle:
            name, label = f"output-{len(images)}.png", ""
            images[name] = image_directory / name
            images[name].write_bytes(base64.b64decode(mime_bundle["image/png"]))
            yield f"![{caption}]({name}){target}"
        elif table := _convert_html_table(mime_bundle.get("text/html", "")):
            label = ""
            yield table + (f"\n\nTable: {caption} {target}" if caption else "")


def _convert_html_table(html: str) -> str:
    """Return the first HTML table as a pipe table of escaped text, or "" if there is none.

    A data frame's index is omitted if it only numbers the rows.
    """
    elements = pandoc.iterate_elements(
        pandoc.parse_document(html, "html")["blocks"] if "<table" in html else []
    )
    for table in (element for element in elements if element["t"] == "Table"):
        rows = [[extract_text(cell) for cell in cells] for cells in get_table_rows(table)]
        if len(set(map(len, rows))) > 1:
            raise InputError("a notebook displays a table with merged cells. Call reset_index().")
        has_range_index = not rows[0][0] and all(re.fullmatch(r"\d+", row[0]) for row in rows[1:])
        lines: list[list[str]] = [list(map(escape_markdown, row[has_range_index:])) for row in rows]
        return "\n".join(
            f"| {' | '.join(line)} |" for line in (lines[0], ["--"] * len(lines[0]), *lines[1:])
        )
    return ""
