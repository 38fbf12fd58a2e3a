"""Helpers of all diagnostics: validation of the draws, evaluation in blocks, and centring."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from hibermimo.arrays import Bools, Floats
from hibermimo.errors import InputError

# 2 MB of draws: a block and its temporaries stay in the processor's cache.
BLOCK_SIZE = 2**18
# A standard deviation below this fraction of the mean is rounding error (45 ulp).
_RELATIVE_ROUNDING_ERROR = 1e-14

type Statistic = Callable[[Floats], Sequence[Floats]]


def to_draw_array(draws: ArrayLike) -> Floats:
    """Return `draws` as floats shaped (chain, draw, *parameters), or raise `InputError`."""
    values = np.asarray(draws, dtype=np.float64)
    if values.ndim < 2 or 0 in values.shape[:2]:
        raise InputError(
            f"The draws have shape {values.shape}, but need the shape (chain, draw, ...) with at "
            "least one of each. For a single chain, pass draws[None]."
        )
    return values


def check_probability(name: str, value: float) -> None:
    """Raise `InputError` unless the argument `name` has a `value` strictly between 0 and 1."""
    if not 0 < value < 1:
        raise InputError(f"{name} is {value}, but must lie strictly between 0 and 1.")


def map_parameters(statistic: Statistic, draws: Floats) -> list[Floats]:
    """Apply a statistic to contiguous blocks shaped (parameter, chain, draw).

    Each of its results has the block's parameters first, and comes back with all the parameters
    last. A chain with any non-finite draw is passed as all NaN, so that none is partly used.
    """
    chain_count, length, *parameter_shape = draws.shape
    parameter_count = math.prod(parameter_shape)
    flat = draws.reshape(chain_count, length, parameter_count)
    parameters_per_block = max(1, BLOCK_SIZE // (chain_count * length))
    results = []
    with np.errstate(all="ignore"):
        for start in range(0, max(parameter_count, 1), parameters_per_block):
            block = flat[:, :, start : start + parameters_per_block].transpose(2, 0, 1).copy()
            block[~np.isfinite(block).all(axis=-1)] = np.nan
            results.append(statistic(block))
    joined = [np.concatenate(parts) for parts in zip(*results, strict=True)]
    return [np.moveaxis(x, 0, -1).reshape((*x.shape[1:], *parameter_shape)) for x in joined]


def map_chains(statistic: Statistic, draws: Floats) -> list[Floats]:
    """Apply a statistic to blocks shaped (series, draw); results are (chain, ..., *parameters)."""

    def evaluate_block(block: Floats) -> list[Floats]:
        results = statistic(block.reshape(-1, block.shape[-1]))
        return [result.reshape(*block.shape[:2], *result.shape[1:]) for result in results]

    return map_parameters(evaluate_block, draws)


def is_rounding_error(variance: Floats, mean: Floats) -> Bools:
    """Return whether values with this `variance` and `mean` are constant up to rounding."""
    return variance <= (_RELATIVE_ROUNDING_ERROR * mean) ** 2


def centre_series(series: Floats) -> Floats:
    """Return the deviations from the mean along the last axis; exactly zero for a constant."""
    mean = series.mean(axis=-1)
    deviations: Floats = series - mean[..., None]
    variance = np.vecdot(deviations, deviations) / series.shape[-1]
    deviations[is_rounding_error(variance, mean)] = 0.0
    return deviations


def create_nan_array(count: int) -> Floats:
    """Return the result for `count` series to which a statistic does not apply."""
    return np.full(count, np.nan)
