"""Parse and sanitise the author's Markdown, with every construct that could run code disabled."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from hibermimo.errors import InputError, format_suggestion
from hibermimo.files import compute_file_digest
from hibermimo.report import pandoc
from hibermimo.report.numbering import LABEL_PATTERN
from hibermimo.report.outputs import convert_to_markdown, read_notebook
from hibermimo.report.pandoc import Node, extract_text, make_attributes, make_inlines, make_node
from hibermimo.report.text import escape_markdown
from hibermimo.study.load import read_text
from hibermimo.study.text import find_images

MAX_PAGE_LENGTH = 500_000

# Code is matched first, so that a placeholder in backticks is kept. `{{< ... >}}` is not a
# placeholder.
_PLACEHOLDER = re.compile(
    r"(?ms)^```.*?^```|`[^`\n]*`|\]\([^()\s]*\)|\{\{\s*(?P<quote>[^\s<{].{0,500}?)\s*\}\}"
)
_NUMBER = re.compile(r"−?[\d,]+(\.\d+)?")
_FORBIDDEN_IN_MATH = re.compile(r'[#"`$@]|\{\{\s*<|\\(?:input|include|def|newcommand)\b')
_IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")


@dataclass
class AuthorPageReader:
    """Reads the author's pages into Pandoc blocks, and collects the images that they show."""

    study_directory: Path  # the directory of the study file
    evaluate_placeholder: Callable[[str], str]  # returns the value of a placeholder's expression
    citation_keys: Collection[str] | None = None  # citation keys, if the author has a bibliography
    # The images read so far, by document name.
    images: dict[str, Path] = field(default_factory=dict)
    notebooks: Collection[Path] = ()
    # Runs a notebook, and returns its Markdown with outputs.
    run_notebook: Callable[[Path, dict[str, Path]], str] | None = None

    def _read_notebook_page(self, path: Path) -> str:
        """Return a notebook as Markdown: executed by `run_notebook`, or only its Markdown cells."""
        return (
            self.run_notebook(path, self.images)
            if self.run_notebook
            else convert_to_markdown(read_notebook(path), {})
        )

    def read_blocks(self, role: str, path: Path) -> list[Node]:
        """Return the sanitised blocks of the page at `path`, starting with a level 1 heading.

        The heading is the `role`, or for a section the page's first heading. Other headings are
        shifted to levels 2 to 4.
        """
        text = self._read_notebook_page(path) if path in self.notebooks else read_text(path)
        if len(text) > MAX_PAGE_LENGTH:
            raise InputError(
                f"{path}: the text is over {MAX_PAGE_LENGTH:,} characters. Shorten it."
            )
        page = _PageSanitiser(self, path, text)
        parsed = pandoc.parse_document(_PLACEHOLDER.sub(page.substitute_placeholder, text))[
            "blocks"
        ]
        blocks: list[Node] = pandoc.transform_tree(parsed, page.sanitise_element)
        title = blocks[0] if blocks and blocks[0]["t"] == "Header" else None
        if role.startswith("section") and not title:
            raise InputError(f"{path}, line 1: a section starts with its heading. Add `# Title`.")
        if title and (role.startswith("section") or extract_text(title).casefold() == role):
            del blocks[0]
        else:
            title = make_node("Header", 1, make_attributes(), make_inlines(role.capitalize()))
        headings = [
            element["c"] for element in pandoc.iterate_elements(blocks) if element["t"] == "Header"
        ]
        top_level = min((heading[0] for heading in headings), default=1)
        for heading in headings:
            heading[0] = min(heading[0] - top_level + 2, 4)
        title["c"][0] = 1
        return [title, *blocks]


@dataclass(frozen=True)
class _PageSanitiser:
    """The placeholder substitution and sanitising of one page, with line numbers in errors."""

    author: AuthorPageReader
    path: Path
    text: str

    def substitute_placeholder(self, match: re.Match[str]) -> str:
        """Return a placeholder's escaped value, or other matched text unchanged."""
        if not match["quote"]:
            return match[0]
        try:
            value = self.author.evaluate_placeholder(" ".join(match["quote"].split()))
        except InputError as error:
            raise self._build_error(match.start(), str(error)) from None
        # A plain number is not escaped, because it may occur in mathematics.
        return value if _NUMBER.fullmatch(value) else escape_markdown(value)

    def sanitise_element(self, element: Node) -> list[Node] | None:
        """Strip unsafe attributes in place, and validate links, images, math and citations."""
        content = element.get("c", [])
        match element["t"]:
            case "Header":
                content[1] = _strip_attributes(content[1])
            case "Table" | "Figure" | "Code" | "CodeBlock" | "Span" | "Div":
                content[0] = _strip_attributes(content[0])
            case "Link":
                content[0], url = make_attributes(), content[2][0]
                if not url.startswith(("https://", "http://", "mailto:")):
                    message = "a link must start with https://, http:// or mailto:."
                    raise self._build_error(self.text.find(f"({unquote(url)}"), message)
            case "Image":
                width = dict(content[0][2]).get("width", "")
                content[0] = [
                    "",
                    [],
                    [["width", width if re.fullmatch(r"\d\d%", width) else "100%"]],
                ]
                content[2] = [self._register_image(unquote(content[2][0])), ""]
            case "Math" if forbidden := _FORBIDDEN_IN_MATH.search(content[1]):
                raise self._build_error(
                    self.text.find(content[1].strip().partition("\n")[0]),
                    f"{forbidden[0]} cannot be used in mathematics here. "
                    "Remove it, or write \\$ for a plain dollar sign.",
                )
            case "Cite" if self.author.citation_keys is not None and extract_text(
                content[1]
            ).startswith("["):
                for key in (citation["citationId"] for citation in content[0]):
                    if key not in self.author.citation_keys and not LABEL_PATTERN.fullmatch(key):
                        hint = format_suggestion(key, list(self.author.citation_keys))
                        message = f"{key!r} is not in the bibliography. {hint}"
                        raise self._build_error(self.text.find(f"@{key}"), message)
        return None

    def _register_image(self, reference: str) -> str:
        """Validate and register an image, and return its content-addressed name in the document."""
        if reference.startswith("output-") and reference in self.author.images:
            return reference
        allowed_files = find_images(self.path, self.author.study_directory)
        file = (self.path.parent / reference.replace("\0", "")).resolve()
        if file not in allowed_files or not file.read_bytes().startswith(_IMAGE_SIGNATURES):
            raise self._build_error(
                self.text.find(reference),
                f"{reference!r} is not a PNG or JPEG file within the study file's directory. Put "
                "the image there, and give its path relative to this file.",
            )
        is_png = file.read_bytes().startswith(_IMAGE_SIGNATURES[0])
        name = f"image-{compute_file_digest(file)[:16]}.{'png' if is_png else 'jpg'}"
        self.author.images[name] = file
        return name

    def _build_error(self, offset: int, message: str) -> InputError:
        """Return an `InputError` that gives the line of the character at `offset`."""
        line = self.text.count("\n", 0, max(offset, 0)) + 1
        return InputError(f"{self.path}, line {line}: {message}")


def _strip_attributes(original: list[str]) -> list[object]:
    """Return attributes that keep only a valid cross-reference label.

    A writer would emit any other attribute as a style, a script or Typst code.
    """
    return make_attributes(original[0] if LABEL_PATTERN.fullmatch(original[0]) else "")
