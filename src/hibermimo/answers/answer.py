"""An answer to a question: a table that keeps the draws behind its rows."""

from typing import Self

import numpy as np
import pandas as pd

from hibermimo.answers.estimate import Estimate
from hibermimo.arrays import Floats
from hibermimo.errors import InputError

RESERVED_COLUMNS = ("level", "reference", "estimate", "lower", "upper", "sd")


class Answer(pd.DataFrame):
    """A data frame with `draws` and `difference`. What is made from it is a plain data frame."""

    _metadata = ["_estimate"]
    _estimate: Estimate

    @classmethod
    def from_estimate(cls, keys: pd.DataFrame, estimate: Estimate, is_contrast: bool) -> Self:
        """Tabulate one quantity for each row of `keys`. A contrast is tested against zero."""
        columns = estimate.summarise_interval() | {"sd": estimate.sd}
        if is_contrast:
            columns |= estimate.test_against_zero()
        answer = cls(keys.reset_index(drop=True).assign(**columns))
        answer._estimate = estimate
        return answer

    @property
    def draws(self) -> Floats:
        """By (row, draw): from the posterior, or for a likelihood fit about its maximum."""
        return self._estimate.reported_draws[self.index]

    def difference(self, row: int, against: int) -> Answer:
        """One row minus another, draw by draw. Rows are named by the answer's index."""
        for label in (row, against):
            if not isinstance(label, int | np.integer) or label not in self.index:
                raise InputError(
                    f"{label!r} is not a row of this answer. Give numbers from its index, "
                    f"which runs from 0 to {len(self) - 1}."
                )
        if row == against:
            raise InputError(f"row and against are both {row}. Give two rows that differ.")
        keys = pd.DataFrame({"row": [row], "against": [against]})
        difference = self._estimate[[row]] - self._estimate[[against]]
        return Answer.from_estimate(keys, difference, is_contrast=True)
