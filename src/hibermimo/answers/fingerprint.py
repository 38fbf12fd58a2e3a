"""The fingerprint of the fitted rows: digests that tell whether two fits can be compared."""

import hashlib
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from hibermimo.answers.averaging import AveragingRecord
from hibermimo.data.design import Design
from hibermimo.data.prepare import Dataset
from hibermimo.data.source import SourceTables
from hibermimo.data.wide import list_source_columns
from hibermimo.errors import InputError
from hibermimo.fitting.column_sketch import ColumnSketch
from hibermimo.study.schema import ColumnRoles


class DataFingerprint(BaseModel):
    """The content of answers/origin.json."""

    event: str | None
    rows_read: int
    kept: str  # which of the rows read were fitted
    outcomes: str
    groups: str  # which rows share a group
    # For each column beside the outcome: from a digest of its values to one of their order.
    orders: dict[str, str] = {}
    labels: Literal["summed", "given"] = "summed"  # how answers treat known labels
    averaging: AveragingRecord = AveragingRecord()
    # The settings for reading further rows. A stored fit may lack them.
    columns: ColumnRoles | None = None
    non_event: str | None = None
    frame_rows: int | None = None  # of a data frame that was fitted
    numbered_ids: list[str] = []  # its columns of ids that held whole numbers
    sketch: ColumnSketch | None = None  # added when a likelihood fit is saved
    # For profiles. Whether all groups have equal predictors and trials; a stored fit may lack it.
    has_balanced_groups: bool | None = None
    group_patterns: str = ""  # a digit for each group, which ranks its trials if they differ

    @classmethod
    def from_rows(
        cls, design: Design, dataset: Dataset, source: SourceTables, has_group_classes: bool
    ) -> Self:
        """Digest the fitted rows, and keep the settings with which they were read."""
        summary, columns = dataset.summary, source.columns
        frame = source.rows if isinstance(source.rows, pd.DataFrame) else None
        outcome = list_source_columns(columns, [])[0]
        orders = _hash_column_orders(dataset.rows.cells, pd.Series(design.successes))
        if frame is not None and outcome in frame:
            orders |= _hash_column_orders(frame, frame[outcome])
        return cls(
            event=summary.event,
            rows_read=summary.rows_read,
            # Title rows shift the rows' numbers, and leave their differences unchanged.
            kept="" if summary.rows_read == len(design) else _hash_integers(np.diff(design.row)),
            outcomes=_hash_outcomes(design),
            groups=_hash_integers(pd.factorize(design.group)[0]),
            orders=orders,
            columns=ColumnRoles.model_validate(
                columns.model_dump(include=set(ColumnRoles.model_fields))
            ),
            non_event=summary.non_event,
            frame_rows=None if frame is None else len(frame),
            has_balanced_groups=_has_balanced_groups(design),
            group_patterns=_rank_group_trials(design) if has_group_classes else "",
        )

    @property
    def settings(self) -> ColumnRoles:
        """The study's settings for the columns."""
        if self.columns is None:
            raise InputError(
                "the fit's answers/origin.json has no `columns` key. Fit the model again."
            )
        return self.columns

    @property
    def outcome_labels(self) -> list[str]:
        """The events, and then the non-event if there is just one."""
        if isinstance(self.settings.event, tuple):
            return list(self.settings.event)
        return [label for label in (self.event, self.non_event) if label]

    def has_outcomes_of(self, design: Design) -> bool:
        """Return whether `design` has the fitted successes and trials, in the same order."""
        return self.outcomes == _hash_outcomes(design)

    def has_rows_of_frame(self, frame: pd.DataFrame) -> bool:
        """Return whether `frame` has the fitted frame's rows in order. It may have more columns."""
        outcome = list_source_columns(self.settings, [])[0]
        if len(frame) != self.frame_rows or outcome not in frame:
            return False
        orders = _hash_column_orders(frame, frame[outcome])
        common = orders.keys() & self.orders.keys()
        return bool(common) and all(orders[key] == self.orders[key] for key in common)

    def has_same_rows(self, other: Self) -> bool:
        """Return whether both fits saw the same outcomes, and dropped the same rows."""
        same_rows_dropped = self.rows_read != other.rows_read or self.kept == other.kept
        return self.outcomes == other.outcomes and same_rows_dropped

    def is_reordering_of(self, other: Self) -> bool:
        """Return whether some column has the same values in both fits, in another order.

        A sort can keep the sequence of outcomes, and would pair the rows' scores wrongly.
        """
        return any(other.orders.get(key, order) != order for key, order in self.orders.items())


def _has_balanced_groups(design: Design) -> bool:
    """Return whether every group has the same trials at the same predictors, in any order."""
    if (design.group < 0).any():
        return False
    inputs = np.column_stack([design.x, design.w, design.m, design.offsets, design.label >= 0])
    hashes = pd.util.hash_pandas_object(pd.DataFrame(inputs), index=False).to_numpy()
    totals = np.zeros(design.group.max() + 1, dtype=np.uint64)
    np.add.at(totals, design.group, hashes * design.trials.astype(np.uint64))
    return bool((totals == totals[0]).all())


def _rank_group_trials(design: Design) -> str:
    """Return each group's rank among the distinct totals of trials, merged to at most ten ranks."""
    if (design.group < 0).any():
        return ""
    totals, ranks = np.unique(np.bincount(design.group, design.trials), return_inverse=True)
    digits = ranks * min(len(totals), 10) // len(totals)
    return "".join(map(str, digits.tolist())) if len(totals) > 1 else ""


def _hash_outcomes(design: Design) -> str:
    """Return a digest of the rows' successes and trials, in order."""
    return _hash_integers(np.stack([design.successes, design.trials]))


def _hash_column_orders(table: pd.DataFrame, outcome: pd.Series) -> dict[str, str]:
    """For each column paired with `outcome`, map a digest of its values to one of their order."""

    def hash_values(column: pd.Series) -> NDArray[np.uint64]:
        return np.asarray(pd.util.hash_pandas_object(column, index=False, categorize=False))

    outcomes, orders = hash_values(outcome), {}
    for name, column in table.items():
        pairs = pd.util.hash_array(3 * hash_values(column) + outcomes)
        key = hashlib.sha256(f"{name} {len(pairs)} {pairs.sum()}".encode()).hexdigest()
        orders[key[:16]] = _hash_integers(pairs)[:16]
    return orders


def _hash_integers(values: NDArray[np.number]) -> str:
    """Return the SHA-256 of `values` as little-endian 64-bit integers."""
    return hashlib.sha256(values.astype("<i8").tobytes()).hexdigest()
