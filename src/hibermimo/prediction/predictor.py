"""Mean probabilities under scenarios, without holding all rows and draws at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.likelihood.mixture import average_over_components
from hibermimo.likelihood.pointwise import compute_row_weights, iterate_row_blocks
from hibermimo.likelihood.probabilities import compute_probabilities, mark_groups_as_new
from hibermimo.model.linear_predictor import compute_linear_predictor
from hibermimo.model.parameters import Parameters
from hibermimo.model.row_patterns import find_distinct_rows
from hibermimo.model.structure import Model
from hibermimo.prediction.mean_weights import MeanWeights
from hibermimo.prediction.scenarios import Scenario, find_dependent_columns, replace_columns
from hibermimo.readers.table import Table

# With more draws in a batch, a block has too few rows to repay gathering their coefficients.
_DRAW_BATCH_SIZE = 512
_MAX_ENCODED_CELLS = 1_000_000
# Below this, cached odds that overflow or underflow give 0 or 1 correctly under every scenario.
_MAX_LOG_ODDS_CHANGE = 300

# From draws and a block of rows: for each scenario, probabilities by (output, row, draw).
type _BlockFunction = Callable[[Parameters, Design], Iterator[Floats]]


@dataclass(frozen=True)
class Predictor:
    """Encoded rows, with the raw columns from which a scenario encodes them again."""

    model: Model
    design: Design
    table: Table

    def __len__(self) -> int:
        return len(self.design)

    def take_rows(self, rows: Ints) -> Self:
        """Return a predictor that is restricted to the row indices `rows`."""
        table = self.table.replace_cells(self.table.cells.iloc[rows])
        return replace(self, design=self.design.take_rows(rows), table=table)

    def move_to_new_groups(self) -> Self:
        """Return the same rows with their groups' effects and membership integrated out."""
        return replace(self, design=mark_groups_as_new(self.design))

    def merge_rows(self, scenario: Scenario) -> tuple[Self, Ints]:
        """Return the rows that are distinct under `scenario`, and each row's index among them.

        Their order does not depend on the table's, so neither does a sample of them.
        """
        design = self.design
        group = design.group * self.model.spec.is_grouped
        label = design.label * (scenario.component is None)
        names = [name for name in self.model.encoder.inputs if name not in scenario.values]
        codes = [pd.factorize(self.table[name], sort=True)[0] for name in names]
        first_rows, indices = find_distinct_rows(
            np.column_stack([group, design.level, label, *codes])
        )
        return self.take_rows(first_rows), indices

    def encode_scenarios(self, scenarios: Sequence[Scenario]) -> Design:
        """Return the rows under each scenario in turn, as one design.

        Raises `InputError` if a scenario leaves a term undefined.
        """
        count, first = len(self), scenarios[0]
        rows = self.take_rows(np.tile(range(count), len(scenarios))) if scenarios[1:] else self
        columns: dict[str, ArrayLike] = {}
        for name in first.values:
            columns[name] = np.repeat([scenario.values[name] for scenario in scenarios], count)
        for name in first.shifts:
            shifts = np.repeat([scenario.shifts[name] for scenario in scenarios], count)
            columns[name] = rows.table.get_numbers(name) + shifts
        design = replace_columns(self.model, rows.design, rows.table, columns)
        if first.component is None:
            return design
        labels = np.array([scenario.component for scenario in scenarios], dtype=np.int64)
        return replace(design, label=np.repeat(labels, count))

    def predict_means(
        self, parameters: Parameters, scenarios: Sequence[Scenario], weights: MeanWeights
    ) -> Floats:
        """Return the weighted means of P(event), with shape (scenario, mean, draw)."""
        if self._has_constant_changes(scenarios):
            x = self.take_rows(np.arange(1)).encode_scenarios(scenarios).x
            predict = partial(_predict_from_cached_odds, self.model, x[1:] - x[0])
            design = self.encode_scenarios(scenarios[:1])
            return self._sum_blocks(predict, len(scenarios), parameters, design, weights)

        # Many scenarios at a time, since encoding a few rows costs far more than predicting them.
        batch_size = max(1, _MAX_ENCODED_CELLS // max(self.design.x.size, 1))
        predict, means = partial(_predict_directly, self.model), []
        for batch in batched(scenarios, batch_size, strict=False):
            design, repeated = self.encode_scenarios(batch), weights.repeat_per_scenario(len(batch))
            sums = self._sum_blocks(predict, 1, parameters, design, repeated)
            means.append(sums.reshape(len(batch), len(weights.outputs), len(parameters)))
        return np.concatenate(means)

    def _has_constant_changes(self, scenarios: Sequence[Scenario]) -> bool:
        """Return whether the scenarios differ only by a change of `x` that all rows share.

        Under the logit link, and with no effect to integrate out, each scenario's odds are then
        the first one's times a factor that depends on the row only through its groups.
        """
        encoder, first = self.model.encoder, scenarios[0]
        if self.model.spec.link != "logit" or len(scenarios) == 1 or (self.design.level < 0).any():
            return False
        if first.shifts or any(scenario.component != first.component for scenario in scenarios):
            return False
        changed = find_dependent_columns(self.model, first.values)
        other_inputs = set(encoder.inputs) - set(first.values)
        interacting = find_dependent_columns(self.model, other_inputs).get("x", [])
        return (
            list(changed) == ["x"]
            and set(changed["x"]).isdisjoint(interacting)
            and all(first.values.keys().isdisjoint(term.labels) for term in encoder.groupings)
        )

    def _sum_blocks(
        self,
        predict: _BlockFunction,
        scenario_count: int,
        parameters: Parameters,
        design: Design,
        weights: MeanWeights,
    ) -> Floats:
        """Accumulate the means by (scenario, mean, draw), over blocks of rows and of draws."""
        draw_count, component_count = len(parameters), self.model.spec.components
        output_count = component_count + (component_count > 1)
        sums = np.zeros((scenario_count, len(weights.outputs), draw_count))
        starts = range(0, draw_count, _DRAW_BATCH_SIZE)
        slices = [slice(start, start + _DRAW_BATCH_SIZE) for start in starts]
        batches = [parameters.take_draws(draws) for draws in slices]
        for block in iterate_row_blocks(design, min(draw_count, _DRAW_BATCH_SIZE)):
            rows = design.take_rows(block)
            means, matrix = weights.build_block_matrix(block, output_count)
            for draws, batch in zip(slices, batches, strict=True):
                for scenario_sums, values in zip(sums, predict(batch, rows), strict=True):
                    scenario_sums[means, draws] += matrix @ values.reshape(-1, len(batch))
        return sums


def _predict_directly(model: Model, parameters: Parameters, rows: Design) -> Iterator[Floats]:
    """Yield the probabilities of `rows`, whose scenarios are already encoded, once."""
    yield compute_probabilities(model, parameters, rows)


def _predict_from_cached_odds(
    model: Model, x_changes: Floats, parameters: Parameters, rows: Design
) -> Iterator[Floats]:
    """Yield the probabilities of `rows`, and then of `rows` with each of `x_changes` added to x.

    The linear predictor and its exponential are computed once, for all the scenarios. Each
    result overwrites the one before.
    """
    changes, patterns = _compute_log_odds_changes(model, parameters, rows, x_changes)
    if not np.abs(changes).max() < _MAX_LOG_ODDS_CHANGE:  # as under separation
        for x in (rows.x, *(rows.x + x_change for x_change in x_changes)):
            yield compute_probabilities(model, parameters, replace(rows, x=x))
        return
    count, weights = model.spec.components, compute_row_weights(parameters, rows)
    odds_against = np.empty((count, len(rows), len(parameters)))
    for component, odds in enumerate(odds_against):
        np.negative(compute_linear_predictor(model, parameters, rows, component), out=odds)
    with np.errstate(over="ignore"):
        np.exp(odds_against, out=odds_against)
    outputs = np.empty((count + (count > 1), len(rows), len(parameters)))
    within = outputs[-count:]
    for factors in (None, *np.exp(-changes)):
        odds = odds_against
        if factors is not None:
            with np.errstate(over="ignore"):
                odds = np.multiply(odds_against, factors[:, patterns], out=within)
        np.reciprocal(np.add(odds, 1, out=within), out=within)
        if count > 1:
            outputs[0] = average_over_components(within, weights, rows.label)
        yield outputs


def _compute_log_odds_changes(
    model: Model, parameters: Parameters, rows: Design, x_changes: Floats
) -> tuple[Floats, Ints]:
    """Return what `x_changes` add to the linear predictor, and each row's pattern.

    The changes have shape (change, component, pattern, draw). A pattern is a run of rows with the
    same levels and group predictors. If no changed term varies by group, there is one pattern,
    whose index has length 1 so that it broadcasts.
    """
    varying = [*model.layout.gamma_terms, *(k for term in model.random_terms for k in term.columns)]
    is_first = np.ones(1, dtype=bool)
    if x_changes[:, varying].any():
        differs = np.diff(np.column_stack([rows.level, rows.w]), axis=0).any(axis=1)
        is_first = np.append(is_first, differs)
    first_rows = np.flatnonzero(is_first)
    design = rows.take_rows(np.repeat(first_rows, len(x_changes)))
    x = np.tile(x_changes, (len(first_rows), 1))
    design = replace(design, x=x, offsets=design.offsets[:, :0])
    components = range(model.spec.components)
    changes = np.array([compute_linear_predictor(model, parameters, design, c) for c in components])
    shape = (len(components), len(first_rows), len(x_changes), len(parameters))
    return changes.reshape(shape).transpose(2, 0, 1, 3), is_first.cumsum() - 1
