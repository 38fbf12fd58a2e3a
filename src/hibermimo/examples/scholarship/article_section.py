"""The article's section on Suryaningtyas et al. (2021): their results beside ours, and why."""

import pandas as pd

from hibermimo.comparison.table import TIE_THRESHOLD
from hibermimo.examples import verdicts
from hibermimo.examples.scholarship import figures, published
from hibermimo.examples.scholarship.batches import DEFAULT_PRIORS, HELD_OUT_RATIO, STUDY_PRIORS
from hibermimo.examples.scholarship.claim_rules import TOLERANCES
from hibermimo.report.section import ReportSection
from hibermimo.report.tables import mark_heading_cell
from hibermimo.report.text import Markup, fill_template, format_number

_HEADINGS = {
    verdicts.ARITHMETIC: "What follows from the design alone",
    verdicts.SIMULATION: "What simulation can show",
    verdicts.REAL_DATA: "What depends on the applicants’ records",
}
_SHORT_VERDICTS = {
    verdicts.NEEDS_REAL_DATA: "needs the real data",
    verdicts.BY_CONSTRUCTION: "by construction",
}


def write_comparison(
    section: ReportSection, claims: pd.DataFrame, simulated: bool, same_districts: bool
) -> None:
    """Write the table of the publication's claims beside our results."""
    section.heading("The publication’s results and ours", level=1, name="reproduction")
    simulation_note = (
        "The applicants’ records are not public, so ours are simulated. Their figures say nothing "
        "about the scholarship, and can neither confirm nor refute what was found in the records."
    )
    section.add_finding(
        "We rebuild the hierarchical Bernoulli mixture model (Hibermimo) of @suryaningtyas2021, "
        "and compare it with their mixture of regressions on one level (BBMARM)"
        + (", on simulated applicants, since the real records are not public" if simulated else "")
        + "."
    )
    section.add_paragraph(
        [
            fill_template(
                "{table} sets what @suryaningtyas2021 report beside what we find, grouped by the "
                "evidence that each row takes. Only what the authors claimed is judged, and points "
                "that we raise are marked as ours.",
                table=section.ref("tbl", "claims"),
            ),
            Markup(simulation_note if simulated else ""),
            Markup("Our districts are not the publication’s four." if not same_districts else ""),
        ]
    )
    section.say(
        "Three things are our own reading. We treat each applicant’s component as known, because "
        "the publication’s posterior is conditional on it, though its text calls it latent. It "
        "gives no sample size, and its interval for a weight implies about 2,100 applicants. It "
        "gives the forms of its priors and not their constants, so those are ours."
    )
    lines = []
    for basis, heading in _HEADINGS.items():
        rows = claims[claims["basis"] == basis].replace({"verdict": _SHORT_VERDICTS})
        if len(rows):
            lines += [
                [mark_heading_cell(heading), "", "", ""],
                *rows[verdicts.COLUMNS[:4]].to_numpy(),
            ]
    section.table(
        "claims",
        pd.DataFrame(lines, columns=["", "Published", "Ours", "Verdict"]),
        f"The publication beside our fits. {TOLERANCES}",
        csv="tables/claims.csv",
    )


