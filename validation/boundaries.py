"""Coverage of `ml`'s 95% intervals near a boundary, on simulated data."""

import numpy as np
import pandas as pd
from scipy.special import expit

import hibermimo

RARE_LEVELS = {
    "common": (170, 0.4),
    "seldom": (10, 0.06),
    "mostly": (20, 0.97),
}  # rows, probability
WEIGHTS = np.array([0.65, 0.35])
PROFILES = np.array([[0.3, 0.02, 0.2, 0.1, 0.005], [0.99, 0.9, 0.97, 0.8, 0.7]])
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(40)


def fit_rare_levels(rng):
    """Return (quantity, truth, interval) for levels whose probability is near 0 or 1."""
    row_counts, truth = np.array(list(RARE_LEVELS.values())).T
    counts = pd.DataFrame({"level": list(RARE_LEVELS), "n": row_counts.astype(int)})
    counts["y"] = rng.binomial(counts["n"], truth)
    fit = hibermimo.fit(counts, outcome="y", trials="n", predictors="level", method="ml")
    effects = fit.effects.set_index("level").loc[list(RARE_LEVELS)[1:]]
    return [
        *zip(RARE_LEVELS, truth, _get_intervals(fit.predict(counts)), strict=True),
        *zip(
            "effect of " + effects.index,
            100 * (truth[1:] - truth[0]),
            _get_intervals(effects),
            strict=True,
        ),
    ]


def fit_latent_classes(rng):
    """Return (quantity, truth, interval) for item probabilities, some of them near 0 or 1."""
    answers = rng.random((200, 5)) < PROFILES[rng.choice(2, 200, p=WEIGHTS)]
    frame = pd.DataFrame(answers * 1, columns=list("ABCDE")).reset_index().melt("index")
    keys = {"components": 2, "membership": {"per": "group"}, "optimiser": {"starts": 5}}
    fit = hibermimo.fit(
        frame, outcome="value", group="index", predictors="variable", method="ml", **keys
    )
    curves = fit.curves.query("scope == 'new'")
    truth = np.append(WEIGHTS @ PROFILES, PROFILES)
    # An unidentified fit has no profiles, and misses them all.
    intervals = np.vstack([_get_intervals(curves), np.full((len(truth) - len(curves), 2), np.nan)])
    names = [f"{item} in {c}" for c in ("all", "class 1", "class 2") for item in "ABCDE"]
    return list(zip(names, truth, intervals, strict=True))


def make_small_sigma_case(sigma):
    """Return a case whose random intercept has the true standard deviation `sigma`."""

    def fit_small_sigma(rng):
        group, x = np.arange(240) // 8, rng.integers(2, size=240)
        w = np.arange(30) % 2
        eta = -1 + 0.7 * w[group] + rng.normal(0, sigma, 30)[group]
        y = rng.random(240) < expit(eta + x)
        frame = pd.DataFrame({"y": y * 1, "x": x, "w": w[group], "g": group})
        keys = {"outcome": "y", "group": "g", "predictors": "x + w", "varying": "intercept"}
        fit = hibermimo.fit(frame, method="ml", **keys)
        new_group_prediction = fit.predict(pd.DataFrame({"x": [1], "w": 1, "g": None}))
        truths = {
            "sigma": (sigma, fit.estimates.query("parameter == 'sigma'")),
            "icc": (sigma**2 / (sigma**2 + np.pi**2 / 3), fit.icc),
            "new group": (
                np.average(expit(0.7 + sigma * NODES), weights=NODE_WEIGHTS),
                new_group_prediction,
            ),
            "effect of x": (100 * (expit(eta + 1) - expit(eta)).mean(), fit.effect("x")),
            "effect of w": (
                100
                * np.mean(expit(eta + x + 0.7 * (1 - frame.w)) - expit(eta + x - 0.7 * frame.w)),
                fit.effect("w"),
            ),
        }
        return [(name, truth, _get_intervals(table)[0]) for name, (truth, table) in truths.items()]

    return fit_small_sigma


CASES = {
    "rare-levels": fit_rare_levels,
    "latent-classes": fit_latent_classes,
    "sigma-zero": make_small_sigma_case(0.0),
    "sigma-small": make_small_sigma_case(0.3),
}


def evaluate_coverage(case, replicate):
    """Return, for each quantity of one replicate, whether its interval covers the truth."""
    quantities = CASES[case](np.random.default_rng([4, replicate]))
    rows = [(quantity, lower <= truth <= upper) for quantity, truth, (lower, upper) in quantities]
    return pd.DataFrame(rows, columns=["quantity", "covered"]).assign(replicate=replicate)


def _get_intervals(table):
    return table[["lower", "upper"]].to_numpy()
