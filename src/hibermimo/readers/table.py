"""A typed table, with error messages that give a cell's row and column."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from hibermimo.arrays import Bools, Floats
from hibermimo.errors import InputError, format_suggestion
from hibermimo.readers.labels import format_label

_MAX_QUOTED_LENGTH = 60


@dataclass(frozen=True)
class Table:
    """Float or categorical columns, indexed by the 1-based row numbers of the source."""

    cells: pd.DataFrame
    source: str
    # Messages on what was skipped, merged or recoded. Derived tables share this list.
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, column: str) -> bool:
        return column in self.cells.columns

    def __getitem__(self, column: str) -> pd.Series:
        return self.cells[column]

    def replace_cells(self, cells: pd.DataFrame) -> Self:
        """Return a copy that has `cells` and shares the notes."""
        return replace(self, cells=cells)

    def assign_column(self, name: str, values: pd.Series) -> Self:
        """Return a copy in which the column `name` is added or replaced."""
        cells = self.cells.copy(deep=False)
        cells[name] = values
        return self.replace_cells(cells)

    def require_columns(self, columns: Iterable[str], remedy: str = "") -> None:
        """Raise `InputError` for the first absent column, with `remedy` or a similar name."""
        for column in columns:
            if column not in self:
                hint = remedy or format_suggestion(column, self.cells.columns)
                raise InputError(f"{self.source}: there is no column {column!r}. {hint}")

    def reject_cells(self, is_invalid: Bools | pd.Series, column: str, message: str) -> None:
        """Raise `InputError` for the first row where `is_invalid` is true, if there is one.

        `{}` in `message` is replaced by the value of `column` in that row.
        """
        indices = np.flatnonzero(is_invalid)
        if len(indices):
            first_index = int(indices[0])
            suffix = f" (and {len(indices) - 1} more)" if len(indices) > 1 else ""
            value = format_label(self[column].iloc[first_index])[:_MAX_QUOTED_LENGTH]
            raise InputError(
                f"{self.source}, row {self.cells.index[first_index]}{suffix}, column {column!r}: "
                + message.replace("{}", repr(value), 1)
            )

    def add_note(self, column: str, message: str) -> None:
        """Record a message about `column` for the data summary."""
        self.notes.append(f"Column {column!r}: {message}")

    def get_numbers(self, column: str) -> Floats:
        """Return a numeric column as a float array of shape (row,)."""
        return self[column].to_numpy(dtype=np.float64)
