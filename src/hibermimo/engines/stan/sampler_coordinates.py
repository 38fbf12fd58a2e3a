"""The Stan data that centre and scale the raw parameters of the sigmas, scales and weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.engines.stan.scale_posterior import ScalePosterior, ScalePosteriorSet
from hibermimo.model.prior_stan_data import StanValues
from hibermimo.model.structure import Model


@dataclass(frozen=True)
class PositiveTransform:
    """Maps a standard normal value to unit * f(offset + multiplier * value).

    f is softplus or exp; see `constrain_positive_jacobian` in stan/functions/priors.stan.
    """

    unit: Floats
    offset: Floats
    multiplier: Floats

    @classmethod
    def from_posterior(cls, posterior: ScalePosterior, prior_family: str = "half_normal") -> Self:
        """Match the location and sd of `posterior`, with the f that `prior_family` has in Stan."""
        location, sd = posterior.geometric_mean, posterior.sd
        if prior_family != "half_normal":
            return cls(location, 0 * sd, sd / location)
        # With the sd as its unit, softplus is curved only where the posterior is near zero.
        derivative = -np.expm1(-location / sd)
        return cls(sd, location / sd + np.log(derivative), 1 / derivative)


def build_scale_data(model: Model, posteriors: ScalePosteriorSet) -> StanValues:
    """Return the learned scales' priors, and the transforms of those scales and of the sigmas."""
    priors, select_distinct = model.priors, model.layout.sigma_indices.select_distinct
    learned = [posteriors.learned_scales[name] for name in priors.learned_scales]
    scale = PositiveTransform.from_posterior(
        ScalePosterior(
            np.array([posterior.geometric_mean for posterior in learned]),
            np.array([posterior.sd for posterior in learned]),
        )
    )
    distinct_sigmas = ScalePosterior(
        select_distinct(posteriors.sigma.geometric_mean), select_distinct(posteriors.sigma.sd)
    )
    sigma = PositiveTransform.from_posterior(distinct_sigmas, priors.sigma_family)

    # Stan multiplies a sigma by scale / sqrt(1 + information * scale^2). That factor is to have the
    # pilot's elasticity, and to leave the sigma unchanged at the scale's geometric mean.
    slope_scale = posteriors.learned_scales.get("slope_sigma")
    sigma_scale = np.where(
        select_distinct(priors.is_learned_sigma),
        slope_scale.geometric_mean if slope_scale else 1.0,
        1,
    )
    elasticity = select_distinct(posteriors.elasticity)
    return priors.stan_data.scales | {
        "sigma_unit": sigma.unit / (sigma_scale * np.sqrt(elasticity)),
        "sigma_offset": sigma.offset,
        "sigma_multiplier": sigma.multiplier,
        "sigma_information": (1 / elasticity - 1) / sigma_scale**2,
        "scale_unit": scale.unit,
        "scale_offset": scale.offset,
        "scale_multiplier": scale.multiplier,
    }


def build_weight_data(model: Model, component_sizes: Floats | Ints) -> StanValues:
    """Return the transform of the log odds of membership, from each component's unit count."""
    weights = (component_sizes + 1) / (component_sizes + 1).sum()
    intercepts = model.priors.stan_data.contrasts.T @ np.log(weights)
    return {
        "weight_offset": np.outer(intercepts, np.eye(len(model.membership_terms))[0]),
        "weight_multiplier": (1 + component_sizes.sum() / np.mean(1 / weights)) ** -0.5,
    }


def build_interaction_loading(model: Model, is_learned: Floats) -> Floats:
    """Return (entry, learned scale): `is_learned` in the interactions' column, and else zero."""
    return np.outer(is_learned, np.isin(model.priors.learned_scales, "interaction"))
