"""estimates.csv for a posterior, with a note on each parameter that the data do not determine."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.diagnostics.intervals import hpd
from hibermimo.diagnostics.table import compute_convergence
from hibermimo.engines.parameter_notes import (
    NEAR_ZERO,
    PRIOR_ONLY,
)
from hibermimo.fitting.inference import PosteriorInference
from hibermimo.fitting.record import IntervalKind
from hibermimo.fitting.result import FitResult
from hibermimo.intervals import INTERVAL_LEVEL
from hibermimo.model.identification import find_aliased_parameters
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model

_MIN_CONTRACTION = 0.5
_NEAR_ZERO_RATIO = 0.05  # of the lower limit of a sigma's HPD interval to its upper limit


def summarise_posterior(
    model: Model, sample: Parameters, design: Design, chain_count: int
) -> pd.DataFrame:
    """Return estimates.csv, indexed by each parameter's name in posterior.nc."""
    draws = model.layout.flatten_parameters(sample)
    by_chain = draws.reshape(chain_count, -1, draws.shape[1])
    lower, upper = _compute_limits(draws, "equal-tailed")
    table = model.layout.build_table().assign(
        estimate=draws.mean(axis=0), sd=draws.std(axis=0, ddof=1), lower=lower, upper=upper
    )
    table[["rhat", "ess_bulk", "ess_tail"]] = compute_convergence(by_chain).to_numpy()
    table["contraction"] = model.priors.compute_contraction(sample, table["sd"].to_numpy())
    is_prior_only = find_aliased_parameters(model, design) | (
        table["contraction"] < _MIN_CONTRACTION
    )
    # An equal-tailed interval excludes zero even where the density is highest there.
    is_near_zero = (table["parameter"] == "sigma").to_numpy(copy=True)
    hpd_lower, hpd_upper = _compute_limits(draws[:, is_near_zero], "hpd")
    is_near_zero[is_near_zero] = hpd_lower < _NEAR_ZERO_RATIO * hpd_upper
    return table.assign(note=np.select([is_prior_only, is_near_zero], [PRIOR_ONLY, NEAR_ZERO], ""))


def convert_intervals(result: FitResult, kind: IntervalKind) -> FitResult:
    """Return `result` with credible intervals of this `kind`. A likelihood fit is unchanged."""
    if result.record.interval_kind in (None, kind):
        return result
    lower, upper = _compute_limits(np.concatenate(result.draw_array), kind)
    return replace(
        result,
        estimates=result.estimates.assign(lower=lower, upper=upper),
        record=result.record.model_copy(update={"interval_kind": kind}),
    )


def _compute_limits(draws: Floats, kind: IntervalKind) -> tuple[Floats, Floats]:
    """Return the limits of each parameter's credible interval, from (draw, parameter)."""
    if kind == "hpd":
        return hpd(draws[None], INTERVAL_LEVEL, pooled=True)
    return PosteriorInference().compute_interval(draws.mean(axis=0), draws.T)
