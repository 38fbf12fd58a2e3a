"""The rows that predictive checks simulate, and which comparisons are valid for them.

If outcomes decide which rows exist, as under dropout, replicates of the observed rows alone differ
from the data under the true model too. The `basis` of the checks says what is compared instead:

- observed: the observed rows, with replicates that have new group effects and classes.
- completed: a panel with its missed occasions imputed from the people's effects or classes, with
  complete replicates.
- conditional: the observed rows, with replicates that keep each group's effects and class as they
  are drawn given its rows. The residuals are scores of the likelihood, so their mean is 0 whichever
  rows are missing at random, in any order. That does not hold for functions of a group's share.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import stdtr

from hibermimo.answers.averaged_rows import has_person_parameters
from hibermimo.answers.context import AnswerContext
from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.data.design import Design
from hibermimo.data.grouping import count_non_nested_levels
from hibermimo.likelihood.probabilities import mark_groups_as_new, remove_labels
from hibermimo.model.nesting import Nesting
from hibermimo.model.sampling_units import SamplingUnits
from hibermimo.model.structure import Model

type Basis = Literal["observed", "completed", "conditional"]

# Groups that are not known to be people are tested for dropout if they are this many and small.
_MIN_GROUP_COUNT, _MAX_MEDIAN_TRIALS = 30, 20
_SIZE_TEST_LEVEL = 0.01


@dataclass(frozen=True)
class CheckRows:
    """The fitted rows, and after them any missing ones, whose successes are NaN."""

    model: Model
    design: Design
    predicted: Floats  # each row's probability in a new group, which no outcome has informed
    basis: Basis = "observed"
    units: SamplingUnits | None = None  # independent ones, if the replicates' spread is not valid

    @property
    def is_missing(self) -> Bools:
        return np.isnan(self.design.successes)

    @cached_property
    def group_weights(self) -> Floats:
        """Each group's sampling weight, with a mean of 1."""
        groups = self.design.group.clip(0)
        weights = np.bincount(groups, self.design.group_weight) / np.bincount(groups)
        return np.asarray(weights / weights.mean())

    @property
    def has_independent_trials(self) -> bool:
        """Whether the model says that the trials of a group are independent."""
        spec = self.model.spec
        return not spec.is_grouped and (spec.components == 1 or self.design.trials.max() == 1)

    @cached_property
    def group_units(self) -> SamplingUnits | None:
        """The independent units by group, or None if the model does not describe whole groups.

        Clusters and strata make rows alike, which only a model's own group terms account for.
        """
        groups, first_rows = self.design.group, self.design.find_first_group_rows()
        if self.units is None:
            return None
        is_nested = not count_non_nested_levels(groups.clip(0), self.units.row_units)
        has_design_groups = not self.model.encoder.survey.keys().isdisjoint(("clusters", "strata"))
        if has_design_groups and not (is_nested and self.model.spec.is_grouped):
            return None
        if is_nested:
            return self.units.take_rows(first_rows)
        return SamplingUnits.from_codes(groups[first_rows], np.zeros_like(first_rows))

    @cached_property
    def has_comparable_groups(self) -> bool:
        """Whether a group's share of events is distributed as its replicates are.

        Unequal weights within a group say that its rows may have been selected by their outcomes.
        """
        if self.units is None:
            return True
        if self.basis == "conditional" or self.group_units is None:
            return False
        unit_codes = Nesting.from_checked_model(self.model).get_unit_codes(self.design)
        return all(
            _is_constant_within(self.design.weight, codes)
            for codes in (self.design.group, unit_codes)
        )


def select_check_rows(context: AnswerContext) -> CheckRows:
    """Complete a panel, or else condition on the groups if their rows may depend on outcomes."""
    model, design, averaged = context.model, context.design, context.averaged_rows
    units = SamplingUnits.from_design(model, design) if model.encoder.survey else None
    panel, completion = context.panel, averaged.completion
    # Without people's parameters, an imputation would ignore the outcomes that led to dropout.
    is_completed = (
        completion and completion.is_complete and has_person_parameters(model, completion.panel)
    )
    if is_completed:
        design = (
            averaged.design if context.rows.labels == "given" else remove_labels(averaged.design)
        )
        units = units and units.take_rows(averaged.source_rows)
    predicted = context.estimate_row_probabilities(mark_groups_as_new(design))[0]
    if is_completed:
        return CheckRows(model, design, predicted, "completed", units)
    if panel and panel.is_evident and np.ptp(np.bincount(panel.fitted_people)):
        people = panel.fitted_people
    elif _do_sizes_follow_outcomes(design, predicted):
        people = design.group
    else:
        return CheckRows(model, design, predicted, "observed", units)
    units = units or SamplingUnits.from_codes(people, design.stratum)
    return CheckRows(model, design, predicted, "conditional", units)


def _do_sizes_follow_outcomes(design: Design, predicted: Floats) -> bool:
    """Return whether many small groups' sizes are correlated with their residual shares."""
    groups = design.group.clip(0)
    sizes = np.bincount(groups, design.trials)
    if len(sizes) < _MIN_GROUP_COUNT or np.median(sizes) > _MAX_MEDIAN_TRIALS or not np.ptp(sizes):
        return False
    residuals = np.bincount(groups, design.successes - design.trials * predicted) / sizes
    products = (np.log(sizes) - np.log(sizes).mean()) * (residuals - residuals.mean())
    statistic = abs(products.mean()) / max(products.std(ddof=1), 1e-12) * np.sqrt(len(sizes))
    return bool(2 * stdtr(len(sizes) - 2, -statistic) < _SIZE_TEST_LEVEL)


def _is_constant_within(values: Floats, codes: Ints) -> bool:
    """Return whether rows with equal `codes` have equal `values`, to within rounding."""
    _, first_rows, indices = np.unique(codes, return_index=True, return_inverse=True)
    return bool(np.allclose(values, values[first_rows][indices], rtol=1e-6, atol=0))
