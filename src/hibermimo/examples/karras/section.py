"""The simulation study of Karras et al. in the paper, with the details for its supplement."""

import pandas as pd

from hibermimo.examples.karras import article_section as opening
from hibermimo.examples.karras import figures, published
from hibermimo.examples.karras.batches import RANDOM_STARTS
from hibermimo.examples.karras.claims import SYMBOLS
from hibermimo.examples.karras.summaries import DESIGNS, NEAR_MAXIMUM
from hibermimo.examples.verdicts import COLUMNS
from hibermimo.report.section import ReportPart, ReportSection
from hibermimo.report.text import fill_template, format_interval
from hibermimo.results_layout import ResultsLayout
from hibermimo.spreadsheets import read_csv
from hibermimo.study.models import MAX_SIGMA

_TITLES = {"published": "Published", **DESIGNS}


def write_comparison(section: ReportSection, results: ResultsLayout) -> None:
    """Write the article's section: the claims, the method and the larger sigma."""
    spread = _read_table(results, "spread", "design", "estimator", "parameter")
    replicate_count = int(_read_table(results, "maxima")["replicates"].iloc[0])
    opening.write_comparison(
        section, spread, _read_table(results, "claims", *COLUMNS), replicate_count
    )
    opening.write_method(section)
    _write_sigma_identification(section, results)
    section.appendix.heading("The experiments in detail", 1)


def write_first_experiment(section: ReportPart, results: ResultsLayout) -> None:
    """Write the first experiment of each design (the publication's Table 1 and Figures 2 to 4)."""
    rows = _read_table(results, "first_experiment", "parameter")
    section.heading("One experiment")
    section.say(
        "{table} gives the first experiment of each design, and {figure} its path. Beside each "
        "estimate stands the maximum of the same data's likelihood, which is computed by "
        "quadrature and climbed from the end of EM, the truth and {starts} random points.",
        table=section.ref("tbl", "experiment"),
        figure=section.ref("fig", "em_convergence"),
        starts=RANDOM_STARTS,
    )
    table = rows[["parameter", "true", "start", "published"]].rename(columns=str.capitalize)
    table["Parameter"] = table["Parameter"].map(SYMBOLS)
    for name, title in DESIGNS.items():
        pairs = zip(rows[f"{name}_mcem"], rows[f"{name}_maximum"], strict=True)
        table[title] = [f"{em:.2f} ({best:.2f})" for em, best in pairs]
    section.table(
        "experiment",
        table,
        f"The estimates after {published.ITERATION_COUNT} iterations, with the exact maximum in "
        "brackets (the publication's Table 1).",
        {"True": ".1f", "Start": ".1f"},
        csv="tables/first_experiment.csv",
    )
    section.figure(
        "em_convergence",
        figures.plot_em_paths(_read_table(results, "replicate_paths", "design")),
        "The paths of Monte Carlo EM from the published start (the publication's Figures 2 to 4).",
    )


def write_running_means(section: ReportPart, results: ResultsLayout) -> None:
    """Write the running means (the publication's Table 2)."""
    means = _read_table(results, "running_means", "design")
    section.heading("Running means")
    section.say("{table} shows how the means settle.", table=section.ref("tbl", "every_mean"))
    names = {"design": "Design", "experiments": "Experiments", **SYMBOLS}
    section.table(
        "every_mean",
        means.assign(design=means["design"].map(_TITLES)).rename(columns=names),
        "The means of the first so many experiments (the publication's Table 2).",
        dict.fromkeys(SYMBOLS.values(), ".3f"),
        "tables/running_means.csv",
    )


