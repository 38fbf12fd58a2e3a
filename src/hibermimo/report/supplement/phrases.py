"""Formatting that several of the supplement's sections use."""

import pandas as pd

from hibermimo.report.text import format_interval


def format_intervals(rows: pd.DataFrame, spec: str = "") -> list[str]:
    """Return `lower to upper` for each row, under the format spec `spec`."""
    return [
        format_interval(lower, upper, spec) for lower, upper in rows[["lower", "upper"]].to_numpy()
    ]
