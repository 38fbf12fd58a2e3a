"""Each unit's component probabilities: membership.csv, the class sizes and the entropy."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import entr

from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.likelihood.pointwise import compute_membership_probabilities
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model


@dataclass(frozen=True)
class MembershipSummary:
    """A unit is a row of the user's table, or with membership per group, a group."""

    components: list[str]
    table: pd.DataFrame  # membership.csv
    probabilities: Floats  # by (unit, component)
    weights: Floats  # the units' sampling weights
    trial_counts: Floats  # expected in each component, without sampling weights

    @property
    def unit_counts(self) -> Floats:
        """The expected units in each component, with sampling weights scaled to a mean of 1."""
        return np.asarray(self.weights @ self.probabilities / self.weights.mean())

    @property
    def class_sizes(self) -> dict[str, float] | None:
        """The rounded `unit_counts` by component, or None with one component."""
        if len(self.components) == 1:
            return None
        return dict(zip(self.components, self.unit_counts.round(4).tolist(), strict=True))

    @property
    def entropy(self) -> float | None:
        """1 minus the weighted mean entropy over its maximum, or None with one component."""
        if len(self.components) == 1:
            return None
        mean_entropy = np.average(entr(self.probabilities).sum(axis=1), weights=self.weights)
        return round(float(1 - mean_entropy / np.log(len(self.components))), 6)


def get_membership_weights(model: Model, design: Design) -> Floats:
    """Return the sampling weight of each unit of membership: a group, or else a row."""
    if model.spec.per_group:
        return design.group_weight[design.find_first_group_rows()]
    return design.weight


def summarise_membership(model: Model, parameters: Parameters, design: Design) -> MembershipSummary:
    """Compute each unit's component probabilities given its outcomes, averaged over the draws."""
    component_count, per_group = model.spec.components, model.spec.per_group
    units = design.take_rows(design.find_first_group_rows()) if per_group else design
    probabilities = np.ones((len(units), 1))
    if component_count > 1:
        probabilities = compute_membership_probabilities(model, parameters, units)
    group_names = np.array([*model.encoder.groups, ""])[units.group]
    table = pd.DataFrame(
        {
            "row": np.nan if per_group else np.repeat(units.row, component_count),
            "group": np.repeat(group_names, component_count),
            "component": np.tile(model.components, len(units)),
            "probability": probabilities.ravel(),
        }
    )
    trials = np.bincount(design.group, design.trials) if per_group else design.trials
    weights = get_membership_weights(model, design)
    trial_counts = np.asarray(trials @ probabilities)
    return MembershipSummary(model.components, table, probabilities, weights, trial_counts)
