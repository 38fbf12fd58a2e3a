"""The standard errors, confidence intervals and notes of a likelihood fit's parameters."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from hibermimo.arrays import Bools, Floats
from hibermimo.engines import parameter_notes as notes
from hibermimo.engines.ml.curvature import MIN_DESIGN_EFFECT, Curvature
from hibermimo.engines.ml.profile import ZERO_SIGMA, SigmaProfile
from hibermimo.engines.ml.uncentred import uncentre_effects
from hibermimo.intervals import INTERVAL_QUANTILES, compute_critical_value
from hibermimo.likelihood.parameterization import ANGLE, SIGMA
from hibermimo.study.models import MAX_SIGMA

_CORRELATION_TOLERANCE = 1e-6  # from 1 or -1
# Of a parameter's sd, for each unit of a flat axis, whose sd is at least 30 units.
_MIN_FLAT_LOADING = 0.03
_SIGNS = np.array([[-1], [1]])


def summarise_parameters(
    curvature: Curvature, point: Floats, draw_points: Floats, normal_scores: Floats
) -> pd.DataFrame:
    """Return the rows of estimates.csv that belong to no single group, for the estimate `point`.

    Intervals are Wald's, with a t reference for few groups, and a weight's is on the logit scale. A
    sigma's is the profile likelihood's, and a separated coefficient's is open on one side.
    `normal_scores` are those that gave `draw_points`.
    """
    parameterization, maximum = curvature.parameterization, curvature.maximum
    estimate, at_maximum = curvature.compute_population_values(np.array([point, maximum.point]))
    table = parameterization.model.layout.build_table(with_levels=False)
    is_sigma, is_correlation, is_weight = (
        table["parameter"].to_numpy() == kind for kind in ("sigma", "correlation", "weight")
    )
    is_covariance = is_sigma | is_correlation
    # The reported value of each sigma when its standardised value is 1.
    unit_point = parameterization.build_default_point(
        parameterization.basis, parameterization.roles
    )
    sigma_unit = np.where(is_sigma, curvature.compute_population_values(unit_point[None])[0], 1)
    is_at_zero = is_sigma & (at_maximum < ZERO_SIGMA * sigma_unit)

    jacobian = curvature.compute_jacobian()
    sd, lacks_clusters = _compute_standard_errors(curvature, jacobian, is_weight)
    lacks_clusters &= ~is_covariance
    margin = curvature.critical_value * sd
    if curvature.adjusted_covariance:
        scale, degrees_of_freedom = curvature.adjusted_covariance.compute_marginal_references()
        margin = np.where(is_weight, margin, scale * compute_critical_value(degrees_of_freedom))
    bounds = _compute_wald_bounds(estimate, margin, is_weight)
    bounds[:, is_sigma] = _compute_sigma_bounds(curvature, is_sigma, jacobian)
    if parameterization.nesting.is_correlated:
        profile_points = curvature.compute_profile_points(normal_scores)
        bounds[:, is_correlation] = _compute_quantile_bounds(
            curvature, profile_points, is_correlation
        )
    bounds[is_sigma & (bounds < ZERO_SIGMA * sigma_unit)] = 0

    is_open, is_undetermined = _find_flat_parameters(curvature, jacobian, sd)
    is_open &= ~(is_covariance | is_weight)
    is_undetermined[is_weight] = sd[is_weight] > 1
    is_undetermined &= ~is_at_zero
    for row in np.flatnonzero(is_correlation):
        is_component_sigma = is_sigma & (table["component"] == table["component"].iloc[row])
        is_undetermined[row] |= is_at_zero[is_component_sigma].any()
        if (bounds[0, is_component_sigma] == 0).any():  # if a sigma is zero, any correlation fits
            bounds[:, row] = -1, 1
    is_at_one = is_correlation & (np.abs(at_maximum) > 1 - _CORRELATION_TOLERANCE)
    is_at_one &= _has_singular_covariance(curvature)
    is_separated = is_open.any(axis=0)
    if is_separated.any():
        quantiles = _compute_quantile_bounds(curvature, draw_points, is_separated)
        bounds[:, is_separated] = np.where(is_open[:, is_separated], _SIGNS * np.inf, quantiles)
    sd[is_separated | is_undetermined | is_at_one | is_at_zero | lacks_clusters] = np.nan
    bounds[:, is_undetermined | lacks_clusters] = np.nan

    reached_limit = (maximum.point[parameterization.roles == SIGMA] >= MAX_SIGMA).any()
    conditions = {
        notes.UNBOUNDED: is_sigma & (at_maximum > sigma_unit * MAX_SIGMA / 2) & reached_limit,
        notes.UNDETERMINED: is_undetermined,
        notes.SEPARATION: is_separated,
        notes.FEW_CLUSTERS: lacks_clusters,
        notes.AT_ZERO: is_at_zero,
        notes.AT_ONE: is_at_one,
        notes.NEAR_ZERO: is_sigma & (bounds[0] == 0),
    }
    note = np.select(list(conditions.values()), list(conditions), "")
    lower, upper = np.minimum(bounds[0], estimate), np.maximum(bounds[1], estimate)
    return table.assign(estimate=estimate, sd=sd, lower=lower, upper=upper, note=note)


def _compute_standard_errors(
    curvature: Curvature, jacobian: Floats, is_weight: Bools
) -> tuple[Floats, Bools]:
    """Return the delta method's standard errors, and where a design makes them spuriously zero."""
    design_factor = curvature.design_factor
    sd = np.linalg.norm(jacobian @ design_factor, axis=1)
    model_sd = np.linalg.norm(jacobian @ curvature.model_factor, axis=1)
    is_spurious = sd < np.sqrt(MIN_DESIGN_EFFECT) * model_sd
    # Weights are bounded, so even a large error along a ridge may leave them well determined.
    ridges = [
        axis.sd * axis.direction
        for axis in curvature.profiled_axes
        if axis.is_flat and axis.kind != "separated"
    ]
    weight_factor = np.column_stack([design_factor, *ridges])
    sd[is_weight] = np.linalg.norm(jacobian[is_weight] @ weight_factor, axis=1)
    return sd, is_spurious


