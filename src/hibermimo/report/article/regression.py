"""The regression table: odds ratios side by side, by model and by class."""

import pandas as pd

from hibermimo.data.coding import INTERCEPT
from hibermimo.engines.parameter_notes import PRIOR_ONLY, SEPARATION, UNBOUNDED, UNDETERMINED
from hibermimo.report.article.phrases import format_model_heading
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.coefficients import (
    COEFFICIENT,
    ODDS_RATIO,
    compute_slope_signal_ratios,
)
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.summary.intervals import ESTIMATE_COLUMNS
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.tables import indent_cell, mark_heading_cell
from hibermimo.report.text import format_estimate

_MAX_COLUMNS = 6
_MAX_TERMS = 24
_MAX_SLOPE_SDS = 6
_ROW_KEY = ["heading", "label"]


def add_regression_table(section: ReportSection, summary: StudySummary) -> bool:
    """Add the table if any fit's parameters can be interpreted, and return whether it was added."""
    fits = _select_fits(summary)
    if not fits:
        return False
    exported = summary.regression_table
    rows = exported[exported["model"].isin([fit.name for fit in fits])]
    rows, omissions = _limit_rows(rows, fits)
    has_odds_ratios = bool(rows["quantity"].str.startswith(ODDS_RATIO).any())
    rows = rows.assign(cell=[_format_cell(row, has_odds_ratios) for _, row in rows.iterrows()])

    totals, formatter = summary.sample.totals, summary.formatter
    sample_size = formatter.format_count("row", totals.rows)
    sample_size += f", {formatter.format_count('group', totals.groups)}" if totals.groups else ""
    caption = _format_caption(rows, fits, sample_size)
    usable_count = (summary.ranking["status"] == "ok").sum()
    if len(fits) < usable_count or fits[0].spec.components > _MAX_COLUMNS:
        omissions.append("the other models")
    if omissions:
        caption += f" The CSV file also has {', and '.join(omissions)}."
    section.table("models", _insert_headings(_arrange_cells(rows, fits)), caption, csv=exported)
    return True


def _select_fits(summary: StudySummary) -> list[FitSummary]:
    """Return the focal fit and the best others that fit on the page, in the study's order."""
    selected: list[FitSummary] = []
    for fit in sorted(summary.ranked_fits, key=lambda fit: fit is not summary.focal_fit):
        keys = fit.spec.model_dump(exclude={"components"})
        # Of models that differ only in the number of components, one is enough.
        is_new = all(keys != other.spec.model_dump(exclude={"components"}) for other in selected)
        has_room = sum(other.spec.components for other in (fit, *selected)) <= _MAX_COLUMNS
        if fit.status == "ok" and is_new and (has_room or not selected):
            selected.append(fit)
    return sorted(selected, key=lambda fit: list(summary.fits).index(fit.name))


