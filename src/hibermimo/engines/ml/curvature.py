"""The sampling distribution of a likelihood estimate, from the curvature at the maximum."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hibermimo.arrays import Bools, Floats
from hibermimo.engines.ml.axes import ProfiledAxis, compute_axes
from hibermimo.engines.ml.linearisation import AdjustedCovariance, Linearisation
from hibermimo.engines.ml.profile import SigmaProfile
from hibermimo.engines.ml.sandwich import ScoreVariance
from hibermimo.engines.ml.search import Maximum
from hibermimo.engines.ml.sigma_axes import SigmaAxes
from hibermimo.intervals import NORMAL_CRITICAL_VALUE, compute_widening
from hibermimo.likelihood.density import LogDensity
from hibermimo.likelihood.parameterization import SIGMA, UnconstrainedParameterization
from hibermimo.model.parameters import Parameters
from hibermimo.study.models import MAX_SIGMA

MIN_DESIGN_EFFECT = 1e-8  # a smaller one means that no sampling unit's score varies
_BOUNDARY_SD = 1.0  # of log odds that less than one expected event informs
_DIFFERENCE_STEP = 1e-5
_MAX_EXCESS_DROP = 1.0  # in log-likelihood, beyond the drop that a draw's scores imply
_PROJECTION_STEP_COUNT = 2
_SIGMA_NODE_COUNT = 400  # of the rule that averages over the sigmas
_SHRINK_FACTOR, _MAX_SHRINK_COUNT = 0.95, 40


@dataclass(frozen=True)
class Curvature:
    """Maps standard normal scores to free points, along profiled axes and then normal ones."""

    density: LogDensity
    maximum: Maximum
    # From free points to the data's units, with the components in their final order.
    to_parameters: Callable[[Floats], Parameters]
    score_variance: ScoreVariance | None = None  # under a sampling design

    @property
    def parameterization(self) -> UnconstrainedParameterization:
        return self.density.parameterization

    @property
    def profiled_axes(self) -> list[ProfiledAxis]:
        return self._axes[0]

    @property
    def critical_value(self) -> float:
        """The half-width of a Wald interval, in standard errors."""
        return self.score_variance.critical_value if self.score_variance else NORMAL_CRITICAL_VALUE

    @cached_property
    def model_factor(self) -> Floats:
        """A square root of the inverse information, with a column for each curved axis."""
        axes, normal_factor = self._axes
        columns = np.column_stack([*(axis.sd * axis.direction for axis in axes), normal_factor])
        return columns[:, self._is_curved]

    @property
    def design_factor(self) -> Floats:
        """A square root of the sandwich covariance, or without a design, `model_factor`."""
        return self.model_factor @ _compute_matrix_root(self._design_effects)

    @cached_property
    def sigma_axes(self) -> SigmaAxes:
        """The sigmas' profiles, with the map from their axes' scores to free points."""
        axes = [axis for axis in self.profiled_axes if axis.kind == "sigma"]
        density, point = self.density.use_coarse_grid(), self.maximum.point
        profiles = [
            None
            if axis.is_flat and point[index] > 1
            else SigmaProfile.from_maximum(
                density,
                self.maximum,
                int(index),
                self.compute_critical_root(np.eye(len(point))[index]),
            )
            for axis, index in zip(
                axes, np.flatnonzero(self.parameterization.roles == SIGMA), strict=True
            )
        ]
        location_factor = self.model_factor[:, self._is_location[self._is_curved]]
        # A design's t already allows for few units. Latent labels make the information depend on a
        # sigma through the overlap of the components, however many groups there are.
        corrects = self.score_variance is None and not self.parameterization.has_latent_labels
        return SigmaAxes(
            self.parameterization, self.maximum, axes, profiles, location_factor, corrects
        )

    @cached_property
    def adjusted_covariance(self) -> AdjustedCovariance | None:
        """That of the population's parameters, or None without a correction for few groups.

        It matches the mean and the variance of the coefficients' precision over the sigmas' draws.
        For normal outcomes in equal groups, this gives the exact t and F distributions.
        """
        sigma_axes = self.sigma_axes
        if (conditional := sigma_axes.conditional_covariance) is None:
            return None
        rng = np.random.default_rng(0)  # no p-value depends on the fit's seed
        scores = draw_antithetic_scores(_SIGMA_NODE_COUNT, len(sigma_axes.axes), rng)
        sigmas = sigma_axes.compute_sigmas(scores + sigma_axes.score_shifts)
        precisions = conditional.compute_power(sigmas, -1)
        covariance = np.linalg.inv(precisions.mean(axis=0))
        changes = covariance @ np.tensordot(-scores.T, precisions, 1) @ covariance / len(scores)
        jacobian = self.compute_jacobian()
        root = jacobian @ self.model_factor
        loadings = jacobian @ sigma_axes.location_factor @ conditional.basis
        return AdjustedCovariance(
            root @ root.T + loadings @ (covariance - np.eye(len(covariance))) @ loadings.T,
            loadings @ changes @ loadings.T,
        )

    def compute_critical_root(self, gradient: Floats) -> float:
        """Return the likelihood root at the limits of a sigma with this `gradient`.

        Under a sampling design it is Student's t times the root of the sigma's design effect.
        """
        axes = [axis for axis in self.profiled_axes if axis.is_covariance_parameter]
        loadings = np.array([axis.sd * axis.direction @ gradient for axis in axes])
        sd = np.linalg.norm(self._score_transform[:, : len(axes)] @ loadings)
        return float(NORMAL_CRITICAL_VALUE * sd / np.linalg.norm(loadings))

    def compute_standard_error_steps(self) -> tuple[Floats, Floats]:
        """Return displacements of one standard error along the profiled and the normal axes.

        They are by (axis, down or up, coordinate) and by (axis, coordinate).
        """
        count, shifts = len(self.profiled_axes), self.sigma_axes.score_shifts
        scores = np.diag(np.linalg.norm(self._score_transform, axis=0))
        scores = np.vstack([-scores[:count], scores])
        sigmas = self.sigma_axes.compute_sigmas(scores[:, : len(shifts)] + shifts)
        steps = np.add(*self._compute_other_displacements(self._scale_scores(scores, sigmas)))
        is_sigma_step = scores[:, : len(shifts)].any(axis=1)
        steps[is_sigma_step] += self.sigma_axes.compute_displacements(sigmas[is_sigma_step])
        return np.stack([steps[:count], steps[count : 2 * count]], axis=1), steps[2 * count :]

    def build_linearisation(self, standard_scores: Floats) -> Linearisation:
        """Return what tests and averages need, beside the draws from `standard_scores`."""
        model, cluster_loadings = self.parameterization.model, None
        score_loadings = self.model_factor @ np.linalg.inv(self._design_root)
        if self.score_variance and "clusters" in model.encoder.survey and model.spec.components > 1:
            cluster_loadings = self.score_variance.deviations @ score_loadings
        linearisation = Linearisation(
            covariance_root=self.compute_jacobian() @ self.design_factor,
            point=self.maximum.point,
            score_loadings=score_loadings,
            normal_scores=standard_scores[:, self._is_curved],
            cluster_loadings=cluster_loadings,
        )
        if self.adjusted_covariance is None:
            return linearisation
        draws = self.to_parameters(self.compute_profile_points(standard_scores))
        return replace(
            linearisation,
            adjusted_matrix=self.adjusted_covariance.matrix,
            adjusted_changes=self.adjusted_covariance.changes,
            profile_draws=np.dstack([draws.sigma, draws.correlation]),
        )

    def compute_profile_points(self, standard_scores: Floats) -> Floats:
        """Return free points whose sigmas follow their profile likelihoods, without correction."""
        scores = standard_scores @ self._score_transform
        sigmas = self.sigma_axes.compute_sigmas(scores[:, : len(self.sigma_axes.axes)])
        displacements = self.sigma_axes.compute_displacements(sigmas)
        displacements += self._compute_other_displacements(scores)[0]
        return np.asarray(self.maximum.point + displacements)

    def compute_draw_points(self, centre: Floats, standard_scores: Floats) -> Floats:
        """Map independent `standard_scores`, by (draw, axis), to free points about `centre`.

        `centre` is the maximum or an estimate near it.
        """
        axes, sigma_axes = self.profiled_axes, self.sigma_axes
        scores = standard_scores @ self._score_transform
        sigmas = sigma_axes.compute_sigmas(
            scores[:, : len(sigma_axes.axes)] + sigma_axes.score_shifts
        )
        points, separated_shifts = self._compute_other_displacements(
            self._scale_scores(scores, sigmas)
        )
        # Profiles and flat axes are measured from the maximum, from which an estimate may be far.
        is_from_maximum = (self.parameterization.roles == SIGMA) | any(a.is_flat for a in axes)
        points += np.where(is_from_maximum, self.maximum.point, centre)
        points += sigma_axes.compute_displacements(sigmas)
        normal_scores = scores[:, len(axes) :]
        separated = [index for index, axis in enumerate(axes) if axis.kind == "separated"]
        shift_counts = (scores[:, separated] > 0).sum(axis=1)
        # Shifts that are each plausible can together reverse a separating slope: shrink those.
        squared_norms = (scores**2).sum(axis=1)
        max_drop, to_shrink = 3 + squared_norms, np.flatnonzero(shift_counts > 1)
        for _ in range(_MAX_SHRINK_COUNT):
            drop = self._compute_drop(points[to_shrink] + separated_shifts[to_shrink])
            to_shrink = to_shrink[drop > max_drop[to_shrink]]
            separated_shifts[to_shrink] *= _SHRINK_FACTOR
        points += separated_shifts
        if self.parameterization.has_latent_labels and not all(
            axis.is_covariance_parameter for axis in axes
        ):
            excess_drop = self._compute_drop(points) - squared_norms / 2
            off_ridge = np.flatnonzero(excess_drop > _MAX_EXCESS_DROP)
            points[off_ridge] = self._project_to_ridge(points[off_ridge], normal_scores[off_ridge])
        return np.asarray(points)

    def compute_population_values(self, points: Floats) -> Floats:
        """Return the parameters that belong to no single group, by (point, parameter)."""
        return self.parameterization.model.layout.flatten_parameters(self.to_parameters(points))

    def compute_jacobian(self) -> Floats:
        """Return the derivatives of the population's parameters, by (parameter, coordinate)."""
        # A sigma is reported as an absolute value, clipped at its limit: avoid both kinks.
        margin = 2 * _DIFFERENCE_STEP
        interior = self.maximum.point.clip(margin, MAX_SIGMA - margin)
        point = np.where(self.parameterization.roles == SIGMA, interior, self.maximum.point)
        steps = _DIFFERENCE_STEP * np.eye(len(point))
        forward = self.compute_population_values(point + steps)
        backward = self.compute_population_values(point - steps)
        return (forward - backward).T / (2 * _DIFFERENCE_STEP)

    @cached_property
    def _axes(self) -> tuple[list[ProfiledAxis], Floats]:
        """The profiled axes, and a column of one standard error for each normal axis."""
        return compute_axes(self.density, self.maximum)

    @cached_property
    def _is_curved(self) -> Bools:
        """For each profiled and then each normal axis, whether it is curved (see axes.py)."""
        axes, normal_factor = self._axes
        is_curved = [not axis.is_flat for axis in axes] + [True] * normal_factor.shape[1]
        return np.array(is_curved, dtype=bool)

    @cached_property
    def _is_location(self) -> Bools:
        """For each axis, whether it is curved and moves no sigma or correlation."""
        count = sum(axis.is_covariance_parameter for axis in self.profiled_axes)
        return np.asarray(self._is_curved & (np.arange(len(self._is_curved)) >= count))

    @cached_property
    def _design_effects(self) -> Floats:
        """The covariance of the scores along the curved axes, in units of their information."""
        if self.score_variance is None:
            return np.eye(self.model_factor.shape[1])
        return self.model_factor.T @ self.score_variance.matrix @ self.model_factor

    @cached_property
    def _design_root(self) -> Floats:
        """A square root of the covariance with which the curved axes' scores are drawn."""
        # Near a boundary every unit's score vanishes, which is no sign of precision.
        effects = self._design_effects.copy()
        for index, axis in enumerate(axis for axis in self.profiled_axes if not axis.is_flat):
            if axis.is_covariance_parameter or axis.sd > _BOUNDARY_SD:
                effects[index, index] = max(effects[index, index], 1)
        # No cluster's score varies in a direction that one cluster determines by itself.
        return _compute_matrix_root(effects, null_variance=1)

    @cached_property
    def _score_transform(self) -> Floats:
        """The matrix from independent standard normal scores to those that the design implies."""
        is_curved, transform = self._is_curved, np.eye(len(self.maximum.point))
        if self.score_variance:
            widening = compute_widening(self.score_variance.degrees_of_freedom)
            transform[np.ix_(is_curved, is_curved)] = self._design_root * widening
        return transform

    def _scale_scores(self, scores: Floats, sigmas: Floats) -> Floats:
        """Return `scores`, with the location axes' covariance at each row of `sigmas`."""
        scaled, is_location = scores.copy(), self._is_location
        if conditional := self.sigma_axes.conditional_covariance:
            scaled[:, is_location] = conditional.scale_scores(scores[:, is_location], sigmas)
        return scaled

    def _compute_other_displacements(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return the displacements for `scores` along all axes but the sigmas', in two parts.

        The second part is along the separated axes.
        """
        axes, normal_factor = self._axes
        displacements = scores[:, len(axes) :] @ normal_factor.T
        separated = np.zeros_like(displacements)
        for axis, axis_scores in zip(axes, scores.T, strict=False):
            total = separated if axis.kind == "separated" else displacements
            total += axis.compute_displacements(axis_scores)
        return displacements, separated

    def _compute_drop(self, points: Floats) -> Floats:
        """Return how far the log-likelihood at each free point is below the maximum."""
        return self.density.use_coarse_grid().compute_drop(self.maximum.value, points)

    def _project_to_ridge(self, points: Floats, normal_scores: Floats) -> Floats:
        """Move draws back to the likelihood's ridge, which curves where components trade off.

        Newton steps along the normal axes take each draw to where the gradient is minus its
        `normal_scores`. A quantity that the data fix, such as an overall share, then stays fixed.
        """
        factor, density = self._axes[1], self.density.use_coarse_grid()
        for _ in range(_PROJECTION_STEP_COUNT if len(points) and factor.size else 0):
            values, gradients, hessians = density.compute_derivatives(points)
            eigenvalues, eigenvectors = np.linalg.eigh(-factor.T @ hessians @ factor)
            residuals = ((gradients @ factor + normal_scores)[:, None] @ eigenvectors)[:, 0]
            eigensteps = (residuals / np.abs(eigenvalues).clip(0.5)).clip(-3, 3)
            steps = (eigenvectors @ eigensteps[..., None])[..., 0]
            proposals = points + steps @ factor.T
            gain = self.maximum.value - self._compute_drop(proposals) - values
            is_accepted = gain + (steps * normal_scores).sum(axis=1) > 0
            points = np.where(is_accepted[:, None], proposals, points)
        return points


def draw_antithetic_scores(count: int, dimension: int, rng: np.random.Generator) -> Floats:
    """Draw standard normal scores by (draw, dimension), in pairs whose mean is exactly zero."""
    noise = rng.standard_normal((count // 2, dimension))
    if 2 * dimension < len(noise):
        # With exactly unit covariance, the draws' spread has no Monte Carlo error.
        noise = np.linalg.solve(np.linalg.cholesky(noise.T @ noise / len(noise)), noise.T).T
    return np.stack([noise, -noise], axis=1).reshape(count, -1)


def _compute_matrix_root(covariance: Floats, null_variance: float = 0) -> Floats:
    """Return the symmetric square root, with `null_variance` for each direction that has none."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    variances = np.where(eigenvalues > MIN_DESIGN_EFFECT, eigenvalues, null_variance)
    return np.asarray((eigenvectors * np.sqrt(variances)) @ eigenvectors.T)
