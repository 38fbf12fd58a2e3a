"""The publication's Figures 3 and 4, its CODA results, and its two samplers."""

import numpy as np
import pandas as pd

from hibermimo.api.facade import Fit
from hibermimo.examples.scholarship.evidence import (
    ALL,
    extract_figure_4_draws,
    list_displayed_districts,
)
from hibermimo.examples.scholarship.roles import TITLES
from hibermimo.plots.chains import plot_chains, plot_pairs
from hibermimo.report.section import ReportPart

_KINDS = {"group_beta": "β of a district", "beta": "β", "gamma": "γ", "sigma": "σ", "weight": "π"}


def write_convergence(section: ReportPart, fit: Fit, coda: pd.DataFrame) -> None:
    """Write the chain plots (the publication's Figures 3 and 4) and the CODA summary."""
    district = list_displayed_districts(fit.model)[0]
    draws = extract_figure_4_draws(fit)
    coda = coda[coda["kind"] != ALL]
    section.heading("Convergence")
    section.say(
        "{chains} and {pairs} follow the three parameters that the publication picks: the "
        "coefficient of {term} in {district} and the first component, its gamma for the first "
        "indicator, and its log precision. {table} has the CODA tests of all parameters. Tests at "
        "the 5% level fail now and then by chance. Raftery and Lewis's method needs 3,746 "
        "draws a chain at its usual accuracy of 0.005, so $r$ is the finest accuracy that "
        "these chains support.",
        chains=section.ref("fig", "prototype_chains"),
        pairs=section.ref("fig", "prototype_pairs"),
        table=section.ref("tbl", "coda_summary"),
        term=fit.model.terms[:2][-1],
        district=district,
    )
    weight = fit.result.draws.sample.weight[:, 0].reshape(*draws.shape[:2], 1)
    section.figure(
        "prototype_chains",
        plot_chains(
            np.dstack([weight, draws]), ["π1", "β111", "γ111", "log τ11"], tail_fraction=0.1
        ),
        "Hibermimo's draws in series, their autocorrelation, each chain's density, and the "
        "density of all draws against that of the last tenth (the publication's Figure 3).",
    )
    section.figure(
        "prototype_pairs",
        plot_pairs(draws, ["β111", "γ111", "log τ11"]),
        "The joint posterior of one term's parameters (the publication's Figure 4).",
    )
    table = {
        "Model": coda["model"].map(TITLES),
        "Kind": coda["kind"].replace(_KINDS),
        "Count": coda["parameters"],
        "Gelman–Rubin": coda["gelman_rubin"],
        "Geweke": coda["geweke_passed"],
        "Stationary": coda["heidel_passed"],
        "Dependence": coda["raftery_dependence"],
        "r": coda["raftery_r"],
        "ESS": coda["effective_size"],
    }
    section.table(
        "coda_summary",
        pd.DataFrame(table),
        "The CODA results by kind of parameter: the largest Gelman–Rubin factor, the shares "
        "of chains that pass Geweke's and Heidelberger and Welch's tests, the largest "
        "Raftery–Lewis dependence factor, and the smallest effective size.",
        {"Gelman–Rubin": ".3f", "Geweke": ".0%", "Stationary": ".0%", "r": "g", "ESS": ",.0f"},
        csv="tables/coda.csv",
    )


def write_sampler_comparison(section: ReportPart, rows: pd.DataFrame) -> None:
    """Write the table that compares fixed-length HMC with NUTS."""
    section.heading("Fixed-length HMC against NUTS")
    section.say(
        "The publication's Algorithm 1 is HMC with a fixed number of leapfrog steps, though "
        "its results come from NUTS, which chooses that number for each draw. {table} fits "
        "Hibermimo with both. No posterior mean differs between them by more than {shift:.2f} "
        "posterior sds.",
        table=section.ref("tbl", "sampler_costs"),
        shift=rows["largest_shift"].max(),
    )
    names = {
        "method": "Method",
        "status": "Status",
        "draws": "Draws",
        "steps": "Steps a draw",
        "acceptance": "Acceptance",
        "max_rhat": "R-hat",
        "min_ess_bulk": "ESS",
        "ess_per_1000_gradients": "ESS per 1,000 steps",
    }
    section.table(
        "sampler_costs",
        rows[list(names)].rename(columns=names),
        "The largest R-hat and the smallest bulk ESS of each sampler. A leapfrog step costs "
        "one gradient, and warm-up is not counted.",
        {"Steps a draw": ".1f", "R-hat": ".3f", "ESS": ",.0f", "ESS per 1,000 steps": ".1f"},
        csv="tables/samplers.csv",
    )
