import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special

from hibermimo.diagnostics.cramer import compute_cramer_von_mises_p_value


def compute_p_by_inversion(statistic):
    """Invert the moment generating function, a method independent of the implementation."""

    def evaluate_integrand(root):
        # A contour near the pole at pi^2 / 2 keeps small p-values from cancelling away.
        s = 4 + 1j * root**2
        z = np.sqrt(-2 * s)
        log_function = (np.log(2 * z) - z - np.log(1 - np.exp(-2 * z))) / 2  # sqrt(z / sinh z)
        return 2 * root * (np.exp(log_function - s * statistic) / s).real

    bound = 1e-13 * np.exp(-4 * statistic)
    pieces = [
        integrate.quad(evaluate_integrand, a, a + 1, epsabs=bound, limit=200)[0] for a in range(70)
    ]
    return sum(pieces) / np.pi


@pytest.mark.parametrize("statistic", [0.02, 0.1, 0.46, 0.999, 1.001, 1.5, 2.0, 3.0, 5.0])
def test_equals_numerical_inversion(statistic):
    assert_allclose(
        compute_cramer_von_mises_p_value(np.array([statistic])),
        compute_p_by_inversion(statistic),
        1e-8,
    )


@pytest.mark.parametrize("statistic", [5.0, 30.0, 120.0])
def test_far_tail_follows_the_largest_eigenvalue(statistic):
    leading = np.sqrt(2) * special.chdtrc(1, np.pi**2 * statistic)
    first_correction = 1 + 3 / (8 * np.pi**2 * statistic)
    ratio = compute_cramer_von_mises_p_value(np.array([statistic]))[0] / (
        leading * first_correction
    )
    assert abs(ratio - 1) < 1 / (np.pi**2 * statistic) ** 2


def test_decreases_from_one_to_zero():
    p_values = compute_cramer_von_mises_p_value(np.geomspace(1e-12, 1e6, 5000))
    assert (np.diff(p_values) <= 0).all()
    assert_array_equal(p_values[[0, -1]], [1, 0])
    assert_array_equal(
        compute_cramer_von_mises_p_value(np.array([0, np.inf, np.nan])), [1, 0, np.nan]
    )
