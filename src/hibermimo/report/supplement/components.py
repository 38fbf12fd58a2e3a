"""A mixture's components: their sizes, how well they are separated, and how they differ."""

import pandas as pd
from scipy.special import chdtrc

from hibermimo.report.section import ReportSection
from hibermimo.report.summary.checks import DEPENDENCE_LEVEL, MAX_BIVARIATE_RESIDUAL
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.summary.intervals import flag_nonzero_intervals
from hibermimo.report.supplement.phrases import format_intervals
from hibermimo.report.text import (
    Markup,
    fill_template,
    format_count,
    format_model_name,
    format_number,
    format_p_clause,
    join_items,
)

_MAX_DIFFERENCE_ROWS = 16


def write_components(section: ReportSection, fit: FitSummary) -> None:
    """Add the weights, classification, item fit and differences of an `ok` mixture."""
    if fit.status != "ok" or not fit.is_mixture:
        return
    weights = fill_template(
        "The components of {name} have weights of {weights}.",
        name=format_model_name(fit.name),
        weights=join_items(
            f"{format_number(estimate, '.1%')} ({fit.formatter.format_component(name)})"
            for name, estimate in fit.select_parameters("weight")[["component", "estimate"]].values
        ),
    )
    section.add_paragraph([weights, _describe_sizes(fit)])
    _write_classification(section, fit)
    _write_item_fit(section, fit)
    _write_differences(section, fit)


def _describe_sizes(fit: FitSummary) -> Markup:
    """State the number of units in each component, and with latent members the entropy."""
    record, is_latent = fit.record, fit.has_unlabelled_rows
    if not record.class_sizes:
        return Markup()
    sizes = (
        format_number(size, ",.1f" if is_latent else ",.0f") for size in record.class_sizes.values()
    )
    return fill_template(
        "Their expected sizes are {sizes} {unit}s. The relative entropy is {entropy:.2f}, where 1 "
        "would mean that every {unit}'s component is certain and 0 that none can be told."
        if is_latent
        else "They hold {sizes} {unit}s.",
        sizes=join_items(sizes, max_count=20),
        unit=fit.membership_unit,
        entropy=record.entropy,
    )


def _write_classification(section: ReportSection, fit: FitSummary) -> None:
    """Add the table of modal assignments, if any unit's component is latent."""
    classes = fit.results.classes
    if classes.empty or not fit.has_unlabelled_rows:
        return
    headers = {
        "component": "Component",
        "share": "Expected share",
        "members": "Likeliest for",
        "mean_probability": "Their mean probability",
        "odds_correct": "Odds of a right class",
    }
    formats = {"Expected share": ".1%", "Likeliest for": ",.0f", "Odds of a right class": ".1f"}
    section.say("How well they are told apart is in {table}.", table=section.ref("tbl", "classes"))
    caption = f"Each {fit.membership_unit} of {fit.name} in its likeliest component."
    table = classes[list(headers)].rename(columns=headers)
    section.table("classes", table, caption, formats, classes)


def _write_item_fit(section: ReportSection, fit: FitSummary) -> None:
    """Add the statistics on whether the items are independent within the classes."""
    lines = [
        fill_template(
            "Against the saturated model of the response patterns, {name} is {value:,.1f} on "
            "{df:,.0f} degrees of freedom{p}.",
            name=row["statistic"].replace("2", "²"),
            value=row["value"],
            df=row["df"],
            p=f" ({format_p_clause(row['p_value'])})" if pd.notna(row["p_value"]) else "",
        )
        for _, row in fit.results.item_fit.iterrows()
    ]
    if lines and fit.results.item_fit["p_value"].isna().all():
        lines.append(
            Markup("Neither is a valid chi-squared test for this fit, so we give no p-value.")
        )
    elif lines:
        lines.append(Markup("The p-value of G² has Williams’ correction for small counts."))
    if pair_count := int(fit.results.item_residuals["residual"].count()):
        lines.append(
            fill_template(
                "The bivariate residual, a {test} of direct association, is above {limit} for {n} "
                "of {pairs} of items, where chance alone would give {expected:.1f}.",
                test="design-based score test"
                if fit.results.model.encoder.survey
                else "score test",
                expected=pair_count * chdtrc(1, MAX_BIVARIATE_RESIDUAL),
                limit=MAX_BIVARIATE_RESIDUAL,
                n=fit.checks.large_residual_count,
                pairs=format_count(pair_count, "pair"),
            )
        )
    if dependent_count := len(fit.checks.dependent_pairs):
        warning = fill_template(
            "The items are dependent within components in {pairs}, at a Bonferroni-corrected "
            "level of {level:.0%}.",
            pairs=format_count(dependent_count, "pair"),
            level=DEPENDENCE_LEVEL,
        )
        section.add_problem(warning)
        lines.append(warning)
    section.add_paragraph(lines)


def _write_differences(section: ReportSection, fit: FitSummary) -> None:
    """Add the differences between the components' effects and coefficients."""
    differences = fit.results.differences
    rows = differences.dropna(subset="estimate")
    if rows.empty:
        return
    section.say(
        "The differences between the components are in {table}.",
        table=section.ref("tbl", "contrasts"),
    )
    table = pd.DataFrame(
        {
            "Term": [
                fit.formatter.format_effect_name(term, level, reference) if level else term
                for term, level, reference in rows[["term", "level", "reference"]].to_numpy()
            ],
            "Components": rows["component"] + " less " + rows["against"],
            "Quantity": rows["quantity"],
            "Difference": rows["estimate"],
            "95% interval": format_intervals(rows),
            "": flag_nonzero_intervals(rows).map({True: "*", False: ""}),
        }
    )
    caption = (
        f"Differences between the components of {fit.name}. Effects are in percentage points. "
        "A star marks an interval that excludes zero, and these come first."
    )
    table = table.sort_values("", ascending=False, kind="stable")
    section.appendix.table(
        "contrasts", table, caption, csv=differences, max_rows=_MAX_DIFFERENCE_ROWS
    )
