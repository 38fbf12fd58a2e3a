"""Whether sampled fits recover a simulation's parameters, and R's estimates on real data."""

import json
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from monte_carlo import MAX_STANDARD_ERRORS, compute_mean_error
from scipy.special import expit
from simulation import GAMMA, SIGMA, WEIGHTS, simulate_mixture_table
from terms import CASES as TERM_CASES
from terms import simulate_panel

import hibermimo

TESTS = Path(datasets.__file__).parent


def check_hierarchical_mixture(seed):
    """Return the checks of a mixture with known labels, in which every term varies by group."""
    fit = hibermimo.fit(
        simulate_mixture_table(4000, 40, seed), outcome="y", group="g",
        predictors="x + job", components=2,
        membership={"per": "row", "known": "kind"}, varying="all", group_predictors="w", cores=1,
    )  # fmt: skip
    checks = {"status": fit.status == "ok"}
    for name, truth in {"weight": WEIGHTS, "gamma": GAMMA, "sigma": SIGMA}.items():
        rows = fit.estimates[fit.estimates["parameter"] == name]
        tolerance = 3.3 * rows["sd"] + MAX_STANDARD_ERRORS * compute_mean_error(rows)
        checks |= _check_estimates(rows, truth.ravel(), tolerance, max_sd=0.25)
    return checks


def check_growth_mixture(seed):
    """Return the checks of two latent classes that share correlated intercepts and slopes."""
    rng, group_count = np.random.default_rng(seed), 120
    group, time = np.divmod(np.arange(group_count * 8), 8)
    component = 1 * (rng.random(group_count) < 0.35)
    beta, sigma, correlation = np.array([[-2.5, 0.7], [2.0, -0.6]]), np.array([1.0, 0.2]), -0.4
    covariance = np.outer(sigma, sigma) * np.array([[1, correlation], [correlation, 1]])
    coefficients = beta[component] + rng.multivariate_normal([0, 0], covariance, group_count)
    probability = expit(coefficients[group, 0] + coefficients[group, 1] * time)
    frame = pd.DataFrame({"g": group, "t": time, "y": rng.random(len(group)) < probability})
    keys = TERM_CASES["shared growth"] | {"sampler": {"chains": 2}}
    fit = hibermimo.fit(frame, outcome="y", cores=1, **keys)
    rows = fit.estimates.query("group == '' and parameter != 'prior_scale'")
    truth = [0.65, 0.35, *beta.ravel(), *sigma, *sigma, correlation, correlation]
    # Above ml's standard errors on 1,500 groups, scaled to 120. A uniform correlation's sd is 0.58.
    max_sd = [0.07, 0.07, *[0.55, 0.15] * 2, *[0.7, 0.18] * 2, 0.58, 0.58]
    checks = {"status": fit.status == "ok", "free parameters": fit.record.free_parameters == 8}
    return checks | _check_estimates(rows, truth, MAX_STANDARD_ERRORS * rows["sd"], max_sd)


def check_learned_scales(seed):
    """Return whether the learned scale of the slopes' sigmas follows their true value."""
    rng, group = np.random.default_rng(seed), np.arange(3000) % 30
    x = rng.normal(size=(3000, 4))
    keys = {"outcome": "y", "group": "g", "predictors": "a + b + c + d", "varying": "all"}
    scales = []
    for sigma in (0, 0.8):
        slopes = rng.normal(0.5, sigma, (30, 4))[group]
        y = rng.logistic((x * slopes).sum(axis=1)) > 0
        frame = pd.DataFrame(x, columns=list("abcd")).assign(y=y, g=group)
        scales.append(
            hibermimo.fit(frame, cores=1, **keys).estimates.loc["prior_scale[slope_sigma]"]
        )
    constant, varying = scales
    return {
        "constant slopes are shrunk": constant["estimate"] < 0.25,
        "varying slopes are covered": varying["lower"] < 0.8 < varying["upper"],
        "the two scales differ": constant["estimate"] < varying["lower"],
    }


