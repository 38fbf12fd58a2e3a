"""G² and X²: a latent class model against the saturated multinomial of the response patterns.

Both models are fitted to the answered items, the saturated one by EM (Fuchs 1982). If items are
missing at random, the probability of their being missing cancels from the likelihood ratio.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from hibermimo.answers.context import AnswerContext
from hibermimo.answers.item_responses import ItemResponses
from hibermimo.arrays import Bools, Floats
from hibermimo.model.row_patterns import find_distinct_rows

_MIN_COUNT_PER_CELL = 5  # of complete responses, on average; with fewer, no statistic is χ²
_MAX_COMPLETIONS = 1_000_000  # of all the incomplete patterns together
_MAX_ITERATIONS = 5000
_TOLERANCE = 1e-6  # of the log-likelihood's gain in an EM step
_MIN_OCCUPIED_COUNT = 0.05  # a cell with a smaller fitted count is converging to zero


@dataclass(frozen=True)
class SaturatedModel:
    """The multinomial over the cells (complete patterns) that agree with an observed pattern."""

    compatibility: sparse.csr_array  # (observed pattern, cell): 1 where they agree
    cell_probabilities: Floats

    @classmethod
    def from_patterns(cls, responses: Floats, is_answered: Bools, counts: Floats) -> Self | None:
        """Fit distinct patterns by (pattern, item), or return None if they allow too many cells."""
        if (2.0 ** (~is_answered).sum(axis=1) - 1).sum() > _MAX_COMPLETIONS:
            return None
        bits = 1 << np.arange(responses.shape[1])
        patterns, cells = np.arange(len(counts)), responses.astype(np.int64) @ bits
        for bit, is_missing in zip(bits, ~is_answered.T, strict=True):
            is_split = is_missing[patterns]
            patterns = np.append(patterns, patterns[is_split])
            cells = np.append(cells, cells[is_split] + bit)
        columns = np.unique(cells, return_inverse=True)[1]
        compatibility = sparse.csr_array((np.ones(len(cells)), (patterns, columns)))
        return cls(compatibility, _maximise_by_em(compatibility, counts))

    @property
    def pattern_probabilities(self) -> Floats:
        return np.asarray(self.compatibility @ self.cell_probabilities)

    def count_unidentified_parameters(self, person_count: int) -> int:
        """Return the dimension in which occupied cells can vary with the likelihood unchanged.

        It is positive where an answer always leads to a skipped item, as after a filter question.
        """
        is_complete = self.compatibility.sum(axis=1) == 1
        is_occupied = person_count * self.cell_probabilities > _MIN_OCCUPIED_COUNT
        is_open = is_occupied & (is_complete @ self.compatibility == 0)
        columns = self.compatibility[:, np.flatnonzero(is_open)]
        gram = (columns.T @ columns).toarray()
        return int(len(gram) - np.linalg.matrix_rank(gram, hermitian=True)) if len(gram) else 0


def compute_item_fit(context: AnswerContext) -> list[pd.DataFrame]:
    """Tabulate G² and X² over everybody's response patterns, with p-values where those are valid.

    Everyone must have the same probabilities, so the item must be the model's only predictor.
    """
    model, items = context.model, context.compute_once(ItemResponses.from_context)
    if items is None or len(model.encoder.inputs) != 1:
        return []
    people, codes = find_distinct_rows(items.responses + items.is_answered)
    counts, person_count = np.bincount(codes, items.weight), len(codes)
    saturated = SaturatedModel.from_patterns(
        items.responses[people], items.is_answered[people], counts
    )
    if saturated is None:
        return []
    fitted = (items.shares * np.exp(items.log_likelihoods)).sum(axis=0)[people]
    ratios = saturated.pattern_probabilities / fitted.clip(1e-300)
    # A pattern's expected count is its count over its ratio, and the unobserved ones have the rest.
    statistics = np.clip([2 * counts @ np.log(ratios), counts @ ratios - person_count], 0, None)

    cell_count = 2 ** len(items.names)
    df, p_value = cell_count - 1 - model.layout.free_parameter_count, np.full(2, np.nan)
    if items.is_answered.all(axis=1).sum() >= _MIN_COUNT_PER_CELL * cell_count:
        df -= saturated.count_unidentified_parameters(person_count)
        # With known labels, the estimates do not maximise the likelihood of the patterns alone.
        if df > 0 and not model.encoder.survey and (items.label < 0).all():
            corrected = statistics / [_compute_williams_factor(items), 1]
            p_value = context.draws.inference.compute_p_value(corrected, df)
    table = pd.DataFrame({"statistic": ["G2", "X2"], "value": statistics})
    return [table.assign(df=df, people=person_count, p_value=p_value)]


def _compute_williams_factor(items: ItemResponses) -> float:
    """Return the factor by which small expected counts inflate G² (Williams 1976).

    The counts are those of the complete responses, which alone distinguish all the cells.
    """
    complete = np.flatnonzero(items.is_answered.all(axis=1))
    cells = items.shares[:, complete[0], None]
    for probability in items.probabilities[:, complete[0]].T[..., None]:
        cells = np.hstack([cells * (1 - probability), cells * probability])
    # Below an expected count of 1, a cell's excess stops growing.
    expected_counts = (len(complete) * cells.sum(axis=0)).clip(1)
    return float(1 + (1 / expected_counts).sum() / (6 * (len(expected_counts) - 1)))


def _maximise_by_em(compatibility: sparse.csr_array, counts: Floats) -> Floats:
    """Return the cells' maximum likelihood probabilities, by adaptively over-relaxed EM."""
    transposed, cell_count = sparse.csr_array(compatibility.T), compatibility.shape[1]
    cells = np.full(cell_count, 1 / cell_count)
    patterns, exponent = compatibility @ cells, 1.0
    for _ in range(_MAX_ITERATIONS):
        factors = transposed @ (counts / patterns)
        # An exponent of 1 is the EM step, which cannot lower the likelihood.
        proposal = (cells * (factors / factors.max()) ** exponent).clip(1e-100)
        proposal /= proposal.sum()
        proposed_patterns = compatibility @ proposal
        gain = counts @ np.log(proposed_patterns / patterns)
        if gain > 0:
            cells, patterns = proposal, proposed_patterns
        if gain < _TOLERANCE and exponent == 1:
            break
        exponent = 1.0 if gain < _TOLERANCE else 1.5 * exponent
    return cells
