"""One fit's scores for each unit of the comparison."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.likelihood.leave_one_out import (
    FinestIntercept,
    compute_integrated_row_log_likelihood,
)
from hibermimo.likelihood.mixture import MixtureLogLikelihood
from hibermimo.likelihood.pointwise import (
    compute_group_log_likelihood,
    compute_row_log_likelihood,
    iterate_group_blocks,
    iterate_row_blocks,
)
from hibermimo.model.nesting import Nesting
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model
from hibermimo.prediction.criteria import compute_pareto_k_limit, compute_psis_loo, compute_waic
from hibermimo.study.schema import CompareSpec

SCORE_COLUMNS = [
    "elpd_waic",
    "p_waic",
    "elpd_waic_summed",
    "elpd_waic_given",
    "elpd_loo",
    "pareto_k",
]
# Pareto k is itself noisy, so a large variance of a row's log-likelihood also flags it.
_HIGH_PARETO_K, _HIGH_VARIANCE = 0.5, 0.2
_NEGLIGIBLE_VARIANCE = 1e-3
_MAX_ROW_TERMS = 100_000_000


def has_group_scores(model: Model, design: Design, compare: CompareSpec) -> bool:
    """Return whether a whole group's score is made of integrals of one or two dimensions."""
    if model.spec.per_group or not model.spec.is_multilevel:
        return True
    is_separable = model.spec.components == 1 or (
        compare.labels == "given" and (design.label >= 0).all()
    )
    in_groups = all(grouping.in_groups for grouping in model.encoder.groupings)
    return bool(is_separable and in_groups and Nesting.from_model(model))


def compute_pointwise_scores(
    model: Model, parameters: Parameters, design: Design, compare: CompareSpec
) -> pd.DataFrame:
    """Return the table of scores.csv. `unit` is a row's number in the user's table, or a group.

    Where whole groups cannot be scored, the cells are empty and cross-validation is used.
    """
    by_group, draw_count = compare.unit == "group", len(parameters)
    units = model.encoder.groups if by_group else design.row.astype(str)
    scores = np.full((len(units), len(SCORE_COLUMNS)), np.nan)
    if not by_group or has_group_scores(model, design, compare):
        evaluate = compute_group_log_likelihood if by_group else compute_row_log_likelihood
        for block in (
            iterate_group_blocks(model, design, draw_count)
            if by_group
            else iterate_row_blocks(design, draw_count)
        ):
            terms = evaluate(model, parameters, design.take_rows(block))
            summed = compute_waic(terms.fitted, terms.summed)
            given = (
                summed if terms.given is terms.summed else compute_waic(terms.fitted, terms.given)
            )
            scores[np.unique(design.group[block]) if by_group else block] = np.column_stack(
                [
                    *(given if compare.labels == "given" else summed),
                    summed[0],
                    given[0],
                    *compute_psis_loo(terms.fitted, _select_scored_term(terms, compare)),
                ]
            )
    if not by_group:
        severity = np.maximum(scores[:, -1] / _HIGH_PARETO_K, scores[:, 1] / _HIGH_VARIANCE)
        flagged_rows = np.argsort(-severity, kind="stable")[: (severity > 1).sum()]
        for rows, terms in _integrate_intercepts(model, parameters, design, flagged_rows):
            scores[rows, -2:] = np.column_stack(
                compute_psis_loo(terms.fitted, _select_scored_term(terms, compare))
            )
    table = pd.DataFrame(scores, columns=SCORE_COLUMNS)
    table.insert(0, "unit", units)
    # Where all draws predict a unit almost equally, a long tail of tiny differences is harmless.
    has_variance = table["p_waic"].abs() > _NEGLIGIBLE_VARIANCE
    return table.assign(
        unreliable=has_variance & (table["pareto_k"] > compute_pareto_k_limit(draw_count)),
        by_group=by_group,
    )


def _select_scored_term(terms: MixtureLogLikelihood, compare: CompareSpec) -> Floats:
    """Return the log-likelihood with the labels given or marginalised, as `compare` asks."""
    return terms.given if compare.labels == "given" else terms.summed


def _integrate_intercepts(
    model: Model, parameters: Parameters, design: Design, rows: Ints
) -> Iterator[tuple[Ints, MixtureLogLikelihood]]:
    """Yield blocks of `rows`, with their log-likelihoods when the intercept is integrated out.

    This integrated importance sampling (Li, Qiu, Zhang and Feng 2016) is for rows that largely
    determine their group's intercept. It needs every row's component, and takes as many of
    `rows`, in their order, as `_MAX_ROW_TERMS` allows.
    """
    has_latent_rows = model.spec.components > 1 and (design.label < 0).any()
    if has_latent_rows or (intercept := FinestIntercept.from_model(model)) is None:
        return
    level = intercept.get_levels(design)
    cost = np.bincount(level)[level[rows]].cumsum() * len(parameters)
    rows = rows[cost <= _MAX_ROW_TERMS]
    for block in iterate_row_blocks(design.take_rows(rows), len(parameters)) if len(rows) else []:
        yield (
            rows[block],
            compute_integrated_row_log_likelihood(model, parameters, design, rows[block]),
        )
