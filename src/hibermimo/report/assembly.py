"""Assemble the sections and the author's text into the article and its supplement."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from hibermimo.errors import InputError
from hibermimo.files import write_text
from hibermimo.report import formats, pandoc
from hibermimo.report.author import AuthorPageReader
from hibermimo.report.notebooks import render_author_notebook
from hibermimo.report.numbering import (
    CrossReference,
    load_bibliography,
    number_elements,
    resolve_references,
)
from hibermimo.report.pandoc import Node, make_attributes, make_node
from hibermimo.report.placeholders import make_placeholder_filler
from hibermimo.report.quarto import Document, render_with_quarto
from hibermimo.report.section import MODEL_SECTION, ReportPart, SavedSection, make_anchor
from hibermimo.report.summary.ranking import read_comparison
from hibermimo.report.text import Markup, format_model_name
from hibermimo.results_layout import ResultsLayout
from hibermimo.study.schema import Study

_STATUSES_WORST_FIRST = ("failed", "unidentified", "ok")
_MAX_OTHER_ESTIMATE_LINES = 40  # of a table of estimates that is not the focal model's


@dataclass(frozen=True)
class AssembledPaper:
    """The two documents as Pandoc trees, with their numbers and references resolved."""

    article: Document
    supplement: Document
    images: dict[str, Path]  # by the name under which a document includes each


def build_paper(
    study: Study,
    study_file: Path,
    layout: ResultsLayout,
    quick: bool,
    staged: ResultsLayout,
    cores: int,
) -> None:
    """Read the sections under `layout`; write the papers, tables/ and figures/ under `staged`."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(cores) as pool:
        paper = assemble_paper(study, study_file, layout, quick, staged, Path(scratch))

        def render_document(stem: str, document: Document) -> None:
            render_with_quarto(
                document, paper.images, [path for path in staged.papers if path.stem == stem]
            )

        list(pool.map(render_document, ("paper", "supplement"), (paper.article, paper.supplement)))


def assemble_paper(
    study: Study,
    study_file: Path,
    layout: ResultsLayout,
    quick: bool,
    staged: ResultsLayout,
    scratch: Path,
) -> AssembledPaper:
    """Return the documents to render, and write tables/ and figures/ under `staged`.

    The images of an author's notebooks are written to `scratch`, which must outlive the rendering.
    """
    sections = _collect_sections(study, layout, staged)
    provenance = _write_provenance(layout, staged)
    _check_unique_names(sections, provenance)
    files, stems = dict(provenance.files), dict(provenance.stems)
    for section in sections.values():
        files, stems = files | section.files, stems | section.stems

    entries = load_bibliography(study.text.bibliography)
    parameters = {"results": str(layout.root.resolve()), "study_file": str(study_file.resolve())}
    author = AuthorPageReader(
        study_file.parent,
        make_placeholder_filler(study, layout, staged),
        entries if study.text.bibliography else None,
        notebooks=study.text.notebooks,
        run_notebook=lambda path, images: render_author_notebook(path, parameters, scratch, images),
    )
    author_pages = {role: author.read_blocks(role, path) for role, path in study.text.pages.items()}
    article = _assemble_article(study, quick, sections, author_pages)
    article, article_targets = number_elements(article, "", "paper.html")
    supplement = _parse_blocks(*_assemble_supplement(study, layout, sections), *provenance.blocks)
    supplement, supplement_targets = number_elements(supplement, "S", "supplement.html")
    # A table or figure that neither document prints is referred to by its file.
    targets = {label: CrossReference(file, file) for label, file in files.items()}
    targets |= supplement_targets | article_targets

    tables = [b for s in sections.values() for b in (*s.body, *s.appendix) if b.startswith("|")]
    for label, latex in formats.render_latex_tables(
        _parse_blocks(*tables, *provenance.blocks)
    ).items():
        write_text(staged.tables / f"{stems[label]}.tex", latex)
    images = author.images | {
        f"{label}{suffix}": (staged.root / file).with_suffix(suffix)
        for label, file in files.items()
        for suffix in (".svg", ".png")
        if label.startswith("fig-")
    }
    title = _format_title(study, quick)
    article_document, supplement_document = (
        Document(heading, study.authors, resolve_references(blocks, targets, entries), files)
        for heading, blocks in ((title, article), (f"Supplement to: {title}", supplement))
    )
    return AssembledPaper(article_document, supplement_document, images)


def _collect_sections(
    study: Study, layout: ResultsLayout, staged: ResultsLayout
) -> dict[str, SavedSection]:
    """Return each section by name, and copy its tables and figures to `staged`."""
    names = ["article", "overview", *(MODEL_SECTION + name for name in study.models)]
    if study.reproduction:
        names.append("reproduction")
    for name in names:
        for file in layout.get_section_directory(name).glob("*/*"):
            (staged.root / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, staged.root / file.parent.name / file.name)
    return {
        name: SavedSection.model_validate_json(
            (layout.get_section_directory(name) / "section.json").read_bytes()
        )
        for name in names
    }


def _check_unique_names(sections: Mapping[str, SavedSection], provenance: ReportPart) -> None:
    """Raise InputError if two tables, or two figures, have one name and so one file and label."""
    section_by_label = dict.fromkeys(provenance.stems, "provenance")
    for name, section in sections.items():
        for label, stem in section.stems.items():
            for block in (*section.body, *section.appendix):
                if not block.endswith(f"#{label}}}"):
                    continue
                if label in section_by_label:
                    kind = "table" if label.startswith("tbl-") else "figure"
                    raise InputError(
                        f"the {kind} name {stem!r} is used in section {section_by_label[label]!r} "
                        f"and again in section {name!r}. Rename one {kind}, or the model or "
                        "question that it is named after."
                    )
                section_by_label[label] = name


