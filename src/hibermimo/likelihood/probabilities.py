"""The one function from which predictions, effects, curves, checks and folds all come."""

from dataclasses import replace

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.likelihood.mixture import average_over_components
from hibermimo.likelihood.pointwise import compute_component_probabilities, compute_row_weights
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model

# The approximate cost of integrating over a new level's effects, in evaluations of the link.
_INTEGRAL_COST = 30


def compute_probabilities(model: Model, parameters: Parameters, design: Design) -> Floats:
    """Return P(event) for one trial, by (the whole model and then any components, row, draw).

    A row of a fitted group has that group's effects and membership, and a new group's are
    integrated out. The whole model uses a row's label, if it has one.
    """
    by_component = compute_component_probabilities(model, parameters, design)
    if model.spec.components == 1:
        return by_component
    weights = compute_row_weights(parameters, design)
    overall = average_over_components(by_component, weights, design.label)
    return np.concatenate([overall[None], by_component])


def estimate_cost_per_draw(model: Model, design: Design) -> int:
    """Return the cost of `compute_probabilities` for one draw, in evaluations of the link."""
    integral_count = int((design.level < 0).any(axis=1).sum())
    return model.spec.components * (len(design) + _INTEGRAL_COST * integral_count)


def mark_groups_as_new(design: Design) -> Design:
    """Return the rows as if none of their groups or levels had been fitted."""
    return replace(design, group=np.full(len(design), -1), level=np.full_like(design.level, -1))


def remove_labels(design: Design) -> Design:
    """Return the rows as if no component were known."""
    return replace(design, label=np.full(len(design), -1))
