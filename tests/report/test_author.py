"""Mistakes in the author's text and wording are refused before any fit."""

import shutil

import pytest
import yaml
from matplotlib.figure import Figure
from simulation import simulate_mixture_table

from hibermimo.errors import InputError
from hibermimo.report import checking
from hibermimo.report.outputs import read_notebook
from hibermimo.study.load import load_study


def check_author_text(study):
    checking.check_author_text(study, study.data.rows.parent)


@pytest.fixture
def make_study(tmp_path):
    """A function that returns a study whose discussion has `text` on line 4."""
    simulate_mixture_table(120, 6).to_csv(tmp_path / "rows.csv", index=False)
    mixture = {"components": 2, "membership": {"per": "row", "known": "kind"}, "link": "probit"}
    keys = {
        "title": "Simulated",
        "data": {"rows": "rows.csv", "outcome": "y", "group": "g"},
        "models": {
            "one": {"predictors": "x + job", "varying": "intercept"},
            "two": {"predictors": "x", **mixture},
        },
    }
    (tmp_path / "references.bib").write_text("@misc{office2020, title = {A title}}")
    Figure((1, 1)).savefig(tmp_path / "a.png")
    shutil.copy(tmp_path / "a.png", tmp_path.parent)
    (tmp_path / "link.png").symlink_to(tmp_path.parent / "a.png")
    (tmp_path / "rows.png").write_text("no image")

    def write_study(text, **overrides):
        text_keys = {"discussion": "discussion.md", "bibliography": "references.bib"} | overrides
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(keys | {"text": text_keys}))
        (tmp_path / "discussion.md").write_text(f"First line.\n\nSecond,\nthen {text}\n")
        return load_study(tmp_path / "study.yaml")

    return write_study


@pytest.mark.parametrize(
    ("invalid", "valid", "message"),
    [
        ("{{ row }}", "{{ rows }}", "Did you mean 'rows'"),
        ("{{ onne.waic }}", "{{one.waic}}", "'onne' is not a model"),
        ("{{ one.bic }}", "`{{ one.bic }}`", "'bic' is not a number of model 'one'"),
        ("{{ one.elpd_kfold }}", "{{ one.elpd_loo }}", "'elpd_kfold' is not a number"),
        ("{{ one.estimate }}", "{{ one.estimate x }}", "needs a parameter"),
        ("{{ one.lower job[c] }}", "{{ one.lower job[b] }}", r"Did you mean 'job\[b\]'"),
        ("{{ two.sd x }}", "{{ two.sd beta[first,x] }}", "not a parameter of model 'two'"),
        ("{{ two.odds_ratio beta[first,x] }}", "{{ one.odds_ratio x }}", "has no odds ratio"),
        ("{{ one.odds_ratio sigma[1,Intercept] }}", "{{ one.sd sigma[1,Intercept] }}", "has no"),
        ("![a](rows.csv)", "![a](a.png)", "is not a PNG or JPEG file within"),
        ("![a](../a.png)", "![a](./a.png)", "is not a PNG or JPEG file within"),
        ("![a](link.png)", "![a](a.png)", "is not a PNG or JPEG file within"),
        ("![a](rows.png)", "![a](a.png)", "is not a PNG or JPEG file within"),
        ("[@office2021]", "[@office2020; @vehtari2017]", "Did you mean 'office2020'"),
        ("{{ one.effect job[a] }}", "{{ two.effect x in first }}", "whose effect can be quoted"),
        ("{{ two.icc }}", "{{ one.icc }}", "has no icc"),
        ("{{ question.gap }}", "{{ table models estimate term=x }}", "'gap' is not a question"),
        ("{{ table ../x y }}", "{{ two.share first }}", "write a table's cell"),
        ("[a](rows.csv)", "[a](https://example.org)", "a link must start with"),
        (r"$\input{x}$", r"$\frac{\beta}{2}$", r"\\input cannot be used"),
        ("$x {{< env HOME >}}$", "{{< env HOME >}}", "cannot be used in mathematics"),
        ('$\\text{" #x "}$', r"$\text{x}$", "cannot be used in mathematics"),
    ],
)
def test_a_mistake_is_rejected_with_its_line(make_study, invalid, valid, message):
    check_author_text(make_study(valid))
    with pytest.raises(InputError, match=f"discussion.md, line 4: .*{message}"):
        check_author_text(make_study(invalid))


def test_the_tables_are_read_only_for_a_parameter(make_study, tmp_path):
    study = make_study("{{ rows }} and {{ one.waic }}")
    (tmp_path / "rows.csv").unlink()
    check_author_text(study)
    with pytest.raises(InputError, match=r"rows\.csv"):
        check_author_text(make_study("{{ one.estimate x }}"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"labels": {"jobs": "work"}}, "uses no such column. Did you mean 'job'"),
        ({"labels": {"job": {"levels": {"c": "other"}}}}, "'c' is not a level"),
        ({"labels": {"job": {"unit": "km"}}}, "for a numeric predictor"),
        ({"labels": {"x": {"levels": {"1": "one"}}}}, "a number has no levels"),
        ({"models": {"three": "third"}}, "'three' is not a model"),
        ({"focus": {"model": "two", "predictor": "job"}}, "'job' is not a predictor"),
        ({"sections": "discussion.md"}, "starts with its heading"),
        ({"bibliography": "rows.csv"}, "BibTeX"),
    ],
)
def test_no_key_of_text_is_ignored(make_study, keys, message):
    with pytest.raises(InputError, match=message):
        check_author_text(make_study("words", **keys))


def test_a_notebook_with_code_needs_a_parameters_cell(tmp_path):
    path, text = tmp_path / "section.py", "# %% [markdown]\n# # A section\n"
    for cell in ("", '\n# %% tags=["parameters"]\nresults = "old"\n'):
        path.write_text(text + cell)
        assert len(read_notebook(path).cells) == 1 + bool(cell)
    path.write_text(text + '\n# %%\nresults = "old"\n')
    with pytest.raises(InputError, match="no cell is tagged `parameters`"):
        read_notebook(path)
