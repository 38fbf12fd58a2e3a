"""The scores behind the ranking: WAIC beside LOO, and the maximised likelihoods."""

import pandas as pd

from hibermimo.report.section import ReportSection
from hibermimo.report.summary.ranking import find_best_by_score
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.text import (
    P_VALUE_FORMAT,
    Markup,
    fill_template,
    format_count,
    format_model_name,
    join_items,
)
from hibermimo.study.schema import CompareSpec, Study

_ONE_DECIMAL = ",.1f"


def write_scores(section: ReportSection, summary: StudySummary) -> None:
    """Add a table for each family of scores that any fit has, and name the unranked fits."""
    table, study = summary.comparison, summary.study
    section.heading("Scores", 1, "scores")
    section.add_paragraph(_describe_unranked(table))
    if len(rows := table.dropna(subset="waic")):
        section.add_paragraph(_report_loo_reliability(section, rows, study.compare))
        _add_criteria_table(section, rows, study)
    if len(rows := table.dropna(subset="bic")):
        _write_likelihoods(section, rows)
    covers_labels = table["model"].isin(
        [
            name
            for name, record in summary.records.items()
            if record.log_likelihood is not None and study.models[name].label_column
        ]
    )
    if len(rows := table[covers_labels & (table["status"] != "failed") & table["bic"].isna()]):
        section.say(
            "The likelihood of {names} covers known labels as well as the outcomes, so no AIC or "
            "BIC is set beside the others'.",
            names=join_items(map(format_model_name, rows["model"])),
        )


def _describe_unranked(table: pd.DataFrame) -> list[Markup]:
    is_failed = table["status"] == "failed"
    is_unscored = ~is_failed & (table["criterion"] == "")
    masks = {
        "Not ranked, because the fit failed: {names}.": is_failed,
        "Not ranked, for want of a score by LOO or by folds: {names}.": is_unscored,
    }
    return [
        fill_template(template, names=join_items(map(format_model_name, table.loc[mask, "model"])))
        for template, mask in masks.items()
        if mask.any()
    ]


def _report_loo_reliability(
    section: ReportSection, rows: pd.DataFrame, compare: CompareSpec
) -> list[Markup]:
    """Return the sentences on Pareto k and WAIC. High k is a problem if LOO ranks the models."""
    unit = compare.unit
    lines = [
        fill_template(
            "{table} gives WAIC beside LOO, and any stacking weights [@yao2018].",
            table=section.ref("tbl", "criteria"),
        )
    ]
    if len(unreliable := rows[rows["high_pareto_k"] > 0]):
        counts = unreliable[["model", "high_pareto_k"]].to_numpy()
        warning = fill_template(
            "Pareto k is too high in {names}. LOO is unreliable for those {unit}s, and tends to "
            "flatter the model{remedy}.",
            names=join_items(
                Markup(f"{format_count(count, unit)} of {format_model_name(name)}")
                for name, count in counts
            ),
            unit=unit,
            remedy="" if compare.folds else "; k-fold cross-validation would settle it",
        )
        lines.append(warning)
        if (unreliable["criterion"] == "loo").any():
            section.add_problem(warning)
    else:
        lines.append(
            fill_template("Pareto k is low enough to trust LOO for every {unit}.", unit=unit)
        )
    best_by_waic, best_by_loo = (find_best_by_score(rows, score) for score in ("waic", "elpd_loo"))
    if best_by_waic != best_by_loo:
        lines.append(
            fill_template(
                "WAIC would put {waic} first, and LOO {loo}. WAIC is the less robust of the two "
                "when single {unit}s are influential [@vehtari2017].",
                waic=format_model_name(best_by_waic),
                loo=format_model_name(best_by_loo),
                unit=unit,
            )
        )
    return lines


def _add_criteria_table(section: ReportSection, rows: pd.DataFrame, study: Study) -> None:
    """Add WAIC, LOO, and any k-fold scores and stacking weights."""
    headers = {"model": "Model", "waic": "WAIC"}
    caption = "Information criteria. A lower WAIC is better, and a higher elpd."
    if any(spec.label_column for spec in study.models.values()):
        del headers["waic"]
        headers |= {"waic_summed": "WAIC, labels summed", "waic_given": "WAIC, labels given"}
        caption += f" The other columns are with labels {study.compare.labels}."
    headers |= {"p_waic": "Penalty", "elpd_loo": "elpd, LOO", "high_pareto_k": "High k"}
    if study.compare.folds:
        headers["elpd_kfold"] = "elpd, k-fold"
    if rows["weight"].any():
        headers["weight"] = "Weight"
        caption += " The weights are those of the best blend of the models (stacking)."
    caption += f" High k counts the {study.compare.unit}s whose Pareto k is too high."
    table = rows[list(headers)].rename(columns=headers)
    formats = dict.fromkeys(table.columns, _ONE_DECIMAL) | {"High k": ",.0f", "Weight": ".2f"}
    section.table("criteria", table, caption, formats)


def _write_likelihoods(section: ReportSection, rows: pd.DataFrame) -> None:
    """Add the maximised likelihoods, their information criteria and any likelihood-ratio tests."""
    best_by_aic, best_by_bic = (find_best_by_score(rows, score) for score in ("aic", "bic"))
    verdict = "AIC and BIC are both lowest for {bic}."
    if best_by_aic != best_by_bic:
        verdict = "AIC is lowest for {aic}, and BIC for {bic}."
    section.say(
        "{table} gives the maximised likelihoods. " + (verdict if len(rows) > 1 else ""),
        table=section.ref("tbl", "likelihoods"),
        aic=format_model_name(best_by_aic),
        bic=format_model_name(best_by_bic),
    )
    headers = {"model": "Model", "parameters": "Parameters", "log_likelihood": "Log-likelihood"}
    headers |= {"aic": "AIC", "bic": "BIC"}
    caption = "The likelihood fits. Lower criteria are better."
    if (rows["components"] > 1).any():
        headers |= {"adjusted_bic": "Adjusted BIC", "icl": "ICL", "starts": "Starts"}
        headers |= {"starts_agreeing": "At the best"}
    if rows["lrt_p"].notna().any():
        headers |= {"lrt_against": "Against", "lrt_p": "p"}
        caption += " p is the likelihood-ratio test's, against the nearest nested model."
        if rows["lrt_reference"].isin(["mixture", "bound"]).any():
            caption += (
                " An added variance is zero under the null, on its boundary, so its p comes from "
                "a mixture of χ² distributions."
            )
        if bounded := rows.loc[rows["lrt_reference"] == "bound", "model"].tolist():
            caption += f" The p of {' and '.join(bounded)} is an upper bound."
    table = rows[list(headers)].rename(columns=headers)
    formats = dict.fromkeys(table.columns, _ONE_DECIMAL) | {"Log-likelihood": ",.3f"}
    formats["p"] = P_VALUE_FORMAT
    formats |= dict.fromkeys(("Parameters", "Starts", "At the best"), ",.0f")
    section.table("likelihoods", table, caption, formats)
