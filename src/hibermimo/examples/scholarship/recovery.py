"""Hibermimo's estimates against the coefficients that generated the data."""

import numpy as np
import pandas as pd

from hibermimo.examples.scholarship.evidence import select_district_betas, select_indicator_gammas
from hibermimo.examples.scholarship.tables import BUNDLED, GROUP_TERMS, TERMS, simulate
from hibermimo.model.parameter_layout import KEY_COLUMNS
from hibermimo.model.structure import Model
from hibermimo.study.schema import Study


def find_true_coefficients(study: Study, model: Model) -> pd.DataFrame | None:
    """Return the generator's coefficients, if the study has its exact tables and terms."""
    data = study.data
    same_terms = (tuple(model.terms), tuple(model.group_terms)) == (TERMS, GROUP_TERMS)
    same_roles = (data.outcome, data.event or "yes", data.group, model.spec.label_column)
    if not (data.simulated and data.groups and same_terms):
        return None
    if same_roles != ("accepted", "yes", "district", "condition"):
        return None
    read = [path.read_bytes() for path in (data.rows, data.groups)]
    for design in BUNDLED.values():
        simulation = simulate(*design)
        written = [f.to_csv(index=False, lineterminator="\n") for f in simulation.files.values()]
        if read == [text.encode() for text in written]:
            return simulation.truth
    return None


def build_recovery_table(estimates: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Return the districts' betas and the indicators' gammas beside their true values."""
    compared = pd.concat([select_district_betas(estimates), select_indicator_gammas(estimates)])
    table = compared[[*KEY_COLUMNS, "estimate", "lower", "upper"]].merge(truth, on=KEY_COLUMNS)
    return table.assign(covered=table["truth"].between(table["lower"], table["upper"]))


def summarise_recovery(recovery: pd.DataFrame) -> pd.DataFrame:
    """Return coverage, RMSE and correlation with the truth, by parameter and component.

    `slope` regresses the estimates on the truth: it is 1 where nothing shrinks or inflates.
    """
    rows = []
    for (parameter, component), part in recovery.groupby(["parameter", "component"], sort=False):
        truth, estimate = part["truth"].to_numpy(float), part["estimate"].to_numpy(float)
        rows.append(
            {
                "parameter": parameter,
                "component": component,
                "count": len(part),
                "coverage": part["covered"].mean(),
                "truth_sd": truth.std(),
                "rmse": np.sqrt(np.mean((estimate - truth) ** 2)),
                "correlation": np.corrcoef(truth, estimate)[0, 1],
                "slope": np.polyfit(truth, estimate, 1)[0],
            }
        )
    return pd.DataFrame(rows)