def write_gains(section: ReportSection, gains: pd.DataFrame) -> None:
    """Write how Hibermimo's gain over BBMARM depends on the spread between districts."""
    rows = gains[gains["status"] == "ok"]
    means = rows.pivot_table(index="spread", columns="priors", values="gain").dropna()
    if not len(means) or means.shape[1] < 2:
        section.add_problem("The fits that were to show when Hibermimo wins did not converge.")
        return
    min_spread, max_spread = means.index.min(), means.index.max()
    result = fill_template(
        "Where each coefficient had a standard deviation of {upper:g} between districts, "
        "Hibermimo’s mean log score per 2,100 new applicants was {high} than BBMARM’s under the "
        "publication’s forms of prior, and {high_default} under priors whose scales are learned "
        "from the data. With a standard deviation of {lower:g}, it was {low} under the former and "
        "{low_default} under the latter.",
        upper=max_spread,
        lower=min_spread,
        **{
            f"{end}{suffix}": _format_gain(means[priors][spread])
            for end, spread in (("high", max_spread), ("low", min_spread))
            for suffix, priors in (("", STUDY_PRIORS), ("_default", DEFAULT_PRIORS))
        },
    )
    section.add_finding(result)
    section.heading("When Hibermimo wins", name="wins")
    section.add_paragraph(
        [
            fill_template(
                "Hibermimo can gain on BBMARM only where the districts’ coefficients differ. We "
                "therefore simulated four districts about the means of the publication’s Table 3, "
                "with a set spread, fitted both models to 2,100 applicants, and scored them on "
                "{times} times as many new ones, with their components given ({figure}).",
                times=HELD_OUT_RATIO,
                figure=section.ref("fig", "gain"),
            ),
            result,
            fill_template(
                "The published gap in WAIC, {waic_difference:,.1f}, is {half:,.0f} on this scale.",
                waic_difference=(
                    waic_difference := published.WAIC["bbmarm"] - published.WAIC["hibermimo"]
                ),
                half=waic_difference / 2,
            ),
        ]
    )
    caption = (
        "Hibermimo’s log score less BBMARM’s on new applicants, for 2,100 of them. Each point is "
        f"one simulated data set, give or take {TIE_THRESHOLD} standard errors, and the lines join "
        "their means. Above zero, Hibermimo predicts better."
    )
    if len(rows) < len(gains):
        caption += " Fits that did not converge are left out."
    section.figure("gain", figures.plot_gains(rows), caption)


def _format_gain(gain: float) -> str:
    """Return `12 higher` for a positive `gain`, and otherwise `12 lower`."""
    return f"{format_number(abs(gain), ',.0f')} {'higher' if gain > 0 else 'lower'}"


def write_posterior(section: ReportSection) -> None:
    """Write the joint posterior and the equations of Hamiltonian Monte Carlo."""
    section.heading("The posterior and its sampler", name="posterior")
    section.say(
        "Applicant $i$ of district $j$ belongs to component $z_{{ij}}$. Each component $c$ has a "
        "coefficient $\\beta_{{kjc}}$ for every term $k$ in every district, drawn with precision "
        "$\\tau_{{kc}}$ about a regression on the district’s indicators $W$ ({graph}). With "
        "$\\operatorname{{logit}} \\theta_{{ijc}} = \\sum_k \\beta_{{kjc}} x_{{kij}}$ and "
        "$c = z_{{ij}}$, the joint posterior is",
        graph=section.ref("fig", "graph"),
    )
    section.add_equation(
        r"p(\pi, \beta, \gamma, \tau \mid y, z) &\propto \prod_{j, i} \pi_c \, "
        r"\theta_{ijc}^{y_{ij}} (1 - \theta_{ijc})^{1 - y_{ij}}",
        r"&\quad \times \prod_{k, j, c} \operatorname{Normal}\left(\beta_{kjc} \mid \gamma_{0kc} + "
        r"\sum_q \gamma_{qkc} W_{qj}, \tau_{kc}^{-1}\right) p(\gamma) \, p(\tau) \, p(\pi).",
        name="posterior",
    )
    section.say(
        "The publication has a district’s effects independent where the predictors are zero. Ours "
        "are independent at the predictors’ means, so that no reference level is special. "
        "Hamiltonian Monte Carlo [@duane1987] samples all the parameters $\\phi$ together. It "
        "draws a normal momentum $\\rho$ with covariance $M$, and takes $L$ leapfrog steps of size "
        "$\\epsilon$:"
    )
    section.add_equation(
        r"\rho \leftarrow \rho + \tfrac{\epsilon}{2} \nabla \log p(\phi \mid y, z), \quad "
        r"\phi \leftarrow \phi + \epsilon M^{-1} \rho, \quad "
        r"\rho \leftarrow \rho + \tfrac{\epsilon}{2} \nabla \log p(\phi \mid y, z)."
    )
    section.say(
        "It accepts the end with probability $\\min(1, e^{-\\Delta H})$, where "
        "$H = -\\log p(\\phi \\mid y, z) + \\rho^\\top M^{-1} \\rho / 2$. The No-U-Turn sampler "
        "chooses $L$ afresh at each draw."
    )
