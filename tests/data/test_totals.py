import numpy as np
import pandas as pd
import pytest

from hibermimo.errors import InputError


def simulate_counts(row_count=12, trial_limit=40, seed=1):
    """Return binomial counts with fewer than `trial_limit` trials in each row."""
    rng = np.random.default_rng(seed)
    trials = rng.integers(1, trial_limit, row_count)
    columns = {"accepted": rng.binomial(trials, 0.4), "n": trials}
    return pd.DataFrame(
        columns | {"x": rng.integers(2, 9, row_count), "district": range(row_count)}
    )


def make_total_row(rows):
    """Return a one-row frame with the sums of `rows`, and no English label."""
    return rows[["accepted", "n"]].sum().to_frame().T.assign(x="5", district="Yhteensä")


def split_into_blocks(rows):
    return [rows[:5], rows[5:6], rows[6:]]


LAYOUTS = {
    "last": lambda rows: [rows, make_total_row(rows)],
    "first": lambda rows: [make_total_row(rows), rows],
    "sorted in": lambda rows: [rows[:4], make_total_row(rows), rows[4:]],
    "under blocks": lambda rows: [
        part for block in split_into_blocks(rows) for part in (block, make_total_row(block))
    ],
    "over blocks": lambda rows: [
        part for block in split_into_blocks(rows) for part in (make_total_row(block), block)
    ],
    "both": lambda rows: [*LAYOUTS["under blocks"](rows), make_total_row(rows)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_are_skipped_at_any_position(make_dataset, layout):
    rows = simulate_counts()
    dataset = make_dataset(pd.concat(LAYOUTS[layout](rows)).to_csv(index=False), "x", trials="n")
    for name in ("accepted", "n", "x"):
        assert dataset.rows[name].tolist() == rows[name].tolist()
    assert dataset.summary.notes[0].endswith("as the sum of other rows.")


@pytest.mark.parametrize("seed", range(20))
def test_small_counts_that_add_up_by_chance_are_kept(make_dataset, seed):
    rows = simulate_counts(30, trial_limit=4, seed=seed)
    assert len(make_dataset(rows.to_csv(index=False), "x", trials="n").rows) == 30


def test_row_labelled_total_is_kept_unless_it_is_a_sum(make_dataset):
    rows = simulate_counts().assign(district=[*"abcdefghijk", "Total"])
    assert len(make_dataset(rows.to_csv(index=False), "x", trials="n").rows) == 12


def test_sum_of_only_two_rows_is_rejected_as_ambiguous(make_dataset):
    with pytest.raises(InputError, match=r"row 4, column 'n'.*may be a total"):
        make_dataset("district,accepted,n\na,1,4\nb,2,5\nc,3,9\n", "1", trials="n")


def test_total_of_binary_outcomes_is_skipped(make_dataset):
    rows = "district,accepted,x\nAll,3,\n" + "a,1,2\nb,0,3\n" * 3
    assert make_dataset(rows, "x").rows["accepted"].tolist() == [1, 0] * 3
