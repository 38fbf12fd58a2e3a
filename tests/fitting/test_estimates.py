"""Posteriors against R's estimates on real data, and against the truth on simulated data."""

import json
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_agree, compute_answer_error, compute_mean_error
from scipy.special import expit
from simulation import simulate_mixture_table

import hibermimo

R = json.loads(Path(__file__).with_name("r_estimates.json").read_text())


def assert_near_r(fit, reference, se_allowance):
    """A posterior mean is not the maximum: `se_allowance` standard errors are allowed for that."""
    table = fit.estimates
    beta = table[(table["parameter"] == "beta") & (table["group"] == "")]
    assert len(beta) == len(reference["coef"])
    actual = beta.set_index(beta["term"].str.replace(r"\s*\*\*\s*", "^", regex=True))
    actual = actual.rename({"Intercept": "(Intercept)"}).loc[list(reference["coef"])]
    coefficient, se = (pd.Series(reference[name]) for name in ("coef", "se"))
    assert_agree(actual["estimate"], coefficient, compute_mean_error(actual), se_allowance * se)


def assert_recovers(estimates, truth, sd_allowance, max_sd):
    """Allow `sd_allowance` posterior standard deviations, each of which is below `max_sd`."""
    np.testing.assert_array_less(estimates["sd"], max_sd)
    assert_agree(
        estimates["estimate"], truth, compute_mean_error(estimates), sd_allowance * estimates["sd"]
    )


def build_formula(reference):
    return " + ".join(list(reference["coef"])[1:])


def test_default_priors_agree_with_lme4():
    name = "contraception"
    reference = R[name]["glmer"]
    fit = hibermimo.fit(
        datasets.load_dataset(name), outcome="y", group=R[name]["group"], varying="intercept",
        predictors=build_formula(reference),
    )  # fmt: skip
    assert fit.status == "ok"
    assert_near_r(fit, reference, 0.3)
    assert_recovers(fit.estimates.query("parameter == 'sigma'"), reference["sd"], 0.8, max_sd=0.2)


@pytest.mark.parametrize(("link", "method"), [("probit", "nuts"), ("cloglog", "hmc")])
def test_other_links_agree_with_glm(link, method):
    reference = R["contraception"][link]
    fit = hibermimo.fit(
        datasets.load_dataset("contraception"), outcome="y",
        predictors=build_formula(reference), link=link,
        method=method,
    )  # fmt: skip
    assert fit.status == "ok"
    assert_near_r(fit, reference, 0.05)


def test_glogit_recovers_a_skewed_link():
    x = np.linspace(-5, 5, 60)
    truth = (1 - (1 + np.exp(0.5 + x)) ** -0.6) ** 2.0
    frame = pd.DataFrame({"x": x, "n": 500, "y": np.random.default_rng(1).binomial(500, truth)})
    fits = {
        link: hibermimo.fit(frame, outcome="y", trials="n", predictors="x", link=link)
        for link in ("logit", "glogit")
    }
    assert fits["glogit"].status == "ok"
    predictions = fits["glogit"].predict(frame)
    error = compute_answer_error(predictions, fits["glogit"].record.min_ess_bulk)
    assert_agree(predictions["probability"], truth, error, 0.014)
    assert np.abs(fits["logit"].predict(frame)["probability"] - truth).max() > 0.015
    shape = fits["glogit"].estimates.query("parameter == 'shape'")
    assert_recovers(shape, [2.0, 0.6], 3, max_sd=[1, 0.3])


def test_latent_components_are_relabelled_by_decreasing_weight():
    """The intercepts are equal, so ordering by them would fail."""
    rng = np.random.default_rng(1)
    x, slope = rng.normal(size=300), rng.choice([-1.5, 1.5], 300, p=[0.3, 0.7])
    frame = pd.DataFrame({"x": x, "n": 12, "y": rng.binomial(12, expit(slope * x))})
    fit = hibermimo.fit(
        frame, outcome="y", trials="n", predictors="x", components=2, membership={"per": "row"}
    )
    assert (fit.status, fit.record.chains_agreeing) == ("ok", 4)
    assert_recovers(fit.estimates, [0.7, 0.3, 0, 1.5, 0, -1.5], 3, max_sd=0.2)


def test_labels_on_half_the_rows_identify_components_with_vague_coefficients():
    fit = hibermimo.fit(
        simulate_mixture_table(200, 4), outcome="y", group="g", predictors="x", components=2,
        membership={"per": "row", "known": "some"}, varying="all",
        priors={"intercept": "normal(0, 0.5)", "coefficient": "normal(0, 0.5)"},
    )  # fmt: skip
    by_component = fit.estimates.query("parameter == 'beta'").groupby("component")
    assert by_component["contraction"].median().min() < 0.8
    assert fit.status == "ok"


def test_more_parameters_than_patterns_is_rejected():
    with pytest.raises(hibermimo.InputError, match=r"unidentifiable.*2 patterns and 5 free"):
        hibermimo.fit(
            datasets.load_dataset("contraception"), outcome="y", predictors="urban", components=2,
            membership={"per": "row"},
        )  # fmt: skip


def test_a_latent_mixture_of_single_outcomes_is_unidentified_and_still_predicts():
    frame = datasets.load_dataset("contraception").head(100)
    keys = {"outcome": "y", "predictors": "age10 + urban"}
    mixed = hibermimo.fit(
        frame, components=2, membership={"per": "row"}, sampler={"adapt_delta": 0.95}, **keys
    )
    assert mixed.status == "unidentified"
    assert "use fewer components" in " ".join(mixed.record.reasons)
    assert not mixed.record.identified
    plain = hibermimo.fit(frame, **keys)
    difference = mixed.predict(frame)["probability"] - plain.predict(frame)["probability"]
    assert difference.abs().mean() < 0.05


def test_a_class_that_never_has_the_event_is_identified_under_any_coding():
    rng, t = np.random.default_rng(1), np.tile(np.arange(1980, 1988), 200)
    person = np.arange(1600) // 8
    y = (person % 2 == 0) & (rng.random(1600) < expit(1 - 0.05 * (t - 1983) ** 2))
    frame = pd.DataFrame({"y": y, "t": t, "g": person})
    keys = {"outcome": "y", "group": "g", "components": 2, "membership": {"per": "group"}}
    for formula in ("t + I(t**2)", "poly(t, 2)"):
        assert hibermimo.fit(frame, predictors=formula, **keys).status == "ok"


def test_arviz_labels_each_groups_coefficients_correctly():
    import arviz as az

    keys = {"outcome": "y", "group": "g", "predictors": "x", "varying": "all"}
    fit = hibermimo.fit(simulate_mixture_table(300, 3), sampler={"chains": 2}, **keys)
    summary = az.summary(fit.posterior, kind="stats", round_to="none")["mean"]
    assert (fit.estimates["group"] != "").sum() == 6
    for row in fit.estimates.query("group != ''").itertuples():
        assert summary[f"group_beta[1, {row.term}, {row.group}]"] == pytest.approx(row.estimate)
