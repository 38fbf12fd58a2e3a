"""Join the group table to the row table."""

import pandas as pd

from hibermimo.data.levels import recode_levels
from hibermimo.readers.labels import compute_label_key, encode_levels, format_label, get_levels
from hibermimo.readers.table import Table


def match_group_names(rows: Table, groups: Table, key: str) -> Table:
    """Return `rows` with the column `key` in the group table's spelling and order.

    Raise `InputError` for a group that is unnamed, listed twice, or absent from `groups`.
    """
    groups.reject_cells(
        groups[key].isna(), key, "the group has no name. Name it, or delete the row."
    )
    # 007 and 7 are distinct groups only if both occur in both tables.
    names = groups[key].astype("str")
    keys = names.map(compute_label_key)
    is_unmatched = keys.isin(keys[~names.isin(get_levels(rows[key]))])
    is_duplicate = names.duplicated() | (keys.duplicated() & is_unmatched)
    groups.reject_cells(is_duplicate, key, "{} is listed twice. Keep one row for it.")
    message = f"the group {{}} is not in {groups.source}. Add it there, or correct its spelling."
    return recode_levels(rows, key, get_levels(groups[key]), message)


def join_group_table(rows: Table, groups: Table, key: str) -> Table:
    """Return `rows` with the columns of `groups`, joined on `key`. Shared columns must agree."""
    group_cells = groups.cells.reset_index(drop=True)
    values = group_cells.reindex(encode_levels(rows[key], group_cells[key].tolist())).set_axis(
        rows.cells.index
    )
    for name in values.columns.drop(key):
        if name in rows:
            levels = get_levels(values[name])
            differs = encode_levels(rows[name], levels) != encode_levels(values[name], levels)
            rows.reject_cells(
                (differs | values[name].isna()) & rows[name].notna() & rows[key].notna(),
                name,
                f"{{}} differs from this group's value in {groups.source}. "
                "Keep the column in one table.",
            )
        rows = rows.assign_column(name, values[name])
    return rows


def serialize_group_values(column: pd.Series, is_numeric: bool) -> dict[str, float | str]:
    """Convert a column that is indexed by group to a dict, omitting missing values."""
    present = column.dropna()
    values = present.tolist() if is_numeric else map(format_label, present.tolist())
    return dict(zip(present.index.tolist(), values, strict=True))
