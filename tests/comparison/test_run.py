"""Which scores `compare_models` requests, and how it combines folds and bootstrap batches."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from simulation import build_test_model, simulate_mixture_table

from hibermimo.comparison.bootstrap import compute_bootstrap_p_value
from hibermimo.comparison.run import combine_folds, compare_models
from hibermimo.fitting.record import FitRecord
from hibermimo.study.schema import CompareSpec


@dataclass
class FixedScores:
    """A `ScoreSource` of six rows in two folds, whose bootstrap statistics are 0, 1, 2, ..."""

    settings: CompareSpec
    requested_names: set[str] = field(default_factory=set)

    def get_pointwise_scores(self, name):
        pytest.fail(f"{name!r} has no chains, so its WAIC and LOO must not be requested")

    def get_fold_scores(self, name, fold):
        self.requested_names.add(name)
        rows = np.arange(fold - 1, 6, 2)
        columns = {"status": "ok", "weight": 1, "cluster": -1}
        return pd.DataFrame({"row": rows, "log_score": -rows / len(name), **columns})

    def get_column_sketch(self, name, dimension_count):
        pytest.fail(f"{name!r} is in no nested pair, so its sketch must not be requested")

    def get_bootstrap_statistics(self, name, batch):
        self.requested_names.add(name)
        return np.array(self.settings.batches[batch], dtype=float)


def build_record(log_likelihood, status="ok"):
    fields = {"method": "ml", "rows": 6, "groups": 0, "chains": 1, "identified": True}
    return FitRecord(status=status, log_likelihood=log_likelihood, free_parameters=2, **fields)


def test_folds_are_combined_in_row_order():
    table = combine_folds(FixedScores(CompareSpec()).get_fold_scores, "m", 2)
    assert table["row"].tolist() == table.index.tolist() == list(range(6))
    assert table["fold"].tolist() == [1, 2] * 3


def test_every_fold_and_batch_counts_and_a_failed_fit_is_not_scored():
    frame, mixture = (
        simulate_mixture_table(200, 20),
        {"components": 2, "membership": {"per": "group"}},
    )
    keys = {"a": {}, "mix": mixture, "failed": mixture | {"components": 3}}
    models = {
        name: build_test_model(frame, predictors="x", method="ml", **keys[name])[0] for name in keys
    }
    records = {
        "a": build_record(-100),
        "mix": build_record(-55.25),
        "failed": build_record(-50, "failed"),
    }
    settings = CompareSpec(folds=2, bootstrap=99)
    assert len(settings.batches) > 1
    source = FixedScores(settings)
    table = compare_models(models, records, settings, source).set_index("model")
    assert source.requested_names == {"a", "mix"}
    assert table.index.tolist() == ["mix", "a", "failed"]
    assert table["elpd_kfold"][:2].tolist() == pytest.approx([-5, -15])
    # The statistic is 89.5, which the replicates 90 to 98 exceed.
    assert table["blrt_p"].dropna().to_dict() == {"mix": pytest.approx(10 / 100)}


def test_a_tied_or_missing_replicate_counts_against_the_alternative():
    assert compute_bootstrap_p_value(2, np.array([0, 1, 2 - 1e-6, np.nan])) == 3 / 5
