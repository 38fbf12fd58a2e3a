"""One fit's part of the regression table, on the scale that the article prints."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hibermimo.answers.odds import compute_odds_ratios
from hibermimo.data.coding import INTERCEPT
from hibermimo.model.structure import Model
from hibermimo.report.summary.intervals import ESTIMATE_COLUMNS, compute_signal_ratio
from hibermimo.report.summary.terms import LabelledTerm

if TYPE_CHECKING:
    from hibermimo.report.summary.fit import FitSummary

REGRESSION_COLUMNS = [
    *("component", "term", "heading", "label", "quantity", "step", *ESTIMATE_COLUMNS, "note")
]
# Values of `quantity`. The others are sd, correlation, icc and weight.
ODDS_RATIO, COEFFICIENT = "odds ratio", "coefficient"
MEMBERSHIP_SUFFIX = " of membership"


def build_regression_table(fit: "FitSummary") -> pd.DataFrame:
    """Return the slopes, the variation between groups, the weights and the membership odds."""
    parts = [
        _scale_slopes(fit.model, fit.slopes, fit.terms),
        *_build_variation_rows(fit),
        _build_weight_rows(fit),
        _build_membership_rows(fit),
    ]
    table = pd.concat(parts, ignore_index=True)
    if not fit.is_mixture:
        table["component"] = ""
    return table[REGRESSION_COLUMNS].fillna({"term": "", "heading": "", "note": ""})


def compute_slope_signal_ratios(slopes: pd.DataFrame) -> pd.Series:
    """Return the signal ratio of regression table rows on the link's scale; 0 with no interval."""
    values, is_odds_ratio = slopes[ESTIMATE_COLUMNS].copy(), slopes["quantity"] == ODDS_RATIO
    values[is_odds_ratio] = np.log(values[is_odds_ratio])
    return compute_signal_ratio(values, default_width=np.inf)


def _scale_slopes(
    model: Model, slopes: pd.DataFrame, terms: Mapping[str, LabelledTerm]
) -> pd.DataFrame:
    """Label `slopes`, scale each to its term's step, and exponentiate those that have a ratio."""
    row_terms = [terms[name] for name in slopes["term"]]
    rows = slopes.assign(
        heading=[term.heading for term in row_terms],
        label=[term.label for term in row_terms],
        step=[term.step for term in row_terms],
    )
    rows[ESTIMATE_COLUMNS] = rows[ESTIMATE_COLUMNS].mul(rows["step"], axis=0)
    # `slopes` names a gamma of the intercept by its group predictor.
    keys = rows.assign(term=rows["term"].mask(rows["parameter"] == "gamma", INTERCEPT))
    ratios = compute_odds_ratios(model, keys, is_centred=True)
    has_ratio = ratios["estimate"].notna()
    rows.loc[has_ratio, ESTIMATE_COLUMNS] = ratios[has_ratio]
    return rows.assign(quantity=np.where(has_ratio, ODDS_RATIO, COEFFICIENT))


def _build_membership_rows(fit: "FitSummary") -> pd.DataFrame:
    """Return the membership predictors' odds ratios, each component against the first."""
    rows = fit.select_parameters("alpha")
    rows = rows[rows["term"] != INTERCEPT]
    if rows.empty:
        return rows
    terms = fit.label_terms("m")
    rows = _scale_slopes(fit.model, rows, terms)
    return rows.assign(
        label=[terms[name].full_label for name in rows["term"]],
        heading=f"Membership (vs {fit.formatter.format_component(fit.model.components[0])})",
        quantity=rows["quantity"] + MEMBERSHIP_SUFFIX,
    )


def _build_variation_rows(fit: "FitSummary") -> list[pd.DataFrame]:
    """Return the random effects' sds, their correlations and the ICCs, headed by their factor."""
    sigmas = fit.select_parameters("sigma")
    terms = [fit.terms[name] for name in sigmas["term"]]
    labels = [
        "SD of the intercept"
        if term.name == INTERCEPT
        else f"SD, {term.subject if term.heading else term.label}"
        for term in terms
    ]
    steps = [1.0 if term.name == INTERCEPT else term.step for term in terms]
    sigmas = sigmas.assign(label=labels, quantity="sd", step=steps)
    sigmas[ESTIMATE_COLUMNS] = sigmas[ESTIMATE_COLUMNS].mul(sigmas["step"], axis=0)
    pair_labels = {
        f"{first.name} with {second.name}": f"Correlation, {first.subject} with {second.subject}"
        for first in terms
        for second in terms
    }
    correlations = fit.select_parameters("correlation")
    correlations = correlations.assign(
        label=[pair_labels[name] for name in correlations["term"]], quantity="correlation"
    )
    icc = fit.icc.assign(label="% of variance (ICC)", quantity="icc")
    return [
        rows.assign(
            heading=[f"Between {fit.formatter.get_factor_noun(name, 2)}" for name in rows["factor"]]
        )
        for rows in (sigmas, correlations, icc)
    ]


def _build_weight_rows(fit: "FitSummary") -> pd.DataFrame:
    """Return the components' weights, or no row for a single component."""
    rows = fit.select_parameters("weight")[: None if fit.is_mixture else 0]
    return rows.assign(
        label=f"% of {fit.formatter.get_plural_noun(fit.membership_unit)}", quantity="weight"
    )
