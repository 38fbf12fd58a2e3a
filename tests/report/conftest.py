"""A simulated study full of text that must not run, built by papermill and Quarto.

Each worker would build `paper` again, so only test_paper.py uses it.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from documents import ParsedHtml, read_document_text, remove_whitespace, run_notebook_in_process
from matplotlib.figure import Figure
from scipy.special import expit
from studies import run_jobs

from hibermimo.report.assembly import build_paper
from hibermimo.report.notebooks import run_notebook
from hibermimo.results_layout import ResultsLayout
from hibermimo.study.schema import Study

SECRET = "the-value-of-a-variable"
UNSAFE_TEXTS = {
    "title": "<script>alert(1)</script> {{< env PAPER_SECRET >}} $x$ -- a|b ... *c*",
    "author": 'A. `#read("_quarto.yml")`{=typst} @ref',
    "description": "= \\input{x} 100% [l](u) {{< include _quarto.yml >}} & ~ ^ _",
    "meaning": "</td><img src=x> #panic() // \\alpha",
    "column": "$\\bad$ <b>|{x}",
    "group": "{{< env PAPER_SECRET >}}",
}
LEVELS = ["=1+1", "_`$y$`", "<i>&amp;"]
LABELS = ["_$a$", "b|<u>"]
MIXTURE = "Ünï_2--x"
INTRODUCTION = f"""\
# Introduction

Of {{{{ rows }}}} rows, **{{{{ event_share }}}}** are events, and the odds ratio is
{{{{ plain.odds_ratio x }}}} ({{{{ plain.odds_ratio_interval x }}}}). It rose by $\\beta^2$, as
@tbl-ranking shows and others found [@vehtari2017]. Stuck: {{{{ stuck.estimate x }}}}.

## A [link](https://example.org/?q={{{{x}}}}) and `#code`

1. <script>alert(2)</script> {{{{< env PAPER_SECRET >}}}}
   - `#read("_quarto.yml")`{{=typst}} costs $5 or $6, ask @nobody

| a | b |
|---|---|
| {{{{ {MIXTURE}.status }}}} | x\\|y |

{{{{< include _quarto.yml >}}}}

```{{python}}
print("{{{{< env PAPER_SECRET >}}}}")
```

---
filters: [missing.lua]
---

::: {{.callout-note}}
Last words.
:::
"""
SECTION = """\
# The setting {#sec-setting}

A map, @fig-map, and @tbl-sites follow earlier work [@office2020].[^1]
See @tbl-plain-checks, @tbl-fits.

![Where it *was*.](img/a%20map.png){#fig-map width=40% onload="alert(3)"}

| Site | Odds |
|---|--:|
| North | ∞ |

Table: Our sites. {#tbl-sites typst:fill="panic()"}

[^1]: A note of {{ groups }} groups.
"""
BIBLIOGRAPHY = r"""@book{office2020, author = {{Test Office}},
  title = {Maps \input{x} <script>}, year = 2020,
  url = {javascript:alert(4)}}
"""


@dataclass(frozen=True)
class RenderedPaper:
    study: Study
    layout: ResultsLayout
    frame: pd.DataFrame
    elements: list  # of paper.html
    texts: dict[str, str]  # by format, such as `pdf` or `supplement html`
    unsafe_texts: dict[str, str]
    levels: list[str]
    labels: list[str]
    secret: str = SECRET
    mixture: str = MIXTURE

    def count_phrase(self, kind, phrase):
        """Return how often `phrase` occurs in the format `kind`, ignoring whitespace."""
        return self.texts[kind].count(remove_whitespace(phrase))

    def get_text_between(self, kind, start, end):
        return (
            self.texts[kind]
            .partition(remove_whitespace(start))[2]
            .partition(remove_whitespace(end))[0]
        )


def _simulate_rows():
    rng = np.random.default_rng(1)
    group, level, x = np.arange(600) % 30, rng.integers(3, size=600), rng.normal(size=600)
    kind, other = (group % 3 == 0).astype(int), rng.normal(size=600)
    eta = np.array([1.5, -1])[kind] * x + 0.8 * (level == 1) + rng.normal(0, 0.7, 30)[group]
    columns = {
        "y": np.where(np.arange(600) < 3, np.nan, rng.binomial(1, expit(eta))),
        "x": x,
        UNSAFE_TEXTS["column"]: other,
        "job": np.array(LEVELS)[level],
        "kind": np.array(LABELS)[kind],
        UNSAFE_TEXTS["group"]: group,
    }
    return pd.DataFrame(columns).astype({"y": "Int64"})


def _write_study(directory: Path, frame):
    frame.to_csv(directory / "rows.csv", index=False)
    (directory / "introduction.md").write_text(INTRODUCTION, encoding="utf-8")
    (directory / "setting.md").write_text(SECTION, encoding="utf-8")
    (directory / "references.bib").write_text(BIBLIOGRAPHY, encoding="utf-8")
    (directory / "img").mkdir()
    Figure((2, 1), facecolor="teal").savefig(directory / "img" / "a map.png")
    formula = f"x + job + `{UNSAFE_TEXTS['column']}`"
    keys = {
        "title": UNSAFE_TEXTS["title"],
        "authors": [UNSAFE_TEXTS["author"]],
        "data": {
            "rows": "rows.csv",
            "outcome": "y",
            "group": UNSAFE_TEXTS["group"],
            "missing": "drop",
            "simulated": True,
            "description": UNSAFE_TEXTS["description"],
            "categorical": {"job": LEVELS[0]},
            "glossary": {"job": UNSAFE_TEXTS["meaning"]},
        },
        "models": {
            "plain": {"predictors": formula, "varying": "intercept", "method": "ml"},
            MIXTURE: {
                "predictors": formula,
                "components": 2,
                "membership": {"per": "row", "known": "kind"},
                "link": "probit",
                "sampler": {"chains": 2},
            },
            # Paths this short leave a random walk, which no retry is long enough for.
            "stuck": {
                "predictors": "x",
                "method": "hmc",
                "sampler": {
                    "chains": 2,
                    "warmup": 100,
                    "draws": 100,
                    "integration_time": 1e-4,
                    "adapt_delta": 0.9999,
                },
            },
        },
        "compare": {"folds": 2, "baselines": "random_forest", "labels": "given"},
        "text": {
            "introduction": "introduction.md",
            "sections": "setting.md",
            "bibliography": "references.bib",
        },
    }
    (directory / "study.yaml").write_text(yaml.safe_dump(keys, sort_keys=False), encoding="utf-8")
    return directory / "study.yaml"


@pytest.fixture(scope="session")
def paper(tmp_path_factory):
    directory, frame = tmp_path_factory.mktemp("paper"), _simulate_rows()
    study_file, layout = _write_study(directory, frame), ResultsLayout(directory / "résultats {1}")
    study = run_jobs(study_file, layout.root).study
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PAPER_SECRET", SECRET)
        # A kernel takes seconds to start, so only the article and one model get one.
        for section in ("article", "model-plain"):
            run_notebook(section, study, layout, False, layout.get_section_directory(section))
        for section in ("overview", f"model-{MIXTURE}", "model-stuck"):
            run_notebook_in_process(section, study, layout)
        build_paper(study, study_file, layout, False, layout, cores=1)
    texts = {
        "supplement " * (path.stem != "paper") + path.suffix[1:]: remove_whitespace(
            read_document_text(path)
        )
        for path in layout.papers
    }
    elements = ParsedHtml(layout.papers[0].read_text(encoding="utf-8")).elements
    return RenderedPaper(study, layout, frame, elements, texts, UNSAFE_TEXTS, LEVELS, LABELS)
