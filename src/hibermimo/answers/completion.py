"""Complete a panel: add a row for each scheduled occasion that a person missed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from hibermimo.answers.panel import Panel
from hibermimo.arrays import Floats, Ints

_MAX_ARM_COUNT = 10


@dataclass(frozen=True)
class Completion:
    """The added rows. Each starts as a copy of a row of the person's previous occasion.

    Before a person's first occasion, it copies that one. The panel's `blank_rows` come first, and
    keep the values that they have.
    """

    panel: Panel
    copied_rows: Ints  # (added row,), indices of fitted rows
    added_occasions: Ints  # (added row,)

    @classmethod
    def from_panel(cls, panel: Panel) -> Self:
        """Find the missed occasions. All the rows of one occasion are copied together."""
        schedule, fitted_count = panel.schedule, len(panel.fitted_people)
        count = len(schedule.attendance)
        cells = panel.people * count + panel.occasions
        order = np.argsort(cells[:fitted_count], kind="stable")
        observed, starts, sizes = np.unique(cells[order], return_index=True, return_counts=True)
        due = np.add.outer(np.arange(panel.people.max() + 1) * count, schedule.scheduled)
        is_due = np.full(due.shape, schedule.is_completable)
        if schedule.last_occasions is not None:
            is_due &= schedule.scheduled <= schedule.last_occasions[:, None]
        missed = np.append(cells[fitted_count:], np.setdiff1d(due[is_due], cells))
        later = np.searchsorted(observed, missed)
        has_earlier = (later > 0) & (observed[later - 1] // count == missed // count)
        copied = later - has_earlier
        repeats = sizes[copied]
        repeats[: len(panel.blank_rows)] = 1
        offsets = np.arange(repeats.sum()) - np.repeat(repeats.cumsum() - repeats, repeats)
        rows = order[np.repeat(starts[copied], repeats) + offsets]
        return cls(panel, rows, np.repeat(missed % count, repeats))

    @cached_property
    def source_rows(self) -> Ints:
        """For the fitted rows and then the added ones, the index of the fitted row."""
        return np.concatenate([np.arange(len(self.panel.fitted_people)), self.copied_rows])

    @cached_property
    def people(self) -> Ints:
        """The person of each fitted and added row."""
        return self.panel.people[self.source_rows]

    @cached_property
    def occasions(self) -> Ints:
        """The occasion of each fitted and added row."""
        fitted_count = len(self.panel.fitted_people)
        return np.concatenate([self.panel.occasions[:fitted_count], self.added_occasions])

    @cached_property
    def occasion_counts(self) -> Ints:
        """Each person's number of occasions, fitted or added."""
        count = len(self.panel.schedule.attendance)
        return np.bincount(np.unique(self.people * count + self.occasions) // count)

    @property
    def is_complete(self) -> bool:
        """Whether everybody now has all their occasions, so that no outcome decided on a row."""
        return self.panel.schedule.is_completable or not np.ptp(self.occasion_counts)

    def complete_frame(
        self, frame: pd.DataFrame, inputs: pd.DataFrame, blank_rows: pd.DataFrame
    ) -> pd.DataFrame:
        """Return `frame`, which has the fitted rows, with the added rows after them.

        `inputs` has the model's columns, among which are the arms that a column may depend on.
        `blank_rows` has the known values of any of the columns, by row number.
        """
        arm_codes = (pd.factorize(column)[0] for _, column in inputs.items())
        arms = [np.zeros(len(frame), dtype=np.int64)] + [
            codes
            for codes in arm_codes
            if codes.max() < _MAX_ARM_COUNT and _is_function_of(codes, self.panel.fitted_people)
        ]
        index = frame.index[self.source_rows]
        columns = {}
        for name, column in frame.items():
            completed = self._complete_column(column, arms).set_axis(index)
            if name in blank_rows:
                known = blank_rows[name].reindex(self.panel.blank_rows.index)
                completed.iloc[len(frame) + np.flatnonzero(known.notna())] = known.dropna().array
            columns[name] = completed
        return pd.DataFrame(columns, index)

    def _complete_column(self, column: pd.Series, arms: list[Ints]) -> pd.Series:
        """Complete a function of the occasion and an arm exactly, advance a time, or else copy."""
        codes, copied = pd.factorize(column)[0], column.iloc[self.source_rows]
        if _is_function_of(codes, self.panel.fitted_people):
            return copied
        fitted_count = len(column)
        for arm in arms:
            cells = self.occasions * _MAX_ARM_COUNT + arm[self.source_rows]
            if _is_function_of(codes, cells[:fitted_count]):
                _, first_rows, indices = np.unique(cells, return_index=True, return_inverse=True)
                rows = first_rows[indices]
                return column.iloc[np.where(rows < fitted_count, rows, self.source_rows)]
        if column.dtype != float or not len(self.panel.schedule.scheduled):
            return copied
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        if (times := self._estimate_occasion_times(values)) is None:
            return copied
        shifts = times[self.occasions] - times[self.panel.occasions[self.source_rows]]
        # A spline is undefined outside the fitted range.
        return pd.Series((values[self.source_rows] + shifts).clip(values.min(), values.max()))

    def _estimate_occasion_times(self, values: Floats) -> Floats | None:
        """Return `values` by occasion, up to a constant, if they rise with it in every person."""
        panel = self.panel
        cells = (
            pd.Series(values).groupby([panel.fitted_people, self.occasions[: len(values)]]).mean()
        )
        steps = cells.groupby(level=0).diff().dropna()
        if steps.empty or np.isnan(values).any() or (steps <= 0).any():
            return None
        # Steps within people, since those who stay may be older than those who leave.
        scheduled = panel.schedule.scheduled
        by_person = cells[cells.index.isin(scheduled, level=1)].unstack().reindex(columns=scheduled)
        typical_steps = by_person.diff(axis="columns").median().fillna(by_person.mean().diff())
        occasions = np.arange(len(panel.schedule.attendance))
        return np.asarray(np.interp(occasions, scheduled, typical_steps.fillna(0).cumsum()))


def _is_function_of(codes: Ints, keys: Ints) -> bool:
    """Return whether rows with equal `keys`, which are indices from 0, have equal `codes`."""
    by_key = np.empty(keys.max() + 1, dtype=codes.dtype)
    by_key[keys] = codes
    return bool((by_key[keys] == codes).all())
