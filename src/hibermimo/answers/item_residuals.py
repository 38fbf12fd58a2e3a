"""Bivariate residuals: the score test of a direct association between two items.

The alternative gives the pair one log odds ratio within every class, and keeps each item's
probabilities. A person's score at zero is the product of the two errors, averaged over the classes
given their responses. It comes from the likelihood of the answered items, so it has a mean of zero
whenever items are missing at random. Its variance comes from the observed information, since the
expected information would depend on why items are missing.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

from hibermimo.answers.context import AnswerContext
from hibermimo.answers.item_responses import ItemResponses
from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.model.linear_predictor import build_fixed_design
from hibermimo.model.sampling_units import SamplingUnits
from hibermimo.model.structure import Model

_MIN_RELATIVE_EIGENVALUE = 1e-9  # below it, a parameter is at a boundary or is redundant
# If the parameters leave less of a score's variance than this, the model fits the pair exactly.
_MIN_FREE_SHARE = 1e-4
# A mixture's observed information is noisy, and can be negative. It is kept above this share of the
# scores' sum of squares, which estimates the same variance but is too small in a sparse table.
_MIN_INFORMATION_SHARE = 0.75


@dataclass(frozen=True)
class _ParameterScores:
    """The derivatives of the people's log-likelihoods in the model's own parameters."""

    x: Floats  # (person, item, design column)
    column_maps: Floats  # (component, design column, parameter): 1 where the two are the same
    by_class: Floats  # (component, person, parameter), if the class were known
    scores: Floats  # (person, parameter)
    inverse_information: Floats
    inverse_cross_product: Floats  # of the weighted scores

    @classmethod
    def from_items(cls, model: Model, design: Design, items: ItemResponses) -> Self:
        """Differentiate in the distinct coefficients, and then in the log odds of membership."""
        x, indices = build_fixed_design(model, design)[items.rows], model.layout.coefficient_indices
        m = model.m_scaling.standardise_columns(design.m[design.find_first_group_rows()])
        count = model.spec.components
        parameters = np.arange(indices.count + (count - 1) * m.shape[1])
        column_maps = (indices.indices[..., None] == parameters).astype(float)
        by_class = np.einsum("cij,ijt->cit", items.errors * items.link_slopes, x) @ column_maps
        class_errors = np.eye(count)[:, None, 1:] - items.shares.T[:, 1:]
        by_class[..., indices.count :] = (class_errors[..., None] * m[:, None]).reshape(
            count, len(m), (count - 1) * m.shape[1]
        )
        scores = np.einsum("ci,cip->ip", items.membership, by_class)

        # Louis (1982): the information with known classes, minus the variance of their scores.
        information = np.zeros((len(parameters), len(parameters)))
        variances = items.probabilities * (1 - items.probabilities) * items.link_slopes**2
        for c, weight in enumerate(items.weight * items.membership):
            by_column = _sum_outer_products(x, weight[:, None] * variances[c])
            information += column_maps[c].T @ by_column @ column_maps[c]
            information -= _sum_outer_products(by_class[c] - scores, weight)
            information[indices.count :, indices.count :] += _sum_outer_products(
                by_class[c, :, indices.count :], items.weight * items.shares[c]
            )
        cross_product = _sum_outer_products(scores, items.weight)
        return cls(
            x,
            column_maps,
            by_class,
            scores,
            _invert_information(information),
            _invert_information(cross_product),
        )


def compute_item_residuals(context: AnswerContext) -> list[pd.DataFrame]:
    """Tabulate each pair of items that somebody answered, with its chi-squared on 1 df."""
    if (items := context.compute_once(ItemResponses.from_context)) is None:
        return []
    model, design, units = context.model, context.rows.design, None
    if model.encoder.survey:
        units = SamplingUnits.from_design(model, design).take_rows(design.find_first_group_rows())
    fitted = _ParameterScores.from_items(model, design, items)
    return [_test_pairs(items, fitted, units, item) for item in range(len(items.names) - 1)]


def _test_pairs(
    items: ItemResponses, fitted: _ParameterScores, units: SamplingUnits | None, item: int
) -> pd.DataFrame:
    """Return the table's rows for the pairs of the index `item` with each later item."""
    weight = items.weight
    pair_weights = weight * items.is_answered[:, item] @ items.is_answered
    others = item + 1 + np.flatnonzero(pair_weights[item + 1 :])
    products = items.errors[..., [item]] * items.errors[..., others]
    scores = np.einsum("ci,cik->ik", items.membership, products)
    information, coefficients = _compute_information(items, fitted, item, others, products, scores)

    # A posterior mean is not the maximum, so the parameters' scores need not sum to zero.
    total = weight @ scores - weight @ fitted.scores @ coefficients
    regression = fitted.inverse_cross_product @ (fitted.scores.T * weight @ scores)
    free_scores = scores - fitted.scores @ regression
    min_share = _MIN_INFORMATION_SHARE if len(products) > 1 else 0
    variance = np.maximum(information, min_share * (weight @ free_scores**2))
    variance[variance <= _MIN_FREE_SHARE * (weight @ scores**2)] = np.nan
    residual = total**2 / variance
    if units:
        influence = scores - fitted.scores @ coefficients
        residual = _adjust_for_design(residual, influence, weight, units)
    both_count = weight * items.responses[:, item] @ items.responses[:, others]
    return pd.DataFrame(
        {
            "item": items.names[item],
            "other": np.array(items.names)[others],
            "observed": both_count / pair_weights[others],
            "expected": ((both_count - weight @ scores) / pair_weights[others]).clip(0, 1),
            "residual": residual,
        }
    )


