"""Shapes, degenerate draws, and the deliberate differences from R."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hibermimo import coda
from hibermimo.diagnostics import series
from hibermimo.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SCALE_FREE = {
    "gelman_rubin": lambda draws: coda.gelman_rubin(draws).upper,
    "geweke": coda.geweke,
    "heidelberger_welch": lambda draws: coda.heidelberger_welch(draws).p_value,
    "raftery_lewis": lambda draws: coda.raftery_lewis(draws).total,
    "effective_size": coda.effective_size,
    "autocorrelation": coda.autocorrelation,
}
DIAGNOSTICS = SCALE_FREE | {
    "spectrum0": coda.spectrum0,
    "hpd": lambda draws: coda.hpd(draws).lower,
    "pooled_hpd": lambda draws: coda.hpd(draws, pooled=True).upper,
}


@pytest.mark.parametrize("name", DIAGNOSTICS)
def test_each_parameter_is_independent_of_the_block_size(name, rng, monkeypatch):
    monkeypatch.setattr(series, "BLOCK_SIZE", 4 * 600)
    draws = rng.normal(size=(2, 300, 2, 3))
    joint_result = DIAGNOSTICS[name](draws)
    for cell in np.ndindex(2, 3):
        single_result = DIAGNOSTICS[name](draws[..., *cell])
        assert_allclose(joint_result[..., *cell], single_result, rtol=1e-10, strict=True)


@pytest.mark.parametrize("name", SCALE_FREE)
@pytest.mark.parametrize("scale", [1e-9, 1e-100, 1e100])
def test_diagnostics_are_invariant_to_scale(name, scale, rng):
    draws = rng.normal(size=(3, 300, 2))
    assert_allclose(
        DIAGNOSTICS[name](draws * scale), DIAGNOSTICS[name](draws), rtol=1e-9, equal_nan=False
    )


def test_a_small_spread_about_a_large_mean_is_not_constant(rng):
    draws = rng.normal(size=(2, 500))
    assert_allclose(coda.effective_size(draws + 1e9), coda.effective_size(draws), rtol=1e-6)


@pytest.mark.parametrize("name", DIAGNOSTICS)
@pytest.mark.parametrize("non_finite", [np.nan, np.inf])
def test_a_non_finite_draw_affects_only_its_parameter(name, non_finite, rng):
    draws = rng.normal(size=(2, 300, 2))
    draws[:, 100, 0] = non_finite
    result = DIAGNOSTICS[name](draws)
    assert np.isnan(result[..., 0]).all()
    assert np.isfinite(result[..., 1]).all()


def test_rounding_noise_counts_as_constant_and_a_linear_trend_has_no_spectral_density(rng):
    total = rng.dirichlet([1, 1, 1], size=(2, 300)).sum(axis=-1) / 10
    assert np.ptp(total) > 0
    assert coda.effective_size(total) == 0
    assert np.isnan(coda.geweke(total)).all()
    assert np.isnan(coda.gelman_rubin(total)).all()
    assert coda.spectrum0([0.3 + 0.1 * np.arange(500)]) == 0


def test_distinct_constant_chains_have_infinite_factors():
    draws = np.repeat([[0.1], [0.7]], 50, axis=1)
    assert coda.gelman_rubin(draws) == (np.inf, np.inf)
    assert coda.gelman_rubin_multivariate(draws) == np.inf


def test_identical_chains_need_no_degrees_of_freedom(rng):
    draws = np.tile(rng.normal(size=100), (2, 1))
    assert_allclose(coda.gelman_rubin(draws), np.sqrt(0.99))


def test_multivariate_factor_ignores_constraints_and_units(rng):
    weights = rng.dirichlet([2, 3, 4], size=(3, 200))
    expected = coda.gelman_rubin_multivariate(weights[..., :2])
    assert expected > 0.99
    assert_allclose(coda.gelman_rubin_multivariate(weights * [1e-9, 1, 1e9]), expected, rtol=1e-10)


def test_multivariate_factor_detects_a_constraint_that_differs_between_chains(rng):
    weights = rng.dirichlet([2, 3], size=(2, 200))
    weights[1, :, 0] += 0.1
    assert coda.gelman_rubin_multivariate(weights) == np.inf


@pytest.mark.parametrize("shape", [(1, 100, 2), (2, 10, 18), (2, 10, 500), (2, 1, 1), (2, 9, 0)])
def test_multivariate_factor_needs_enough_draws(shape, rng):
    assert np.isnan(coda.gelman_rubin_multivariate(rng.normal(size=shape)))


def test_a_grossly_shifted_chain_fails_the_stationarity_test(rng):
    draws = rng.normal(size=(1, 1000))
    draws[:, :490] += 20
    result = coda.heidelberger_welch(draws)
    assert result.statistic > 100  # where a four-term series would pass it
    assert result.p_value < 1e-100
    assert not result.stationary


@pytest.mark.parametrize(
    ("length", "r"), [(234, np.nan), (235, 0.02), (936, 0.02), (937, 0.01), (3746, 0.005)]
)
def test_raftery_lewis_takes_the_finest_accuracy_it_can(length, r, rng):
    result = coda.raftery_lewis(rng.normal(size=(1, length)))
    assert_array_equal(result.r, r)
    assert np.isnan(result.total) == np.isnan(r)


def test_hpd_takes_the_lowest_of_equally_short_intervals():
    assert_array_equal(coda.hpd([[4, 3, 2, 1, 0]], 0.5, pooled=True), [0, 2])


def test_autocorrelation_beyond_the_chain_is_missing():
    assert_allclose(coda.autocorrelation([[1, -1, 1, -1]], [1, 3, 4]), [[-0.75, -0.25, np.nan]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda draws: coda.geweke(draws[0]), r"draws\[None\]"),
        (lambda draws: coda.geweke(draws, first=0.6), "overlap"),
        (lambda draws: coda.hpd(draws, 95), "prob is 95"),
        (lambda draws: coda.raftery_lewis(draws, r=0), "r is 0"),
        (lambda draws: coda.autocorrelation(draws, [-1]), "lags"),
        (lambda draws: coda.heidelberger_welch(draws, tolerance=0), "tolerance"),
    ],
)
def test_bad_arguments(call, message, rng):
    with pytest.raises(InputError, match=message):
        call(rng.normal(size=(2, 50)))
