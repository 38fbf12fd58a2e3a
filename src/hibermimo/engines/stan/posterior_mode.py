"""The posterior's highest mode under normal approximations to the priors.

With membership per group the likelihood has many maxima, so the chains start near this mode.
"""

from dataclasses import dataclass

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.engines.ml.search import Maximum, build_starts, find_maximum
from hibermimo.engines.stan.normal_approximation import (
    NormalApproximation,
    compute_bounded_covariance,
)
from hibermimo.likelihood.density import LogDensity, NormalLogPrior
from hibermimo.likelihood.parameterization import ANGLE, SIGMA, UnconstrainedParameterization
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model


@dataclass(frozen=True)
class PosteriorMode:
    """The result of `find_posterior_mode`."""

    parameterization: UnconstrainedParameterization
    maximum: Maximum
    # Laplace's approximation, in the order of `PriorSet.approximate_as_normal`.
    approximation: NormalApproximation

    @property
    def parameters(self) -> Parameters:
        """The mode as a single draw, in the data's units."""
        expanded = self.parameterization.expand_points(self.maximum.point[None])
        return self.parameterization.to_parameters(expanded)


def find_posterior_mode(model: Model, design: Design, rng: np.random.Generator) -> PosteriorMode:
    """Maximise the approximate marginal posterior from many starts."""
    parameterization = UnconstrainedParameterization(model, design)
    roles = parameterization.roles
    is_angle = roles[np.isin(roles, [SIGMA, ANGLE])] == ANGLE
    prior_mean, prior_sd = model.priors.approximate_as_normal(is_angle)
    transform = _build_prior_transform(parameterization)
    log_prior = NormalLogPrior(transform / prior_sd[:, None], prior_mean / prior_sd)
    maximum = find_maximum(
        LogDensity(parameterization, log_prior), build_starts(parameterization, rng)
    )

    # In units of the prior, which alone bounds a direction that the data do not span.
    to_unconstrained = np.linalg.pinv(log_prior.transform)
    information = to_unconstrained.T @ maximum.information @ to_unconstrained
    covariance = compute_bounded_covariance(information, prior_sd, includes_prior=True)
    approximation = NormalApproximation(transform @ maximum.point, covariance)
    return PosteriorMode(parameterization, maximum, approximation)


def _build_prior_transform(parameterization: UnconstrainedParameterization) -> Floats:
    """Return the matrix from unconstrained coordinates to the parameters that have priors.

    Its rows are the distinct coefficients, the sigmas and angles, and the log odds' contrasts.
    """
    model, size = parameterization.model, len(parameterization.roles)
    basis = parameterization.basis.reshape(*parameterization.shape, size)
    coefficients = basis[:, : parameterization.column_count].reshape(-1, size)
    log_odds = basis[:, parameterization.covariance_slots.stop :]
    contrasts = np.tensordot(model.priors.stan_data.contrasts.T, log_odds, 1)
    return np.vstack(
        [
            coefficients[model.layout.coefficient_indices.first_positions],
            np.eye(size)[np.isin(parameterization.roles, [SIGMA, ANGLE])],
            *contrasts.swapaxes(0, 1),
        ]
    )