def _compute_information(
    items: ItemResponses,
    fitted: _ParameterScores,
    item: int,
    others: Ints,
    products: Floats,
    scores: Floats,
) -> tuple[Floats, Floats]:
    """Return each pair's observed information, less the part that the parameters take.

    The second result is the regression of the pairs' scores on the parameters', by (parameter,
    pair). `products` of the errors are by (component, person, pair), `scores` by (person, pair).
    """
    information = items.weight @ scores**2
    cross = np.zeros((fitted.scores.shape[1], len(others)))
    for c, weight in enumerate(items.weight * items.membership):
        p, errors = items.probabilities[c], weight[:, None] * items.errors[c]
        information -= weight * (1 - 2 * p[:, item]) @ (products[c] * (1 - 2 * p[:, others]))
        cross -= (fitted.by_class[c] - fitted.scores).T * weight @ products[c]
        slopes = p * (1 - p) * items.link_slopes[c]
        by_column = fitted.x[:, item].T * slopes[:, item] @ errors[:, others]
        by_column += np.einsum("ik,ikt->tk", errors[:, [item]] * slopes, fitted.x)[:, others]
        cross += fitted.column_maps[c].T @ by_column
    coefficients = fitted.inverse_information @ cross
    return information - (cross * coefficients).sum(axis=0), coefficients


def _adjust_for_design(
    statistic: Floats, influence: Floats, weight: Floats, units: SamplingUnits
) -> Floats:
    """Divide each `statistic` by the design effect of its `influence`, by (person, pair).

    The ratio has an F distribution on the design's degrees of freedom. The result is the
    chi-squared with the same p-value, so that one threshold serves every design.
    """
    influence = influence - np.average(influence, axis=0, weights=weight)
    deviations = units.compute_deviations(units.sum_rows(weight[:, None] * influence))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = statistic * (weight @ influence**2) / (deviations**2).sum(axis=0)
    return np.asarray(ndtri(stdtr(units.degrees_of_freedom, -np.sqrt(ratio)).clip(1e-300)) ** 2)


def _sum_outer_products(vectors: Floats, weights: Floats) -> Floats:
    """Return the weighted sum of the outer products of `vectors`, which lie along the last axis."""
    flat = vectors.reshape(weights.size, vectors.shape[-1])
    return np.asarray(flat.T * weights.ravel() @ flat)


def _invert_information(matrix: Floats) -> Floats:
    """Invert a symmetric `matrix` in the directions of its clearly positive eigenvalues."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    is_kept = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
    return np.asarray(eigenvectors[:, is_kept] / eigenvalues[is_kept] @ eigenvectors[:, is_kept].T)
