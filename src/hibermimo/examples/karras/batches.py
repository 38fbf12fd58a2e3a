"""Replicates of the published experiment: Monte Carlo EM as published, and the exact maximum."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.data.prepare import prepare_dataset
from hibermimo.examples.karras.published import ITERATION_COUNT, PARAMETERS, START, TRUTH
from hibermimo.examples.karras.tables import build_karras_tables, simulate_visits
from hibermimo.examples.reproductions import REPRODUCTIONS
from hibermimo.fitting.point import LikelihoodEstimate, exact_maximum, monte_carlo_em
from hibermimo.model.build import build_model
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model
from hibermimo.readers.formats import read_frame
from hibermimo.readers.sheet import ReadRequest
from hibermimo.spreadsheets import write_csv
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import ColumnRoles, Study
from hibermimo.threads import limit_to_one_thread

SAMPLES = (10, 200)  # the publication says only that the sample starts modest and grows
RANDOM_STARTS = 2  # of the exact maximum, besides the truth and the end of EM
TRACED_REPLICATE_COUNT = 10  # the first replicates keep their whole path


def write_batch(design: str, replicates: range, study: Study, path: Path) -> None:
    """Write `run_replicates` of one design to `path`."""
    with limit_to_one_thread():
        write_csv(path, run_replicates(design, replicates, study.seed))


def run_replicates(design: str, replicates: range, seed: int) -> pd.DataFrame:
    """Fit each replicate by Monte Carlo EM and exactly, and return a row for each `estimator`.

    The first replicates also get a `path` row for each iteration. A replicate depends on the seed
    and its number, and not on its batch.
    """
    common, stream = design == "common", REPRODUCTIONS["karras"].designs.index(design)
    model, encoded = build_published_model(build_karras_tables()["visits.csv"], common)
    shared_maximum = (
        exact_maximum(model, encoded, seed, [], starts=50) if design == "reseeded" else None
    )
    parts = []
    for replicate in replicates:
        rng = np.random.default_rng([seed, stream, replicate])
        replicate_design = (
            encoded
            if shared_maximum
            else _replace_data(model, encoded, simulate_visits(rng, common))
        )
        replicate_seed = int(rng.integers(2**31))
        em = monte_carlo_em(model, replicate_design, replicate_seed)
        known_starts = [em.parameters, _build_parameters(model, em.parameters, TRUTH)]
        maximum = shared_maximum or exact_maximum(
            model, replicate_design, replicate_seed, known_starts, starts=RANDOM_STARTS
        )
        rows = [_build_result_row(model, "mcem", em), _build_result_row(model, "maximum", maximum)]
        if replicate <= TRACED_REPLICATE_COUNT and em.path is not None:
            rows += [
                {"estimator": "path", "iteration": iteration, **_label_values(values)}
                for iteration, values in enumerate(_extract_values(model, em.path))
            ]
        parts += [{"design": design, "replicate": replicate} | row for row in rows]
    keys = ["design", "replicate", "estimator", "iteration"]
    columns = [*keys, *PARAMETERS, "log_likelihood", "on_boundary", "converged"]
    return pd.DataFrame(parts).reindex(columns=columns)


def build_published_model(
    visits: pd.DataFrame, common: bool, samples: tuple[int, int] = SAMPLES
) -> tuple[Model, Design]:
    """Return the published model: 50 iterations from its start, proposing from the prior."""
    covariates = _get_covariate_names(common)
    start = {
        "beta": [{name: value} for name, value in zip(covariates, START[:2], strict=True)],
        "sigma": START[2:4],
        "weight": [START[4], 1 - START[4]],
    }
    optimiser = {
        "start": start,
        "iterations": ITERATION_COUNT,
        "samples": samples,
        "proposal": "prior",
    }
    spec = ModelSpec.model_validate(
        {
            "predictors": [f"0 + {name}" for name in covariates],
            "components": 2,
            "membership": {"per": "group"},
            "varying": "intercept",
            "method": "mcem",
            "optimiser": optimiser,
        }
    )
    columns = ColumnRoles(outcome="y", group="subject")
    dataset = prepare_dataset(
        read_frame(visits, ReadRequest(list(visits.columns))), None, columns, {"karras": spec}
    )
    return build_model("karras", spec, dataset, columns)


def _get_covariate_names(common: bool) -> tuple[str, str]:
    """Return the covariate of each component."""
    return ("x1", "x1") if common else ("x1", "x2")


def _get_slope_indices(model: Model) -> tuple[list[int], list[int]]:
    """Return the component and term indices in `beta` of each component's one slope."""
    return [0, 1], model.in_formula.argmax(axis=1).tolist()


def _replace_data(model: Model, design: Design, visits: pd.DataFrame) -> Design:
    """Return `design` with the covariates and outcomes of `visits`."""
    x = visits.assign(Intercept=1)[model.terms].to_numpy(float)
    return replace(design, x=x, successes=visits["y"].to_numpy(float))


def _build_parameters(model: Model, template: Parameters, values: tuple[float, ...]) -> Parameters:
    """Return a copy of `template` that has these values of `PARAMETERS`."""
    beta = np.zeros_like(template.beta)
    beta[0][_get_slope_indices(model)] = values[:2]
    weight = np.array([[values[4], 1 - values[4]]])
    return replace(
        template,
        beta=beta,
        sigma=np.reshape(values[2:4], template.sigma.shape),
        weight=weight,
        alpha=np.log(weight / weight[:, :1])[..., None],
    )


def _extract_values(model: Model, parameters: Parameters) -> Floats:
    """Return `PARAMETERS` by (draw, parameter). Exchangeable components are sorted by sigma."""
    if model.exchangeable_components:
        order = np.argsort(parameters.sigma[-1, :, 0], kind="stable")
        parameters = parameters.permute_components(np.tile(order, (len(parameters), 1)))
    beta = parameters.beta[:, *_get_slope_indices(model)]
    return np.column_stack([beta, parameters.sigma[:, :, 0], parameters.weight[:, 0]])


def _label_values(values: Floats) -> dict[str, float]:
    """Return `values` keyed by the names in `PARAMETERS`."""
    return dict(zip(PARAMETERS, values.tolist(), strict=True))


def _build_result_row(model: Model, estimator: str, point: LikelihoodEstimate) -> dict[str, object]:
    """Return one estimator's estimates, log-likelihood and convergence flags."""
    return {
        "estimator": estimator,
        **_label_values(_extract_values(model, point.parameters)[0]),
        "log_likelihood": point.log_likelihood,
        "on_boundary": int(point.on_boundary),
        "converged": int(point.converged),
    }
