"""How the sigmas vary in the draws, and how the other parameters follow them.

Each sigma follows its own profile likelihood. Their signed roots are normal, with the correlations
of the inverse information. The other parameters are drawn about their conditional maximum.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from hibermimo.arrays import Floats
from hibermimo.engines.ml.axes import ProfiledAxis
from hibermimo.engines.ml.few_groups import ConditionalCovariance
from hibermimo.engines.ml.profile import SigmaProfile
from hibermimo.engines.ml.search import Maximum
from hibermimo.likelihood.parameterization import SIGMA, UnconstrainedParameterization

_MAX_SHIFT = 2.5  # of a root; the profiles' nodes end near this plus 1
_ROOT_GRID = np.linspace(-5, 6, 111)


@dataclass(frozen=True)
class SigmaAxes:
    """Maps the scores of the sigmas' axes, by (draw, axis), to sigmas and to displacements."""

    parameterization: UnconstrainedParameterization
    maximum: Maximum
    axes: list[ProfiledAxis]  # one for each sigma, conditional on those before it
    profiles: list[SigmaProfile | None]  # None for a sigma without a maximum, which stays fixed
    # A column of one standard error for each curved axis that moves no sigma or correlation.
    location_factor: Floats
    corrects_few_groups: bool

    @cached_property
    def conditional_covariance(self) -> ConditionalCovariance | None:
        """That of the location axes, or None if the draws need no correction for few groups."""
        nodes = [node for profile in self.profiles if profile for node in profile.nodes]
        factor = self.location_factor
        if not (self.corrects_few_groups and nodes and factor.size):
            return None
        return ConditionalCovariance.from_nodes(
            self._estimates,
            np.array([node.point[self._indices] for node in nodes]),
            np.array([node.root for node in nodes]),
            factor.T @ np.array([node.information for node in nodes]) @ factor,
        )

    @cached_property
    def score_shifts(self) -> Floats:
        """What each axis's score gains, for the draws to follow the modified likelihood root."""
        shifts = np.zeros(len(self.axes))
        if self.conditional_covariance is None:
            return shifts
        # The shift varies slowly with the root. Take it where the modified root is 1, since the
        # upper tail of a sigma determines the width of other intervals.
        for _ in range(3):
            roots = 1 + shifts
            sigmas = self.compute_sigmas(roots[:, None] * self._root_loadings)
            shifts = self.conditional_covariance.compute_root_shifts(sigmas, roots)
            shifts = shifts.clip(0, _MAX_SHIFT)
        return np.asarray(np.linalg.lstsq(self._root_loadings, shifts, rcond=0.01)[0])

    def compute_sigmas(self, scores: Floats) -> Floats:
        """Return the standardised sigmas, by (draw, sigma)."""
        sigmas, roots = np.tile(self._estimates, (len(scores), 1)), scores @ self._root_loadings.T
        for column, profile in enumerate(self.profiles):
            if profile:
                sigmas[:, column] = profile.compute_sigmas(roots[:, column])
        return sigmas

    def compute_shrinkage_sigmas(self, scores: Floats) -> Floats:
        """Return the sigmas that shrink the fitted levels' effects, by (draw, sigma).

        A draw near zero shrinks every level to the mean, which makes its interval too short. These
        follow the restricted likelihood with a flat prior on each variance (Morris 1983).
        """
        sigmas = self.compute_sigmas(scores)
        if self.conditional_covariance is None:
            return sigmas
        for column, loadings in enumerate(self._root_loadings):
            path = self.compute_sigmas(np.outer(_ROOT_GRID, loadings))
            log_density = self.conditional_covariance.compute_adjustments(path) - _ROOT_GRID**2 / 2
            density, variances = np.exp(log_density - log_density.max()), path[:, column] ** 2
            cumulative = np.r_[0, np.cumsum((density[1:] + density[:-1]) * np.diff(variances))]
            targets = ndtr(scores @ loadings) * cumulative[-1]
            sigmas[:, column] = np.sqrt(np.interp(targets, cumulative, variances))
        return sigmas

    def compute_displacements(self, sigmas: Floats) -> Floats:
        """Return the displacement from the maximum to the conditional maximum at `sigmas`."""
        changes = sigmas - self._estimates
        displacements = changes @ self._regression
        for column, (node_changes, curvatures) in self._path_curvatures.items():
            change = changes[:, column]
            weights = [np.interp(change, node_changes, row) for row in np.eye(len(node_changes))]
            # Beyond the outermost nodes, the path continues along the regression's direction.
            squared = change.clip(min(node_changes[0], 0), max(node_changes[-1], 0)) ** 2
            displacements += (squared * np.array(weights)).T @ curvatures
        return np.asarray(displacements)

    @property
    def _indices(self) -> list[int]:
        return np.flatnonzero(self.parameterization.roles == SIGMA).tolist()

    @property
    def _estimates(self) -> Floats:
        return self.maximum.point[self._indices]

    @cached_property
    def _directions(self) -> Floats:
        """The axes' directions, by (axis, coordinate)."""
        directions = [axis.direction for axis in self.axes]
        return np.reshape(directions, (len(self.axes), len(self.maximum.point)))

    @cached_property
    def _root_loadings(self) -> Floats:
        """By (sigma, axis), from independent scores to the sigmas' signed roots."""
        loadings = self._directions[:, self._indices].T * [axis.sd for axis in self.axes]
        return np.asarray(loadings / np.linalg.norm(loadings, axis=1, keepdims=True))

    @cached_property
    def _regression(self) -> Floats:
        """By (sigma, coordinate), the linear regression of every coordinate on the sigmas."""
        return np.asarray(np.linalg.solve(self._directions[:, self._indices], self._directions))

    @cached_property
    def _path_curvatures(self) -> dict[int, tuple[Floats, Floats]]:
        """By sigma, its change at each node, and there the second-order term of the displacement.

        That is the node's residual from `_regression` along the location axes, over the squared
        change, by (node, coordinate).
        """
        factor, curvatures = self.location_factor, {}
        for column, profile in enumerate(self.profiles):
            if profile and profile.nodes:
                points = [self.parameterization.normalise_signs(n.point)[0] for n in profile.nodes]
                changes = np.array([node.sigma for node in profile.nodes]) - profile.estimate
                # The location axes are orthogonal to the others in the metric of the information.
                scores = (points - self.maximum.point) @ self.maximum.information @ factor
                curvatures[column] = changes, scores @ factor.T / changes[:, None] ** 2
        return curvatures
