"""What bears on the conclusions: every failed fit and check, the main caveat first."""

from hibermimo.answers.checks import CHECKS
from hibermimo.comparison.enumeration import MAX_COMPONENTS_NOTE
from hibermimo.comparison.table import UNDECIDED
from hibermimo.fitting.warnings import format_warning
from hibermimo.report.article.phrases import describe_models, format_supplement_reference
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.text import (
    Markup,
    fill_template,
    format_count,
    format_sentence_start,
    join_items,
)
from hibermimo.study.latent_classes import ITEM

_STATUS_TEMPLATES = {
    "failed": "{Models} could not be fitted reliably, and we neither rank "
    "nor interpret {pronoun} ({references}).",
    "unidentified": "The data cannot tell the {classes} of {models} apart, so we do not "
    "interpret them ({references}).",
}


def list_limitations(summary: StudySummary) -> list[Markup]:
    """Return the limitations' sentences, most important first. There is always at least one."""
    fit = summary.focal_fit
    lines = _describe_focal_problems(summary, fit) if fit else []
    lines += [*_describe_statuses(summary), *_describe_ranking_problems(summary)]
    lines.append(_describe_dropped_rows(summary))
    lines.append(
        Markup(
            "The data are simulated, so every estimate describes the simulation alone."
            if summary.study.data.simulated
            else "The effects are associations, and causal only if the study’s design makes "
            "them so."
        )
    )
    lines.append(_describe_other_models_checks(summary))
    lines.append(Markup("No interval is adjusted for the number of comparisons."))
    return list(filter(None, lines))


def _describe_dropped_rows(summary: StudySummary) -> Markup:
    """State when the dropped rows bias the focal fit, which depends on what they lack."""
    sample, fit, formatter = summary.sample, summary.focal_fit, summary.formatter
    if not sample.totals.rows_dropped:
        return Markup()
    columns, outcome = set(sample.dataset.summary.missing), summary.study.data.outcome
    template = "We dropped {share:.1%} of the {rows} for missing values"
    unexplained = "if their outcomes differ in ways that the predictors do not explain."
    values: dict[str, object] = {"rows": formatter.get_plural_noun("row")}
    if fit and fit.uses_observed_outcomes and outcome in columns:
        template += (
            ". Missing outcomes bias {model} if they differ in ways that neither the predictors "
            "nor the same {person}’s observed outcomes explain."
        )
        if columns - {outcome}:
            template += f" The {{rows}} that lack another value bias it {unexplained}"
        values["model"] = describe_models(formatter, fit.name)
        values["person"] = formatter.get_factor_noun(str(fit.averaging.person))
    else:
        template += f", which biases the results {unexplained}"
        if fit and not fit.averaging.added_rows:
            template += " Averages describe only the {rows} that remain."
    return fill_template(template, share=sample.dropped_share, **values)


def _describe_item_dependence(fit: FitSummary) -> Markup:
    """Name the most dependent pair of items, if its residual exceeds the Bonferroni bound."""
    pairs, formatter = fit.checks.dependent_pairs, fit.formatter
    if pairs.empty:
        return Markup()
    largest = pairs.iloc[0]
    return fill_template(
        "The items are clearly dependent beyond what {model} explains, in {count} and most in "
        "{items} (bivariate residual {residual:,.1f})"
        + (", so its {classes} may be distorted or too few." if fit.is_mixture else "."),
        model=describe_models(formatter, fit.name),
        count=format_count(len(pairs), "pair"),
        items=join_items(formatter.format_level(ITEM, largest[key]) for key in ("item", "other")),
        residual=largest["residual"],
        classes=formatter.get_plural_noun("component"),
    )


def _describe_statuses(summary: StudySummary) -> list[Markup]:
    """Name the failed fits, and then the unidentified ones."""
    lines = []
    for status, template in _STATUS_TEMPLATES.items():
        if names := [name for name, fit in summary.fits.items() if fit.status == status]:
            models = describe_models(summary.formatter, *names)
            lines.append(
                fill_template(
                    template,
                    Models=format_sentence_start(models),
                    models=models,
                    pronoun="them" if names[1:] else "it",
                    classes=summary.formatter.get_plural_noun("component"),
                    references=join_items(
                        format_supplement_reference("sec", f"{name}-model") for name in names
                    ),
                )
            )
    return lines


