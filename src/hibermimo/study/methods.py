"""What each engine fits and produces, in a form that validating a study file can import."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class EngineCapabilities:
    """The capabilities of the engine that a model's `method` names."""

    settings_key: Literal["sampler", "optimiser"]  # the model's key that holds its settings
    # The maximum dimension of its integral over a group's effects. A sampler needs an integral
    # only to compute a whole group's component probabilities.
    max_integral_dimension: int
    takes_priors: bool = False
    has_chains: bool = False
    has_pointwise_scores: bool = False  # WAIC and PSIS-LOO, in scores.csv
    has_likelihood_maximum: bool = False  # for AIC, BIC and likelihood ratio tests
    supports_nested_factors: bool = False  # whether that integral may cover two nested factors
    needs_intercept: bool = False  # whether it fits only models with one random intercept
    takes_survey: bool = False
    supports_bootstrap: bool = False  # the bootstrap likelihood ratio test of the class count


_SAMPLER = EngineCapabilities(
    "sampler",
    max_integral_dimension=2,
    takes_priors=True,
    has_chains=True,
    has_pointwise_scores=True,
)
_OPTIMISER = EngineCapabilities("optimiser", max_integral_dimension=2, has_likelihood_maximum=True)

METHODS = {
    "nuts": _SAMPLER,
    "hmc": _SAMPLER,
    "ml": replace(
        _OPTIMISER, supports_nested_factors=True, takes_survey=True, supports_bootstrap=True
    ),
    "mcem": replace(_OPTIMISER, max_integral_dimension=1, needs_intercept=True),
}
