"""The publication's Tables 1 to 4 and its fitted equations, from our fits."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hibermimo.api.facade import Fit
from hibermimo.data.design import Design
from hibermimo.examples.scholarship.claim_rules import get_table_2_means
from hibermimo.examples.scholarship.evidence import (
    compute_indicator_rank,
    list_displayed_districts,
    select_district_betas,
    select_indicator_gammas,
)
from hibermimo.examples.scholarship.published import BBMARM_WEIGHTS
from hibermimo.model.parameters import compute_level_coefficients
from hibermimo.report.section import ReportPart, ReportSection
from hibermimo.report.summary.intervals import flag_nonzero_intervals
from hibermimo.report.text import fill_template, format_interval, format_number
from hibermimo.study.schema import Study

STAR_NOTE = "A star marks a 95% HPD interval that excludes zero."
_GAMMAS_PER_TABLE = 5


def write_indicators(
    section: ReportSection, study: Study, hibermimo_fit: Fit, design: Design
) -> None:
    """Write the district indicators (the publication's Table 1), and their rank."""
    model, encoder = hibermimo_fit.model, hibermimo_fit.model.encoder
    districts = list_displayed_districts(model)
    rows = [
        {"Indicator": ": ".join(filter(None, [name, study.data.glossary.get(name)]))}
        | {district: encoder.group_values[name][district] for district in districts}
        for name in encoder.group_predictors.inputs
    ]
    rank, gamma_count = compute_indicator_rank(model, design), len(model.group_terms)
    section.appendix.heading("The district indicators")
    lead = fill_template(
        "{table} lists the indicators. With the intercept they give each term {gammas} gammas, "
        "and the {districts} districts tell {rank} combinations of those apart.",
        table=section.ref("tbl", "indicators"),
        gammas=gamma_count,
        districts=len(model.groups),
        rank=rank,
    )
    limit = fill_template(
        "The effects of {indicators} district predictors over {districts} districts are determined "
        "in part by the prior, in both models, however many applicants there are.",
        indicators=gamma_count - 1,
        districts=len(model.groups),
    )
    section.appendix.add_paragraph([lead, limit] if rank < gamma_count else [lead])
    if rank < gamma_count:
        section.add_finding(limit)
    subset_note = " of the first four districts" if len(districts) < len(model.groups) else ""
    caption = f"The indicators{subset_note} (the publication's Table 1)."
    section.appendix.table("indicators", pd.DataFrame(rows), caption)


def write_bbmarm_estimates(section: ReportPart, fit: Fit) -> None:
    """Write BBMARM's estimates and fitted equations (Table 2, and Eqs. 17 and 18)."""
    model = fit.model
    published_means = get_table_2_means(fit)
    published_means = pd.concat(
        [pd.Series(BBMARM_WEIGHTS, fit.estimates.index[:2]), published_means]
    )
    quantiles = np.quantile(fit.draws, [0.025, 0.5, 0.975], axis=(0, 1))
    rows = fit.estimates
    stars = np.where(flag_nonzero_intervals(rows) & (rows["parameter"] == "beta"), "*", "")
    table = pd.DataFrame(
        {
            "Parameter": rows["term"].where(rows["parameter"] == "beta", "weight"),
            "Component": rows["component"],
            "Published": published_means,
            "Mean": rows["estimate"],
            **dict(zip(("2.5%", "50%", "97.5%"), quantiles, strict=True)),
            "ESS": rows["ess_bulk"],
            "R-hat": rows["rhat"],
        },
        index=rows.index,
    )
    means = [
        format_number(mean, ".3f") + star for mean, star in zip(table["Mean"], stars, strict=True)
    ]
    section.heading("BBMARM")
    section.say(
        "BBMARM puts the indicators beside the applicant's own predictors, in one regression for "
        "each component. {table} has the rows that the publication prints, and {equation} the "
        "fitted model (its Eqs. 17 and 18). The terms $x_k$ are numbered as in {terms}, with the "
        "indicators after them.",
        table=section.ref("tbl", "bbmarm_rows"),
        equation=section.ref("eq", "bbmarm_fitted"),
        terms=section.ref("tbl", "district_betas_1"),
    )
    section.table(
        "bbmarm_rows",
        table.assign(Mean=means).loc[published_means.index],
        "BBMARM's posterior beside the published means (the publication's Table 2). "
        f"{STAR_NOTE} tables/bbmarm_rows.csv has every term.",
        formats=dict.fromkeys(table.columns, ".3f") | {"ESS": ",.0f"},
        csv=table,
    )
    betas = fit.result.draws.sample.beta.mean(axis=0)
    section.add_equation(
        _format_mixture_equation(fit, "i"),
        *(
            rf"\operatorname{{logit}} \theta_{{i{c + 1}}} &= "
            rf"{_format_linear_predictor(betas[c], 'x')}"
            for c in range(len(model.components))
        ),
        name="bbmarm_fitted",
    )


def write_hibermimo_estimates(section: ReportPart, fit: Fit) -> None:
    """Write Hibermimo's estimates and fitted equations (Tables 3 and 4, Eqs. 19 to 21)."""
    model, districts = fit.model, list_displayed_districts(fit.model)
    betas, gammas = select_district_betas(fit.estimates), select_indicator_gammas(fit.estimates)
    section.heading("Hibermimo")
    section.say(
        "Hibermimo gives each district its own coefficients ({first} and {second}). The "
        "HPD interval excludes zero for {marked} of the {betas}. {equation} is the fitted model "
        "for {district} (the publication's Eqs. 19 and 20).",
        first=section.ref("tbl", "district_betas_1"),
        second=section.ref("tbl", "district_betas_2"),
        betas=len(betas),
        marked=int(flag_nonzero_intervals(betas).sum()),
        equation=section.ref("eq", "hibermimo_fitted"),
        district=districts[0],
    )
    district_beta = compute_level_coefficients(model, fit.result.draws.sample)[
        :, :, model.groups.index(districts[0])
    ].mean(axis=0)
    section.add_equation(
        _format_mixture_equation(fit, "ij"),
        *(
            rf"\operatorname{{logit}} \theta_{{i1{c + 1}}} &= "
            rf"{_format_linear_predictor(district_beta[c], 'x')}"
            for c in range(len(model.components))
        ),
        name="hibermimo_fitted",
    )
    section.say(
        "The indicators explain those coefficients through $\\gamma$, which the appendix gives for "
        "both components, from {table} on. The HPD interval excludes zero for {marked} of the "
        "indicators' {gammas} gammas. {equation} has the expected coefficients of the first "
        "component (the publication's Eq. 21).",
        table=section.ref("tbl", "gammas_1_1"),
        gammas=len(gammas),
        marked=int(flag_nonzero_intervals(gammas).sum()),
        equation=section.ref("eq", "macro_fitted"),
    )
    mean = fit.result.draws.sample.gamma[:, 0].mean(axis=0)
    section.add_equation(
        *(
            rf"\mu_{{{k}j1}} &= "
            rf"{_format_linear_predictor(mean[k], 'W')}"
            for k in dict.fromkeys([0, min(1, len(mean) - 1), len(mean) - 1])
        ),
        name="macro_fitted",
    )
    subset_note = (
        f" in the first four of {len(model.groups)} districts"
        if len(model.groups) > len(districts)
        else ""
    )
    for c, component in enumerate(model.components, 1):
        caption = (
            f"Hibermimo's coefficients of component {component}{subset_note}: "
            "posterior means and sds "
            f"(the publication's Table 3, where a star means the opposite). {STAR_NOTE}"
        )
        rows = betas[betas["component"] == component]
        _write_term_table(section, f"district_betas_{c}", rows, "group", districts, caption)
    _write_gamma_tables(section, fit)


def _write_gamma_tables(appendix: ReportPart, fit: Fit) -> None:
    """Write the gammas in several tables, since nine columns are too wide for a page."""
    model = fit.model
    names = {term: f"γ{q}" for q, term in enumerate(model.group_terms)}
    gammas = fit.estimates[fit.estimates["parameter"] == "gamma"]
    gammas = gammas.assign(group_term=gammas["group_term"].map(names))
    appendix.heading("Hibermimo's gammas")
    for c, component in enumerate(model.components, 1):
        for part, start in enumerate(range(0, len(names), _GAMMAS_PER_TABLE), 1):
            columns = list(names.values())[start : start + _GAMMAS_PER_TABLE]
            caption = (
                f"Hibermimo's {columns[0]} to {columns[-1]} of component {component}: posterior "
                "means and sds (the publication's Table 4). γ0 is the intercept, γ1 belongs to "
                f"the first indicator, and so on. {STAR_NOTE}"
            )
            rows = gammas[(gammas["component"] == component) & gammas["group_term"].isin(columns)]
            _write_term_table(appendix, f"gammas_{c}_{part}", rows, "group_term", columns, caption)


def _write_term_table(
    part: ReportPart,
    name: str,
    rows: pd.DataFrame,
    column_key: str,
    columns: Sequence[str],
    caption: str,
) -> None:
    """Write means and sds, with a row for each term and a column for each value of `column_key`."""
    cells = [
        f"{format_number(mean, '.2f')}{'*' if is_starred else ''} ({sd:.2f})"
        for mean, sd, is_starred in zip(
            rows["estimate"], rows["sd"], flag_nonzero_intervals(rows), strict=True
        )
    ]
    wide = rows.assign(cell=cells).pivot(index="term", columns=column_key, values="cell")
    wide = wide.loc[rows["term"].unique(), list(columns)]
    wide.insert(0, "Term", wide.index, allow_duplicates=True)
    wide.insert(0, "k", range(len(wide)), allow_duplicates=True)
    exported = rows[["component", "term", column_key, "estimate", "sd", "lower", "upper"]]
    part.table(name, wide, caption, csv=exported)


def format_first_weight(fit: Fit) -> str:
    """Return the first component's weight and its interval, as text."""
    row = fit.estimates[fit.estimates["parameter"] == "weight"].iloc[0]
    return f"{row['estimate']:.3f} ({format_interval(row['lower'], row['upper'], '.3f')})"


def _format_mixture_equation(fit: Fit, unit: str) -> str:
    """Return the TeX of the fitted mixture density, with the posterior mean weights."""
    weights = fit.result.draws.sample.weight.mean(axis=0)
    parts = (
        rf"{weight:.3f}\, p(y_{{{unit}}} \mid \theta_{{{unit}{c}}})"
        for c, weight in enumerate(weights, 1)
    )
    return rf"\hat p(y_{{{unit}}}) &= {' + '.join(parts)}"


def _format_linear_predictor(coefficients: Sequence[float], letter: str) -> str:
    """Return LaTeX for the intercept, the first three terms and the last."""
    terms = [rf"{value:+.3f}\, {letter}_{{{k}}}" for k, value in enumerate(coefficients)][1:]
    if len(terms) > 4:
        terms[3:-1] = [r"+ \cdots"]
    return " ".join([f"{coefficients[0]:.3f}", *terms])
