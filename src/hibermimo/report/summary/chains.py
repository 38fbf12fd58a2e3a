"""The CODA diagnostics of a sampled fit, reduced to what the supplement prints."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from hibermimo.diagnostics.stationarity import GEWEKE_CRITICAL_VALUE, STATIONARITY_LEVEL
from hibermimo.diagnostics.table import summarise_diagnostics


@dataclass(frozen=True)
class ChainSummary:
    table: pd.DataFrame  # (population parameter, statistic), of the worst chain
    # The shares of all single-chain tests that reject at the 5% level; NaN if there is no test.
    geweke_rejection_rate: float
    heidelberger_rejection_rate: float

    @classmethod
    def from_diagnostics(cls, diagnostics: pd.DataFrame, parameters: pd.Index) -> Self:
        """`diagnostics` is diagnostics.csv, and `parameters` names the rows of `table`."""
        z_scores, p_values = (
            diagnostics.loc[diagnostics["statistic"] == name, "value"].dropna()
            for name in ("geweke_z", "heidel_p")
        )
        return cls(
            table=summarise_diagnostics(diagnostics[diagnostics["parameter"].isin(parameters)]),
            geweke_rejection_rate=(z_scores.abs() > GEWEKE_CRITICAL_VALUE).mean(),
            heidelberger_rejection_rate=(p_values <= STATIONARITY_LEVEL).mean(),
        )
