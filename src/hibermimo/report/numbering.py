"""Number headings, tables, figures and equations, and resolve cross-references and citations.

This is done in the Pandoc tree, so that all formats agree and the article can refer to its
supplement.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hibermimo.errors import InputError, ToolError
from hibermimo.files import ASSETS_DIRECTORY
from hibermimo.report import pandoc
from hibermimo.report.pandoc import Node, make_attributes, make_inlines, make_link, make_node
from hibermimo.study.load import read_text

LABEL_PATTERN = re.compile(r"(tbl|fig|eq|sec)-[a-z0-9]+([-_][a-z0-9]+)*", re.IGNORECASE)
_SPACE: Node = {"t": "Space"}


@dataclass(frozen=True)
class CrossReference:
    """The text and the URL of a numbered element."""

    name: str  # the text of a reference to it, such as "Table S1"
    url: str


def number_elements(
    blocks: list[Node], prefix: str, html_name: str
) -> tuple[list[Node], dict[str, CrossReference]]:
    """Return the blocks with numbers inserted, and the cross-reference of each label.

    `prefix` starts each number, as in Table S1. `html_name` is the document's HTML file.
    """
    counts: Counter[str] = Counter()
    targets = {}

    def assign_number(kind: str, label: str) -> str:
        """Register the next number of `kind` under `label`, and return a name such as Table 2."""
        counts[kind] += 1
        targets[label] = CrossReference(
            f"{kind}\u00a0{prefix}{counts[kind]}", f"{html_name}#{label}"
        )
        return targets[label].name

    def number_element(element: Node) -> list[Node] | None:
        """In place, insert the number of a table, figure, heading or labelled equation."""
        match element["t"], element.get("c"):
            case "Table" | "Figure" as kind, [attr, [_, [first, *_]], *_]:
                attr[0] = attr[0] or f"{kind.lower()}-{prefix}{counts[kind] + 1}"
                first["c"][:0] = [
                    make_node("Strong", make_inlines(f"{assign_number(kind, attr[0])}.")),
                    _SPACE,
                ]
            case "Header", [1 | 2 as level, attr, text]:
                attr[0] = attr[0] or f"heading-{prefix}{counts['headings']}"
                counts["headings"] += 1
                if "unnumbered" not in attr[1]:
                    counts["first"] += level == 1
                    counts["second"] = (counts["second"] + 1) * (level - 1)
                    section_number = f"{prefix}{counts['first']}" + f".{counts['second']}" * (
                        level - 1
                    )
                    targets[attr[0]] = CrossReference(
                        f"Section\u00a0{section_number}", f"{html_name}#{attr[0]}"
                    )
                    text[:0] = [make_node("Str", f"{section_number}\u2002")]
            case "Para", [*before, {"t": "Math"} as math, _, {"t": "Str", "c": str(end)}]:
                if end[:5] == "{#eq-" and LABEL_PATTERN.fullmatch(label := end[2:-1]):
                    attr = [label, [], [["number", assign_number("Equation", label).split()[1]]]]
                    element["c"] = [*before, make_node("Span", attr, [math])]
        return None

    return pandoc.transform_tree(blocks, number_element), targets


def load_bibliography(author_path: Path | None) -> dict[str, Node]:
    """Return the bundled entries by key, overridden by those of the BibTeX file `author_path`."""
    if not author_path:
        return _load_bundled_bibliography()
    try:
        entries = _parse_bibtex(read_text(author_path))
    except ToolError as error:
        raise InputError(
            f"{author_path}: `text.bibliography` is not valid BibTeX. Pandoc reported: {error}"
        ) from None
    if not entries:
        raise InputError(f"{author_path}: there is no BibTeX entry in it. Name a .bib file.")
    return _load_bundled_bibliography() | entries


@cache
def _load_bundled_bibliography() -> dict[str, Node]:
    """Return the entries of reports/references.bib, by citation key."""
    return _parse_bibtex(read_text(ASSETS_DIRECTORY / "reports" / "references.bib"))


def _parse_bibtex(text: str) -> dict[str, Node]:
    """Parse BibTeX into Pandoc's reference metadata, by citation key."""
    entries = pandoc.parse_document(text, "biblatex")["meta"].get("references", {"c": []})["c"]
    return {entry["c"]["id"]["c"]: entry for entry in entries}


def resolve_references(
    blocks: list[Node], targets: Mapping[str, CrossReference], entries: Mapping[str, Node]
) -> list[Node]:
    """Return the blocks with cross-references linked and citations formatted.

    A reference list is appended if anything is cited. An unknown key is left as written.
    """

    def resolve_cross_reference(element: Node) -> list[Node] | None:
        """Replace a citation of labels such as @tbl-x by links, and one of unknown keys by text."""
        if element["t"] != "Cite":
            return None
        citations, source_text = element["c"]
        keys = [citation["citationId"] for citation in citations]
        if all(key in entries for key in keys):
            return None
        if not all(key in targets for key in keys):
            return list(source_text)
        printed: list[Node] = []
        for key, citation in zip(keys, citations, strict=True):
            before, after = citation["citationPrefix"], citation["citationSuffix"]
            if printed:
                printed += make_inlines(", ")
            if before:
                printed += [*before, _SPACE]
            printed += [make_link(make_inlines(targets[key].name), targets[key].url), *after]
        return printed

    def flatten_citation(element: Node) -> list[Node] | None:
        """Keep writers from reformatting citations, and drop a .bib's raw TeX and unsafe URLs."""
        match element["t"], element.get("c"):
            case "Cite", [_, printed]:
                return list(printed)
            case "Link", [_, content, [url, _]] if url.startswith("#ref-"):
                return list(content)
            case "Link", [_, content, [url, _]] if url not in internal_urls:
                return None if re.match("https?://|mailto:", url) else list(content)
            case "RawInline" | "RawBlock", _:
                return []
            case "Div", [attr, _] if "csl-entry" in attr[1]:
                attr[0] = ""
        return None

    internal_urls = {target.url for target in targets.values()}
    meta = {"references": make_node("MetaList", list(entries.values()))}
    source = pandoc.serialize_document(pandoc.transform_tree(blocks, resolve_cross_reference), meta)
    cited = json.loads(pandoc.run_pandoc(source, "-f", "json", "-t", "json", "--citeproc"))[
        "blocks"
    ]
    if cited[-1]["t"] == "Div" and cited[-1]["c"][0][0] == "refs":
        cited.insert(
            -1, make_node("Header", 1, make_attributes("references"), make_inlines("References"))
        )
    return list(pandoc.transform_tree(cited, flatten_citation))
