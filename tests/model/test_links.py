"""Every entry of `LINKS` has a kernel that agrees with its stated properties."""

from typing import get_args

import numpy as np
import pytest
from grouped import apply_inverse_link
from terms import assert_close

from hibermimo.likelihood.kernels import compute_binomial_log_likelihoods, compute_inverse_link
from hibermimo.links import LINKS, Link


def test_links_have_their_names_and_consecutive_codes():
    assert tuple(LINKS) == get_args(Link.__value__)
    assert [link.code for link in LINKS.values()] == list(range(1, len(LINKS) + 1))


@pytest.mark.parametrize("name", LINKS)
def test_kernel_gives_the_inverse_link_and_its_complement(name):
    code, eta, shape = LINKS[name].code, np.linspace(-6, 2, 17)[:, None], np.array([[0.7, 1.6]])
    expected = apply_inverse_link(name, eta, shape[0])
    assert_close(compute_inverse_link(code, eta, shape), expected)
    log_failure = compute_binomial_log_likelihoods(code, eta, np.zeros(17), np.ones(17), shape)
    assert_close(log_failure, np.log1p(-expected))


@pytest.mark.parametrize("name", [name for name, link in LINKS.items() if not link.shape_names])
def test_latent_variance_is_that_of_the_inverse_link(name):
    eta = np.linspace(-40, 40, 16_001)
    mass = np.diff(compute_inverse_link(LINKS[name].code, eta[:, None], np.ones((1, 2)))[:, 0])
    assert_close(np.cov(eta[1:], aweights=mass, ddof=0), LINKS[name].latent_variance, atol=1e-4)
