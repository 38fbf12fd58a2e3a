"""Simulated subjects of the published design.

The publication gives neither the number of visits nor the covariates' distribution. Here there
are ten visits, and the covariates are standard normal.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from hibermimo.examples.karras.published import SUBJECT_COUNT, TRUTH

SEED = 2022
VISIT_COUNT = 10


def simulate_visits(
    rng: np.random.Generator, common: bool, subjects: int = SUBJECT_COUNT
) -> pd.DataFrame:
    """Simulate visits. Each component has its covariate (Eq. 2), or with `common` both have x1."""
    beta, sigma, first_weight = np.array(TRUTH[:2]), np.array(TRUTH[2:4]), TRUTH[4]
    subject = np.repeat(np.arange(subjects), VISIT_COUNT)
    component = (rng.random(subjects) >= first_weight).astype(int)
    intercept = rng.normal(0, sigma[component])
    x = rng.normal(size=(len(subject), 2)).round(4)
    row_component = component[subject]
    covariate = x[:, 0] if common else x[np.arange(len(x)), row_component]
    y = rng.random(len(subject)) < expit(beta[row_component] * covariate + intercept[subject])
    columns = {"subject": subject + 1, "x1": x[:, 0], "x2": x[:, 1], "y": y.astype(int)}
    return pd.DataFrame(columns)


def build_karras_tables() -> dict[str, pd.DataFrame]:
    """Return the study's data set, which the design `reseeded` also uses."""
    return {"visits.csv": simulate_visits(np.random.default_rng(SEED), common=False)}
