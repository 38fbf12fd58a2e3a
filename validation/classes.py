"""Size of the bootstrap likelihood-ratio test for one more class, on simulated items."""

import numpy as np
import pandas as pd

import hibermimo

REPLICATES = 19  # with which a p-value of 0.05 means that the statistic exceeds every replicate's
PERSON_COUNT = 200
# Each true class's share, and its probability of each item.
CASES = {
    "one-class": ([1.0], [[0.3, 0.5, 0.6, 0.7]]),
    "two-classes": ([0.6, 0.4], [[0.2, 0.2, 0.3, 0.15, 0.25], [0.8, 0.7, 0.85, 0.8, 0.75]]),
}


def compute_p_value(case, replicate):
    """Return the test's p-value on one data set from the smaller model."""
    rng, (shares, class_probabilities) = np.random.default_rng([5, replicate]), CASES[case]
    probabilities = np.array(class_probabilities)[rng.choice(len(shares), PERSON_COUNT, p=shares)]
    frame = pd.DataFrame(rng.random(probabilities.shape) < probabilities).add_prefix("item")
    counts = [len(shares), len(shares) + 1]
    keys = {"method": "ml", "optimiser": {"starts": 3}, "seed": replicate}
    fits = hibermimo.fit(frame, outcome=list(frame), components=counts, **keys)
    table = hibermimo.compare(fits, bootstrap=REPLICATES, seed=replicate)
    return pd.DataFrame({"replicate": [replicate], "p_value": table["blrt_p"].max()})
