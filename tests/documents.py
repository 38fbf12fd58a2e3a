"""Write a paper's sections without a notebook kernel, and extract the text of its documents."""

import re
import zipfile
from html.parser import HTMLParser
from xml.etree import ElementTree

from pypdf import PdfReader

from hibermimo.files import ASSETS_DIRECTORY
from hibermimo.report import pandoc
from hibermimo.report.section import MODEL_SECTION, ReportSection

WORD_NAMESPACE = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


class ParsedHtml(HTMLParser):
    """`elements` has each start tag with its attributes, and `texts` each run of text."""

    def __init__(self, source):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


class DraftSection(ReportSection):
    """A section that keeps its figures in `figures`, since exporting them is slow."""

    def __init__(self, directory):
        super().__init__(directory)
        self.figures = {}

    def figure(self, name, figure, caption):
        self.figures[name] = figure
        self.say("{caption}", caption=caption)


def run_notebook_in_process(section, study, layout):
    """Execute the cells of a section's bundled notebook in this process, into `layout`."""
    import jupytext

    stem = "model" if section.startswith(MODEL_SECTION) else section
    parameters = {
        "model": section.removeprefix(MODEL_SECTION),
        "study": dict(study),
        "results": layout.root,
        "destination": layout.get_section_directory(section),
    }
    namespace = {}
    for cell in jupytext.read(ASSETS_DIRECTORY / "reports" / f"{stem}.py").cells:
        if cell.cell_type == "code":
            exec(cell.source, namespace)
        if "parameters" in cell.metadata.get("tags", []):
            namespace |= parameters


def remove_whitespace(text):
    """Return `text` without whitespace, since line breaks differ between formats."""
    return re.sub(r"\s", "", text)


def read_document_text(path):
    """Return the text of a PDF, Word or HTML document, without page numbers or navigation."""
    if path.suffix == ".pdf":
        # The last line of a page is its number.
        return "".join(page.extract_text().rpartition("\n")[0] for page in PdfReader(path).pages)
    if path.suffix == ".docx":
        with zipfile.ZipFile(path) as archive:
            parts = [archive.read(f"word/{name}.xml") for name in ("document", "footnotes")]
        runs = (run for p in parts for run in ElementTree.fromstring(p).iter(f"{WORD_NAMESPACE}t"))
        return "".join(run.text or "" for run in runs)
    source = path.read_text(encoding="utf-8").partition("<body>")[2]
    return "".join(ParsedHtml(re.sub(r"(?s)<nav.*?</nav>", "", source)).texts)


def render_plain_text(*blocks):
    """Return what Markdown `blocks` print, on one line and with ASCII minus signs."""
    return extract_tree_text(pandoc.parse_document("\n\n".join(blocks))["blocks"])


def extract_tree_text(tree):
    """Return what a Pandoc `tree` prints, on one line and with ASCII minus signs."""
    lines = (
        pandoc.extract_text(e)
        for e in pandoc.iterate_elements(tree)
        if e["t"] in ("Para", "Plain", "Header")
    )
    return " ".join(" ".join(lines).split()).replace("−", "-")
