"""What an effect, a curve or a question estimates: a contrast of mean probabilities."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from hibermimo.answers.estimate import Estimate
from hibermimo.answers.sampling_variation import SamplingVariation, UnitTotals
from hibermimo.arrays import Floats, Ints
from hibermimo.fitting.draws import MIN_DRAW_COUNT, ParameterDraws
from hibermimo.likelihood.probabilities import estimate_cost_per_draw
from hibermimo.model.parameters import Parameters
from hibermimo.prediction.mean_weights import MeanWeights
from hibermimo.prediction.new_levels import NewLevels, draw_group_classes
from hibermimo.prediction.predictor import Predictor
from hibermimo.prediction.scenarios import Scenario

MAX_STORED_VALUES = 10_000_000  # quantities or group effects, times draws
_CENTRING_DRAW_COUNT = 20
_MIN_PROBABILITY = 1e-12  # keeps the log odds finite


@dataclass(frozen=True)
class Budget:
    """How an estimand is approximated. Costs are counted in inverse links for each scenario."""

    # Above this cost the draws are thinned, to no fewer than `MIN_DRAW_COUNT`.
    thinning_cost: int
    # If that many draws still cost more than this, they see a random sample of the rows, and are
    # centred by an estimate from twenty times as many rows. None: the rows are never sampled.
    sampling_cost: int | None = None
    max_draw_count: int = sys.maxsize
    # For scenarios on a fine and even grid: the draws see every so many, joined by a spline.
    scenario_stride: int = 1


@dataclass(frozen=True)
class Estimand:
    """A contrast of the rows' weighted mean probabilities between scenarios.

    An output is the whole model (0) or a mixture's component (from 1).
    """

    predictor: Predictor  # the rows
    weights: Floats  # (output, row); the components' are optional
    scenarios: Sequence[Scenario] = (Scenario(),)
    # From means by (scenario, ...) to quantities by (contrast, ...). By default, the means.
    contrast: Callable[[Floats], Floats] = np.asarray
    subgroups: Ints | None = None  # each row's, from 0; by default all rows are one
    outputs: Sequence[int] | None = None  # to report; by default all that have weights
    # The estimate integrates these groups' effects out, and the interval spans them.
    new_levels: NewLevels | None = None
    spans_group_classes: bool = False  # the same for the classes of fitted groups
    sampling_variation: SamplingVariation | None = None  # if the rows are a survey's sample

    @classmethod
    def from_membership(cls, predictor: Predictor, weight: Floats, membership: Floats) -> Self:
        """Return the mean over all rows and, in a mixture, over each component's members.

        In a component a row counts by `weight` times `membership`, which is by (component, row).
        """
        shares = [np.ones(len(weight)), *(membership if len(membership) > 1 else [])]
        return cls(predictor, weight * np.array(shares))

    def take_rows(self, rows: Ints) -> Self:
        """Restrict an estimand that has no subgroups or new levels to some of its rows."""
        return replace(
            self,
            predictor=self.predictor.take_rows(rows),
            weights=self.weights[:, rows],
            sampling_variation=self.sampling_variation and self.sampling_variation.take_rows(rows),
        )

    def merge_rows(self) -> Self:
        """Keep each distinct row once, in an estimand that has no subgroups or new levels."""
        if self.sampling_variation:  # equal rows may be in different sampling units
            return self
        predictor, indices = self.predictor.merge_rows(Scenario())
        weights = np.array([np.bincount(indices, weight) for weight in self.weights])
        return replace(self, predictor=predictor, weights=weights)

    def move_to_new_groups(self) -> Self:
        """Average over new groups in place of the rows' groups."""
        predictor = self.predictor.move_to_new_groups()
        return replace(self, predictor=predictor, new_levels=None, spans_group_classes=False)

    def compute_estimate(self, draws: ParameterDraws, budget: Budget) -> Estimate:
        """Return the estimate, with shape (contrast, output, subgroup).

        Raises `InputError` if a scenario leaves a term undefined.
        """
        subgroups = np.zeros(len(self.predictor), int) if self.subgroups is None else self.subgroups
        weights = MeanWeights.from_subgroups(self.weights, subgroups)
        outputs = range(len(self.weights)) if self.outputs is None else self.outputs
        reported_means = np.flatnonzero(np.isin(weights.outputs, outputs))
        rows = _WeightedRows(self.predictor, weights, reported_means).merge_rows(self.scenarios[0])

        design = rows.predictor.design
        if (design.level < 0).all():
            draws = draws.drop_group_nodes()
        cost = estimate_cost_per_draw(draws.model, design)
        draw_count = min(budget.thinning_cost // cost, budget.max_draw_count)
        draws = draws.thin_sample(max(draw_count, MIN_DRAW_COUNT))

        if self.new_levels:
            point_means = rows.predict_means(draws.point.parameters, self.scenarios)
            means = self._simulate_means(draws.sample, weights, reported_means)
        else:
            point_means, means = self._approximate_means(draws, rows, budget, cost)
        value = draws.point.compute_mean(self.contrast(point_means))
        bias = draws.inference.compute_draw_bias(draws.point.compute_mean(point_means), means)
        if bias.any() and not self.new_levels:
            # One group's draws are skewed by its own effect, which is no bias.
            bias *= 1 - rows.compute_group_concentration(self.spans_group_classes)
            means = (means - bias[..., None]).clip(0, 1)
        if self.sampling_variation:
            reported_weights = weights.select_means(reported_means)
            estimate = self._add_sampling_variation(
                self.sampling_variation, draws, reported_weights, value, means
            )
        else:
            estimate = Estimate.from_draws(value, self.contrast(means), draws.inference)
        subgroup_count = len(reported_means) // len(outputs)
        return estimate.reshape_quantities(len(value), len(outputs), subgroup_count)

    def _add_sampling_variation(
        self,
        variation: SamplingVariation,
        draws: ParameterDraws,
        weights: MeanWeights,
        value: Floats,
        means: Floats,
    ) -> Estimate:
        """Return the contrast `value`, with the draws of `means` varied by the sampling design."""
        unit_weights, mean_indices, units = weights.split_means(variation.units.row_units)
        rows = _WeightedRows(self.predictor, unit_weights, np.arange(len(units)))
        sums = rows.merge_rows(self.scenarios[0]).predict_means(
            draws.point.parameters, self.scenarios
        )
        totals = UnitTotals(
            mean_indices, units, unit_weights.matrix.sum(axis=1), draws.point.compute_mean(sums)
        )
        population_draws = None
        if self.spans_group_classes or (self.predictor.design.level >= 0).any():
            population_draws = draws.model.layout.flatten_population(draws.sample)
        sampled = variation.perturb_means(means, weights, totals, population_draws)
        return Estimate(
            value,
            self.contrast(sampled.draws),
            draws.inference,
            self.contrast(sampled.unscaled_draws),
            np.broadcast_to(sampled.degrees_of_freedom.astype(float), value.shape),
        )

    def _approximate_means(
        self, draws: ParameterDraws, rows: _WeightedRows, budget: Budget, cost: int
    ) -> tuple[Floats, Floats]:
        """Return the means by (scenario, mean, draw), at the point estimate and at the draws.

        They use as many rows and scenarios as `budget` allows. `cost` is that of all the rows, for
        one draw and one scenario.
        """
        centring_rows = sampled_rows = rows
        if budget.sampling_cost is not None:
            row_draw_count = budget.sampling_cost * len(rows.predictor) // cost
            centring_rows = rows.sample_rows(row_draw_count // _CENTRING_DRAW_COUNT)
            sampled_rows = centring_rows.sample_rows(row_draw_count // MIN_DRAW_COUNT)
        stride, is_sampled = budget.scenario_stride, sampled_rows is not rows
        knots, centring_point = (
            self.scenarios[::stride],
            draws.thin_sample(_CENTRING_DRAW_COUNT).point,
        )

        def estimate_centres(rows: _WeightedRows, scenarios: Sequence[Scenario]) -> Floats:
            """Return point estimates by (scenario, mean, 1), from a few draws or the maximum."""
            means = rows.predict_means(centring_point.parameters, scenarios)
            return centring_point.compute_mean(means)[..., None]

        centres, sampling_error = np.zeros(1), np.zeros(1)
        if is_sampled or stride > 1:
            centres = estimate_centres(centring_rows, self.scenarios)
        if is_sampled:
            sampling_error = estimate_centres(sampled_rows, knots) - centres[::stride]

        def compute_means(parameters: Parameters) -> Floats:
            """Return the means by (scenario, mean, draw), corrected for the sample of rows."""
            means = (sampled_rows.predict_means(parameters, knots) - sampling_error).clip(0, 1)
            return _interpolate_means(centres, means, stride) if stride > 1 else means

        if self.spans_group_classes:
            point_means = compute_means(draws.point.parameters)
            draw_means = compute_means(draw_group_classes(draws.sample, np.random.default_rng(0)))
        else:
            point_means, draw_means = draws.evaluate_quantity(compute_means)
        if stride > 1 and len(centring_point) == len(draws.point):
            # The centres come from the whole point estimate, and need no interpolation.
            point_means = np.broadcast_to(centres, point_means.shape)
        return point_means, draw_means

    def _simulate_means(
        self, sample: Parameters, weights: MeanWeights, reported_means: Ints
    ) -> Floats:
        """Return means by (scenario, mean, draw), drawing what is unknown of the groups in each."""
        model, rng = self.predictor.model, np.random.default_rng(0)
        effect_count = len(self.new_levels or ()) * sample.sigma[0].size
        batch_size, batches = max(1, MAX_STORED_VALUES // (effect_count + 1)), []
        for start in range(0, len(sample), batch_size):
            parameters, design = (
                sample.take_draws(slice(start, start + batch_size)),
                self.predictor.design,
            )
            if self.spans_group_classes:
                parameters = draw_group_classes(parameters, rng)
            if self.new_levels:
                parameters, design = self.new_levels.draw_effects(model, parameters, design, rng)
            rows = _WeightedRows(replace(self.predictor, design=design), weights, reported_means)
            batches.append(
                rows.merge_rows(self.scenarios[0]).predict_means(parameters, self.scenarios)
            )
        return np.concatenate(batches, axis=-1)


@dataclass(frozen=True)
class _WeightedRows:
    """Rows with their weights in every mean, and the indices of the means to compute.

    The other means are kept so that a sample of the rows does not depend on which are reported.
    """

    predictor: Predictor
    weights: MeanWeights
    reported_means: Ints

    def merge_rows(self, scenario: Scenario) -> Self:
        """Keep each row that is distinct under `scenario` once, with the sum of its weights."""
        predictor, indices = self.predictor.merge_rows(scenario)
        return replace(self, predictor=predictor, weights=self.weights.merge_rows(indices))

    def sample_rows(self, max_row_count: int) -> Self:
        """Return a weighted sample of the rows, or this object itself if they are few enough."""
        if len(self.predictor) <= max_row_count:
            return self
        rows, weights = self.weights.sample_rows(max_row_count)
        return replace(self, predictor=self.predictor.take_rows(rows), weights=weights)

    def compute_group_concentration(self, with_classes: bool) -> Floats:
        """Return each reported mean's sum of squared weights of the fitted groups that are drawn.

        It is 1 for a mean within one group, and near 0 for one over many groups or none.
        """
        design, weights = self.predictor.design, self.weights.select_means(self.reported_means)
        concentration = np.zeros(len(self.reported_means))
        for codes in (*design.level.T, *([design.group] if with_classes else [])):
            parts, means, groups = weights.split_means(codes + 1)
            squares = parts.matrix.sum(axis=1) ** 2 * (groups > 0)
            concentration = np.maximum(
                concentration, np.bincount(means, squares, len(concentration))
            )
        return concentration

    def predict_means(self, parameters: Parameters, scenarios: Sequence[Scenario]) -> Floats:
        """Return the reported means by (scenario, mean, draw)."""
        weights = self.weights
        if len(self.reported_means) < len(weights.outputs):
            weights = weights.select_means(self.reported_means)
        return self.predictor.predict_means(parameters, scenarios, weights).clip(0, 1)


def _interpolate_means(centres: Floats, knot_means: Floats, stride: int) -> Floats:
    """Extend `knot_means`, known at every `stride`-th scenario, to all the scenarios of `centres`.

    A cubic spline interpolates each draw's distance from the centre, in log odds.
    """
    from scipy.interpolate import CubicSpline  # a third of a second to import

    centres, knot_means = (
        logit(means.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)) for means in (centres, knot_means)
    )
    grid = np.arange(len(centres))
    spline = CubicSpline(grid[::stride], knot_means - centres[::stride])
    return np.asarray(expit(centres + spline(grid)))
