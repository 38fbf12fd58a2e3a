"""Adapt a document's Pandoc tree to each output format: HTML, Word, Typst and LaTeX."""

import re
import unicodedata
from collections.abc import Mapping
from urllib.parse import quote

from hibermimo.report import pandoc
from hibermimo.report.pandoc import (
    Node,
    extract_text,
    get_table_rows,
    make_attributes,
    make_inlines,
    make_link,
    make_node,
)

_MAX_FLOAT_LINES = 46  # the maximum line count of a table that is kept on one page
_LATEX_LINE_WIDTH = 345  # points: the text width of the article class
# Mean character width in points.
_LATEX_CHARACTER_WIDTHS = {"footnotesize": 4.4, "scriptsize": 4.1, "tiny": 3.5}
_WORD_LINE_WIDTH, _WORD_MARGINS = 122, 3  # in characters; the margins are per cell
_LATEX_NOTE = "% Needs \\usepackage{array,booktabs,calc,longtable} and \\usepackage[T1]{fontenc}.\n"
_ALIGNED = re.compile(r"(?s)\\begin\{aligned\}((?:(?!\\begin).)*)\\end\{aligned\}")
_TEX_SYMBOLS = {
    "−": "-",
    "∞": r"\infty",
    "≤": r"\le",
    "≥": r"\ge",
    "†": r"\dagger",
    "‡": r"\ddagger",
}
_TEX_SYMBOLS |= {
    "\u2002": r"\enspace",
    "\u2003": r"\quad",
    "\u2007": r"\phantom{0}",
    "\u2008": r"\,",
}
_TEX_SYMBOLS |= {
    sign: "\\" + (str.title if sign.isupper() else str.lower)(name.replace("LAMDA", "LAMBDA"))
    for sign in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
    for name in unicodedata.name(sign).split()[-1:]
}


def span_heading_rows(element: Node) -> None:
    """In place, make a table row that has only an italic heading span all columns."""
    for cells in get_table_rows(element)[1:] if element["t"] == "Table" else ():
        leading_types = [child["t"] for child in pandoc.iterate_elements(cells[0][4])][:2]
        if leading_types == ["Plain", "Emph"] and not extract_text(cells[1:]):
            cells[0][3] = len(cells)
            del cells[1:]


def _append_equation_number(element: Node) -> None:
    """In place, append an equation's number to its TeX: HTML and Word have no numbering."""
    match element["t"], element.get("c"):
        case "Span", [[_, _, [["number", number]]], [*_, math]]:
            math["c"][1] += f" \\text{{\u2003\u2003({number})}}"  # Word ignores \qquad


def adapt_for_html(blocks: list[Node], html_name: str, csv_files: Mapping[str, str]) -> list[Node]:
    """Return the blocks with scrollable tables, each linked to its CSV file in `csv_files`.

    Links into `html_name`, the document's own file, become fragment links.
    """

    def adapt_element(element: Node) -> list[Node] | None:
        _append_equation_number(element)
        match element["t"], element.get("c"):
            case "Link", [_, _, target]:
                target[0] = target[0].removeprefix(html_name)
            case "Table", [[label, *_], caption, *_]:
                if label in csv_files:
                    caption[1][0]["c"] += [
                        {"t": "Space"},
                        make_link(make_inlines("CSV"), quote(csv_files[label])),
                    ]
                # Outside the table, the caption stays in view while a wide table scrolls.
                caption_div, caption[1] = (
                    make_node("Div", make_attributes("", "caption"), caption[1]),
                    [],
                )
                element["c"][0] = make_attributes()
                scrolling = make_node("Div", make_attributes("", "scrolling"), [element])
                return [make_node("Div", make_attributes(label, "table"), [caption_div, scrolling])]
        return None

    return list(pandoc.transform_tree(blocks, adapt_element))


