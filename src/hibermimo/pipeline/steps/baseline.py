"""Train a baseline classifier without one fold, and score that fold."""

from hibermimo.comparison.baselines import build_baseline_features, score_baseline
from hibermimo.comparison.folds import assign_folds
from hibermimo.data.prepare import Dataset
from hibermimo.pipeline.context import JobContext
from hibermimo.spreadsheets import write_csv


def run_baseline(job: JobContext) -> None:
    """Write the fold's held-out predictions and log scores."""
    name, fold, study = job.wildcards["baseline"], int(job.wildcards["fold"]), job.study
    features, design, groups = build_baseline_features(
        Dataset.from_directory(job.results.dataset), study
    )
    is_held_out = assign_folds(design, study.compare.unit, study.compare.folds, study.seed) == fold
    scores = score_baseline(name, features, design, groups, is_held_out, study.seed)
    write_csv(job.staging.get_baseline_path(name, fold), scores)
