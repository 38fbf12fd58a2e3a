"""The likelihood in coordinates whose sigmas are proportional to the reported ones.

A correlated intercept is estimated at the mean of the slope's column, but reported where that
column is zero. Its reported sigma can be profiled only where it is a coordinate.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.engines.ml.search import Maximum
from hibermimo.likelihood.density import LogDensity
from hibermimo.model.nesting import convert_polar_to_loadings


def uncentre_effects(density: LogDensity, maximum: Maximum) -> tuple[LogDensity, Maximum]:
    """Return the same likelihood and maximum of two correlated effects, in those coordinates."""
    parameterization = copy(density.parameterization)
    nesting, units = parameterization.nesting, parameterization.units
    order = np.ix_(nesting.outer_columns, nesting.outer_columns)
    to_reported = parameterization.model.random_terms[0].to_reported[order]
    shear = to_reported / np.diag(to_reported)
    columns = units.outer @ np.linalg.inv(shear).T
    parameterization.units = units._replace(outer=columns, inner=columns[:, 1].copy())
    density = replace(density, parameterization=parameterization)

    expanded = parameterization.expand_points(maximum.point[None])
    slots = parameterization.covariance_slots
    expanded[..., slots] = _transform_polar(expanded[..., slots], shear)
    point = parameterization.to_unconstrained(expanded)
    information = -density.compute_derivatives(point).hessians[0]
    return density, replace(maximum, point=point[0], information=information)


def _transform_polar(polar: Floats, matrix: Floats) -> Floats:
    """Return the polar coordinates of the (outer, inner) effects times `matrix`."""
    loadings = convert_polar_to_loadings(polar)
    # Each effect's loadings on the two independent variables, as a complex number.
    effects = np.stack([loadings[..., 0], loadings[..., 1] + 1j * loadings[..., 2]], axis=-1)
    outer, inner = np.moveaxis(effects @ matrix, -1, 0)
    angle = np.abs(np.angle(inner) - np.angle(outer))
    return np.stack([np.abs(outer), angle, np.abs(inner)], axis=-1)