def _explain_failed_checks(fit: FitSummary) -> list[str]:
    """Return what each failed predictive check means, in the study's nouns and without repeats."""
    meanings = (CHECKS[name].meaning for name in fit.checks.failed_names)
    groups = fit.formatter.get_plural_noun("group")
    return list(dict.fromkeys(text.replace("{groups}", groups) for text in meanings))


def _describe_focal_problems(summary: StudySummary, fit: FitSummary) -> list[Markup]:
    """Describe `fit`'s failed checks, undetermined predictors, warnings and prior sensitivity."""
    formatter, model = fit.formatter, describe_models(summary.formatter, fit.name)
    reference, lines = format_supplement_reference("sec", f"{fit.name}-model"), []
    if meanings := _explain_failed_checks(fit):
        template = "Data simulated from {model} did not reproduce {meanings} ({reference})."
        lines.append(
            fill_template(template, model=model, meanings=join_items(meanings), reference=reference)
        )
    lines.append(_describe_item_dependence(fit))
    if names := fit.prior_determined_predictors:
        source, level = "The data", ""
        if set(names) <= set(fit.model.encoder.group_values):
            source = f"The {formatter.format_count('group', summary.sample.totals.groups)}"
            level = f"{formatter.get_noun('group')}-level "
        lines.append(
            fill_template(
                "{source} cannot separate the effects of {names}, so we do not interpret them.",
                source=source,
                names=join_items(map(formatter.format_column, names))
                if len(names) < 5
                else f"{len(names)} {level}variables",
            )
        )
    if fit.status == "ok" and fit.record.warnings:
        # A warning that names a parameter is left to the supplement, which lists the parameters.
        warnings = "; ".join(
            format_warning(warning, component_plural=formatter.get_plural_noun("component"))
            for warning in fit.record.warnings
            if warning.parameter is None
        )
        template = (
            "In {model}, {warnings} ({reference})."
            if warnings
            else "The fit of {model} has a warning ({reference})."
        )
        lines.append(fill_template(template, model=model, warnings=warnings, reference=reference))
    # A learned scale is part of the prior, and the article reports no estimate of it.
    if (fit.checks.sensitive_parameters["parameter"] != "prior_scale").any():
        lines.append(
            fill_template(
                "Some estimates of {model} are sensitive to the priors ({table}).",
                model=model,
                table=format_supplement_reference("tbl", f"{fit.name}-sensitivity"),
            )
        )
    return lines


def _describe_ranking_problems(summary: StudySummary) -> list[Markup]:
    """Describe high Pareto k values, and a best number of classes that is the largest tried."""
    rows, formatter, lines = summary.ranking, summary.formatter, []
    unreliable = rows[(rows["criterion"] == "loo") & (rows["high_pareto_k"] > 0)]
    if len(unreliable) and len(rows) > 1:
        lines.append(
            fill_template(
                "The leave-one-out score of {models} is unreliable for {count}"
                + (
                    ", so refitting in folds would be needed to rank the models."
                    if (rows["verdict"] == UNDECIDED).any()
                    else ", which tends to flatter a model."
                ),
                models=describe_models(formatter, *unreliable["model"]),
                count=("up to " if len(unreliable) > 1 else "")
                + formatter.format_count(rows["unit"].iloc[0], unreliable["high_pareto_k"].max()),
            )
        )
    if summary.comparison["note"].eq(MAX_COMPONENTS_NOTE).any():
        lines.append(
            fill_template(
                "The best number of {classes} is the largest that we tried, so more might fit "
                "better still.",
                classes=formatter.get_plural_noun("component"),
            )
        )
    return lines


def _describe_other_models_checks(summary: StudySummary) -> Markup:
    """Name the models other than the focal one that failed a predictive check."""
    focal_fit = summary.focal_fit
    names = [
        fit.name for fit in summary.ranked_fits if fit is not focal_fit and fit.checks.failed_names
    ]
    if not names:
        return Markup()
    return fill_template(
        "{Models} {also}missed at least one predictive check ({reference}).",
        Models=format_sentence_start(describe_models(summary.formatter, *names)),
        also="also " if focal_fit and focal_fit.checks.failed_names else "",
        reference=format_supplement_reference("sec", "failed-checks"),
    )
