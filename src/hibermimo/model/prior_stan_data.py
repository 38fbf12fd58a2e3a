"""A model's priors as data of the Stan programs, so that changing a prior compiles nothing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.study.priors import LEARNED_DF

if TYPE_CHECKING:
    from hibermimo.model.structure import Model

type StanValues = dict[str, float | Floats | Ints]

# The codes of `sigma_prior_lpdf` in stan/functions/priors.stan.
_SIGMA_FAMILY_CODES = {"half_normal": 1, "half_student_t": 2, "gamma_precision": 3}


@dataclass(frozen=True)
class PriorStanData:
    """Groups of Stan data, keyed by the names of the variables. Indices count from 1."""

    model: Model

    @property
    def contrasts(self) -> Floats:
        """(component, contrast): an orthonormal basis of the log odds that sum to zero."""
        return np.asarray(np.linalg.svd(np.ones((self.model.spec.components, 1)))[0][:, 1:])

    @property
    def common(self) -> StanValues:
        """The priors of the sigmas, the weights and the link, which every program reads."""
        priors, sigmas = self.model.priors, self.model.layout.sigma_indices
        first, last = (
            sigmas.select_distinct(np.array([p.arguments[index] for p in priors.sigma_priors]))
            for index in (0, -1)
        )
        return {
            "sigma_count": sigmas.count,
            "sigma_index": sigmas.padded_indices.ravel() + 1,
            "sigma_family": _SIGMA_FAMILY_CODES[priors.sigma_family],
            "sigma_first_argument": first,
            "sigma_last_argument": last,
            "weight_concentration": priors.concentration,
            "membership_prior_sd": priors.membership_sd,
            "shape_prior_sd": priors.log_shape_sd,
            "contrasts": self.contrasts,
        }

    @property
    def coefficients(self) -> StanValues:
        """The normal priors of the distinct coefficients."""
        priors, layout = self.model.priors, self.model.layout
        mean, sd = (
            layout.coefficient_indices.select_distinct(layout.to_design_columns(values))
            for values in (priors.coefficient_mean, priors.coefficient_sd)
        )
        return {
            "coefficient_count": layout.coefficient_indices.count,
            "prior_mean": mean,
            "prior_sd": sd,
        }

    @property
    def scales(self) -> StanValues:
        """The half-t priors of the learned scales, and the distinct sigmas that each scales."""
        priors = self.model.priors
        names = np.array(priors.learned_scales, dtype=str)
        is_learned = self.model.layout.sigma_indices.select_distinct(priors.is_learned_sigma)
        return {
            "scale_count": len(names),
            "hyperprior_df": LEARNED_DF,
            "hyperprior_scale": np.array([priors[name].arguments[0] for name in names]),
            "sigma_loading": np.outer(1.0 * is_learned, names == "slope_sigma"),
        }

    @property
    def correlations(self) -> StanValues:
        """The LKJ priors, through independent partial correlations (Lewandowski et al. 2009)."""
        model, correlations = self.model, self.model.layout.correlation_indices
        shapes = [np.zeros(0)]
        for term in model.random_terms:
            earlier = term.pairs[1]
            block_start = term.block_starts[earlier]
            block_size = np.bincount(term.block_starts)[block_start]
            shapes.append(model.priors.lkj_shape + (block_size - 2 - earlier + block_start) / 2)
        return {
            "pair_count": model.correlated_pair_count,
            "correlation_count": correlations.count,
            "correlation_index": correlations.indices + 1,
            "correlation_beta_shape": correlations.select_distinct(np.concatenate(shapes)),
        }
