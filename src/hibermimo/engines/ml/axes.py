"""Independent axes of uncertainty about a maximum, profiled where it is near a boundary.

An axis is a direction from the maximum, in free coordinates. A draw is the maximum plus one
independent step along each axis. Along a normal axis, the step is a standard normal score times
the standard error. An axis is flat if the Hessian gives it no usable standard error, and curved
otherwise. Every normal axis is curved.

A normal approximation fails for a sigma near zero, and for a probability near 0 or 1, whose log
odds are bounded on one side only. Each such quantity gets a profiled axis, along which the other
parameters follow by regression. The drop in log-likelihood along that axis maps a standard normal
score to a step: the score is the likelihood root, the square root of twice the drop. A sigma's axis
has no steps here, since sigma_axes.py takes them from its profile likelihood.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.special import log_ndtr

from hibermimo.arrays import Floats
from hibermimo.engines.ml.search import Maximum
from hibermimo.likelihood.density import LogDensity
from hibermimo.likelihood.parameterization import ANGLE, SIGMA, UnconstrainedParameterization
from hibermimo.links import LINKS_BY_CODE

# Standard errors of a linear predictor above which its likelihood is skewed, and flat.
_WEAK_SD, _FLAT_SD = 0.6, 30.0
_MAX_WEAK_AXES = 40
_MAX_SCORE = 3.5
_MAX_TAIL_RATIO = 3  # a profiled step over the normal approximation's
_FLAT_ROOT = 0.3  # below this likelihood root, the likelihood counts as constant
_CERTAIN_LOG_ODDS = 12.0
_UNINFORMED_SD = 3.0  # of log odds that no row informs, so that their probability spans 0 to 1
_REFINEMENT_COUNT, _POINTS_PER_REFINEMENT = 3, 6
# If the roots at these multiples of the standard error are within this relative tolerance of the
# multiples themselves, a slice is nearly normal and needs no more points.
_PROBE_SCORES, _NORMAL_TOLERANCE = np.array([1.0, 2.0, 3.3]), 0.3

# weak: a linear predictor with a large standard error. separated: flat towards a probability of
# 0 or 1. uninformed: flat, as no row depends on it. ridge: flat only at the maximum, where
# parameters compensate for each other.
type AxisKind = Literal["sigma", "angle", "weak", "separated", "uninformed", "ridge"]


@dataclass(frozen=True)
class ProfiledAxis:
    """A direction from the maximum, with the step that corresponds to each normal score."""

    kind: AxisKind
    direction: Floats  # in free coordinates; it changes the axis's quantity by 1
    sd: float  # of that quantity, from the curvature
    scores: Floats = field(default_factory=lambda: np.zeros(1))  # increasing normal scores
    steps: Floats = field(default_factory=lambda: np.zeros(1))  # along `direction`, for each score

    @property
    def is_flat(self) -> bool:
        """Whether the curvature gives its quantity no usable standard error."""
        return self.sd > _FLAT_SD if self.is_covariance_parameter else self.kind != "weak"

    @property
    def is_covariance_parameter(self) -> bool:
        """Whether its quantity is a sigma, or the angle whose cosine is a correlation."""
        return self.kind in ("sigma", "angle")

    def compute_displacements(self, scores: Floats) -> Floats:
        """Return the displacement from the maximum for each score, by (score, coordinate)."""
        return np.outer(np.interp(scores, self.scores, self.steps), self.direction)


def compute_axes(density: LogDensity, maximum: Maximum) -> tuple[list[ProfiledAxis], Floats]:
    """Return the profiled axes, and a column of one standard error for each normal axis."""
    parameterization = density.parameterization
    eigenvalues, eigenvectors = np.linalg.eigh(maximum.information)
    # `factor @ factor.T` is the covariance that no profiled axis accounts for yet.
    factor = eigenvectors / np.sqrt(eigenvalues.clip(1e-13 * max(eigenvalues.max(), 1e-10)))
    profiler, axes = _AxisProfiler(density.use_coarse_grid(), maximum), []

    def extract_directions(loadings: Floats) -> Floats:
        """Condition `factor` on the quantities with these `loadings`, and return their directions.

        Each direction changes its quantity by 1, and the other given quantities not at all.
        """
        directions = factor @ np.linalg.pinv(loadings, rtol=0)
        factor[:] -= directions @ loadings
        return np.asarray(directions.T)

    for role in (SIGMA, ANGLE):
        for index in np.flatnonzero(parameterization.roles == role):
            sd = float(np.linalg.norm(factor[index]))
            direction = extract_directions(factor[[index]])[0]
            if role == SIGMA:
                axes.append(ProfiledAxis("sigma", direction, sd))
            else:
                axes.append(profiler.build_angle_axis(direction, sd, float(maximum.point[index])))

    log_odds, loadings = _find_weak_predictors(parameterization, maximum.point, factor)
    # Of the rows that a separation leaves free, those nearest to zero bound it.
    flat_sds, residuals = _select_pivots(
        log_odds, loadings, _FLAT_SD, len(factor), nearest_first=True
    )
    for row, direction in zip(flat_sds, extract_directions(loadings[list(flat_sds)]), strict=True):
        axes.append(profiler.build_flat_axis(direction, flat_sds[row], float(log_odds[row])))

    weak_sds = _select_pivots(log_odds, residuals, _WEAK_SD, _MAX_WEAK_AXES, nearest_first=False)[0]
    for row, sd in weak_sds.items():
        loading = residuals[row].copy()
        axes.append(profiler.build_weak_axis(extract_directions(loading[None])[0], sd))
        residuals -= np.outer(residuals @ loading, loading) / sd**2
    singular_vectors, singular_values, _ = np.linalg.svd(factor)
    return axes, (singular_vectors * singular_values)[:, : len(factor) - len(axes)]


def _select_pivots(
    log_odds: Floats, loadings: Floats, max_sd: float, max_count: int, nearest_first: bool
) -> tuple[dict[int, float], Floats]:
    """Select rows by pivoted Cholesky, until no other's conditional sd exceeds `max_sd`.

    Returns each pivot's sd given the earlier pivots, and the residual loadings. With
    `nearest_first` the next pivot has the `log_odds` nearest to zero, otherwise the largest sd.
    """
    pivots: dict[int, float] = {}
    residuals = loadings.copy()
    while len(pivots) < max_count:
        sd = np.linalg.norm(residuals, axis=1)
        # Far from zero, a large error in the log odds hardly changes the probability.
        effective_sd = sd / np.hypot(1, log_odds / 10)
        if not (effective_sd > max_sd).any():
            break
        priority = -np.abs(log_odds) if nearest_first else effective_sd
        row = int(np.where(effective_sd > max_sd, priority, -np.inf).argmax())
        pivots[row], unit_vector = float(sd[row]), residuals[row] / sd[row]
        residuals -= np.outer(residuals @ unit_vector, unit_vector)
    return pivots, residuals


def _find_weak_predictors(
    parameterization: UnconstrainedParameterization, point: Floats, factor: Floats
) -> tuple[Floats, Floats]:
    """Return the linear predictors, of outcomes and membership, whose sd exceeds `_WEAK_SD`.

    The result is their values at `point`, and their loadings on the columns of `factor`.
    """
    units, column_count = parameterization.units, parameterization.column_count
    # By (component, slot), the value at the maximum and then the loading on each axis.
    expanded = np.moveaxis(parameterization.expand_points(np.vstack([point, factor.T])), 0, 2)
    label = np.repeat(units.label, np.diff(units.row_starts))
    membership = units.m[: 1 if units.m.shape[1] == 1 else None]
    regressions = [
        (units.x[np.isin(label, [-1, component])], slots[:column_count])
        for component, slots in enumerate(expanded)
    ]
    regressions += [
        (membership, slots[parameterization.covariance_slots.stop :]) for slots in expanded[1:]
    ]
    parts = []
    for design_matrix, coefficients in regressions:
        predictors = design_matrix @ coefficients
        parts.append(predictors[np.linalg.norm(predictors[:, 1:], axis=1) > _WEAK_SD])
    weak_predictors = np.vstack(parts)
    return weak_predictors[:, 0], weak_predictors[:, 1:]


@dataclass(frozen=True)
class _AxisProfiler:
    """Builds axes from slices of the log-likelihood through its maximum."""

    density: LogDensity
    maximum: Maximum

    def build_weak_axis(self, direction: Floats, sd: float) -> ProfiledAxis:
        """Return the axis of a linear predictor that is bounded on both sides."""
        lower, upper = (self._profile_side(sign * direction, sd) for sign in (-1, 1))
        return _join_sides("weak", direction, sd, lower, upper)

    def build_angle_axis(self, direction: Floats, sd: float, angle: float) -> ProfiledAxis:
        """Return the axis of a correlation's `angle`, whose steps end at 0 and pi."""
        lower, upper = (
            self._profile_side(sign * direction, min(sd, np.pi), max_step)
            for sign, max_step in ((-1, angle), (1, np.pi - angle))
        )
        return _join_sides("angle", direction, sd, lower, upper)

    def build_flat_axis(self, direction: Floats, sd: float, log_odds: float) -> ProfiledAxis:
        """Return an uninformed, ridge or separated axis, by where the likelihood drops."""
        parameterization = self.density.parameterization
        towards_zero = -direction if log_odds > 0 else direction
        sigma = np.abs(self.maximum.point[parameterization.roles == SIGMA]).max(initial=0)
        link = LINKS_BY_CODE[parameterization.units.link]
        scale = np.hypot(1, sigma / 1.7) * link.predictor_scale
        roots, steps = self._tabulate_roots(towards_zero, abs(log_odds) + _CERTAIN_LOG_ODDS * scale)
        if roots[-1] < _FLAT_ROOT:
            scores = np.array([-_MAX_SCORE, _MAX_SCORE])
            steps = _UNINFORMED_SD * scale * scores - log_odds
            return ProfiledAxis("uninformed", direction, sd, scores, steps)
        if self._tabulate_roots(-towards_zero, _CERTAIN_LOG_ODDS * scale)[0][-1] >= _FLAT_ROOT:
            return replace(self.build_weak_axis(direction, _UNINFORMED_SD), kind="ridge", sd=sd)
        # As for no event in n trials, whose mid-p distribution leaves half of the draws at zero,
        # and has the limit 3 / n: the tail probability is half the likelihood ratio.
        scores = np.linspace(0, _MAX_SCORE, 36)
        target_roots = np.sqrt((-2 * (np.log(2) + log_ndtr(-scores))).clip(0))
        steps = np.interp(target_roots, roots, steps)
        return ProfiledAxis("separated", towards_zero, sd, scores, steps)

    def _profile_side(
        self, direction: Floats, sd: float, max_step: float = np.inf
    ) -> tuple[Floats, Floats]:
        """Return non-negative scores, and the step along `direction` for each."""
        steps = sd * _PROBE_SCORES
        roots = self._compute_roots(direction, steps) if steps[-1] < max_step else 0 * steps
        if (np.abs(roots / _PROBE_SCORES - 1) < _NORMAL_TOLERANCE).all():
            # Extrapolate linearly, past `_MAX_SCORE`.
            roots, steps = (
                np.r_[0, values, values[-1] + 9 * (values[-1] - values[-2])]
                for values in (roots, steps)
            )
        else:
            reach = min(_MAX_TAIL_RATIO * _MAX_SCORE * sd, max_step)
            roots, steps = self._tabulate_roots(direction, reach)
        # A slice that levels off has met another maximum, or a boundary.
        scores = np.linspace(0, _MAX_SCORE, 36)
        steps = np.minimum(np.interp(scores, roots, steps), _MAX_TAIL_RATIO * sd * scores)
        steps = steps.clip(max=max_step)
        # A design effect inflates the scores, so extrapolate linearly.
        extrapolated_step = min(steps[-1] + 200 * (steps[-1] - steps[-2]), max_step)
        return np.append(scores, scores[-1] + 200 * scores[1]), np.append(steps, extrapolated_step)

    def _compute_roots(self, direction: Floats, steps: Floats) -> Floats:
        """Return the likelihood root at each of `steps` along `direction`."""
        points = self.maximum.point + np.outer(steps, direction)
        drop = self.density.compute_drop(self.maximum.value, points)
        return np.asarray(np.sqrt(2 * drop.clip(0)))

    def _tabulate_roots(self, direction: Floats, max_step: float) -> tuple[Floats, Floats]:
        """Return strictly increasing likelihood roots, and their steps on an adaptive grid."""
        steps, roots, low, high = np.zeros(1), np.zeros(1), 0.0, max_step
        for _ in range(_REFINEMENT_COUNT):
            new_steps = np.linspace(low, high, _POINTS_PER_REFINEMENT + 1)[1:]
            steps = np.append(steps, new_steps)
            roots = np.append(roots, self._compute_roots(direction, new_steps))
            order = np.argsort(steps)
            steps, roots = steps[order], np.maximum.accumulate(roots[order])
            # Refine the range over which the log-likelihood drops.
            spacing = new_steps[1] - new_steps[0]
            low = steps[roots < _FLAT_ROOT][-1]
            high = steps[min(int(np.searchsorted(roots, _MAX_SCORE)), len(steps) - 1)]
            if not 0 < high - low < 0.7 * _POINTS_PER_REFINEMENT * spacing:
                break
            high = low + (high - low) * _POINTS_PER_REFINEMENT / (_POINTS_PER_REFINEMENT + 1)
        return roots + 1e-9 * np.arange(len(roots)), steps


def _join_sides(
    kind: AxisKind,
    direction: Floats,
    sd: float,
    lower: tuple[Floats, Floats],
    upper: tuple[Floats, Floats],
) -> ProfiledAxis:
    """Return the axis whose two sides have the (scores, steps) `lower`, negated, and `upper`."""
    scores, steps = (
        np.append(-below[:0:-1], above) for below, above in zip(lower, upper, strict=True)
    )
    return ProfiledAxis(kind, direction, sd, scores, steps)
