"""`Fit.to_arviz`: a posterior with the groups that ArviZ's model checks read."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hibermimo.api.answer_source import AnswerSource, require_answers, require_rows
from hibermimo.api.queries import SimulationOptions, read_outcome_rows
from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.errors import InputError
from hibermimo.fitting.draws import select_even_indices
from hibermimo.fitting.result import FitResult
from hibermimo.likelihood.pointwise import (
    compute_group_log_likelihood,
    compute_row_log_likelihood,
    iterate_group_blocks,
    iterate_row_blocks,
)
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model
from hibermimo.prediction.simulation import simulate_successes

if TYPE_CHECKING:
    import xarray as xr

MAX_ARRAY_SIZE = 100_000_000  # draws times rows, which ArviZ needs in memory

type _Labels = dict[str, Ints | list[str]]


def export_to_arviz(
    result: FitResult, source: AnswerSource, frame: pd.DataFrame | None, options: SimulationOptions
) -> "xr.DataTree":
    """Return the posterior with its log-likelihood, log prior, and observed and simulated outcomes.

    `frame` has the fitted rows if `source` has not. `options.draws` limits the draws per chain.
    """
    import xarray as xr

    model = result.model
    if not result.sample_stats:
        raise InputError(
            f"a fit by {result.record.method} has no posterior for ArviZ to check. "
            "Use `method: nuts`, or this fit's `checks`."
        )
    design = _get_fitted_design(result, source, frame)
    outcome = require_answers(source).fingerprint.settings.outcome
    chain_count = result.record.chains
    chain_length = result.draws.draw_count // chain_count
    draw_indices = select_even_indices(chain_length, options.draws or chain_length)
    _check_array_size(chain_count, len(draw_indices), len(design))
    chain_starts = chain_length * np.arange(chain_count)
    parameters = result.draws.sample.take_draws((chain_starts[:, None] + draw_indices).ravel())
    draw_coordinates: _Labels = {"chain": np.arange(chain_count), "draw": draw_indices}
    row_coordinates: _Labels = {"row": design.row}

    def build_dataset(name: str, values: Floats | Ints, units: _Labels) -> xr.Dataset:
        """Label `values`, shaped (*units, draw), by chain, draw and `units`."""
        by_chain = values.T.reshape(chain_count, len(draw_indices), *values.shape[:-1])
        coordinates = draw_coordinates | units
        return xr.Dataset({name: (tuple(coordinates), by_chain)}, coordinates)

    replicates = simulate_successes(model, parameters, design, np.random.default_rng(options.seed))
    groups = {
        name: node.to_dataset().isel(draw=draw_indices)
        for name, node in result.posterior.children.items()
    }
    groups |= {
        "log_likelihood": build_dataset(
            outcome, *_compute_pointwise_log_likelihood(model, parameters, design)
        ),
        "log_prior": build_dataset("population", model.priors.compute_log_density(parameters), {}),
        "posterior_predictive": build_dataset(outcome, replicates, row_coordinates),
        "observed_data": xr.Dataset(
            {outcome: ("row", design.successes.astype(int))}, row_coordinates
        ),
    }
    return xr.DataTree.from_dict(groups)


def _get_fitted_design(
    result: FitResult, source: AnswerSource, frame: pd.DataFrame | None
) -> Design:
    """Return the design of the fitted rows: from `frame`, which is validated, or from `source`."""
    fingerprint = require_answers(source).fingerprint
    if frame is None:
        return require_rows(source, "frame").rows.design
    design = read_outcome_rows(result.model, source, frame, "the data frame").design
    if not fingerprint.has_outcomes_of(design):
        raise InputError(
            f"give the {result.record.rows:,} rows that were fitted, in the same order."
        )
    return design


def _check_array_size(chain_count: int, chain_length: int, row_count: int) -> None:
    """Raise `InputError` if an array by chain, draw and row would exceed `MAX_ARRAY_SIZE`."""
    if chain_count * chain_length * row_count > MAX_ARRAY_SIZE:
        max_chain_length = max(MAX_ARRAY_SIZE // (chain_count * row_count), 1)
        raise InputError(
            f"ArviZ needs every row for every draw, and {row_count:,} rows are too many for "
            f"that. Give draws={max_chain_length} or fewer, "
            "or use hibermimo.compare and the fit's checks, which need no such array."
        )


def _compute_pointwise_log_likelihood(
    model: Model, parameters: Parameters, design: Design
) -> tuple[Floats, _Labels]:
    """Return the log-likelihood by (unit, draw), and the units' coordinates.

    The units are groups under membership per group, and otherwise rows.
    """
    draw_count = len(parameters)
    if model.spec.per_group:
        values = np.empty((len(model.groups), draw_count))
        for block in iterate_group_blocks(model, design, draw_count):
            terms = compute_group_log_likelihood(model, parameters, design.take_rows(block))
            values[np.unique(design.group[block])] = terms.fitted
        return values, {"group": model.groups}
    values = np.empty((len(design), draw_count))
    for block in iterate_row_blocks(design, draw_count):
        values[block] = compute_row_log_likelihood(
            model, parameters, design.take_rows(block)
        ).fitted
    return values, {"row": design.row}
