"""K-fold cross-validation, by rows or by whole groups."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.data.design import Design
from hibermimo.errors import InputError
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.fitting.fit import fit_model
from hibermimo.likelihood.leave_one_out import (
    FinestIntercept,
    compute_integrated_row_log_likelihood,
)
from hibermimo.likelihood.pointwise import (
    compute_group_log_likelihood,
    compute_row_log_likelihood,
    iterate_row_blocks,
)
from hibermimo.likelihood.probabilities import remove_labels
from hibermimo.model.identification import check_estimable
from hibermimo.model.structure import Model
from hibermimo.prediction.rows import estimate_probabilities
from hibermimo.prediction.scores import has_group_scores
from hibermimo.study.models import has_incomparable_likelihoods
from hibermimo.study.schema import CompareSpec
from hibermimo.study.section import ComparisonUnit

DEFAULT_FOLD_COUNT = 5
_MIN_FOLD_UNITS = 3
# The effective sample size of a row's mean likelihood, as a fraction of the draws.
_MIN_RELATIVE_ESS = 0.05


def get_fold_unit_ids(design: Design, unit: ComparisonUnit) -> Ints:
    """Return each row's index of the unit that is held out whole: a cluster, a group or the row."""
    if design.cluster.max() >= 0:
        return design.cluster
    return design.group if unit == "group" else np.arange(len(design))


