"""The linear predictor: in the data's units for prediction, and as design matrices for engines."""

from itertools import pairwise

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model

# A matrix product for each run of rows with equal coefficients pays if the runs' mean length times
# the number of effects reaches this.
_MIN_PRODUCT_ELEMENTS = 40


def compute_linear_predictor(
    model: Model, parameters: Parameters, design: Design, component: int
) -> Floats:
    """Return one component's linear predictor by (row, draw). A new level adds nothing."""
    keys = np.column_stack([design.level, design.w])
    run_starts = np.flatnonzero(np.diff(keys, axis=0).any(axis=1)) + 1
    element_count = len(design) * max(len(model.effect_terms), 1)
    if element_count >= _MIN_PRODUCT_ELEMENTS * (len(run_starts) + 1):
        eta = np.empty((len(design), len(parameters)))
        for start, stop in pairwise([0, *run_starts, len(design)]):
            w, levels = design.w[start], design.level[start]
            beta = _compute_row_coefficients(model, parameters, w, levels, component)
            np.matmul(design.x[start:stop], beta.T, out=eta[start:stop])
    else:
        eta = _sum_term_by_term(model, parameters, design, component)
    if design.offsets.size:
        eta += design.offsets.sum(axis=1, keepdims=True)
    return eta


def compute_new_level_sd(
    model: Model, parameters: Parameters, design: Design, component: int
) -> Floats:
    """Return the sd of the normal term that new levels add to the predictor, by (row, draw)."""
    variance = np.zeros((len(design), len(parameters)))
    for term, level in zip(model.random_terms, design.level.T, strict=True):
        if not (is_new := level < 0).any():
            continue
        z = design.x[is_new][:, term.columns] @ term.loadings.T
        sigma, (later, earlier) = parameters.sigma[:, component, term.sigma_slice], term.pairs
        correlation = parameters.correlation[:, component, term.correlation_slice]
        covariance = correlation * sigma[:, later] * sigma[:, earlier]
        added = z**2 @ sigma.T**2 + 2 * (z[:, later] * z[:, earlier]) @ covariance.T
        variance[is_new] += added.clip(0)
    return np.sqrt(variance)


def build_fixed_design(model: Model, design: Design) -> Floats:
    """Return the standardised design matrix, by (row, design column of `ParameterLayout`)."""
    x, w = (
        model.x_scaling.standardise_columns(design.x),
        model.w_scaling.standardise_columns(design.w)[:, 1:],
    )
    terms = model.layout.hierarchical_terms
    products = x[:, terms, None] * w[:, None]
    return np.hstack([x, products.reshape(len(x), len(terms) * w.shape[1])])


def build_effect_design(model: Model, design: Design) -> Floats:
    """Return the column that each standardised effect multiplies, by (row, effect)."""
    columns = [design.x[:, term.columns] @ term.basis.T for term in model.random_terms]
    return np.hstack([np.empty((len(design), 0)), *columns])


def _compute_row_coefficients(
    model: Model, parameters: Parameters, w: Floats, levels: Ints, component: int
) -> Floats:
    """Return the coefficients by (draw, term) of a row with these group predictors and levels."""
    beta = parameters.beta[:, component].copy()
    if len(model.group_terms) > 1:
        gamma = parameters.gamma[:, component]
        beta[:, model.layout.gamma_terms] = np.einsum("dtg,g->dt", gamma, w)
    for term, effects, level in zip(model.random_terms, parameters.effects, levels, strict=True):
        if level >= 0:
            beta[:, term.columns] += effects[:, component, level]
    return beta


def _sum_term_by_term(
    model: Model, parameters: Parameters, design: Design, component: int
) -> Floats:
    """Return the linear predictor without offsets, for rows whose levels change frequently."""
    x, beta, gamma_terms = design.x, parameters.beta[:, component], model.layout.gamma_terms
    if len(model.group_terms) > 1:
        gamma_count = len(gamma_terms) * len(model.group_terms)
        products = (x[:, gamma_terms, None] * design.w[:, None]).reshape(len(x), gamma_count)
        x = np.hstack([np.delete(x, gamma_terms, axis=1), products])
        gamma = parameters.gamma[:, component].reshape(len(beta), gamma_count)
        beta = np.hstack([np.delete(beta, gamma_terms, axis=1), gamma])
    eta = x @ beta.T
    for term, effects, level in zip(
        model.random_terms, parameters.effects, design.level.T, strict=True
    ):
        z = design.x[:, term.columns] * (level >= 0)[:, None]
        for k in np.flatnonzero(z.any(axis=0)):
            row_effects = effects[:, component, :, k].T[level]
            eta += row_effects if (z[:, k] == 1).all() else row_effects * z[:, [k]]
    return np.asarray(eta)
