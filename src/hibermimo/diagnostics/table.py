"""The diagnostics of a set of draws as tables: long for files, wide for display."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hibermimo.arrays import Floats
from hibermimo.diagnostics.gelman import gelman_rubin, gelman_rubin_multivariate
from hibermimo.diagnostics.intervals import hpd
from hibermimo.diagnostics.raftery import raftery_lewis
from hibermimo.diagnostics.ranks import compute_rank_diagnostics
from hibermimo.diagnostics.series import to_draw_array
from hibermimo.diagnostics.spectrum import autocorrelation, effective_size
from hibermimo.diagnostics.stationarity import STATIONARITY_LEVEL, geweke, heidelberger_welch

CONVERGENCE_STATISTICS = ("rhat", "ess_bulk", "ess_tail")
POOLED_STATISTICS = (
    *CONVERGENCE_STATISTICS,
    "gelman_rubin",
    "gelman_rubin_upper",
    "effective_size",
)
# The multivariate factor's cost grows with the cube of the number of parameters.
MAX_MULTIVARIATE_PARAMETERS = 1000


def compute_convergence(draws: Floats) -> pd.DataFrame:
    """Return a row of `rhat, ess_bulk, ess_tail` for each parameter of (chain, draw, parameter).

    NaN for a constant or non-finite parameter, and with fewer than 8 draws a chain. `ess_tail`
    is also NaN where over 5% of the draws tie for the largest value.
    """
    columns = compute_rank_diagnostics(to_draw_array(draws))
    return pd.DataFrame(dict(zip(CONVERGENCE_STATISTICS, map(np.ravel, columns), strict=True)))


def build_diagnostics_table(
    draws: Floats, names: Sequence[str], convergence: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return every statistic, in the columns `parameter, chain, statistic, value`.

    `chain` counts from 1 and is empty for a statistic of all the chains. `convergence` is the
    result of `compute_convergence(draws)`, if the caller has it already.
    """
    if draws.ndim != 3 or not draws.shape[2] == len(names) == len(set(names)):
        raise ValueError(
            f"Draws of shape {draws.shape} need one distinct name for each parameter, "
            f"but there are {len(set(names))} distinct names among {len(names)}."
        )
    pooled = _compute_pooled_statistics(
        draws, compute_convergence(draws) if convergence is None else convergence
    )
    per_chain = _compute_chain_statistics(draws)
    chains = range(len(draws))
    statistics = [*pooled, *(name for _ in chains for name in per_chain)]
    chain_numbers = [np.nan] * len(pooled) + [chain + 1 for chain in chains for _ in per_chain]
    values = [*pooled.values(), *(value[chain] for chain in chains for value in per_chain.values())]
    table = _build_long_table(names, chain_numbers, statistics, np.column_stack(values))

    multivariate_factor = (
        gelman_rubin_multivariate(draws) if len(names) <= MAX_MULTIVARIATE_PARAMETERS else math.nan
    )
    if math.isnan(multivariate_factor):
        return table
    last_row = _build_long_table(
        [""], [np.nan], ["gelman_rubin_multivariate"], np.array([[multivariate_factor]])
    )
    return pd.concat([table, last_row], ignore_index=True)


def summarise_diagnostics(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each parameter of a diagnostics table, with the worst chain of each test."""
    table = table[table["statistic"] != "gelman_rubin_multivariate"]
    parameters = pd.Index(table["parameter"].unique(), name="parameter")

    def get_chain_values(statistic: str) -> pd.DataFrame:
        rows = table[table["statistic"] == statistic]
        return rows.pivot(index="parameter", columns="chain", values="value").reindex(parameters)

    summary = pd.DataFrame({name: get_chain_values(name).max(axis=1) for name in POOLED_STATISTICS})
    z_scores, p_values = get_chain_values("geweke_z"), get_chain_values("heidel_p")
    lowest, highest = z_scores.min(axis=1), z_scores.max(axis=1)
    passed = (p_values > STATIONARITY_LEVEL).sum(axis=1).astype("Int64")
    return summary.assign(
        geweke_z=highest.where(highest >= -lowest, lowest),
        heidel_p=p_values.min(axis=1),
        heidel_passed=passed.where(p_values.notna().any(axis=1)),
        raftery_r=get_chain_values("raftery_r").max(axis=1),
        raftery_dependence=get_chain_values("raftery_dependence").max(axis=1),
    )


def _compute_pooled_statistics(draws: Floats, rank_diagnostics: pd.DataFrame) -> dict[str, Floats]:
    """Return the statistics of all chains together by name, each shaped (parameter,)."""
    columns = [rank_diagnostics[name].to_numpy(dtype=np.float64) for name in CONVERGENCE_STATISTICS]
    columns += [*gelman_rubin(draws), effective_size(draws)]
    return dict(zip(POOLED_STATISTICS, columns, strict=True))


def _compute_chain_statistics(draws: Floats) -> dict[str, Floats]:
    """Return the statistics of single chains by name, each shaped (chain, parameter)."""
    stationarity, run_length, interval = heidelberger_welch(draws), raftery_lewis(draws), hpd(draws)
    return {
        "geweke_z": geweke(draws),
        "heidel_p": stationarity.p_value,
        "heidel_start": stationarity.start,
        "heidel_halfwidth": stationarity.halfwidth,
        "raftery_r": np.full(run_length.total.shape, run_length.r),
        "raftery_burn_in": run_length.burn_in,
        "raftery_total": run_length.total,
        "raftery_dependence": run_length.dependence,
        "hpd_lower": interval.lower,
        "hpd_upper": interval.upper,
        "autocorrelation_1": autocorrelation(draws, [1])[:, 0],
    }


def _build_long_table(
    names: Sequence[str], chains: Sequence[float], statistics: Sequence[str], values: Floats
) -> pd.DataFrame:
    """Return a table with one row for each cell of `values`, shaped (parameter, statistic)."""
    row, column = np.indices(values.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "parameter": pd.array(list(names), dtype="str").take(row),
            "chain": pd.array(list(chains), dtype="Int64").take(column),
            "statistic": pd.array(list(statistics), dtype="str").take(column),
            "value": values.ravel(),
        }
    )
