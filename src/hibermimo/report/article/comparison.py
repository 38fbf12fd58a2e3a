"""Which model predicts best, with one row for each."""

import math
from collections.abc import Callable

import pandas as pd

from hibermimo.comparison.table import UNDECIDED
from hibermimo.report.article.phrases import (
    describe_models,
    describe_random_term,
    format_model_heading,
)
from hibermimo.report.engine_text import get_engine_text
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.summary.ranking import compute_bic_differences
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.text import (
    P_VALUE_FORMAT,
    Markup,
    fill_template,
    format_count,
    format_number,
    format_sentence_start,
)
from hibermimo.study.label_formatter import LabelFormatter, capitalise_first

_ONE_DECIMAL = ",.1f"


def write_comparison(section: ReportSection, summary: StudySummary) -> None:
    """Add the verdicts and the ranking table. A single model gets only `_describe_agreement`."""
    if len(summary.ranking) < 2:
        section.add_paragraph(_describe_agreement(summary))
        return
    section.heading("Comparison of the models", name="comparison")
    verdicts = describe_verdicts(summary, is_detailed=True)
    reference = fill_template("{table} gives the scores.", table=section.ref("tbl", "ranking"))
    section.add_paragraph([*verdicts, reference, *_describe_agreement(summary)])
    _add_ranking_table(section, summary)


def describe_verdicts(summary: StudySummary, is_detailed: bool = False) -> list[Markup]:
    """Return the sentences that name the best model under each criterion."""
    table, formatter = summary.ranking, summary.formatter
    by_elpd = table[table["criterion"].isin(["loo", "kfold"])]
    by_bic = table[table["criterion"] == "bic"]
    has_two_rankings = len(by_elpd) > 0 and len(by_bic) > 0
    lines = []
    if (by_elpd["verdict"] == UNDECIDED).any() and len(by_elpd) > 1:
        lines.append(
            Markup("Leave-one-out cross-validation was too unreliable to name a best model.")
        )
    elif len(by_elpd) > 1:
        prefix = "Among the sampled fits, " if has_two_rankings else ""
        lines += _describe_ranking(formatter, by_elpd, prefix, is_detailed)
    if len(by_bic) > 1:
        prefix = "Among the likelihood fits, " if has_two_rankings else ""
        lines += _describe_ranking(formatter, by_bic, prefix, is_detailed)
    if has_two_rankings and is_detailed:
        lines.append(Markup("Sampled fits and likelihood fits have no score in common here."))
    return lines or ([Markup("No two of the models could be ranked.")] if is_detailed else [])


def _describe_ranking(
    formatter: LabelFormatter, rows: pd.DataFrame, prefix: str, is_detailed: bool
) -> list[Markup]:
    """Describe `rows`, which are ranked by one criterion: the best, its ties and the others."""
    is_by_bic = rows["criterion"].iloc[0] == "bic"
    others = rows.assign(bic_diff=compute_bic_differences(rows)).iloc[1:]
    ties, worse = (others[others["verdict"] == verdict] for verdict in ("tie", "worse"))

    def describe_difference(row: pd.Series) -> str:
        if is_by_bic:
            return f"{format_number(row['bic_diff'], _ONE_DECIMAL)} points of BIC"
        size, se = (format_number(abs(row[key]), _ONE_DECIMAL) for key in ("elpd_diff", "se_diff"))
        return f"{size} in elpd, standard error {se}"

    template = "{prefix}{best} " + ("had the lowest BIC" if is_by_bic else "predicted best")
    values = {"prefix": prefix, "best": describe_models(formatter, rows["model"].iloc[0])}
    if len(ties):
        template += (
            ", but tied with {ties}" if is_by_bic else ", but not clearly better than {ties}"
        )
        template += " (ahead by {difference})" if is_detailed and len(ties) == 1 else ""
        values["ties"] = describe_models(formatter, *ties["model"])
        values["difference"] = describe_difference(ties.iloc[0])
    lines = [Markup(capitalise_first(fill_template(template + ".", **values)))]
    if len(worse) and is_detailed:
        lines.append(
            fill_template(
                "{worse} fell clearly behind, "
                + ("the nearest " if len(worse) > 1 else "")
                + "by {difference}.",
                worse=format_sentence_start(describe_models(formatter, *worse["model"])),
                difference=describe_difference(worse.iloc[0]),
            )
        )
    return lines


def _describe_agreement(summary: StudySummary) -> list[Markup]:
    """Return a sentence for each model that two methods fitted, on how far they differ."""
    lines = []
    for name, first_name in summary.repeated_fits.items():
        first, second = (get_engine_text(summary.fits[key].spec) for key in (first_name, name))
        shift = summary.estimate_shifts[name][first.inference.compared_parameters]
        if pd.notna(shift):
            lines.append(
                fill_template(
                    "Fitting {model} by {second} in place of {first} moved its estimates by at "
                    "most {shift:.2f} of {sd}.",
                    model=describe_models(summary.formatter, first_name),
                    first=first.name,
                    second=second.name,
                    shift=max(math.ceil(100 * shift), 1) / 100,
                    sd=first.inference.sd_name,
                )
            )
    return lines


