"""The information about the covariance of two random effects, where that covariance is zero.

There the score of a covariance parameter is a quadratic form in the trials' scores s (Lin 1997):
the sum of K_ij s_i s_j over the pairs of trials in one level, plus the sum of K_ii c_i s_i / 2.
K_ij is the derivative of the covariance of two linear predictors, and c is p'' / p'.
"""

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.fitting.result import FitResult
from hibermimo.likelihood.kernels import compute_inverse_link
from hibermimo.model.linear_predictor import build_effect_design, build_fixed_design
from hibermimo.model.parameters import standardise_coefficients

_STEP = 1e-3  # of the finite differences, on the linear predictor's scale
_MIN_VARIANCE = 1e-8  # of a trial that carries information


def compute_boundary_information(result: FitResult, design: Design) -> Floats | None:
    """Return the information about both variances, and then twice any covariance.

    The coefficients are at their maximum, and are profiled out. The result is None unless the
    model has one component and two effects.
    """
    model, maximum = result.model, result.draws.point.parameters.take_draws(slice(1))
    if model.spec.components > 1 or len(model.effect_terms) != 2:
        return None
    fixed = build_fixed_design(model, design)
    coefficients = model.layout.to_design_columns(standardise_coefficients(model, maximum))[0]
    eta = fixed @ coefficients.T + design.offsets.sum(axis=1, keepdims=True)
    below, probability, above = (
        compute_inverse_link(model.link.code, eta + shift, maximum.shape)[:, 0]
        for shift in (-_STEP, 0, _STEP)
    )
    variance = probability * (1 - probability)
    is_informative = variance > _MIN_VARIANCE
    if not is_informative.any():
        return None
    design = design.take_rows(is_informative)
    derivative = ((above - below) / (2 * _STEP))[is_informative]
    curvature = ((above - 2 * probability + below) / _STEP**2)[is_informative] / derivative
    weight = derivative**2 / variance[is_informative]

    z, root_weight = build_effect_design(model, design), np.sqrt(design.trials * weight)
    levels = design.level[:, model.effect_random_terms]
    pairs = [(0, 0), (1, 1), *[(0, 1)] * model.correlated_pair_count]
    diagonal = np.column_stack([z[:, a] * z[:, b] for a, b in pairs])

    def sum_trial_pairs(a: int, b: int, c: int, d: int) -> float:
        """Return the sum of K_ij(a, b) K_ij(c, d) w_i w_j over all ordered pairs of trials."""
        cells = np.unique(levels[:, a] * (levels.max() + 1) + levels[:, c], return_inverse=True)[1]
        ac, bd, ad, bc = (
            np.bincount(cells, root_weight**2 * z[:, j] * z[:, k])
            for j, k in ((a, c), (b, d), (a, d), (b, c))
        )
        return float(ac @ bd + ad @ bc) / 2

    all_pairs = np.array([[sum_trial_pairs(*row, *column) for column in pairs] for row in pairs])
    self_pairs = diagonal.T * (design.trials * weight**2) @ diagonal
    linear = diagonal * (root_weight * curvature / 2)[:, None]
    fixed = fixed[is_informative] * root_weight[:, None]
    residuals = linear - fixed @ np.linalg.lstsq(fixed, linear)[0]
    return np.asarray((all_pairs - self_pairs) / 2 + residuals.T @ residuals)
