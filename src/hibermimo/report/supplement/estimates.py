"""A model's tables of estimates: its coefficients and odds ratios, and how its groups differ."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hibermimo.answers.odds import compute_odds_ratios
from hibermimo.data.coding import INTERCEPT
from hibermimo.engines.parameter_notes import PRIOR_ONLY
from hibermimo.fitting.draws import select_even_indices
from hibermimo.plots.basic import draw_points, plot_forest
from hibermimo.plots.style import create_grid, wrap_label
from hibermimo.report.engine_text import get_engine_text
from hibermimo.report.section import MAX_TABLE_ROWS, ReportPart, ReportSection
from hibermimo.report.summary.fit import VARIATION_PARAMETERS, FitSummary
from hibermimo.report.summary.intervals import flag_nonzero_intervals
from hibermimo.report.summary.pseudonyms import MIN_ROWS_TO_NAME
from hibermimo.report.supplement.phrases import format_intervals
from hibermimo.report.text import (
    Markup,
    fill_template,
    format_count,
    format_interval,
    format_model_name,
    format_number,
    join_items,
)

_MAX_BODY_ROWS = 34  # a longer table goes to the appendix
_MAX_VARIATION_ROWS = 34
_MAX_NAMED_GROUPS = 16
_MAX_DRAWN_GROUPS = 200


def write_coefficients(section: ReportSection, fit: FitSummary) -> None:
    """Add the population's estimates. Those of an unidentified fit go to the appendix."""
    rows = fit.population
    if fit.status == "unidentified":
        caption = f"Estimates of {fit.name}, for the record: its components are unidentified."
        _add_estimate_table(section.appendix, fit, "estimates", rows, caption)
    rows = rows[~rows["parameter"].isin(VARIATION_PARAMETERS)]
    if fit.status != "ok" or rows.empty:
        return
    reference = fill_template(
        "The estimates are in {table}.", table=section.ref("tbl", "estimates")
    )
    section.add_paragraph([reference, *_report_notes(section, fit)])
    caption = f"Estimates of {fit.name}."
    _add_estimate_table(_choose_part(section, rows), fit, "estimates", rows, caption)


def write_group_variation(section: ReportSection, fit: FitSummary) -> None:
    """Add the ICC, the random effects' distribution and a figure of the groups."""
    if fit.status != "ok" or not fit.spec.is_multilevel:
        return
    references = fill_template(
        "The groups' distribution is in {table}, and their own values in {figure}.",
        table=section.ref("tbl", "variation"),
        figure=section.ref("fig", "groups"),
    )
    section.add_paragraph([_describe_icc(fit), references])
    rows = fit.variation.sort_values("parameter", ascending=False, kind="stable")
    caption = f"How the groups differ in {fit.name}."
    if (rows["parameter"] == "gamma").any() and len(fit.model.layout.gamma_terms) > 1:
        caption += " The intercept's γ applies at the predictors' means."
    if len(rows) > _MAX_VARIATION_ROWS:
        caption += " Parameters without a note come first."
        rows = rows.sort_values("note", key=lambda note: note != "", kind="stable")
    part = _choose_part(section, rows)
    _add_estimate_table(part, fit, "variation", rows, caption, _MAX_VARIATION_ROWS)
    section.figure("groups", _draw_group_figure(fit), _format_group_caption(fit))


def _choose_part(section: ReportSection, rows: pd.DataFrame) -> ReportPart:
    """Return the body for a short table, and the appendix for a long one."""
    return section if len(rows) <= _MAX_BODY_ROWS else section.appendix


def _report_notes(section: ReportSection, fit: FitSummary) -> list[Markup]:
    """Return a sentence for each kind of note on the parameters, and record it as a problem."""
    population, lines = fit.population, []
    for note, rows in population[population["note"] != ""].groupby("note", sort=False):
        values = {
            "count": format_count(len(rows), "parameter"),
            "names": join_items(rows["full_label"], max_count=3),
            "note": note,
        }
        template = "The note “{note}” marks {count}"
        if note == PRIOR_ONLY:
            template = "The prior, more than the data, determines {count}"
        lines.append(fill_template(template + ": {names}.", **values))
        # A sigma near zero is a result, and not a problem.
        if (rows["parameter"] != "sigma").any():
            section.add_problem(template + ".", **values)
    return lines


