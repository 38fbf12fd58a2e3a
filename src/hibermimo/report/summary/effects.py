"""Which of a fit's average effects the article states."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from hibermimo.report.summary.intervals import flag_nonzero_intervals

MAX_LEADING_EFFECTS = 4


@dataclass(frozen=True)
class UnclearEffects:
    """The predictors of which no effect's interval excludes zero."""

    predictors: list[str]
    max_magnitude: float  # of any bound of their intervals, in percentage points


@dataclass(frozen=True)
class ComponentDifference:
    """One contrast of a predictor, with its effect in each component."""

    predictor: str
    level: str
    reference: str
    effects: pd.Series  # by component, largest magnitude first; 0 where the model has no such term


@dataclass(frozen=True)
class EffectSummary:
    table: pd.DataFrame  # `Fit.effects`, without missing or prior-determined estimates
    differences: pd.DataFrame  # `Fit.differences`
    components: list[str]
    focal_predictor: str | None

    @cached_property
    def overall(self) -> pd.DataFrame:
        """The effects in the whole model, as opposed to those in one component."""
        return self.table[self.table["component"] == ""]

    @cached_property
    def leading(self) -> pd.DataFrame:
        """The focal predictor's effects, then each other predictor's largest clear effect."""
        rows = self.overall.iloc[(-self.overall["estimate"].abs()).argsort(kind="stable")]
        is_focal = rows["predictor"] == self.focal_predictor
        is_clear = flag_nonzero_intervals(rows) | rows["lower"].isna()
        others = rows[~is_focal & is_clear].drop_duplicates("predictor")
        return pd.concat([rows[is_focal][: MAX_LEADING_EFFECTS - 1], others])[:MAX_LEADING_EFFECTS]

    @cached_property
    def unclear(self) -> UnclearEffects | None:
        """A summary of the predictors whose intervals all include zero, or None if none do."""
        rows = self.overall.dropna(subset="lower")
        is_clear = flag_nonzero_intervals(rows).groupby(rows["predictor"], sort=False).any()
        if is_clear.all():
            return None
        predictors = list(is_clear.index[~is_clear])
        bounds = rows.loc[rows["predictor"].isin(predictors), ["lower", "upper"]]
        return UnclearEffects(predictors, bounds.abs().to_numpy().max())

    @cached_property
    def effect_differences(self) -> pd.DataFrame:
        """The rows of `differences` that compare effects of `table` and have an interval."""
        rows = self.differences.query("quantity == 'effect'").dropna(subset="lower")
        return rows[rows["term"].isin(self._by_component["predictor"])]

    @cached_property
    def largest_difference(self) -> ComponentDifference | None:
        """The effect on which two components differ most, among those that differ clearly."""
        rows = self.effect_differences[flag_nonzero_intervals(self.effect_differences)]
        if rows.empty:
            return None
        largest = rows.iloc[rows["estimate"].abs().argmax()]
        predictor, level, reference = largest[["term", "level", "reference"]]
        rows = self._by_component
        rows = rows[(rows["predictor"] == predictor) & (rows["level"] == level)]
        effects = rows.set_index("component")["estimate"].reindex(self.components).fillna(0)
        effects = effects.iloc[(-effects.abs()).argsort(kind="stable")]
        return ComponentDifference(predictor, level, reference, effects)

    @property
    def _by_component(self) -> pd.DataFrame:
        """The rows of `table` that belong to one component, and not to the whole mixture."""
        return self.table[self.table["component"] != ""]
