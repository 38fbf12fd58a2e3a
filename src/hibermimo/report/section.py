"""A section of the paper: Pandoc's Markdown, with the files of its tables and figures.

A template is trusted Markdown. Its values, and all headings, captions and cells, are escaped.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from pydantic import BaseModel

from hibermimo.files import compute_digest, replace_atomically, write_text
from hibermimo.report.tables import format_pipe_table
from hibermimo.report.text import Markup, escape_markdown, fill_template
from hibermimo.spreadsheets import write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_TABLE_ROWS = 80
MODEL_SECTION = "model-"  # the prefix of the name of each model's section


class SavedSection(BaseModel):
    """section.json, which passes a section from its notebook to the assembly."""

    body: list[str]
    appendix: list[str]
    files: dict[str, str]  # of each table and figure, by its label
    stems: dict[str, str]  # of its exported files, by its label
    problems: list[str]
    findings: list[str]
    focus: str = ""  # the model that the section interprets


def make_anchor(name: str) -> str:
    """Return `name`, or a digest of it, as a label that Markdown, Typst and LaTeX all accept."""
    return (
        name
        if re.fullmatch(r"[a-z0-9]+([-_][a-z0-9]+)*", name)
        else f"x{compute_digest(name)[:10]}"
    )


class ReportPart:
    """Blocks in reading order. `prefix` starts the name of each table, figure and label."""

    def __init__(self, directory: Path, prefix: str = "", simulated: bool = False) -> None:
        self.directory, self.prefix, self.simulated = directory, prefix, simulated
        self.blocks: list[str] = []
        self.files: dict[str, str] = {}
        self.stems: dict[str, str] = {}

    @property
    def markdown(self) -> str:
        return "\n\n".join(self.blocks)

    def ref(self, kind: str, name: str) -> Markup:
        """Return a cross-reference, which prints as "Table 3". `kind` is tbl, fig, eq or sec."""
        return Markup(f"@{kind}-{make_anchor(self.prefix + name)}")

    def heading(self, text: str, level: int = 2, name: str = "") -> None:
        """Add a heading, which `ref("sec", name)` refers to if `name` is given."""
        target = f" {{#{self.ref('sec', name)[1:]}}}" if name else ""
        self.blocks.append(f"{'#' * level} {escape_markdown(text)}{target}")

    def say(self, template: str, /, **values: object) -> None:
        """Add a paragraph: the Markdown `template`, filled with the escaped `values`."""
        self.blocks.append(fill_template(template, **values))

    def add_paragraph(self, sentences: Iterable[Markup]) -> None:
        """Add the non-empty `sentences` as one paragraph, if there are any."""
        if text := " ".join(map(escape_markdown, filter(None, sentences))):
            self.blocks.append(text)

    def add_bullet_list(self, entries: Iterable[str]) -> None:
        """Add a bulleted list."""
        self.blocks.append("\n".join(f"- {escape_markdown(entry)}" for entry in entries))

    def add_equation(self, *lines: str, name: str = "") -> None:
        """Add trusted TeX, never a user's text. Several lines are aligned at their `&`."""
        tex = " \\\\\n".join(lines)
        tex = f"\\begin{{aligned}}\n{tex}\n\\end{{aligned}}" if "&" in tex else tex
        target = f" {{#{self.ref('eq', name)[1:]}}}" if name else ""
        self.blocks.append(f"$$\n{tex}\n$${target}")

    def table(
        self,
        name: str,
        frame: pd.DataFrame,
        caption: str,
        formats: Mapping[str, str] | None = None,
        csv: pd.DataFrame | str | None = None,
        max_rows: int = MAX_TABLE_ROWS,
    ) -> None:
        """Add the first `max_rows` rows of `frame`, and export the whole table as CSV.

        `formats` has a format spec by column. `csv` is a table to export instead of `frame`, or
        the path, relative to the results directory, of a file that another job has written.
        """
        if not isinstance(csv, str):
            exported, csv = frame if csv is None else csv, f"tables/{self.prefix}{name}.csv"
            write_csv(self.directory / csv, exported)
        if len(frame) > max_rows:
            caption += f" These are the first {max_rows:,} of {len(frame):,} rows: see {csv}."
        table = format_pipe_table(frame.head(max_rows), formats or {})
        label = self._register_file("tbl", name, csv)
        self.blocks.append(f"{table}\n\nTable: {self._format_caption(caption)} {{#{label}}}")

    def figure(self, name: str, figure: "Figure", caption: str) -> None:
        """Add `figure`, and export it as SVG, PDF and PNG."""
        from hibermimo.plots.style import WIDTH, render_figure_files

        for suffix, content in render_figure_files(figure).items():
            with replace_atomically(
                self.directory / "figures" / f"{self.prefix}{name}.{suffix}"
            ) as partial:
                partial.write_bytes(content)
        label = self._register_file("fig", name, f"figures/{self.prefix}{name}.svg")
        width = f"{min(figure.get_figwidth() / WIDTH, 1):.0%}"
        self.blocks.append(
            f"![{self._format_caption(caption)}]({label}.svg){{width={width} #{label}}}"
        )

    def _register_file(self, kind: str, name: str, file: str) -> str:
        """Record the exported `file` of a table or figure, and return its label."""
        label = self.ref(kind, name)[1:]
        self.files[label], self.stems[label] = file, self.prefix + name
        return label

    def _format_caption(self, caption: str) -> Markup:
        """Escape `caption`, and make it state that the data are simulated if they are."""
        needs_notice = self.simulated and "simulated" not in caption.casefold()
        return escape_markdown(caption + (" Simulated data." if needs_notice else ""))


class ReportSection(ReportPart):
    """A body, its appendix, and its sentences for the abstract and the list of failed checks."""

    def __init__(self, directory: Path, prefix: str = "", simulated: bool = False) -> None:
        super().__init__(directory, prefix, simulated)
        self.appendix = ReportPart(directory, prefix, simulated)
        self.problems: list[str] = []
        self.findings: list[str] = []
        self.focus = ""

    def add_problem(self, template: str, /, **values: object) -> None:
        """Record a failed check, for the supplement's first page or the article's limitations."""
        self.problems.append(fill_template(template, **values))

    def add_finding(self, template: str, /, **values: object) -> None:
        """Record a sentence of the computed abstract."""
        self.findings.append(fill_template(template, **values))

    def save(self) -> None:
        """Write section.json, beside the tables and figures that are already exported."""
        saved = SavedSection(
            body=self.blocks,
            appendix=self.appendix.blocks,
            files=self.files | self.appendix.files,
            stems=self.stems | self.appendix.stems,
            problems=self.problems,
            findings=self.findings,
            focus=self.focus,
        )
        write_text(self.directory / "section.json", saved.model_dump_json(indent=2) + "\n")
