"""An answer table with the columns that the registry declares."""

from collections.abc import Iterable

import pandas as pd

from hibermimo.answers.registry import ANSWER_TABLES


def build_table(name: str, parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `parts` into the table `name`, with all its columns in their order and types."""
    declared = ANSWER_TABLES[name]
    table = pd.concat([part for part in parts if len(part)] or [pd.DataFrame()], ignore_index=True)
    table = table.reindex(columns=list(declared.column_types)).astype(declared.column_types)
    return table.fillna(dict.fromkeys(declared.text_columns, ""))
