"""A fit in a notebook: ArviZ, the ids' types, and the sampler's progress."""

import sys

import arviz as az
import matplotlib
import numpy as np
import pandas as pd
import pytest
from grouped import build_group_mixture_keys, simulate_grouped_table
from scipy import stats
from simulation import build_test_model

import hibermimo
from hibermimo.prediction.scores import compute_pointwise_scores
from hibermimo.study.schema import CompareSpec

matplotlib.use("agg")
KEYS = {"outcome": "y", "group": "g", "predictors": "x"}


@pytest.fixture(scope="module")
def rows():
    return simulate_grouped_table(40).assign(g=lambda frame: frame.g.str[1:].astype(int) * 5)


def test_arviz_scores_plots_and_scales_the_prior(rows, tmp_path):
    fit = hibermimo.fit(rows, varying="intercept", sampler={"chains": 2}, **KEYS)
    tree = fit.to_arviz()
    # ArviZ rounds the tail's length down. At this efficiency it is the paper's, as in hibermimo.
    draws = fit.result.draws.draw_count
    arviz_loo = az.loo(tree, pointwise=True, reff=9 * draws / (np.ceil(3 * draws**0.5) + 0.5) ** 2)
    # Only hibermimo scores an influential row with its group's intercept integrated out.
    design = build_test_model(rows, varying="intercept", **KEYS)[1]
    scores = compute_pointwise_scores(fit.model, fit.result.draws.sample, design, CompareSpec())
    is_regular = (arviz_loo.pareto_k.to_numpy() < 0.5) & (scores["p_waic"] < 0.2).to_numpy()
    assert is_regular.mean() > 0.5
    np.testing.assert_allclose(
        arviz_loo.elpd_i[is_regular], scores["elpd_loo"][is_regular], atol=1e-6, equal_nan=False
    )
    assert hibermimo.compare(fit).elpd_loo[0] == pytest.approx(scores["elpd_loo"].sum())
    assert len(az.psense_summary(tree, var_names=["beta", "sigma"])) == 3
    az.plot_ppc_pava(tree)
    az.plot_ppc_tstat(tree, t_stat="mean")
    mean = tree["posterior_predictive"].y.mean(["chain", "draw"])
    np.testing.assert_allclose(
        mean, fit.predict(rows).probability, atol=5 * 0.5 / 2000**0.5, equal_nan=False
    )

    fit.save(tmp_path)
    loaded = hibermimo.load(tmp_path)
    from_loaded, thinned = loaded.to_arviz(rows, draws=50), fit.to_arviz(draws=50)
    assert thinned["log_likelihood"].y.shape == (2, 50, len(rows))
    for name in ("log_likelihood", "posterior_predictive", "observed_data"):
        np.testing.assert_allclose(from_loaded[name].y, thinned[name].y, equal_nan=False)
    for frame, message in ((None, "frame="), (rows[1:], "rows that were fitted")):
        with pytest.raises(hibermimo.InputError, match=message):
            loaded.to_arviz(frame)


def test_the_log_prior_is_the_stated_one(rows):
    priors = {"intercept": "normal(0, 2)", "coefficient": "normal(0, 0.5)"}
    frame = rows.assign(x=np.resize([-1, 1], len(rows)))[: len(rows) // 2 * 2]
    fit = hibermimo.fit(frame, priors=priors, sampler={"chains": 2}, **KEYS)
    scale = fit.model.x_scaling.scale
    expected = stats.norm.logpdf(fit.draws * scale, 0, [2, 0.5]).sum(axis=2)
    assert np.ptp(fit.to_arviz()["log_prior"].population.to_numpy() - expected) < 1e-9


def test_whole_groups_are_arvizs_units_with_membership_per_group(rows, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    fit = hibermimo.fit(
        rows, **build_group_mixture_keys(varying="none"), sampler={"chains": 2}, **KEYS
    )
    assert "Sampling" in capsys.readouterr().err
    loo = az.loo(fit.to_arviz())
    assert loo.n_data_points == 40
    assert loo.elpd == pytest.approx(hibermimo.compare(fit).elpd_loo[0], abs=0.05)


def test_ids_keep_their_type(rows, tmp_path):
    fit = hibermimo.fit(rows, **build_group_mixture_keys(), method="ml", **KEYS)
    fit.save(tmp_path)
    ids = pd.DataFrame({"group": rows.g.unique()})
    for each_fit in (fit, hibermimo.load(tmp_path)):
        for table in (
            each_fit.membership,
            each_fit.classify(),
            each_fit.classify(rows),
            each_fit.group_checks,
            each_fit.answers()["group_checks"],
        ):
            assert table.group.dtype == rows.g.dtype and len(table.merge(ids)) == len(table)
        assert len(each_fit.estimates.query("group == 35")) == 2
        assert 35 in each_fit.accuracy.group.tolist()
    padded = hibermimo.fit(rows.assign(g=rows.g.map("{:04}".format)), method="ml", **KEYS)
    assert "0035" in padded.group_checks.group.tolist()
    with pytest.raises(hibermimo.InputError, match="no posterior"):
        fit.to_arviz()
