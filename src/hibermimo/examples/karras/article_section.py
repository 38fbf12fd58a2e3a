"""The article's section on Karras et al.: their results beside ours, and their method."""

import time

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hibermimo.examples import verdicts
from hibermimo.examples.karras import published
from hibermimo.examples.karras.batches import SAMPLES, build_published_model
from hibermimo.examples.karras.claims import SYMBOLS, TOLERANCES
from hibermimo.examples.karras.summaries import DESIGNS, compute_implied_sds
from hibermimo.examples.karras.tables import VISIT_COUNT, build_karras_tables
from hibermimo.fitting.point import monte_carlo_em
from hibermimo.report.section import ReportSection
from hibermimo.report.tables import indent_cell, mark_heading_cell
from hibermimo.report.text import Markup, fill_template, format_count, format_number, join_items

_VERDICT_LABELS = {
    verdicts.REPRODUCED: "Yes",
    verdicts.NOT_REPRODUCED: "No",
    verdicts.NEEDS_REAL_DATA: "Open",
}
_MAX_SD_RATIO = 2  # up to which two standard deviations count as similar


def write_comparison(
    section: ReportSection, spread: pd.DataFrame, claims: pd.DataFrame, replicate_count: int
) -> None:
    """Write the published means and claims beside ours."""
    em = spread[spread["estimator"] == "mcem"]
    mean, sd = (em.pivot(index="design", columns="parameter", values=v) for v in ("mean", "sd"))
    section.heading("The publication’s results and ours", level=1, name="reproduction")
    section.add_finding(
        "We repeat the simulation study of @karras2022, who fit a mixture of two logistic mixed "
        "models by Monte Carlo EM, with {count} simulated experiments under each of three readings "
        "of its design.",
        count=replicate_count,
    )
    _write_design(section, replicate_count)
    bias = (mean.loc["separate", list(SYMBOLS)] / np.array(published.TRUTH) - 1).abs().max()
    accuracy = fill_template(
        "With a covariate for each component, the means of all five estimates were within "
        "{bias:.0%} of the truth. That of the first weight was {ours:.2f}, for a true {truth:.1f} "
        "and a published {theirs:.2f}.",
        bias=np.ceil(100 * bias) / 100,
        ours=mean["pi_1"]["separate"],
        truth=published.TRUTH[-1],
        theirs=published.RUNNING_MEANS[1000][-1],
    )
    spread_sentences = _describe_spread(sd)
    section.findings += [accuracy, *spread_sentences[1:]]
    section.add_paragraph(
        [
            fill_template("{t} has the estimates.", t=section.ref("tbl", "means")),
            accuracy,
            *spread_sentences,
        ]
    )
    _write_means_table(section, mean, sd)
    section.say(
        "{table} judges what the authors claimed, under each reading. They also report a run time "
        "of about a minute, which depends on the machine and which we do not judge.",
        table=section.ref("tbl", "claims"),
    )
    _write_claims_table(section, claims)


def _write_design(section: ReportSection, replicate_count: int) -> None:
    """Add the published simulation design and its equation."""
    section.say(
        "In the design of @karras2022, subject $i$ is in component $c = 1$ with probability "
        "$\\pi_1$, and otherwise in $c = 2$. At visit $t$,"
    )
    section.add_equation(
        r"\operatorname{logit} P(y_{it} = 1) = \beta_c\, x_{cit} + u_i, \qquad "
        r"u_i \sim \operatorname{Normal}(0, \sigma_c^2)."
    )
    section.say(
        "They simulate {subjects} subjects, and run {iterations} iterations from a fixed start. "
        "They do not give the number of visits, the covariates’ distribution or the Monte Carlo "
        "sample. We take {visits} visits, standard normal covariates, and a sample that grows from "
        "{first} to {last}. Their description can be read in three ways, and we ran {count} "
        "experiments of each:",
        subjects=published.SUBJECT_COUNT,
        iterations=published.ITERATION_COUNT,
        visits=VISIT_COUNT,
        first=SAMPLES[0],
        last=SAMPLES[1],
        count=replicate_count,
    )
    readings = (
        "**{title}.** Each component has its own covariate, as their Eq. 2 is written, and each "
        "experiment has fresh data.",
        "**{title}.** Both components see the same covariate, and each experiment has fresh data. "
        "The true slopes are equal, so only $\\sigma$ tells the components apart.",
        "**{title}.** Every experiment fits the table of @sec-data, which has two covariates, and "
        "only the algorithm’s seed changes.",
    )
    section.add_bullet_list(
        fill_template(t, title=n) for t, n in zip(readings, DESIGNS.values(), strict=True)
    )


