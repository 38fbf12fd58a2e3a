"""What a profile needs from a fit: its units' class probabilities, weights and sampling design."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hibermimo.answers.fingerprint import DataFingerprint
from hibermimo.answers.members import get_unit_weight_column
from hibermimo.answers.profiles import ClassifiedUnits, MembershipModel
from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.data.sampling import encode_survey_design
from hibermimo.errors import InputError
from hibermimo.fitting.draws import select_even_indices
from hibermimo.fitting.membership import get_membership_weights
from hibermimo.fitting.result import FitResult
from hibermimo.intervals import compute_widening
from hibermimo.likelihood.mixture import compute_responsibilities
from hibermimo.likelihood.pointwise import (
    compute_component_log_likelihoods,
    compute_row_log_weights,
)
from hibermimo.model.nesting import Nesting
from hibermimo.model.parameters import Parameters, compute_log_weights
from hibermimo.model.sampling_units import SamplingUnits
from hibermimo.model.structure import Model
from hibermimo.readers.table import Table
from hibermimo.study.latent_classes import ITEM
from hibermimo.study.schema import ColumnRoles

_MAX_DRAW_ELEMENTS = 10_000_000  # class probabilities, past which the draws are thinned
_MIN_DRAW_COUNT, _MAX_DRAW_COUNT = 100, 1000


def profile_classes(
    result: FitResult,
    fingerprint: DataFingerprint,
    units: Table,
    names: Sequence[str],
    rows: Design | None,
) -> pd.DataFrame:
    """Return each class's mean or shares of the columns `names` of `units`.

    `rows` are the fitted ones. With membership per group they may be None, as for a loaded fit.
    """
    model, columns = result.model, fingerprint.settings
    weight = _get_unit_weights(model, columns, units, rows)
    posterior = result.membership["probability"].to_numpy().reshape(len(units), -1)
    if rows is None:
        _check_fitted_weights(result, units, weight @ posterior / weight.mean())
    rows = None if model.spec.per_group else rows
    patterns = np.empty((len(units), 0))
    if model.spec.per_group and fingerprint.group_patterns:
        codes = np.unique(list(fingerprint.group_patterns), return_inverse=True)[1]
        patterns = np.eye(codes.max() + 1)[codes, 1:]
    classified_units = ClassifiedUnits(
        model.components,
        _build_membership_model(result, posterior, weight, rows),
        weight,
        _build_sampling_units(model, columns, units, rows),
        patterns,
        _is_balanced(result, fingerprint),
    )
    return classified_units.profile_columns(units.cells[list(dict.fromkeys(names))])


def _is_balanced(result: FitResult, fingerprint: DataFingerprint) -> bool:
    """Return whether the units are groups that differ in nothing but their outcomes."""
    model, item_count = result.model, len(fingerprint.settings.items)
    if not model.spec.per_group:
        return False
    if fingerprint.has_balanced_groups is not None:
        return fingerprint.has_balanced_groups
    # Without the record, only a complete table of items is known to be balanced.
    has_items_alone = model.encoder.inputs == [ITEM] and not model.spec.label_column
    return has_items_alone and result.record.rows == item_count * len(model.groups)


def _get_unit_weights(
    model: Model, columns: ColumnRoles, units: Table, rows: Design | None
) -> Floats:
    """Return the units' sampling weights, or ones."""
    if rows is not None and model.spec.per_group:
        # A mean weight is over the fitted trials, which a user's frame need not show.
        return get_membership_weights(model, rows)
    name = get_unit_weight_column(model, columns)
    if not name:
        return np.ones(len(units))
    weight = units.get_numbers(name)
    problem = "a fitted unit needs a positive weight. Give the weights that were fitted."
    units.reject_cells(~(weight > 0), name, problem)
    return weight


def _check_fitted_weights(result: FitResult, units: Table, class_sizes: Floats) -> None:
    """Raise `InputError` unless `class_sizes`, from the weights of `units`, are the fitted ones."""
    fitted_sizes = list((result.record.class_sizes or {}).values())
    if not np.allclose(class_sizes, fitted_sizes, rtol=1e-5, atol=1e-3):
        raise InputError(
            f"{units.source}: the groups' weights differ from the fitted ones, and a loaded fit "
            "does not store its rows. Give only the rows that were fitted, with their weights."
        )


def _build_sampling_units(
    model: Model, columns: ColumnRoles, units: Table, rows: Design | None
) -> SamplingUnits:
    """Return the sampling units of the groups in `units`, or of `rows`."""
    for name in filter(None, (columns.strata, columns.clusters)):
        problem = "the value is missing. Give the sampling design that was fitted."
        units.reject_cells(units[name].isna(), name, problem)
    stratum, cluster = encode_survey_design(units, columns)
    stratum_sizes, stratum_count = model.encoder.stratum_sizes, len(np.unique(stratum))
    if stratum_sizes and stratum_count != len(stratum_sizes):
        raise InputError(
            f"{units.source}, column {columns.strata!r}: the fitted units are in "
            f"{stratum_count:,} strata, but were in {len(stratum_sizes):,} when fitted."
        )
    if rows is not None and Nesting.from_model(model):
        return SamplingUnits.from_design(model, replace(rows, stratum=stratum, cluster=cluster))
    codes = cluster if columns.clusters else np.arange(len(units))
    return SamplingUnits.from_codes(codes, stratum, stratum_sizes)


def _build_membership_model(
    result: FitResult, posterior: Floats, weight: Floats, rows: Design | None
) -> MembershipModel:
    """Evaluate the class probabilities of the fitted groups, or of `rows`, at the draws."""
    draws, model, encoder = result.draws, result.model, result.model.encoder
    draw_count = min(max(_MAX_DRAW_ELEMENTS // posterior.size, _MIN_DRAW_COUNT), _MAX_DRAW_COUNT)
    sample = draws.thin_sample(draw_count).sample
    if rows is None:
        m = encoder.membership_predictors.build_matrix(encoder.build_group_table())
        posterior_draws = sample.membership
    else:
        m, posterior_draws = rows.m, _compute_row_posteriors(model, sample, rows)
    alpha = draws.point.compute_mean(draws.point.parameters.alpha.transpose(1, 2, 0))
    prior = np.exp(compute_log_weights(alpha[None], m))[..., 0].T
    prior_draws = np.exp(compute_log_weights(sample.alpha, m)).transpose(2, 0, 1) * weight
    predictor_means = prior_draws @ m[:, 1:] / prior_draws.sum(axis=2, keepdims=True)
    # Under a sampling design the draws are widened by Student's t, which the interval applies.
    widening = compute_widening(draws.inference.degrees_of_freedom)
    scale = 1 / (widening * np.sqrt(len(sample)))
    loadings = None
    if result.linearisation and result.linearisation.cluster_loadings is not None:
        scores = result.linearisation.normal_scores
        scores = scores[select_even_indices(len(scores), draw_count)] / np.sqrt(len(sample))
        loadings = result.linearisation.cluster_loadings, np.linalg.pinv(scores)
    return MembershipModel(
        posterior,
        scale * (posterior_draws - posterior_draws.mean(axis=0)),
        m[:, 1:],
        prior,
        scale * (predictor_means - predictor_means.mean(axis=0)),
        loadings,
    )


def _compute_row_posteriors(model: Model, sample: Parameters, rows: Design) -> Floats:
    """Return P(component | outcome, label) by (draw, component, row)."""
    return compute_responsibilities(
        compute_component_log_likelihoods(model, sample, rows),
        compute_row_log_weights(sample, rows),
        rows.label,
    ).transpose(2, 0, 1)
