"""Relabelling, the convergence checks, and the retries."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulation import build_test_model, simulate_mixture_table

from hibermimo.engines.ml.search import Maximum
from hibermimo.engines.results import EmSummary
from hibermimo.engines.stan import sampler
from hibermimo.fitting import chain_assessment
from hibermimo.fitting.convergence import (
    ChainConvergence,
    SamplerDiagnostics,
    check_em_convergence,
    check_search,
    count_agreeing_chains,
)
from hibermimo.fitting.fit import fit_model
from hibermimo.fitting.record import derive_status
from hibermimo.fitting.relabel import relabel_components
from hibermimo.fitting.warnings import WarningCode
from hibermimo.model.parameters import from_standardised
from hibermimo.study.models import Sampler


def build_convergence(rhat=1.0, ess_bulk=1000, ess_tail=1000, divergence_count=0, subject="b"):
    """Return the diagnostics of 4,000 transitions, in which only `subject` may be deficient."""
    columns = {"rhat": [1.0, rhat], "ess_bulk": [2000, ess_bulk], "ess_tail": [2000, ess_tail]}
    table = pd.DataFrame(columns, pd.Index(["a", subject], dtype=object))
    return ChainConvergence(table, divergence_count, 4000)


def test_relabelling_undoes_any_switching():
    """The intercepts are equal and two weights overlap, so ordering either would fail."""
    keys = {"predictors": "x", "components": 3, "membership": {"per": "row"}, "trials": "n"}
    model, design = build_test_model(simulate_mixture_table(100, 4, trials=5), **keys)
    rng = np.random.default_rng(1)
    coefficients = rng.normal([[0, 2], [0, 0], [0, -2]], 0.1, (500, 3, 2))[..., None]
    log_odds = rng.normal(np.log([0.4, 0.38, 0.22]), 0.1, (500, 3))[..., None]
    expected = from_standardised(model, coefficients, log_odds=log_odds)
    switched = expected.permute_components(rng.permuted(np.tile([0, 1, 2], (500, 1)), axis=1))
    assert not np.allclose(switched.beta, expected.beta)
    relabelled = relabel_components(model, switched, design)
    for name in ("beta", "weight", "alpha"):
        np.testing.assert_allclose(getattr(relabelled, name), getattr(expected, name), atol=1e-12)


@pytest.mark.parametrize(
    ("changes", "status", "reasons"),
    [
        ({"rhat": 1.01, "ess_bulk": 400, "ess_tail": 400}, "ok", []),
        ({"rhat": 1.011}, "failed", ["R-hat is 1.011 for b, above 1.01"]),
        ({"rhat": np.nan}, "failed", ["R-hat is inf for b, above 1.01"]),
        ({"ess_bulk": 399.9}, "failed", ["bulk ESS is 399 for b, below 400"]),
        (
            {"ess_tail": 30, "subject": 7},
            "failed",
            ["tail ESS is 30 for the probability of row 7, below 400"],
        ),
        (
            {"rhat": 2, "subject": None},
            "failed",
            ["R-hat is 2.000 for the log-likelihood, above 1.01"],
        ),
        ({"divergence_count": 4}, "ok", ["4 of 4000 transitions diverged"]),
        ({"divergence_count": 5}, "failed", ["5 of 4000 transitions diverged"]),
    ],
)
def test_each_threshold_of_the_chains_sets_the_status(changes, status, reasons):
    warnings = build_convergence(**changes).warnings
    assert (derive_status(warnings), list(map(str, warnings))) == (status, reasons)


@pytest.mark.parametrize(
    ("changes", "draws", "adapt_delta"),
    [
        ({"divergence_count": 1}, 1000, 0.96),
        ({"ess_bulk": 200}, 2000, 0.8),
        ({"ess_tail": 199}, 4000, 0.8),
    ],
)
def test_escalation_changes_only_the_setting_that_helps(changes, draws, adapt_delta):
    settings = build_convergence(**changes).escalate_sampler_settings(Sampler())
    assert settings == Sampler(warmup=600, draws=draws, adapt_delta=adapt_delta)


@pytest.mark.parametrize(
    ("divergent_run_count", "attempt_count", "status"), [(1, 2, "ok"), (3, 3, "failed")]
)
def test_divergences_cause_retries_and_finally_a_failure(
    divergent_run_count, attempt_count, status, monkeypatch
):
    """Stan really samples. Its first `divergent_run_count` runs are marked as divergent."""
    run_sampler, jobs = sampler.run_sampler, []

    def run_with_divergences(job):
        jobs.append(job)
        chains = run_sampler(job)
        chains.statistics["diverging"][0, :20] = len(jobs) <= divergent_run_count
        return chains

    monkeypatch.setattr(sampler, "run_sampler", run_with_divergences)
    record = fit_model(
        *build_test_model(simulate_mixture_table(200, 4), predictors="x"), 1, 1
    ).record
    assert (record.status, len(record.attempts)) == (status, attempt_count)
    assert record.attempts[0].problems[-1] == "20 of 4000 transitions diverged"
    first, second = (job.settings for job in jobs[:2])
    assert 1 - second.adapt_delta == pytest.approx((1 - first.adapt_delta) / 5)
    assert second.warmup == 2 * first.warmup and jobs[0].seed != jobs[1].seed
    assert [attempt.seed for attempt in record.attempts] == [job.seed for job in jobs]
    assert record.cpu_seconds > 0


@pytest.mark.parametrize("method", ["nuts", "hmc"])
def test_excessive_step_sizes_are_counted_as_divergences(method, monkeypatch):
    monkeypatch.setattr(chain_assessment, "MAX_RETRIES", 0)
    settings = {"adapt_delta": 0.1} | ({"integration_time": 60} if method == "hmc" else {})
    model, design = build_test_model(
        simulate_mixture_table(200, 4), predictors="x", method=method, sampler=settings
    )
    result = fit_model(model, design, 1, 1)
    assert result.record.divergences > 20 and result.status == "failed"
    values = {warning.code: warning.value for warning in result.warnings}
    assert values["divergences"] == result.sample_stats["diverging"].sum()
    assert ("tree_depth" in result.sample_stats) == (method == "nuts")


def test_tree_depth_and_ebfmi_are_cautions():
    rng = np.random.default_rng(1)
    healthy = {"energy": rng.normal(size=(2, 1000)), "tree_depth": np.full((2, 1000), 4.0)}
    assert SamplerDiagnostics(healthy).ebfmi == pytest.approx(2, abs=0.3)
    assert not SamplerDiagnostics(healthy).warnings
    (drift,) = SamplerDiagnostics(healthy | {"energy": healthy["energy"].cumsum(axis=1)}).warnings
    assert "E-BFMI is 0.0" in str(drift)
    (depth,) = SamplerDiagnostics(healthy | {"tree_depth": np.tile([10.0, 9], (2, 500))}).warnings
    assert str(depth) == "1000 of 2000 transitions reached the greatest tree depth"
    assert derive_status([drift, depth]) == "ok"


def test_a_chain_in_a_lower_mode_does_not_agree():
    log_likelihood = np.random.default_rng(1).normal([[0], [-0.5], [-2]], 1, (3, 1000))
    assert count_agreeing_chains(log_likelihood) == 2


def test_an_unreplicated_maximum_and_a_close_second_one_are_cautions():
    code = WarningCode.SECOND_LIKELIHOOD_MAXIMUM
    search = Maximum(np.zeros(1), -10, np.eye(1), True, np.array([-10, -10, -30.0]), 20)
    assert not check_search(search, code)
    close_search = replace(
        search, start_values=np.array([-10, -10.12, -10.12]), second_mode_gap=0.12
    )
    unreplicated, second = check_search(close_search, code)
    assert "only one of 3 starts" in str(unreplicated)
    assert "only 0.12 lower in log-likelihood" in str(second)
    assert derive_status([unreplicated, second]) == "ok"


@pytest.mark.parametrize(
    ("met_stopping_rule", "run_count", "gap", "identified", "expected"),
    [
        (True, 8, 0.1, True, []),
        (False, 8, 0.05, True, [("em_not_converged", "caution")]),
        (False, 8, 0.2, True, [("em_not_converged", "failed")]),
        (False, 8, 0.2, False, [("em_not_converged", "caution")]),
        (True, 1, 1.9, True, [("em_below_maximum", "caution")]),
        (True, 1, 2.0, True, [("em_below_maximum", "failed")]),
    ],
)
def test_monte_carlo_em_fails_by_its_distance_from_the_maximum(
    met_stopping_rule, run_count, gap, identified, expected
):
    summary = EmSummary(pd.DataFrame(), 50, met_stopping_rule, run_count)
    warnings = check_em_convergence(summary, gap, identified)
    assert [(warning.code, warning.severity) for warning in warnings] == expected
