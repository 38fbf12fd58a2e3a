"""One batch of a check: `python -m validation.jobs <check>/<case>/<first>-<last>.csv`."""

import sys
from pathlib import Path

import pandas as pd

from hibermimo.spreadsheets import write_csv
from validation import (
    boundaries,
    calibration,
    classes,
    intervals,
    leave_out,
    recovery,
    shrinkage,
    small_areas,
    term_calibration,
    three_levels,
)

# check: (function of a case and a replicate number, cases, replicate numbers)
CHECKS = {
    "ranks": (calibration.compute_ranks, calibration.DESIGNS, range(1, 201)),
    "term-ranks": (term_calibration.compute_ranks, term_calibration.FORMULAS, range(1, 201)),
    "three-levels": (three_levels.fit_replicate, three_levels.CASES, range(1, 101)),
    "coverage": (intervals.evaluate_coverage, intervals.TRUTHS, range(1, 401)),
    "boundaries": (boundaries.evaluate_coverage, boundaries.CASES, range(1, 401)),
    "shrinkage": (shrinkage.compare_with_bbmarm, shrinkage.DESIGNS, range(1, 5)),
    "leave-out": (leave_out.score_unit, leave_out.CASES, range(leave_out.UNITS + 1)),
    "bootstrap": (classes.compute_p_value, classes.CASES, range(1, 201)),
    "small-areas": (small_areas.evaluate_coverage, small_areas.CASES, range(1, 101)),
    "recovery": (recovery.evaluate_recovery, recovery.CASES, range(1, 2)),
}
BATCH_SIZE = 50


def list_batches():
    """Return the relative path of every batch's CSV file."""
    return [
        f"{check}/{case}/{first}-{min(first + BATCH_SIZE, numbers.stop) - 1}.csv"
        for check, (_, cases, numbers) in CHECKS.items()
        for case in cases
        for first in numbers[::BATCH_SIZE]
    ]


if __name__ == "__main__":
    path = Path(sys.argv[1])
    check, case = path.parts[-3:-1]
    first, last = map(int, path.stem.split("-"))
    write_csv(path, pd.concat(CHECKS[check][0](case, n) for n in range(first, last + 1)))