def _add_ranking_table(section: ReportSection, summary: StudySummary) -> None:
    """Add a row for each model, with the columns of the criteria that are in use."""
    rows, formatter = summary.ranking, summary.formatter
    table = pd.DataFrame({"Model": rows["model"].map(lambda n: format_model_heading(formatter, n))})
    table["Structure"] = rows["model"].map(_describe_structures(summary.ranked_fits))
    caption, criteria = "The models, best first.", set(rows["criterion"])
    if "bic" in criteria and "loo" in criteria:
        caption = "The models. Sampled fits and likelihood fits are ranked apart."
    if criteria & {"loo", "kfold"}:
        elpd = rows["elpd_loo" if "loo" in criteria else "elpd_kfold"]
        table["elpd"] = elpd.where(rows["elpd_diff"].notna())
        caption += " A higher elpd is better."
    if rows["elpd_diff"].notna().sum() > 1:
        table["Difference (SE)"] = [
            f"{format_number(diff, _ONE_DECIMAL)} ({format_number(se, _ONE_DECIMAL)})"
            if diff < 0
            else ""
            for diff, se in rows[["elpd_diff", "se_diff"]].to_numpy()
        ]
        caption += " SE is the standard error of the difference from the best."
    if "bic" in criteria:
        table["Log-likelihood"], table["BIC"] = rows["log_likelihood"], rows["bic"]
        caption += " A lower BIC is better."
    formats = dict.fromkeys(table.columns, _ONE_DECIMAL)
    is_latent_mixture = rows["model"].isin(
        [fit.name for fit in summary.ranked_fits if fit.is_mixture and not fit.spec.label_column]
    )
    if "bic" in criteria and is_latent_mixture.any():
        table["Entropy"] = rows["entropy"].where(is_latent_mixture)
        table["Smallest"] = rows["smallest_class"].where(is_latent_mixture)
        formats |= {"Entropy": ".2f", "Smallest": ".0%"}
        component = formatter.get_noun("component")
        caption += f" Entropy is 1 if every {component} is certain. "
        caption += f"Smallest is the share of the smallest {component}."
    if rows["blrt_p"].notna().any():
        table["p"], formats["p"] = rows["blrt_p"], P_VALUE_FORMAT
        caption += " p is the bootstrap likelihood-ratio test’s, against one component fewer."
    table["Verdict"] = [
        "fit failed"
        if status == "failed"
        else (verdict or "not ranked") + (", unidentified" if status == "unidentified" else "")
        for status, verdict in rows[["status", "verdict"]].to_numpy()
    ]
    section.table("ranking", table, caption, formats, rows)


def _describe_structures(fits: list[FitSummary]) -> dict[str, str]:
    """Return each model's structure by name, with details added only to break a tie."""
    all_inputs = list(dict.fromkeys(name for fit in fits for name in fit.model.encoder.inputs))
    texts = {fit.name: _describe_structure(fit, all_inputs) for fit in fits}
    details: tuple[Callable[[FitSummary], str], ...] = (
        lambda fit: format_count(len(fit.model.terms), "term"),
        lambda fit: get_engine_text(fit.spec).name,
        lambda fit: "its own priors" if fit.spec.priors.list_given() else "default priors",
    )
    for describe_detail in details:
        by_text = {
            text: [fit for fit in fits if texts[fit.name] == text] for text in texts.values()
        }
        for text, tied_fits in by_text.items():
            if len(set(map(describe_detail, tied_fits))) > 1:
                texts |= {fit.name: f"{text}; {describe_detail(fit)}" for fit in tied_fits}
    return {name: capitalise_first(text) for name, text in texts.items()}


def _describe_structure(fit: FitSummary, all_inputs: list[str]) -> str:
    """Return the components, the random terms, the link, and which of `all_inputs` are absent."""
    spec, model, formatter = fit.spec, fit.model, fit.formatter
    parts = []
    if fit.is_mixture:
        classes = formatter.format_count("component", spec.components)
        parts.append(
            f"{classes} by {formatter.format_column(spec.label_column)}"
            if spec.label_column
            else f"{classes} of {formatter.get_plural_noun(fit.membership_unit)}, latent"
        )
    if fit.varying_term:
        has_fixed_terms = len(model.layout.non_hierarchical_terms) > 0
        varying = "some slopes vary" if has_fixed_terms else "all coefficients vary"
        varying = varying if fit.varying_term.has_slopes else "intercept varies"
        parts.append(f"{varying} by {formatter.get_noun('group')}")
    factors: dict[str, list[str]] = {}
    for term in fit.formula_terms:
        factors.setdefault(describe_random_term(fit, term), []).append(
            formatter.get_factor_noun(term.factor)
        )
    parts += [f"random {effects} by {' and '.join(names)}" for effects, names in factors.items()]
    parts = parts or ["single level"]
    absent = [name for name in all_inputs if name not in (*model.encoder.inputs, spec.label_column)]
    if len(absent) > 2:
        parts.append(f"{len(all_inputs) - len(absent)} of {len(all_inputs)} variables")
    elif absent:
        parts.append(f"without {' and '.join(map(formatter.format_column, absent))}")
    return "; ".join(parts + ([f"{spec.link} link"] if spec.link != "logit" else []))
