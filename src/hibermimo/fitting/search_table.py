"""diagnostics.csv of a likelihood fit, which has a search for the maximum in place of chains."""

import numpy as np
import pandas as pd

from hibermimo.fitting.record import FitRecord

_RECORD_FIELDS = ("starts", "starts_agreeing", "log_likelihood_to_gain", "smallest_information")


def build_search_table(record: FitRecord, estimates: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the search's statistics, and the Monte Carlo errors in `estimates` if it has any."""
    rows = [("", name, getattr(record, name)) for name in _RECORD_FIELDS]
    if estimates is not None and "mc_error" in estimates:
        for name, (error, sd) in estimates[["mc_error", "sd"]].iterrows():
            if not np.isnan(error):
                rows.append((str(name), "mc_error", error))
                rows.append((str(name), "mc_error_over_sd", error / sd))
    table = pd.DataFrame(rows, columns=["parameter", "statistic", "value"])
    table.insert(1, "chain", pd.Series([None] * len(rows), dtype="Int64"))
    return table
