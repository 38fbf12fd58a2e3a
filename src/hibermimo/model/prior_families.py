"""Densities, quantiles, draws and notation of the distributions that a prior can have."""

import numpy as np
from scipy import special

from hibermimo.arrays import Floats, Ints
from hibermimo.study.priors import LEARNED_DF, Prior


def compute_sigma_log_density(prior: Prior, sigma: Floats) -> Floats:
    """Return the log density of a standard deviation's prior, up to a constant."""
    first, last = prior.arguments[0], prior.arguments[-1]
    if prior.family == "half_normal":
        return -0.5 * (sigma / first) ** 2
    if prior.family == "half_student_t":
        return -0.5 * (first + 1) * np.log1p((sigma / last) ** 2 / first)
    return -(2 * first + 1) * np.log(sigma) - last / sigma**2


def compute_sigma_quantiles(prior: Prior, probabilities: Floats) -> Floats:
    """Return the quantiles of a standard deviation's prior."""
    first, last = prior.arguments[0], prior.arguments[-1]
    if prior.family == "half_normal":
        return np.asarray(first * special.ndtri((1 + probabilities) / 2))
    if prior.family == "half_student_t":
        return np.asarray(last * special.stdtrit(first, (1 + probabilities) / 2))
    return np.asarray(np.sqrt(last / special.gammainccinv(first, probabilities).clip(1e-200)))


def draw_lkj_factors(
    block_starts: Ints, lkj_shape: float, size: tuple[int, ...], rng: np.random.Generator
) -> Floats:
    """Draw Cholesky factors of block-diagonal LKJ correlation matrices, by (*size, effect, effect).

    Each is the row-normalised Bartlett factor of a Wishart matrix, whose correlations have the LKJ
    distribution. `block_starts` gives each effect the index of the first effect of its block.
    """
    is_same_block = block_starts[:, None] == block_starts
    is_correlated, effect_count = np.tril(is_same_block, -1), len(block_starts)
    if not is_correlated.any():
        return np.eye(effect_count)
    index_in_block = np.arange(effect_count) - block_starts
    factor = rng.standard_normal((*size, effect_count, effect_count)) * is_correlated
    degrees_of_freedom = 2 * lkj_shape + is_same_block.sum(axis=1) - 1 - index_in_block
    diagonal = np.sqrt(rng.chisquare(degrees_of_freedom, (*size, effect_count)))
    factor += diagonal[..., None] * np.eye(effect_count)
    return np.asarray(factor / np.linalg.norm(factor, axis=-1, keepdims=True))


def format_distribution(prior: Prior, is_signed: bool) -> str:
    """Return the prior in Markdown with LaTeX.

    A learned prior is normal if its parameters are signed, and half-normal otherwise.
    """
    a, b = (np.format_float_positional(prior.arguments[index], trim="-") for index in (0, -1))
    learned = "Normal}(0, " if is_signed else "HalfNormal}("
    notation = {
        "learned": rf"$\operatorname{{{learned}\tau^2)$, with its own $\tau$ learned from the data "
        rf"under a half-$t_{LEARNED_DF}$ with scale ${a}$,",
        "normal": rf"$\operatorname{{Normal}}({a}, {b}^2)$",
        "half_normal": rf"$\operatorname{{HalfNormal}}({a}^2)$",
        "half_student_t": rf"a half-$t_{{{a}}}$ with scale ${b}$",
        "gamma_precision": rf"$1/\sigma^2 \sim \operatorname{{Gamma}}({a}, \text{{rate }} {b})$",
        "lkj": rf"$\operatorname{{LKJ}}({a})$",
        "dirichlet": rf"a symmetric $\operatorname{{Dirichlet}}({a})$",
        "lognormal": rf"$\operatorname{{LogNormal}}(0, {a}^2)$",
    }
    return notation[prior.family]
