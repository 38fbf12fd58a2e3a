"""Simulation-based calibration (Talts et al. 2018), with the log-likelihood as one more quantity.

Each replicate draws parameters from the prior and data from them, by code that shares nothing
with the package, and then ranks the truth among the draws of an ordinary fit.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from simulation import build_test_model

from hibermimo.fitting.fit import fit_model
from hibermimo.likelihood.pointwise import (
    compute_group_log_likelihood,
    compute_total_log_likelihood,
)
from hibermimo.model.parameters import compute_hierarchical_effects, from_standardised

RANKED_DRAWS = 99
CONCENTRATION = 4


@dataclass(frozen=True)
class CalibrationCase:
    groups: int
    size: int  # rows in a group
    varying: str = "none"
    explained: bool = False  # whether a group predictor explains the varying terms
    per: str = "row"
    labelled: float = 1.0
    learned: bool = False  # the default priors of the slopes, whose scales are learned
    fitted_scale: float = 1.0  # of the fitted priors; the simulated ones have 1


DESIGNS = {
    "bbmarm": CalibrationCase(4, 30),
    "hibermimo-known": CalibrationCase(4, 30, "all", explained=True),
    # With twelve groups gamma is sampled, where with four it is integrated out.
    "hibermimo-partly": CalibrationCase(12, 10, "all", explained=True, labelled=0.5),
    "learned-known": CalibrationCase(4, 30, "all", explained=True, learned=True),
    "learned-partly": CalibrationCase(12, 10, "all", explained=True, labelled=0.5, learned=True),
    "per-group": CalibrationCase(16, 5, "intercept", per="group", labelled=0),
    "wrong-prior": CalibrationCase(4, 30, "all", explained=True, fitted_scale=0.5),
}


def standardise_values(values):
    """Return z-scores, so that the data's units are those in which the priors are stated."""
    return (values - values.mean()) / values.std()


def simulate_replicate(design, rng):
    """Return a data frame, and the true parameters and learned scales, drawn from the prior."""
    groups, rows = design.groups, design.groups * design.size
    group = np.arange(rows) // design.size
    x, w = standardise_values(rng.normal(size=rows)), standardise_values(rng.normal(size=groups))
    if design.per == "group":
        x = rng.permutation(np.resize([-1.0, 1.0], rows))  # equal rows share their quadrature
    varying = {"none": 0, "intercept": 1, "all": 2}[design.varying]
    weight = rng.dirichlet([CONCENTRATION] * 2)
    gamma = rng.normal(size=(2, 2, 1 + design.explained))  # by component, term and group term
    sigma = np.abs(rng.normal(size=(2, varying)))
    scales = 0.25 * np.abs(rng.standard_t(3, 2 * design.learned))
    if design.learned:
        gamma[:, 1, 1] *= scales[0]
        sigma[:, 1] *= scales[1]
    beta = np.column_stack([np.ones(groups), w])[:, : gamma.shape[2]] @ gamma.swapaxes(1, 2)
    beta[..., :varying] += sigma[:, None] * rng.normal(size=(2, groups, varying))
    component = rng.choice(2, rows, p=weight)[group if design.per == "group" else slice(None)]
    y = rng.random(rows) < expit(beta[component, group, 0] + beta[component, group, 1] * x)
    label = np.where(rng.random(rows) < design.labelled, np.array(["a", "b"])[component], "")
    frame = pd.DataFrame({"y": y * 1, "x": x, "w": w[group], "g": group, "label": label})
    return frame, (gamma, sigma, beta[..., :varying], np.log(weight)[:, None]), scales


def build_model_keys(design):
    """Return the model settings whose priors are those that the case simulates from."""
    normal, multilevel = f"normal(0, {design.fitted_scale})", design.varying != "none"
    priors = {"intercept": normal, "coefficient": normal, "weights": f"dirichlet({CONCENTRATION})"}
    priors |= {"sigma": f"half_normal({design.fitted_scale})"} if multilevel else {}
    if design.learned:
        priors["slope_sigma"] = "learned(0.25)"  # which a given sigma would otherwise stand for
    elif design.explained:
        priors["interaction"] = normal
    return {
        "predictors": "x",
        "components": 2,
        "membership": {"per": design.per, "known": "label" if design.labelled else None},
        "varying": design.varying,
        "group_predictors": "w" if design.explained else None,
        "priors": priors,
        "sampler": {"chains": 2},
    }


def compute_ranks(name, replicate):
    """Return the rank of each true quantity among `RANKED_DRAWS` posterior draws."""
    design, rng = DESIGNS[name], np.random.default_rng([1, replicate])
    while True:
        frame, truth, scales = simulate_replicate(design, rng)
        # Choosing replicates by their data alone leaves the ranks uniform.
        if frame["y"].nunique() == 2 and (not design.labelled or {"a", "b"} <= set(frame["label"])):
            break
    model, rows = build_test_model(frame, **build_model_keys(design))
    fit = fit_model(model, rows, replicate, cores=1)
    draw_indices = np.linspace(0, len(fit.draws.sample) - 1, RANKED_DRAWS).astype(int)
    gamma, sigma, beta, log_odds = (array[None] for array in truth)
    effects = compute_hierarchical_effects(model, gamma, beta)
    true_values = from_standardised(
        model, gamma, sigma, effects, log_odds, prior_scale=scales[None]
    )
    posterior_values, true_values = (
        tabulate_quantities(model, rows, p)
        for p in (fit.draws.sample.take_draws(draw_indices), true_values)
    )
    rank = (
        (posterior_values < true_values.iloc[0])
        .sum()
        .rename_axis("quantity")
        .rename("rank")
        .reset_index()
    )
    return rank.assign(replicate=replicate, status=fit.status)


def tabulate_quantities(model, rows, parameters):
    """Return, by draw, the population parameters, the first group's and the log-likelihood."""
    if model.exchangeable_components:
        parameters = parameters.permute_components(np.argsort(-parameters.weight, axis=1))
    keys = model.layout.build_table()
    if model.spec.per_group:
        log_likelihood = compute_group_log_likelihood(model, parameters, rows).fitted.sum(axis=0)
        is_ranked = keys["group"] == ""
    else:
        log_likelihood = compute_total_log_likelihood(model, parameters, rows)
        is_ranked = keys["group"].isin(["", "0"])
    table = pd.DataFrame(model.layout.flatten_parameters(parameters), columns=keys.index).loc[
        :, is_ranked
    ]
    return table.assign(log_likelihood=log_likelihood)
