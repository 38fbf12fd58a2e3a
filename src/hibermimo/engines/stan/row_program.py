"""The data of stan/rows.stan, and the conversion of its draws to the model's parameters."""

from functools import cached_property

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.engines.stan.base_program import StanDraws, StanProgram
from hibermimo.engines.stan.compilation import get_source_path
from hibermimo.engines.stan.dense_pilot import DensePilotRegression
from hibermimo.engines.stan.group_basis import GroupBasis
from hibermimo.engines.stan.normal_approximation import CoefficientPrior
from hibermimo.engines.stan.pilot import WeightedOutcomes, compute_component_weights, run_pilot_fit
from hibermimo.engines.stan.sampler_coordinates import (
    build_interaction_loading,
    build_scale_data,
    build_weight_data,
)
from hibermimo.likelihood.units import merge_equal_rows
from hibermimo.model.parameters import Parameters, compute_hierarchical_effects
from hibermimo.model.prior_stan_data import StanValues
from hibermimo.model.structure import Model

# With fewer entries of varying terms in a block, a block for each group is slower than indexing.
_MIN_ENTRIES_PER_GROUP_BLOCK = 200


class RowProgram(StanProgram):
    """Membership per row, no offset, and at most one random term, which is hierarchical.

    That term's coefficients are called varying, and the others fixed.
    """

    source = get_source_path("rows")
    outputs = ("population", "group_coefficient", "sigma", "prior_scale", "log_odds", "log_shape")

    def __init__(
        self,
        model: Model,
        design: Design,
        rng: np.random.Generator,
        is_integrated: bool | None = None,
    ) -> None:
        """`is_integrated` overrides the choice of whether gamma is integrated out."""
        super().__init__(model, design, rng)
        self._fixed_terms = model.layout.non_hierarchical_terms
        self._varying_terms = model.layout.hierarchical_terms
        columns = np.concatenate([self._fixed_terms, self._varying_terms])
        self._standardised_design = model.x_scaling.standardise_columns(design.x)[:, columns]
        self._row_group = design.level.sum(axis=1)  # zero without a random term
        first_rows = np.unique(self._row_group, return_index=True)[1]
        self.basis = GroupBasis.from_group_design(
            model.w_scaling.standardise_columns(design.w[first_rows]),
            len(self._varying_terms),
            is_integrated,
        )

    @staticmethod
    def supports_model(model: Model) -> bool:
        is_hierarchical = all(term.is_hierarchical for term in model.random_terms)
        return is_hierarchical and not model.spec.per_group and not model.spec.offsets

    @property
    def dimension(self) -> int:
        deviation_count = self._groups_with_deviations * len(self._varying_terms)
        return self._prior.mean.size + deviation_count * self.model.spec.components

    @property
    def _groups_with_deviations(self) -> int:
        """The number of groups whose deviations are sampled: none if the basis is complete."""
        return 0 if self.basis.is_integrated else self.basis.group_count

    @cached_property
    def _prior(self) -> CoefficientPrior:
        """The priors by (component, population coefficient)."""
        priors, fixed, varying = self.model.priors, self._fixed_terms, self._varying_terms
        mean, component_count = priors.coefficient_mean, self.model.spec.components

        def project_variance(sd: Floats) -> Floats:
            along_basis = self.basis.project_prior_variance(sd[:, varying])
            return np.hstack([sd[:, fixed, 0] ** 2, along_basis.reshape(component_count, -1)])

        along_basis = self.basis.project_prior_mean(mean[:, varying])
        return CoefficientPrior(
            np.hstack([mean[:, fixed, 0], along_basis.reshape(component_count, -1)]),
            project_variance(priors.coefficient_sd * ~priors.is_learned_coefficient),
            project_variance(priors.coefficient_sd * priors.is_learned_coefficient),
        )

    @cached_property
    def _population_indices(self) -> Ints:
        """(component, population coefficient): its index in Stan's `population`, from 0.

        A shared coefficient has the index of the first component that has it.
        """
        indices = np.arange(self._prior.mean.size).reshape(self._prior.mean.shape)
        sources = self.model.layout.source_components[:, self._fixed_terms]
        fixed = np.arange(len(self._fixed_terms))
        indices[:, fixed] = indices[sources, fixed]
        return indices

    def _build_specific_data(self) -> StanValues:
        return self._build_row_data() | self._build_population_data() | self._build_pilot_data()

    @cached_property
    def _labels(self) -> Ints:
        """Each row's known component from 1, or 0 if it is unlabelled."""
        labels = self.design.label
        return labels + 1 if self.model.spec.components > 1 else np.ones_like(labels)

    def _build_row_data(self) -> StanValues:
        """Return the rows, merged where equal, and sorted into blocks by label and group."""
        design, varying_count = self.design, len(self._varying_terms)
        rows, frequency_weights = merge_equal_rows(design)
        order = np.lexsort((self._row_group[rows], self._labels[rows]))
        rows, frequency_weights = rows[order], frequency_weights[order]
        label, group = self._labels[rows], self._row_group[rows]
        cell = label * self.basis.group_count + group
        has_group_blocks = varying_count * len(rows) >= (
            _MIN_ENTRIES_PER_GROUP_BLOCK * len(np.unique(cell))
        )
        first_rows = np.flatnonzero(np.diff(cell if has_group_blocks else label, prepend=-1))
        return {
            "row_count": len(rows),
            "group_count": self.basis.group_count,
            "fixed_count": len(self._fixed_terms),
            "varying_count": varying_count,
            "design": self._standardised_design[rows],
            "membership_design": self.model.m_scaling.standardise_columns(design.m)[rows, 1:],
            "row_group": group + 1,
            "successes": design.successes[rows].astype(int),
            "trials": design.trials[rows].astype(int),
            "frequency_weights": frequency_weights,
            "block_count": len(first_rows),
            "block_first_row": first_rows + 1,
            "block_last_row": np.append(first_rows[1:], len(rows)),
            "block_label": label[first_rows],
            "block_group": (group[first_rows] + 1) * has_group_blocks,
        }

    def _build_population_data(self) -> StanValues:
        """Return the indices and priors of the population coefficients."""
        model, basis, prior = self.model, self.basis, self._prior
        fixed_count, sigmas = len(self._fixed_terms), model.layout.sigma_indices
        fixed_indices, basis_indices = np.split(self._population_indices, [fixed_count], axis=1)
        sigma_indices = np.full(prior.mean.shape, sigmas.count)
        sigma_indices[:, fixed_count:] = np.repeat(sigmas.padded_indices, basis.size, axis=1)
        along_basis = np.outer(model.is_intercept[self._varying_terms], basis.vectors.sum(axis=0))
        intercept_direction = np.append(model.is_intercept[self._fixed_terms], along_basis)
        return {
            "basis_size": basis.size,
            "basis": basis.vectors,
            "is_integrated": int(basis.is_integrated),
            "fixed_index": fixed_indices + 1,
            "basis_index": basis_indices.reshape(-1, basis.size).T + 1,
            "population_sigma_index": sigma_indices + 1,
            "intercept_direction": np.tile(intercept_direction[:, None], model.spec.components),
            "prior_mean": prior.mean.T,
            # The square root has no derivative at zero.
            "prior_variance": prior.fixed_variance.T.clip(1e-30),
            "learned_variance": prior.learned_variance.T,
            "interaction_loading": build_interaction_loading(model, np.ones(model.spec.components)),
        }

    def _build_pilot_data(self) -> StanValues:
        """Run the pilot fit, and return the data that set the sampler's coordinates."""
        model, indices = self.model, self._population_indices
        weights = compute_component_weights(model, self.design)
        steps, scales = run_pilot_fit(
            model, [self._build_pilot(*pair) for pair in enumerate(weights)]
        )

        def sum_shared(by_component: list[Floats]) -> Floats:
            """Sum a shared coefficient's factors at its index, leaving zero at the unused ones."""
            sums = np.bincount(indices.ravel(), np.hstack(by_component), indices.size)
            return sums.reshape(indices.shape).T

        def stack_deviations(by_component: list[Floats]) -> Floats:
            return np.hstack(by_component)[: self._groups_with_deviations]

        labelled_counts = np.bincount(self._labels, minlength=model.spec.components + 1)[1:]
        return {
            "correlation_cholesky": np.array([s.correlation_cholesky for s in steps]),
            "score": sum_shared([s.population.score for s in steps]),
            "information": sum_shared([s.population.information for s in steps]),
            "deviation_score": stack_deviations([s.deviations.score for s in steps]),
            "deviation_information": stack_deviations([s.deviations.information for s in steps]),
            "deviation_coupling": stack_deviations([s.coupling for s in steps]).swapaxes(0, 1),
            **build_scale_data(model, scales),
            **build_weight_data(model, labelled_counts),
        }

    def _build_pilot(self, component: int, row_weights: Floats) -> DensePilotRegression:
        """Return one component's pilot regression, on the rows with a positive weight."""
        rows = np.flatnonzero(row_weights)
        rows = rows[np.argsort(self._row_group[rows], kind="stable")]
        return DensePilotRegression(
            self._standardised_design[rows],
            WeightedOutcomes.from_design(self.model, self.design, row_weights, rows),
            self._prior.get_component(component),
            len(self._fixed_terms),
            self._row_group[rows],
            self.basis,
        )

    def _convert_draws(self, draws: StanDraws, rng: np.random.Generator) -> Parameters:
        model, population = self.model, draws["population"]
        fixed, varying = self._fixed_terms, self._varying_terms
        leading_shape = (len(population), model.spec.components)
        coordinates = population.reshape(*leading_shape, -1)[..., len(fixed) :]

        coefficients = np.zeros((len(population), *model.layout.has_coefficient.shape))
        coefficients[:, :, fixed, 0] = population[:, self._population_indices[:, : len(fixed)]]
        coefficients[:, :, varying] = self.basis.draw_gamma(
            coordinates.reshape(*leading_shape, len(varying), self.basis.size),
            self._get_sigmas(draws),
            model.priors.coefficient_mean[:, varying],
            model.priors.compute_coefficient_sds(draws["prior_scale"])[:, :, varying],
            rng,
        )
        coefficients *= model.layout.has_coefficient
        by_group_shape = (*leading_shape, len(varying), self.basis.group_count)
        by_group = draws["group_coefficient"].reshape(by_group_shape) * model.has_effect[..., None]
        effects = compute_hierarchical_effects(model, coefficients, by_group.swapaxes(2, 3))
        return self._build_parameters(draws, coefficients, effects)
