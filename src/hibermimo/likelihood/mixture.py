"""Sums over a mixture's components, for units whose component may be known.

Arrays have the components first and the units second. `label` is each unit's known component, or
-1. `log_likelihood` is log p(y | component), and the weights are the prior probabilities of the
components, which may broadcast.
"""

from dataclasses import dataclass

import numpy as np

from hibermimo.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class MixtureLogLikelihood:
    """Three log-likelihoods by (unit, draw). They differ only for labelled units of a mixture."""

    fitted: Floats  # log p(y, label): what the posterior is built from
    summed: Floats  # log p(y)
    given: Floats  # log p(y | label)


def build_label_mask(label: Ints, component_count: int) -> Bools:
    """Return, by (component, unit), whether the unit's label allows the component."""
    return np.asarray((label < 0) | (label == np.arange(component_count)[:, None]))


def exclude_by_label(log_values: Floats, label: Ints) -> Floats:
    """Set `log_values` to -inf, in place, for the components that a label excludes. Return it."""
    log_values[~build_label_mask(label, len(log_values))] = -np.inf
    return log_values


def sum_over_components(
    log_likelihood: Floats, log_weight: Floats, label: Ints
) -> MixtureLogLikelihood:
    """Return the units' log-likelihoods with their components summed out, or given."""
    if len(log_likelihood) == 1:
        only = log_likelihood[0]
        return MixtureLogLikelihood(only, only, only)
    log_joint = log_likelihood + log_weight
    summed = compute_log_sum_exp(log_joint)
    if label.max(initial=-1) < 0:
        return MixtureLogLikelihood(summed, summed, summed)
    return MixtureLogLikelihood(
        fitted=_overwrite_labelled(summed.copy(), log_joint, label),
        summed=summed,
        given=_overwrite_labelled(summed.copy(), log_likelihood, label),
    )


def compute_responsibilities(log_likelihood: Floats, log_weight: Floats, label: Ints) -> Floats:
    """Return P(component | y, label) by (component, unit, draw)."""
    log_joint = exclude_by_label(log_likelihood + log_weight, label)
    log_joint -= log_joint.max(axis=0)
    joint = np.exp(log_joint, out=log_joint)
    return np.asarray(joint / joint.sum(axis=0))


def average_over_components(probability: Floats, weights: Floats, label: Ints) -> Floats:
    """Return the weighted mean of the components' probabilities, or the labelled component's."""
    mean = probability[0] * weights[0]
    for values, weight in zip(probability[1:], weights[1:], strict=True):
        mean += values * weight
    mean[mean > 1] = 1  # the weights sum to 1 only to within rounding
    return _overwrite_labelled(mean, probability, label)


def select_components(weights: Floats, uniform_draws: Floats) -> Ints:
    """Return the component that each uniform draw selects by inverting the cumulative weights."""
    return np.asarray((weights.cumsum(axis=0)[:-1] < uniform_draws).sum(axis=0))


def compute_log_sum_exp(terms: Floats, axis: int = 0) -> Floats:
    """Return log(sum(exp(terms))) along `axis`. SciPy's takes several times as long."""
    maximum = terms.max(axis=axis, keepdims=True)
    scaled = terms - maximum
    return np.asarray(maximum.squeeze(axis) + np.log(np.exp(scaled, out=scaled).sum(axis=axis)))


def _overwrite_labelled(values: Floats, by_component: Floats, label: Ints) -> Floats:
    """Give each labelled unit its component's value, in place, and return `values`."""
    labelled = np.flatnonzero(label >= 0)
    values[labelled] = by_component[label[labelled], labelled]
    return values
