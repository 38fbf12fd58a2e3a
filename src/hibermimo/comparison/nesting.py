"""Which models are nested in others, judged on their columns, and each pair's null distribution."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.special import comb

from hibermimo.arrays import Floats, Ints
from hibermimo.comparison.chi_bar_squared import NullDistribution, compute_cone_weights
from hibermimo.fitting.column_sketch import ColumnSketch, count_required_dimensions
from hibermimo.model.structure import Model

_TOLERANCE = 1e-6  # of a residual, relative to its column; above the rounding of single precision


@dataclass(frozen=True)
class SketchedModel:
    """A model, with the sketch of the columns that it was fitted to."""

    model: Model
    sketch: ColumnSketch


def can_be_nested(submodel: Model, full_model: Model) -> bool:
    """Return whether the settings allow a likelihood-ratio test, whatever the columns are."""
    return (
        submodel.layout.free_parameter_count < full_model.layout.free_parameter_count
        and submodel.spec.link == full_model.spec.link
        and submodel.spec.components == full_model.spec.components
        # Under a sampling design, the statistic is not chi-squared.
        and not (submodel.encoder.survey or full_model.encoder.survey)
    )


def find_null_distribution(sub: SketchedModel, full: SketchedModel) -> NullDistribution | None:
    """Return the null distribution of the test of `sub` in `full`, or None if it is not nested."""
    size = count_required_dimensions(full.model)
    if (
        not can_be_nested(sub.model, full.model)
        or size > min(sub.sketch.dimension_count, full.sketch.dimension_count)
        or (full.model.spec.components > 1 and sub.sketch.class_digest != full.sketch.class_digest)
        or not _is_in_span(*(each.sketch.get_matrix("membership", size) for each in (sub, full)))
        or (loadings := _express_effects(sub, full, size)) is None
    ):
        return None
    full_fixed, sub_fixed = (_stack_fixed_columns(each, size) for each in (full, sub))
    full_offset, sub_offset = (each.sketch.get_matrix("offset", size) for each in (full, sub))
    if np.linalg.norm(sub_offset - full_offset) > _TOLERANCE * np.linalg.norm(full_offset):
        offset = np.broadcast_to(sub_offset - full_offset, (len(sub_fixed), size, 1))
        sub_fixed = np.dstack([sub_fixed, offset])
    full_covariances = _build_covariance_basis(full.model, np.eye(loadings.shape[1]))
    sub_covariances = _build_covariance_basis(sub.model, loadings)
    for order in _iterate_component_orders(sub.model):
        if _is_in_span(sub_fixed[order], full_fixed) and _is_in_span(
            sub_covariances[order], full_covariances
        ):
            df = full.model.layout.free_parameter_count - sub.model.layout.free_parameter_count
            return _build_null_distribution(df, full, sub_covariances[order])
    return None


def find_nearest_submodel(
    full: SketchedModel, candidates: Mapping[str, SketchedModel]
) -> tuple[str, NullDistribution] | None:
    """Return the largest nested candidate's name, and the null distribution of its test."""
    for name in sorted(candidates, key=lambda n: -candidates[n].model.layout.free_parameter_count):
        if distribution := find_null_distribution(candidates[name], full):
            return name, distribution
    return None


def _is_in_span(columns: Floats, basis: Floats) -> bool:
    """Return whether each of `columns` is a combination of `basis`. The last axis is the column."""
    row_count = int(np.prod(columns.shape[:-1]))
    columns, basis = (array.reshape(row_count, array.shape[-1]) for array in (columns, basis))
    residuals = columns - basis @ np.linalg.lstsq(basis, columns)[0]
    norms = np.linalg.norm(columns, axis=0)
    return bool((np.linalg.norm(residuals, axis=0) <= _TOLERANCE * norms).all())


def _stack_fixed_columns(sketched: SketchedModel, size: int) -> Floats:
    """Return what each distinct coefficient multiplies, by (component, dimension, coefficient)."""
    shared = sketched.model.layout.coefficient_indices
    is_parameter = shared.indices[..., None] == np.arange(shared.count)
    return np.asarray(sketched.sketch.get_matrix("fixed", size) @ is_parameter)


