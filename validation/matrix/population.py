"""People's variables, drawn independently or with the effects of strata and clusters.

The effects enter through a Gaussian copula. Every variable keeps its stated distribution and its
independence of the others in the population, so a model without those effects holds exactly.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

STRATUM_COUNT = 16
CLUSTER_COUNT = 2 * STRATUM_COUNT
_STRATUM_SHIFT = 0.6  # in sds within a stratum
_NODE_COUNT = 31
_NORTHERN_STRATA = (0, 3)  # balanced in each of the two bits that shift a variable


@dataclass(frozen=True)
class Dependence:
    """How strata and clusters act on a variable in a survey."""

    cluster_correlation: float = 0.05
    # The bit, 0 or 1, of the stratum's index that shifts the variable up or down. Variables
    # stay independent in the population only if they use different bits.
    stratum_bit: int | None = None


@dataclass(frozen=True)
class PersonSampler:
    """Draws one value for each person."""

    rng: np.random.Generator
    cluster: np.ndarray  # (person,); clusters 2h and 2h + 1 are in stratum h
    has_cluster_effects: bool

    @property
    def stratum(self):
        return self.cluster // 2

    def draw_uniform(self, dependence):
        """Return values that are uniform on (0, 1) in the population."""
        if not self.has_cluster_effects:
            return self.rng.random(len(self.cluster))
        share = dependence.cluster_correlation
        normal = np.sqrt(share) * self.rng.normal(size=CLUSTER_COUNT)[self.cluster]
        normal += np.sqrt(1 - share) * self.rng.normal(size=len(self.cluster))
        if dependence.stratum_bit is None:
            return ndtr(normal)
        normal += _STRATUM_SHIFT * (2 * (self.stratum >> dependence.stratum_bit & 1) - 1)
        return (ndtr(normal - _STRATUM_SHIFT) + ndtr(normal + _STRATUM_SHIFT)) / 2


@dataclass(frozen=True)
class Discrete:
    """A variable with the probabilities `distribution`, by value."""

    distribution: dict
    dependence: Dependence = Dependence()

    @classmethod
    def from_equal_shares(cls, values, *dependence):
        """Return the variable that is uniform on `values`."""
        return cls(dict.fromkeys(values, 1 / len(values)), *dependence)

    def draw_values(self, sampler):
        """Return a value for each person."""
        bounds = np.cumsum(list(self.distribution.values()))[:-1]
        indices = np.searchsorted(bounds, sampler.draw_uniform(self.dependence))
        return np.array(list(self.distribution))[indices]


@dataclass(frozen=True)
class StandardNormal:
    """A normal variable, whose `distribution` is a Gauss-Hermite rule."""

    dependence: Dependence = Dependence()

    @property
    def distribution(self):
        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODE_COUNT)
        return dict(zip(nodes, weights / weights.sum(), strict=True))

    def draw_values(self, sampler):
        """Return a value for each person."""
        return ndtri(sampler.draw_uniform(self.dependence))


class Region:
    """`north` in two strata, which as a subgroup have 2 degrees of freedom, and else `south`."""

    @property
    def distribution(self):
        share = len(_NORTHERN_STRATA) / STRATUM_COUNT
        return {"north": share, "south": 1 - share}

    def draw_values(self, sampler):
        """Return a value for each person."""
        return np.where(np.isin(sampler.stratum, _NORTHERN_STRATA), "north", "south")


def enumerate_population(variables):
    """Return every combination of the values of `variables`, with its probability as `mass`."""
    distributions = [variable.distribution for variable in variables.values()]
    values = pd.MultiIndex.from_product([list(d) for d in distributions], names=list(variables))
    masses = np.prod(np.meshgrid(*(list(d.values()) for d in distributions), indexing="ij"), axis=0)
    return values.to_frame(index=False).assign(mass=masses.ravel())
