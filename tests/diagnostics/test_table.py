import io

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose, assert_array_equal

from hibermimo.diagnostics import table as tables
from hibermimo.diagnostics.table import (
    build_diagnostics_table,
    compute_convergence,
    summarise_diagnostics,
)

pytestmark = pytest.mark.filterwarnings("error")


def get_values(table, statistic):
    rows = table[table["statistic"] == statistic]
    return rows["value"].to_numpy().reshape(rows["parameter"].nunique(), -1).T.squeeze()


def test_convergence_equals_arviz_defaults(rng):
    draws = rng.standard_t(3, size=(4, 200, 6)) * [[[1]], [[1]], [[1]], [[2]]]
    draws[..., 3:] = draws[..., 3:].round()  # ties
    axes = {"chain_axis": 0, "draw_axis": 1}
    expected = [
        array_stats.rhat(draws, method="rank", **axes),
        array_stats.ess(draws, method="bulk", **axes),
        array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes),
    ]
    assert_allclose(compute_convergence(draws).T, expected, rtol=1e-12, equal_nan=False)


def test_convergence_is_missing_only_for_constant_or_non_finite_parameters(rng):
    draws = rng.normal(size=(2, 100, 4)) * [0, 1e-20, 1, 1] + [0.1, 0, 0, 0]
    draws[0, 5, 2] = np.inf
    assert_array_equal(compute_convergence(draws).isna().sum(axis=1), [3, 0, 3, 0])


def test_split_rhat_detects_a_single_chain_drift(rng):
    draws = rng.normal(size=(1, 400, 2)) + np.linspace(0, 3, 400)[:, None] * [0, 1]
    steady, drifting = compute_convergence(draws)["rhat"]
    assert steady < 1.01 < 1.2 < drifting


def test_long_table_labels_each_value_correctly(reference):
    table = build_diagnostics_table(reference.draws, reference.names)
    assert list(table) == ["parameter", "chain", "statistic", "value"]
    assert table["chain"].dtype == "Int64"
    assert list(table["parameter"].unique()) == [*reference.names, ""]
    assert not table.duplicated(["parameter", "chain", "statistic"]).any()
    assert set(table["chain"].dropna()) == set(range(1, len(reference.draws) + 1))

    raftery = "raftery" if reference.draws.shape[1] == 5000 else "raftery_r01"
    gelman = reference.results["gelman"]["value"]["psrf"]
    multivariate = reference.results["mpsrf_with_paper_factor"]["noconst"]["sqrt_form"]
    across = {
        name: reference.get_pooled("posterior", name) for name in tables.CONVERGENCE_STATISTICS
    } | {
        "gelman_rubin": reference.get_column(gelman, "point"),
        "gelman_rubin_upper": reference.get_column(gelman, "upper"),
        "effective_size": reference.get_pooled("effectiveSize"),
        "gelman_rubin_multivariate": multivariate,
    }
    within = {
        "geweke_z": reference.get_per_chain("geweke"),
        "heidel_start": reference.get_per_chain("heidel", "start"),
        "heidel_halfwidth": reference.get_per_chain("heidel", "halfwidth"),
        "raftery_r": 0.005 if raftery == "raftery" else 0.01,
        "raftery_burn_in": reference.get_per_chain(raftery, "M"),
        "raftery_total": reference.get_per_chain(raftery, "N"),
        "raftery_dependence": reference.get_per_chain(raftery, "I"),
        "hpd_lower": reference.get_per_chain("hpd95", "lower"),
        "hpd_upper": reference.get_per_chain("hpd95", "upper"),
        "autocorrelation_1": reference.get_per_chain("autocorr", "Lag 1"),
    }
    assert set(table.loc[table["chain"].isna(), "statistic"]) == set(across)
    assert set(table.loc[table["chain"].notna(), "statistic"]) == {*within, "heidel_p"}
    for statistic, expected in (across | within).items():
        assert_allclose(get_values(table, statistic), expected, rtol=1e-8, err_msg=statistic)


def test_summary_shows_the_worst_chain(reference):
    table = build_diagnostics_table(reference.draws, reference.names)
    summary = summarise_diagnostics(table)
    assert list(summary.index) == reference.names
    assert list(summary)[6:] == [
        "geweke_z", "heidel_p", "heidel_passed", "raftery_r", "raftery_dependence",
    ]  # fmt: skip
    z_scores = reference.get_per_chain("geweke")
    assert_allclose(summary["geweke_z"], np.choose(np.abs(z_scores).argmax(axis=0), z_scores))
    assert_allclose(summary["ess_tail"], reference.get_pooled("posterior", "ess_tail"))
    assert_allclose(
        summary["heidel_p"].iloc[0], reference.get_per_chain("heidel", "pvalue")[:, 0].min()
    )
    assert_array_equal(summary["heidel_p"], get_values(table, "heidel_p").min(axis=0))
    assert_array_equal(
        summary["raftery_dependence"], get_values(table, "raftery_dependence").max(0)
    )
    passed = reference.get_per_chain("heidel", "stest").sum(axis=0)
    assert summary["heidel_passed"].iloc[:-1].tolist() == passed[:-1].tolist()
    assert summary.loc["constant", "heidel_passed"] is pd.NA

    from_file = pd.read_csv(io.StringIO(table.to_csv(index=False)))
    pd.testing.assert_frame_equal(summarise_diagnostics(from_file), summary)


@pytest.mark.parametrize("chains", [1, 2])
@pytest.mark.parametrize("length", [1, 2, 3, 7, 8, 10, 12, 40])
def test_short_and_single_chains(chains, length, rng):
    draws = rng.normal(size=(chains, length, 2))
    present = summarise_diagnostics(build_diagnostics_table(draws, ["a", "b"])).notna().all()
    assert present["rhat"] == present["ess_bulk"] == (length >= 8)
    assert present["gelman_rubin"] == (chains > 1 and length > 1)
    assert present["effective_size"] == (length >= 3)
    assert present["heidel_p"] == (length >= 10)
    assert present["geweke_z"] == (length >= 12)
    assert not present["raftery_dependence"]


def test_known_convergence_is_reused(rng):
    known = pd.DataFrame({"rhat": [7.0, 8.0], "ess_bulk": 1.0, "ess_tail": 2.0}, index=["b", "a"])
    table = build_diagnostics_table(rng.normal(size=(2, 50, 2)), ["b", "a"], known)
    assert_array_equal(get_values(table, "rhat"), [7, 8])


def test_multivariate_row_is_left_out_for_many_parameters(rng, monkeypatch):
    monkeypatch.setattr(tables, "MAX_MULTIVARIATE_PARAMETERS", 1)
    table = build_diagnostics_table(rng.normal(size=(2, 50, 2)), ["a", "b"])
    assert set(table["parameter"]) == {"a", "b"}


@pytest.mark.parametrize("names", [["a"], ["a", "a"]])
def test_names_must_match_the_parameters(names, rng):
    with pytest.raises(ValueError, match="one distinct name"):
        build_diagnostics_table(rng.normal(size=(2, 50, 2)), names)
