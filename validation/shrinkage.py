"""Hibermimo under its default priors against BBMARM, on simulated districts with a known truth."""

import pandas as pd

import hibermimo
from hibermimo.examples.scholarship.tables import INDICATORS, LEVELS, NUMERIC, simulate
from hibermimo.model.parameter_layout import KEY_COLUMNS

# row count, district count, and the sd of each coefficient between them
DESIGNS = {
    "4-equal": (2100, 4, 0.0),
    "4-a-little": (2100, 4, 0.1),
    "4-very": (2100, 4, 0.5),
    "40-equal": (4000, 40, 0.0),
    "40-a-little": (4000, 40, 0.1),
    "40-very": (4000, 40, 0.5),
}
APPLICANT = " + ".join([*LEVELS, *(f"scale({name})" for name in NUMERIC)])
DISTRICT = " + ".join(f"scale({name})" for name in INDICATORS)
COMMON = {
    "outcome": "accepted",
    "group": "district",
    "components": 2,
    "membership": {"per": "row", "known": "condition"},
    "cores": 1,
}


def compare_with_bbmarm(name, replicate):
    """Return the coverage of the districts' coefficients, and Hibermimo's elpd minus BBMARM's."""
    simulated = simulate(*DESIGNS[name], seed=replicate)
    frame, keys = simulated.applicants.merge(simulated.districts), COMMON | {"seed": replicate}
    fit = hibermimo.fit(
        frame, predictors=APPLICANT, varying="all", group_predictors=DISTRICT, **keys
    )
    simpler = hibermimo.fit(frame, predictors=f"{APPLICANT} + {DISTRICT}", **keys)
    ranking = hibermimo.compare({"hibermimo": fit, "bbmarm": simpler}, labels="given")
    ranking = ranking.set_index("model")
    district_estimates = fit.estimates.query("group != ''").merge(simulated.truth, on=KEY_COLUMNS)
    row = {
        "replicate": replicate,
        "status": fit.status,
        "attempts": len(fit.record.attempts),
        "seconds": fit.record.cpu_seconds,
        "coverage": district_estimates["truth"]
        .between(district_estimates["lower"], district_estimates["upper"])
        .mean(),
        "gain": ranking.elpd_loo["hibermimo"] - ranking.elpd_loo["bbmarm"],
        "se": ranking["se_diff"].max(),
        "high_k": ranking.high_pareto_k["hibermimo"] / len(frame),
    }
    return pd.DataFrame([row])
