"""Every statistic equals R's, except where the manual says it should not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from hibermimo import coda
from hibermimo.diagnostics.table import compute_convergence

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-8, atol=0, strict=True)


def test_gelman_rubin(reference):
    result = coda.gelman_rubin(reference.draws)
    rows = reference.results["gelman"]["value"]["psrf"]
    assert_close(result.point, reference.get_column(rows, "point"))
    assert_close(result.upper, reference.get_column(rows, "upper"))


@pytest.mark.parametrize(("columns", "key"), [(4, "good"), (10, "noconst"), (11, "noconst")])
def test_multivariate_factor_has_the_papers_constant(reference, columns, key):
    expected = reference.results["mpsrf_with_paper_factor"][key]["sqrt_form"]
    assert_close(coda.gelman_rubin_multivariate(reference.draws[..., :columns]), expected)


def test_spectrum_and_effective_size(reference):
    draws = reference.draws
    assert_close(coda.spectrum0(draws), reference.get_per_chain("spectrum0_ar", "spec"))
    assert_close(coda.effective_size(draws), reference.get_pooled("effectiveSize"))
    assert_close(
        coda.effective_size(draws, per_chain=True), reference.get_per_chain("effectiveSize")
    )


def test_autocorrelation(reference):
    lags = (0, 1, 5, 10, 50)
    expected = np.stack([reference.get_per_chain("autocorr", f"Lag {lag}") for lag in lags], axis=1)
    assert_close(coda.autocorrelation(reference.draws, lags), expected)


def test_geweke(reference):
    assert_close(coda.geweke(reference.draws), reference.get_per_chain("geweke"))


def test_heidelberger_welch(reference):
    result = coda.heidelberger_welch(reference.draws)
    assert_array_equal(result.stationary, reference.get_per_chain("heidel", "stest") == 1)
    assert_array_equal(result.precise, reference.get_per_chain("heidel", "htest") == 1)
    assert_array_equal(result.start, reference.get_per_chain("heidel", "start"))
    assert_close(result.mean, reference.get_per_chain("heidel", "mean"))
    assert_close(result.halfwidth, reference.get_per_chain("heidel", "halfwidth"))
    p_value = reference.get_per_chain("heidel", "pvalue")
    accurate_in_r = ~(result.statistic > 1.46)
    assert np.isfinite(result.p_value[accurate_in_r]).any()
    assert_close(result.p_value[accurate_in_r], p_value[accurate_in_r])


def test_truncation_alone_explains_the_other_p_values_of_r(reference):
    statistic = coda.heidelberger_welch(reference.draws).statistic[..., None]
    k = np.arange(4)
    exponent = (4 * k + 1) ** 2 / (16 * statistic)
    terms = special.binom(k - 0.5, k) * np.sqrt((4 * k + 1) / statistic) / np.pi
    terms *= np.exp(-exponent) * special.kv(0.25, exponent) * (exponent <= -np.log(1e-5))
    # Compared as distribution functions: one minus the sum has lost its last digits.
    assert_allclose(terms.sum(axis=-1), 1 - reference.get_per_chain("heidel", "pvalue"), rtol=1e-11)


@pytest.mark.parametrize(
    ("call", "q", "r"),
    [("raftery", 0.025, 0.005), ("raftery_r01", 0.025, 0.01), ("raftery_q975_r01", 0.975, 0.01)],
)
def test_raftery_lewis(reference, call, q, r):
    result = coda.raftery_lewis(reference.draws, q=q, r=r)
    first_chain = reference.results["per_chain"][0][call]["value"]
    if first_chain.get("too_short"):
        assert result.minimum == first_chain["Nmin"]
        assert np.isnan([result.burn_in, result.total, result.dependence]).all()
    else:
        assert result.minimum == first_chain["iid"]["Nmin"]
        assert_array_equal(result.burn_in, reference.get_per_chain(call, "M"))
        assert_array_equal(result.total, reference.get_per_chain(call, "N"))
        assert_close(result.dependence, reference.get_per_chain(call, "I"))


@pytest.mark.parametrize("end", ["lower", "upper"])
def test_hpd(reference, end):
    assert_close(getattr(coda.hpd(reference.draws), end), reference.get_per_chain("hpd95", end))
    for percent in (90, 95):
        pooled = coda.hpd(reference.draws, percent / 100, pooled=True)
        assert_close(getattr(pooled, end), reference.get_pooled(f"hpd{percent}_pooled", end))


def test_convergence_equals_the_posterior_package(reference):
    result = compute_convergence(reference.draws)
    assert list(result) == ["rhat", "ess_bulk", "ess_tail"]
    for name in result:
        assert_close(result[name].to_numpy(), reference.get_pooled("posterior", name))
