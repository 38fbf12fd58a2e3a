import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from hibermimo.errors import InputError
from hibermimo.examples.scholarship import tables
from hibermimo.examples.scholarship.claims import check_study
from hibermimo.examples.scholarship.evidence import assign_variable_symbols, compute_indicator_rank
from hibermimo.examples.scholarship.recovery import find_true_coefficients
from hibermimo.examples.scholarship.roles import ModelVariants, find_variants
from hibermimo.files import ASSETS_DIRECTORY
from hibermimo.pipeline.inspection import read_inputs
from hibermimo.pipeline.run import StudyRun
from hibermimo.study.load import load_study

BIDIKMISI = ASSETS_DIRECTORY / "config" / "bidikmisi.yaml"


def load_bundled_study(directory, name):
    shutil.copytree(ASSETS_DIRECTORY / "config", directory / "config")
    run = StudyRun(directory / "config" / name, directory / "results")
    study = run.read_study()
    return study, read_inputs(study)[1]


@pytest.fixture(scope="module")
def published_design(tmp_path_factory):
    return load_bundled_study(tmp_path_factory.mktemp("bidikmisi"), "bidikmisi.yaml")


def test_the_study_has_the_published_shape(published_design):
    study, built = published_design
    model, design = built["hibermimo"]
    assert study.data.simulated
    assert (len(design), len(built["bbmarm"][0].terms)) == (2100, 35)
    assert (
        len(model.layout.hierarchical_terms),
        len(model.group_terms),
        compute_indicator_rank(model, design),
    ) == (27, 9, 4)
    named = assign_variable_symbols(model)
    assert [named[t] for t in ("home[shared]", "scale(rank_5)", "scale(subsidies)")] == [
        "X5",
        "X13",
        "W6",
    ]
    assert find_variants(study) == ModelVariants("hibermimo-hmc", "bbmarm-hidden")


def test_true_coefficients_equal_table_3(published_design):
    study, built = published_design
    truth = find_true_coefficients(study, built["hibermimo"][0])
    truth = truth.set_index(["component", "group", "term"])["truth"]
    assert truth["Mix-1", "Bangkalan", "Intercept"] == 0.943
    assert truth["Mix-1", "Sampang", "scale(city_distance)"] == 0.252
    assert truth["Mix-2", "Pamekasan", "scale(rank_5)"] == 0.879


def test_user_supplied_tables_have_no_true_coefficients(published_design, tmp_path):
    study, built = published_design
    edited = tmp_path / "applicants.csv"
    edited.write_text(study.data.rows.read_text().replace(",yes\n", ",no\n", 1))
    for change in ({"rows": edited}, {"simulated": False}, {"event": "no"}):
        other = study.model_copy(update={"data": study.data.model_copy(update=change)})
        assert find_true_coefficients(other, built["hibermimo"][0]) is None


def test_gamma_applies_to_the_columns_that_the_province_study_encodes(tmp_path):
    study, built = load_bundled_study(tmp_path, "extra/province.yaml")
    model, design = built["hibermimo"]
    simulation = tables.simulate(*tables.BUNDLED["province"])
    assert (len(design), len(model.groups)) == (21_000, 38)
    assert find_true_coefficients(study, model) is not None
    w = design.w[design.find_first_group_rows()]
    residuals = simulation.beta - w @ simulation.gamma.transpose(0, 2, 1)
    assert residuals.std() == pytest.approx(0.25, rel=0.05)


def test_a_plain_regression_finds_the_generators_coefficients():
    simulation = tables.simulate(rows=120_000, districts=2, spread=0.3, seed=5)
    rows = simulation.applicants
    numeric = rows[list(tables.NUMERIC)]
    dummies = pd.get_dummies(rows[list(tables.LEVELS)], drop_first=True)
    x = np.column_stack([dummies, (numeric - numeric.mean()) / numeric.std()])
    is_selected = (rows["condition"] == "Mix-1") & (rows["district"] == "District 2")
    fit = LogisticRegression(C=np.inf, solver="newton-cholesky")
    fit.fit(x[is_selected], rows["accepted"][is_selected] == "yes")
    # The standard errors are about 0.05, and the other district's coefficients 0.4 away.
    assert fit.coef_[0] == pytest.approx(simulation.beta[0, 1, 1:], abs=0.17)
    assert (rows["condition"] == "Mix-1").mean() == pytest.approx(0.714, abs=0.005)


def test_the_seed_fixes_the_tables_and_no_spread_means_equal_districts():
    first, again, other = (tables.simulate(200, 5, 0, seed) for seed in (1, 1, 2))
    assert first.applicants.equals(again.applicants)
    assert not first.applicants.equals(other.applicants)
    assert np.ptp(first.beta, axis=1).max() == 0
    with pytest.raises(ValueError, match="give a spread"):
        tables.simulate(districts=5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  bbmarm:", "  flat:", "a model called 'bbmarm'"),
        ("varying: all", "varying: intercept", "'hibermimo' to have `varying: all`"),
        ("varying: all", "varying: all\n    link: probit", "`link: logit`"),
        ("compare:", "compare:\n  unit: group", "compare.unit: row"),
    ],
)
def test_a_study_that_is_not_the_publications_is_rejected(tmp_path, old, new, message):
    (tmp_path / "study.yaml").write_text(BIDIKMISI.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        check_study(load_study(tmp_path / "study.yaml"))
