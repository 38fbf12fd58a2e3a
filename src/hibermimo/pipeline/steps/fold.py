"""Fit a model without one fold, and score that fold."""

from hibermimo.comparison.folds import assign_folds, score_held_out_rows
from hibermimo.model.storage import load_encoded
from hibermimo.pipeline.context import JobContext
from hibermimo.spreadsheets import write_csv


def run_fold(job: JobContext) -> None:
    """Write the fold's held-out predictions and log scores."""
    name, fold, study = job.model_name, int(job.wildcards["fold"]), job.study
    model, design = load_encoded(job.results.get_encoded_directory(name))
    is_held_out = assign_folds(design, study.compare.unit, study.compare.folds, study.seed) == fold
    scores = score_held_out_rows(
        model, design, is_held_out, study.compare, study.seed, job.cores, f"{name}, fold {fold}"
    )
    write_csv(job.staging.get_fold_path(name, fold), scores)