def _parse_blocks(*blocks: str) -> list[Node]:
    """Parse blocks of this package's Markdown into Pandoc's tree."""
    return list(
        pandoc.transform_tree(
            pandoc.parse_document("\n\n".join(blocks))["blocks"], formats.span_heading_rows
        )
    )


def _format_title(study: Study, quick: bool) -> str:
    """Return the title, which states if the data are simulated or the run was quick."""
    needs_notice = study.data.simulated and "simulated" not in study.title.casefold()
    notices = ", ".join(["simulated data"] * needs_notice + ["quick run"] * quick)
    return f"{study.title} ({notices})" if notices else study.title


def _assemble_article(
    study: Study,
    quick: bool,
    sections: Mapping[str, SavedSection],
    author_pages: Mapping[str, list[Node]],
) -> list[Node]:
    """Return the article's blocks in order, with the author's pages around the computed ones."""
    computed = [sections[name] for name in ("reproduction", "article") if name in sections]
    # A reproduction's findings are the abstract, if it has any.
    findings = next(filter(None, (section.findings for section in computed)), [])
    if "abstract" in author_pages:
        abstract = author_pages["abstract"][1:]
    else:
        abstract = _parse_blocks(" ".join(findings))
    if study.data.simulated and "simulated" not in pandoc.extract_text(abstract).casefold():
        abstract += _parse_blocks("The data are simulated.")
    if quick:
        abstract += _parse_blocks(
            "**This is a quick run**, made to try the workflow: it has no optional "
            "cross-validation, and fewer replicates of any simulation."
        )
    limitations = " ".join(line for section in computed for line in section.problems)
    level = "##" if "discussion" in author_pages else "#"
    return [
        make_node("Div", make_attributes("abstract"), _parse_blocks("**Abstract**") + abstract),
        *author_pages.get("introduction", []),
        *_parse_blocks(*(block for section in computed for block in section.body)),
        *(b for role, blocks in author_pages.items() if role.startswith("section") for b in blocks),
        *author_pages.get("discussion", []),
        *_parse_blocks(f"{level} Limitations {{#sec-limitations}}", limitations),
    ]


def _assemble_supplement(
    study: Study, layout: ResultsLayout, sections: Mapping[str, SavedSection]
) -> list[str]:
    """Return Markdown blocks: the failed checks, the overview, the appendices and each model."""
    statuses = read_comparison(layout).set_index("model")["status"]
    worst_first = sorted(study.models, key=lambda name: _STATUSES_WORST_FIRST.index(statuses[name]))
    part = ReportPart(layout.root)
    part.heading("Failed checks", 1, "failed-checks")
    problems = [
        Markup(f"Model {format_model_name(name)}. {' '.join(lines)}")
        for name in worst_first
        if (lines := sections[MODEL_SECTION + name].problems)
    ]
    part.add_bullet_list(
        [*problems, *map(Markup, sections["overview"].problems)] or ["No check failed."]
    )
    part.blocks += [*sections["overview"].body, *sections["article"].appendix]
    if study.reproduction:
        part.blocks += sections["reproduction"].appendix
    part.heading("The fits", 1, "fits")
    focal_name = sections["article"].focus
    for name in sorted(study.models, key=lambda name: name != focal_name):
        section = sections[MODEL_SECTION + name]
        is_in_full = name == focal_name or statuses[name] == "failed"
        heading, *blocks = [*section.body, *section.appendix]
        part.blocks += [
            f"#{heading}",
            *(b for b in blocks if b[0] != "#" and (is_in_full or _is_always_printed(b, name))),
        ]
    return part.blocks


def _is_always_printed(block: str, model_name: str) -> bool:
    """Return whether `block` is text or a short table of estimates, which every model gets."""
    if block.startswith("|"):
        is_estimates = block.endswith(f"{{#tbl-{make_anchor(f'{model_name}-estimates')}}}")
        return is_estimates and block.count("\n") <= _MAX_OTHER_ESTIMATE_LINES
    return not block.startswith("![")


def _write_provenance(layout: ResultsLayout, staged: ResultsLayout) -> ReportPart:
    """Return the section on provenance.json, and export its table under `staged`."""
    record = json.loads(layout.provenance.read_bytes())
    files = {"study": record["study"], **record["data"], **record["text"]}
    inputs = [(role, file["file"], file["sha256"]) for role, file in files.items()]
    inputs += [("code", name, digest) for name, digest in record["code"].items()]
    table = pd.DataFrame(inputs, columns=["Role", "File", "SHA-256"])
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    part = ReportPart(staged.root)
    part.heading("Provenance", 1, "provenance")
    part.say(
        "The command `hibermimo run` makes this paper from the study file {file} and the "
        "files in {table}, with the seed {seed:d}. The software was {versions}.",
        file=record["study"]["file"],
        table=part.ref("tbl", "inputs"),
        seed=record["seed"],
        versions=versions,
    )
    part.table(
        "inputs",
        table.assign(**{"SHA-256": table["SHA-256"].str[:16]}),
        "The inputs, and the start of each one's digest. provenance.json has them in full.",
        csv=table,
    )
    return part
