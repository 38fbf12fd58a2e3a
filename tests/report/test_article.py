"""The article's sentences and tables agree with the fits. The data are simulated."""

import re
import shutil
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import yaml
from documents import DraftSection, extract_tree_text, render_plain_text, run_notebook_in_process
from pypdf import PdfReader
from scipy.special import expit
from simulation import simulate_mixture_table
from studies import run_jobs

import hibermimo
from hibermimo.comparison.enumeration import MAX_COMPONENTS_NOTE
from hibermimo.fitting.record import read_record
from hibermimo.fitting.warnings import FitWarning, WarningCode
from hibermimo.paper import Article, ModelPages
from hibermimo.report.article.abstract import MAX_WORDS, write_abstract
from hibermimo.report.article.comparison import write_comparison
from hibermimo.report.article.estimates import write_estimates
from hibermimo.report.article.methods import write_methods
from hibermimo.report.article.profiles import describe_profile_method, write_profiles
from hibermimo.report.article.questions import write_questions
from hibermimo.report.article.sample import write_sample
from hibermimo.report.assembly import assemble_paper
from hibermimo.report.placeholders import make_placeholder_filler
from hibermimo.report.quarto import render_with_quarto
from hibermimo.report.summary.study import StudySummary
from hibermimo.results_layout import ResultsLayout
from hibermimo.spreadsheets import write_csv
from hibermimo.study.schema import Study
from hibermimo.study.text import AuthorText

FORMULA = "t_wk + arm_cd + inc_eur"
LATENT = {"components": 2, "membership": {"per": "group"}, "method": "ml"}
STUDY = {
    "title": "A simulated trial",
    "data": {"rows": "rows.csv", "outcome": "y", "group": "pid", "categorical": {"arm_cd": "P"}},
    "models": {
        "flat": {"predictors": f"{FORMULA} + I(t_wk**2)", "method": "ml"},
        "mixed": {"predictors": FORMULA, "varying": "intercept", "method": "ml"},
        "again": {"predictors": FORMULA, "varying": "intercept", "method": "mcem"},
        "two": {"predictors": FORMULA, **LATENT},
        "blur": {"predictors": "arm_cd + inc_eur", **LATENT, "membership": {"per": "row"}},
    },
    "profiles": {"two": ["sex"]},
    "questions": {
        "by-sex": {"model": "mixed", "predictor": "arm_cd", "by": "sex"},
        "course": {"model": "two", "at": {"t_wk": [0, 2, 4, 7], "arm_cd": ["P", "T"]}},
        "weekly": {"model": "mixed", "predictor": "t_wk", "step": 1, "at": {"arm_cd": "T"}},
        "unknowable": {"model": "blur", "by": "component"},
    },
}
WORDING = {
    "nouns": {
        "row": "visit",
        "group": ["person", "people"],
        "event": "ended in pain",
        "outcome": "pain",
    },
    "labels": {
        "arm_cd": {"label": "treatment", "levels": {"P": "placebo", "T": "the drug"}},
        "t_wk": {"label": "time", "unit": "weeks"},
        "inc_eur": {"label": "income", "unit": "euros"},
    },
    "models": {
        "two": "two-class",
        "mixed": "random-intercept",
        "flat": "pooled",
        "blur": "per-visit",
    },
}


