"""Latent class models: defaults for wide data, and models that differ only in class count."""

from collections.abc import Mapping
from typing import Any

from hibermimo.study.models import ModelSpec

# The columns that are generated when wide data are reshaped to long form.
RESPONSE, ITEM, PERSON = "response", "item", "row number"

_KEYS_THAT_MAY_DIFFER = {"components", "membership", "shared", "priors", "sampler", "optimiser"}


def apply_item_defaults(keys: Any) -> Any:
    """Add the defaults for wide data to a model's raw keys.

    The item is the predictor, and a mixture assigns each person (group) to one class.
    """
    if not isinstance(keys, dict):
        return keys
    membership = keys.get("membership", {} if str(keys.get("components", 1)) != "1" else None)
    if isinstance(membership, dict):
        keys = keys | {"membership": {"per": "group"} | membership}
    return {"predictors": ITEM} | keys


def expand_component_counts(name: str, keys: Any) -> list[tuple[str, Any]]:
    """Return a (name, raw keys) pair for each component count that a model lists.

    `components: [1, 2]` under `m` gives the models `m-1` and `m-2`. The one-component model loses
    the keys that apply only to a mixture.
    """
    counts = keys.get("components") if isinstance(keys, dict) else None
    if not isinstance(counts, list) or not counts:
        return [(name, keys)]
    if len(counts) == 1:  # no other model would use the mixture keys, so none is dropped
        return [(f"{name}-{counts[0]}", keys | {"components": counts[0]})]
    single_component_keys = {
        key: value for key, value in keys.items() if key not in ("membership", "shared")
    }
    if isinstance(priors := single_component_keys.get("priors"), dict):
        single_component_keys["priors"] = {
            k: v for k, v in priors.items() if k not in ("weights", "membership")
        }
    return [
        (
            f"{name}-{count}",
            (single_component_keys if str(count) == "1" else keys) | {"components": count},
        )
        for count in counts
    ]


def is_same_with_more_components(smaller: ModelSpec, larger: ModelSpec) -> bool:
    """Return whether `larger` equals `smaller` except that it has more latent components."""
    if smaller.components >= larger.components or smaller.label_column or larger.label_column:
        return False
    if smaller.components > 1 and (smaller.membership, smaller.shared) != (
        larger.membership,
        larger.shared,
    ):
        return False
    return smaller.model_dump(exclude=_KEYS_THAT_MAY_DIFFER) == larger.model_dump(
        exclude=_KEYS_THAT_MAY_DIFFER
    )


def find_bootstrap_pairs(models: Mapping[str, ModelSpec]) -> dict[str, str]:
    """Map each mixture that supports the bootstrap to the same model with one component fewer."""
    return {
        name: null_name
        for name, larger in models.items()
        for null_name, smaller in models.items()
        if larger.capabilities.supports_bootstrap and larger.components == smaller.components + 1
        if is_same_with_more_components(smaller, larger)
    }


NO_BOOTSTRAP_PAIRS_MESSAGE = (
    "the bootstrap tests a latent mixture by `method: ml` against the same model with one "
    "component fewer, and there is no such pair. Give `components: [1, 2, 3]`, or remove bootstrap."
)
BOOTSTRAP_SURVEY_MESSAGE = (
    "the bootstrap draws independent units, so it is invalid for a sample with weights, clusters "
    "or strata. Remove bootstrap, and compare by folds."
)