def _add_estimate_table(
    part: ReportPart,
    fit: FitSummary,
    name: str,
    rows: pd.DataFrame,
    caption: str,
    max_rows: int = MAX_TABLE_ROWS,
) -> None:
    """Print and export `rows` of `fit.population`. Only an `ok` fit gets stars and odds ratios."""
    inference = get_engine_text(fit.spec).inference
    table = pd.DataFrame(
        {
            "Parameter": rows["label"],
            **({"Component": rows["component"].replace("", "all")} if fit.is_mixture else {}),
            "Estimate": rows["estimate"],
            inference.sd_header: rows["sd"],
            **({"MC error": rows["mc_error"]} if "mc_error" in rows else {}),
            inference.interval_header: format_intervals(rows),
        }
    )
    exported = rows.drop(columns=["group", "label", "full_label"])
    is_signed = rows["parameter"].isin(["alpha", "beta", "gamma"])
    has_star = is_signed & flag_nonzero_intervals(rows) & (rows["note"] == "")
    if fit.status == "ok" and has_star.any():
        table[""] = np.where(has_star, "*", "")
        caption += " A star marks an interval that excludes zero."
    odds_ratios = compute_odds_ratios(fit.model, rows, is_centred=True)
    has_ratio = odds_ratios["estimate"].notna()
    if fit.status == "ok" and has_ratio.any():
        table["Odds ratio"] = odds_ratios["estimate"]
        table["Its interval"] = format_intervals(odds_ratios)
        exported = exported.join(odds_ratios.add_prefix("odds_ratio_"))
        levels = ["component"] * fit.is_mixture + ["group"] * fit.spec.is_multilevel
        caption += " An odds ratio is the exponential of the estimate"
        is_membership = rows["parameter"] == "alpha"
        is_conditional = levels and (rows.loc[has_ratio, "parameter"] == "beta").any()
        caption += (
            f", and that of a β holds within a {' and '.join(levels)}." if is_conditional else "."
        )
        if (has_ratio & is_membership).any():
            caption += " That of an α is for membership, against the first component."
        is_slope = is_signed & (rows["term"] + rows["group_term"] != INTERCEPT)
        if (is_slope & ~has_ratio & (is_membership | (fit.spec.link == "logit"))).any():
            caption += (
                " There is none for a term with a note, or one that cannot change by itself, as in "
                "a square or product."
            )
    if rows["note"].any():
        table["Note"] = rows["note"]
    part.table(name, table, caption, csv=exported, max_rows=max_rows)


def _describe_icc(fit: FitSummary) -> Markup:
    """State each factor's share of the variance in each component."""
    if fit.icc.empty:
        return Markup()
    shares = join_items(
        f"{format_number(row['estimate'], '.0%')} "
        f"({format_interval(row['lower'], row['upper'], '.0%') or 'no interval'})"
        + (f" by {row['factor']}" if fit.icc["factor"].nunique() > 1 else "")
        + (f" in {fit.formatter.format_component(row['component'])}" if fit.is_mixture else "")
        for _, row in fit.icc.iterrows()
    )
    has_slopes = (fit.select_parameters("sigma")["term"] != INTERCEPT).any()
    return fill_template(
        "In {name}, the groups account for {shares} of the unexplained variance on the latent "
        "scale (the intraclass correlation{slopes}){caveat}.",
        slopes=", with their varying slopes averaged over the rows" if has_slopes else "",
        name=format_model_name(fit.name),
        shares=shares,
        caveat=", though the prior decides much of that" if fit.prior_determined_factors else "",
    )


def _format_group_caption(fit: FitSummary) -> str:
    """Return the caption of the figure of each group's coefficient."""
    term, rows = fit.first_varying_term, fit.group_coefficients
    caption = f"{term} of each group in {fit.name}, with its 95% interval."
    if term == INTERCEPT and len(fit.model.terms) > 1:
        caption += " It applies at the predictors' means."
    if fit.spec.per_group:
        caption += " A group is drawn in its likeliest component, as if it belonged there."
    if rows["component"].value_counts().max() > _MAX_DRAWN_GROUPS:
        caption += f" At most {_MAX_DRAWN_GROUPS} groups are drawn, evenly spaced by rank."
    if fit.pseudonyms and rows["group"].nunique() <= _MAX_NAMED_GROUPS:
        caption += f" A group of fewer than {MIN_ROWS_TO_NAME} rows is numbered, and not named."
    return caption + f" {fit.get_relative_path('estimates.csv')} has every group's coefficients."


def _draw_group_figure(fit: FitSummary) -> Figure:
    """Draw a forest plot of a few groups, or unlabelled ranked points for each component."""
    term, rows = fit.first_varying_term, fit.group_coefficients
    rows = rows.assign(series=rows["component"].map(fit.formatter.format_component))
    # Pseudonyms cover only `data.group`, so the levels of another factor may be too small to name.
    can_name = fit.data.name_groups or set(rows["factor"]) == {fit.data.group}
    if can_name and rows["group"].nunique() <= _MAX_NAMED_GROUPS:
        # Small groups go last, by number, since alphabetical order would identify them.
        numbers = {name: index for index, name in enumerate(fit.pseudonyms, start=1)}
        rows = rows.sort_values("group", key=lambda g: g.map(numbers).fillna(0), kind="stable")
        names = rows["group"].map(lambda name: fit.pseudonyms.get(name, name))
        return plot_forest(rows.assign(label=names), wrap_label(term), reference=None)
    figure, panels = create_grid(rows["series"].nunique(), row_height=1.6, sharey=True)
    by_component = rows.sort_values("component", kind="stable").groupby("series", sort=False)
    for axes, (name, part) in zip(panels, by_component, strict=True):
        ranked = part.sort_values("estimate").assign(x=np.arange(1, len(part) + 1))
        draw_points(axes, ranked.iloc[select_even_indices(len(ranked), _MAX_DRAWN_GROUPS)])
        axes.set_title(wrap_label(name) if fit.is_mixture else "")
    figure.supxlabel("Groups, in order of their estimates")
    figure.supylabel(wrap_label(term))
    return figure
