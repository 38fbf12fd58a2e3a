"""The sampling weight of each top-level unit: a level of the top factor, or a mixture's group."""

import numpy as np

from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.data.design import Design
from hibermimo.errors import InputError
from hibermimo.model.nesting import Nesting
from hibermimo.model.structure import Model
from hibermimo.readers.table import Table
from hibermimo.study.schema import MEAN_GROUP_WEIGHTS, ColumnRoles


def compute_group_weights(
    model: Model, design: Design, rows: Table, columns: ColumnRoles
) -> Floats:
    """Return `Design.group_weight` of a weighted, grouped model, by `columns.group_weights`."""
    nesting = Nesting.from_checked_model(model)
    _, first_rows, unit = np.unique(
        nesting.get_unit_codes(design), return_index=True, return_inverse=True
    )
    unit_name = ":".join(nesting.unit_columns)

    def find_differing_rows(values: Floats) -> Bools:
        return ~np.isclose(values, values[first_rows[unit]], rtol=1e-9, atol=0)

    if name := columns.group_weight_column:
        rows.reject_cells(
            find_differing_rows(rows.get_numbers(name)),
            name,
            f"{{}} differs from the first row of its {unit_name!r}, and data.group_weights must be "
            "constant within each. Correct the cell, or name the row weights in data.weights.",
        )
        weights = rows.get_numbers(name)[first_rows]
    else:
        is_wide_person = (
            model.encoder.is_wide and (design.row == design.row[first_rows[unit]]).all()
        )
        is_ambiguous = model.spec.is_multilevel or find_differing_rows(design.weight).any()
        if is_ambiguous and not is_wide_person and not columns.group_weights:
            raise InputError(
                f"data.weights does not determine the weight of each {unit_name!r}, so set "
                f"data.group_weights. Name a column with 1 / the probability that each was "
                f"selected. Or write `{MEAN_GROUP_WEIGHTS}` for the mean of its rows' weights, "
                "which is right if all were subsampled at the same rate, as with a panel's person "
                "weights."
            )
        weights = _average_row_weights(design, nesting.get_cell_codes(design), unit)
    return np.asarray(weights[unit] / weights.mean())


def _average_row_weights(design: Design, cell_codes: Ints, unit: Ints) -> Floats:
    """Return by unit the mean over its cells of the mean weight of each cell's trials."""
    _, first_rows, cell = np.unique(cell_codes, return_index=True, return_inverse=True)
    cell_means = np.bincount(cell, design.weighted_trials) / np.bincount(cell, design.trials)
    return np.asarray(np.bincount(unit[first_rows], cell_means) / np.bincount(unit[first_rows]))
