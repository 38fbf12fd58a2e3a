"""Run Monte Carlo EM, and tabulate its estimates, their Monte Carlo errors and its path."""

import numpy as np
import pandas as pd

from hibermimo.data.design import Design
from hibermimo.engines.mcem.stopping import EmEstimate, run_monte_carlo_em
from hibermimo.engines.ml.approximation import MaximumApproximation
from hibermimo.engines.ml.curvature import Curvature
from hibermimo.engines.ml.search import build_starts
from hibermimo.engines.results import EmSummary, MaximumResult
from hibermimo.likelihood.density import LogDensity
from hibermimo.likelihood.parameterization import UnconstrainedParameterization
from hibermimo.model.structure import Model


def estimate_by_em(model: Model, design: Design, seed: int) -> MaximumResult:
    """Return the last iterate, with `mc_error` from the spread between independent runs."""
    parameterization, rng = (
        UnconstrainedParameterization(model, design),
        np.random.default_rng(seed),
    )
    em_run = run_monte_carlo_em(parameterization, build_starts(parameterization, rng), rng)
    point = parameterization.to_unconstrained(em_run.path[-1:])[0]
    approximation = MaximumApproximation.from_estimate(
        LogDensity(parameterization), design, point, em_run.maximum, rng
    )
    curvature, estimates = approximation.curvature, approximation.summarise_population()
    run_estimates = curvature.compute_population_values(
        parameterization.to_unconstrained(em_run.final_estimates)
    )
    estimates["mc_error"] = run_estimates.std(axis=0, ddof=1) / np.sqrt(em_run.averaged_count)
    return MaximumResult(
        approximation=approximation,
        estimates=estimates,
        log_likelihood=float(curvature.density.compute_derivatives(point[None]).values[0]),
        search=em_run.search,
        em_summary=EmSummary(
            path=_build_path_table(curvature, em_run, estimates),
            iteration_count=len(em_run.path) - 1,
            met_stopping_rule=em_run.converged,
            averaged_run_count=em_run.averaged_count,
        ),
    )


def _build_path_table(
    curvature: Curvature, em_run: EmEstimate, estimates: pd.DataFrame
) -> pd.DataFrame:
    """Return path.csv: a row for each iteration and each parameter of `estimates`."""
    points = curvature.parameterization.to_unconstrained(em_run.path)
    iterations = pd.DataFrame(
        {
            "iteration": np.arange(len(points)),
            "samples": em_run.sample_sizes,
            "log_likelihood": curvature.density.compute_derivatives(points).values,
        }
    )
    keys = estimates[["parameter", "component", "term", "group_term"]]
    values = curvature.compute_population_values(points)
    return iterations.merge(keys, how="cross").assign(estimate=values.ravel())
