"""Whether the model reproduces the data, and whether the priors matter."""

import pandas as pd

from hibermimo.answers.sensitivity import SENSITIVITY_THRESHOLD
from hibermimo.plots import answers
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.supplement.phrases import format_intervals
from hibermimo.report.text import (
    P_VALUE_FORMAT,
    Markup,
    fill_template,
    format_count,
    format_interval,
    format_number,
    join_items,
)

_MAX_SENSITIVE_ROWS = 10
_BASIS_SENTENCES = {
    "observed": "",
    "completed": "Some occasions are missing. The checks therefore impute their outcomes from each "
    "draw, given the observed ones, and compare the completed data with a complete replicate. This "
    "assumes that they are missing at random.",
    "conditional": "The number of rows in a group may depend on its outcomes, as under dropout. "
    "The checks therefore compare residuals given any group effects and classes, whose mean is "
    "zero if rows are missing at random. Their intervals come from the residuals' own variance.",
}
_DESIGN_SENTENCE = (
    "The intervals of the checked statistics and bins come from the variance between sampling "
    "units, and the bins' misfit is a Wald statistic with an adjusted F distribution."
)
_OMITTED_SENTENCE = "The groups' own shares have no valid reference here, and are not checked."


def write_checks(section: ReportSection, fit: FitSummary) -> None:
    """Add the predictive checks and the prior sensitivity. Failures go to `section.problems`."""
    results = fit.results
    if results.checks.empty:
        return
    section.add_paragraph(
        [
            _describe_method(fit),
            _report_statistics(section, fit),
            _report_coverage(section, fit),
            _describe_accuracy(fit),
        ]
    )
    caption = (
        f"Predictive checks of {fit.name}: shares of events in the {_name_data(fit)} data (dots), "
        "and their 95% intervals under the fit (lines)."
    )
    group_count = len(results.group_checks)
    if unchecked_count := group_count - fit.checks.checked_group_count:
        subject = "Some of the" if unchecked_count < group_count else "The"
        caption += f" {subject} groups' shares (right) are not checked, and have no intervals."
    if fit.spec.is_grouped and fit.checks.basis != "conditional":
        caption += " Each replicate draws its groups afresh."
    if group_count > answers.MAX_GROUPS:
        caption += f" {answers.MAX_GROUPS} groups are drawn, evenly spaced by expected share."
    figure = answers.plot_checks(results.calibration, results.group_checks, fit.formatter)
    section.figure("checks", figure, caption)
    section.add_paragraph([_describe_prior_checks(fit), _report_sensitivity(section, fit)])
    _add_checks_table(section, fit)


def _name_data(fit: FitSummary) -> str:
    """Return the adjective for the data whose statistics are in the column `observed`."""
    return "completed" if fit.checks.basis == "completed" else "observed"


def _describe_method(fit: FitSummary) -> Markup:
    """Say how missing rows and a sampling design enter the checks, if they do."""
    checks = fit.checks
    omits_groups = len(fit.results.group_checks) > 1 and not checks.checked_group_count
    sentences = [
        _BASIS_SENTENCES[checks.basis],
        _DESIGN_SENTENCE * checks.is_design_based,
        _OMITTED_SENTENCE * omits_groups,
    ]
    return Markup(" ".join(filter(None, sentences)))


def _add_checks_table(section: ReportSection, fit: FitSummary) -> None:
    """Add the posterior and prior predictive checks to the appendix."""
    by_source = {"fit": fit.results.checks, "prior": fit.results.prior_checks}
    rows = pd.concat(by_source, names=["source"]).reset_index("source")
    table = pd.DataFrame(
        {
            "Statistic": rows["statistic"],
            "Drawn from": rows["source"],
            _name_data(fit).capitalize(): rows["observed"],
            "Expected": rows["expected"],
            "95% interval": format_intervals(rows, ".3f"),
            "p": rows["p_value"],
        }
    )
    caption = (
        f"Predictive checks of {fit.name}. p is the probability under the model of a value above "
        f"the {_name_data(fit)} one; near 0 it shows misfit, and but for the misfit statistics "
        "near 1 too."
    )
    if fit.checks.basis == "completed":
        caption += " A completed value is the mean over the imputations."
    formats = dict.fromkeys(table.columns, ".3f") | {"p": P_VALUE_FORMAT}
    section.appendix.table("checks", table, caption, formats, rows)


def _list_failed_statistics(rows: pd.DataFrame) -> Markup:
    """List each statistic with its observed value and its replicates' interval."""
    return join_items(
        f"the {name} ({format_number(observed)}, against {format_interval(lower, upper)})"
        for name, observed, lower, upper in rows[["statistic", "observed", "lower", "upper"]].values
    )


