"""Find the occasions at which a panel's people were due, from those at which they have rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hibermimo.arrays import Floats, Ints

# An occasion is scheduled if this share of the people have it. So a completed panel has at most
# 20 times the person-occasions of the observed one.
_MIN_ATTENDANCE = 0.05
_MAX_UNSCHEDULED_SHARE = 0.1  # of the rows
_MIN_BASELINE_SHARE = 0.75
_MIN_FILL, _MIN_FILL_WITH_BASELINE = 0.5, 0.25
_MIN_FINAL_ATTENDANCE = 0.2  # before rare later occasions; with less, the attendance tapers off
_MAX_IRREGULAR_START_SHARE = 0.01  # of the people, who have a gap or start late
_DECIMALS = 9  # to which times agree, as a share of their range


@dataclass(frozen=True)
class Schedule:
    """Each row's occasion, and the occasions at which every person was due."""

    occasions: Ints  # (row,), from 0 in order of time
    attendance: Floats  # (occasion,), the share of the people who have it
    scheduled: Ints  # indices of occasions; empty if the times are irregular
    # (person,), if occasions count from each one's first: the last within the times' range.
    last_occasions: Ints | None = None
    # Whether such a count is unreliable, since people miss visits and so may have missed the first.
    has_unknown_starts: bool = False

    @classmethod
    def from_values(cls, people: Ints, values: Floats | Ints) -> Self:
        """Take each distinct one of `values` for an occasion. `people` are indices from 0."""
        occasions = np.unique(values, return_inverse=True)[1]
        count = int(occasions.max()) + 1
        person_counts = np.bincount(np.unique(people * count + occasions) % count)
        attendance = person_counts / (people.max() + 1)
        is_scheduled = (attendance >= _MIN_ATTENDANCE) & (person_counts > 1)
        is_regular = is_scheduled.sum() > 1 and (
            is_scheduled[occasions].mean() >= 1 - _MAX_UNSCHEDULED_SHARE
        )
        return cls(occasions, attendance, np.flatnonzero(is_scheduled & is_regular))

    @classmethod
    def from_times(cls, people: Ints, times: Floats) -> Self:
        """Count `times` from each person's first if nobody spans them, as in an accelerated design.

        Times that scatter around planned visits are assigned to the nearest.
        """
        times = (times - times.min()) / np.ptp(times)
        elapsed = (times - compute_first_times(people, times)).round(_DECIMALS)
        exact = cls.from_values(people, elapsed if elapsed.max() < 1 else times)
        if len(exact.scheduled):
            return exact._assess_starts(people, times, elapsed) if elapsed.max() < 1 else exact
        has_baseline = has_shared_baseline(people, times)
        values = times if has_baseline else elapsed
        visits = _assign_planned_visits(people, values)
        schedule = cls.from_values(people, values if visits is None else visits)
        if has_baseline or not len(schedule.scheduled):
            return schedule
        return schedule._assess_starts(people, times, elapsed)

    @property
    def is_completable(self) -> bool:
        """Whether the occasions at which each person was due are known."""
        return bool(len(self.scheduled)) and not self.has_unknown_starts

    def _assess_starts(self, people: Ints, times: Floats, elapsed: Floats) -> Self:
        """Look for gaps, and for starts too late to fit the schedule into `times`, from 0 to 1."""
        by_occasion = pd.Series(elapsed).groupby(self.occasions)
        offsets = by_occasion.min().to_numpy()
        starts = pd.Series(times).groupby(people).min().to_numpy()
        last = np.searchsorted(offsets, 1 - starts + 10.0 ** (1 - _DECIMALS), side="right") - 1
        is_scheduled = np.isin(self.occasions, self.scheduled)
        ranks = pd.Series(np.searchsorted(self.scheduled, self.occasions[is_scheduled]))
        by_person = ranks.groupby(people[is_scheduled])
        has_gap = (by_person.nunique() <= by_person.max()).reindex(
            range(len(starts)), fill_value=False
        )
        share = (has_gap | (last < self.scheduled[-1])).mean()
        return replace(
            self, last_occasions=last, has_unknown_starts=bool(share > _MAX_IRREGULAR_START_SHARE)
        )

    @property
    def is_evident(self) -> bool:
        """Whether the rows alone show that everybody was due at the scheduled occasions.

        They do not in a sparse grid, or if attendance tapers off as it does by birth order.
        """
        if not len(self.scheduled):
            return False
        attendance = self.attendance[self.scheduled]
        has_tail = self.scheduled[-1] < len(self.attendance) - 1
        if has_tail and attendance[-1] < _MIN_FINAL_ATTENDANCE:
            return False
        has_baseline = attendance[0] >= _MIN_BASELINE_SHARE
        return bool(attendance.mean() >= (_MIN_FILL_WITH_BASELINE if has_baseline else _MIN_FILL))


def has_shared_baseline(people: Ints, times: Floats) -> bool:
    """Return whether most people's earliest time is the same."""
    first_times = pd.Series(times).groupby(people).min()
    return bool(first_times.value_counts(normalize=True).max() >= _MIN_BASELINE_SHARE)


def compute_first_times(people: Ints, times: Floats) -> Floats:
    """Return, for each row, its person's earliest time."""
    return pd.Series(times).groupby(people).transform("min").to_numpy()


def _assign_planned_visits(people: Ints, times: Floats) -> Ints | None:
    """Return each row's nearest planned visit, or None if the times follow no plan.

    The plan is the median times of the people who have the most rows.
    """
    sizes = np.bincount(people)
    frequencies = np.bincount(sizes)
    common_sizes = np.flatnonzero((frequencies >= _MIN_ATTENDANCE * len(sizes)) & (frequencies > 1))
    if not len(common_sizes) or (visit_count := common_sizes[-1]) < 2:
        return None
    order = np.lexsort([times, people])
    complete_times = times[order[sizes[people[order]] == visit_count]]
    plan = np.median(complete_times.reshape(-1, visit_count), axis=0)
    visits = np.searchsorted((plan[1:] + plan[:-1]) / 2, times)
    distinct_share = len(np.unique(people * visit_count + visits)) / len(times)
    return visits if distinct_share >= 1 - _MAX_UNSCHEDULED_SHARE else None
