"""Collect the scores of a set of fits and rank them, for a study and for `hibermimo.compare`."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np
import pandas as pd

from hibermimo.arrays import Floats
from hibermimo.comparison.nesting import can_be_nested
from hibermimo.comparison.table import ComparisonEntry, build_comparison_table
from hibermimo.fitting.column_sketch import ColumnSketch, count_required_dimensions
from hibermimo.fitting.record import FitRecord
from hibermimo.model.structure import Model
from hibermimo.study.latent_classes import find_bootstrap_pairs
from hibermimo.study.schema import CompareSpec


class ScoreSource(Protocol):
    """Scores by model name. A study reads its jobs' files, and the Python API computes them."""

    def get_pointwise_scores(self, name: str) -> pd.DataFrame:
        """Return scores.csv of a fit that has chains."""

    def get_fold_scores(self, name: str, fold: int) -> pd.DataFrame:
        """Return the held-out table of one fold, numbered from 1."""

    def get_bootstrap_statistics(self, name: str, batch: int) -> Floats:
        """Return the likelihood-ratio statistics of one of `CompareSpec.batches`."""

    def get_column_sketch(self, name: str, dimension_count: int) -> ColumnSketch | None:
        """Return a likelihood fit's sketch: of `dimension_count`, or as it was saved, if at all."""


def compare_models(
    models: Mapping[str, Model],
    records: Mapping[str, FitRecord],
    settings: CompareSpec,
    source: ScoreSource,
) -> pd.DataFrame:
    """Return comparison.csv. `source` is not asked for the scores of a failed fit."""
    tested_names = find_bootstrap_pairs({name: model.spec for name, model in models.items()})
    sketches, entries = _collect_sketches(models, records, source), []
    for name, model in models.items():
        scores = held_out = replicates = None
        if records[name].status != "failed":
            if records[name].has_chain_statistics:
                scores = source.get_pointwise_scores(name)
            if settings.folds:
                held_out = combine_folds(source.get_fold_scores, name, settings.folds)
            if settings.bootstrap and name in tested_names:
                batches = [source.get_bootstrap_statistics(name, k) for k in settings.batches]
                replicates = np.concatenate(batches)
        record, sketch = records[name], sketches.get(name)
        entries.append(ComparisonEntry(name, record, scores, held_out, model, replicates, sketch))
    return build_comparison_table(entries, settings.unit)


def _collect_sketches(
    models: Mapping[str, Model], records: Mapping[str, FitRecord], source: ScoreSource
) -> dict[str, ColumnSketch | None]:
    """Return the sketch of each identified likelihood fit that might be in a nested pair."""
    regular = [
        name
        for name, record in records.items()
        if record.status != "failed" and record.identified and record.log_likelihood is not None
    ]
    pairs = [(a, b) for a in regular for b in regular if can_be_nested(models[a], models[b])]
    size = max((count_required_dimensions(models[full]) for _, full in pairs), default=0)
    names = dict.fromkeys(name for pair in pairs for name in pair)
    return {name: source.get_column_sketch(name, size) for name in names}


def combine_folds(
    get_fold_scores: Callable[[str, int], pd.DataFrame], name: str, fold_count: int
) -> pd.DataFrame:
    """Return all held-out tables of a model or baseline in row order, with a `fold` column."""
    tables = [get_fold_scores(name, fold).assign(fold=fold) for fold in range(1, fold_count + 1)]
    return pd.concat(tables).sort_values("row", kind="stable", ignore_index=True)
