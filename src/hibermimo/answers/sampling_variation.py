"""How a sampling design reaches a mean over the fitted rows.

Another sample would give other parameters, and other rows to average over. Each draw therefore
gives every sampling unit a standard normal multiplier, which perturbs the unit's weight. The
multipliers reproduce the draw's parameters through the units' scores, so that the draws of a mean
have the variance of its full linearisation, with the covariance of the two parts (Graubard and
Korn 1999).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.engines.ml.linearisation import Linearisation
from hibermimo.engines.ml.sandwich import sum_scores
from hibermimo.fitting.draws import select_even_indices
from hibermimo.intervals import compute_widening
from hibermimo.likelihood.density import LogDensity
from hibermimo.likelihood.parameterization import UnconstrainedParameterization
from hibermimo.model.sampling_units import SamplingUnits
from hibermimo.model.structure import Model
from hibermimo.prediction.mean_weights import MeanWeights

_MIN_BUCKET_COUNT = 100
_MIN_WIDENING_RATIO = 1.01


@dataclass(frozen=True)
class UnitTotals:
    """Each sampling unit's part of several weighted means. A pair is one mean and one unit."""

    means: Ints  # (pair,)
    units: Ints  # (pair,)
    weights: Floats  # (pair,); those of a mean sum to 1
    sums: Floats  # (scenario, pair), of the weighted probabilities at the estimate

    def sum_by_mean(self, values: Floats, mean_count: int) -> Floats:
        """Return the sum of `values`, by pair, over each mean's units."""
        return np.asarray(np.bincount(self.means, values, mean_count))


@dataclass(frozen=True)
class SampledMeans:
    """Draws of means over a sample, by (scenario, mean, draw)."""

    unscaled_draws: Floats  # to first order, so that their sd is the standard error
    draws: Floats  # widened by Student's t, so that their quantiles are the interval
    degrees_of_freedom: Ints  # (mean,)