def adapt_for_word(blocks: list[Node], html_name: str) -> list[Node]:
    """Return the blocks with PNG images, fitted table widths and unaligned equations."""

    def adapt_element(element: Node) -> list[Node] | None:
        _append_equation_number(element)
        if element["t"] == "Image":
            element["c"][2][0] = re.sub(r"\.svg$", ".png", element["c"][2][0])
        elif element["t"] == "Table":
            line = _WORD_LINE_WIDTH - (_WORD_MARGINS - 1) * len(element["c"][2])
            _insert_break_points(element, line)
            _set_column_widths(element, line, margins=_WORD_MARGINS - 1)
        elif element["t"] == "Math" and (lines := _ALIGNED.fullmatch(element["c"][1].strip())):
            # LibreOffice prints TeX's alignment characters, so emit separate lines without them.
            tex = lines[1].replace("&", "").split("\\\\\n")
            pairs = (({"t": "LineBreak"}, make_node("Math", element["c"][0], line)) for line in tex)
            return [part for pair in pairs for part in pair][1:]
        return _adapt_link_for_print(element, html_name)

    return list(pandoc.transform_tree(blocks, adapt_element))


def adapt_for_typst(blocks: list[Node], html_name: str) -> list[Node]:
    """Return the blocks with escaped text, numbered equations and the template's table calls."""

    def adapt_element(element: Node) -> list[Node] | None:
        if element["t"] == "Str":
            # Typst would join dots and hyphens, read an = as a heading, and never break a word.
            pieces = re.split(r"(?<=[-.])(?=[-.?])|^(?=[=+/])|(?<=\w{24})(?=\w)", element["c"])
            zero_space = make_node("RawInline", "typst", "#h(0pt);")
            return [part for piece in pieces for part in (zero_space, make_node("Str", piece))][1:]
        if element["t"] == "Span" and (number := dict(element["c"][0][2]).get("number")):
            start = f'#[#set math.equation(numbering: _ => "({number})");'
            return [
                make_node("RawInline", "typst", start),
                element,
                make_node("RawInline", "typst", "]"),
            ]
        if element["t"] == "Div" and element["c"][0][0] == "abstract":
            # It floats, as the title does, so that no table comes between the two.
            return [
                make_node("RawBlock", "typst", "#abstract["),
                element,
                make_node("RawBlock", "typst", "]"),
            ]
        if element["t"] == "Header" and element["c"][1][0] == "references":
            return [make_node("RawBlock", "typst", "#place.flush()"), element]
        if element["t"] != "Table":
            return _adapt_link_for_print(element, html_name)
        rows, width = get_table_rows(element), sum(_measure_columns(element)[1])
        for label_block in (block for cells in rows[1:] for block in cells[0][4]):
            # A label that wraps must not look like the next one.
            hanging = make_node("RawInline", "typst", "#par(hanging-indent: 1.6em)[")
            label_block["c"] = [hanging, *label_block["c"], make_node("RawInline", "typst", "]")]
        size = 9 if width < 110 else 8 if width < 150 else 7.5
        is_breakable = len(rows) * max(width / 150, 1) > _MAX_FLOAT_LINES or not element["c"][1][1]
        start = f"#tabular({size}pt, {str(is_breakable).lower()}, {int(width >= 125)}cm)["
        return [make_node("RawBlock", "typst", start), element, make_node("RawBlock", "typst", "]")]

    return list(pandoc.transform_tree(blocks, adapt_element))