def check_nested_ranking(seed):
    """Return whether PSIS-LOO, by row and by group, prefers the true three-level model."""
    frame = simulate_panel(100, size=12, seed=seed, sd=(0.7, 0.0, 2.0))
    formulas = {"two": "x + t + (1 | g)", "three": "x + t + (1 | g/sub)"}
    fits = {
        name: hibermimo.fit(frame, outcome="y", predictors=formula, cores=1)
        for name, formula in formulas.items()
    }
    tables = {"row": hibermimo.compare(fits), "group": hibermimo.compare(fits, unit="group")}
    expected = [["three", "best"], ["two", "worse"]]
    return {"Pareto k": tables["row"]["high_pareto_k"].max() <= 0.01 * len(frame)} | {
        f"ranking by {unit}": table[["model", "verdict"]].to_numpy().tolist() == expected
        for unit, table in tables.items()
    }


def check_against_lme4(name, seed):
    """Return the checks of a random intercept under default priors, on the data set `name`."""
    case = json.loads((TESTS / "fitting" / "r_estimates.json").read_text())[name]
    reference = case["glmer"]
    fit = hibermimo.fit(
        datasets.load_dataset(name), outcome="y", group=case["group"], varying="intercept",
        predictors=" + ".join(list(reference["coef"])[1:]), seed=seed, cores=1,
    )  # fmt: skip
    sigma = fit.estimates.query("parameter == 'sigma'")
    tolerance = 0.8 * sigma["sd"] + MAX_STANDARD_ERRORS * compute_mean_error(sigma)
    checks = _check_estimates(sigma, [reference["sd"]], tolerance, max_sd=0.2)
    return checks | _check_coefficients(fit, reference, se_allowance=0.3)


def check_against_maximum(name, seed):
    """Return the checks of a posterior against the maximum in tests/reference/terms/`name`.json."""
    reference = json.loads((TESTS / "reference" / "terms" / f"{name}.json").read_text())
    frame = datasets.load_dataset(name.partition("_")[0])
    fit = hibermimo.fit(frame, outcome="y", predictors=reference["formula"], seed=seed, cores=1)
    return _check_coefficients(fit, reference, se_allowance=0.4)


def _check_coefficients(fit, reference, se_allowance):
    """A posterior mean is not the maximum: `se_allowance` standard errors are allowed for that."""
    beta = fit.estimates.query("parameter == 'beta' and group == ''").set_index("term")
    coefficients, se = (
        pd.Series(reference[key]).rename({"(Intercept)": "Intercept"}) for key in ("coef", "se")
    )
    beta = beta.loc[coefficients.index]
    tolerance = se_allowance * se + MAX_STANDARD_ERRORS * compute_mean_error(beta)
    return {"status": fit.status == "ok"} | _check_estimates(beta, coefficients, tolerance, np.inf)


def _check_estimates(rows, truth, tolerance, max_sd):
    """Return, for each parameter, whether it is within `tolerance` and its sd below `max_sd`."""
    assert len(rows) == len(truth)
    return (((rows["estimate"] - truth).abs() < tolerance) & (rows["sd"] < max_sd)).to_dict()


CASES = {
    "hierarchical-mixture": check_hierarchical_mixture,
    "growth-mixture": check_growth_mixture,
    "nested-ranking": check_nested_ranking,
    "learned-scales": check_learned_scales,
    **{
        f"lme4-{name}": partial(check_against_lme4, name)
        for name in ("guimmun", "bdf", "social_insure")
    },
    "nested-factors": partial(check_against_maximum, "guimmun_nested.exact"),
    "crossed-factors": partial(check_against_maximum, "verbagg_crossed.laplace"),
}


def evaluate_recovery(case, replicate):
    """Return a row for each check of `case`, with `replicate` as the seed."""
    passed = pd.Series(CASES[case](replicate), name="passed").astype(int)
    return passed.rename_axis("quantity").reset_index().assign(replicate=replicate)


def check_recovery(case, rows, directory):
    """Return a summary of `rows`, and whether every check passed."""
    failed = rows.loc[rows["passed"] != 1, "quantity"].tolist()
    summary = f"{len(rows) - len(failed)} of {len(rows)} checks passed"
    return "; ".join([summary, *failed]), len(rows) > 0 and not failed
