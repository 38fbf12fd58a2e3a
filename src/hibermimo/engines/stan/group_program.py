"""The data of stan/groups.stan, and the conversion of its draws to the model's parameters."""

from collections.abc import Sequence, Sized
from dataclasses import replace

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.engines.stan.base_program import StanDraws, StanProgram
from hibermimo.engines.stan.compilation import get_source_path
from hibermimo.engines.stan.posterior_mode import PosteriorMode
from hibermimo.engines.stan.sampler_coordinates import PositiveTransform
from hibermimo.engines.stan.scale_posterior import ScalePosterior
from hibermimo.links import LOGIT
from hibermimo.model.parameters import Parameters
from hibermimo.model.prior_stan_data import StanValues
from hibermimo.model.row_patterns import encode_distinct_rows
from hibermimo.model.structure import Model

# A block's patterns share a quadrature grid and a matrix product. A larger block would share more
# cells, but evaluate more nodes that a pattern does not need.
_MAX_PATTERNS_PER_BLOCK = 32
_MAX_CELLS_PER_BLOCK = 64


class GroupProgram(StanProgram):
    """Membership per group, no offset, and no random effect but the intercept."""

    source = get_source_path("groups")
    outputs = ("coefficient", "sigma", "log_odds", "log_shape")
    _mode: PosteriorMode

    @staticmethod
    def supports_model(model: Model) -> bool:
        has_only_intercepts = model.is_intercept[model.effect_terms].all()
        return bool(model.spec.per_group and has_only_intercepts and not model.spec.offsets)

    @property
    def dimension(self) -> int:
        return self.model.layout.free_parameter_count

    def _build_specific_data(self) -> StanValues:
        return {
            **self.model.priors.stan_data.coefficients,
            "selection": self._build_selection_matrices(),
            **self._build_unit_data(),
            **self._build_approximation_data(),
        }

    def _build_unit_data(self) -> StanValues:
        """Return the distinct groups, their patterns, and the patterns' cells, in blocks."""
        parameterization, link = self._mode.parameterization, self.model.link
        units, is_logit = parameterization.units, link.code == LOGIT
        row_counts = np.diff(units.row_starts)
        row_pattern = np.repeat(np.arange(len(row_counts)), row_counts)
        trials = units.success_count + units.failure_count
        pattern_trials = np.bincount(row_pattern, trials)
        information = pattern_trials * link.max_trial_information
        information += (0.8 / link.max_quadrature_step) ** 2

        # The logit's log-likelihood is linear in the successes, so its cells are single failures.
        linear_successes = units.success_count * is_logit
        statistic = np.add.reduceat(units.x * linear_successes[:, None], units.row_starts[:-1])
        ones = np.ones_like(trials)
        success_count, failure_count, multiplicity = (
            (0 * trials, ones, trials)
            if is_logit
            else (units.success_count, units.failure_count, ones)
        )
        row_cell = encode_distinct_rows(np.column_stack([units.x, success_count, failure_count]))
        blocks = _partition_patterns(
            np.split(row_cell, units.row_starts[1:-1]),
            units.label,
            np.bincount(row_pattern, units.success_count) / pattern_trials,
        )
        cell_rows, incidence = zip(
            *(
                _build_incidence(block, units.row_starts, row_cell, multiplicity)
                for block in blocks
            ),
            strict=True,
        )
        patterns, rows = np.concatenate(blocks), np.concatenate(cell_rows)
        return {
            "column_count": parameterization.column_count,
            "unit_count": len(units.pattern),
            "frequency_weights": units.frequency_weights,
            "unit_pattern": np.argsort(patterns)[units.pattern] + 1,
            "sufficient_statistic": units.statistic_difference + statistic[units.pattern],
            "membership_design": units.m,
            "label_indicator": self._build_label_indicator(units.label[units.pattern]),
            "log_binomial_constant": parameterization.log_likelihood_constant,
            "pattern_count": len(patterns),
            "pattern_successes": np.bincount(row_pattern, linear_successes)[patterns],
            "cell_count": len(rows),
            "design": units.x[rows],
            "success_count": success_count[rows],
            "failure_count": failure_count[rows],
            "block_count": len(blocks),
            "patterns_before": _accumulate_lengths(blocks),
            "cells_before": _accumulate_lengths(cell_rows),
            "entries_before": _accumulate_lengths(incidence),
            "incidence": np.concatenate(incidence),
            "block_label": np.array([units.label[block[0]] + 1 for block in blocks]),
            "max_information": np.array([information[block].max() for block in blocks]),
        }

    def _build_approximation_data(self) -> StanValues:
        """Return the normal approximation at the mode, with the sigmas made unconstrained."""
        layout, approximation = self.model.layout, self._mode.approximation
        sd = np.sqrt(np.diag(approximation.covariance))
        sigmas = layout.coefficient_indices.count + np.arange(layout.sigma_indices.count)
        # A sigma's mode may be zero, but its posterior is not centred there.
        location = np.hypot(approximation.mean[sigmas], 0.5 * sd[sigmas])
        transform = PositiveTransform.from_posterior(
            ScalePosterior(location, sd[sigmas]), self.model.priors.sigma_family
        )
        mean, multiplier = approximation.mean.copy(), sd.copy()
        mean[sigmas], multiplier[sigmas] = transform.offset, transform.multiplier
        correlation = approximation.covariance / np.outer(sd, sd)
        return {
            "approximate_mean": mean,
            "approximate_cholesky": multiplier[:, None] * np.linalg.cholesky(correlation),
            "sigma_unit": transform.unit,
        }

    def _convert_draws(self, draws: StanDraws, rng: np.random.Generator) -> Parameters:
        parameterization = self._mode.parameterization
        coefficients, sigma_slot = draws["coefficient"], parameterization.column_count
        expanded = np.zeros((len(coefficients), *parameterization.shape))
        selection = self._build_selection_matrices()
        expanded[..., :sigma_slot] = np.tensordot(coefficients, selection, (1, 2))
        expanded[..., sigma_slot] = draws["sigma"] if self.model.spec.is_multilevel else 0
        expanded[..., sigma_slot + 1 :] = self._reshape_by_component(draws["log_odds"])
        return replace(parameterization.to_parameters(expanded), shape=np.exp(draws["log_shape"]))