def _report_statistics(section: ReportSection, fit: FitSummary) -> Markup:
    """Return the sentence on the checked statistics, and record any failure as a problem."""
    check_count, table = len(fit.results.checks), section.ref("tbl", "checks")
    if len(failed := fit.checks.failed_statistics):
        section.add_problem(
            "It misses {n} of {count}: {names}.",
            names=join_items("the " + failed["statistic"]),
            n=len(failed),
            count=format_count(check_count, "predictive check"),
        )
        return fill_template(
            "Data replicated from the fit rarely show {statistics}; see {table}.",
            statistics=_list_failed_statistics(failed),
            table=table,
        )
    return fill_template(
        "Data replicated from the fit are like the {data} in {count} ({table}).",
        data=_name_data(fit),
        count={1: "the share of events", 2: "both statistics checked"}.get(
            check_count, f"all {check_count} statistics checked"
        ),
        table=table,
    )


def _report_coverage(section: ReportSection, fit: FitSummary) -> Markup:
    """Return the sentence on the bins and groups, and record miscalibration as a problem."""
    checks, bins = fit.checks, format_count(len(fit.results.calibration), "bin")
    parts = [f"{len(checks.failed_bins)} of {bins} of predicted probability"]
    if group_count := checks.checked_group_count:
        parts.append(f"{len(checks.failed_groups):,} of {format_count(group_count, 'group')}")
    if checks.is_miscalibrated:
        section.add_problem("Its calibration is off in {part}.", part=parts[0])
    return fill_template(
        "The {data} share of events lies outside its 95% interval in {parts} ({figure}).",
        data=_name_data(fit),
        parts=join_items(parts),
        figure=section.ref("fig", "checks"),
    )


def _describe_accuracy(fit: FitSummary) -> Markup:
    """State the leave-one-out accuracy, and for a mixture with labels the accuracy given them."""
    overall, qualifier = fit.results.accuracy.iloc[0], ""
    if with_labels := format_number(overall["accuracy_given"], ".1%"):
        qualifier = f" ({with_labels} with the known labels)"
        qualifier = " with the known labels" if fit.label_handling == "given" else qualifier
    return fill_template(
        "With each outcome left out of its own prediction, the accuracy is "
        "{accuracy:.1%}{qualifier}, against {majority:.1%} for always guessing the majority.",
        accuracy=overall["accuracy"],
        qualifier=qualifier,
        majority=overall["majority"],
    )


def _describe_prior_checks(fit: FitSummary) -> Markup:
    """Return the sentence on the prior predictive checks, or nothing if there are none."""
    if fit.results.prior_checks.empty:
        return Markup()
    if len(failed := fit.checks.failed_prior_statistics):
        template = "Data drawn from the priors alone rarely show {statistics}."
        return fill_template(template, statistics=_list_failed_statistics(failed))
    data = "the completed data" if fit.checks.basis == "completed" else "what was observed"
    return Markup(f"The priors alone allow {data}, within their 95% intervals.")


def _report_sensitivity(section: ReportSection, fit: FitSummary) -> Markup:
    """Return the sentence on prior sensitivity. Sensitive parameters add a table and a problem."""
    all_rows = fit.results.sensitivity
    if all_rows.empty:
        return Markup()
    if fit.checks.sensitive_parameters.empty:
        return Markup("Power-scaling [@kallioinen2024] finds no parameter sensitive to the priors.")
    rows = fit.label_parameters(fit.checks.sensitive_parameters)
    rows = rows.sort_values("prior", ascending=False)
    counts = {"count": format_count(len(all_rows), "parameter"), "n": len(rows)}
    section.add_problem("It is sensitive to the priors in {n} of {count}.", **counts)
    headers = {"full_label": "Parameter", "prior": "Change", "diagnosis": "Diagnosis"}
    caption = (
        f"The parameters of {fit.name} whose posterior would "
        f"change by at least {SENSITIVITY_THRESHOLD} of "
        "its standard deviation if their own prior counted twice."
    )
    table = rows[list(headers)].rename(columns=headers)
    section.appendix.table(
        "sensitivity", table, caption, csv=all_rows, max_rows=_MAX_SENSITIVE_ROWS
    )
    return fill_template(
        "Power-scaling [@kallioinen2024] finds {n} of the {count} sensitive to the priors: "
        "{conflicts} where prior and data may conflict, and {weak} where the data say little "
        "({table}).",
        conflicts=fit.checks.conflict_count,
        weak=len(rows) - fit.checks.conflict_count,
        table=section.ref("tbl", "sensitivity"),
        **counts,
    )
