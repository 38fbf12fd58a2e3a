"""The comparison that the other tests of sampled values rely on."""

import numpy as np
import pytest
from monte_carlo import assert_agree


def test_values_within_five_errors_and_the_allowance_agree():
    assert_agree([0.49, -0.49], 0, 0.1)
    assert_agree(0.59, 0, [0.1, 0.2], allowance=0.1)


@pytest.mark.parametrize(
    "arguments",
    [
        (0.51, 0, 0.1),
        ([0, np.nan], 0, 1),
        (np.nan, np.nan, 1),
        (0, 0, np.nan),
        (9, 0, np.inf),
        (9, 0, 1, np.inf),
        ([], [], 1),
        (9, 0, []),
    ],
)
def test_a_difference_or_a_vacuous_comparison_fails(arguments):
    with pytest.raises(AssertionError):
        assert_agree(*arguments)
