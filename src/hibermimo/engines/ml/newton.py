"""Newton's method in a trust region, from many starts at once."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hibermimo.arrays import Bools, Floats
from hibermimo.likelihood.density import Derivatives

MIN_CURVATURE = 1e-3  # a curvature below this leaves a standard error above 30
_MAX_ITERATIONS = 300
_MIN_RADIUS, _MAX_RADIUS = 1e-7, 30.0  # of the trust region
_PRUNING_INTERVAL = 8  # iterations between checks for starts that cannot reach the best value


class Objective(Protocol):
    """A function to maximise, such as a `LogDensity`."""

    def compute_derivatives(self, points: Floats) -> Derivatives:
        """Return its values, gradients and Hessians at `points`, of shape (point, coordinate)."""


@dataclass(frozen=True)
class LocalMaxima:
    """Where Newton's method ended from each start. The first axis of each field is the start."""

    points: Floats
    values: Floats
    information: Floats  # minus the Hessian; zero for a coordinate that is held at its bound
    converged: Bools


def find_local_maxima(
    density: Objective, starts: Floats, bounds: Floats, tolerance: float
) -> LocalMaxima:
    """Maximise `density` from each row of `starts`, subject to |coordinate| <= `bounds`.

    A start has converged when its predicted gain is below `tolerance`. Along each eigenvector of
    the Hessian the step is gradient / |curvature|, which leaves a saddle point as fast as it
    approaches a maximum. A start that improves too slowly to overtake the best one is abandoned.
    """
    points = starts.clip(-bounds, bounds)
    values, gradients, hessians = _evaluate_density(density, points)
    radius, converged = np.ones(len(points)), np.zeros(len(points), dtype=bool)
    active, values_at_pruning = np.flatnonzero(values > -np.inf), values.copy()
    for iteration in range(1, _MAX_ITERATIONS + 1):
        gradient, information = _mask_bounded_coordinates(
            bounds, points[active], gradients[active], hessians[active]
        )
        curvature, eigenvectors = np.linalg.eigh(information)
        gradient = (gradient[:, None] @ eigenvectors)[:, 0]
        step = gradient / (np.abs(curvature) + 1e-9)
        is_stationary = (gradient * step).sum(axis=1) / 2 < tolerance
        converged[active] = is_stationary & (curvature[:, 0] > -MIN_CURVATURE)
        # At a saddle point the gradient vanishes, so step along the most negative curvature.
        step[is_stationary, 0] = np.copysign(1, gradient[is_stationary, 0])
        continues = ~converged[active] & (radius[active] > _MIN_RADIUS)
        if iteration % _PRUNING_INTERVAL == 0:
            recent_gain = values[active] - values_at_pruning[active]
            continues &= values[active] + 20 * recent_gain + 0.5 > values.max()
            values_at_pruning = values.copy()
        active = active[continues]
        step, gradient, curvature, eigenvectors = (
            array[continues] for array in (step, gradient, curvature, eigenvectors)
        )
        if not len(active):
            break

        step = step.clip(-radius[active, None], radius[active, None])
        proposals = (points[active] + (eigenvectors @ step[..., None])[..., 0]).clip(
            -bounds, bounds
        )
        at_proposals = _evaluate_density(density, proposals)
        gain = at_proposals.values - values[active]
        expected_gain = (step * (gradient - curvature * step / 2)).sum(axis=1)
        # Below this, a difference of two values is rounding and quadrature error.
        noise = 1e-9 * (1 + np.abs(values[active]))
        radius[active] = _compute_next_radius(radius[active], step, gain + noise, expected_gain)
        is_accepted = gain > -noise
        state = points, values, gradients, hessians
        for current, proposed in zip(state, (proposals, *at_proposals), strict=True):
            current[active[is_accepted]] = proposed[is_accepted]
    information = _mask_bounded_coordinates(bounds, points, gradients, hessians)[1]
    return LocalMaxima(points, values, information, converged)


def _evaluate_density(density: Objective, points: Floats) -> Derivatives:
    """Return the derivatives, with a value of -inf wherever the value or Hessian is not finite."""
    with np.errstate(all="ignore"):
        values, gradients, hessians = density.compute_derivatives(points)
        is_finite = np.isfinite(values + hessians.sum(axis=(1, 2)))
    return Derivatives(np.where(is_finite, values, -np.inf), gradients, hessians)


def _mask_bounded_coordinates(
    bounds: Floats, points: Floats, gradients: Floats, hessians: Floats
) -> tuple[Floats, Floats]:
    """Return the gradients and information, zeroed in coordinates whose bound is active."""
    is_free = (np.abs(points) < bounds) | (gradients * points < 0)
    return gradients * is_free, -hessians * (is_free[:, :, None] & is_free[:, None, :])


def _compute_next_radius(radius: Floats, step: Floats, gain: Floats, expected: Floats) -> Floats:
    """Shrink each trust region after a `gain` far below the `expected` one, else let it grow."""
    length = np.abs(step).max(axis=1)
    expanded = np.where(gain > 0.6 * expected, 2 * length, 0).clip(max=_MAX_RADIUS)
    return np.asarray(np.where(gain < 0.2 * expected, length / 3, np.maximum(radius, expanded)))
