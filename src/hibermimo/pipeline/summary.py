"""The text that ends a run: each fit's status, the ranking and the paper's path."""

import csv
from pathlib import Path

from hibermimo.fitting.record import read_record
from hibermimo.pipeline.plan import Plan

# For each criterion, its column in comparison.csv and the name that is printed.
_SCORE_COLUMNS = {
    "loo": ("elpd_loo", "elpd"),
    "kfold": ("elpd_kfold", "elpd"),
    "bic": ("bic", "BIC"),
}


def has_failed_fit(plan: Plan) -> bool:
    """Return whether a stored fit of one of the study's models has the status `failed`."""
    directories = [plan.run.layout.get_model_directory(name) for name in plan.study.models]
    return any(
        (directory / "fit.json").exists() and read_record(directory).status == "failed"
        for directory in directories
    )


def format_run_summary(plan: Plan, displayed_directory: Path) -> str:
    """Format the summary. `displayed_directory` is the output directory as the user named it."""
    layout, lines = plan.run.layout, []
    with layout.comparison.open(encoding="utf-8", newline="") as stream:
        rows = [
            row
            for row in csv.DictReader(stream)
            if layout.get_model_directory(row["model"]).exists()
        ]
    for row in rows:
        record = read_record(layout.get_model_directory(row["model"]))
        lines.append(f"{row['model']}: {'; '.join([record.status, *record.reasons])}")
    if ranked_rows := [row for row in rows if row["criterion"]]:
        lines += ["", "Ranking", *_format_ranking(ranked_rows)]
    main_result = layout.papers[0] if layout.papers[0].exists() else layout.comparison
    return "\n".join([*lines, "", str(displayed_directory / main_result.name)])


def _format_ranking(rows: list[dict[str, str]]) -> list[str]:
    """Return one line for each ranked row of comparison.csv, and then their notes."""
    width, lines = max(len(row["model"]) for row in rows), []
    for row in rows:
        column, name = _SCORE_COLUMNS[row["criterion"]]
        line = f"  {row['model']:{width}}  {row['verdict']:5}  {name} {float(row[column]):,.1f}"
        if row["elpd_diff"] and float(row["elpd_diff"]):
            line += f", behind by {-float(row['elpd_diff']):,.1f} (SE {float(row['se_diff']):,.1f})"
        lines.append(line)
    lines += [f"  {row['model']}: {row['note']}." for row in rows if row.get("note")]
    if len({row["criterion"] for row in rows}) > 1:
        lines.append(
            "  Sampled and likelihood fits are ranked apart. To join them, add compare.folds."
        )
    return lines
