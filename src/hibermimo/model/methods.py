"""Checks that a model's method can fit it. Each error names a method that can."""

from hibermimo.errors import InputError
from hibermimo.model.nesting import Nesting
from hibermimo.model.structure import Model


def check_method(model: Model) -> None:
    """Raise `InputError` if the model's method cannot fit its random terms."""
    spec, method = model.spec, model.spec.capabilities
    if spec.per_group or method.has_likelihood_maximum:
        _check_integrable(model)
    if spec.optimiser.start and spec.optimiser.start.sigma and len(model.effect_terms) > 1:
        raise InputError("optimiser.start.sigma is for a single random effect. Remove it.")


def _check_integrable(model: Model) -> None:
    """Raise InputError if the method's quadrature cannot integrate out the random terms."""
    spec, method, nesting = model.spec, model.spec.capabilities, Nesting.from_model(model)
    name = f"`method: {spec.method}`"
    effect_count, terms = len(model.effect_terms), model.random_terms
    has_only_unit_effects = len(terms) < 2 and not (
        spec.per_group and terms and terms[0].levels != model.groups
    )
    is_single_intercept = (
        effect_count == 1 and model.is_intercept[model.effect_terms[0]] and has_only_unit_effects
    )
    if method.needs_intercept and not is_single_intercept:
        alternative = "ml" if nesting else "nuts"
        raise InputError(f"{name} fits one random intercept alone. Use `method: {alternative}`.")
    if nesting and (has_only_unit_effects or method.supports_nested_factors):
        return
    if not spec.per_group:
        obstacle = (
            f"{effect_count} random effects"
            if effect_count > method.max_integral_dimension
            else "crossed factors"
        )
        raise InputError(
            f"{name} integrates exactly over two effects of one factor, or over two nested "
            f"factors, and this model has {obstacle}. "
            "Use `method: nuts`, which fits any random terms."
        )
    if nesting:
        raise InputError(
            f"with membership per group, {name} fits only effects of the group itself. "
            "Use `method: ml` for a factor that is nested in it."
        )
    raise InputError(
        "with membership per group, at most two effects can vary: both by "
        f"{model.encoder.group_column!r}, or one by a factor that is nested in it. "
        "Remove the others, or use membership per row with `method: nuts`."
    )
