"""Where Monte Carlo EM starts, when it stops, and how large its Monte Carlo error is.

Independent runs from one start measure that error, however autocorrelated EM's iterations are. The
exact likelihood chooses among the starts and measures the gap to the maximum. It never changes an
estimate.
"""

from dataclasses import dataclass

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.engines.mcem.iteration import MonteCarloEmRun, build_sample_schedule
from hibermimo.engines.ml.newton import MIN_CURVATURE
from hibermimo.engines.ml.search import AGREEMENT_TOLERANCE, Maximum, find_maximum
from hibermimo.likelihood.density import LogDensity
from hibermimo.likelihood.parameterization import UnconstrainedParameterization

_RUN_COUNT = 8
_MAX_GAP = 0.02  # in log-likelihood: no estimate is then over 0.2 standard errors from the maximum
_MAX_ERROR_RATIO = 0.05  # Monte Carlo error over standard error, for every parameter
_PILOT_SAMPLE_SIZES = (5,) * 20
_ITERATIONS_PER_STAGE = 20
_MAX_STAGES = 50
_MAX_STAGES_ON_FLAT_LIKELIHOOD = 10
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 8, 256
_MAX_SWEEPS_PER_RUN = 40_000


@dataclass(frozen=True)
class EmEstimate:
    """The estimate of Monte Carlo EM, with the independent runs that measure its error."""

    path: Floats  # (iteration, component, slot), in expanded form; the last entry is the estimate
    sample_sizes: list[int]  # each iteration's sweeps of a group, summed over the averaged runs
    final_estimates: Floats  # (run, component, slot): each independent run's final estimate
    averaged_count: int  # how many of those runs `path` averages
    maximum: Maximum  # the exact local maximum, reached from the estimate
    search: Maximum  # the best exact maximum, reached from the starts
    converged: bool  # whether the stopping rule was met, or there was none


def select_start(
    parameterization: UnconstrainedParameterization, starts: Floats, rng: np.random.Generator
) -> tuple[Floats, Maximum | None]:
    """Choose among unconstrained `starts` by a short pilot run from each.

    Returns the expanded point to continue from, and the exact search from the pilot runs' ends.
    A single start is returned as it is, with no search.
    """
    if len(starts) == 1:
        return parameterization.expand_points(starts)[0], None
    runs = [
        MonteCarloEmRun(parameterization, start, rng)
        for start in parameterization.expand_points(starts)
    ]
    for run in runs:
        run.run_iterations(_PILOT_SAMPLE_SIZES)
    density = LogDensity(parameterization)
    final_points = parameterization.to_unconstrained(_stack_final_estimates(runs))
    search = find_maximum(density, final_points)
    reaches_maximum = search.start_values > search.value - AGREEMENT_TOLERANCE
    values = np.where(reaches_maximum, density.compute_derivatives(final_points).values, -np.inf)
    return runs[values.argmax()].path[-1], search


def run_monte_carlo_em(
    parameterization: UnconstrainedParameterization, starts: Floats, rng: np.random.Generator
) -> EmEstimate:
    """Run EM from the best of `starts`, for `optimiser.iterations` or until the stopping rule."""
    start, search = select_start(parameterization, starts, rng)
    settings, density = parameterization.model.spec.optimiser, LogDensity(parameterization)
    if not settings.iterations:
        runs = [
            MonteCarloEmRun(parameterization, start, stream) for stream in rng.spawn(_RUN_COUNT)
        ]
        averaged_count, converged = _RUN_COUNT, _advance_until_converged(density, runs)
    else:
        # The first run is the estimate. The others only measure its dependence on the seed.
        runs = [
            MonteCarloEmRun(parameterization, start, stream)
            for stream in (rng, *rng.spawn(_RUN_COUNT - 1))
        ]
        averaged_count, converged = 1, True
        for run in runs:
            run.run_iterations(build_sample_schedule(settings))
    path = np.mean([run.path for run in runs[:averaged_count]], axis=0)
    maximum = find_maximum(density, parameterization.to_unconstrained(path[-1:]))
    return EmEstimate(
        path=path,
        sample_sizes=[averaged_count * size for size in runs[0].sample_sizes],
        final_estimates=_stack_final_estimates(runs),
        averaged_count=averaged_count,
        maximum=maximum,
        search=search or maximum,
        converged=converged,
    )


def _stack_final_estimates(runs: list[MonteCarloEmRun]) -> Floats:
    """Return each run's latest estimate: (run, component, slot)."""
    return np.array([run.path[-1] for run in runs])


def _advance_until_converged(density: LogDensity, runs: list[MonteCarloEmRun]) -> bool:
    """Advance `runs` in stages, and return whether their mean met the stopping rule.

    The rule bounds both the gap to the exact maximum and the Monte Carlo error. The sample size
    doubles whenever that error, and not EM's rate of convergence, is what limits the estimate.
    """
    sample_size, previous_gap = _MIN_SAMPLE_SIZE, np.inf
    for stage in range(1, _MAX_STAGES + 1):
        for run in runs:
            run.run_iterations([sample_size] * _ITERATIONS_PER_STAGE)
        final_points = density.parameterization.to_unconstrained(_stack_final_estimates(runs))
        estimate = final_points.mean(axis=0, keepdims=True)
        maximum = find_maximum(density, estimate)
        gap = maximum.value - density.compute_derivatives(estimate).values[0]
        curvature, eigenvectors = np.linalg.eigh(maximum.information)
        # Each run's deviation in standard errors. Their largest variance bounds any parameter's.
        deviations = (final_points - estimate) @ eigenvectors * np.sqrt(curvature.clip(0))
        variance = np.linalg.svd(deviations, compute_uv=False) ** 2 / (len(runs) * (len(runs) - 1))
        if gap <= _MAX_GAP and variance.max() <= _MAX_ERROR_RATIO**2:
            return True
        has_no_maximum = curvature[0] < MIN_CURVATURE and stage >= _MAX_STAGES_ON_FLAT_LIKELIHOOD
        if has_no_maximum or sum(runs[0].sample_sizes) > _MAX_SWEEPS_PER_RUN:
            break
        if gap < 2 * variance.sum() + _MAX_GAP or gap > previous_gap:
            sample_size = min(2 * sample_size, _MAX_SAMPLE_SIZE)
        previous_gap = gap
    return False
