"""Find, before any fit, the parameters that the rows cannot identify whatever their outcomes."""

import numpy as np

from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.data.coding import INTERCEPT
from hibermimo.data.design import Design
from hibermimo.errors import InputError, format_values
from hibermimo.model.parameters import from_standardised
from hibermimo.model.row_patterns import encode_distinct_rows
from hibermimo.model.scaling import downweight_outlying_rows
from hibermimo.model.structure import Model

_MAX_BLOCK_ELEMENTS = 2_000_000


def check_identifiable(model: Model, design: Design) -> None:
    """Raise InputError if a sigma is unidentifiable, or parameters outnumber probabilities."""
    _check_factors(model, design)
    if model.spec.components == 1 or (design.label >= 0).any() or design.trials.max() > 1:
        return
    if model.spec.per_group and len(design) > len(model.groups):
        return
    pattern_count = (
        int(encode_distinct_rows(design.build_pattern_matrix(with_groups=False)).max()) + 1
    )
    parameter_count = model.layout.free_parameter_count
    if parameter_count > pattern_count:
        raise InputError(
            "the mixture is unidentifiable. A mixture of single yes/no outcomes is itself one "
            "yes/no outcome, so the data fix one probability for each distinct covariate pattern. "
            f"There are {pattern_count} patterns and {parameter_count} free parameters. "
            "Give labels in membership.known, add predictors that take more values, "
            "or use one component."
        )


def check_estimable(model: Model, design: Design) -> None:
    """Raise InputError if columns are constant or collinear: only a prior could fit them."""
    table = model.layout.build_table()[find_aliased_parameters(model, design)]
    is_gamma = (table["parameter"] == "gamma") & (table["group_term"] != INTERCEPT)
    names = [*table.loc[table["parameter"] == "beta", "term"], *table["group_term"][is_gamma]]
    m = downweight_outlying_rows(model.m_scaling.standardise_columns(design.m))
    values, vectors = np.linalg.eigh(m.T @ m)
    is_aliased = (vectors[:, values < 1e-11 * values.max()] ** 2).sum(axis=1) > 1e-10
    names += list(np.array(model.membership_terms)[is_aliased])
    columns = [name for name in dict.fromkeys(names) if name != INTERCEPT]
    if names:
        scope = " among one component's rows" if (design.label >= 0).all() else ""
        problem = "are collinear" if len(columns) > 1 else "is constant"
        raise InputError(
            f"{format_values(columns or names)} {problem}{scope}, so the likelihood has no single "
            "maximum. Remove a term, or use `method: nuts`, whose priors determine it."
        )


def find_aliased_parameters(model: Model, design: Design) -> Bools:
    """Return, by row of the parameter table, whether it can change without affecting any row."""
    layout = model.layout
    variance = np.zeros(layout.parameter_count)
    for component in range(model.spec.components):
        directions = _find_null_directions(model, design, component)
        if len(directions):
            steps = from_standardised(model, directions)
            variance += layout.flatten_coefficients(
                (steps.beta**2).sum(axis=0), (steps.gamma**2).sum(axis=0)
            )
    # Compare with the variance under steps in all directions, which has the same units.
    reference = layout.compute_coefficient_variances(layout.has_coefficient)
    return np.asarray(variance > 1e-10 * reference)


def _check_factors(model: Model, design: Design) -> None:
    """Raise InputError if a factor has one trial in every level, or two have one partition."""
    for term, level in zip(model.random_terms, design.level.T, strict=True):
        if np.bincount(level, design.trials).max() == 1:
            raise InputError(
                f"every group of {term.factor!r} has a single yes/no outcome, which cannot show "
                "how much groups differ. Set `varying: none` or remove the random term, or name "
                "a column that several rows share."
            )
        for other in model.random_terms:
            is_same = other.factor in term.within and len(other.levels) == len(term.levels)
            if is_same and np.isin(term.columns, other.columns).any():
                raise InputError(
                    f"{term.factor!r} and {other.factor!r} group the rows in the same way, so "
                    "their effects are not identified. Remove one."
                )


def _find_null_directions(model: Model, design: Design, component: int) -> Floats:
    """Return a basis of the changes to a component's coefficients that affect none of its rows.

    The result is by (direction, component, term, group term), standardised.
    """
    layout, mask = model.layout, model.layout.has_coefficient
    gram = _compute_gram_matrix(
        model, design, np.flatnonzero(np.isin(design.label, [-1, component]))
    )
    positions = np.arange(mask.size).reshape(mask.shape)
    columns = np.concatenate(
        [
            positions[component, layout.non_hierarchical_terms, 0],
            positions[component, layout.hierarchical_terms].ravel(),
        ]
    )
    # Other components' rows may determine a shared term.
    is_shared = np.isin(columns, positions[:, model.shared_terms])
    is_free = mask.ravel()[columns] & ~(is_shared & (design.label >= 0).all())
    values, vectors = np.linalg.eigh(gram[np.ix_(is_free, is_free)])
    null_space = vectors[:, values < 1e-11 * max(values.max(initial=0), 1)]
    directions = np.zeros((null_space.shape[1], mask.size))
    directions[:, columns[is_free]] = null_space.T
    return directions.reshape(-1, *mask.shape)


def _compute_gram_matrix(model: Model, design: Design, rows: Ints) -> Floats:
    """Return X'X over `rows`: the plain terms, then each hierarchical one times each group term."""
    hierarchical, others = model.layout.hierarchical_terms, model.layout.non_hierarchical_terms
    product_count = len(hierarchical) * len(model.group_terms)
    column_count = len(others) + product_count
    gram = np.zeros((column_count, column_count))
    for block in np.array_split(rows, len(rows) * column_count // _MAX_BLOCK_ELEMENTS + 1):
        x = downweight_outlying_rows(model.x_scaling.standardise_columns(design.x[block]))
        products = (
            x[:, hierarchical, None] * model.w_scaling.standardise_columns(design.w[block])[:, None]
        )
        columns = np.hstack([x[:, others], products.reshape(len(x), product_count)])
        gram += columns.T @ columns
    return gram
