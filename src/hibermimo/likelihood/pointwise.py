"""The likelihood by (row or group, draw). Callers pass the rows in blocks, to bound memory."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.likelihood.group_effects import MAX_BLOCK_ELEMENTS, compute_unit_log_likelihoods
from hibermimo.likelihood.kernels import compute_binomial_log_likelihoods, compute_inverse_link
from hibermimo.likelihood.mixture import (
    MixtureLogLikelihood,
    compute_responsibilities,
    sum_over_components,
)
from hibermimo.likelihood.quadrature import integrate_units
from hibermimo.model.linear_predictor import compute_linear_predictor, compute_new_level_sd
from hibermimo.model.nesting import Nesting
from hibermimo.model.parameters import Parameters, compute_log_weights
from hibermimo.model.structure import Model

_MAX_CACHED_ELEMENTS = 150_000  # a few arrays of this size stay in the processor's cache


def iterate_row_blocks(
    design: Design, draw_count: int, whole_groups: bool = False
) -> Iterator[Ints]:
    """Yield row indices in order of group, in blocks small enough to hold for all draws at once.

    With `whole_groups`, no group is split between blocks.
    """
    order = np.argsort(design.group, kind="stable")
    starts = np.arange(0, len(order), max(1, _MAX_CACHED_ELEMENTS // draw_count))
    if whole_groups:
        groups = design.group[order]
        starts = np.unique(np.searchsorted(groups, groups[starts]))
    yield from np.split(order, starts[1:])


def iterate_group_blocks(model: Model, design: Design, draw_count: int) -> Iterator[Ints]:
    """Yield the row indices of blocks of whole groups, for `compute_group_log_likelihood`.

    With membership per group that function holds nothing by row, so the blocks can be larger.
    """
    if not model.spec.per_group:
        return iterate_row_blocks(design, draw_count, whole_groups=True)
    order = np.argsort(design.group, kind="stable")
    groups_per_block = max(1, MAX_BLOCK_ELEMENTS // draw_count)
    starts = _find_run_starts(design.group[order])[:-1:groups_per_block]
    return iter(np.split(order, starts[1:]))


def compute_row_log_likelihood(
    model: Model, parameters: Parameters, design: Design
) -> MixtureLogLikelihood:
    """Return each row's log-likelihood, given its group's fitted effects and membership.

    The effects and the membership of a group that was not fitted are integrated out.
    """
    by_component = compute_component_log_likelihoods(model, parameters, design)
    log_weight = compute_row_log_weights(parameters, design)
    return sum_over_components(by_component, log_weight, design.label)


def compute_group_log_likelihood(
    model: Model, parameters: Parameters, design: Design
) -> MixtureLogLikelihood:
    """Return each group's log-likelihood with its effects integrated out. Sort the rows by group.

    With membership per row and random effects, every row must be labelled, and `summed`, which
    would be an integral over all the components' effects at once, is NaN.
    """
    starts = _find_run_starts(design.group)[:-1]
    if not model.spec.is_grouped:
        rows = compute_row_log_likelihood(model, parameters, design)
        return MixtureLogLikelihood(
            *(np.add.reduceat(part, starts) for part in vars(rows).values())
        )
    design = replace(design, weight=np.ones(len(design)))
    constants = np.add.reduceat(compute_log_binomial_coefficients(design), starts)[:, None]
    if model.spec.per_group:
        by_component = compute_unit_log_likelihoods(model, parameters, design) + constants
        log_weight = compute_log_weights(parameters.alpha, design.m[starts])
        return sum_over_components(by_component, log_weight, design.label[starts])
    label, given = np.maximum(design.label, 0), constants + np.zeros(len(parameters))
    for component in np.unique(label):
        members = design.take_rows(label == component)
        first_rows = np.unique(
            Nesting.from_checked_model(model).get_unit_codes(members), return_index=True
        )[1]
        unit_groups = np.searchsorted(design.group[starts], members.group[first_rows])
        by_unit = compute_unit_log_likelihoods(model, parameters, members)[component]
        np.add.at(given, unit_groups, by_unit)
    if model.spec.components == 1:
        return MixtureLogLikelihood(given, given, given)
    log_weight = np.broadcast_to(
        compute_row_log_weights(parameters, design),
        (model.spec.components, len(design), len(parameters)),
    )
    fitted = given + np.add.reduceat(log_weight[label, np.arange(len(design))], starts)
    return MixtureLogLikelihood(fitted, np.full_like(given, np.nan), given)


def compute_total_log_likelihood(model: Model, parameters: Parameters, design: Design) -> Floats:
    """Return log p(y, label) of all rows, by draw."""
    total, per_group = np.zeros(len(parameters)), model.spec.per_group
    evaluate = compute_group_log_likelihood if per_group else compute_row_log_likelihood
    for block in (
        iterate_group_blocks(model, design, len(parameters))
        if per_group
        else iterate_row_blocks(design, len(parameters))
    ):
        total += evaluate(model, parameters, design.take_rows(block)).fitted.sum(axis=0)
    return total


def compute_component_log_likelihoods(
    model: Model, parameters: Parameters, design: Design
) -> Floats:
    """Return log p(y | component) by (component, row, draw)."""
    link, shape = model.link.code, parameters.link_shape

    def compute_given_eta(rows: Design, eta: Floats) -> Floats:
        failures = rows.trials - rows.successes
        values = compute_binomial_log_likelihoods(link, eta, rows.successes, failures, shape)
        return values + compute_log_binomial_coefficients(rows)[:, None]

    return _evaluate_components(model, parameters, design, compute_given_eta, np.asarray)


def compute_component_probabilities(model: Model, parameters: Parameters, design: Design) -> Floats:
    """Return P(event | component) by (component, row, draw)."""
    link, shape = model.link.code, parameters.link_shape
    one_success = replace(design, successes=np.ones(len(design)), trials=np.ones(len(design)))
    return _evaluate_components(
        model,
        parameters,
        one_success,
        lambda _, eta: compute_inverse_link(link, eta, shape),
        np.exp,
    )


def compute_membership_probabilities(
    model: Model, parameters: Parameters, design: Design
) -> Floats:
    """Return the posterior mean of P(component | y, label), by (row, component).

    With membership per group the rows must be of fitted groups, and each gets its group's.
    """
    if model.spec.per_group:
        return np.asarray(parameters.membership.mean(axis=0).T[design.group])
    probability = np.eye(model.spec.components)[design.label]
    unlabelled = np.flatnonzero(design.label < 0)
    if not len(unlabelled):
        return probability
    for block in iterate_row_blocks(design.take_rows(unlabelled), len(parameters)):
        rows = design.take_rows(unlabelled[block])
        responsibilities = compute_responsibilities(
            compute_component_log_likelihoods(model, parameters, rows),
            compute_row_log_weights(parameters, rows),
            rows.label,
        )
        probability[unlabelled[block]] = responsibilities.mean(axis=2).T
    return probability


def compute_row_weights(parameters: Parameters, design: Design) -> Floats:
    """Return the components' weights, which broadcast to (component, row, draw).

    With membership per group, a row of a fitted group gets that group's posterior membership.
    """
    m = design.m if design.m.shape[1] > 1 else np.ones((1, 1))
    is_new = design.group < 0
    if not parameters.membership.size or is_new.all():
        return np.exp(compute_log_weights(parameters.alpha, m))
    weights = parameters.membership.transpose(1, 2, 0)[:, design.group]
    if is_new.any():
        prior_weights = np.exp(compute_log_weights(parameters.alpha, m))
        weights = np.where(is_new[:, None], prior_weights, weights)
    return weights


def compute_row_log_weights(parameters: Parameters, design: Design) -> Floats:
    """Return the logarithm of `compute_row_weights`, kept finite."""
    return np.log(compute_row_weights(parameters, design).clip(1e-300))


def compute_log_binomial_coefficients(design: Design) -> Floats:
    """Return log(trials choose successes) for each row."""
    failures = design.trials - design.successes
    return np.asarray(
        gammaln(design.trials + 1) - gammaln(design.successes + 1) - gammaln(failures + 1)
    )


def _find_run_starts(sorted_codes: Ints) -> Ints:
    """Return the index at which each run of equal codes starts, and then the array's length."""
    return np.flatnonzero(np.diff(sorted_codes, prepend=-2, append=-2))


