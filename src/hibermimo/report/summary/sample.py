"""Descriptive statistics of a study's rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from hibermimo.arrays import Ints
from hibermimo.data.dropped import DroppedRowContrast
from hibermimo.data.prepare import Dataset
from hibermimo.readers.labels import format_label
from hibermimo.study.schema import ColumnRoles, DataSpec

MIN_TRIALS_FOR_SHARE = 5  # the event share of fewer trials nearly discloses a row's outcome
_TABLE_COLUMNS = ["variable", "level", "rows", "event_share", "mean", "sd", "least", "most"]


@dataclass(frozen=True)
class SampleTotals:
    """The fields are named after the placeholders that quote them, such as `{{ rows }}`."""

    rows: int
    rows_dropped: int
    groups: int
    events: int
    trials: int

    @classmethod
    def from_dataset(cls, dataset: Dataset, columns: ColumnRoles) -> Self:
        """Count the rows, groups, trials and events, with frequency weights applied."""
        rows, weights = dataset.rows, _get_frequency_weights(dataset, columns)
        return cls(
            rows=int(weights.sum()),
            rows_dropped=dataset.summary.rows_read - len(rows),
            groups=rows[columns.group].nunique() if columns.group else 0,
            events=int(weights @ rows.get_numbers(columns.outcome)),
            trials=int(
                weights @ rows.get_numbers(columns.trials) if columns.trials else weights.sum()
            ),
        )

    @property
    def event_share(self) -> float:
        return self.events / self.trials


@dataclass(frozen=True)
class GroupSizes:
    """In rows."""

    minimum: float
    median: float
    maximum: float


@dataclass(frozen=True)
class SampleSummary:
    """Every statistic uses the frequency weights in `data.counts`, and no sampling weights."""

    dataset: Dataset
    data: DataSpec
    pseudonyms: Mapping[str, str]  # of the small groups

    @cached_property
    def totals(self) -> SampleTotals:
        return SampleTotals.from_dataset(self.dataset, self.data)

    @property
    def dropped_share(self) -> float:
        """The share of the rows read that were dropped for a missing value."""
        return self.totals.rows_dropped / self.dataset.summary.rows_read

    @property
    def dropped_outcome(self) -> DroppedRowContrast | None:
        """The outcome in the dropped and the kept rows, if any dropped row has one."""
        contrasts = self.dataset.summary.dropped
        return next((entry for entry in contrasts if entry.column == self.data.outcome), None)

    @property
    def dropped_predictor(self) -> DroppedRowContrast | None:
        """The predictor with the largest standardised difference between dropped and kept rows."""
        contrasts = [c for c in self.dataset.summary.dropped if c.column != self.data.outcome]
        return max(contrasts, key=lambda contrast: abs(contrast.standardised), default=None)

    @cached_property
    def group_sizes(self) -> GroupSizes | None:
        """The minimum, median and maximum row count of a group, or None without groups."""
        if not self.data.group:
            return None
        sizes = self._count_levels(self.data.group)["rows"]
        return GroupSizes(sizes.min(), sizes.median(), sizes.max())

    @cached_property
    def level_counts(self) -> dict[str, pd.DataFrame]:
        """`level, rows, row_share, event_share` of each categorical predictor."""
        return {name: self._count_levels(name) for name in self.dataset.summary.categorical}

    @cached_property
    def numeric_statistics(self) -> dict[str, dict[str, float]]:
        """`mean`, `sd`, `least` and `most` of each numeric predictor."""
        weights, statistics = _get_frequency_weights(self.dataset, self.data), {}
        for name in self.dataset.summary.numeric:
            values = self.dataset.rows.get_numbers(name)
            statistics[name] = {
                "mean": float(np.average(values, weights=weights)),
                "sd": float(np.sqrt(np.cov(values, fweights=weights))),
                "least": values.min(),
                "most": values.max(),
            }
        return statistics

    @cached_property
    def table(self) -> pd.DataFrame:
        """tables/sample.csv: the whole sample, each level, and each numeric predictor."""
        totals = {"rows": self.totals.rows, "event_share": self.totals.event_share}
        parts = [pd.DataFrame([{"variable": "all"} | totals])]
        parts += [counts.assign(variable=name) for name, counts in self.level_counts.items()]
        parts += [
            pd.DataFrame([{"variable": name} | statistics])
            for name, statistics in self.numeric_statistics.items()
        ]
        return pd.concat(parts).filter(_TABLE_COLUMNS)

    def _count_levels(self, column: str) -> pd.DataFrame:
        """Return `level, rows, row_share, event_share`, in the order of the levels.

        Small groups come last, under their pseudonyms. `event_share` is NaN for a level with
        fewer than `MIN_TRIALS_FOR_SHARE` trials.
        """
        rows, data = self.dataset.rows, self.data
        trials = rows.get_numbers(data.trials) if data.trials else 1
        counts = pd.DataFrame(
            {"rows": 1, "events": rows.get_numbers(data.outcome), "trials": trials}
        )
        sums = (
            counts.mul(_get_frequency_weights(self.dataset, data), axis="index")
            .groupby(rows[column].array, dropna=False)
            .sum()
        )
        sums.index = pd.Index(
            ["" if pd.isna(level) else format_label(level) for level in sums.index]
        )
        if column == data.group and self.pseudonyms:
            order = [*sums.index.difference(list(self.pseudonyms), sort=False), *self.pseudonyms]
            sums = sums.loc[order].rename(index=self.pseudonyms)
        event_share = sums["events"] / sums["trials"]
        table = pd.DataFrame(
            {
                "level": sums.index,
                "rows": sums["rows"],
                "row_share": sums["rows"] / self.totals.rows,
                "event_share": event_share.where(sums["trials"] >= MIN_TRIALS_FOR_SHARE),
            }
        )
        return table.reset_index(drop=True)


def _get_frequency_weights(dataset: Dataset, columns: ColumnRoles) -> Ints:
    """Return the number of observations that each row represents."""
    counts = (
        dataset.rows.get_numbers(columns.counts) if columns.counts else np.ones(len(dataset.rows))
    )
    return counts.astype(np.int64)
