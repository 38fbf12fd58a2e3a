"""The evidence against zero, for each coefficient and for each term that has several."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hibermimo.answers.context import AnswerContext
from hibermimo.arrays import Floats
from hibermimo.data.coding import INTERCEPT, Coding
from hibermimo.data.encoder import Encoder
from hibermimo.fitting.inference import compute_few_groups_p_value, compute_wald_statistic

_KEYS = ["parameter", "component", "term", "group_term"]


def compute_coefficient_tests(context: AnswerContext) -> list[pd.DataFrame]:
    """Tabulate Wald tests for a likelihood fit, and posterior probabilities for a sampled one."""
    model, draws, estimates = context.model, context.draws, context.result.estimates
    if not draws.identified:
        return []
    is_tested = estimates["parameter"].isin(["alpha", "beta", "gamma"]) & (estimates["group"] == "")
    # With its group predictors at zero, a varying term's mean is no coefficient to test.
    is_tested &= estimates["group_term"] != INTERCEPT
    coefficients, parameters = (
        estimates[is_tested].reset_index(drop=True),
        np.flatnonzero(is_tested),
    )
    estimate = coefficients["estimate"].to_numpy(dtype=float)
    values = model.layout.flatten_population(draws.sample)[:, parameters]
    covariance, rows = context.result.compute_covariance(parameters), []
    for keys, indices, containing in _iterate_hypotheses(model.encoder, coefficients):
        involved, evidence = indices + containing, {}
        # A separated level has no standard error.
        if (coefficients["sd"].iloc[involved] > 0).all():
            block = covariance[np.ix_(involved, involved)]
            contrasts = _build_contrasts(estimate[involved], block, len(indices))
            evidence = draws.inference.test_coefficients(
                contrasts @ estimate[involved],
                contrasts @ block @ contrasts.T,
                values[:, involved] @ contrasts.T,
            )
            if evidence and (adjusted := context.result.adjusted_covariance):
                evidence["p_value"] = compute_few_groups_p_value(
                    contrasts @ estimate[involved],
                    adjusted.select_parameters(parameters[involved]).transform_parameters(
                        contrasts
                    ),
                )
        rows.append(dict(zip(_KEYS, keys, strict=True)) | {"df": len(indices)} | evidence)
    return [pd.DataFrame(rows)]


def _build_contrasts(estimate: Floats, covariance: Floats, count: int) -> Floats:
    """Return the first `count` coefficients less their regression on the others, as a matrix.

    These are a term's coefficients in the model without the interactions that contain it (a type II
    test), which depend on no other predictor's reference level or origin. The matrix is NaN if too
    few sampling units leave `covariance` singular.
    """
    if len(estimate) == count:
        return np.eye(count)
    if np.isnan(compute_wald_statistic(estimate, covariance)):
        return np.full((count, len(estimate)), np.nan)
    slopes = np.linalg.solve(covariance[count:, count:], covariance[count:, :count])
    return np.hstack([np.eye(count), -slopes.T])


def _iterate_hypotheses(
    encoder: Encoder, coefficients: pd.DataFrame
) -> Iterator[tuple[list[str], list[int], list[int]]]:
    """Yield each test's keys, its rows in `coefficients`, and those of terms that contain it.

    A whole term comes before its columns. A predictor of membership is tested jointly over the
    classes.
    """
    is_membership, names = coefficients["parameter"] == "alpha", coefficients["term"]
    terms = names.map(_map_columns_to_terms(encoder.predictors))
    membership_terms = names.map(_map_columns_to_terms(encoder.membership_predictors))
    group_terms = coefficients["group_term"].map(_map_columns_to_terms(encoder.group_predictors))
    joint_keys = coefficients[_KEYS].assign(
        term=terms.mask(is_membership, membership_terms),
        group_term=group_terms.fillna(""),
        component=coefficients["component"].mask(is_membership, ""),
    )
    factors = names.map(_map_columns_to_factors(encoder.predictors)).mask(
        is_membership, names.map(_map_columns_to_factors(encoder.membership_predictors))
    )
    for (parameter, component, term, group_term), rows in joint_keys.groupby(_KEYS, sort=False):
        indices = rows.index.tolist()
        # A factor of two levels needs a row only where its test differs from its coefficient's.
        if len(indices) > 1 or term != names[indices[0]]:
            is_same_regression = (
                (joint_keys["parameter"] == parameter)
                & (joint_keys["group_term"] == group_term)
                & (joint_keys["component"].isin([component, ""]) | (component == ""))
            )
            term_factors = factors[indices[0]]
            containing = [
                int(index)
                for index in np.flatnonzero(is_same_regression)
                if term_factors and term_factors < factors[index]
            ]
            if (len(indices) > 1 or containing) and (term, group_term) != (INTERCEPT, ""):
                yield rows.iloc[0].tolist(), indices, containing
        yield from ((coefficients.loc[index, _KEYS].tolist(), [index], []) for index in indices)


def _map_columns_to_factors(coding: Coding) -> dict[str, frozenset[str]]:
    """Map each encoded column to the factors of its term, which are none for the intercept."""
    return {column.name: frozenset(column.term) for column in coding.columns}


def _map_columns_to_terms(coding: Coding) -> dict[str, str]:
    """Map each encoded column, such as `job[b]`, to its term of the formula, such as `job`."""
    return {c.name: ":".join(c.term).replace("`", "") or INTERCEPT for c in coding.columns}
