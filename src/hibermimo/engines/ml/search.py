"""The multi-start search for the global maximum of a log density."""

from dataclasses import dataclass

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.engines.ml.newton import find_local_maxima
from hibermimo.likelihood.density import LogDensity
from hibermimo.likelihood.parameterization import (
    ANGLE,
    COEFFICIENT,
    SIGMA,
    UnconstrainedParameterization,
)

DEFAULT_START_COUNT = 50  # an optimum that 1 start in 10 reaches is then missed once in 200 fits
AGREEMENT_TOLERANCE = 0.01  # starts whose final log densities differ by less than this agree
_MIN_AGREEING_STARTS, _EXTRA_START_COUNT = 4, 150
_SEARCH_TOLERANCE = 1e-5
_COARSE_TOLERANCE = 1e-3  # above the error of the coarse quadrature
_FINAL_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Maximum:
    """The highest maximum that a search reached."""

    point: Floats  # in unconstrained coordinates
    value: float
    information: Floats  # minus the Hessian
    converged: bool
    start_values: Floats  # the log density at which each start ended
    second_mode_gap: float | None = None  # `value` minus that of the second highest maximum

    @property
    def agreeing_count(self) -> int:
        """The number of starts that ended at this maximum's value."""
        return int((self.start_values > self.value - AGREEMENT_TOLERANCE).sum())


def fit_pooled_regression(parameterization: UnconstrainedParameterization) -> tuple[Floats, float]:
    """Fit one regression for all components. Return its unconstrained point and log-likelihood."""
    basis, roles = parameterization.pooled_basis, parameterization.pooled_roles
    density = LogDensity(parameterization, is_pooled=True).use_coarse_grid()
    start = parameterization.build_default_point(basis, roles)
    # This fit only centres the starts, so it need not follow a separation far.
    pooled = find_local_maxima(
        density, start[None], parameterization.get_bounds(roles), tolerance=0.01
    )
    return parameterization.to_unconstrained(pooled.points @ basis.T)[0], float(pooled.values[0])


def build_starts(
    parameterization: UnconstrainedParameterization, rng: np.random.Generator
) -> Floats:
    """Return the starts that the model's `optimiser` settings specify: (start, coordinate)."""
    settings = parameterization.model.spec.optimiser
    if settings.start:
        return parameterization.to_unconstrained(parameterization.expand_start(settings.start))
    default_count = DEFAULT_START_COUNT if parameterization.has_latent_labels else 1
    return draw_random_starts(parameterization, settings.starts or default_count, rng)


def draw_random_starts(
    parameterization: UnconstrainedParameterization, count: int, rng: np.random.Generator
) -> Floats:
    """Draw `count` starts at log-uniform distances from the pooled fit: (start, coordinate).

    A single start for a model with no missing label is the default point, and is not random.
    """
    roles = parameterization.roles
    if not parameterization.has_latent_labels and count == 1:
        return parameterization.build_default_point(parameterization.basis, roles)[None]
    centre = fit_pooled_regression(parameterization)[0]
    scale = np.hypot(1, np.abs(centre[roles == SIGMA]).max(initial=0))
    distance = scale * np.exp(rng.uniform(np.log(0.3), np.log(3), (count, 1)))
    noise = rng.standard_normal((count, len(roles)))
    coefficient_count = max(int((roles == COEFFICIENT).sum()), 1)
    shift = distance * noise * np.sqrt(parameterization.shape[0] / coefficient_count)
    sigma = np.maximum(np.abs(centre), 0.3) * np.exp(0.6 * noise - 0.3)
    conditions = [roles == COEFFICIENT, roles == SIGMA, roles == ANGLE]
    return np.asarray(np.select(conditions, [centre + shift, sigma, np.pi / 2 + noise / 2], noise))


def find_maximum(density: LogDensity, starts: Floats) -> Maximum:
    """Maximise `density` coarsely from each row of `starts`, then precisely from the best."""
    parameterization = density.parameterization
    bounds = parameterization.get_bounds(parameterization.roles)
    has_double_integral = parameterization.nesting.outer is not None
    relative_values, secondary_maxima = np.zeros(1), np.zeros(0)
    if len(starts) > 1 or has_double_integral:
        tolerance = _COARSE_TOLERANCE if has_double_integral else _SEARCH_TOLERANCE
        coarse = find_local_maxima(density.use_coarse_grid(), starts, bounds, tolerance)
        relative_values = coarse.values - coarse.values.max()
        secondary_maxima = relative_values[
            coarse.converged & (relative_values < -AGREEMENT_TOLERANCE)
        ]
        starts = coarse.points[[coarse.values.argmax()]]
    best = find_local_maxima(density, starts, bounds, _FINAL_TOLERANCE)
    point, sign = parameterization.normalise_signs(best.points[0])
    return Maximum(
        point=point,
        value=float(best.values[0]),
        information=best.information[0] * np.outer(sign, sign),
        converged=bool(best.converged[0]),
        start_values=relative_values + best.values[0],
        second_mode_gap=-float(secondary_maxima.max()) if len(secondary_maxima) else None,
    )


def find_global_maximum(density: LogDensity, starts: Floats, rng: np.random.Generator) -> Maximum:
    """Run `find_maximum`, and add 150 random starts if fewer than 4 default starts agree.

    If few starts reach the best maximum, a higher one may have a smaller basin still.
    """
    parameterization = density.parameterization
    best, settings = find_maximum(density, starts), parameterization.model.spec.optimiser
    has_default_starts = (
        parameterization.has_latent_labels and not settings.start and not settings.starts
    )
    if not has_default_starts or best.agreeing_count >= _MIN_AGREEING_STARTS:
        return best
    extra_starts = draw_random_starts(parameterization, _EXTRA_START_COUNT, rng)
    return find_maximum(density, np.vstack([starts, extra_starts]))
