"""A likelihood fit's point estimate alone, for simulation studies that need thousands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.engines.mcem.iteration import MonteCarloEmRun, build_sample_schedule
from hibermimo.engines.mcem.stopping import run_monte_carlo_em, select_start
from hibermimo.engines.ml.newton import MIN_CURVATURE
from hibermimo.engines.ml.profile import ZERO_SIGMA
from hibermimo.engines.ml.search import build_starts, draw_random_starts, find_maximum
from hibermimo.likelihood.density import LogDensity
from hibermimo.likelihood.parameterization import UnconstrainedParameterization
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model
from hibermimo.study.models import MAX_SIGMA


@dataclass(frozen=True)
class LikelihoodEstimate:
    """A point estimate without group effects. Its components keep the order of the start."""

    parameters: Parameters  # as a single draw
    log_likelihood: float
    converged: bool
    on_boundary: bool  # a sigma at zero or its limit; for a maximum, also a flat direction
    path: Parameters | None = None  # of mcem: the start, then a draw for each iteration


def exact_maximum(
    model: Model, design: Design, seed: int, near: Sequence[Parameters] = (), starts: int = 0
) -> LikelihoodEstimate:
    """Return the highest maximum that is reached from `near` and from `starts` random points.

    With neither, the starting points are those of the model's settings.
    """
    parameterization, rng = (
        UnconstrainedParameterization(model, design),
        np.random.default_rng(seed),
    )
    points = [
        parameterization.to_unconstrained(parameterization.expand_parameters(parameters))
        for parameters in near
    ]
    points += [draw_random_starts(parameterization, starts, rng)] if starts else []
    start_points = np.vstack(points) if points else build_starts(parameterization, rng)
    maximum = find_maximum(LogDensity(parameterization), start_points)
    is_flat = np.linalg.eigvalsh(maximum.information)[0] < MIN_CURVATURE
    parameters = parameterization.to_parameters(parameterization.expand_points(maximum.point[None]))
    on_boundary = is_flat or _has_boundary_sigma(parameters.sigma)
    return LikelihoodEstimate(parameters, maximum.value, maximum.converged, on_boundary)


def monte_carlo_em(model: Model, design: Design, seed: int) -> LikelihoodEstimate:
    """Return the estimate of `fit_model` with the same seed, without its Monte Carlo error."""
    parameterization, rng = (
        UnconstrainedParameterization(model, design),
        np.random.default_rng(seed),
    )
    start_points = build_starts(parameterization, rng)
    if model.spec.optimiser.iterations:
        run = MonteCarloEmRun(
            parameterization, select_start(parameterization, start_points, rng)[0], rng
        )
        run.run_iterations(build_sample_schedule(model.spec.optimiser))
        path, converged = np.array(run.path), True
    else:
        em_run = run_monte_carlo_em(parameterization, start_points, rng)
        path, converged = em_run.path, em_run.converged
    iterates = parameterization.to_parameters(path)
    estimate = iterates.take_draws(slice(-1, None))
    derivatives = LogDensity(parameterization).compute_derivatives(
        parameterization.to_unconstrained(path[-1:])
    )
    log_likelihood = float(derivatives.values[0])
    return LikelihoodEstimate(
        estimate, log_likelihood, converged, _has_boundary_sigma(estimate.sigma), iterates
    )


def _has_boundary_sigma(sigma: Floats) -> bool:
    """Return whether any entry of `sigma` is at zero or at its upper limit."""
    return bool(((sigma < ZERO_SIGMA) | (sigma >= MAX_SIGMA)).any())
