"""Measure how well the models and the baselines classify held-out rows."""

import pandas as pd

from hibermimo.comparison.classification import build_classification_table
from hibermimo.comparison.run import combine_folds
from hibermimo.pipeline.context import JobContext
from hibermimo.pipeline.steps.compare import StoredScores
from hibermimo.spreadsheets import write_csv


def run_classify(job: JobContext) -> None:
    """Write tables/classification.csv, and every row's held-out predictions."""
    study, scores = job.study, StoredScores(job.study, job.results)
    names = (*study.models, *study.compare.baselines)
    held_out = {
        name: combine_folds(scores.get_fold_scores, name, study.compare.folds) for name in names
    }
    write_csv(job.staging.held_out_rows, pd.concat(held_out, names=["model"]).reset_index("model"))
    metrics = build_classification_table(held_out, study.compare.unit, study.seed)
    write_csv(job.staging.classification, metrics)
