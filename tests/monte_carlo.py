"""Tolerances for sampled values, from their Monte Carlo standard errors.

Another processor gives another chain. A comparison fails by chance once in 1.7 million at five
standard errors, so the suite's 2,000 or fewer give a false alarm in about one run of 1,000.
`pytest --chains N` runs every sampler from other seeds.
"""

import numpy as np
from scipy import stats

MAX_STANDARD_ERRORS = 5
FALSE_ALARM_RATE = 2 * stats.norm.sf(MAX_STANDARD_ERRORS)


def compute_mean_error(estimates):
    """Return the Monte Carlo error of each posterior mean in a sampled fit's `estimates`."""
    return estimates["sd"] / np.sqrt(estimates["ess_bulk"])


def compute_answer_error(table, effective_draw_count):
    """Return the Monte Carlo error of each estimate in `table`, from its 95% interval's width."""
    return (table["upper"] - table["lower"]).to_numpy() / (2 * 1.96) / np.sqrt(effective_draw_count)


def assert_agree(actual, expected, error, allowance=0.0):
    """Assert that `actual` is within five times `error`, plus `allowance`, of `expected`.

    `allowance` is for a bias that would remain with infinitely many draws. An empty comparison, a
    value that is not finite and a negative tolerance all fail, since they would test nothing.
    """
    inputs = {"actual": actual, "expected": expected, "error": error, "allowance": allowance}
    arrays = {name: np.asarray(values, float) for name, values in inputs.items()}
    for name, values in arrays.items():
        assert values.size, f"{name} is empty"
        assert np.isfinite(values).all(), f"{name} is not finite: {values}"
    for name in ("error", "allowance"):
        assert (arrays[name] >= 0).all(), f"{name} is negative: {arrays[name]}"
    difference = np.abs(arrays["actual"] - arrays["expected"])
    tolerance = arrays["allowance"] + MAX_STANDARD_ERRORS * arrays["error"] + 1e-12
    np.testing.assert_array_less(*np.broadcast_arrays(difference, tolerance))
