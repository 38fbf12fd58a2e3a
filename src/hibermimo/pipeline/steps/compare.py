"""Rank the study's models from their stored records, scores, folds and bootstrap replicates."""

from dataclasses import dataclass

import pandas as pd

from hibermimo.arrays import Floats
from hibermimo.comparison.run import compare_models
from hibermimo.fitting.column_sketch import ColumnSketch
from hibermimo.fitting.record import read_record
from hibermimo.fitting.storage import load_result
from hibermimo.model.storage import load_encoded
from hibermimo.model.structure import Model
from hibermimo.pipeline.context import JobContext
from hibermimo.results_layout import ResultsLayout
from hibermimo.spreadsheets import read_csv, write_csv
from hibermimo.study.schema import Study


@dataclass(frozen=True)
class StoredScores:
    """The `ScoreSource` that reads the outputs of the score, fold, baseline and bootstrap jobs."""

    study: Study
    results: ResultsLayout

    def get_pointwise_scores(self, name: str) -> pd.DataFrame:
        return read_csv(self.results.get_scores_path(name), ["unit"])

    def get_fold_scores(self, name: str, fold: int) -> pd.DataFrame:
        results = self.results
        get_path = results.get_fold_path if name in self.study.models else results.get_baseline_path
        return read_csv(get_path(name, fold), ["group", "status"])

    def get_bootstrap_statistics(self, name: str, batch: int) -> Floats:
        return read_csv(self.results.get_bootstrap_path(name, batch), [])["statistic"].to_numpy()

    def get_column_sketch(self, name: str, dimension_count: int) -> ColumnSketch:
        _, design = load_encoded(self.results.get_encoded_directory(name))
        result = load_result(self.results.get_model_directory(name))
        return ColumnSketch.from_fit(result, design, dimension_count)


def run_compare(job: JobContext) -> None:
    """Write comparison.csv."""
    directories = {name: job.results.get_model_directory(name) for name in job.study.models}
    models = {
        name: Model.model_validate_json((directory / "model.json").read_bytes())
        for name, directory in directories.items()
    }
    records = {name: read_record(directory) for name, directory in directories.items()}
    table = compare_models(models, records, job.study.compare, StoredScores(job.study, job.results))
    write_csv(job.staging.comparison, table)
