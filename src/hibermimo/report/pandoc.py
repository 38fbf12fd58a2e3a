"""Run Pandoc, and build and traverse its JSON syntax tree. Its sandbox prevents file access."""

import json
import subprocess
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from hibermimo.errors import ToolError
from hibermimo.toolchain import ensure_tool_prefix

type Node = dict[str, Any]

# Without these extensions, raw HTML, TeX, Typst and front matter are parsed as plain text.
_DISABLED_EXTENSIONS = """raw_html raw_tex raw_attribute latex_macros yaml_metadata_block
pandoc_title_block native_divs native_spans fenced_divs bracketed_spans markdown_in_html_blocks
auto_identifiers example_lists fancy_lists inline_code_attributes fenced_code_attributes
line_blocks multiline_tables simple_tables blank_before_header"""
_MARKDOWN = "-".join(["markdown+lists_without_preceding_blankline", *_DISABLED_EXTENSIONS.split()])


def run_pandoc(source: bytes, *options: str) -> bytes:
    """Run Pandoc on `source` with `options`, and return its output or raise `ToolError`."""
    command = [str(ensure_tool_prefix() / "bin" / "pandoc"), "--sandbox", *options]
    process = subprocess.run(command, input=source, capture_output=True, check=False)
    if process.returncode:
        raise ToolError(process.stderr.decode(errors="replace").strip()[-1000:])
    return process.stdout


def parse_document(text: str, input_format: str = _MARKDOWN) -> Node:
    """Parse `text` into a document tree, by default as Markdown without raw content."""
    # A large --columns stops a long source line from fixing its table's column widths.
    tree: Node = json.loads(
        run_pandoc(text.encode(), "-f", input_format, "-t", "json", "--columns=1000000")
    )
    return tree


def serialize_document(blocks: list[Node], meta: Mapping[str, Node] | None = None) -> bytes:
    """Return a complete Pandoc JSON document with these blocks and metadata."""
    return json.dumps(_parse_empty_document() | {"blocks": blocks, "meta": meta or {}}).encode()


@cache
def _parse_empty_document() -> Node:
    """Return an empty document, which has the installed Pandoc's API version."""
    return parse_document("")


def make_node(kind: str, *content: Any) -> Node:
    """Return an element of type `kind`. A single content value is not wrapped in a list."""
    return {"t": kind, "c": content[0] if len(content) == 1 else list(content)}


def make_attributes(label: str = "", *classes: str) -> list[Any]:
    """Return Pandoc's [identifier, classes, key-value pairs], with no pairs."""
    return [label, list(classes), []]


def make_inlines(text: str) -> list[Node]:
    """Return `text` as alternating Str and Space elements."""
    pairs = ((make_node("Str", word), {"t": "Space"}) for word in text.split(" "))
    return [element for pair in pairs for element in pair][:-1]


def make_link(content: list[Node], url: str) -> Node:
    """Return a Link element to `url`, with the inline elements `content`."""
    return make_node("Link", make_attributes(), content, [url, ""])


def extract_text(tree: Any) -> str:
    """Return the text of a tree without its formatting."""
    extractors: dict[str, Callable[[Node], str]] = {"Str": lambda element: element["c"]}
    extractors |= dict.fromkeys(("Space", "SoftBreak"), lambda element: " ")
    extractors |= dict.fromkeys(("Code", "Math"), lambda element: element["c"][1])
    return "".join(
        extractors[element["t"]](element)
        for element in iterate_elements(tree)
        if element["t"] in extractors
    )


def iterate_elements(tree: Any) -> Iterator[Node]:
    """Yield every element of a tree in document order, parents before children."""
    if isinstance(tree, dict) and "t" in tree:
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from iterate_elements(child)


def transform_tree(tree: Any, transform: Callable[[Node], list[Node] | None]) -> Any:
    """Return a copy of `tree` with `transform` applied to each element, children first.

    `transform` returns the elements that replace its argument, or None to keep it. It may also
    modify the argument, which is already a copy.
    """
    if isinstance(tree, dict):
        return {key: transform_tree(value, transform) for key, value in tree.items()}
    if not isinstance(tree, list):
        return tree
    result: list[Any] = []
    for child in (transform_tree(child, transform) for child in tree):
        replacement = transform(child) if isinstance(child, dict) and "t" in child else None
        result += [child] if replacement is None else replacement
    return result


def get_table_rows(table: Node) -> list[list[Any]]:
    """Return the cells of each row of a Table element, starting with the header.

    A cell is [attributes, alignment, row span, column span, blocks].
    """
    _, _, _, head, bodies, _ = table["c"]
    return [cells for _, cells in (*head[1], *(row for body in bodies for row in body[3]))]
