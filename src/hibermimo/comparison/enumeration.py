"""Class enumeration: the columns and tests of comparison.csv for choosing a number of classes."""

import math
from collections.abc import Mapping

from hibermimo.arrays import Floats
from hibermimo.comparison.bootstrap import compute_bootstrap_p_value
from hibermimo.comparison.nesting import SketchedModel, find_nearest_submodel
from hibermimo.fitting.column_sketch import ColumnSketch
from hibermimo.fitting.record import FitRecord
from hibermimo.model.structure import Model
from hibermimo.study.latent_classes import find_bootstrap_pairs, is_same_with_more_components

MAX_COMPONENTS_NOTE = "it has the most components that were tried, and more may do better still"
TIE_NOTE = "it scores about as well as the best, which does not show that a term has no effect"


def build_enumeration_columns(record: FitRecord) -> dict[str, float | None]:
    """Return a fit's parameter and component counts, and a mixture's class and start statistics."""
    class_sizes = list((record.class_sizes or {}).values())
    columns: dict[str, float | None] = {
        "parameters": record.free_parameters,
        "components": len(class_sizes) or 1,
    }
    if class_sizes:
        columns |= {
            "entropy": record.entropy,
            "smallest_class": min(class_sizes) / sum(class_sizes),
            "starts": record.starts,
            "starts_agreeing": record.starts_agreeing,
        }
    return columns


def compute_mixture_criteria(record: FitRecord, bic: float, unit_count: int) -> dict[str, float]:
    """Return sample-size adjusted BIC (Sclove 1987) and ICL (Biernacki, Celeux, Govaert 2000)."""
    class_sizes = list((record.class_sizes or {"": 0.0}).values())
    # `record.entropy` is relative: 1 - total entropy / (units * log(classes)).
    total_entropy = (1 - (record.entropy or 0)) * sum(class_sizes) * math.log(len(class_sizes))
    penalty = math.log((unit_count + 2) / 24)
    adjusted_bic = penalty * (record.free_parameters or 0) - 2 * (record.log_likelihood or 0)
    return {
        "adjusted_bic": adjusted_bic if penalty > 0 else math.nan,
        "icl": bic + 2 * total_entropy,
    }


def run_likelihood_ratio_tests(
    models: Mapping[str, Model],
    records: Mapping[str, FitRecord],
    sketches: Mapping[str, ColumnSketch],
    replicates: Mapping[str, Floats],
) -> dict[str, dict[str, float | str]]:
    """Return the `lrt_*` and `blrt_p` columns of each likelihood fit, by model name.

    A model in `sketches` is tested against its nearest submodel among them, and one that has
    bootstrap `replicates` against the model with one component fewer.
    """

    def compute_statistic(name: str, null_name: str) -> float:
        return 2 * ((records[name].log_likelihood or 0) - (records[null_name].log_likelihood or 0))

    tests: dict[str, dict[str, float | str]] = {name: {} for name in models}
    sketched = {
        n: SketchedModel(model, sketches[n]) for n, model in models.items() if n in sketches
    }
    for name, full in sketched.items():
        if submodel := find_nearest_submodel(full, sketched):
            null_name, distribution = submodel
            tests[name] |= {
                "lrt_against": null_name,
                "lrt_df": distribution.df,
                "lrt_p": distribution.compute_p_value(compute_statistic(name, null_name)),
                "lrt_reference": distribution.kind,
            }
    specs = {name: model.spec for name, model in models.items()}
    for name, null_name in find_bootstrap_pairs(specs).items():
        if name in replicates:
            statistic = compute_statistic(name, null_name)
            tests[name]["blrt_p"] = compute_bootstrap_p_value(statistic, replicates[name])
    return tests


def has_max_components(name: str, models: Mapping[str, Model]) -> bool:
    """Return whether `models` has the model `name` with fewer components, but not with more."""
    spec, specs = models[name].spec, [model.spec for model in models.values()]
    has_smaller = any(is_same_with_more_components(other, spec) for other in specs)
    return has_smaller and not any(is_same_with_more_components(spec, other) for other in specs)
