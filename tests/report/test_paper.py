"""The rendered article and supplement, in every format. The data are simulated."""

import json
import re
import shutil
import zipfile
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from documents import extract_tree_text

import hibermimo
from hibermimo.errors import InputError
from hibermimo.report.assembly import assemble_paper
from hibermimo.report.notebooks import run_notebook
from hibermimo.report.section import ReportSection
from hibermimo.results_layout import ResultsLayout

all_formats = pytest.mark.parametrize("kind", ["html", "pdf", "docx"])


def read_svg_texts(path):
    return [e.text for e in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


@all_formats
def test_users_text_appears_as_it_was_written(paper, kind):
    texts = [text for role, text in paper.unsafe_texts.items() if role != "group"]
    for text in (*texts, *paper.levels, *paper.labels, paper.mixture):
        assert paper.count_phrase(kind, text), text
    assert not paper.count_phrase(kind, paper.secret)
    assert not paper.count_phrase(
        kind, "post-finalize"
    )  # a line of the file that was to be included


def test_figures_contain_users_text(paper):
    words = read_svg_texts(paper.layout.figures / f"{paper.mixture}-curves.svg")
    assert {*paper.levels, *paper.labels, paper.unsafe_texts["column"]} <= set(words)


def test_latex_and_csv_tables_contain_users_text(paper):
    latex = (paper.layout.tables / "sample.tex").read_text(encoding="utf-8")
    assert r"\#panic() // \textbackslash alpha" in latex
    assert r"\$y\$" in latex
    files = list(paper.layout.tables.glob("*.tex"))
    assert {"sample", "models", "ranking", "stuck-coda"} <= {file.stem for file in files}
    for file in files:
        # pdfLaTeX knows Latin letters and quotation marks, and no other sign.
        assert max(re.sub("[“”’]", "", file.read_text(encoding="utf-8"))) <= "\xff", file
    assert ",'=1+1," in (paper.layout.tables / "sample.csv").read_text(encoding="utf-8")


def test_word_has_real_tables_equations_and_images(paper):
    with zipfile.ZipFile(paper.layout.root / "paper.docx") as archive:
        document = archive.read("word/document.xml").decode()
        images = [name for name in archive.namelist() if name.startswith("word/media/")]
    tags = [tag for tag, _ in paper.elements]
    assert document.count("<w:tbl>") == tags.count("table") >= 5
    assert "<m:oMathPara>" in document
    assert len(images) == tags.count("img") == 4 and all(name.endswith(".png") for name in images)


def test_every_figure_comes_in_three_formats(paper):
    files = list(paper.layout.figures.glob("*.svg"))
    assert {file.stem for file in files} == {
        *("effects", "probabilities", "calibration", "roc", "stuck-chains"),
        *(f"plain-{name}" for name in ("groups", "curves", "checks")),
        *(f"{paper.mixture}-{name}" for name in ("chains", "curves", "checks")),
    }
    for svg in files:
        assert read_svg_texts(svg), svg
        assert svg.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert svg.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_the_html_loads_no_external_resource(paper):
    assert not {"script", "link", "iframe", "object", "embed", "u", "b"}.intersection(
        tag for tag, _ in paper.elements
    )
    sources = [attributes["src"] for _, attributes in paper.elements if "src" in attributes]
    assert len(sources) == 4 and all(source.startswith("data:image/") for source in sources)
    assert not any(attrs.get("href", "").startswith("javascript") for _, attrs in paper.elements)
    assert not any("onload" in attributes for _, attributes in paper.elements)
    assert not re.search(r"url\(|@import", paper.layout.papers[0].read_text(encoding="utf-8"))


def test_every_reference_has_a_target(paper):
    targets = {f"#{attributes['id']}" for _, attributes in paper.elements if "id" in attributes}
    links = {attributes["href"] for tag, attributes in paper.elements if tag == "a"}
    supplement = (paper.layout.root / "supplement.html").read_text(encoding="utf-8")
    assert {"tables/models.csv", "tables/plain-checks.csv"} <= links
    assert any(link.startswith("supplement.html#") for link in links) and links & targets
    for address in (link for link in links - targets if not link.startswith("https://")):
        file, _, label = unquote(address).partition("#")
        assert (paper.layout.root / file).is_file() and (not label or f'id="{label}"' in supplement)
    for kind in ("html", "supplement html"):
        assert not re.search(r"@(tbl|fig|sec|eq)-|\{#|@[a-z]+\d{4}", paper.texts[kind])


@pytest.mark.parametrize("kind", ["html", "pdf"])
def test_a_failed_fit_is_named_and_is_neither_ranked_nor_interpreted(paper, kind):
    record = json.loads((paper.layout.get_model_directory("stuck") / "fit.json").read_bytes())
    assert record["status"] == "failed"
    assert paper.count_phrase(kind, "The stuck model could not be fitted reliably")
    assert "stuck" not in pd.read_csv(paper.layout.tables / "models.csv")["model"].tolist()
    assert paper.count_phrase(kind, "fit failed")
    start = "Failed checks" + "•" * (kind == "pdf") + "Model stuck. The fit failed"
    assert paper.count_phrase(f"supplement {kind}", start)
    assert paper.count_phrase(f"supplement {kind}", record["reasons"][0])
    stems = {file.stem for file in paper.layout.root.glob("*/stuck-*")}
    assert stems == {"stuck-coda", "stuck-chains"}


@all_formats
def test_simulated_data_are_labelled_as_simulated(paper, kind):
    assert paper.count_phrase(kind, f"{paper.unsafe_texts['title']} (simulated data)")
    assert "simulated" in paper.get_text_between(kind, "Abstract", "Introduction")
    assert paper.count_phrase(kind, "Simulated data.") == 6  # the computed tables and figures


@all_formats
def test_the_prose_contains_the_computed_numbers(paper, kind):
    y = paper.frame["y"].dropna()
    assert paper.count_phrase(
        kind, f"Of 597 simulated observations in 30 groups, {y.sum()} ({y.mean():.1%})"
    )
    assert paper.count_phrase(kind, "These remain of 600, after we dropped 3 with a missing value")
    best, second, _ = pd.read_csv(paper.layout.comparison).to_dict("records")
    assert (best["model"], second["verdict"]) == (paper.mixture, "worse")
    assert paper.count_phrase(
        kind,
        f"The {paper.mixture} model predicted best. The plain model fell clearly behind, by "
        f"{-second['elpd_diff']:.1f} in elpd, standard error {second['se_diff']:.1f}.",
    )
    metrics = pd.read_csv(paper.layout.tables / "classification.csv", index_col=[0, 1])["estimate"]
    accuracy, majority = (metrics[name, "accuracy"] for name in (paper.mixture, "(majority)"))
    assert paper.count_phrase(
        kind, f"classified {accuracy:.1%} of the outcomes rightly, against {majority:.1%}"
    )


def test_odds_ratios_are_given_under_the_logit_link_alone(paper):
    slopes = pd.read_csv(paper.layout.tables / "models.csv").query("term == 'x'")
    assert slopes["quantity"].tolist() == ["odds ratio", "coefficient", "coefficient"]
    for _, row in slopes[1:].iterrows():
        cell = "{estimate:.2f} ({lower:.2f}, {upper:.2f})†".format(**row).replace("-", "−")
        assert paper.count_phrase("pdf", cell)


@all_formats
def test_the_authors_section_has_images_tables_notes_and_citations(paper, kind):
    for phrase in (
        "5 The setting A map, Figure 4, and Table 4 follow earlier work (Test Office 2020).",
        "See tables/plain-checks.csv, Table S1.",
        "Figure 4. Where it was.",
        "Table 4. Our sites.",
        "A note of 30 groups.",
        "Test Office. 2020. Maps",
    ):
        assert paper.count_phrase(kind, phrase), phrase


@all_formats
def test_the_authors_text_quotes_numbers_and_runs_nothing(paper, kind):
    estimates = pd.read_csv(
        paper.layout.get_model_directory("plain") / "estimates.csv", index_col="term"
    )
    odds = np.exp(estimates.loc["x", ["estimate", "lower", "upper"]].astype(float))
    share = paper.frame["y"].mean()
    for phrase in (
        f"1 Introduction Of 597 rows, {share:.1%} are events",
        "the odds ratio is {:.2f} ({:.2f} to {:.2f}).".format(*odds),
        "as Table 2 shows and others found (Vehtari et al. 2017).",
        "Stuck: [not reported: the fit is failed].",
        "1.1 A link and #code",
        "<script>alert(2)</script> {{< env PAPER_SECRET >}}",
        '#read("_quarto.yml"){=typst} costs $5 or $6, ask @nobody',
        "ok x|y {{< include _quarto.yml >}}",
        'print("{{< env PAPER_SECRET >}}")',
        "filters: [missing.lua]",
        "::: {.callout-note} Last words. :::",
    ):
        assert paper.count_phrase(kind, phrase), phrase


def test_a_section_does_not_depend_on_its_title_directory_or_time(paper, tmp_path):
    retitled = paper.study.model_copy(update={"title": "Another"})
    run_notebook("model-plain", retitled, paper.layout, False, tmp_path)
    first = paper.layout.get_section_directory("model-plain")
    files = [file.relative_to(first) for file in first.rglob("*.*")]
    assert len(files) == len(list(tmp_path.rglob("*.*"))) > 10
    for file in files:
        assert (tmp_path / file).read_bytes() == (first / file).read_bytes(), file
        assert paper.layout.root.parent.name.encode() not in (first / file).read_bytes()


def test_a_quick_run_is_labelled_and_other_jobs_tables_are_not_copied(paper, tmp_path):
    study_file = paper.layout.root.parent / "study.yaml"
    quick = assemble_paper(
        paper.study, study_file, paper.layout, True, ResultsLayout(tmp_path), tmp_path
    )
    assert quick.article.title.endswith("(simulated data, quick run)")
    assert "This is a quick run" in extract_tree_text(quick.article.blocks[:1])
    assert not paper.count_phrase("html", "quick run")
    assert [file.name for file in tmp_path.glob("tables/classification.*")] == [
        "classification.tex"
    ]


@pytest.mark.parametrize(
    ("name", "first_section"),
    [("sample", "article"), ("inputs", "provenance"), ("extra", "overview")],
)
def test_a_duplicate_table_name_is_rejected(paper, tmp_path, name, first_section):
    layout = ResultsLayout(shutil.copytree(paper.layout.root, tmp_path / "results"))
    overview = ReportSection(layout.get_section_directory("overview"))
    overview.table("extra", pd.DataFrame({"count": [1]}), "First.")
    overview.appendix.table(name, pd.DataFrame({"count": [2]}), "Second.")
    overview.save()
    message = f"table name '{name}' is used in section '{first_section}' and again in .*'overview'"
    study_file, staged = paper.layout.root.parent / "study.yaml", ResultsLayout(tmp_path / "staged")
    with pytest.raises(InputError, match=message):
        assemble_paper(paper.study, study_file, layout, False, staged, tmp_path)


def test_the_supplements_effects_equal_predictions_with_the_labels_given(paper):
    rows = paper.frame.dropna()
    low, high = np.quantile(rows.x, [0.25, 0.75], method="inverted_cdf")
    fit = hibermimo.load(paper.layout.get_model_directory(paper.mixture))
    after, before = (fit.predict(rows.assign(x=x)).probability.mean() for x in (high, low))
    values = [f"{value:.2f}".rstrip("0").replace("-", "−") for value in (high, low)]
    assert paper.count_phrase(
        "supplement pdf", "x: {} vs {} {:.1f}".format(*values, 100 * (after - before))
    )


def test_each_engine_has_its_methods_headers_and_convergence_text(paper):
    record = json.loads((paper.layout.get_model_directory(paper.mixture) / "fit.json").read_bytes())
    assert paper.count_phrase("html", "paths of a fixed length (Duane et al. 1987) and maximum")
    for phrase in (
        f"NUTS ran {record['chains']} chains of",
        f"the largest R-hat is {record['max_rhat']:.3f}",
        "HMC ran 2 chains of",
        "ML reached a log-likelihood of",
        "Parameter Component Estimate SD 95% CrI",
        "Parameter Estimate SE 95% CI",
    ):
        assert paper.count_phrase("supplement html", phrase), phrase
    assert not paper.count_phrase("supplement html", "Monte Carlo EM")