def _compute_wald_bounds(estimate: Floats, margin: Floats, is_weight: Bools) -> Floats:
    """Return `estimate` -/+ `margin` by (lower or upper, parameter); for weights, on the logit."""
    bounds = estimate + margin * _SIGNS
    weight = estimate[is_weight].clip(1e-12, 1 - 1e-12)
    logit_margins = (bounds[:, is_weight] - estimate[is_weight]) / (weight * (1 - weight))
    bounds[:, is_weight] = expit(logit(weight) + logit_margins)
    return np.asarray(bounds)


def _compute_sigma_bounds(curvature: Curvature, is_sigma: Bools, jacobian: Floats) -> Floats:
    """Return the reported sigmas' profile limits, by (lower or upper, sigma)."""
    roles, profiles = curvature.parameterization.roles, curvature.sigma_axes.profiles
    indices = np.flatnonzero(roles == SIGMA)
    if not len(indices):
        return np.empty((2, 0))
    # By (reported, standardised) sigma: the first's value when the second alone is 1.
    unit_points = np.eye(len(roles))[indices] + np.pi / 2 * (roles == ANGLE)
    scales = curvature.compute_population_values(unit_points)[:, is_sigma].T
    is_used = scales > 1e-9 * scales.max(axis=1, keepdims=True)
    is_proportional = is_used.sum(axis=1) == 1
    is_reported = is_used[is_proportional].any(axis=0)
    # An intercept's sigma also depends on that of its correlated slope, which has a row of its own.
    columns = np.where(is_proportional[:, None], is_used, is_used & ~is_reported).argmax(axis=1)
    if not is_proportional.all():
        density, maximum = uncentre_effects(curvature.density.use_coarse_grid(), curvature.maximum)
    limits = np.outer([1, 1], curvature.maximum.point[indices])
    for column, row in zip(*np.unique(columns, return_index=True), strict=True):
        if (profile := profiles[column]) and not is_proportional[row]:
            profile = SigmaProfile.from_maximum(
                density,
                maximum,
                int(indices[column]),
                curvature.compute_critical_root(jacobian[is_sigma][row]),
                MAX_SIGMA * scales[row].sum() / scales[row, column],
                with_tails=False,
            )
        if profile:
            limits[:, column] = profile.compute_limits()
    return np.asarray(limits[:, columns] * scales[np.arange(len(columns)), columns])


def _compute_quantile_bounds(curvature: Curvature, draw_points: Floats, mask: Bools) -> Floats:
    """Return the draws' equal-tailed limits for the parameters in `mask`."""
    values = curvature.compute_population_values(draw_points)[:, mask]
    return np.asarray(np.quantile(values, INTERVAL_QUANTILES, axis=0))


def _find_flat_parameters(
    curvature: Curvature, jacobian: Floats, sd: Floats
) -> tuple[Bools, Bools]:
    """Return which limits a separation leaves open, and which parameters are undetermined.

    The first is by (lower or upper, parameter). The second marks those on any other flat axis.
    """
    is_open, is_undetermined = np.zeros((2, len(sd)), dtype=bool), np.zeros(len(sd), dtype=bool)
    min_change = np.maximum(_MIN_FLAT_LOADING * sd, 1e-6 * np.abs(jacobian).max(axis=1))
    for axis in curvature.profiled_axes:
        if axis.is_flat and axis.kind != "angle":
            change = jacobian @ axis.direction
            is_changed = np.abs(change) > min_change
            if axis.kind == "separated":
                is_open |= is_changed & np.array([change > 0, change < 0])
            else:
                is_undetermined |= is_changed
    return is_open, is_undetermined


def _has_singular_covariance(curvature: Curvature) -> bool:
    """Return whether two standardised effects have a correlation of 1 or -1.

    The reported correlation cannot show this: far from the data, as at the year 0, any intercept
    is almost determined by its slope.
    """
    angles = curvature.maximum.point[curvature.parameterization.roles == ANGLE]
    return bool((np.abs(np.cos(angles)) > 1 - _CORRELATION_TOLERANCE).any())
