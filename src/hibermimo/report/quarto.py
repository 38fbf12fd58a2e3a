"""Render a document's Pandoc tree with Quarto, without network access."""

import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from hibermimo.errors import ToolError
from hibermimo.files import ASSETS_DIRECTORY, replace_atomically
from hibermimo.report import formats, pandoc
from hibermimo.report.pandoc import Node, make_inlines, make_node
from hibermimo.toolchain import build_tool_environment, ensure_tool_prefix, run_command

_WRITERS = {".html": "html", ".pdf": "typst", ".docx": "docx"}
_WORD_FONT_SIZES = {"Compact": 16, "Caption": 19, "BodyText": 22, "Bibliography": 20}  # half points
_WORD_FONT_SIZES |= {"Title": 36, "Heading1": 28, "Heading2": 24}


@dataclass(frozen=True)
class Document:
    """The title, authors and resolved Pandoc blocks of an article or a supplement."""

    title: str
    authors: Sequence[str]
    blocks: list[Node]
    csv_files: Mapping[str, str]  # the CSV file of each table, by its label


def render_with_quarto(
    document: Document, images: Mapping[str, Path], outputs: Sequence[Path]
) -> None:
    """Render `document` to `outputs`, which share a stem and whose suffixes select the formats.

    `images` maps each image's name in the document to its file.
    """
    import matplotlib as mpl

    stem, blocks = outputs[0].stem, document.blocks
    html_name = f"{stem}.html"
    trees = {
        "html": lambda: formats.adapt_for_html(blocks, html_name, document.csv_files),
        "typst": lambda: formats.adapt_for_typst(blocks, html_name),
        "docx": lambda: formats.adapt_for_word(blocks, html_name),
    }
    writers = [_WRITERS[output.suffix] for output in outputs]
    # The figures' text is set in matplotlib's font.
    front_matter = {"font-paths": str(Path(mpl.get_data_path()) / "fonts" / "ttf"), stem: True}
    # Concurrent renders in one directory would delete each other's files.
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        shutil.copytree(ASSETS_DIRECTORY / "reports" / "template", directory, dirs_exist_ok=True)
        settings = yaml.safe_load((directory / "_quarto.yml").read_bytes())
        settings["format"] = {writer: settings["format"][writer] for writer in writers}
        (directory / "_quarto.yml").write_text(yaml.safe_dump(settings), encoding="utf-8")
        for name, file in images.items():
            shutil.copyfile(file, directory / name)
        for writer in writers:
            meta = _build_title_metadata(document, writer)
            (directory / f"{writer}.json").write_bytes(
                pandoc.serialize_document(trees[writer](), meta)
            )
        (directory / "reference.docx").write_bytes(_build_word_reference())
        (directory / f"{stem}.md").write_text(
            f"---\n{yaml.safe_dump(front_matter)}---\n", encoding="utf-8"
        )
        process = run_command(
            [ensure_tool_prefix() / "bin" / "quarto", "render", f"{stem}.md"],
            directory,
            build_tool_environment() | {"SOURCE_DATE_EPOCH": "0", "NO_COLOR": "1"},
        )
        if process.returncode:
            raise ToolError(
                f"Quarto could not render the {stem}. Its output:\n{process.stdout[-3000:]}"
            )
        for output in outputs:
            with replace_atomically(output) as temporary_path:
                shutil.copyfile(directory / output.name, temporary_path)


def _build_title_metadata(document: Document, writer: str) -> dict[str, Node]:
    """Return the title and authors as Pandoc metadata for `writer`."""

    def make_meta_inlines(line: str) -> Node:
        inlines = make_inlines(line)
        return make_node(
            "MetaInlines", formats.adapt_for_typst(inlines, "") if writer == "typst" else inlines
        )

    authors = make_node("MetaList", [make_meta_inlines(name) for name in document.authors])
    return {"title": make_meta_inlines(document.title), "author": authors}


def _build_word_reference() -> bytes:
    """Return Pandoc's reference.docx with journal fonts and sizes, and tables kept on one page."""
    default = pandoc.run_pandoc(b"", "-f", "markdown", "-t", "docx", "-o", "-")
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(default)) as source, zipfile.ZipFile(buffer, "w") as styled:
        for name in source.namelist():
            content = source.read(name)
            for style, size in _WORD_FONT_SIZES.items() if name == "word/styles.xml" else ():
                pattern = rf'(?s)(w:styleId="{style}".*?)(<w:rPr>.*?</w:rPr>\s*)??(</w:style>)'
                sized = rf'\1<w:rPr><w:sz w:val="{size}"/></w:rPr>\3'
                content = re.sub(pattern.encode(), sized.encode(), content, count=1)
            content = re.sub(rb'typeface="Aptos[^"]*"', b'typeface="Times New Roman"', content)
            content = re.sub(rb'(?s)(w:styleId="Compact".*?<w:pPr>)', rb"\1<w:keepNext/>", content)
            styled.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()