def _express_effects(sub: SketchedModel, full: SketchedModel, size: int) -> Floats | None:
    """Return each effect of `sub` as a combination of those of `full` that have the same levels.

    The result is by (effect of `sub`, effect of `full`), or None if there is no such combination.
    """
    sub_z, full_z = (each.sketch.get_matrix("effects", size) for each in (sub, full))
    sub_factors, full_factors = (
        np.array(each.sketch.factor_digests, dtype=str)[each.model.effect_random_terms]
        for each in (sub, full)
    )
    loadings = np.zeros((len(sub_factors), len(full_factors)))
    for effect, factor in enumerate(sub_factors):
        basis = full_z[:, full_factors == factor]
        if not _is_in_span(sub_z[:, [effect]], basis):
            return None
        loadings[effect, full_factors == factor] = np.linalg.lstsq(basis, sub_z[:, effect])[0]
    return loadings


def _build_covariance_basis(model: Model, loadings: Floats) -> Floats:
    """Return the derivative of the covariance of `effects @ loadings` in each of its parameters.

    The result is by (component, column of `loadings`, the same, parameter), with variances first.
    """
    pairs = [
        (term.first_effect + later, term.first_effect + earlier)
        for term in model.random_terms
        for later, earlier in zip(*term.pairs, strict=True)
    ]
    parts = []
    for shared, entries in (
        (model.layout.sigma_indices, [(effect, effect) for effect in range(len(loadings))]),
        (model.layout.correlation_indices, pairs),
    ):
        first, second = loadings[np.array(entries, dtype=np.int64).reshape(-1, 2).T]
        is_parameter = shared.indices[..., None] == np.arange(shared.count)
        products = np.einsum("ej,ek,cep->cjkp", first, second, is_parameter)
        parts.append(products + products.swapaxes(1, 2))
    return np.concatenate(parts, axis=-1)


def _iterate_component_orders(model: Model) -> Iterator[Ints]:
    """Yield each order of the unlabelled components that gives another sequence of formulas."""
    label_count, seen = len(model.encoder.labels), set()
    unlabelled = range(label_count, model.spec.components)
    are_alike = (model.in_formula[label_count:] == model.in_formula[-1]).all()
    for tail in [tuple(unlabelled)] if are_alike else permutations(unlabelled):
        order = np.array([*range(label_count), *tail])
        if (key := model.in_formula[order].tobytes()) not in seen:
            seen.add(key)
            yield order


def _build_null_distribution(
    df: int, full: SketchedModel, sub_covariances: Floats
) -> NullDistribution:
    """Return the distribution for `df` added parameters, given the submodel's covariance basis.

    Only the directions in which the submodel has no variance are on a boundary: a variance that is
    added to a block of correlated effects is, and its covariances are not (Stram and Lee 1994).
    """
    model = full.model
    block_starts = [term.first_effect + term.block_starts for term in model.random_terms]
    blocks = np.concatenate([np.zeros(0), *block_starts])
    # By distinct block: its component, and the rank that the submodel's covariance lacks in it.
    deficits: dict[tuple[int, ...], tuple[int, int]] = {}
    for component, indices in enumerate(model.layout.sigma_indices.indices):
        for block in np.unique(blocks[indices >= 0]):
            effects = np.flatnonzero(blocks == block)
            directions = sub_covariances[component][np.ix_(effects, effects)]
            directions = directions.reshape(len(effects), len(effects) * directions.shape[-1])
            rank = np.linalg.matrix_rank(directions, tol=_TOLERANCE) if directions.size else 0
            if rank < len(effects):
                deficits[tuple(indices[effects])] = component, len(effects) - int(rank)
    constrained_count = sum(size * (size + 1) // 2 for _, size in deficits.values())
    is_one_in_each_component = len({c for c, _ in deficits.values()}) == constrained_count
    if constrained_count <= 1 or (is_one_in_each_component and _has_separate_likelihoods(full)):
        weights = comb(constrained_count, np.arange(constrained_count + 1)) / 2**constrained_count
        return NullDistribution(df, tuple(weights))
    information = full.sketch.boundary_information
    if information and (cone_weights := compute_cone_weights(np.array(information))):
        return NullDistribution(df, cone_weights)
    # No convex cone gives a heavier tail (Perlman 1969; Kodde and Palm 1986).
    return NullDistribution(df, (0.5, 0.5), is_bound=True)


def _has_separate_likelihoods(sketched: SketchedModel) -> bool:
    """Return whether the components' estimates are independent: all labelled, and none shared."""
    return sketched.sketch.is_fully_labelled and not sketched.model.spec.shared
