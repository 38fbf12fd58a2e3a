"""WAIC and PSIS-LOO for each unit, from log-likelihoods by (unit, draw).

`fitted` is the unit's term in the likelihood that made the posterior, and `target` is the term
that is scored. They differ where a label was fitted but is not given at prediction.
"""

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.likelihood.mixture import compute_log_sum_exp
from hibermimo.prediction.pareto import smooth_tails


def compute_waic(fitted: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Return elpd and its penalty (Watanabe 2010; Iba and Yano 2023 for the covariance form)."""
    draw_count = fitted.shape[1]
    centred = fitted - fitted.mean(axis=1, keepdims=True)
    penalty = np.vecdot(centred, target - target[:, :1]) / (draw_count - 1)
    return compute_log_sum_exp(target, axis=1) - np.log(draw_count) - penalty, penalty


def compute_psis_loo(fitted: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Return elpd and Pareto k (Vehtari, Gelman and Gabry 2017)."""
    log_weights = fitted.min(axis=1, keepdims=True) - fitted
    pareto_k = smooth_tails(log_weights)
    elpd = compute_log_sum_exp(log_weights + target, axis=1) - np.log(
        np.exp(log_weights).sum(axis=1)
    )
    return elpd, pareto_k


def compute_total_and_se(pointwise: Floats) -> tuple[float, float]:
    """Return the sum of the units' scores, and its standard error."""
    return float(pointwise.sum()), float(np.sqrt(len(pointwise) * pointwise.var(ddof=1)))


def compute_pareto_k_limit(draw_count: int) -> float:
    """Return the Pareto k above which a unit's importance weights are unreliable."""
    return min(1 - 1 / float(np.log10(draw_count)), 0.7)


def compute_stacking_weights(elpd: Floats) -> Floats:
    """Return the weights of the best mixture of models (Yao et al. 2018), from (unit, model)."""
    from scipy.optimize import minimize

    density = np.exp(elpd - elpd.max(axis=1, keepdims=True))

    def compute_loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        mixed = (density @ weights).clip(1e-300)
        return float(weights.sum() - np.log(mixed).mean()), 1 - (density / mixed[:, None]).mean(0)

    # With its sum as a penalty, the optimum lies on the simplex without a constraint.
    start = np.full(elpd.shape[1], 1 / elpd.shape[1])
    bounds, options = [(0, 1)] * len(start), {"ftol": 1e-15, "gtol": 1e-10}
    weights = minimize(compute_loss_and_gradient, start, jac=True, bounds=bounds, options=options).x
    return np.asarray(weights / weights.sum())
