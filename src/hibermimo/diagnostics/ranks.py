"""Rank-normalised split R-hat and effective sample sizes, from ArviZ's estimators.

Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021), Bayesian Anal. 16, 667-718.

ArviZ is passed chains that are already split and ranked. By default it ranks each parameter
three times, one at a time; gives no R-hat for a single chain; and folds chains of odd length
about a median that omits their middle draws.
"""

import numpy as np
from scipy import special

from hibermimo.arrays import Floats
from hibermimo.diagnostics.series import centre_series, create_nan_array, map_parameters

# ArviZ's default follows its configurable interval, which is 89%.
_TAIL_PROBABILITIES = (0.05, 0.95)
# ArviZ needs four draws in each half.
MIN_CHAIN_LENGTH = 8


def compute_rank_diagnostics(draws: Floats) -> list[Floats]:
    """Return R-hat, bulk ESS and tail ESS, each shaped (*parameters); NaN for a constant."""
    # Imported here because it takes a second, which a command that diagnoses nothing need not pay.
    from arviz_stats.base import array_stats

    chain_count, length = draws.shape[:2]
    ranked_count = 2 * chain_count * (length // 2)
    # Ranks 1, 1.5, 2, ...: ties share their average rank.
    scores = special.ndtri(
        (np.arange(2, 2 * ranked_count + 1) / 2 - 3 / 8) / (ranked_count + 1 / 4)
    )

    def diagnose_block(block: Floats) -> list[Floats]:
        rhat, bulk, tail = (create_nan_array(len(block)) for _ in range(3))
        pooled = block.reshape(len(block), chain_count * length)
        is_varying = np.abs(centre_series(pooled)).max(axis=-1) > 0
        if length < MIN_CHAIN_LENGTH or not is_varying.any():
            return [rhat, bulk, tail]
        block, ordered = block[is_varying], np.sort(pooled[is_varying], axis=-1)
        median = (
            ordered[:, (chain_count * length - 1) // 2] + ordered[:, chain_count * length // 2]
        ) / 2
        bulk_scores = _to_normal_scores(_split_chains(block), scores)
        folded_scores = _to_normal_scores(
            _split_chains(np.abs(block - median[:, None, None])), scores
        )
        rhat[is_varying] = np.fmax(
            array_stats.rhat(bulk_scores, method="identity"),
            array_stats.rhat(folded_scores, method="identity"),
        )
        bulk[is_varying] = array_stats.ess(bulk_scores, method="identity")
        # No draw exceeds the upper quantile of a 0/1 quantity, so it has no tail to measure.
        has_tail = (
            ordered[:, int(_TAIL_PROBABILITIES[1] * (chain_count * length - 1))] < ordered[:, -1]
        )
        tail_ess = array_stats.ess(block, method="tail", prob=_TAIL_PROBABILITIES)
        tail[is_varying] = np.where(has_tail, tail_ess, np.nan)
        return [rhat, bulk, tail]

    return map_parameters(diagnose_block, draws)


def _split_chains(block: Floats) -> Floats:
    """Return a (parameter, chain, draw) block with each chain's two halves as separate chains."""
    half = block.shape[-1] // 2
    return np.concatenate([block[..., :half], block[..., -half:]], axis=1)


def _to_normal_scores(block: Floats, scores: Floats) -> Floats:
    """Replace each draw by the score of its rank among all the chains of its parameter."""
    result = np.empty(block.shape)
    for draws, output in zip(block, result.reshape(len(block), -1), strict=True):
        order = draws.argsort(axis=None)
        ordered = draws.take(order)
        is_distinct = ordered[1:] != ordered[:-1]
        if is_distinct.all():
            output[order] = scores[::2]
        else:
            edges = np.concatenate([[0], np.flatnonzero(is_distinct) + 1, [draws.size]])
            output[order] = scores[edges[:-1] + edges[1:] - 1].repeat(np.diff(edges))
    return result
