import re
import shutil

import numpy as np
import pandas as pd
import pytest
from documents import render_plain_text
from scipy.special import expit
from scipy.stats import norm

from hibermimo.errors import InputError
from hibermimo.examples.karras import claims, published, summaries
from hibermimo.examples.karras.batches import run_replicates
from hibermimo.examples.karras.tables import build_karras_tables, simulate_visits
from hibermimo.examples.verdicts import NEEDS_REAL_DATA, NOT_REPRODUCED, REPRODUCED
from hibermimo.files import ASSETS_DIRECTORY
from hibermimo.pipeline.inspection import check_text, read_inputs
from hibermimo.pipeline.run import StudyRun
from hibermimo.results_layout import ResultsLayout
from hibermimo.spreadsheets import write_csv

PARAMETERS = list(published.PARAMETERS)


@pytest.fixture(scope="module")
def replicates():
    return pd.concat(run_replicates(design, range(1, 5), seed=1) for design in summaries.DESIGNS)


def load_bundled_study(directory, name):
    shutil.copytree(ASSETS_DIRECTORY / "config", directory / "config")
    run = StudyRun(directory / "config" / f"{name}.yaml", directory / "results")
    return run.read_study()


def compute_log_likelihood(visits, values, covariates=("x1", "x2")):
    """Return the published model's log-likelihood, summed over a fine grid of intercepts."""
    z = np.linspace(-8, 8, 1601)
    total = 0
    for c, weight in enumerate([values[4], 1 - values[4]]):
        eta = values[c] * visits[covariates[c]].to_numpy()[:, None] + values[2 + c] * z
        by_row = expit((2 * visits["y"].to_numpy()[:, None] - 1) * eta)
        total += weight * by_row.reshape(-1, 10, len(z)).prod(axis=1) @ norm.pdf(z) * 0.01
    return np.log(total).sum()


@pytest.mark.parametrize("covariates", [("x1", "x2"), ("x1", "x1")])
def test_the_generator_follows_the_published_model(covariates):
    visits = simulate_visits(np.random.default_rng(3), covariates[1] == "x1", subjects=500)
    truth = compute_log_likelihood(visits, published.TRUTH, covariates)
    for other in [(0.7, 1.3, 2, 10, 0.6), (1.3, 0.3, 2, 10, 0.6), (1.3, 1.3, 2, 10, 0.9)]:
        assert compute_log_likelihood(visits, other, covariates) < truth


def test_the_reported_maximum_is_one_of_the_published_likelihood(replicates):
    best = summaries.select_estimates(replicates, "reseeded", "maximum").iloc[0]
    visits, values = build_karras_tables()["visits.csv"], best[PARAMETERS].to_numpy(float)
    assert compute_log_likelihood(visits, values) == pytest.approx(best["log_likelihood"], abs=1e-4)
    for step in [*np.eye(5), *-np.eye(5)]:
        assert compute_log_likelihood(visits, values * (1 + 0.03 * step)) < best["log_likelihood"]


def test_em_moves_from_the_published_start_towards_the_maximum(replicates):
    for design in summaries.DESIGNS:
        em, best, path = (
            summaries.select_estimates(replicates, design, name)
            for name in ("mcem", "maximum", "path")
        )
        assert path.loc[1, "iteration"].tolist() == list(range(51))
        assert path.loc[1, PARAMETERS].iloc[0].tolist() == pytest.approx(published.START)
        assert path.loc[1, PARAMETERS].iloc[-1].equals(em.loc[1, PARAMETERS].astype(float))
        assert (best["log_likelihood"] - em["log_likelihood"]).between(0, 5).all()
        assert em["beta_1"].nunique() == 4
        assert best["beta_1"].nunique() == (1 if design == "reseeded" else 4)


def test_a_replicate_does_not_depend_on_its_batch(replicates):
    single = run_replicates("separate", range(3, 4), seed=1)
    from_batch = replicates[(replicates["design"] == "separate") & (replicates["replicate"] == 3)]
    assert single.equals(from_batch.reset_index(drop=True))
    assert not single.equals(run_replicates("separate", range(3, 4), seed=2))


