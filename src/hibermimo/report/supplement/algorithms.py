"""A table of the models, and how they were fitted, judged and compared."""

import pandas as pd

from hibermimo.comparison.table import MAX_HIGH_PARETO_K_FRACTION, TIE_THRESHOLD
from hibermimo.report.engine_text import get_engine_text, list_engine_texts, list_inference_texts
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.text import Markup, fill_template
from hibermimo.study.description import describe_membership, describe_random_terms
from hibermimo.study.models import ModelSpec


def write_algorithms(section: ReportSection, summary: StudySummary) -> None:
    """Add each engine's algorithm, the table of fits, and the rules for statuses and scores."""
    specs = list(summary.study.models.values())
    section.heading("Algorithms", 1, "algorithms")
    reference = fill_template(
        "{table} lists what was fitted; each model's own section gives its equations.",
        table=section.ref("tbl", "fits"),
    )
    section.add_paragraph(
        [reference, *(text.algorithm_sentence for text in list_engine_texts(specs))]
    )
    statuses = summary.comparison.set_index("model")["status"]
    table = pd.DataFrame(
        {
            "Model": name,
            "Components": spec.components,
            "Membership": describe_membership(spec),
            "Varies by group": describe_random_terms(spec),
            "Link": spec.link,
            "Method": get_engine_text(spec).abbreviation,
            "Status": statuses[name],
        }
        for name, spec in summary.study.models.items()
    )
    table = table.iloc[(table["Status"] != "failed").argsort(kind="stable")]
    section.table("fits", table, "The models, and the status of each fit.")
    section.add_paragraph(_describe_statuses(specs, bool(summary.study.data.survey_columns)))
    section.add_paragraph(_describe_scores(specs, summary))
    section.say("Intervals of effects, curves and predictive checks are equal-tailed.")


def _describe_statuses(specs: list[ModelSpec], has_design: bool) -> list[Markup]:
    """Explain how these models' fits are summarised, and when one is failed or unidentified."""
    mixtures = [spec for spec in specs if spec.components > 1]
    latent = list_inference_texts(spec for spec in mixtures if not spec.label_column)
    lines = [
        (has_design and inference.design_status_sentences) or inference.status_sentences
        for inference in list_inference_texts(specs)
    ]
    lines += [inference.latent_mixture_sentence for inference in latent]
    if mixtures:
        lines.append(
            Markup(
                "A mixture whose components the data cannot tell apart is *unidentified*: it "
                "predicts and is compared, but its components are not interpreted."
            )
        )
    return lines


def _describe_scores(specs: list[ModelSpec], summary: StudySummary) -> list[Markup]:
    """Explain each score that these models have."""
    inferences, compare = list_inference_texts(specs), summary.study.compare
    lines = [
        fill_template(inference.loo_template, share=MAX_HIGH_PARETO_K_FRACTION, unit=compare.unit)
        for inference in inferences
        if inference.loo_template
    ]
    has_loo = bool(lines)
    if compare.folds:
        lines.append(
            fill_template(
                "Every model is also refitted in {folds}-fold cross-validation over {unit}s.",
                folds=compare.folds,
                unit=summary.fold_unit,
            )
        )
    if len(specs) > 1 and (compare.folds or has_loo):
        lines.append(
            fill_template(
                "A difference in elpd has a paired standard error (SE), and within {n} of them "
                "it is called a tie.",
                n=TIE_THRESHOLD,
            )
        )
    if summary.comparison["bic"].count() > 1:
        lines += filter(None, (inference.criteria_sentence for inference in inferences))
    if any(spec.label_column for spec in specs):
        lines.append(
            Markup(
                "Scores, effects and checks use each known label of membership, as one that is "
                "available before the outcome."
                if compare.labels == "given"
                else "Scores, effects and checks sum membership out, since a label may not be "
                "there when one predicts."
            )
        )
    return lines
