"""What the publication tabulates or asserts, measured on our fits."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hibermimo.api.facade import Fit
from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.diagnostics.stationarity import GEWEKE_CRITICAL_VALUE, STATIONARITY_LEVEL
from hibermimo.engines.stan.sampler import DEFAULT_INTEGRATION_TIME
from hibermimo.examples.scholarship.coefficients import DISTRICTS
from hibermimo.examples.scholarship.published import MAX_DEPENDENCE_FACTOR
from hibermimo.likelihood.probabilities import remove_labels
from hibermimo.model.parameters import compute_level_coefficients
from hibermimo.model.structure import Model
from hibermimo.prediction import rows as predicted
from hibermimo.prediction.criteria import compute_total_and_se

ALL = "(all)"
READINGS = ("summed", "given")
_PREDICTION_DRAW_COUNT = 1000


def select_district_betas(estimates: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the districts' coefficients."""
    return estimates[(estimates["parameter"] == "beta") & (estimates["group"] != "")]


def select_indicator_gammas(estimates: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the indicators' gammas, without the intercepts."""
    return estimates[(estimates["parameter"] == "gamma") & (estimates["group_term"] != "Intercept")]


def assign_variable_symbols(model: Model) -> dict[str, str]:
    """Return each term's variable as the publication numbers it: X1, X2, ..., W1, W2, ..."""
    symbol_by_term: dict[str, str] = {}
    encoder = model.encoder
    for letter, coding in (("X", encoder.predictors), ("W", encoder.group_predictors)):
        terms = {column.name: tuple(column.term) for column in coding.columns if column.term}
        order = list(dict.fromkeys(terms.values()))
        symbol_by_term |= {name: f"{letter}{order.index(term) + 1}" for name, term in terms.items()}
    return symbol_by_term


def compute_indicator_rank(model: Model, design: Design) -> int:
    """Return the rank of the district predictors: how many of a term's gammas are identified."""
    w = model.w_scaling.standardise_columns(design.w[design.find_first_group_rows()])
    return int(np.linalg.matrix_rank(w))


def list_displayed_districts(model: Model) -> list[str]:
    """Return the publication's four districts in its order, or else the first four."""
    if set(DISTRICTS) == set(model.groups):
        return list(DISTRICTS)
    return model.groups[: len(DISTRICTS)]


def extract_figure_4_draws(fit: Fit) -> Floats:
    """Return Figure 4's beta, gamma and log precision of the first slope, by (chain, draw, 3)."""
    parameters, term = fit.result.draws.sample, min(1, len(fit.model.terms) - 1)
    district = fit.model.groups.index(list_displayed_districts(fit.model)[0])
    columns = [
        compute_level_coefficients(fit.model, parameters)[:, 0, district, term],
        parameters.gamma[:, 0, term, 1],
        -2 * np.log(parameters.sigma[:, 0, term]),  # the precision itself may have no mean
    ]
    return np.column_stack(columns).reshape(fit.record.chains, -1, len(columns))


def build_accuracy_table(
    fits: Mapping[str, tuple[Fit, Design]], held_out: pd.DataFrame | None
) -> pd.DataFrame:
    """Return the share of correctly predicted outcomes, by model and district, and overall.

    `gain` is over always answering as the district's majority does: out of sample where there
    are folds, and otherwise in sample with the labels summed out.
    """
    parts = []
    for name, (fit, design) in fits.items():
        event = pd.Series(design.successes > 0, index=design.row)
        district = pd.Series(np.array(fit.model.encoder.groups)[design.group], index=design.row)
        probability = {
            "majority": event.groupby(district).transform("mean"),
            "fitted_summed": _predict_probabilities(fit, remove_labels(design)),
            "fitted_given": _predict_probabilities(fit, design),
        }
        if held_out is not None:
            model_rows = held_out[held_out["model"] == name].set_index("row")
            if (model_rows["status"] != "failed").all():
                probability["held_out"] = model_rows["probability"].loc[event.index]
        is_correct = pd.DataFrame({key: (p > 0.5) == event for key, p in probability.items()}) * 1.0
        is_correct["gain"] = (
            is_correct.get("held_out", is_correct["fitted_summed"]) - is_correct["majority"]
        )
        for district_name, rows in [*is_correct.groupby(district, sort=False), (ALL, is_correct)]:
            counts = {"model": name, "district": district_name, "applicants": len(rows)}
            parts.append(counts | rows.mean().to_dict() | {"gain_se": rows["gain"].sem()})
    measured = ["majority", "fitted_summed", "fitted_given", "held_out", "gain", "gain_se"]
    return pd.DataFrame(parts).reindex(columns=["model", "district", "applicants", *measured])


def _predict_probabilities(fit: Fit, design: Design) -> pd.Series:
    """Return the predicted probability of each row of `design`, indexed by its row number."""
    draws = fit.result.draws.thin_sample(_PREDICTION_DRAW_COUNT)
    return pd.Series(predicted.estimate_probabilities(draws, design)[0], index=design.row)


def build_waic_table(scores: Mapping[str, pd.DataFrame], against: str) -> pd.DataFrame:
    """Return each model's WAIC in both readings, and its paired difference from `against`."""
    rows = []
    for name, model_scores in scores.items():
        for reading in READINGS:
            waic, other = (
                -2 * s[f"elpd_waic_{reading}"].to_numpy() for s in (model_scores, scores[against])
            )
            rows.append(
                (name, reading, *compute_total_and_se(waic), *compute_total_and_se(waic - other))
            )
    return pd.DataFrame(rows, columns=["model", "labels", "waic", "se", "difference", "se_diff"])


def build_coda_table(diagnostics: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return the worst value of each CODA test, or its pass rate, by kind of parameter."""
    rows = []
    for name, table in diagnostics.items():
        named = table[table["parameter"] != ""]
        kinds = named["parameter"].str.partition("[")[0]
        for kind, part in [*named.groupby(kinds, sort=False), (ALL, named)]:
            values = dict(list(part.groupby("statistic")["value"]))
            rows.append(
                {
                    "model": name,
                    "kind": kind,
                    "parameters": part["parameter"].nunique(),
                    "gelman_rubin": values["gelman_rubin"].max(),
                    "geweke_passed": (values["geweke_z"].abs() < GEWEKE_CRITICAL_VALUE).mean(),
                    "heidel_passed": (values["heidel_p"] > STATIONARITY_LEVEL).mean(),
                    "raftery_dependence": values["raftery_dependence"].max(),
                    "raftery_passed": (
                        values["raftery_dependence"].dropna() < MAX_DEPENDENCE_FACTOR
                    ).mean(),
                    "raftery_r": values["raftery_r"].max(),
                    "effective_size": values["effective_size"].min(),
                }
            )
    return pd.DataFrame(rows)


def build_sampler_table(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Compare fits of one model by different samplers, with costs counted in gradients.

    `largest_shift` is how far a posterior mean lies from the first fit's, in posterior sds.
    """
    first = next(iter(fits.values())).estimates
    rows = []
    for name, fit in fits.items():
        record, steps = fit.record, _count_leapfrog_steps(fit)
        shift = (fit.estimates["estimate"] - first["estimate"]).abs() / first["sd"]
        rows.append(
            {
                "model": name,
                "method": record.method,
                "status": record.status,
                "draws": steps.size,
                "steps": steps.mean(),
                "acceptance": fit.sample_stats["acceptance_rate"].mean(),
                "max_rhat": record.max_rhat,
                "min_ess_bulk": record.min_ess_bulk,
                "ess_per_1000_gradients": 1000 * (record.min_ess_bulk or np.nan) / steps.sum(),
                "largest_shift": shift.max(),
            }
        )
    return pd.DataFrame(rows)


def _count_leapfrog_steps(fit: Fit) -> Floats:
    """Return the number of leapfrog steps by (chain, draw)."""
    if "n_steps" in fit.sample_stats:
        return fit.sample_stats["n_steps"]
    # The static engine writes no count. It divides the time by the step size before its jitter.
    sizes = fit.sample_stats["step_size"]
    nominal = (sizes.min(axis=1, keepdims=True) + sizes.max(axis=1, keepdims=True)) / 2
    time = fit.model.spec.sampler.integration_time or DEFAULT_INTEGRATION_TIME
    return np.asarray(np.maximum(time // nominal, 1) * np.ones_like(sizes))
