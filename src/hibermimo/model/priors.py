"""The priors of one model, on the standardised scale."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hibermimo.arrays import Bools, Floats
from hibermimo.data.design import Design
from hibermimo.model.parameters import (
    Parameters,
    from_standardised,
    standardise_coefficients,
    standardise_covariances,
)
from hibermimo.model.prior_density import PriorTerm, list_prior_terms
from hibermimo.model.prior_families import (
    compute_sigma_quantiles,
    draw_lkj_factors,
    format_distribution,
)
from hibermimo.model.prior_stan_data import PriorStanData
from hibermimo.study.priors import LEARNED_DF, Prior

if TYPE_CHECKING:
    from hibermimo.model.structure import Model

# A vague prior on a precision reaches far beyond this sigma, where every outcome is certain anyway.
_MAX_DRAWN_SIGMA = 1e4
_QUARTILES = np.array([0.25, 0.75])
_SUBJECTS = {
    "intercept": "the intercept",
    "coefficient": "each coefficient",
    "interaction": "each effect of a group predictor on a slope",
    "sigma": "the sd of the groups' intercepts",
    "slope_sigma": "the sd of the groups' slopes",
    "correlation": "each matrix of correlations",
    "weights": "the weights",
    "membership": "each coefficient of membership",
    "shape": "each shape parameter of the link",
}


class PriorDescription(NamedTuple):
    """One prior in Markdown, to be written as "{distribution} for {subject}"."""

    distribution: str
    subject: str


class PriorSet(Mapping[str, Prior]):
    """The priors that apply to a model's parameters, by their key in the study file.

    It is empty, and so false, if the model's method uses no priors. A `learned` prior has a scale
    that is itself a parameter, with a half-t prior.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._spec = model, model.spec.priors
        names = _list_applicable_priors(model) if model.spec.capabilities.takes_priors else []
        self._priors = {name: self._spec.resolve_prior(name) for name in names}

    def __getitem__(self, name: str) -> Prior:
        return self._priors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._priors)

    def __len__(self) -> int:
        return len(self._priors)

    def __str__(self) -> str:
        return ", ".join(f"{name} {prior}" for name, prior in self.items())

    @property
    def concentration(self) -> float:
        """The concentration of the weights' symmetric Dirichlet prior."""
        return self._spec.resolve_prior("weights").arguments[0]

    @property
    def membership_sd(self) -> float:
        """The sd of the normal prior of each component's membership coefficients."""
        return self._spec.resolve_prior("membership").arguments[1]

    @property
    def log_shape_sd(self) -> float:
        """The sd of the normal prior of the logarithm of each shape parameter of the link."""
        return self._spec.resolve_prior("shape").arguments[0]

    @property
    def lkj_shape(self) -> float:
        """The shape of the LKJ prior of each correlation matrix."""
        return self._spec.resolve_prior("correlation").arguments[0]

    @property
    def sigma_family(self) -> str:
        """The family of the sigmas' priors, which is the same for all of them."""
        return self._spec.resolve_prior("sigma").family

    @cached_property
    def learned_scales(self) -> list[str]:
        """The keys of the learned priors, in the order of `Parameters.prior_scale`."""
        return [name for name, prior in self.items() if prior.family == "learned"]

    @cached_property
    def is_learned_coefficient(self) -> Bools:
        """(term, group term): whether the coefficient's prior has a learned scale."""
        model = self._model
        is_interaction = np.outer(~model.is_intercept, np.arange(len(model.group_terms)) > 0)
        return np.asarray(is_interaction & ("interaction" in self.learned_scales))

    @cached_property
    def is_learned_sigma(self) -> Bools:
        """By effect: whether its sigma's prior has a learned scale."""
        is_slope = ~self._model.is_intercept[self._model.effect_terms]
        return is_slope & ("slope_sigma" in self.learned_scales)

    @property
    def coefficient_mean(self) -> Floats:
        """The normal priors' means by (component, term, group term); zero for no parameter."""
        return self._coefficient_arguments[..., 0]

    @property
    def coefficient_sd(self) -> Floats:
        """The same for their sds. That of a learned prior is in units of its scale."""
        return self._coefficient_arguments[..., 1]

    @cached_property
    def sigma_priors(self) -> list[Prior]:
        """By effect: its sigma's prior. A learned prior is in units of its scale."""
        return [self._get_sigma_prior(term) for term in self._model.effect_terms]

    @cached_property
    def scale_priors(self) -> dict[str, Prior]:
        """The half-t prior of each of the `learned_scales`."""
        return {
            name: Prior.model_validate(f"half_student_t({LEARNED_DF}, {self[name].arguments[0]})")
            for name in self.learned_scales
        }

    @property
    def stan_data(self) -> PriorStanData:
        """The priors as data of the Stan programs."""
        return PriorStanData(self._model)

    @property
    def descriptions(self) -> list[PriorDescription]:
        """Each prior in mathematical notation, with the parameters that it applies to."""
        return [
            PriorDescription(format_distribution(prior, name == "interaction"), _SUBJECTS[name])
            for name, prior in self.items()
        ]

    def compute_coefficient_sds(self, prior_scale: Floats) -> Floats:
        """Return `coefficient_sd` at each draw of the learned scales, with the draws first."""
        scale = self._get_scale_draws(prior_scale, "interaction")[:, None, None, None]
        return self.coefficient_sd * np.where(self.is_learned_coefficient, scale, 1)

    def list_terms(self, parameters: Parameters) -> list[PriorTerm]:
        """Return each parameter whose prior has a fixed scale, with that prior's log density."""
        return list_prior_terms(self._model, parameters)

    def compute_log_density(self, parameters: Parameters) -> Floats:
        """Return the sum of the log priors that have fixed scales by draw, up to a constant."""
        densities = (term.log_density for term in self.list_terms(parameters))
        # A shared parameter is listed for each component, and a joint prior for each of its parts.
        return np.asarray(sum({density.tobytes(): density for density in densities}.values()))

    def draw_parameters(
        self, design: Design, draw_count: int, rng: np.random.Generator
    ) -> Parameters:
        """Draw the population's parameters from the prior, without effects for any level."""
        model, component_count = self._model, self._model.spec.components
        scales = rng.random((draw_count, len(self.learned_scales)))
        for index, prior in enumerate(self.scale_priors.values()):
            scales[:, index] = compute_sigma_quantiles(prior, scales[:, index])

        sd = self.compute_coefficient_sds(scales)
        coefficients = self.coefficient_mean + sd * rng.standard_normal(sd.shape)
        coefficients[:] = coefficients[:, model.layout.source_components, range(len(model.terms))]
        sigma, correlation = self._draw_covariances(scales, rng)

        log_odds = rng.normal(
            0, self.membership_sd, (draw_count, component_count, design.m.shape[1])
        )
        weights = rng.dirichlet(np.full(component_count, self.concentration), draw_count)
        log_odds[..., 0] = np.log(weights.clip(1e-300))
        shapes = rng.lognormal(0, self.log_shape_sd, (draw_count, len(model.link.shape_names)))
        return from_standardised(
            model, coefficients, sigma, None, log_odds, design.m, shapes, scales, correlation
        )

    def approximate_as_normal(self, is_angle: Bools) -> tuple[Floats, Floats]:
        """Return the means and sds of independent normal approximations, for a search for modes.

        They are of the distinct coefficients, then the distinct sigmas and correlation angles
        (`is_angle` tells which), then the membership contrasts by (term, contrast).
        """
        layout, contrast_count = self._model.layout, self._model.spec.components - 1
        mean, sd = (
            layout.coefficient_indices.select_distinct(layout.to_design_columns(values))
            for values in (self.coefficient_mean, self.coefficient_sd)
        )
        # Clipped, since a vague prior's quartile would say nothing about where to search.
        quartile = compute_sigma_quantiles(self._get_sigma_prior(0), _QUARTILES[1:]).clip(0.1, 10)
        membership_sds = np.repeat(
            [1.3 / np.sqrt(self.concentration), self.membership_sd],
            [contrast_count, contrast_count * (len(self._model.membership_terms) - 1)],
        )
        return (
            np.concatenate([mean, is_angle * np.pi / 2, np.zeros(len(membership_sds))]),
            np.concatenate([sd, np.where(is_angle, 0.7, quartile), membership_sds]),
        )

    def compute_contraction(self, parameters: Parameters, posterior_sd: Floats) -> Floats:
        """Return 1 - posterior variance / prior variance, by row of the parameter table.

        It is NaN except for the population's coefficients and sigmas whose priors have fixed
        scales. `posterior_sd` is by row of the same table.
        """
        model, layout = self._model, self._model.layout
        variance = layout.compute_coefficient_variances(self.coefficient_sd)
        learned_sd = self.coefficient_sd * self.is_learned_coefficient
        variance[layout.compute_coefficient_variances(learned_sd) > 0] = np.nan
        ratio = posterior_sd**2 / np.where(variance > 0, variance, np.nan)

        sigma = standardise_covariances(model, parameters)[0]
        entries = [
            (component, term.first_effect + effect)
            for term in model.random_terms
            for component, effect in np.argwhere(model.has_effect[:, term.effect_slice])
        ]
        is_sigma = layout.build_table(with_levels=False)["parameter"] == "sigma"
        for row, (component, effect) in zip(np.flatnonzero(is_sigma), entries, strict=True):
            if self.is_learned_sigma[effect]:
                continue
            # A heavy-tailed prior has no variance, so sigmas are compared by interquartile range.
            prior_range = np.ptp(compute_sigma_quantiles(self.sigma_priors[effect], _QUARTILES))
            posterior_range = np.ptp(np.quantile(sigma[:, component, effect], _QUARTILES))
            ratio[row] = (posterior_range / prior_range) ** 2
        return np.asarray(1 - ratio)

    def compute_standardised_contraction(self, parameters: Parameters) -> Floats:
        """Return the contraction of each standardised beta, in the parameter table's order.

        Unlike `compute_contraction`, it does not depend on the coding of the predictors.
        """
        in_formula = self._model.in_formula
        beta = standardise_coefficients(self._model, parameters)[..., 0]
        ratio = beta.std(axis=0)[in_formula] / self.coefficient_sd[..., 0][in_formula]
        return np.asarray(1 - ratio**2)

    def compute_weight_variance(self) -> Floats:
        """Return each component's prior variance of its weight, by simulation.

        Sorting alone narrows the weights, so exchangeable components are sorted as a posterior's.
        """
        concentration = np.full(self._model.spec.components, self.concentration)
        weights = np.random.default_rng(0).dirichlet(concentration, 20_000)
        for components in self._model.exchangeable_components:
            weights[:, components] = -np.sort(-weights[:, components], axis=1)
        return np.asarray(weights.var(axis=0))

    @cached_property
    def _coefficient_arguments(self) -> Floats:
        """The normal priors by (component, term, group term, mean or sd), read-only."""
        model = self._model
        arguments = np.empty((*model.layout.has_coefficient.shape, 2))
        arguments[:] = self._spec.resolve_unit_prior("interaction").arguments
        coefficient = self._spec.resolve_unit_prior("coefficient").arguments
        arguments[:, :, 0] = arguments[:, model.is_intercept] = coefficient
        arguments[:, model.is_intercept, 0] = self._spec.resolve_unit_prior("intercept").arguments
        arguments[:, :, 0, 0] -= model.mean_offset or 0
        arguments *= model.layout.has_coefficient[..., None]
        arguments.setflags(write=False)
        return arguments

    def _get_sigma_prior(self, term: int) -> Prior:
        """Return the prior that the sigma of an effect on the term with this index has."""
        return self._spec.resolve_unit_prior(
            "sigma" if self._model.is_intercept[term] else "slope_sigma"
        )

    def _get_scale_draws(self, prior_scale: Floats, name: str) -> Floats:
        """Return one column of `prior_scale`, or ones if the prior `name` is not learned."""
        if name not in self.learned_scales:
            return np.ones(len(prior_scale))
        return prior_scale[:, self.learned_scales.index(name)]

    def _draw_covariances(
        self, prior_scale: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Draw sigmas by (draw, component, effect) and correlations by (draw, component, pair)."""
        model, component_count = self._model, self._model.spec.components
        size = (len(prior_scale), 1 if model.shares_sigma else component_count)
        sigma = rng.random((*size, len(self.sigma_priors)))
        for effect, prior in enumerate(self.sigma_priors):
            sigma[..., effect] = compute_sigma_quantiles(prior, sigma[..., effect])
        scale = self._get_scale_draws(prior_scale, "slope_sigma")
        sigma[..., self.is_learned_sigma] *= scale[:, None, None]
        correlation = np.zeros((len(prior_scale), component_count, model.correlated_pair_count))
        for term in model.random_terms:
            factor = draw_lkj_factors(term.block_starts, self.lkj_shape, size, rng)
            correlation[..., term.correlation_slice] = (factor @ factor.mT)[..., *term.pairs]
        return sigma.clip(max=_MAX_DRAWN_SIGMA) * model.has_effect, correlation


def _list_applicable_priors(model: Model) -> list[str]:
    """Return the keys of the priors that apply to at least one of the model's parameters."""
    is_slope = ~model.is_intercept
    is_applicable = {
        "intercept": model.in_formula[:, ~is_slope].any(),
        "coefficient": model.in_formula[:, is_slope].any() or len(model.group_terms) > 1,
        "interaction": model.layout.has_coefficient[:, is_slope, 1:].any(),
        "sigma": not is_slope[model.effect_terms].all(),
        "slope_sigma": is_slope[model.effect_terms].any(),
        "correlation": model.correlated_pair_count > 0,
        "weights": model.spec.components > 1,
        "membership": len(model.membership_terms) > 1,
        "shape": bool(model.link.shape_names),
    }
    return [name for name, applies in is_applicable.items() if applies]
