"""The pilot fit: a cheap approximation to the posterior, with each component fitted separately.

Newton steps on a component's coefficients and effects alternate with updates of the standard
deviations. dense_pilot.py and sparse_pilot.py solve the Newton step for two kinds of random term.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.engines.stan.normal_approximation import CoefficientPrior
from hibermimo.engines.stan.scale_posterior import (
    ScaleLikelihood,
    ScalePosterior,
    ScalePosteriorSet,
)
from hibermimo.likelihood.kernels import compute_all_row_derivatives
from hibermimo.model.structure import Model

_MAX_ITERATIONS = 30
_MAX_STEP, _STEP_TOLERANCE = 4, 0.1  # changes in the linear predictor


@dataclass(frozen=True)
class WeightedOutcomes:
    """The rows' outcomes, multiplied by their weights in one component."""

    link_code: int
    success_count: Floats
    failure_count: Floats

    @classmethod
    def from_design(
        cls, model: Model, design: Design, weights: Floats, rows: Ints | slice = slice(None)
    ) -> Self:
        """Weight `design`, and select its `rows`. A link's shape parameters are fixed at 1."""
        successes = weights * design.successes
        failures = weights * (design.trials - design.successes)
        return cls(model.link.fixed_shape_code, successes[rows], failures[rows])

    def compute_derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """Return each row's score and information in its linear predictor `eta`."""
        return compute_all_row_derivatives(
            self.link_code, eta, self.success_count, self.failure_count
        )


@dataclass(frozen=True)
class PilotStep:
    """What every Newton step of a pilot regression returns."""

    scale_likelihood: ScaleLikelihood
    max_change: float  # in any row's linear predictor, before the step was limited


class PilotRegression[Step: PilotStep](ABC):
    """One component's regression, and the linear predictor at which it is linearised."""

    def __init__(self, design: Floats, outcomes: WeightedOutcomes, prior: CoefficientPrior) -> None:
        self._design, self._outcomes, self._prior = design, outcomes, prior
        self._eta = np.zeros(len(design))

    @abstractmethod
    def run_newton_step(self, sigma: Floats, interaction_scale: float) -> Step:
        """Update the linear predictor, given each effect's `sigma` and the learned scale."""

    def _build_weighted_design(self, score: Floats, information: Floats, eta: Floats) -> Floats:
        """Return [W X, W z] of iteratively reweighted least squares, z being the working response.

        `score` and `information` are the rows' derivatives, and `eta` has no offset.
        """
        return np.column_stack([self._design * information[:, None], score + information * eta])

    def _update_eta(self, proposed: Floats) -> float:
        """Move the linear predictor towards `proposed` by at most 4. Return their distance."""
        distance = float(np.abs(proposed - self._eta).max(initial=0))
        self._eta += (proposed - self._eta) / max(1, distance / _MAX_STEP)
        return distance


def run_pilot_fit[Step: PilotStep](
    model: Model, regressions: Sequence[PilotRegression[Step]]
) -> tuple[list[Step], ScalePosteriorSet]:
    """Iterate the components' `regressions` to convergence, or 30 times.

    Returns each component's last step, and the posteriors of the standard deviations.
    """
    has_effect, interaction_scale = model.has_effect, np.array(0.1)
    sigma = np.where(model.priors.is_learned_sigma, 0.2, 0.5) * has_effect
    for _ in range(_MAX_ITERATIONS):
        steps = [
            regression.run_newton_step(component_sigma, float(interaction_scale))
            for regression, component_sigma in zip(regressions, sigma, strict=True)
        ]
        scales = ScalePosteriorSet.from_likelihoods(model, [s.scale_likelihood for s in steps])
        unchanged = ScalePosterior(interaction_scale, interaction_scale)
        interaction = scales.learned_scales.get("interaction", unchanged)
        if (
            max(step.max_change for step in steps) < _STEP_TOLERANCE
            and scales.sigma.is_near(np.where(has_effect, sigma, scales.sigma.geometric_mean))
            and interaction.is_near(interaction_scale)
        ):
            break
        sigma = scales.sigma.geometric_mean * has_effect
        interaction_scale = interaction.geometric_mean
    return steps, scales


def compute_component_weights(model: Model, design: Design) -> Floats:
    """Return each row's weight in each component's pilot regression: (component, row).

    A labelled row has weight 1 in its component. An unlabelled row's information about a
    component is about the square of that component's share of the rows.
    """
    if model.spec.components == 1:
        return np.ones((1, len(design)))
    has_label = design.label == np.arange(model.spec.components)[:, None]
    sizes = has_label.sum(axis=1, keepdims=True) + 1
    return np.asarray(has_label + (design.label < 0) * (sizes / sizes.sum()) ** 2)
