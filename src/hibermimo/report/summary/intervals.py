"""Predicates and orderings on tables with `estimate`, `lower` and `upper`."""

import pandas as pd

ESTIMATE_COLUMNS = ["estimate", "lower", "upper"]


def flag_nonzero_intervals(rows: pd.DataFrame) -> pd.Series:
    """Return whether each row's interval excludes zero. A missing interval does not."""
    return (rows["lower"] > 0) | (rows["upper"] < 0)


def compute_signal_ratio(rows: pd.DataFrame, default_width: float) -> pd.Series:
    """Return |estimate| / interval width, using `default_width` where there is no interval."""
    width = (rows["upper"] - rows["lower"]).fillna(default_width)
    return (rows["estimate"].abs() / width).fillna(0)


def select_clearest(rows: pd.DataFrame, key_column: str, max_keys: int) -> pd.DataFrame:
    """Return the rows of the `max_keys` keys with the largest signal ratio, in their order."""
    ratios = compute_signal_ratio(rows, default_width=1).groupby(rows[key_column]).max()
    return rows[rows[key_column].isin(ratios.nlargest(max_keys).index)]