def write_squared_errors(section: ReportPart, results: ResultsLayout) -> None:
    """Write the mean squared errors (the publication's Figure 5)."""
    mse = _read_table(results, "mse", "design", "against")
    section.heading("Mean squared error")
    section.say(
        "The publication's Eq. 28 measures each estimate against its own data's maximum, so it is "
        "the algorithm's error and not the estimator's. {figure} and {table} give it, and the "
        "error against the truth. A maximum on the boundary (a $\\sigma$ at 0 or at the search's "
        "limit of {limit}, separation, or an empty component) is no value to measure against, so "
        "those experiments are left out of the first and counted in {maxima}.",
        figure=section.ref("fig", "running_mse"),
        table=section.ref("tbl", "final_mse"),
        maxima=section.ref("tbl", "sigma_2"),
        limit=MAX_SIGMA,
    )
    section.figure(
        "running_mse",
        figures.plot_squared_errors(mse),
        "Mean squared error over the first so many experiments (the publication's Figure 5).",
    )
    last = mse.drop_duplicates(["design", "against"], keep="last").drop(columns="experiments")
    names = {"design": "Design", "against": "Against", "used": "Experiments", **SYMBOLS}
    section.table(
        "final_mse",
        last.assign(design=last["design"].map(DESIGNS)).rename(columns=names),
        "Mean squared error over all the experiments.",
        csv="tables/mse.csv",
    )


def _write_sigma_identification(section: ReportSection, results: ResultsLayout) -> None:
    """Write how weakly the design identifies the second component's sigma."""
    maxima = _read_table(results, "maxima", "design").set_index("design")
    spread = _read_table(results, "spread", "design", "estimator", "parameter")
    sigma = spread[spread["parameter"] == "sigma_2"].set_index(["design", "estimator"])
    ranges = {
        key: format_interval(row["lower"], row["upper"], ".1f") for key, row in sigma.iterrows()
    }
    boundary = maxima["on_boundary"] / maxima["replicates"]
    result = fill_template(
        "For a true $\\sigma_2$ of {truth:g}, the central 95% of the exact maxima run from "
        "{separate} with two covariates, and from {common} with one. Of the maxima, "
        "{separate_share:.0%} and {common_share:.0%} are on the boundary, such as a $\\sigma$ at 0 "
        "or at the search's limit of {limit}.",
        limit=MAX_SIGMA,
        truth=published.TRUTH[3],
        **{name: ranges[name, "maximum"] for name in ("separate", "common")},
        **{f"{name}_share": boundary[name] for name in ("separate", "common")},
    )
    explanation = fill_template(
        "With so large a $\\sigma_2$, most subjects of the second component answer alike at "
        "every visit, and such a subject fits any large $\\sigma_2$ about equally well. The design "
        "therefore identifies it weakly ({table}).",
        table=section.ref("tbl", "sigma_2"),
    )
    caution = fill_template(
        "EM moves slowly where the likelihood is flat, so after a fixed number of iterations its "
        "estimate owes something to its start."
    )
    section.heading("How well the larger σ is identified")
    section.add_paragraph([explanation, result, caution])
    section.add_finding("The design identifies the larger standard deviation only weakly.")
    table = {
        "Design": list(DESIGNS.values()),
        "σ2 by EM": [ranges[name, "mcem"] for name in DESIGNS],
        "σ2 at the maximum": [ranges[name, "maximum"] for name in DESIGNS],
        "On the boundary": maxima["on_boundary"].to_numpy(),
        "EM's shortfall": maxima["median_shortfall"].to_numpy(),
        "EM converged": maxima["near_maximum"].to_numpy(),
    }
    section.table(
        "sigma_2",
        pd.DataFrame(table),
        "The central 95% of the estimates of σ2, the number of experiments whose maximum is on "
        "the boundary, the median log-likelihood by which EM falls short of the maximum, and the "
        f"share of experiments in which that is at most {NEAR_MAXIMUM}.",
        {"EM converged": ".0%"},
    )
    if unconverged_count := int(maxima["not_converged"].sum()):
        section.add_problem(
            "The search for the exact maximum did not converge in {count} of the experiments.",
            count=unconverged_count,
        )


def _read_table(results: ResultsLayout, name: str, *text_columns: str) -> pd.DataFrame:
    return read_csv(results.tables / f"{name}.csv", text_columns or ["design"])
