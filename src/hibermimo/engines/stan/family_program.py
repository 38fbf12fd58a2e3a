"""The data of stan/family.stan, and the conversion of its draws to the model's parameters."""

from functools import cached_property

import numpy as np
from scipy import sparse

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.engines.stan.base_program import StanDraws, StanProgram
from hibermimo.engines.stan.compilation import get_source_path
from hibermimo.engines.stan.normal_approximation import (
    CoefficientPrior,
    NormalApproximation,
    compute_bounded_covariance,
)
from hibermimo.engines.stan.pilot import WeightedOutcomes, compute_component_weights, run_pilot_fit
from hibermimo.engines.stan.sampler_coordinates import (
    build_interaction_loading,
    build_scale_data,
    build_weight_data,
)
from hibermimo.engines.stan.sparse_pilot import SparsePilotRegression, SparsePilotStep
from hibermimo.likelihood.group_effects import condition_on_rows
from hibermimo.likelihood.units import merge_equal_rows
from hibermimo.model.linear_predictor import build_effect_design, build_fixed_design
from hibermimo.model.parameters import Parameters, standardise_covariances
from hibermimo.model.prior_stan_data import StanValues
from hibermimo.model.structure import Model

_EFFECT_STEP_COUNT = 8  # Newton steps for the effects, at fixed coefficients and sigmas


