"""Frequency counts, sampling weights, strata and clusters, wide data and dropped rows."""

import numpy as np
import pandas as pd
import pytest

from hibermimo.errors import InputError

ML = {"method": "ml"}
COUNTED = "district,accepted,x,n\na,1,5,2\na,0,6,0\nb,0,7,3\n"
WIDE = "q1,q2,n\nyes,no,2\nno,,1\n"


def test_counts_repeat_rows_and_zero_counts_are_dropped(encode_rows):
    _, design = encode_rows(COUNTED, "x", counts="n")
    assert design.row.tolist() == [2, 2, 4, 4, 4]
    assert (design.successes.tolist(), design.trials.tolist()) == ([1, 1, 0, 0, 0], [1] * 5)


def test_counts_beyond_the_expansion_limit_become_trials(encode_rows):
    rows = COUNTED.replace("5,2", "5,300000")
    _, design = encode_rows(rows, "x", counts="n")
    assert (design.successes.tolist(), design.trials.tolist()) == ([300_000, 0], [300_000, 3])
    mixture = {"components": 2, "membership": {"per": "row"}}
    with pytest.raises(InputError, match="counts may add up to 200,000"):
        encode_rows(rows, "x", counts="n", model=mixture)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("counts", -1, "negative"),
        ("counts", 1.5, "not a whole number"),
        ("weights", -1, "negative"),
    ],
)
def test_invalid_count_or_weight_is_located(make_dataset, key, value, message):
    with pytest.raises(InputError, match=f"row 4, column 'n': '{value}' is {message}"):
        make_dataset(COUNTED.replace("7,3", f"7,{value}"), "x", model=ML, **{key: "n"})


def test_weights_average_one_over_the_trials(encode_rows):
    rows = "district,accepted,n,w\na,1,3,10\nb,0,1,50\n"
    _, design = encode_rows(rows, "1", model=ML, trials="n", weights="w")
    assert design.weight.tolist() == [0.5, 2.5]
    assert design.weighted_trials.tolist() == [1.5, 2.5]


def test_cluster_labels_are_nested_in_strata(encode_rows):
    rows = "district,accepted,s,c\na,1,north,1\na,0,north,2\nb,1,south,1\nb,0,north,1\n"
    _, design = encode_rows(rows, "1", model=ML, strata="s", clusters="c")
    assert (design.stratum.tolist(), design.cluster.tolist()) == ([0, 0, 1, 0], [0, 1, 2, 0])
    with pytest.raises(InputError, match=r"`method: nuts` cannot use data\.strata"):
        encode_rows(rows, "1", strata="s")


def test_wide_rows_become_one_row_for_each_person_and_item(make_dataset):
    keys = {"outcome": ["q1", "q2"], "group": None, "counts": "n"}
    rows = make_dataset(WIDE, "item", missing="drop", **keys).rows
    assert rows["row number"].tolist() == ["2#1", "2#1", "2#2", "2#2", "3#1"]
    assert rows["item"].tolist() == ["q1", "q2", "q1", "q2", "q1"]
    assert rows["response"].tolist() == [1, 0, 1, 0, 0]
    with pytest.raises(InputError, match="row 3, column 'q2': the value is missing"):
        make_dataset(WIDE, "item", **keys)


def test_nesting_of_grouping_factors_is_recorded(encode_rows):
    index = np.arange(24)
    frame = pd.DataFrame(
        {"accepted": index % 2, "district": index // 8, "home": index // 4, "rater": index % 3}
    )
    encoder, _ = encode_rows(frame.to_csv(index=False), "(1 | district) + (1 | home) + (1 | rater)")
    assert {g.factor: (g.in_groups, g.within) for g in encoder.groupings} == {
        "district": (True, []),
        "home": (True, ["district"]),
        "rater": (False, []),
    }


@pytest.mark.parametrize("dropped_count", [4, 5])
def test_dropped_rows_are_compared_only_if_there_are_five(make_dataset, dropped_count):
    frame = pd.DataFrame({"accepted": [1] * 4 + [0, 0, 0, 1] * 4, "age": np.arange(20.0) ** 2})
    frame["x"] = np.where(frame.index < dropped_count, np.nan, frame.index % 3)
    dataset = make_dataset(frame.to_csv(index=False), "age + x", group=None, missing="drop")
    contrasts = {contrast.column: contrast for contrast in dataset.summary.dropped}
    assert list(contrasts) == (["accepted", "age"] if dropped_count == 5 else [])
    for name, contrast in contrasts.items():
        dropped, kept = frame[name][:5].mean(), frame[name][5:].mean()
        expected = (5, dropped, kept, (dropped - kept) / frame[name].std(ddof=0))
        actual = (contrast.known, contrast.dropped, contrast.kept, contrast.standardised)
        assert actual == pytest.approx(expected)
