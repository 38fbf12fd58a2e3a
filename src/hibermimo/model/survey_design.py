"""Validate a sampling design against a model, whose groups decide what a sampling unit is."""

from dataclasses import replace

from hibermimo.data.design import Design
from hibermimo.data.grouping import count_non_nested_levels
from hibermimo.data.prepare import Dataset
from hibermimo.data.stratum_sizes import format_unit_key
from hibermimo.errors import InputError
from hibermimo.model.group_weights import compute_group_weights
from hibermimo.model.nesting import Nesting
from hibermimo.model.sampling_units import SamplingUnits, list_sampling_unit_columns
from hibermimo.model.structure import Model
from hibermimo.study.schema import ColumnRoles


def apply_survey_design(
    model: Model, design: Design, dataset: Dataset, columns: ColumnRoles
) -> Design:
    """Record the strata's sizes in the model's encoder, and return `design` with group weights."""
    unit_key = format_unit_key(list_sampling_unit_columns(model))
    model.encoder.stratum_sizes = dataset.summary.stratum_sizes[unit_key]
    _check_whole_groups(model, design)
    _check_unit_counts(model, SamplingUnits.from_design(model, design))
    if not (columns.weights and model.spec.is_grouped):
        return design
    return replace(design, group_weight=compute_group_weights(model, design, dataset.rows, columns))


def _check_whole_groups(model: Model, design: Design) -> None:
    """Raise `InputError` if a group spans clusters or strata, which must be independent."""
    survey, unit = model.encoder.survey, Nesting.from_checked_model(model).get_unit_codes(design)
    for key, design_codes in (("clusters", design.cluster), ("strata", design.stratum)):
        if key in survey and (count := count_non_nested_levels(unit, design_codes)):
            remedy = _suggest_nested_factor(model) or f"Name {key} that hold whole groups."
            raise InputError(
                f"{count:,} of the model's groups lie in more than one of data.{key} "
                f"({survey[key]!r}), and each must lie in one. {remedy}"
            )


def _suggest_nested_factor(model: Model) -> str:
    """Return the remedy for a random factor that is `data.clusters`, or "" if there is none."""
    clusters, strata = (model.encoder.survey.get(key) for key in ("clusters", "strata"))
    if not (clusters and strata and any(term.factor == clusters for term in model.random_terms)):
        return ""
    factor = ":".join(name if name.isidentifier() else f"`{name}`" for name in (strata, clusters))
    return (
        f"The values of {clusters!r} repeat across strata, so write the random term as "
        f"(1 | {factor})."
    )


def _check_unit_counts(model: Model, units: SamplingUnits) -> None:
    """Raise `InputError` if one unit was sampled in a stratum, or one unit has all fitted rows."""
    strata = model.encoder.survey.get("strata")
    if strata and (singleton_count := int((units.stratum_sizes == 1).sum())):
        raise InputError(
            f"{singleton_count:,} of the strata in {strata!r} have a single sampling unit, which "
            "shows no variance. If the rows are a subset of a survey, give the whole file and "
            "select them with `keep`. Otherwise merge each such stratum with a similar one, or "
            "name smaller clusters."
        )
    if len(units) == 1:
        raise InputError(
            "the rows have a single sampling unit, which shows no variance. Keep the rows of more "
            "units, or name smaller clusters."
        )