class FamilyProgram(StanProgram):
    """Any model. The random effects are sampled, and the components are summed out."""

    source = get_source_path("family")
    outputs = (
        "coefficient",
        "sigma",
        "effect_cholesky",
        "effect",
        "prior_scale",
        "log_odds",
        "log_shape",
    )

    def __init__(self, model: Model, design: Design, rng: np.random.Generator) -> None:
        super().__init__(model, design, rng)
        if model.spec.per_group:
            order = np.argsort(design.group, kind="stable")
            self._frequency_weights = np.ones_like(design.group)
        else:
            order, self._frequency_weights = merge_equal_rows(design)
        self._rows = rows = design.take_rows(order)
        self._fixed_design = build_fixed_design(model, rows)
        level_counts = [len(model.random_terms[term].levels) for term in model.effect_random_terms]
        self._values_before = np.cumulative_sum(
            np.array(level_counts, dtype=np.int64), include_initial=True
        )
        columns = rows.level[:, model.effect_random_terms] + self._values_before[:-1]
        row_starts = np.arange(len(rows) + 1) * len(level_counts)
        self._effect_design = sparse.csr_array(
            (build_effect_design(model, rows).ravel(), columns.ravel(), row_starts),
            shape=(len(rows), self._values_before[-1]),
        )

    @staticmethod
    def supports_model(model: Model) -> bool:
        return True

    @property
    def dimension(self) -> int:
        set_count = 1 if self.model.spec.per_group else self.model.spec.components
        return self.model.layout.free_parameter_count + set_count * int(self._values_before[-1])

    @cached_property
    def _block_starts(self) -> Ints:
        """For each of the model's effects, the first effect of its block of correlated ones."""
        terms = self.model.random_terms
        starts = [term.first_effect + start for term in terms for start in term.block_starts]
        return np.array(starts, dtype=np.int64)

    @cached_property
    def _is_learned(self) -> Floats:
        """By design column: 1 if its coefficient's prior has a learned scale, and else 0."""
        is_learned = self.model.layout.to_design_columns(self.model.priors.is_learned_coefficient)
        return is_learned.astype(np.float64)

    @cached_property
    def _prior(self) -> CoefficientPrior:
        """The priors by (component, design column)."""
        priors, to_design_columns = self.model.priors, self.model.layout.to_design_columns
        variance = to_design_columns(priors.coefficient_sd) ** 2
        return CoefficientPrior(
            to_design_columns(priors.coefficient_mean),
            variance * (1 - self._is_learned),
            variance * self._is_learned,
        )

    def _build_specific_data(self) -> StanValues:
        model, rows = self.model, self._rows
        first_rows = rows.find_first_group_rows() if model.spec.per_group else np.arange(len(rows))
        coefficients = model.layout.coefficient_indices
        is_learned = coefficients.select_distinct(self._is_learned)
        return {
            "row_count": len(rows),
            "column_count": self._fixed_design.shape[1],
            "design": self._fixed_design,
            "offsets": rows.offsets.sum(axis=1),
            "successes": rows.successes.astype(int),
            "trials": rows.trials.astype(int),
            "is_per_group": int(model.spec.per_group),
            "unit_count": len(first_rows),
            "rows_before": np.append(first_rows, len(rows)),
            "frequency_weights": self._frequency_weights[first_rows],
            "membership_design": model.m_scaling.standardise_columns(rows.m[first_rows]),
            "label_indicator": self._build_label_indicator(rows.label[first_rows]),
            "effect_count": len(model.effect_terms),
            "values_before": self._values_before,
            "block_start": self._block_starts + 1,
            "effect_design_entry": self._effect_design.data,
            "effect_design_column": self._effect_design.indices + 1,
            "coefficient_index": coefficients.padded_indices + 1,
            "coefficient_loading": build_interaction_loading(model, is_learned),
            **model.priors.stan_data.coefficients,
            **model.priors.stan_data.correlations,
            **self._build_pilot_data(),
        }

    def _build_pilot_data(self) -> StanValues:
        """Run the pilot fit, and return the data that set the sampler's coordinates."""
        model, coefficients = self.model, self.model.layout.coefficient_indices
        row_weights, component_sizes = self._estimate_membership()
        regressions = [
            self._build_pilot(weights, self._prior.get_component(component))
            for component, weights in enumerate(row_weights)
        ]
        steps, scales = run_pilot_fit(model, regressions)

        scale = np.ones(coefficients.count)
        if interaction := scales.learned_scales.get("interaction"):
            scale[coefficients.select_distinct(self._is_learned) > 0] = interaction.geometric_mean
        if self._mode:
            # The pilot takes each group's component as known, so its variances are too small.
            at_mode, count = self._mode.approximation, coefficients.count
            posterior = NormalApproximation(
                at_mode.mean[:count], at_mode.covariance[:count, :count]
            )
            sigma = standardise_covariances(model, self._mode.parameters)[0][0]
            steps = self._fit_effects(
                posterior.mean, np.maximum(sigma, scales.sigma.geometric_mean)
            )
        else:
            posterior = self._combine_components(steps, scale)
        return {
            "approximate_mean": posterior.mean / scale,
            "approximate_cholesky": np.linalg.cholesky(posterior.covariance) / scale[:, None],
            "score": np.array([step.effects.score for step in steps]),
            "information": np.array([step.effects.information for step in steps]),
            "coupling": np.array([step.coupling for step in steps]),
            **build_scale_data(model, scales),
            **build_weight_data(model, component_sizes),
        }

    def _estimate_membership(self) -> tuple[Floats, Floats]:
        """Return the pilot's weights by (component, row), and each component's number of units."""
        model, design = self.model, self.design
        if self._mode:
            membership = condition_on_rows(model, self._mode.parameters, design, None).membership[0]
            return membership[:, self._rows.group], membership.sum(axis=1)
        labelled_counts = self._build_label_indicator(design.label).sum(axis=0)
        return compute_component_weights(model, self._rows), labelled_counts

    def _build_pilot(self, row_weights: Floats, prior: CoefficientPrior) -> SparsePilotRegression:
        """Return one component's pilot regression."""
        rows = self._rows
        return SparsePilotRegression(
            self._fixed_design,
            WeightedOutcomes.from_design(self.model, rows, row_weights * self._frequency_weights),
            prior,
            rows.offsets.sum(axis=1),
            self._effect_design,
            self._values_before,
        )

    def _combine_components(
        self, steps: list[SparsePilotStep], scale: Floats
    ) -> NormalApproximation:
        """Return the posterior of the distinct coefficients, whose prior sds `scale` multiplies."""
        layout, priors = self.model.layout, self.model.priors
        mean, sd = (
            layout.coefficient_indices.select_distinct(layout.to_design_columns(values))
            for values in (priors.coefficient_mean, priors.coefficient_sd)
        )
        sd = sd * scale
        score, information = np.zeros(len(mean)), np.zeros((len(mean), len(mean)))
        for selection, step in zip(self._build_selection_matrices(), steps, strict=True):
            score += step.coefficient_score @ selection
            information += selection.T @ step.coefficient_information @ selection
        whitened = sd[:, None] * information * sd
        covariance = compute_bounded_covariance(whitened, sd, includes_prior=False)
        return NormalApproximation(mean + covariance @ (score - information @ mean), covariance)

    def _fit_effects(self, coefficients: Floats, sigma: Floats) -> list[SparsePilotStep]:
        """Fit all the groups' effects in each component, at these distinct `coefficients`.

        The components share a group's raw parameters, so each needs factors for every group.
        """
        by_component = np.append(coefficients, 0)[self.model.layout.coefficient_indices.indices]
        steps = []
        for beta, component_sigma in zip(by_component, sigma, strict=True):
            point_mass = CoefficientPrior(beta, 0 * beta, 0 * beta)
            regression = self._build_pilot(np.ones(len(self._rows)), point_mass)
            for _ in range(_EFFECT_STEP_COUNT):
                step = regression.run_newton_step(component_sigma, 0.0)
            steps.append(step)
        return steps

    def _convert_draws(self, draws: StanDraws, rng: np.random.Generator) -> Parameters:
        layout = self.model.layout
        by_column = draws["coefficient"][:, layout.coefficient_indices.padded_indices]
        return self._build_parameters(
            draws,
            layout.from_design_columns(by_column),
            None if self.model.spec.per_group else self._split_effects(draws["effect"]),
            self._compute_correlations(draws["effect_cholesky"]),
        )

    def _split_effects(self, effect_draws: Floats) -> list[Floats]:
        """Return each random term's effects by (draw, component, level, effect)."""
        values, before = self._reshape_by_component(effect_draws), self._values_before
        return [
            values[..., before[term.effect_slice.start] : before[term.effect_slice.stop]]
            .reshape(*values.shape[:2], -1, len(term.levels))
            .swapaxes(2, 3)
            for term in self.model.random_terms
        ]

    def _compute_correlations(self, cholesky_draws: Floats) -> Floats:
        """Return (draw, component, pair), from the Cholesky factors of the effects' covariance."""
        starts = self._block_starts
        shape = (len(cholesky_draws), len(starts), len(starts), self.model.spec.components)
        cholesky = cholesky_draws.reshape(shape).transpose(0, 3, 2, 1)
        normalised = cholesky / np.linalg.norm(cholesky, axis=3, keepdims=True).clip(1e-300)
        later, earlier = np.nonzero(np.tril(starts[:, None] == starts, -1))
        return np.asarray((normalised[..., later, :] * normalised[..., earlier, :]).sum(axis=-1))
