"""The limits of the matrix. They were fixed before its first run, and follow no result."""

from scipy import stats

REPLICATE_COUNT = 300
NOMINAL_ERROR_RATE = 0.05  # of a 95% interval, a test at 0.05 and a predictive check
# The probability that a calibrated product fails anywhere. It is divided equally between the
# cells, then between a cell's families, and then between a family's quantities.
FAMILYWISE_LEVEL = 0.01
# A fit that is not `ok` warns its user, so it is no error. Many would select the replicates.
MAX_NOT_OK_SHARE = 0.02


def compute_p_value(error_count, replicate_count, is_conservative):
    """Return the exact binomial p-value of `error_count` under `NOMINAL_ERROR_RATE`.

    It is twice the smaller tail, or the upper tail if the output `is_conservative` by construction.
    """
    distribution = stats.binom(replicate_count, NOMINAL_ERROR_RATE)
    upper_tail = distribution.sf(error_count - 1)
    if is_conservative:
        return float(upper_tail)
    return float(min(1, 2 * upper_tail, 2 * distribution.cdf(error_count)))
