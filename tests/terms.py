"""Simulated rows with several random effects, and their likelihood on a fixed product grid."""

import numpy as np
import pandas as pd
from grouped import apply_inverse_link
from scipy.special import expit, log_softmax, logsumexp, xlog1py, xlogy
from simulation import build_test_model

CLASSES = {"components": 2, "membership": {"per": "group"}}
CASES = {
    "correlated": {"predictors": "x + t + (1 + t | g)"},
    "independent": {"predictors": "x + t + (1 + t || g)"},
    "centred": {"predictors": "x + t", "varying": ["intercept", "t"], "group_predictors": "w"},
    "slope alone": {"predictors": "x + (0 + t | g)"},
    "two slopes": {"predictors": "t + (0 + x + t | g)"},
    "nested": {"predictors": "x + (1 | g/sub)"},
    "inner first": {"predictors": "x + (1 | g:sub) + (1 | g)", "link": "probit"},
    "offset": {"predictors": "x + offset(log(months)) + (1 + t | g)", "link": "cloglog"},
    "logit offset": {"predictors": "t + offset(x / 2) + (1 | g/sub)"},
    "growth": CLASSES | {"predictors": "t + (1 + t | g)"},
    "shared growth": CLASSES | {"predictors": "t + (1 + t | g)", "shared": "sigma"},
    "nested classes": CLASSES | {"predictors": "x + (1 | g/sub)"},
    "classes of the parent": CLASSES | {"predictors": "x + (1 | g:sub)"},
}
GRID = np.linspace(-7, 7, 141)


def simulate_panel(groups, size=6, seed=1, sd=(1.0, 0.5, 0.8), correlation=-0.4):
    """Return a shuffled panel of `groups` groups with `size` rows each.

    `sd` is of the groups' intercepts, of their slopes in t, and of the subgroups `sub`, whose ids
    repeat between groups.
    """
    rng = np.random.default_rng(seed)
    g, t = np.arange(groups * size) // size, np.arange(groups * size) % size
    z, sub, x = (
        rng.normal(size=(2, groups)),
        rng.integers(3, size=len(g)),
        rng.integers(2, size=len(g)),
    )
    slope = sd[1] * (correlation * z[0] + np.sqrt(1 - correlation**2) * z[1])
    eta = -0.5 + 0.8 * x + sd[0] * z[0, g] + (0.2 + slope[g]) * t
    eta += rng.normal(0, sd[2], (groups, 3))[g, sub]
    columns = {"y": 1 * (rng.random(len(g)) < expit(eta)), "x": x, "t": t, "g": g, "sub": sub}
    extra_columns = {"w": rng.normal(size=groups)[g], "months": rng.integers(1, 4, len(g))}
    frame = pd.DataFrame(columns | extra_columns).assign(rater=rng.integers(5, size=len(g)))
    return frame.sample(frac=1, random_state=seed).reset_index(drop=True)


def build_panel_model(case, groups=12, **overrides):
    """Return the model `CASES[case]` on a simulated panel, and its design."""
    return build_test_model(simulate_panel(groups), **CASES[case] | overrides)


def integrate_on_product_grid(model, point, design, only_group=None):
    """Return log p(rows, component) by (group, component) and P(event | all rows) by row.

    `point` is one draw. With `only_group`, the other groups are skipped and left at zero.
    """
    log_joint, conditional = (
        np.zeros((len(model.groups), model.spec.components)),
        np.zeros((model.spec.components, len(design))),
    )
    for c in range(model.spec.components):
        eta = design.x @ point.beta[0, c] + design.offsets.sum(axis=1)
        if len(model.group_terms) > 1:
            deviation = design.w @ point.gamma[0, c].T - point.beta[0, c, model.layout.gamma_terms]
            eta += (design.x[:, model.layout.gamma_terms] * deviation).sum(axis=1)
        row_loadings, cells = _compute_loadings(model, point, design, c)
        for j in range(len(model.groups)) if only_group is None else [only_group]:
            rows = design.group == j
            outer, inner = (loading[rows, None] * GRID for loading in row_loadings)
            probability = apply_inverse_link(
                model.spec.link, eta[rows, None, None] + outer[..., None] + inner[:, None]
            )
            y, probability = design.successes[rows, None, None], probability.clip(1e-300, 1 - 1e-16)
            log_likelihood, cell = (
                xlogy(y, probability) + xlog1py(1 - y, -probability),
                np.unique(cells[rows], return_inverse=True)[1],
            )
            by_cell = np.array(
                [log_likelihood[cell == k].sum(axis=0) for k in range(cell.max() + 1)]
            )
            by_cell += log_softmax(-(GRID**2) / 2)
            at_outer = logsumexp(by_cell, axis=2).sum(axis=0) + log_softmax(-(GRID**2) / 2)
            log_joint[j, c] = logsumexp(at_outer) + np.log(point.weight[0, c])
            weight = np.exp(log_softmax(by_cell, axis=2) + log_softmax(at_outer)[:, None])
            conditional[c, rows] = (weight[cell] * probability).sum(axis=(1, 2))
    return log_joint, (np.exp(log_softmax(log_joint, axis=1))[design.group].T * conditional).sum(
        axis=0
    )


def _compute_loadings(model, point, design, c):
    """Return each row's loadings on two standard normals, and its cell of the second."""
    terms, sigma = model.random_terms, point.sigma[0, c]
    z = np.hstack([design.x[:, term.columns] @ term.loadings.T for term in terms]) * sigma
    finest = int(np.argmax([len(term.levels) for term in terms]))
    if z.shape[1] == 1:
        return (0 * z[:, 0], z[:, 0]), design.level[:, finest]
    if len(terms) == 2:
        return (z[:, 1 - finest], z[:, finest]), design.level[:, finest]
    rho = point.correlation[0, c].sum()
    return (z[:, 0] + rho * z[:, 1], np.sqrt(1 - rho**2) * z[:, 1]), design.group


def assert_close(actual, expected, atol=0.0, rtol=1e-7):
    """`np.testing.assert_allclose`, which here fails on an empty or non-finite value too."""
    assert np.size(actual) and np.isfinite(actual).all(), f"actual is {actual}"
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)


def assert_derivatives_match_differences(density, point):
    """Compare a `LogDensity`'s gradient and Hessian at one point with central differences."""
    _, gradient, hessian = density.compute_derivatives(point)
    steps = 1e-4 * np.eye(point.size)
    above, below = (density.compute_derivatives(point + sign * steps) for sign in (1, -1))
    assert_close(gradient[0], (above.values - below.values) / 2e-4, atol=1e-3, rtol=1e-5)
    assert_close(hessian[0], (above.gradients - below.gradients) / 2e-4, atol=1e-2, rtol=1e-5)
