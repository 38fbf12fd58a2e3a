"""The profile likelihood of one sigma: the maximum over all the other parameters at each value.

Newton's method follows the maximum outwards from the estimate, starting each node from the tangent
at the nearest one. A node gives the likelihood root and its exact slope, so cubic interpolation
needs two or three nodes on each side.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.engines.ml.newton import MIN_CURVATURE, find_local_maxima
from hibermimo.engines.ml.search import Maximum, draw_random_starts
from hibermimo.likelihood.density import Derivatives, LogDensity
from hibermimo.study.models import MAX_SIGMA

ZERO_SIGMA = 1e-3  # a standardised sigma below this is reported as zero
# Of the predicted gain, which is then added to the value: in a tail, near a limit, and where a
# mixture's ridges make it less reliable or it decides whether an interval reaches zero.
_TAIL_TOLERANCE, _GAIN_TOLERANCE, _STRICT_TOLERANCE = 0.2, 0.02, 5e-4
_MAX_NODE_COUNT = 14  # on each side
_LIMIT_TOLERANCE = 0.08  # relative distance from a limit to the nearest node, in root and in sigma
_TAIL_RATIO = 1.7  # of the last node's target root to the critical root
_POINTS_PER_SEGMENT = 32
_ZERO_START_COUNT = 12
_EXTRAPOLATED_ROOT = 100.0


@dataclass(frozen=True)
class ProfileNode:
    """The conditional maximum at one value of the sigma. Arrays are in free coordinates."""

    sigma: float
    point: Floats
    root: float  # the square root of the likelihood-ratio statistic
    root_slope: float  # its derivative in the distance from the estimate
    tangent: Floats  # the derivative of `point` in the sigma
    information: Floats


@dataclass(frozen=True)
class SigmaProfile:
    """The signed likelihood root as an increasing function of one sigma."""

    estimate: float
    critical_root: float
    roots: Floats
    sigmas: Floats  # for each of `roots`
    nodes: list[ProfileNode]  # without the maximum, by increasing sigma

    @classmethod
    def from_maximum(
        cls,
        density: LogDensity,
        maximum: Maximum,
        index: int,
        critical_root: float,
        max_sigma: float = MAX_SIGMA,
        with_tails: bool = True,
    ) -> Self:
        """Profile the coordinate `index` on both sides, until the root is past `critical_root`.

        Only draws need `with_tails`, which adds a node far beyond each limit.
        """
        tracer = _ProfileTracer(density, maximum, index, critical_root, max_sigma)
        estimate = float(maximum.point[index])
        lower, upper = tracer.trace_side(-1, with_tails), tracer.trace_side(1, with_tails)
        lower_roots, lower_distances = _tabulate_side(lower)
        upper_roots, upper_distances = _tabulate_side(upper)
        if lower[-1].root > critical_root and tracer.may_have_other_branch:
            lower_roots, lower_distances = _include_zero(
                lower_roots, lower_distances, estimate, tracer.search_root_at_zero()
            )
        sigmas = estimate + np.append(-lower_distances[:0:-1], upper_distances)
        roots = np.append(-lower_roots[:0:-1], upper_roots)
        # Tabulate where the tails reach the bounds, so that interpolation is exact up to them.
        bound_roots = np.interp([0, max_sigma], sigmas, roots)
        is_inside = (sigmas > 0) & (sigmas < max_sigma)
        return cls(
            estimate,
            critical_root,
            np.r_[bound_roots[0], roots[is_inside], bound_roots[1]],
            np.r_[0, sigmas[is_inside], max_sigma],
            lower[:0:-1] + upper[1:],
        )

    def compute_sigmas(self, roots: Floats) -> Floats:
        """Return the sigma at each signed root. Roots below that of zero map to zero."""
        return np.asarray(np.interp(roots, self.roots, self.sigmas))

    def compute_limits(self) -> Floats:
        """Return the lower and the upper confidence limit."""
        return self.compute_sigmas(self.critical_root * np.array([-1, 1]))


@dataclass
class _ConditionalDensity:
    """`density` with the coordinate `index` fixed at `sigma`. It keeps its highest evaluation."""

    density: LogDensity
    index: int
    sigma: float
    best: tuple[float, Floats, Floats, Floats] | None = None  # value, point, gradient, Hessian

    def compute_derivatives(self, points: Floats) -> Derivatives:
        """Return the derivatives in the other coordinates, which `points` has."""
        points = np.insert(points, self.index, self.sigma, axis=1)
        values, gradients, hessians = self.density.compute_derivatives(points)
        for row in np.flatnonzero(np.isfinite(values + hessians.sum(axis=(1, 2)))):
            if self.best is None or values[row] > self.best[0]:
                self.best = float(values[row]), points[row], gradients[row], hessians[row]
        is_free = np.arange(points.shape[1]) != self.index
        return Derivatives(values, gradients[:, is_free], hessians[:, is_free][:, :, is_free])


@dataclass(frozen=True)
class _ProfileTracer:
    """Finds the nodes of the profile of the coordinate `index`."""

    density: LogDensity
    maximum: Maximum
    index: int
    critical_root: float
    max_sigma: float

    @property
    def _is_latent(self) -> bool:
        return self.density.parameterization.has_latent_labels

    @property
    def may_have_other_branch(self) -> bool:
        """Whether a higher maximum at zero may exist, other than by exchanging the components."""
        return self._is_latent and self.density.parameterization.model.shares_sigma

    def trace_side(self, sign: int, with_tail: bool) -> list[ProfileNode]:
        """Return the maximum and then the nodes below it, or for a `sign` of 1 those above."""
        point, information = self.maximum.point, self.maximum.information
        tangent = self._solve_conditional(information, -information[self.index])
        tangent[self.index] = 1
        slope = max(float(tangent @ information @ tangent), 0) ** 0.5
        nodes = [ProfileNode(float(point[self.index]), point, 0.0, slope, tangent, information)]
        if sign < 0 and nodes[0].sigma < ZERO_SIGMA:
            return nodes
        is_tail = False
        while len(nodes) <= _MAX_NODE_COUNT:
            last, sigma = nodes[-1], self._find_inexact_limit(nodes, sign)
            ratio = last.root / self.critical_root
            with_tail &= not (is_tail and ratio > 1) and ratio < (1 + _TAIL_RATIO) / 2
            is_tail = sigma is None and ratio > 1 - _LIMIT_TOLERANCE
            if sigma is None:
                if (ratio > 1 and not with_tail) or last.sigma == (sign > 0) * self.max_sigma:
                    break
                sigma = self._extrapolate_sigma(nodes, sign, is_tail)
            tolerance = _TAIL_TOLERANCE if is_tail else _GAIN_TOLERANCE
            if self._is_latent or (sigma == 0 and ratio <= 1):
                tolerance = _STRICT_TOLERANCE
            node = self._maximise_at(sigma, _predict_point(nodes, sigma)[None], sign, tolerance)
            # Past the limit, a root that decreases belongs to another maximum.
            if node is None or (is_tail and ratio > 1 and node.root <= last.root):
                break
            nodes = sorted([*nodes, node], key=lambda node: sign * node.sigma)
        return nodes

    def search_root_at_zero(self) -> float:
        """Return the root of the highest maximum at a sigma of zero, from random starts."""
        rng = np.random.default_rng(0)
        starts = draw_random_starts(self.density.parameterization, _ZERO_START_COUNT, rng)
        node = self._maximise_at(0.0, starts, -1, _STRICT_TOLERANCE)
        return np.inf if node is None else node.root

    def _find_inexact_limit(self, nodes: list[ProfileNode], sign: int) -> float | None:
        """Return the interpolated limit, if `nodes` enclose it and none of them is close to it."""
        if nodes[-1].root <= self.critical_root:
            return None
        limit = nodes[0].sigma + sign * float(np.interp(self.critical_root, *_tabulate_side(nodes)))
        is_close = (
            abs(node.root / self.critical_root - 1) < _LIMIT_TOLERANCE
            and abs(node.sigma - limit) < _LIMIT_TOLERANCE * limit + ZERO_SIGMA
            for node in nodes
        )
        return None if any(is_close) else limit

    def _extrapolate_sigma(self, nodes: list[ProfileNode], sign: int, is_tail: bool) -> float:
        """Return a sigma beyond the last node's: at the limit, or with `is_tail` past it."""
        last = nodes[-1]
        increase = self.critical_root * (_TAIL_RATIO if is_tail else 1) - last.root
        max_step = 2 * abs(last.sigma - nodes[0].sigma) if is_tail else 0.5 + last.sigma
        if self._is_latent and not is_tail:
            # A long step could end at another maximum.
            increase = min(increase, 0.6 * self.critical_root)
        step = min(increase / max(last.root_slope, 1e-12), max_step)
        return float(np.clip(last.sigma + sign * step, 0, self.max_sigma))

    def _maximise_at(
        self, sigma: float, starts: Floats, sign: int, tolerance: float
    ) -> ProfileNode | None:
        """Return the node at `sigma`, or None if the likelihood is not finite at any start."""
        parameterization = self.density.parameterization
        conditional = _ConditionalDensity(self.density, self.index, sigma)
        find_local_maxima(
            conditional,
            np.delete(starts, self.index, axis=1),
            np.delete(parameterization.get_bounds(parameterization.roles), self.index),
            tolerance,
        )
        if conditional.best is None:
            return None
        value, point, gradient, hessian = conditional.best
        # The last Newton step needs no evaluation.
        step = self._solve_conditional(-hessian, gradient)
        gain = min(float(gradient @ step) / 2, tolerance)
        root = max(2 * (self.maximum.value - value - gain), 0) ** 0.5
        slope = -sign * (gradient + hessian @ step)[self.index] / max(root, 1e-6)
        tangent = self._solve_conditional(-hessian, hessian[self.index])
        tangent[self.index] = 1
        return ProfileNode(sigma, point + step, root, slope, tangent, -hessian)

    def _solve_conditional(self, information: Floats, vector: Floats) -> Floats:
        """Solve `information @ x = vector` in the other coordinates, without flat directions."""
        free = np.delete(np.arange(len(vector)), self.index)
        eigenvalues, eigenvectors = np.linalg.eigh(information[np.ix_(free, free)])
        is_curved = eigenvalues > MIN_CURVATURE
        curved = eigenvectors[:, is_curved]
        return np.insert(curved @ (vector[free] @ curved / eigenvalues[is_curved]), self.index, 0)


