"""Coverage of `ml`'s 95% intervals, on simulated data."""

import numpy as np
import pandas as pd
from scipy.special import expit
from simulation import build_test_model

from hibermimo.fitting.fit import fit_model

# weights, (intercept, slope) and sigma of each component, by decreasing weight
TRUTHS = {
    "one-component": ([1.0], [[-0.5, 1.0]], [1.5]),
    "two-components": ([0.65, 0.35], [[-0.5, 1.5], [0.5, -1.0]], [1.0, 1.5]),
}
MIXTURE = {"components": 2, "membership": {"per": "group"}, "optimiser": {"starts": 5}}


def simulate_grouped_table(truth, group_count, group_size, rng):
    """Simulate equal-sized groups from one of `TRUTHS`."""
    weight, beta, sigma = map(np.array, truth)
    component, group = (
        rng.choice(len(weight), group_count, p=weight),
        np.arange(group_count * group_size) // group_size,
    )
    intercept, x = rng.normal(beta[component, 0], sigma[component]), rng.normal(size=len(group))
    y = rng.random(len(group)) < expit(intercept[group] + beta[component, 1][group] * x)
    return pd.DataFrame({"y": y * 1, "x": x, "g": group})


def evaluate_coverage(name, replicate):
    """Return, for each parameter of one replicate, whether its interval covers the truth."""
    weight, beta, sigma = TRUTHS[name]
    frame = simulate_grouped_table(TRUTHS[name], 300, 10, np.random.default_rng([2, replicate]))
    is_mixture = len(weight) > 1
    keys = {"predictors": "x", "varying": "intercept", "method": "ml"} | (
        MIXTURE if is_mixture else {}
    )
    table = fit_model(*build_test_model(frame, **keys), replicate, cores=1).estimates.query(
        "group == ''"
    )
    truth = np.concatenate([weight * is_mixture, np.ravel(beta), sigma])
    is_covered = (table["lower"] <= truth) & (truth <= table["upper"])
    return (
        is_covered.rename_axis("quantity")
        .rename("covered")
        .reset_index()
        .assign(replicate=replicate)
    )
