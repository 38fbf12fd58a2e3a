"""Coverage of post-stratified intervals for an area's true share, on a simulated survey."""

import numpy as np
import pandas as pd
from scipy.special import expit

import hibermimo

# The areas surveyed, beside a quarter as many without data, and the model's keys.
CASES = {
    "nuts-40": (40, {"sampler": {"chains": 2, "draws": 500}}),
    "ml-200": (200, {"method": "ml"}),
    "ml-40": (40, {"method": "ml"}),
}


def evaluate_coverage(case, replicate):
    """Return one replicate's coverage in the surveyed areas and in those without data.

    The survey samples older people more often, so its raw shares are biased.
    """
    rng, (surveyed_count, method) = np.random.default_rng([6, replicate]), CASES[case]
    area_count = surveyed_count * 5 // 4
    census = pd.MultiIndex.from_product(
        [range(area_count), range(3)], names=["area", "age"]
    ).to_frame()
    census = census.reset_index(drop=True).assign(people=rng.integers(100, 2000, len(census)))
    census["income"] = rng.normal(size=area_count)[census.area]
    effect = rng.normal(0, 0.6, area_count)[census.area]
    probability = expit(-1 + 0.8 * census.age + 0.4 * census.income + effect)
    trials = rng.poisson(census.people / 1000 * (1 + census.age) * 4) * (
        census.area < surveyed_count
    )
    survey = census.assign(n=trials, y=rng.binomial(trials, probability))[trials > 0]

    keys = {"predictors": "C(age) + income + (1 | area)", "seed": replicate, "cores": 1}
    fit = hibermimo.fit(survey, outcome="y", trials="n", **keys, **method)
    averages = fit.average(by="area", data=census, weights="people")
    totals = census.assign(events=probability * census.people).groupby("area").sum()
    truth = (totals.events / totals.people).to_numpy()
    is_covered = (averages.lower <= truth) & (truth <= averages.upper)
    kind = np.where(averages.area < surveyed_count, "surveyed", "without data")
    shares = is_covered.groupby(kind).mean().rename_axis("areas").rename("covered")
    return shares.reset_index().assign(replicate=replicate)
