"""Checks that a model's settings are consistent with its terms."""

from typing import TYPE_CHECKING

import numpy as np

from hibermimo.errors import InputError, format_suggestion, format_values
from hibermimo.study.models import Start

if TYPE_CHECKING:
    from hibermimo.model.structure import Model

MAX_GROUP_COEFFICIENTS = 200_000
MAX_POPULATION_COEFFICIENTS = 5_000


def check_settings(model: Model) -> None:
    """Raise `InputError` if `shared`, `priors` or `optimiser.start` does not suit the terms."""
    _check_sharing(model)
    for term in model.random_terms:
        if len(term.levels) < 2:
            raise InputError(
                f"terms cannot vary over a single group of {term.factor!r}. "
                "Set `varying: none`, or remove its random term."
            )
    _check_priors(model)
    if model.spec.optimiser.start:
        _check_start(model, model.spec.optimiser.start)
    _check_size(model)


def _check_sharing(model: Model) -> None:
    """Raise InputError if a shared parameter varies by group, or no two components have it."""
    conflicting = np.intersect1d(model.shared_terms, model.layout.hierarchical_terms)
    if names := [model.terms[k] for k in conflicting]:
        raise InputError(f"{format_values(names)} cannot be both shared and varying. Choose one.")
    if names := [model.terms[k] for k in model.shared_terms if model.in_formula[:, k].sum() < 2]:
        raise InputError(
            f"{format_values(names)} is shared, but is not in two components' formulas."
        )
    if model.shares_sigma and not model.spec.is_multilevel:
        raise InputError(
            "sigma is shared, but no term varies. Set `varying`, or remove sigma from `shared`."
        )


def _check_priors(model: Model) -> None:
    """Raise InputError if a prior is given for parameters that the model lacks."""
    used = set(model.priors)
    if "slope_sigma" in used and not model.spec.priors.slope_sigma:
        used.add("sigma")  # the default of slope_sigma
    if unused := [name for name in model.spec.priors.list_given() if name not in used]:
        raise InputError(f"priors.{unused[0]} applies to no parameter here. Remove it.")


def _check_start(model: Model, start: Start) -> None:
    """Raise InputError if a start names an absent term, or differs for a shared parameter."""
    for component, beta, mask in zip(model.components, start.beta, model.in_formula, strict=False):
        terms = [term for term, is_present in zip(model.terms, mask, strict=True) if is_present]
        if unknown := [term for term in beta if term not in terms]:
            raise InputError(
                f"optimiser.start.beta: component {component} has no term {unknown[0]!r}. "
                + format_suggestion(unknown[0], terms)
            )
    shared_values = {"sigma": set(start.sigma)} if model.shares_sigma else {}
    for k in model.shared_terms:
        term, components = model.terms[k], zip(start.beta, model.in_formula[:, k], strict=False)
        shared_values[term] = {beta.get(term, 0) for beta, is_present in components if is_present}
    if unequal := [name for name, values in shared_values.items() if len(values) > 1]:
        raise InputError(f"optimiser.start: {unequal[0]!r} is shared. Give it one value.")


def _check_size(model: Model) -> None:
    """Raise InputError if the model's draws would not fit in memory."""
    effect_count = sum(len(term.levels) * len(term.effect_columns) for term in model.random_terms)
    gamma_count = len(model.layout.hierarchical_terms) * len(model.group_terms)
    if (
        model.spec.components * effect_count > MAX_GROUP_COEFFICIENTS
        or gamma_count > MAX_POPULATION_COEFFICIENTS
    ):
        raise InputError(
            f"{len(model.effect_terms)} varying terms make more than "
            f"{MAX_GROUP_COEFFICIENTS:,} group coefficients or "
            f"{MAX_POPULATION_COEFFICIENTS:,} gammas. Let fewer terms vary."
        )
