"""Group-level quantities at the predictors' means.

estimates.csv has them where every predictor is zero, which is meaningless for a calendar year.
"""

from dataclasses import replace

import numpy as np

from hibermimo.answers.estimate import Estimate
from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.model.linear_predictor import compute_linear_predictor


def summarise_centred_gammas(draws: ParameterDraws) -> dict[str, Floats]:
    """Return `estimate`, `sd`, `lower` and `upper` of each gamma, for centred varying terms.

    Each array follows the order of the gamma rows in estimates.csv.
    """
    model = draws.model
    to_centred = np.linalg.inv(model.random_terms[0].loadings).T
    mask = next(array.mask for array in model.layout.arrays.values() if array.kind == "gamma")
    gammas = Estimate.from_function(draws, lambda values: (to_centred @ values.gamma)[:, mask].T)
    return gammas.summarise_interval() | {"sd": gammas.sd}


def summarise_centred_intercepts(draws: ParameterDraws, design: Design) -> dict[str, Floats]:
    """Return `estimate`, `lower` and `upper` of each group's linear predictor at the means.

    The groups are the levels of the first random term, and other factors' effects are zero.
    Each array is (component, group), flattened.
    """
    model = draws.model
    groups = design.take_rows(np.unique(design.level[:, 0], return_index=True)[1])
    means = np.average(design.x, axis=0, weights=design.trials)
    groups = replace(
        groups,
        x=np.broadcast_to(means, groups.x.shape),
        level=np.where(np.arange(design.level.shape[1]) == 0, groups.level, -1),
        offsets=np.broadcast_to(design.offsets.mean(axis=0), groups.offsets.shape),
    )
    components = range(model.spec.components)
    return draws.summarise_quantity(
        lambda parameters: np.array(
            [
                compute_linear_predictor(model, parameters, groups, component)
                for component in components
            ]
        )
    )
