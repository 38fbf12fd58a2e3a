"""The rows that averages and effects run over: the fitted ones, with each person counted once.

People who drop out have few rows, and early ones. The likelihood allows for that, and a mean over
the fitted rows would not.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hibermimo.answers.averaging import AveragingRecord
from hibermimo.answers.completion import Completion
from hibermimo.answers.panel import Panel
from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.data.design import Design
from hibermimo.errors import InputError
from hibermimo.model.structure import Model
from hibermimo.readers.table import Table
from hibermimo.study.schema import NO_OCCASIONS, ColumnRoles

# With membership per group and no occasions, groups of at most so many trials count as people.
_MAX_PERSON_TRIALS = 30


@dataclass(frozen=True)
class AveragedRows:
    """The fitted rows, and after them any that were added for missed occasions."""

    table: Table
    design: Design  # an added row has no outcome: its successes are NaN
    frequencies: Floats  # how often each row counts, before its sampling weight
    record: AveragingRecord
    completion: Completion | None = None
    inputs: tuple[str, ...] = ()  # the model's columns; `table` also has other models'

    @classmethod
    def from_fitted(
        cls, model: Model, design: Design, table: Table, roles: ColumnRoles, panel: Panel | None
    ) -> Self:
        """Complete the rows of a panel, or else reweight its people, or else change nothing."""
        rows = cls(table, design, design.trials, AveragingRecord())
        if panel and (roles.occasions or has_person_parameters(model, panel)):
            # Equally many rows for everybody are a design, such as incomplete blocks.
            if not (
                roles.occasions
                or roles.items
                or np.ptp(np.bincount(panel.fitted_people))
                or len(panel.blank_rows)
            ):
                return rows
            record = AveragingRecord(
                person=panel.person_column,
                occasions=list(panel.columns),
                has_unknown_starts=panel.schedule.has_unknown_starts,
            )
            rows = replace(rows, record=record)
            if panel.is_evident:
                return rows._complete_panel(model, panel)
        if not model.spec.per_group or roles.occasions == NO_OCCASIONS:
            return rows
        if np.bincount(design.group, design.trials).max() > _MAX_PERSON_TRIALS:
            return rows
        rows = replace(rows, record=AveragingRecord(person=roles.group))
        return rows._count_people_once(design.group, np.zeros_like(design.group))

    @property
    def weight(self) -> Floats:
        """Each row's weight in a mean."""
        return self.frequencies * self.design.weight

    @property
    def source_rows(self) -> Ints:
        """Each row's index among the fitted rows. An added row has that of the row it copies."""
        return self.completion.source_rows if self.completion else np.arange(len(self.design))

    @property
    def is_observed(self) -> Bools:
        """Which rows were fitted."""
        return ~np.isnan(self.design.successes)

    def complete_frame(self, frame: pd.DataFrame, blank_rows: pd.DataFrame) -> pd.DataFrame:
        """Extend further columns of the fitted rows to these rows, with those of `blank_rows`."""
        if not self.completion:
            return frame
        inputs = self.table.cells.loc[self.is_observed, list(self.inputs)]
        return self.completion.complete_frame(frame, inputs, blank_rows)

    def _complete_panel(self, model: Model, panel: Panel) -> Self:
        """Add the missed occasions, unless a term is undefined there, and reweight the people."""
        completion = Completion.from_panel(panel)
        if len(completion.copied_rows):
            with suppress(InputError):
                rows = self._add_rows(model, completion)
                return rows._count_people_once(completion.people, completion.occasions)
        return self._count_people_once(panel.fitted_people, panel.occasions[: len(self.design)])

    def _add_rows(self, model: Model, completion: Completion) -> Self:
        """Append the rows of `completion`, which keep their person's weight and sampling unit."""
        cells, inputs = self.table.cells, model.encoder.inputs
        table = self.table.replace_cells(
            completion.complete_frame(cells, cells[inputs], completion.panel.blank_rows)
        )
        encoded = model.encoder.encode_table(table.replace_cells(table.cells.iloc[len(cells) :]))
        copied = self.design.take_rows(completion.copied_rows)
        added = replace(
            copied,
            **{name: getattr(encoded, name) for name in (*model.encoder.codings, "group", "level")},
            label=copied.label if model.spec.per_group else np.full(len(copied), -1),
            successes=np.full(len(copied), np.nan),
        )
        schedule, counts = completion.panel.schedule, completion.occasion_counts
        update = {
            "unit": "person",
            "occasion_count": len(schedule.scheduled)
            if schedule.is_completable
            else int(counts.max()),
            "is_complete": completion.is_complete,
            "added_rows": len(added),
        }
        design, record = self.design.append_rows(added), self.record.model_copy(update=update)
        return type(self)(table, design, design.trials, record, completion, tuple(inputs))

    def _count_people_once(self, people: Ints, occasions: Ints) -> Self:
        """Divide a person's weight equally between occasions, and an occasion's by trials."""
        trials, count = self.design.trials, occasions.max() + 1
        cells, indices = np.unique(people * count + occasions, return_inverse=True)
        divisors = np.bincount(indices, trials)[indices] * np.bincount(cells // count)[people]
        if not np.ptp(divisors):
            return self if self.completion else replace(self, record=AveragingRecord())
        record = self.record.model_copy(update={"unit": "person"})
        return replace(self, frequencies=trials / divisors, record=record)


def has_person_parameters(model: Model, panel: Panel) -> bool:
    """Return whether the model learns of a person from their rows, and so allows for dropout."""
    factors = [grouping.factor for grouping in model.encoder.groupings]
    return model.spec.per_group or panel.person_column in factors
