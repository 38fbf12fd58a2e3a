"""Simulated groups that each belong to one component, and their likelihood on a fixed grid."""

import json
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, log_softmax, logsumexp, ndtr
from simulation import build_test_model

R_REFERENCE = json.loads((Path(__file__).parent / "reference" / "likelihood.json").read_text())
AGGRESSION = "scold + shout + self_blame + mode_do"


def build_group_mixture_keys(known=None, predictors=None, components=2, varying="intercept"):
    """Return the study-file keys of a mixture with membership per group."""
    membership = {"per": "group", "known": known, "predictors": predictors}
    return {"components": components, "membership": membership, "varying": varying}


CASES = {
    "latent": build_group_mixture_keys(),
    "three components": build_group_mixture_keys(components=3),
    "no intercepts": build_group_mixture_keys(varying="none"),
    "known": build_group_mixture_keys("kind"),
    "partly known": build_group_mixture_keys("some"),
    "membership predictors": build_group_mixture_keys("some", "w"),
    "group predictors": build_group_mixture_keys() | {"group_predictors": "w"},
    "shared": build_group_mixture_keys() | {"shared": ["job", "sigma"]},
    "two formulas": build_group_mixture_keys() | {"predictors": ["0 + x", "0 + x + w"]},
    "trials": build_group_mixture_keys() | {"trials": "n"},
    "probit": build_group_mixture_keys() | {"link": "probit"},
    "cloglog": build_group_mixture_keys("some") | {"link": "cloglog", "trials": "n"},
}


def simulate_grouped_table(groups, seed=1, trials=1, sizes=(4, 16)):
    """Return shuffled rows. `some` labels every third group, and `w` predicts the component."""
    rng = np.random.default_rng(seed)
    w = rng.normal(size=groups)
    component = (rng.random(groups) < expit(w - 0.5)).astype(int)
    intercept = np.array([-1.0, 1.0])[component] + np.array([0.8, 1.3])[component] * rng.normal(
        size=groups
    )
    group = rng.permutation(np.repeat(np.arange(groups), rng.integers(*sizes, groups)))
    x, job = rng.integers(-2, 3, len(group)), rng.integers(2, size=len(group))
    eta = intercept[group] + np.array([0.9, -0.7])[component[group]] * x + 0.5 * job
    kind = np.array(["first", "second"])[component[group]]
    return pd.DataFrame(
        {
            "y": rng.binomial(trials, expit(eta)),
            "n": trials,
            "x": x,
            "job": np.array(["a", "b"])[job],
            "g": [f"g{j:04}" for j in group],
            "w": w[group],
            "kind": kind,
            "some": np.where(group % 3, "", kind),
        }
    )


def build_grouped_model(keys, groups=60, **overrides):
    """Return the model with these `keys` on a simulated table, and its design."""
    frame = simulate_grouped_table(groups, trials=5 if "trials" in keys else 1)
    return build_test_model(frame, **{"predictors": "x + job"} | keys | overrides)


def build_dataset_model(name, group="id", **keys):
    """Return the model with these `keys` on the public data set `name`, and its design."""
    frame = datasets.load_dataset(name)
    return build_test_model(frame, group=group, trials="n" if "n" in frame else None, **keys)


def apply_inverse_link(link, eta, shape=()):
    """Return the probability at `eta`, computed independently of the kernels."""
    if link == "glogit":
        return (-np.expm1(-shape[1] * np.logaddexp(0, eta))) ** shape[0]
    functions = {
        "logit": expit,
        "probit": ndtr,
        "cloglog": lambda v: -np.expm1(-np.exp(v.clip(max=9))),
    }
    return functions[link](eta)


def integrate_on_grid(model, point, design):
    """Return log p(rows, component, node) and each row's probability, on a fine grid for one draw.

    The first is by (group, component, node), and the second by (row, component, node).
    """
    z = np.linspace(-9, 9, 721)
    terms = model.layout.non_hierarchical_terms
    eta = design.x[:, terms] @ point.beta[0][:, terms].T
    sigma = np.zeros(model.spec.components)
    if model.spec.is_multilevel:
        eta, sigma = eta + design.w @ point.gamma[0, :, 0].T, point.sigma[0, :, 0]
    probability = apply_inverse_link(
        model.spec.link, eta[..., None] + sigma[:, None] * z, point.shape[0]
    )
    log_likelihood = stats.binom.logpmf(
        design.successes[:, None, None], design.trials[:, None, None], probability
    )
    log_joint = np.zeros((design.group.max() + 1, *probability.shape[1:]))
    np.add.at(log_joint, design.group, log_likelihood)
    first_rows = design.find_first_group_rows()
    log_joint += log_softmax(design.m[first_rows] @ point.alpha[0].T, axis=1)[..., None]
    label = design.label[first_rows, None]
    log_joint[(label >= 0) & (label != np.arange(len(sigma)))] = -np.inf
    return log_joint + log_softmax(-z * z / 2), probability


def compute_grid_log_likelihood(model, point, design):
    """Return the marginal log-likelihood of one draw, from `integrate_on_grid`."""
    return logsumexp(integrate_on_grid(model, point, design)[0], axis=(1, 2)).sum()
