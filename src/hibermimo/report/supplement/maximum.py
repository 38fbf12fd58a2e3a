"""How a likelihood fit reached its maximum."""

import pandas as pd

from hibermimo.plots.basic import plot_curves
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.text import Markup, fill_template, format_count

_MAX_PATHS = 8


def write_search(section: ReportSection, fit: FitSummary, engine_name: str) -> None:
    """Add a paragraph on the maximum, and on how many starts reached it."""
    section.add_paragraph(_describe_maximum(fit, engine_name))


def write_em_run(section: ReportSection, fit: FitSummary, engine_name: str) -> None:
    """Add the same with Monte Carlo EM's iterations and error, and a figure of its path."""
    path = fit.results.path
    assert path is not None
    section.add_paragraph(
        [*_describe_maximum(fit, engine_name), _describe_path(section, fit, path)]
    )
    _add_path_figure(section, fit, path)


def _describe_maximum(fit: FitSummary, engine_name: str) -> list[Markup]:
    """Describe the log-likelihood that the search reached, or its failure."""
    record = fit.record
    if record.status == "failed":
        template = "{engine} found no maximum that can be reported."
    elif "weights" in fit.model.encoder.survey:
        template = "{engine} reached a maximum of the pseudo-likelihood with {parameters}{labels}."
    else:
        template = "{engine} reached a log-likelihood of {value:,.3f} with {parameters}{labels}."
    lines = [
        fill_template(
            template,
            engine=engine_name,
            value=record.log_likelihood,
            parameters=format_count(fit.model.layout.free_parameter_count, "free parameter"),
            labels=", for the outcomes and the known labels together"
            if fit.spec.label_column
            else "",
        )
    ]
    if record.starts and record.starts > 1:
        template = "Of {starts} starts, {n} found the best value."
        lines.append(fill_template(template, n=record.starts_agreeing, starts=record.starts))
    return lines


def _describe_path(section: ReportSection, fit: FitSummary, path: pd.DataFrame) -> Markup:
    """State the number of iterations, the last sample size and the Monte Carlo error."""
    template = (
        "It took {iterations}, the last with a Monte Carlo sample of {samples:,.0f} ({figure})."
    )
    if fit.max_relative_mc_error >= 0 and fit.status != "failed":
        template += " The Monte Carlo error is at most {share:.1%} of a standard error."
    return fill_template(
        template,
        iterations=format_count(path["iteration"].max(), "iteration"),
        samples=path["samples"].iloc[-1],
        figure=section.ref("fig", "paths"),
        share=fit.max_relative_mc_error,
    )


def _add_path_figure(section: ReportSection, fit: FitSummary, path: pd.DataFrame) -> None:
    """Draw the parameters and the log-likelihood by iteration. `path` is path.csv."""
    path = fit.label_parameters(path).rename(columns={"iteration": "x", "estimate": "y"})
    path["series"] = path["component"].map(fit.formatter.format_component)
    # Weights and sigmas converge most slowly, so they are drawn before the coefficients.
    labels = path.sort_values("parameter", key=lambda kind: kind == "beta", kind="stable")["label"]
    drawn_labels = labels.unique()[:_MAX_PATHS]
    parameters = path[path["label"].isin(drawn_labels)].assign(panel=path["label"])
    iterations = path.drop_duplicates("x").dropna(subset="log_likelihood")
    log_likelihood = iterations.assign(
        y=iterations["log_likelihood"],
        panel="Log-likelihood",
        series="all" if fit.is_mixture else path["series"].iloc[0],
    )
    rows = pd.concat([parameters, log_likelihood])[["x", "y", "series", "panel"]]
    caption = f"The path of Monte Carlo EM for {fit.name}, from its start."
    if len(drawn_labels) < labels.nunique():
        caption += f" {fit.get_relative_path('path.csv')} has the other parameters."
    section.figure("paths", plot_curves(rows, "Iteration", "", row_height=1.25), caption)
