"""Simulated yes/no items in latent classes, and a plain EM algorithm to compare with."""

import numpy as np
import pandas as pd

ITEMS = list("ABCDE")
SHARES = np.array([0.6, 0.4])
ITEM_PROBABILITIES = np.array([[0.25, 0.3, 0.2, 0.35, 0.3], [0.75, 0.7, 0.7, 0.8, 0.65]])
MEAN_AGES, ILLNESS_RATES = np.array([40.0, 50.0]), np.array([0.2, 0.6])


def simulate_item_table(person_count, seed=1):
    """Simulate items, and the columns `age` and `ill`, which differ between the classes."""
    rng = np.random.default_rng(seed)
    z = rng.choice(2, person_count, p=SHARES)
    frame = pd.DataFrame(
        1 * (rng.random((person_count, len(ITEMS))) < ITEM_PROBABILITIES[z]), columns=ITEMS
    )
    return frame.assign(
        age=rng.normal(MEAN_AGES[z], 10), ill=1 * (rng.random(person_count) < ILLNESS_RATES[z])
    )


def compute_joint_probability(responses, shares, probabilities):
    """Return P(responses, class) by (person, class). A missing response is marginalised over."""
    y = np.asarray(responses, dtype=float)[:, None]
    return shares * np.where(
        np.isnan(y), 1, np.where(y == 1, probabilities, 1 - probabilities)
    ).prod(axis=2)


def fit_by_em(responses):
    """Return the class shares, item probabilities and posterior, from a start at the truth."""
    y, shares, probabilities = np.asarray(responses, dtype=float), SHARES, ITEM_PROBABILITIES
    for _ in range(3000):
        posterior = compute_joint_probability(y, shares, probabilities)
        posterior /= posterior.sum(axis=1, keepdims=True)
        shares = posterior.mean(axis=0)
        probabilities = posterior.T @ np.nan_to_num(y) / (posterior.T @ ~np.isnan(y))
    return shares, probabilities, posterior
