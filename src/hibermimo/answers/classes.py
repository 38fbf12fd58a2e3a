"""How clearly a mixture's units fall into its classes, and what predicts membership."""

import numpy as np
import pandas as pd

from hibermimo.answers.context import AnswerContext
from hibermimo.answers.profiles import tabulate_assignments
from hibermimo.arrays import Floats
from hibermimo.fitting.membership import get_membership_weights


def summarise_classes(context: AnswerContext) -> list[pd.DataFrame]:
    """Tabulate each class's size, with the odds of correct classification of Nagin (2005)."""
    if not _has_classes(context):
        return []
    probability, weight = _get_unit_membership(context)
    counts = tabulate_assignments(probability, weight)
    share = counts.sum(axis=0) / counts.sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.diag(counts) / counts.sum(axis=1)
        odds = mean / (1 - mean) * (1 - share) / share
    columns = {
        "component": context.model.components,
        "share": share,
        "members": np.bincount(probability.argmax(axis=1), minlength=len(share)),
        "mean_probability": mean,
        "odds_correct": odds,
    }
    return [pd.DataFrame(columns)]


def summarise_assignment(context: AnswerContext) -> list[pd.DataFrame]:
    """Tabulate the mean probability of each class among the units of each modal class."""
    if not _has_classes(context):
        return []
    counts, names = tabulate_assignments(*_get_unit_membership(context)), context.model.components
    with np.errstate(invalid="ignore"):
        means = counts / counts.sum(axis=1, keepdims=True)
    keys = {"assigned": np.repeat(names, len(names)), "component": np.tile(names, len(names))}
    return [pd.DataFrame({**keys, "probability": means.ravel()})]


def _has_classes(context: AnswerContext) -> bool:
    """Return whether the fit is a mixture whose components are identified."""
    return len(context.draws.components) > 1


def _get_unit_membership(context: AnswerContext) -> tuple[Floats, Floats]:
    """Return the class probabilities by (unit, component), and the units' sampling weights."""
    design, by_row = context.design, context.membership.T
    rows = design.find_first_group_rows() if context.model.spec.per_group else slice(None)
    return by_row[rows], get_membership_weights(context.model, design)
