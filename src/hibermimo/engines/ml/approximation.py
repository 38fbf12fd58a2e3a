"""A likelihood estimate with the approximation of its sampling distribution."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.engines.ml.confidence_intervals import summarise_parameters
from hibermimo.engines.ml.curvature import Curvature, draw_antithetic_scores
from hibermimo.engines.ml.linearisation import Linearisation
from hibermimo.engines.ml.sandwich import ScoreVariance
from hibermimo.engines.ml.search import Maximum, fit_pooled_regression
from hibermimo.intervals import NORMAL_CRITICAL_VALUE
from hibermimo.likelihood.density import LogDensity
from hibermimo.likelihood.group_effects import compute_effect_moments, condition_on_rows
from hibermimo.likelihood.parameterization import SIGMA, UnconstrainedParameterization
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model

DRAW_COUNT = 1000


@dataclass(frozen=True)
class MaximumApproximation:
    """What `ml` and `mcem` derive from an estimate and the curvature at the exact maximum."""

    design: Design
    curvature: Curvature
    point: Floats  # the estimate, in free coordinates
    parameters: Parameters  # the same as one draw, with the effects' conditional means
    normal_scores: Floats  # by (draw, axis)
    draw_points: Floats  # for those scores, by (draw, free coordinate)
    linearisation: Linearisation
    effects_seed: int  # for drawing the levels' effects

    @classmethod
    def from_estimate(
        cls,
        density: LogDensity,
        design: Design,
        point: Floats,
        maximum: Maximum,
        rng: np.random.Generator,
    ) -> Self:
        """Order the components at the estimate `point`, and draw about it."""
        parameterization = density.parameterization
        model = parameterization.model
        unordered = parameterization.to_parameters(parameterization.expand_points(point[None]))
        to_parameters = partial(
            _convert_to_parameters, parameterization, _order_components(model, unordered)
        )
        score_variance = None
        if model.encoder.survey:
            score_variance = ScoreVariance.from_design(density, design, maximum.point)
        curvature = Curvature(density, maximum, to_parameters, score_variance)
        parameters = condition_on_rows(
            model, to_parameters(point[None]), design, None, parameterization.units
        )
        scores = draw_antithetic_scores(DRAW_COUNT, len(point), rng)
        return cls(
            design,
            curvature,
            point,
            parameters,
            scores,
            curvature.compute_draw_points(point, scores),
            curvature.build_linearisation(scores),
            int(rng.integers(2**63)),
        )

    @property
    def is_latent(self) -> bool:
        """Whether the component of any unit is unknown."""
        return self.curvature.parameterization.has_latent_labels

    @property
    def likelihood_unit_count(self) -> int:
        """The number of factors of the likelihood: groups if the model has any, otherwise rows."""
        return len(self.curvature.parameterization.units.distinct)

    def fit_pooled_model(self) -> tuple[float, int]:
        """Return one regression's maximum log-likelihood, and how many fewer parameters it has."""
        parameterization = self.curvature.parameterization
        extra_count = len(parameterization.roles) - len(parameterization.pooled_roles)
        return fit_pooled_regression(parameterization)[1], extra_count

    def build_population_sample(self, identified: bool) -> Parameters:
        """Return the draws without group effects. Unless `identified`, each is the estimate."""
        points = self.draw_points if identified else np.tile(self.point, (DRAW_COUNT, 1))
        return self.curvature.to_parameters(points)

    def build_shrinkage_sample(self, identified: bool) -> Parameters | None:
        """Return the draws with the sigmas for the fitted levels' effects, if those differ."""
        sigma_axes = self.curvature.sigma_axes
        if not identified or sigma_axes.conditional_covariance is None:
            return None
        points, is_sigma = self.draw_points.copy(), self.curvature.parameterization.roles == SIGMA
        scores = self.normal_scores[:, : is_sigma.sum()]
        points[:, is_sigma] = sigma_axes.compute_shrinkage_sigmas(scores)
        return self.curvature.to_parameters(points)

    def summarise_population(self) -> pd.DataFrame:
        """Return the rows of estimates.csv that belong to no single group."""
        return summarise_parameters(
            self.curvature, self.point, self.draw_points, self.normal_scores
        )

    def summarise_levels(self, identified: bool) -> pd.DataFrame:
        """Return the rows of estimates.csv for the coefficients of each level of a random term.

        These are predicted, not estimated. Their variance is the conditional one given the rows,
        plus that of their conditional means over the parameters (Kass and Steffey 1989). The second
        part is omitted unless `identified`.
        """
        parameterization = self.curvature.parameterization
        model = parameterization.model
        profiled_steps, normal_steps = self.curvature.compute_standard_error_steps()
        steps = np.vstack([0 * self.point, *profiled_steps, normal_steps]) * identified
        shifted = self.curvature.to_parameters(self.point + steps)
        means, variances = compute_effect_moments(
            model, shifted, self.design, parameterization.units
        )
        mean = model.layout.flatten_parameters(replace(shifted, effects=tuple(means)))
        only_variances = replace(
            shifted, beta=0 * shifted.beta, gamma=0 * shifted.gamma, effects=tuple(variances)
        )
        variance = model.layout.flatten_parameters(only_variances)
        # The two steps along a profiled axis count half each. They also capture the conditional
        # variance that a sigma adds when its estimate is zero.
        step_weights = np.repeat([0, 0.5, 1], [1, 2 * len(profiled_steps), len(normal_steps)])
        added_variance = (step_weights * (step_weights < 1)) @ (variance - variance[0])
        within = np.maximum(variance[0] + added_variance, variance[0]).clip(0)
        sd = np.sqrt(within + step_weights @ (mean - mean[0]) ** 2)
        estimate, margin = (
            model.layout.flatten_parameters(self.parameters)[0],
            NORMAL_CRITICAL_VALUE * sd,
        )
        table = model.layout.build_table().assign(
            estimate=estimate, sd=sd, lower=estimate - margin, upper=estimate + margin, note=""
        )
        return table.iloc[len(model.layout.build_table(with_levels=False)) :]


def _convert_to_parameters(
    parameterization: UnconstrainedParameterization, order: Ints, points: Floats
) -> Parameters:
    """Convert free `points` to the data's units, with the components in `order`."""
    parameters = parameterization.to_parameters(parameterization.expand_points(points))
    return parameters.permute_components(np.tile(order, (len(points), 1)))


def _order_components(model: Model, estimate: Parameters) -> Ints:
    """Sort by decreasing weight the components that neither labels nor a given start identify."""
    order = np.arange(model.spec.components)
    for members in (
        [] if model.spec.optimiser.start else map(np.array, model.exchangeable_components)
    ):
        order[members] = members[np.argsort(-estimate.weight[0, members], kind="stable")]
    return order