def _evaluate_components(
    model: Model,
    parameters: Parameters,
    design: Design,
    from_eta: Callable[[Design, Floats], Floats],
    from_log_likelihood: Callable[[Floats], Floats],
) -> Floats:
    """Return a function of each row's likelihood, by (component, row, draw).

    Rows of fitted levels get `from_eta` of their linear predictor. Rows with a new level get
    `from_log_likelihood` of their log-likelihood with that level's effects integrated out.
    """
    values = np.empty((model.spec.components, len(design), len(parameters)))
    is_new = (design.level < 0).any(axis=1)
    known, new = (
        (design.take_rows(~is_new), design.take_rows(is_new)) if is_new.any() else (design, None)
    )
    link, shape = model.link.code, parameters.link_shape
    for component in range(model.spec.components):
        eta = compute_linear_predictor(model, parameters, design, component)
        if new is None:
            values[component] = from_eta(design, eta)
            continue
        values[component, ~is_new] = from_eta(known, eta[~is_new])
        sd = compute_new_level_sd(model, parameters, new, component)
        failures, starts = new.trials - new.successes, np.arange(len(new) + 1)
        integrals = integrate_units(link, eta[is_new], new.successes, failures, starts, sd, shape)
        constants = compute_log_binomial_coefficients(new)[:, None]
        values[component, is_new] = from_log_likelihood(integrals + constants)
    return values
