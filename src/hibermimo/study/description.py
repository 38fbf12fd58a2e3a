"""A model's description in words, shared by `print(fit)`, `hibermimo check` and the paper."""

from hibermimo.links import LINKS
from hibermimo.study.models import ModelSpec


def describe_model_kind(spec: ModelSpec) -> str:
    """Return a phrase with no article, such as `mixture of 2 multilevel probit regressions`."""
    regression = (
        f"{'multilevel ' if spec.is_multilevel else ''}{LINKS[spec.link].adjective} regression"
    )
    return f"mixture of {spec.components} {regression}s" if spec.components > 1 else regression


def describe_membership_unit(spec: ModelSpec) -> str:
    """Return `per row` or `per group`, or an empty string for a model with one component."""
    return f"per {spec.membership.per}" if spec.membership else ""


def describe_membership(spec: ModelSpec) -> str:
    """Return the unit and source of the labels, such as `per row, from kind` or `per row, latent`.

    A model with one component gives an empty string.
    """
    if not spec.membership:
        return ""
    return (
        f"{describe_membership_unit(spec)}, "
        f"{f'from {spec.label_column}' if spec.label_column else 'latent'}"
    )


def describe_random_terms(spec: ModelSpec) -> str:
    """Return the entries of `varying` and the formula's random terms as one list, or `none`."""
    formula_terms = [f"{term.effects} by {term.factor}" for term in spec.random_terms]
    return ", ".join([*spec.varying * spec.has_varying, *formula_terms]) or "none"
