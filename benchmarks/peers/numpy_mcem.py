"""Karras et al.'s Monte Carlo EM in NumPy, vectorised over subjects, components and draws."""

import numpy as np
from scipy.special import expit


def run_monte_carlo_em(x, y, start, sizes, rng):
    """Return both betas, both sigmas and pi_1. `x` is by (component, subject, visit)."""
    beta, sigma, weight = np.array(start[:2], float), np.array(start[2:4], float), start[4]
    subjects, sign = np.arange(len(y)), 1 - 2 * y
    component, effect = np.zeros(len(y), int), np.zeros(len(y))
    for iteration, size in enumerate(sizes):
        signed = sign * beta[:, None, None] * x
        log_prior = np.log([weight, 1 - weight]) - np.log(sigma)
        burn_in = 2 + size // 20 if iteration else 20
        components, effects = np.empty((size, len(y)), int), np.empty((size, len(y)))
        current = _compute_log_likelihood(signed, sign, effect)
        for sweep in range(-burn_in, size):
            proposed = sigma[component] * rng.standard_normal(len(y))
            candidate = _compute_log_likelihood(signed, sign, proposed)
            accept = np.log(rng.random(len(y))) < (candidate - current)[component, subjects]
            effect = np.where(accept, proposed, effect)
            current = np.where(accept, candidate, current)
            joint = current + log_prior[:, None] - 0.5 * (effect / sigma[:, None]) ** 2
            component = (rng.random(len(y)) < expit(joint[1] - joint[0])).astype(int)
            components[max(sweep, 0)], effects[max(sweep, 0)] = component, effect
        weight = np.mean(components == 0)
        for c in range(2):
            draw, subject = np.nonzero(components == c)
            drawn_effects, component_x, component_y = (
                effects[draw, subject, None],
                x[c, subject],
                y[subject],
            )
            sigma[c], step = np.sqrt(np.mean(drawn_effects**2)), np.inf
            while abs(step) > 0.05:
                p = expit(beta[c] * component_x + drawn_effects)
                step = np.vdot(component_y - p, component_x) / np.vdot(p * (1 - p), component_x**2)
                beta[c] += step
    return [*beta, *sigma, weight]


def _compute_log_likelihood(signed, sign, effect):
    return -np.log((1 + np.exp(signed + sign * effect[:, None])).prod(axis=2))
