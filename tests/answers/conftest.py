import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulation import simulate_mixture_table

import hibermimo


@pytest.fixture(scope="session")
def mixture():
    """Simulated rows, and the fit of the two-component multilevel model that made them."""
    frame = simulate_mixture_table(900, 10)
    fit = hibermimo.fit(
        frame,
        outcome="y",
        group="g",
        predictors="x + job",
        components=2,
        membership={"per": "row", "known": "kind"},
        varying="all",
        group_predictors="w",
        sampler={"chains": 2, "draws": 1000},
    )
    assert fit.status == "ok"
    return frame, fit


@pytest.fixture(scope="session")
def quadratic_frame():
    """Simulated rows whose log odds are quadratic in x, with an interaction and a 0/1 column."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "x": rng.uniform(-2, 2, 2000),
            "age": rng.uniform(20, 70, 2000),
            "job": rng.choice(["a", "b", "c"], 2000),
            "flag": rng.integers(2, size=2000),
        }
    )
    eta = frame.x**2 - 1 + frame.x * (frame.job == "b") + (frame.age - 45) / 30 - frame.flag / 2
    return frame.assign(y=rng.binomial(1, expit(eta)))
