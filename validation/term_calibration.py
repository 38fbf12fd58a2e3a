"""Simulation-based calibration of nested, correlated and crossed effects, as in calibration.py."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from simulation import build_test_model

from hibermimo.fitting.fit import fit_model
from hibermimo.likelihood.pointwise import compute_total_log_likelihood
from validation.calibration import RANKED_DRAWS, standardise_values

FORMULAS = {
    "nested": "x + (1 | g/h)",
    "correlated": "x + (1 + x | g)",
    "crossed": "x + (1 | g) + (1 | h)",
}
GROUPS, SIZE, LKJ = 10, 12, 2
PRIORS = {"intercept": "normal(0, 1)", "coefficient": "normal(0, 1)", "sigma": "half_normal(1)"}


def simulate_replicate(name, rng):
    """Return a data frame, and the true values in the order of the ranked quantities."""
    g, x = np.arange(GROUPS * SIZE) // SIZE, standardise_values(rng.normal(size=GROUPS * SIZE))
    beta, sigma = rng.normal(size=2), np.abs(rng.normal(size=2))
    first, h = (
        rng.normal(size=GROUPS),
        np.arange(len(g)) // 4 if name == "nested" else np.arange(len(g)) % 6,
    )
    if name == "correlated":
        rho = 2 * rng.beta(LKJ, LKJ) - 1
        second = sigma[1] * (rho * first + np.sqrt(1 - rho**2) * rng.normal(size=GROUPS))
        second_effect, other_truths = (
            second[g] * x,
            [rho, beta[0] + sigma[0] * first[0], beta[1] + second[0]],
        )
    else:
        second = rng.normal(0, sigma[1], h.max() + 1)
        second_effect, other_truths = (
            second[h],
            [beta[0] + sigma[0] * first[0], beta[0] + second[0]],
        )
    p = expit(beta[0] + beta[1] * x + sigma[0] * first[g] + second_effect)
    y = 1 * (rng.random(len(g)) < p)
    truth = [*beta, *sigma, *other_truths, stats.bernoulli.logpmf(y, p).sum()]
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": h}), truth


def compute_ranks(name, replicate):
    """Return the rank of each true quantity among `RANKED_DRAWS` posterior draws."""
    rng = np.random.default_rng([5, replicate])
    while (simulated := simulate_replicate(name, rng))[0]["y"].nunique() < 2:
        continue
    frame, truth = simulated
    priors = PRIORS | ({"correlation": f"lkj({LKJ})"} if name == "correlated" else {})
    model, rows = build_test_model(
        frame, predictors=FORMULAS[name], priors=priors, sampler={"chains": 2}
    )
    fit = fit_model(model, rows, replicate, cores=1)
    draws = fit.draws.sample.take_draws(
        np.linspace(0, len(fit.draws.sample) - 1, RANKED_DRAWS).astype(int)
    )
    keys = model.layout.build_table()
    table = pd.DataFrame(model.layout.flatten_parameters(draws), columns=keys.index)
    table = table.loc[:, keys["group"].isin(["", "0", "0:0"])]
    table["log_likelihood"] = compute_total_log_likelihood(model, draws, rows)
    rank = (table < truth).sum().rename_axis("quantity").rename("rank").reset_index()
    return rank.assign(replicate=replicate, status=fit.status)