@dataclass(frozen=True)
class SamplingVariation:
    """The units' multipliers in each draw, as `noise @ buckets + axis_weights @ loadings`."""

    units: SamplingUnits
    noise: Floats  # (draw, bucket), independent of the parameters
    # (bucket, unit). Units that outnumber the buckets share them, with random signs.
    buckets: sparse.csr_array
    axis_weights: Floats  # (draw, axis)
    loadings: Floats  # (axis, unit)
    uncentred_loadings: Floats  # (unit, axis), before the centring within strata
    normal_scores: Floats  # (draw, axis)

    @classmethod
    def from_fit(cls, model: Model, design: Design, linearisation: Linearisation) -> Self:
        """Recompute the units' scores, which reveal their rows and so are not stored."""
        units, rng = SamplingUnits.from_design(model, design), np.random.default_rng(0)
        density = LogDensity(UnconstrainedParameterization(model, design))
        scores = sum_scores(density, units, linearisation.point) @ linearisation.score_loadings
        loadings = units.compute_deviations(scores).T
        noise = _draw_orthogonal_noise(linearisation.normal_scores, len(units), rng)
        indices = np.arange(len(units))
        signs = rng.choice([-1.0, 1.0], len(units))
        buckets = sparse.csr_array((signs, (indices % noise.shape[1], indices)))
        # Remove from the noise just the variance that the parameters' scores supply.
        explained, directions = np.linalg.eigh(loadings @ loadings.T)
        removal = directions / (1 + np.sqrt((1 - explained).clip(0))) @ directions.T
        axis_weights = linearisation.normal_scores - noise @ (buckets @ loadings.T) @ removal
        return cls(
            units, noise, buckets, axis_weights, loadings, scores, linearisation.normal_scores
        )

    def take_rows(self, rows: Ints) -> Self:
        """Return the same multipliers for the row indices `rows`."""
        return replace(self, units=self.units.take_rows(rows))

    def perturb_means(
        self,
        draw_means: Floats,
        weights: MeanWeights,
        totals: UnitTotals,
        population_draws: Floats | None,
    ) -> SampledMeans:
        """Add the rows' variation to `draw_means`, by (scenario, mean, draw).

        `draw_means` are at evenly thinned draws. If those also draw the fitted groups' effects or
        classes, `population_draws` has their other parameters by (draw, parameter).
        """
        mean_count = len(weights.outputs)
        centres = np.array([totals.sum_by_mean(sums, mean_count) for sums in totals.sums])
        # Half a row at each end keeps the log odds of a mean of 0 or 1 on the scale of the data.
        padding = (weights.matrix**2).sum(axis=1)[:, None] / 2
        padded_centres = (centres[..., None] + padding) / (1 + 2 * padding)
        origin = logit(padded_centres.clip(1e-300))
        steps = logit(((draw_means + padding) / (1 + 2 * padding)).clip(1e-300)) - origin
        if population_draws is not None:
            unit_shares = totals.sum_by_mean(totals.weights**2, mean_count)
            steps = _shrink_group_noise(steps, population_draws, np.sqrt(unit_shares))
        design_widening = compute_widening(self.units.degrees_of_freedom)
        steps /= design_widening
        degrees = self.units.count_domain_degrees_of_freedom(totals.means, totals.units, mean_count)
        widening = compute_widening(degrees)[:, None]
        outside_steps = self._draw_outside_steps(steps, totals, widening[:, 0] / design_widening)
        slopes = (1 + 2 * padding) * padded_centres * (1 - padded_centres)
        influence = totals.sums - totals.weights * centres[:, totals.means]
        errors = self._multiply_totals(influence, totals.means, totals.units, steps.shape)
        steps += errors / slopes.clip(1e-300)

        # Each part of the variance gets the t of the units that estimate it (Banerjee 1961).
        widened = widening * steps - (widening - design_widening) * outside_steps
        draws = (expit(origin + widened) * (1 + 2 * padding) - padding).clip(0, 1)
        return SampledMeans(centres[..., None] + slopes * steps, draws, degrees)

    def _draw_outside_steps(self, steps: Floats, totals: UnitTotals, ratios: Floats) -> Floats:
        """Return the part of the parameters' `steps` that units outside each mean's domain cause.

        It is zero for a mean whose t over the design's, in `ratios`, is nearly 1.
        """
        is_small = ratios > _MIN_WIDENING_RATIO
        if not is_small.any():
            return np.zeros(1)
        scores = self.normal_scores[select_even_indices(len(self.noise), steps.shape[-1])]
        gradients = steps * is_small[:, None] @ np.linalg.pinv(scores).T
        means, units = (indices[is_small[totals.means]] for indices in (totals.means, totals.units))
        influence = np.einsum("spa,pa->sp", gradients[:, means], self.uncentred_loadings[units])
        return gradients @ scores.T - self._multiply_totals(influence, means, units, steps.shape)

    def _multiply_totals(
        self, influence: Floats, means: Ints, units: Ints, shape: tuple[int, ...]
    ) -> Floats:
        """Sum `influence`, by (scenario, pair of `means` and `units`), times the multipliers.

        The result has `shape`, which is (scenario, mean, draw).
        """
        draws = select_even_indices(len(self.noise), shape[-1])
        noise, axis_weights = self.noise[draws].T, self.axis_weights[draws].T
        sums = np.empty(shape)
        for values, scenario_sums in zip(influence, sums, strict=True):
            totals = sparse.csr_array((values, (units, means)), shape=(len(self.units), shape[1]))
            scenario_sums[:] = self.units.project_deviations(self.buckets, totals).T @ noise
            scenario_sums += self.units.project_deviations(self.loadings, totals).T @ axis_weights
        return sums


def _draw_orthogonal_noise(
    normal_scores: Floats, unit_count: int, rng: np.random.Generator
) -> Floats:
    """Draw antithetic pairs by (draw, bucket), with a bucket for each unit if they fit.

    Where the draws allow, the columns have exactly unit covariance and none with `normal_scores`.
    """
    scores = normal_scores[::2]
    free_count = len(scores) - scores.shape[1]
    noise = rng.standard_normal((len(scores), min(unit_count, max(free_count, _MIN_BUCKET_COUNT))))
    if noise.shape[1] <= free_count:
        basis = np.linalg.qr(np.column_stack([scores, noise]))[0]
        noise = np.sqrt(len(scores)) * basis[:, scores.shape[1] :]
    return np.stack([noise, -noise], axis=1).reshape(len(normal_scores), -1)


def _shrink_group_noise(steps: Floats, population_draws: Floats, factors: Floats) -> Floats:
    """Multiply the part of `steps` that the parameters do not explain by each mean's factor.

    That part comes from drawing the groups' effects. The variance between n equal units already
    holds it, except for the share 1 / n that centring removes. One unit's mean keeps it all.
    """
    centred = population_draws - population_draws.mean(axis=0)
    basis, singular_values, _ = np.linalg.svd(
        centred / centred.std(axis=0).clip(1e-12), full_matrices=False
    )
    basis = basis[:, singular_values > 1e-6 * np.sqrt(len(centred))]
    explained = steps.mean(axis=-1, keepdims=True) + steps @ basis @ basis.T
    return np.asarray(explained + factors[:, None] * (steps - explained))
