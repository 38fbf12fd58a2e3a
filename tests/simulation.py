"""Simulated tables with known parameters, and a helper that builds a model from a table."""

import numpy as np
import pandas as pd
from scipy.special import expit

from hibermimo.data.prepare import prepare_dataset
from hibermimo.data.roles import list_required_columns
from hibermimo.data.wide import list_source_columns
from hibermimo.model.build import build_model
from hibermimo.readers.formats import read_frame
from hibermimo.readers.sheet import ReadRequest
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import ColumnRoles

WEIGHTS = np.array([0.65, 0.35])
# By component, term (Intercept, x, job[b]) and group term (Intercept, w).
GAMMA = np.array([[[-1.0, 0.6], [1.2, 0.0], [0.5, 0.0]], [[1.0, -0.4], [-0.8, 0.3], [0.0, 0.0]]])
SIGMA = np.array([[0.6, 0.3, 0.3], [0.4, 0.3, 0.3]])


def simulate_mixture_table(rows, groups, seed=1, trials=1):
    """Return rows from two components whose three terms all vary by group `g`.

    `kind` holds every row's label, and `some` that of every other row of a group.
    """
    rng = np.random.default_rng(seed)
    group, w = np.arange(rows) % groups, rng.normal(size=groups)
    beta = GAMMA @ np.stack([np.ones(groups), w])
    beta += SIGMA[..., None] * rng.normal(size=beta.shape)
    component = rng.choice(2, rows, p=WEIGHTS)
    x, job = rng.normal(size=rows), rng.integers(2, size=rows)
    eta = (np.column_stack([np.ones(rows), x, job]) * beta[component, :, group]).sum(axis=1)
    kind = np.array(["first", "second"])[component]
    return pd.DataFrame(
        {
            "y": rng.binomial(trials, expit(eta)),
            "n": trials,
            "x": x,
            "job": np.array(["a", "b"])[job],
            "g": [f"g{j:03}" for j in group],
            "w": w[group],
            "kind": kind,
            "some": np.where(np.arange(rows) // groups % 2, kind, ""),
        }
    )


def build_test_model(frame, outcome="y", group="g", trials=None, **keys):
    """Return the model with these study-file `keys`, and its design."""
    survey_columns = {
        key: keys.pop(key)
        for key in ("counts", "weights", "group_weights", "clusters", "strata", "keep")
        if key in keys
    }
    columns, spec = (
        ColumnRoles(outcome=outcome, group=group, trials=trials, **survey_columns),
        ModelSpec(**keys),
    )
    table = read_frame(
        frame,
        ReadRequest(list_source_columns(columns, list_required_columns(columns, {"m": spec}))),
    )
    return build_model("m", spec, prepare_dataset(table, None, columns, {"m": spec}), columns)