def _partition_patterns(cells: list[Ints], labels: Ints, success_rates: Floats) -> list[Ints]:
    """Return the indices of the patterns in each block. The arguments are all by pattern.

    A block has one label, and patterns with similar success rates, which need similar nodes.
    """
    blocks: list[list[int]] = []
    block_cells: set[int] = set()
    for pattern in np.lexsort((success_rates, labels)):
        block_cells.update(cells[pattern].tolist())
        if (
            not blocks
            or len(block_cells) > max(_MAX_CELLS_PER_BLOCK, len(cells[pattern]))
            or len(blocks[-1]) == _MAX_PATTERNS_PER_BLOCK
            or labels[blocks[-1][0]] != labels[pattern]
        ):
            blocks.append([])
            block_cells = set(cells[pattern].tolist())
        blocks[-1].append(pattern)
    return [np.array(block) for block in blocks]


def _build_incidence(
    patterns: Ints, row_starts: Ints, row_cell: Ints, multiplicity: Floats
) -> tuple[Ints, Floats]:
    """Return one row for each distinct cell of a block, and the block's incidence matrix.

    The matrix is (pattern, cell), flattened in column-major order, and holds the `multiplicity` of
    the pattern's row in that cell.
    """
    by_pattern = [np.arange(*row_starts[pattern : pattern + 2]) for pattern in patterns]
    rows = np.concatenate(by_pattern)
    _, first, cell = np.unique(row_cell[rows], return_index=True, return_inverse=True)
    member = np.repeat(np.arange(len(patterns)), list(map(len, by_pattern)))
    transposed = np.zeros((len(first), len(patterns)))
    transposed[cell, member] = multiplicity[rows]
    return rows[first], transposed.ravel()


def _accumulate_lengths(parts: Sequence[Sized]) -> Ints:
    """Return the total length of the `parts` before each one, and then that of all."""
    return np.cumulative_sum([len(part) for part in parts], include_initial=True)