def _describe_spread(sd: pd.DataFrame) -> list[Markup]:
    """Return sentences that compare our spread between experiments with what Table 2 implies."""
    ratios = sd[list(SYMBOLS)] / compute_implied_sds()
    distance = ratios.map(np.log).abs()
    lines = [
        Markup(
            "The published means of successive hundreds of experiments imply a standard deviation "
            "between experiments, which the publication does not print."
        ),
        fill_template(
            "Fresh data with two covariates made the estimates vary {low:.1f} to {high:.1f} times "
            "as much as the published means imply, and reseeding one data set "
            "{reseeded_low:.1f} to "
            "{reseeded_high:.1f} times.",
            low=ratios.loc["separate"].to_numpy().min(),
            high=ratios.loc["separate"].to_numpy().max(),
            reseeded_low=ratios.loc["reseeded"].to_numpy().min(),
            reseeded_high=ratios.loc["reseeded"].to_numpy().max(),
        ),
    ]
    if distance.mean(axis="columns").idxmin() == "reseeded":
        mismatched_symbols = [
            symbol
            for name, symbol in SYMBOLS.items()
            if distance[name]["reseeded"] > np.log(_MAX_SD_RATIO)
        ]
        lines.append(
            fill_template(
                "We infer that the publication probably reused one data set, which could explain "
                "its weight"
                + (
                    ", though that reading fits the spread of {poor} less well"
                    if mismatched_symbols
                    else ""
                )
                + ".",
                poor=join_items(mismatched_symbols),
            )
        )
    return lines


def _write_means_table(section: ReportSection, mean: pd.DataFrame, sd: pd.DataFrame) -> None:
    """Add the table of published and reproduced means and sds of the estimates."""

    def format_rows(theirs: ArrayLike, ours: pd.DataFrame, spec: str) -> list[list[str]]:
        values_by_title = {"Published": theirs} | {
            title: ours.loc[[design], list(SYMBOLS)].to_numpy() for design, title in DESIGNS.items()
        }
        return [
            [indent_cell(title), *(format_number(value, spec) for value in np.ravel(values))]
            for title, values in values_by_title.items()
        ]

    blank = [""] * len(SYMBOLS)
    lines = [
        ["Truth", *(format_number(value, ".2f") for value in published.TRUTH)],
        [mark_heading_cell("Mean of the experiments"), *blank],
        *format_rows(published.RUNNING_MEANS[1000], mean, ".2f"),
        [mark_heading_cell("Standard deviation between them"), *blank],
        *format_rows(compute_implied_sds(), sd, ".3f"),
    ]
    section.table(
        "means",
        pd.DataFrame(lines, columns=["", *SYMBOLS.values()]),
        "The truth, the publication’s Table 2, and our three readings. The published standard "
        "deviations are those that we infer from its running means.",
        csv="tables/spread.csv",
    )


def _write_claims_table(section: ReportSection, claims: pd.DataFrame) -> None:
    """Add the table of each published claim's verdict under each reading of the design."""
    cells = claims.assign(cell=claims["verdict"].map(_VERDICT_LABELS) + ": " + claims["ours"])
    grid = cells.pivot(index=["claim", "published"], columns="reading", values="cell")
    order = pd.MultiIndex.from_frame(claims[["claim", "published"]].drop_duplicates())
    grid = grid.loc[order, list(DESIGNS.values())].reset_index()
    section.table(
        "claims",
        grid.rename(columns={"claim": "Claim", "published": "Published"}),
        f"Whether each claim holds under each reading. {TOLERANCES} A claim about the estimates "
        "from one data set is open, since ours is not theirs.",
        csv="tables/claims.csv",
    )


def write_method(section: ReportSection) -> None:
    """Write the equations of Monte Carlo EM."""
    section.heading("Monte Carlo EM", name="mcem")
    section.say(
        "Each iteration draws $m$ samples of every subject’s component $c_{ik}$ and intercept "
        "$u_{ik}$, given the data and the current parameters, and maximises"
    )
    section.add_equation(
        r"Q = \frac{1}{m} \sum_{k, i} \left( \log \pi_c + \log \operatorname{Normal}(u_{ik} "
        r"\mid 0, \sigma_c^2) + "
        r"\sum_t \log P(y_{it} \mid \beta_c x_{cit} + u_{ik}) \right), \quad c = c_{ik}.",
        name="q",
    )
    section.say(
        "The new $\\pi_c$ is the share of the samples in component $c$, $\\sigma_c^2$ is the mean "
        "of their $u_{ik}^2$, and Newton’s method gives $\\beta_c$. The sampler draws the "
        "component given the intercept, and then proposes an intercept $u^*$ from its prior, which "
        "it accepts with probability"
    )
    section.add_equation(
        r"\min\left(1, \prod_t e^{y_{it} (u^* - u)} \, \frac{1 + e^{\beta_c x_{cit} + u}}"
        r"{1 + e^{\beta_c x_{cit} + u^*}}\right)."
    )
    section.say(
        "As we read it, the publication’s Algorithm 1 runs a chain for each component’s intercept "
        "before it draws any membership, which would not sample their joint distribution. We "
        "alternate between the two. Every experiment begins at the published start, and the exact "
        "likelihood serves only to judge where it ends. One experiment takes {time} of one "
        "processor’s time.",
        time=_measure_run_time(),
    )


def _measure_run_time() -> str:
    """Return one experiment's CPU time as text, in whole seconds so that reruns agree."""
    model, design = build_published_model(build_karras_tables()["visits.csv"], common=False)
    monte_carlo_em(model, design, 1)  # which loads the kernels
    start_time = time.process_time()
    monte_carlo_em(model, design, 1)
    seconds = time.process_time() - start_time
    return "less than a second" if seconds < 1 else f"about {format_count(seconds, 'second')}"