def _predict_point(nodes: list[ProfileNode], sigma: float) -> Floats:
    """Return the start at `sigma`, along the tangent of the nearest of `nodes`."""
    nearest = min(nodes, key=lambda node: abs(node.sigma - sigma))
    return nearest.point + nearest.tangent * (sigma - nearest.sigma)


def _tabulate_side(nodes: list[ProfileNode]) -> tuple[Floats, Floats]:
    """Return strictly increasing roots, and the distance from the estimate for each.

    Monotone cubics join the nodes (Fritsch and Carlson 1980), and a line continues them. A root is
    the lowest of those beyond it, so that an interval holds every sigma that is not rejected.
    """
    if len(nodes) == 1:
        return np.zeros(1), np.zeros(1)
    distances = np.abs([node.sigma - nodes[0].sigma for node in nodes])
    roots = np.minimum.accumulate([node.root for node in reversed(nodes)])[::-1]
    slopes = np.array([node.root_slope for node in nodes])
    widths, increases = np.diff(distances), np.diff(roots)
    first, second = ((ends * widths).clip(0, 3 * increases) for ends in (slopes[:-1], slopes[1:]))
    t = np.linspace(0, 1, _POINTS_PER_SEGMENT + 1)[1:, None]
    cubics = increases * t**2 * (3 - 2 * t) + t * (1 - t) * (first * (1 - t) - second * t)
    # Where the profile levels off, its own slope would put the tail's draws at the bound.
    tail_slope = max(slopes[-1], roots[-1] / distances[-1] / 3, 1e-9)
    all_roots = np.r_[0, (roots[:-1] + cubics).T.ravel(), roots[-1] + _EXTRAPOLATED_ROOT]
    tail_distance = distances[-1] + _EXTRAPOLATED_ROOT / tail_slope
    all_distances = np.r_[0, (distances[:-1] + t * widths).T.ravel(), tail_distance]
    return all_roots + 1e-10 * np.arange(len(all_roots)), all_distances


def _include_zero(
    roots: Floats, distances: Floats, estimate: float, zero_root: float
) -> tuple[Floats, Floats]:
    """Return a lower side's table, ended at a sigma of zero where its root reaches `zero_root`."""
    if zero_root >= np.interp(estimate, distances, roots):
        return roots, distances
    is_kept = roots <= zero_root
    return np.append(roots[is_kept], zero_root + 1e-10), np.append(distances[is_kept], estimate)