def _limit_rows(rows: pd.DataFrame, fits: list[FitSummary]) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows to print, and a phrase for each kind of row that is omitted."""
    omissions = []
    is_slope_sd = (rows["quantity"] == "sd") & (rows["term"] != INTERCEPT)
    if rows.loc[is_slope_sd, "term"].nunique() > _MAX_SLOPE_SDS:
        rows, omissions = rows[~is_slope_sd], ["the slopes’ SDs"]
    slopes = rows[rows["quantity"].isin([ODDS_RATIO, COEFFICIENT]) & (rows["term"] != INTERCEPT)]
    if slopes["term"].nunique() <= _MAX_TERMS:
        return rows, omissions
    # A variable's terms are printed or omitted together, the clearest variables first.
    inputs = {name: term.inputs for fit in fits for name, term in fit.terms.items()}
    variables = slopes["term"].map(inputs)
    ratios = compute_slope_signal_ratios(slopes).groupby(variables).max()
    order = ratios.sort_values(ascending=False, kind="stable").index
    term_counts = slopes["term"].groupby(variables).nunique().reindex(order).cumsum()
    kept_variables = term_counts.index[: max((term_counts <= _MAX_TERMS).sum(), 1)]
    kept_terms = slopes.loc[variables.isin(kept_variables), "term"].unique()[:_MAX_TERMS]
    omitted = slopes.index[~slopes["term"].isin(kept_terms)]
    return rows.drop(index=omitted), [*omissions, "the variables with less clear estimates"]


def _format_cell(row: pd.Series, has_odds_ratios: bool) -> str:
    """Return an estimate with its interval. Among odds ratios, a coefficient is marked †."""
    if row["note"] == PRIOR_ONLY:
        return "prior"
    if row["note"] in (SEPARATION, UNBOUNDED, UNDETERMINED):
        return "no estimate"
    values = row[ESTIMATE_COLUMNS].astype(float)
    if row["quantity"] in ("icc", "weight"):
        return format_estimate(values * 100, ".0f", ", ")
    is_small = max(values.abs().fillna(0)) < 0.05
    is_small |= row["quantity"] == ODDS_RATIO and row["lower"] < 0.005
    cell = format_estimate(row, "" if is_small else ".2f", ", ")
    return cell + ("†" if has_odds_ratios and row["quantity"].startswith(COEFFICIENT) else "")


def _arrange_cells(rows: pd.DataFrame, fits: list[FitSummary]) -> pd.DataFrame:
    """Return the cells, indexed by heading and label, in a column for each model or component."""
    keys, columns = _order_rows(rows), {}
    for fit in fits:
        model_rows = rows[rows["model"] == fit.name]
        for component in fit.model.components[:_MAX_COLUMNS] if fit.is_mixture else [""]:
            # A parameter that the components share has no component.
            cells = model_rows[model_rows["component"].isin(["", component])]
            title, name = (
                format_model_heading(fit.formatter, fit.name),
                fit.formatter.format_component(component),
            )
            if fit.is_mixture:
                title = (
                    f"{title}: {name}" if len(fits) > 1 else fit.formatter.capitalise_label(name)
                )
            by_key = cells.drop_duplicates(_ROW_KEY).set_index(_ROW_KEY)["cell"]
            columns[title] = by_key.reindex(keys).fillna("")
    return pd.DataFrame(columns)


def _order_rows(rows: pd.DataFrame) -> pd.MultiIndex:
    """Return the row keys: slopes by variable, intercept, each factor, weights, membership."""
    ranks = {ODDS_RATIO: 0, COEFFICIENT: 0, "sd": 2, "correlation": 2.5, "icc": 3, "weight": 4}
    rank = rows["quantity"].map(ranks).fillna(5) + (rows["label"] == "Intercept")
    block = pd.factorize(rows["heading"].where(rows["heading"] != "", rows["label"]))[0]
    ordered = rows.assign(part=rank.replace([2.5, 3], 2), block=block, rank=rank)
    ordered = ordered.sort_values(["part", "block", "rank"], kind="stable")
    return pd.MultiIndex.from_frame(ordered[_ROW_KEY].drop_duplicates())


def _insert_headings(cells: pd.DataFrame) -> pd.DataFrame:
    """Turn the index of `cells` into a first column, with a row for each heading."""
    lines, previous_heading = [], ""
    for (heading, label), row in zip(cells.index, cells.to_numpy().tolist(), strict=True):
        if heading and heading != previous_heading:
            lines.append([mark_heading_cell(heading), *[""] * len(row)])
        lines.append([indent_cell(label) if heading else label, *row])
        previous_heading = heading
    return pd.DataFrame(lines, columns=["", *cells.columns], dtype=object)


def _format_caption(rows: pd.DataFrame, fits: list[FitSummary], sample_size: str) -> str:
    """Return the caption, which explains only the kinds of cell that `rows` contain."""
    formatter, cells = fits[0].formatter, rows["cell"]
    links = list(dict.fromkeys(fit.spec.link for fit in fits))
    if rows["quantity"].str.startswith(ODDS_RATIO).any():
        caption = f"Odds ratios for {formatter.outcome}, with 95% intervals ({sample_size})."
        if any(fit.spec.is_multilevel for fit in fits):
            caption += " In a multilevel model they hold at given random effects."
        if cells.str.endswith("†").any():
            scale = "log odds" if links == ["logit"] else "its link’s scale"
            caption += f" † A coefficient, in {scale}, and not a ratio."
    else:
        caption = (
            f"Coefficients for {formatter.outcome} on the {' or '.join(links)} scale, "
            f"with 95% intervals ({sample_size})."
        )
    models = [fit.model for fit in fits]
    if any(len(model.group_terms) > 1 for model in models):
        caption += (
            f" Where a {formatter.get_noun('group')}’s own variables explain its intercept, that is"
        )
        caption += " given at their means."
    has_slopes = any(term.has_slopes for model in models for term in model.random_terms)
    if has_slopes and (rows["quantity"] == "icc").any():
        caption += " A share of variance includes that of any slopes."
    if fits[0].data.weights:
        caption += " The estimates are weighted."
    if (cells == "prior").any():
        caption += " “Prior” stands for a value that the prior sets, more than the data."
    if (cells == "no estimate").any():
        caption += " There is no estimate where the data set no finite value."
    return caption
