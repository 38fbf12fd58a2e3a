"""The peers' models, vectorised and non-centred, on PyMC's or NumPyro's `ops`.

Rows are sorted by label and group, with the fixed terms first.
"""

from functools import reduce

import numpy as np

# The rate per CPU second does not depend on the number of chains, and two halve the run time.
CHAINS, DRAWS = 2, 1000
KEPT = ("beta", "gamma", "sigma", "correlation", "by_group", "effects", "weight", "prior_scale")
# Up to this many groups, one product for each is faster than gathering coefficients by row.
MAX_GROUPS_FOR_PRODUCTS = 8


def define_model(ops, problem):
    """Define the peer's model for the arrays in `problem`."""
    (define_random_terms_model if "level" in problem else define_varying_model)(ops, problem)


def sample_scales(ops, problem, components):
    """Return the sigmas and the learned scales, of which that of the slopes' sigmas comes last."""
    sd = np.tile(problem["sigma_sd"], (components, 1))
    if not problem["scale_width"].size:
        return ops.half_normal("sigma", sd), None
    scale = ops.half_t("prior_scale", float(problem["scale_df"]), problem["scale_width"])
    unit = ops.where(problem["sigma_is_learned"], scale[-1], 1)
    return ops.record("sigma", unit * ops.half_normal("sigma_raw", sd)), scale


def define_random_terms_model(ops, problem):
    """One component, with lme4's random terms. At most the first two effects are correlated."""
    beta = ops.sample_normal("beta", problem["beta_sd"])
    sigma = sample_scales(ops, problem, 1)[0][0]
    level, z = problem["level"].T, problem["z"].T
    raw = [
        ops.sample_normal(f"raw_{e}", np.ones(values.max() + 1)) for e, values in enumerate(level)
    ]
    if problem["is_correlated"]:
        rho = ops.uniform("correlation", -np.ones((1, 1)), 1)[0, 0]
        raw[1] = rho * raw[0] + (1 - rho**2) ** 0.5 * raw[1]
    effects = [sigma[e] * values for e, values in enumerate(raw)]
    ops.record("effects", ops.concatenate(effects))
    eta = problem["x"] @ beta[0]
    for values, level_index, column in zip(effects, level, z, strict=True):
        eta = eta + (values[level_index] if (column == 1).all() else values[level_index] * column)
    ops.factor("y", -ops.softplus((1 - 2 * problem["y"]) * eta).sum())


def define_varying_model(ops, problem):
    """A mixture whose terms may vary between groups, about a regression on group predictors."""
    components, groups, varying = (
        len(problem["gamma_sd"]),
        len(problem["w"]),
        len(problem["sigma_sd"]),
    )
    beta = ops.sample_normal("beta", problem["beta_sd"]) if problem["beta_sd"].size else None
    by_group, log_weight = None, np.zeros(1)
    if varying:
        sigma, scale = sample_scales(ops, problem, components)
        if problem["gamma_is_learned"].any():
            unit = ops.where(problem["gamma_is_learned"], scale[0], 1)
            gamma = ops.record("gamma", unit * ops.sample_normal("gamma_raw", problem["gamma_sd"]))
        else:
            gamma = ops.sample_normal("gamma", problem["gamma_sd"])
        effect_set_count = 1 if problem["per_group"] else components
        raw = ops.sample_normal("raw", np.ones((effect_set_count, groups, varying)))
        means = ops.dot(gamma, problem["w"].T).transpose(0, 2, 1)
        by_group = ops.record("by_group", means + sigma[:, None] * raw)
    if components > 1:
        log_weight = ops.log(ops.dirichlet("weight", np.ones(components)))
    ops.factor("y", compute_log_likelihood(ops, problem, beta, by_group, log_weight))


def compute_log_likelihood(ops, problem, beta, by_group, log_weight):
    """Return the log-likelihood, with unknown labels marginalised."""
    components, fixed = problem["beta_sd"].shape
    groups, label, group = len(problem["w"]), problem["label"], problem["group"]
    cell = label * groups + (group if groups <= MAX_GROUPS_FOR_PRODUCTS else 0)

    def compute_row_terms(rows, c):
        # With the sign of y folded in, each row's term is log(inv_logit(eta)).
        x = problem["x"][rows] * (1 - 2 * problem["y"][rows, None])
        eta = x[:, :fixed] @ beta[c] if fixed else 0
        if by_group is not None and groups <= MAX_GROUPS_FOR_PRODUCTS:
            eta = eta + x[:, fixed:] @ by_group[c, group[rows][0]]
        elif by_group is not None:
            eta = eta + (by_group[c][group[rows]] * x[:, fixed:]).sum(axis=1)
        return -ops.softplus(eta)

    total = 0
    for rows in (np.flatnonzero(cell == value) for value in np.unique(cell)):
        if (z := label[rows[0]]) >= 0:
            total += compute_row_terms(rows, z).sum() + len(rows) * log_weight[z]
            continue
        terms = [compute_row_terms(rows, c) for c in range(components)]
        if problem["per_group"]:
            terms = [ops.sum_by_group(term, group[rows], groups) for term in terms]
        total += reduce(ops.logaddexp, [t + log_weight[c] for c, t in enumerate(terms)]).sum()
    return total
