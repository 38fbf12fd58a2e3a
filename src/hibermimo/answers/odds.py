"""Which coefficients have an odds ratio, and its value. Every table and sentence asks here."""

import numpy as np
import pandas as pd

from hibermimo.answers.context import AnswerContext
from hibermimo.data.coding import INTERCEPT
from hibermimo.model.structure import Model

# Beyond this, an odds ratio is over 160,000 or under its reciprocal, and not worth printing.
MAX_LOG_ODDS = 12


def flag_log_odds_ratios(model: Model, rows: pd.DataFrame, is_centred: bool = False) -> pd.Series:
    """Return whether each parameter is the log odds ratio of a term that can change by itself.

    Args:
        model: the model that the parameters belong to.
        rows: the key columns of estimates.csv.
        is_centred: whether the gammas apply at the predictors' means. Otherwise, with varying
            slopes, a gamma of the intercept is part of an interaction.
    """
    kind, term, separable = rows["parameter"], rows["term"], model.get_separable_terms
    is_slope = (kind == "beta") & term.isin(separable("x"))
    if is_centred or len(model.layout.gamma_terms) == 1:
        is_slope |= (
            (kind == "gamma") & (term == INTERCEPT) & rows["group_term"].isin(separable("w"))
        )
    return (is_slope & (model.spec.link == "logit")) | (kind == "alpha") & term.isin(separable("m"))


def compute_odds_ratios(
    model: Model, rows: pd.DataFrame, step: float | pd.Series = 1, is_centred: bool = False
) -> pd.DataFrame:
    """Return the odds ratio per `step` units of each row's term, with its interval.

    Args:
        model: the model that the parameters belong to.
        rows: rows of estimates.csv.
        step: the change in the term, for all rows or for each row.
        is_centred: as in `flag_log_odds_ratios`.

    Returns:
        `estimate`, `lower` and `upper`, with the index of `rows`. All three are NaN for a parameter
        that is no log odds ratio, has a note, or exceeds `MAX_LOG_ODDS` in any of the three.
    """
    log_odds = rows[["estimate", "lower", "upper"]].astype(float).mul(step, axis=0)
    has_ratio = flag_log_odds_ratios(model, rows, is_centred) & (rows["note"] == "")
    has_ratio &= ~(log_odds.abs() > MAX_LOG_ODDS).any(axis=1)
    return log_odds.where(has_ratio, axis=0).map(np.exp)


def compute_membership_odds(context: AnswerContext) -> list[pd.DataFrame]:
    """Tabulate the odds ratio of each predictor of membership, against the first class."""
    if len(context.draws.components) == 1:  # one class, or unidentified ones
        return []
    model, estimates = context.model, context.result.estimates
    slopes = estimates[(estimates["parameter"] == "alpha") & (estimates["term"] != INTERCEPT)]
    keys = {"term": slopes["term"], "component": slopes["component"]}
    return [compute_odds_ratios(model, slopes).assign(**keys, against=model.components[0])]