@dataclass(frozen=True)
class Trial:
    frame: pd.DataFrame
    study: Study
    layout: ResultsLayout


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("trial"), np.random.default_rng(1)
    person, week = np.divmod(np.arange(1600), 8)
    arm, kind, income = person % 2, person % 5 < 2, rng.normal(30_000, 9000, 200).round()[person]
    eta = 1 - 1.2 * arm + np.where(kind, -0.9, 0.2) * week + (income - 30_000) / 20_000
    frame = pd.DataFrame(
        {"pid": person, "t_wk": week, "inc_eur": income, "y": rng.binomial(1, expit(eta))}
    )
    frame = frame.assign(
        arm_cd=np.array(["P", "T"])[arm], sex=np.array(["f", "m"])[person // 2 % 2]
    )
    frame.to_csv(directory / "rows.csv", index=False)
    (directory / "study.yaml").write_text(yaml.safe_dump(STUDY, sort_keys=False))
    plan = run_jobs(directory / "study.yaml", directory / "out")
    return Trial(frame, plan.study, ResultsLayout(directory / "out"))


@pytest.fixture(scope="module")
def summaries():
    """The summaries that tests have loaded, by their layout and wording."""
    return {}


@pytest.fixture
def write_section(trial, summaries, tmp_path):
    """A function that returns the section which `builders` write under these keys of `text`."""

    def call_builders(*builders, layout=trial.layout, **text):
        study = trial.study.model_copy(update={"text": AuthorText(**WORDING | text)})
        summary = summaries.setdefault((layout, repr(study.text)), StudySummary(study, layout))
        section = DraftSection(tmp_path)
        for build in builders:
            build(section, summary)
        return section

    return call_builders


@pytest.fixture
def copied_layout(trial, tmp_path):
    """A copy of the trial's results, which a test may modify."""
    ignore = shutil.ignore_patterns("sections")
    return ResultsLayout(shutil.copytree(trial.layout.root, tmp_path / "results", ignore=ignore))


@pytest.fixture(scope="module")
def assembled(trial, tmp_path_factory):
    """The trial's paper under the default wording, before rendering."""
    for section in ("article", "overview", *(f"model-{name}" for name in trial.study.models)):
        run_notebook_in_process(section, trial.study, trial.layout)
    staged, study_file = (
        ResultsLayout(tmp_path_factory.mktemp("staged")),
        trial.layout.root.parent / "study.yaml",
    )
    return assemble_paper(trial.study, study_file, trial.layout, False, staged, staged.root)


def test_a_study_without_text_has_a_complete_article(trial, assembled):
    text = extract_tree_text(assembled.article.blocks)
    assert re.search("Abstract We ask .* 1 Data .* 2 Methods .* 3 Results .* 4 Limitations", text)
    assert len(text.partition("1 Data")[0].split()) <= MAX_WORDS + 1
    assert f"Of 1,600 observations from 200 groups, {trial.frame.y.sum()} (" in text
    assert "cannot tell the classes of the blur model apart" in text
    assert "The blur model could not answer the question “unknowable”" in text
    assert not re.search(r"@\w|\{|\bnan\b|arm_cd\[", text.partition("3 Results")[2])


def test_the_article_has_at_most_six_pages(assembled, tmp_path):
    render_with_quarto(assembled.article, assembled.images, [tmp_path / "paper.pdf"])
    assert 3 <= len(PdfReader(tmp_path / "paper.pdf").pages) <= 6


def test_the_supplement_describes_each_fit(trial, assembled):
    text = extract_tree_text(assembled.supplement.blocks)
    records = {
        name: read_record(trial.layout.get_model_directory(name)) for name in trial.study.models
    }
    assert f"Model blur. The fit is unidentified: {records['blur'].reasons[0]}" in text
    assert (
        f"ML reached a log-likelihood of {records['two'].log_likelihood:,.3f} with 9 free" in text
    )
    assert f"It took {records['again'].iterations} iterations, the last with a Monte Carlo" in text
    assert (
        "Their expected sizes are {:.1f} and {:.1f} groups".format(
            *records["two"].class_sizes.values()
        )
        in text
    )
    assert "AIC and BIC are both lowest for two." in text
    assert not re.search(r"@\w|\bnan\b|NUTS|Sampled fits", text)


def test_a_models_pages_read_no_other_model(trial, copied_layout, tmp_path):
    copied_layout.comparison.unlink()
    for name in trial.study.models.keys() - {"flat"}:
        shutil.rmtree(copied_layout.get_model_directory(name))
        shutil.rmtree(copied_layout.get_encoded_directory(name))
    pages = ModelPages("flat", dict(trial.study), copied_layout.root, tmp_path / "pages")
    for write in (pages.equations, pages.convergence, pages.estimates, pages.coda):
        write()
    assert "Estimates of flat." in render_plain_text(pages.markdown)


def test_labels_replace_every_column_and_model_name(write_section):
    builders = (write_sample, write_comparison, write_estimates, write_questions)
    section = write_section(*builders, write_abstract)
    text = render_plain_text(*section.blocks, *section.findings, *section.problems)
    assert not re.search(r"t_wk|arm_cd|inc_eur|pid|(?<!-)\b(flat|mixed|blur|again)\b|I\(", text)
    assert "Of 1,600 visits from 200 people" in text and "ended in pain" in text
    assert "Time squared" in text


def test_an_effects_sentence_equals_the_predicted_difference(write_section, trial):
    frame, layout = trial.frame, trial.layout
    text = render_plain_text(
        *write_section(write_estimates, focus={"model": "mixed", "predictor": "arm_cd"}).blocks
    )
    fit = hibermimo.load(layout.get_model_directory("mixed"))

    def predict_difference(**values):
        ((name, (before, after)),) = values.items()
        low, high = (
            fit.predict(frame.assign(**{name: v})).probability.mean() for v in (before, after)
        )
        return 100 * (high - low)

    row = fit.effects.set_index("predictor").loc["arm_cd"]
    assert (
        f"The probability of pain was {-predict_difference(arm_cd=('P', 'T')):.1f} "
        "percentage points lower "
        f"(95% interval {-row.upper:.1f} to {-row.lower:.1f}) "
        "when treatment was the drug rather than placebo."
    ) in text
    size, high, low = re.search(
        r"That probability was (\S+) points higher \([^)]*\) "
        r"when income was ([\d,]+) euros rather than ([\d,]+) euros",
        text,
    ).groups()
    assert (
        size
        == f"{predict_difference(inc_eur=[float(v.replace(',', '')) for v in (low, high)]):.1f}"
    )


@pytest.mark.parametrize(("per", "step"), [(None, 10_000), (2500, 2500)])
def test_odds_ratios_are_for_a_round_or_given_step(write_section, trial, tmp_path, per, step):
    labels = WORDING["labels"] | {"inc_eur": {"label": "income", "unit": "euros", "per": per}}
    table = next(
        b for b in write_section(write_estimates, labels=labels).blocks if b.startswith("|")
    )
    cells = []
    for name in ("flat", "mixed", "two"):
        rows = pd.read_csv(trial.layout.get_model_directory(name) / "estimates.csv").query(
            "term == 'inc_eur'"
        )
        odds = np.exp(step * rows[rows["group"].isna()][["estimate", "lower", "upper"]])
        cells += ["{:.2f} ({:.2f}, {:.2f})".format(*row) for row in odds.to_numpy()]
    assert len(cells) == 4
    assert f"Income, per {step:,} euros {' '.join(cells)}" in render_plain_text(table)
    assert "Pooled Random-intercept Two-class: class 1 Two-class: class 2" in render_plain_text(
        table
    )
    exported = (
        pd.read_csv(tmp_path / "tables" / "models.csv").set_index(["model", "term"]).sort_index()
    )
    # Time cannot change while its square stays.
    assert exported.loc[("flat", "t_wk"), "quantity"] == "coefficient"
    assert exported.loc[("mixed", "t_wk"), "quantity"] == "odds ratio"


def test_the_classes_are_described_by_their_largest_difference(write_section, trial):
    text, fit = (
        render_plain_text(*write_section(write_estimates).blocks),
        hibermimo.load(trial.layout.get_model_directory("two")),
    )
    shares = fit.estimates.query("parameter == 'weight'").estimate
    assert "Of the people, {:.0%} were in class 1 and {:.0%} in class 2.".format(*shares) in text
    first, second = fit.effects.query("predictor == 't_wk' and component != ''").estimate
    assert second < -30 and first > 0
    assert re.search(
        rf"differed most on time: for \d weeks rather than 1 week, the probability changed by "
        rf"{second:.1f} points for class 2, against \+{first:.1f} for class 1",
        text,
    )
    assert "follows each class along time" in text


def test_a_model_fitted_by_two_methods_has_one_ranking_row(write_section, trial):
    section = write_section(write_comparison)
    text, bic = (
        render_plain_text(*section.blocks),
        pd.read_csv(trial.layout.comparison).set_index("model").bic,
    )
    assert (
        f"fell clearly behind, the nearest by {bic['mixed'] - bic['two']:.1f} points of BIC" in text
    )
    assert "The two-class model had the lowest BIC." in text
    assert (
        "by Monte Carlo EM in place of maximum likelihood moved its estimates by at most 0." in text
    )
    assert section.blocks[-1].count("\n|") == 1 + 4


def test_one_equation_has_every_models_parts(write_section):
    equation, symbols = write_section(write_methods).blocks[2:4]
    assert r"\sum_k \beta_{kc} \, x_{kij} + u_{jc}" in equation  # no one model has both c and u
    assert r"\Pr(z_{ij} = c) &= \pi_c" in equation
    assert "In a mixture of people, all the visits of one share it." in render_plain_text(symbols)


def test_a_profile_has_its_table(write_section, trial):
    text = render_plain_text(*write_section(write_profiles).blocks)
    rows = pd.read_csv(trial.layout.get_profile_path("two")).query("level == 'm'")
    ends = 100 * rows[["estimate", "lower", "upper"]].to_numpy()
    cells = " ".join("{:.1f} ({:.1f}, {:.1f})".format(*row) for row in ends)
    assert f"sex: m, % {cells} {rows.p_value.iloc[0]:.3f}" in text
    assert "by regressing each variable on the posterior probabilities of membership" in text
    assert "BCH" not in text and "sampling design" not in text


@pytest.mark.parametrize(
    ("method", "adjusted_for", "ending"),
    [
        ("bch", None, "by the BCH method [@bolck2004]."),
        ("two_step", "patterns", "membership, with terms for the number of observed outcomes."),
        ("two_step", "patterns and predictors", "outcomes and the predictors of membership."),
    ],
)
def test_a_profiles_sentence_names_its_method(method, adjusted_for, ending):
    rows = pd.DataFrame({"method": [method], "adjusted_for": [adjusted_for]})
    assert describe_profile_method(rows).endswith(ending)


def test_the_dropped_rows_are_compared_with_the_kept(tmp_path):
    frame = simulate_mixture_table(400, 10)
    is_dropped = (frame["job"] == "b") & (np.arange(400) % 2 == 0)
    frame.assign(x=frame["x"].mask(is_dropped)).to_csv(tmp_path / "rows.csv", index=False)
    data = {"rows": "rows.csv", "outcome": "y", "missing": "drop"}
    keys = {"data": data, "models": {"m": {"predictors": "x + job", "method": "ml"}}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(keys))
    run_jobs(tmp_path / "study.yaml", tmp_path / "out")
    article = Article(tmp_path / "study.yaml", tmp_path / "out", tmp_path / "pages")
    article.data()
    assert (
        f"Of the {is_dropped.sum()} observations that were dropped and have an outcome, "
        f"{frame.y[is_dropped].mean():.1%} had the event, "
        f"against {frame.y[~is_dropped].mean():.1%} of those "
        "kept. Among the predictors, the dropped observations differed most in job: it was b for "
        f"100.0%, against {(frame.job[~is_dropped] == 'b').mean():.1%}."
    ) in render_plain_text(*article.blocks)


def test_the_limitations_say_when_more_classes_might_fit_better(write_section, copied_layout):
    write_csv(
        copied_layout.comparison,
        pd.read_csv(copied_layout.comparison).assign(note=MAX_COMPONENTS_NOTE),
    )
    limitations = write_section(write_abstract, layout=copied_layout).problems
    assert "more might fit better still" in render_plain_text(*limitations)
    assert "more might fit" not in render_plain_text(*write_section(write_abstract).problems)


def test_the_limitations_state_warnings_in_the_studys_nouns(write_section, copied_layout):
    warnings = [
        FitWarning(code=WarningCode.SECOND_LIKELIHOOD_MAXIMUM, severity="caution", value=0.5),
        FitWarning(code=WarningCode.FLAT_LIKELIHOOD, severity="caution", parameter="beta[1,t_wk]"),
    ]
    record = read_record(copied_layout.get_model_directory("two")).model_copy(
        update={"warnings": warnings}
    )
    (copied_layout.get_model_directory("two") / "fit.json").write_text(record.model_dump_json())
    nouns = WORDING["nouns"] | {"component": "course"}
    assert (
        "In the two-class model, another maximum is only 0.50 lower in log-likelihood, "
        "so other courses fit about as well (@sec-two-model)."
    ) in render_plain_text(
        *write_section(write_abstract, layout=copied_layout, nouns=nouns).problems
    )


def test_each_question_has_its_sentence_and_figure(write_section, trial, tmp_path):
    section = write_section(write_questions)
    text, layout = render_plain_text(*section.blocks), trial.layout
    women, men = pd.read_csv(layout.get_question_path("by-sex")).itertuples()
    assert (
        "the probability of pain when treatment was the drug rather than placebo was "
        f"{-women.estimate:.1f} percentage points lower (95% interval {-women.upper:.1f} to "
        f"{-women.lower:.1f}) where sex was f and {-men.estimate:.1f} points lower"
    ) in text
    lowest = pd.read_csv(layout.get_question_path("course")).sort_values("estimate").iloc[0]
    assert (
        f"ranged from {lowest.estimate:.1%} ({lowest.lower:.1%} to {lowest.upper:.1%}) with time "
        f"set to {lowest.t_wk:g} weeks and with treatment set to the drug, to "
    ) in text
    assert (
        "with treatment set to the drug, the probability of pain when time was 1 week higher"
        in text
    )
    assert list(section.figures) == ["question-by-sex", "question-course"]
    # An answer of one row has its figure in the supplement.
    assert [file.stem for file in tmp_path.glob("figures/*.png")] == ["question-weekly"]


def test_an_unidentified_focus_gives_effects_and_no_classes(write_section):
    section = write_section(write_estimates, write_abstract, focus={"model": "blur"})
    text = render_plain_text(*section.blocks[:2], *section.findings)
    assert "percentage points lower when treatment was the drug" in text
    assert "were in class" not in text


def test_a_failed_check_of_the_focus_is_the_abstracts_caveat(write_section):
    section = write_section(write_abstract, focus={"model": "flat"})
    assert "the pooled model did not reproduce how much the people differ" in render_plain_text(
        section.findings[-1]
    )


def test_placeholders_are_filled_from_the_answers(trial, write_section, tmp_path):
    write_section(write_sample)
    study, layout = trial.study, trial.layout
    fill, two = (
        make_placeholder_filler(study, layout, ResultsLayout(tmp_path)),
        hibermimo.load(layout.get_model_directory("two")),
    )
    row = two.effects.query("predictor == 'arm_cd' and component == '2'").iloc[0]
    assert fill("two.effect_size arm_cd[T] in 2") == f"{-row.estimate:.1f}"
    assert fill("two.effect_interval arm_cd[T] in 2") == f"−{-row.lower:.1f} to −{-row.upper:.1f}"
    level = two.curves.query("scope == 'overall' and level == 'P' and component == ''")
    assert fill("two.probability arm_cd[P]") == f"{level.estimate.item():.0%}"
    assert fill("two.share 2") == f"{two.estimates.estimate['weight[2]']:.0%}"
    assert (
        fill("mixed.icc")
        == f"{hibermimo.load(layout.get_model_directory('mixed')).icc.estimate.item():.0%}"
    )
    slope = two.estimates.loc["beta[1,arm_cd[T]]"]
    assert fill("two.odds_ratio beta[1,arm_cd[T]]") == f"{np.exp(slope.estimate):.2f}"
    assert fill("two.sd beta[1,arm_cd[T]]") == f"{slope.sd:.2f}"
    assert fill("best_model") == "two"
    men = pd.read_csv(layout.get_question_path("by-sex")).iloc[1]
    assert fill("question.by-sex.size sex=m") == f"{-men.estimate:.1f}"
    assert fill("table sample event_share% variable=all") == f"{trial.frame.y.mean():.0%}"
    assert fill("blur.share 1") == "[not reported: the fit is unidentified]"
    with pytest.raises(hibermimo.InputError, match="2 rows of question-by-sex"):
        fill("question.by-sex")
