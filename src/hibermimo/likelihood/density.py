"""The marginal log-likelihood or log posterior, as a function of the unconstrained parameters."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.likelihood.derivatives import (
    compute_marginal_derivatives,
    compute_marginal_log_likelihood,
)
from hibermimo.likelihood.group_effects import MAX_BLOCK_ELEMENTS
from hibermimo.likelihood.parameterization import UnconstrainedParameterization
from hibermimo.likelihood.quadrature import FINE_GRID


class Derivatives(NamedTuple):
    """A scalar function and its first two derivatives, at each of several points."""

    values: Floats  # (point,)
    gradients: Floats  # (point, coordinate)
    hessians: Floats  # (point, coordinate, coordinate)


class LogPrior(Protocol):
    """A log prior density of the unconstrained parameters, up to an additive constant."""

    def compute_derivatives(self, points: Floats) -> Derivatives:
        """Return the density's value and derivatives at `points`, of shape (point, coordinate)."""


@dataclass(frozen=True)
class NormalLogPrior:
    """The prior under which `transform @ point - shift` is standard normal."""

    transform: Floats  # (parameter, coordinate)
    shift: Floats  # (parameter,)

    def compute_derivatives(self, points: Floats) -> Derivatives:
        """Return the log density up to a constant, its gradient and its Hessian at `points`."""
        standardised = points @ self.transform.T - self.shift
        hessian = -self.transform.T @ self.transform
        return Derivatives(
            -(standardised * standardised).sum(axis=1) / 2,
            -standardised @ self.transform,
            np.broadcast_to(hessian, (len(points), *hessian.shape)),
        )


@dataclass(frozen=True)
class LogDensity:
    """The log-likelihood with random effects and latent components integrated out.

    With a `log_prior`, it is the unnormalised log posterior. Every method takes unconstrained
    `points` of shape (point, coordinate).
    """

    parameterization: UnconstrainedParameterization
    log_prior: LogPrior | None = None
    grid: tuple[float, float] = FINE_GRID  # the quadrature's resolution
    is_pooled: bool = False  # use the coordinates of one regression for all components

    def use_coarse_grid(self) -> Self:
        """Return this density with fewer nodes in a double integral, for searches and slices."""
        return replace(self, grid=self.parameterization.coarse_grid)

    def compute_derivatives(self, points: Floats) -> Derivatives:
        """Return the density's values with their exact gradients and Hessians."""
        parameterization, basis = self.parameterization, self._basis
        kernel, gradients, hessians = compute_marginal_derivatives(
            parameterization.units, self._expand_points(points), self.grid
        )
        likelihood = Derivatives(
            kernel + parameterization.log_likelihood_constant,
            gradients @ basis,
            basis.T @ hessians @ basis,
        )
        if self.log_prior is None:
            return likelihood
        prior = self.log_prior.compute_derivatives(points)
        return Derivatives(*(a + b for a, b in zip(likelihood, prior, strict=True)))

    def compute_values(self, points: Floats) -> Floats:
        """Return the density's values alone, at a fraction of the cost of `compute_derivatives`."""
        return -self.compute_drop(0.0, points)

    def compute_drop(self, reference_value: float, points: Floats) -> Floats:
        """Return how far the density at each point lies below `reference_value`."""
        units, drop = self.parameterization.units, np.empty(len(points))
        batch_size = max(1, MAX_BLOCK_ELEMENTS // len(units.x))
        for start in range(0, len(points), batch_size):
            batch = slice(start, start + batch_size)
            expanded = self._expand_points(points[batch])
            kernel = compute_marginal_log_likelihood(units, expanded, self.grid)
            drop[batch] = reference_value - self.parameterization.log_likelihood_constant - kernel
        if self.log_prior is not None:
            drop -= self.log_prior.compute_derivatives(points).values
        return drop

    def compute_unit_scores(self, point: Floats) -> Floats:
        """Return each unit's weighted log-likelihood gradient at one point: (unit, coordinate)."""
        units = self.parameterization.units
        expanded = self._expand_points(point[None])
        gradients = compute_marginal_derivatives(units, expanded, self.grid, by_unit=True)[1]
        scores = (gradients[0] @ self._basis / units.frequency_weights[:, None])[units.distinct]
        return np.asarray(scores * units.weight[:, None])

    @property
    def _basis(self) -> Floats:
        """The parameterization's basis, or its pooled basis if `is_pooled`."""
        return self.parameterization.pooled_basis if self.is_pooled else self.parameterization.basis

    def _expand_points(self, points: Floats) -> Floats:
        """Map unconstrained points to their expanded form: (point, component, slot)."""
        return (points @ self._basis.T).reshape(len(points), *self.parameterization.shape)