def assign_folds(design: Design, unit: ComparisonUnit, fold_count: int, seed: int) -> Ints:
    """Return each row's fold number, from 1. It is the same for all models of a study.

    Units are sorted by stratum, and each run of `fold_count` units gets a random permutation of
    the folds. Rows are stratified by group, so that every group stays in the training data. Only
    single outcomes without groups are stratified by outcome. Elsewhere the training rows would
    reveal how the held-out groups or counts differ, and a model of those differences would win
    even where there are none.
    """
    rng = np.random.default_rng(seed)
    unit_ids = get_fold_unit_ids(design, unit)
    unit_count = int(unit_ids.max()) + 1
    strata = np.zeros(unit_count)
    if unit_count == len(design) and unit == "row":
        is_ungrouped_binary = design.group.max() < 1 and (design.trials == 1).all()
        strata[unit_ids] = design.successes if is_ungrouped_binary else design.group
    order = np.lexsort((rng.random(unit_count), strata))
    run_count = -(-unit_count // fold_count)
    permutations = rng.permuted(np.tile(np.arange(1, fold_count + 1), (run_count, 1)), axis=1)
    unit_folds = np.empty(unit_count, dtype=np.int64)
    unit_folds[order] = permutations.ravel()[:unit_count]
    return unit_folds[unit_ids]


def explain_required_folds(
    models: Mapping[str, Model], designs: Mapping[str, Design], settings: CompareSpec
) -> str | None:
    """Return why only cross-validation can rank `models`, or None if LOO or BIC can.

    `designs` may omit a model whose rows are not available, since it cannot be refitted.
    """
    design_keys = {key for model in models.values() for key in model.encoder.survey}
    if len(models) > 1 and "weights" in design_keys:
        return "a weighted fit has no likelihood to rank"
    if len(models) > 1 and "clusters" in design_keys:
        return "BIC would take the rows of a cluster for independent"
    if has_incomparable_likelihoods(model.spec for model in models.values()):
        return "BIC cannot rank likelihoods of different labels"
    for name, design in designs.items():
        if settings.unit == "group" and not has_group_scores(models[name], design, settings):
            return f"whole groups of {name!r} can be scored only by folds"
    return None


def resolve_fold_count(
    encoded_models: Mapping[str, tuple[Model, Design]], settings: CompareSpec
) -> int:
    """Return `settings.folds`, or a default count if it is 0 and only folds can rank the models."""
    models = {name: model for name, (model, _) in encoded_models.items()}
    designs = {name: design for name, (_, design) in encoded_models.items()}
    if settings.folds or not explain_required_folds(models, designs, settings):
        return settings.folds
    unit_count = int(get_fold_unit_ids(next(iter(designs.values())), settings.unit).max()) + 1
    if unit_count < _MIN_FOLD_UNITS:
        raise InputError(
            f"{unit_count} groups or clusters are too few to hold any out. Compare by row."
        )
    return min(DEFAULT_FOLD_COUNT, unit_count)


def check_folds(
    encoded_models: Mapping[str, tuple[Model, Design]],
    settings: CompareSpec,
    fold_count: int,
    seed: int,
) -> None:
    """Raise `InputError` if a fold would be empty, or its training rows could not be fitted."""
    if not fold_count:
        return
    model, design = next(iter(encoded_models.values()))
    unit_count = get_fold_unit_ids(design, settings.unit).max() + 1
    if fold_count > unit_count:
        unit = "cluster" if "clusters" in model.encoder.survey else settings.unit
        raise InputError(f"compare.folds: {unit_count} {unit}s cannot fill {fold_count} folds.")
    row_folds = assign_folds(design, settings.unit, fold_count, seed)
    for fold in range(1, fold_count + 1):
        is_training = row_folds != fold
        success_count = design.successes[is_training].sum()
        if min(success_count, design.trials[is_training].sum() - success_count) < 2:
            raise InputError(
                f"compare.folds: without fold {fold}, one of the outcomes occurs less than twice. "
                "Remove the folds."
            )
        for name, encoded in encoded_models.items():
            try:
                training_model, training_rows, _ = _split_design(*encoded, ~is_training)
                # With no prior, a level that only this fold has would be scored as the baseline.
                if not training_model.priors:
                    check_estimable(training_model, training_rows)
            except InputError as error:
                raise InputError(f"model {name!r} without fold {fold}: {error}") from None


def score_held_out_rows(
    model: Model,
    design: Design,
    is_held_out: Bools,
    settings: CompareSpec,
    seed: int,
    cores: int,
    name: str,
) -> pd.DataFrame:
    """Fit `model` to the training rows, and return the held-out table of the other rows.

    `group_score` is the joint log score of a row's group, where whole groups can be scored, and
    `group_weight` its weight if the model has groups.
    `name` labels the fit in progress messages.
    """
    training_model, training_rows, test_rows = _split_design(model, design, is_held_out)
    result = fit_model(training_model, training_rows, seed, cores, name)
    draws = result.draws
    if settings.labels != "given":
        test_rows = remove_labels(test_rows)

    table = build_held_out_table(
        design.take_rows(is_held_out),
        model.encoder.groups,
        estimate_probabilities(draws, test_rows)[0],
        _score_rows(draws, training_rows, test_rows),
    )
    if settings.unit == "group" and has_group_scores(model, design, settings):
        # The split gave all unseen groups the code -1, and a joint score must tell them apart.
        grouped_rows = replace(
            test_rows, group=design.group[is_held_out], level=design.level[is_held_out]
        )
        table["group_score"] = _score_groups(draws, grouped_rows)
        if model.spec.is_grouped:
            table["group_weight"] = test_rows.group_weight
    return table.assign(status=result.status)


def build_held_out_table(
    rows: Design, group_names: list[str], probabilities: Floats, log_scores: Floats
) -> pd.DataFrame:
    """Return one fold's predictions and scores, with one table row for each held-out row."""
    return pd.DataFrame(
        {
            "row": rows.row,
            "group": np.array([*group_names, ""])[rows.group],
            "cluster": rows.cluster,
            "weight": rows.weight,
            "successes": rows.successes,
            "trials": rows.trials,
            "probability": probabilities,
            "log_score": log_scores,
            "group_score": np.nan,
            "group_weight": np.nan,
            "status": "ok",
        }
    )


def _split_design(model: Model, design: Design, is_held_out: Bools) -> tuple[Model, Design, Design]:
    """Return the model of the training rows, those rows, and the held-out rows.

    A level that occurs only in the held-out rows gets the code -1, of a new level.
    """
    encoder = model.encoder.model_copy()
    if encoder.groups:
        training_codes, group = _renumber_codes(design.group, is_held_out)
        encoder.groups, design = (
            [encoder.groups[j] for j in training_codes],
            replace(design, group=group),
        )
    encoder.groupings, level = list(encoder.groupings), design.level.copy()
    for index, grouping in enumerate(encoder.groupings):
        training_codes, level[:, index] = _renumber_codes(level[:, index], is_held_out)
        encoder.groupings[index] = grouping.select_levels(training_codes)
    design = replace(design, level=level)
    training_rows = design.take_rows(~is_held_out)
    return (
        Model.from_design(model.spec, encoder, training_rows),
        training_rows,
        design.take_rows(is_held_out),
    )


def _renumber_codes(codes: Ints, is_held_out: Bools) -> tuple[Ints, Ints]:
    """Return the codes of the training rows, and every row's index among them, or -1."""
    training_codes = np.unique(codes[~is_held_out])
    return training_codes, np.where(
        np.isin(codes, training_codes), np.searchsorted(training_codes, codes), -1
    )


def _score_rows(draws: ParameterDraws, training_rows: Design, test_rows: Design) -> Floats:
    """Return the log predictive density of each of `test_rows`."""
    log_scores = np.empty(len(test_rows))
    for block in iterate_row_blocks(test_rows, len(draws.point)):
        terms = compute_row_log_likelihood(
            draws.model, draws.point.parameters, test_rows.take_rows(block)
        )
        log_scores[block] = draws.point.compute_log_mean(terms.given)
        # Few draws support an extreme count, so their mean underestimates its density.
        log_relative_ess = 2 * log_scores[block] - draws.point.compute_log_mean(2 * terms.given)
        for index in block[log_relative_ess < np.log(_MIN_RELATIVE_ESS)]:
            row = test_rows.take_rows(slice(index, index + 1))
            if (log_score := _score_by_quadrature(draws, training_rows, row)) is not None:
                log_scores[index] = log_score
    return log_scores


def _score_by_quadrature(draws: ParameterDraws, training_rows: Design, row: Design) -> float | None:
    """Return a row's log score with the finest random intercept integrated out.

    The intercept follows its distribution given `training_rows`. Return None if there is no such
    intercept, the row has a new level, or a component label is missing.
    """
    model, intercept = draws.model, FinestIntercept.from_model(draws.model)
    if intercept is None or (row.level < 0).any():
        return None
    is_same_level = intercept.get_levels(training_rows) == intercept.get_levels(row)[0]
    level_rows = training_rows.take_rows(is_same_level).append_rows(row)
    if model.spec.components > 1 and (level_rows.label < 0).any():
        return None
    row_index = np.array([len(level_rows) - 1])
    terms = compute_integrated_row_log_likelihood(
        model, draws.point.parameters, level_rows, row_index
    )
    return float(draws.point.compute_log_mean(terms.given)[0])


def _score_groups(draws: ParameterDraws, rows: Design) -> Floats:
    """Return each group's joint log score, repeated on its rows."""
    log_scores = np.full(rows.group.max() + 1, np.nan)
    for block in iterate_row_blocks(rows, len(draws.point), whole_groups=True):
        terms = compute_group_log_likelihood(
            draws.model, draws.point.parameters, rows.take_rows(block)
        )
        log_scores[np.unique(rows.group[block])] = draws.point.compute_log_mean(terms.given)
    return log_scores[rows.group]