def build_replicate_rows(em, maximum, on_boundary):
    """Return replicates with these values of all five parameters, in every design."""
    parts = [
        pd.DataFrame(values, columns=PARAMETERS).assign(
            design=design,
            replicate=range(1, len(values) + 1),
            estimator=estimator,
            iteration=np.nan,
            log_likelihood=0.0,
            on_boundary=on_boundary,
            converged=1,
        )
        for design in summaries.DESIGNS
        for estimator, values in (("mcem", em), ("maximum", maximum))
    ]
    return pd.concat(parts)


def test_maxima_on_the_boundary_are_counted_separately():
    truth = np.array(published.TRUTH)
    rows = build_replicate_rows(
        truth + np.array([[1], [2], [3]]), truth + np.array([[0], [40], [6]]), [0, 1, 0]
    )
    tables = claims.build_tables(rows)
    last = tables["mse"].groupby(["design", "against"]).last().loc["common"]
    assert last.loc["maximum", ["used", "sigma_2"]].tolist() == [2, (1 + 9) / 2]
    assert last.loc["truth", ["used", "sigma_2"]].tolist() == pytest.approx([3, (1 + 4 + 9) / 3])
    assert tables["maxima"]["on_boundary"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("centre", "expected"),
    [(published.RUNNING_MEANS[1000], REPRODUCED), (published.TRUTH, NOT_REPRODUCED)],
)
def test_a_verdict_is_computed_from_the_replicates(centre, expected):
    values = np.array(centre) + np.array([[-0.01], [0.01]])
    table = claims.build_tables(build_replicate_rows(values, values, 0))["claims"]
    assert table.loc[table["claim"] == "The mean of π1", "verdict"].tolist() == [
        expected,
        expected,
        NEEDS_REAL_DATA,
    ]
    # An error below the published one is no failure.
    assert set(table.loc[table["claim"] == "That of π1", "verdict"]) == {REPRODUCED}


def test_table_2_implies_a_small_spread():
    # By hand: the means of beta_1 in the ten hundreds of experiments.
    hundreds = [1.2993, 1.2973, 1.2980, 1.2982, 1.2997, 1.2979, 1.3005, 1.2971, 1.2958, 1.2982]
    assert summaries.compute_implied_sds()["beta_1"] == pytest.approx(10 * np.std(hundreds, ddof=1))


def test_the_section_prints_the_claims_and_figures(replicates, run_notebook, tmp_path):
    study, layout = load_bundled_study(tmp_path, "karras"), ResultsLayout(tmp_path / "results")
    assert list(read_inputs(study)[1]) == list(study.models)
    for name, table in claims.build_tables(replicates).items():
        write_csv(layout.tables / f"{name}.csv", table)
    section = run_notebook(study, layout)
    weight = summaries.select_estimates(replicates, "separate", "mcem")["pi_1"]
    text = render_plain_text(section.markdown)
    assert f"first weight was {weight.mean():.2f}, for a true 0.6 and a published 0.47" in text
    assert re.search(
        rf"Standard deviation between them Published 0.014 .*? {weight.std():.3f} One cov", text
    )
    assert {file.stem for file in section.directory.glob("figures/*")} == {
        "em_convergence",
        "running_mse",
    }
    real = study.model_copy(update={"data": study.data.model_copy(update={"simulated": False})})
    with pytest.raises(InputError, match="simulation study"):
        claims.check_study(real)


def test_the_aggression_study_has_both_methods_and_random_slopes(tmp_path):
    study = load_bundled_study(tmp_path, "aggression")
    built = read_inputs(study)[1]
    model, design = built["mcem-4"]
    assert (len(design), len(model.groups), len(model.terms)) == (7584, 316, 5)
    assert len(built["blame-slope"][0].random_terms[0].columns) == 2
    assert not study.data.simulated


@pytest.mark.parametrize(
    "file", sorted((ASSETS_DIRECTORY / "config").rglob("*.yaml")), ids=lambda f: f.stem
)
def test_every_bundled_studys_text_can_be_built(tmp_path, file):
    study = load_bundled_study(
        tmp_path, file.relative_to(ASSETS_DIRECTORY / "config").with_suffix("")
    )
    assert study.text.introduction and study.text.discussion
    check_text(study, tmp_path / "config")