def render_latex_tables(blocks: list[Node]) -> dict[str, str]:
    """Return each table as LaTeX that fits the page under pdfLaTeX, keyed by its label."""

    def replace_symbols(element: Node) -> list[Node] | None:
        """Replace the Unicode symbols that pdfLaTeX lacks by inline mathematics."""
        if element["t"] != "Str":
            return None
        pieces = filter(None, re.split(f"([{''.join(_TEX_SYMBOLS)}])", element["c"]))
        return [
            make_node("RawInline", "latex", f"${_TEX_SYMBOLS[piece]}$")
            if piece in _TEX_SYMBOLS
            else make_node("Str", piece)
            for piece in pieces
        ]

    tables = {
        element["c"][0][0]: element
        for element in pandoc.iterate_elements(blocks)
        if element["t"] == "Table"
    }
    separator, sizes, source = "% next table", [], []
    for table in tables.values():
        available_width = _LATEX_LINE_WIDTH - 6 * len(table["c"][2])
        _insert_break_points(table, available_width / _LATEX_CHARACTER_WIDTHS["scriptsize"])
        sizes.append(_choose_latex_size(table, available_width))
        _set_column_widths(table, available_width / _LATEX_CHARACTER_WIDTHS[sizes[-1]])
        source += [
            *pandoc.transform_tree([table], replace_symbols),
            make_node("RawBlock", "latex", separator),
        ]
    text = pandoc.run_pandoc(
        pandoc.serialize_document(source), "-f", "json", "-t", "latex", "--wrap=none"
    )
    bodies = re.split(f"(?m)^{separator}$", text.decode())
    return {
        label: f"{_LATEX_NOTE}{{\\{size}\\setlength{{\\tabcolsep}}{{3pt}}\n{body.strip()}\n}}\n"
        for label, size, body in zip(tables, sizes, bodies, strict=False)
    }


def _choose_latex_size(table: Node, available_width: float) -> str:
    """Return the largest font size at which the table's longest words fit, or else the smallest."""
    min_width = sum(_measure_columns(table)[0])
    for size, character_width in _LATEX_CHARACTER_WIDTHS.items():
        if min_width * character_width <= available_width:
            return size
    return "tiny"


def _adapt_link_for_print(element: Node, html_name: str) -> list[Node] | None:
    """For print formats, replace a link by its text unless it is internal or to the web."""
    if element["t"] != "Link":
        return None
    _, content, target = element["c"]
    target[0] = target[0].removeprefix(html_name)
    return None if re.match("#|https?:|mailto:", target[0]) else list(content)


def _measure_columns(table: Node) -> tuple[list[int], list[int]]:
    """Return each column's minimum and maximum width in characters.

    The minimum is the longest word. The maximum is the longest body cell, since headers wrap.
    """
    rows = [cells for cells in get_table_rows(table) if len(cells) == len(table["c"][2])]
    columns = [[extract_text(cell) for cell in column] for column in zip(*rows, strict=True)]
    min_widths = [
        max(len(word) for text in texts for word in text.split(" ")) + 1 for texts in columns
    ]
    max_widths = [max(map(len, texts[1:]), default=0) + 1 for texts in columns]
    return min_widths, list(map(max, min_widths, max_widths, strict=True))


def _insert_break_points(table: Node, line_width: float) -> None:
    """In place, allow line breaks before intervals, then inside them, while the table overflows."""
    for unbroken in ("\u00a0(", "\u00a0"):
        if sum(_measure_columns(table)[0]) <= line_width:
            return
        for element in pandoc.iterate_elements(table):
            if element["t"] == "Str":
                element["c"] = element["c"].replace(unbroken, " " + unbroken[1:])


def _set_column_widths(table: Node, line_width: float, margins: int = 0) -> None:
    """In place, set relative column widths if the table is wide or has cell `margins`."""
    min_widths, max_widths = _measure_columns(table)
    header_width = sum(len(extract_text(cell)) for cell in get_table_rows(table)[0])
    if margins or max(sum(max_widths), header_width) > line_width / 2:
        spare_width = max(line_width - sum(min_widths), 0)
        fraction = min(spare_width / max(sum(max_widths) - sum(min_widths), 1), 1)
        widths = [
            margins + low + fraction * (high - low)
            for low, high in zip(min_widths, max_widths, strict=True)
        ]
        for column, width in zip(table["c"][2], widths, strict=True):
            column[1] = make_node("ColWidth", width / sum(widths))
