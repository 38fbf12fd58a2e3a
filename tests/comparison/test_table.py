"""Which criterion ranks the models."""

import numpy as np
import pandas as pd
import pytest

from hibermimo.comparison.table import ComparisonEntry, build_comparison_table
from hibermimo.fitting.record import FitRecord
from hibermimo.prediction.scores import SCORE_COLUMNS

RECORD = FitRecord(status="ok", method="nuts", rows=20, groups=0, chains=4, identified=True)


def build_sampled_entry(name, loo, kfold, unreliable):
    units = np.arange(20)
    scores = pd.DataFrame({"unit": units} | dict.fromkeys(SCORE_COLUMNS, loo))
    held_out = kfold and pd.DataFrame(
        {"row": units, "log_score": kfold, "status": "ok", "weight": 1, "cluster": -1}
    )
    return ComparisonEntry(name, RECORD, scores.assign(unreliable=units < unreliable), held_out)


@pytest.mark.parametrize(
    ("unreliable", "folds", "best", "criterion"),
    [(1, True, "biased", "loo"), (5, True, "reliable", "kfold")],
)
def test_folds_rank_where_loo_is_unreliable(unreliable, folds, best, criterion):
    entries = [
        build_sampled_entry("biased", -0.5, -0.9 if folds else None, unreliable),
        build_sampled_entry("reliable", -0.6, -0.6 if folds else None, 0),
    ]
    first = build_comparison_table(entries, "row").iloc[0]
    assert (first["model"], first["criterion"]) == (best, criterion)


def test_without_folds_an_unreliable_contender_leaves_no_winner():
    table = build_comparison_table(
        [build_sampled_entry("a", -0.5, None, 5), build_sampled_entry("b", -0.6, None, 0)], "row"
    )
    assert set(table["verdict"]) == {"undecided"} and table["weight"].isna().all()
    # Its elpd is biased upwards and still lower, so it is certainly worse.
    table = build_comparison_table(
        [build_sampled_entry("a", -0.7, None, 5), build_sampled_entry("b", -0.6, None, 0)], "row"
    )
    assert table["verdict"].tolist() == ["best", "worse"]


def test_a_lone_sampled_fit_beside_likelihood_fits_gets_no_verdict():
    def build_likelihood_entry(name, value):
        fields = {"method": "ml", "log_likelihood": value, "free_parameters": 2}
        return ComparisonEntry(name, RECORD.model_copy(update=fields))

    entries = [
        build_sampled_entry("sampled", -0.5, None, 0),
        build_likelihood_entry("poor", -20),
        build_likelihood_entry("good", -12),
    ]
    table = build_comparison_table(entries, "row")
    verdicts = [["good", "best"], ["poor", "worse"], ["sampled", ""]]
    assert table[["model", "verdict"]].to_numpy().tolist() == verdicts
    assert table["weight"].isna().all()
