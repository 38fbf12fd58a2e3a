"""Sentences on the focal model's effects, classes and groups. One that does not apply is empty."""

import pandas as pd

from hibermimo.report.summary.effects import MAX_LEADING_EFFECTS
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.text import (
    Markup,
    fill_template,
    format_estimate,
    format_interval,
    format_number,
    join_items,
)

_SUBJECTS = ("The probability of {outcome} was", "That probability was", "It was")


def describe_difference(row: pd.Series, is_first: bool) -> Markup:
    """Return, for example, `17.6 percentage points higher (95% interval 4.8 to 30.2)`.

    The bounds take the estimate's direction. Only the first difference names its units in full.
    """
    sign = -1 if row["estimate"] < 0 else 1
    lower, upper = sorted([sign * row["lower"], sign * row["upper"]])
    spec = ".1f" if abs(row["estimate"]) >= 0.5 else ""
    direction, opposite = ("higher", "lower")[::sign]
    bounds = format_interval(lower, upper, spec)
    if lower < 0:
        bounds = (
            f"{format_number(-lower, spec)} {opposite} to {format_number(upper, spec)} {direction}"
        )
    text = (
        f"{format_number(abs(row['estimate']), spec)} {'percentage ' * is_first}points {direction}"
    )
    text += f" ({'95% interval ' * is_first}{bounds})" if bounds else ""
    return fill_template("{text}", text=text)


def describe_effects(fit: FitSummary, max_count: int = MAX_LEADING_EFFECTS) -> list[Markup]:
    """Return a sentence for each of the first `max_count` leading effects."""
    formatter, lines = fit.formatter, []
    for index, (_, row) in enumerate(fit.effects.leading[:max_count].iterrows()):
        level, reference = formatter.format_contrast_values(
            row["predictor"], row["level"], row["reference"]
        )
        lines.append(
            fill_template(
                _SUBJECTS[min(index, len(_SUBJECTS) - 1)]
                + " {difference} when {variable} was {level} rather than {reference}{scope}.",
                outcome=formatter.outcome,
                difference=describe_difference(row, is_first=not index),
                variable=formatter.format_column(row["predictor"]),
                level=level,
                reference=reference,
                scope=f", for new {formatter.get_plural_noun('group')}"
                if row["scope"] == "new"
                else "",
            )
        )
    return lines


def describe_unclear_effects(fit: FitSummary) -> Markup:
    """Name the predictors whose intervals all include zero."""
    if not (unclear := fit.effects.unclear):
        return Markup()
    return fill_template(
        "For {names}, the data leave the {overall}direction open, and allow differences of up to "
        "{magnitude:.1f} percentage points.",
        overall="overall " if fit.is_mixture else "",
        names=join_items(map(fit.formatter.format_column, unclear.predictors), max_count=5),
        magnitude=unclear.max_magnitude,
    )


def describe_weights(fit: FitSummary) -> Markup:
    """State the share of the units in each component."""
    formatter, weights = fit.formatter, fit.select_parameters("weight")
    shares = (
        f"{format_number(share, '.0%')} {'were ' if not index else ''}"
        + ("in " if formatter.format_component(name) != name and name.isdigit() else "")
        + formatter.format_component(name)
        for index, (name, share) in enumerate(weights[["component", "estimate"]].to_numpy())
    )
    return fill_template(
        "Of the {units}, {shares}.",
        units=formatter.get_plural_noun(fit.membership_unit),
        shares=join_items(shares, max_count=20),
    )


def describe_class_difference(fit: FitSummary) -> Markup:
    """State the effect on which the components differ most, or that none differs clearly."""
    formatter, classes = fit.formatter, fit.formatter.get_plural_noun("component")
    if fit.effects.effect_differences.empty:
        return Markup()
    if not (largest := fit.effects.largest_difference):
        return fill_template("No effect differed clearly between the {classes}.", classes=classes)
    first, *others = (
        format_number(effect, "+.1f" if effect else ".0f")
        + (" points" if not index else "")
        + f" for {formatter.format_component(str(name))}"
        + ("" if effect else " (fixed by the model)")
        for index, (name, effect) in enumerate(largest.effects.items())
    )
    level, reference = formatter.format_contrast_values(
        largest.predictor, largest.level, largest.reference
    )
    return fill_template(
        "The {classes} differed most on {variable}: for {level} rather than {reference}, the "
        "probability changed by {first}, against {others}.",
        classes=classes,
        variable=formatter.format_column(largest.predictor),
        level=level,
        reference=reference,
        first=first,
        others=join_items(others),
    )


def describe_entropy(fit: FitSummary) -> Markup:
    """State the relative entropy of a mixture with latent members."""
    if fit.record.entropy is None or not fit.has_unlabelled_rows:
        return Markup()
    return fill_template(
        "The relative entropy was {entropy:.2f}, where 1 would mean that every {unit}’s "
        "{component} is certain.",
        entropy=fit.record.entropy,
        unit=fit.formatter.get_noun(fit.membership_unit),
        component=fit.formatter.get_noun("component"),
    )


def describe_icc(fit: FitSummary) -> Markup:
    """State each grouping factor's share of the variance, unless the prior sets one of them."""
    if fit.icc.empty or fit.prior_determined_factors:
        return Markup()
    parts = [
        fill_template(
            "those between {groups} {shares}" if index else "between {groups} made up {shares}",
            groups=fit.formatter.get_factor_noun(str(factor), 2),
            shares=join_items(
                format_estimate(row, ".0%")
                + (
                    f" for {fit.formatter.format_component(row['component'])}"
                    if fit.is_mixture
                    else ""
                )
                for _, row in rows.iterrows()
            ),
        )
        for index, (factor, rows) in enumerate(fit.icc.groupby("factor", sort=False))
    ]
    return fill_template(
        "Of the unexplained variance on the latent scale, differences {parts}.",
        parts=join_items(parts),
    )
