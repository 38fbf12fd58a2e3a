"""comparison.csv: the models ranked by one criterion that they all have."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hibermimo.arrays import Floats
from hibermimo.comparison.classification import get_independent_units
from hibermimo.comparison.enumeration import (
    MAX_COMPONENTS_NOTE,
    TIE_NOTE,
    build_enumeration_columns,
    compute_mixture_criteria,
    has_max_components,
    run_likelihood_ratio_tests,
)
from hibermimo.fitting.column_sketch import ColumnSketch
from hibermimo.fitting.record import FitRecord, compute_bic
from hibermimo.model.structure import Model
from hibermimo.prediction.criteria import compute_stacking_weights, compute_total_and_se
from hibermimo.study.section import ComparisonUnit

_COLUMNS = [
    *("model", "status", "unit", "waic", "p_waic", "elpd_loo", "se", "elpd_diff", "se_diff"),
    *("high_pareto_k", "weight", "aic", "bic", "elpd_kfold"),
    *("se_kfold", "waic_summed", "waic_given", "log_likelihood", "criterion", "verdict"),
    *("components", "parameters", "adjusted_bic", "icl", "entropy", "smallest_class", "starts"),
    *("starts_agreeing", "blrt_p", "lrt_against", "lrt_df", "lrt_p", "lrt_reference", "note"),
]
TEXT_COLUMNS = [
    *("model", "status", "unit", "criterion", "verdict", "lrt_against", "lrt_reference", "note")
]
TIE_THRESHOLD = 2  # standard errors of a difference in elpd, or points of BIC
UNDECIDED = "undecided"
# The fraction of units with a high Pareto k up to which LOO is reliable.
MAX_HIGH_PARETO_K_FRACTION = 0.01
_MIN_UNITS_FOR_ONE_HIGH_K = 20  # with this many units, one high Pareto k is always tolerated


@dataclass(frozen=True)
class ComparisonEntry:
    """One fit, with the scores that it is ranked by."""

    name: str
    record: FitRecord
    scores: pd.DataFrame | None = None  # scores.csv, of a fit with WAIC and LOO
    held_out: pd.DataFrame | None = None  # the held-out tables of all folds
    model: Model | None = None
    replicates: Floats | None = None  # of the bootstrap test against one component fewer
    sketch: ColumnSketch | None = None  # without it, the fit enters no likelihood-ratio test

    @property
    def label_column(self) -> str | None:
        """The column of known labels, which a maximised likelihood covers too."""
        return self.model.spec.label_column if self.model else None

    @property
    def has_unreliable_loo(self) -> bool:
        """Whether too many units have a high Pareto k."""
        if self.scores is None:
            return False
        unit_count = len(self.scores)
        max_count = max(
            MAX_HIGH_PARETO_K_FRACTION * unit_count, unit_count >= _MIN_UNITS_FOR_ONE_HIGH_K
        )
        return bool(self.scores["unreliable"].sum() > max_count)


def build_comparison_table(
    entries: Sequence[ComparisonEntry], unit: ComparisonUnit
) -> pd.DataFrame:
    """Return comparison.csv, best first. A failed fit comes last, and has no scores."""
    usable = [entry for entry in entries if entry.record.status != "failed"]
    loo = {
        entry.name: entry.scores["elpd_loo"].to_numpy()
        for entry in usable
        if entry.scores is not None and entry.scores["elpd_loo"].notna().all()
    }
    kfold, criteria = _sum_fold_scores(usable, unit), _compute_information_criteria(usable)
    tests = run_likelihood_ratio_tests(
        {entry.name: entry.model for entry in usable if entry.model and entry.name in criteria},
        {entry.name: entry.record for entry in usable},
        {entry.name: entry.sketch for entry in usable if entry.sketch},
        {entry.name: entry.replicates for entry in usable if entry.replicates is not None},
    )
    rows: dict[str, dict[str, float | str | None]] = {
        entry.name: {"model": entry.name, "status": entry.record.status, "unit": unit}
        for entry in entries
    }
    for entry in usable:
        rows[entry.name] |= {
            **_summarise_scores(entry, loo, kfold),
            **criteria.get(entry.name, {}),
            **build_enumeration_columns(entry.record),
            **tests.get(entry.name, {}),
        }
    table = pd.DataFrame(list(rows.values()), list(rows), _COLUMNS, dtype=object)

    unreliable = {entry.name for entry in usable if entry.has_unreliable_loo and entry.name in loo}
    elpd_order = _rank_by_elpd(table, loo, kfold, unreliable)
    # Without folds, likelihood fits can be ranked only among themselves.
    bics = {name: values["bic"] for name, values in criteria.items() if name not in elpd_order}
    bic_order = _rank_by_bic(table, bics)
    # A fit that is alone in its ranking, beside fits in the other one, was compared with nothing.
    for order in (elpd_order, bic_order):
        if elpd_order and bic_order and len(order) == 1:
            table.loc[order, "verdict"], table.loc[order, "weight"] = "", np.nan
    _add_notes(table, {entry.name: entry.model for entry in entries if entry.model})

    is_bic_first = len(elpd_order) == 1 < len(bic_order)
    ranked = [*bic_order, *elpd_order] if is_bic_first else [*elpd_order, *bic_order]
    names = [*ranked, *(entry.name for entry in (*usable, *entries))]
    table = table.loc[list(dict.fromkeys(names))].reset_index(drop=True)
    table[TEXT_COLUMNS] = table[TEXT_COLUMNS].fillna("")
    return table.astype({name: "str" if name in TEXT_COLUMNS else float for name in _COLUMNS})


def drop_inapplicable_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return a comparison table without the columns that are empty or redundant for its models."""
    dropped = [name for name in table if table[name].isna().all() or (table[name] == "").all()]
    if not (table["components"] > 1).any():
        dropped += ["components", "adjusted_bic", "icl"]
    if table["waic_summed"].equals(table["waic_given"]):
        dropped += ["waic_summed", "waic_given"]
    return table.drop(columns=dropped)


def count_bic_units(records: Iterable[FitRecord]) -> int:
    """Return BIC's sample size: the number of units that are independent under all the models."""
    return min((record.units or record.groups or record.rows for record in records), default=1)


def _rank_by_elpd(
    table: pd.DataFrame,
    loo: Mapping[str, Floats],
    kfold: Mapping[str, Floats],
    unreliable: set[str],
) -> list[str]:
    """Write the elpd differences, verdicts and weights into `table`; return the names, best first.

    `loo` and `kfold` hold each model's elpd by unit. Folds are used if more models have them, or
    if as many have and some model's LOO is `unreliable`.
    """
    uses_folds = len(kfold) > len(loo) or (bool(unreliable) and len(kfold) == len(loo))
    criterion, pointwise = ("kfold", kfold) if uses_folds else ("loo", loo)
    order = sorted(pointwise, key=lambda name: -pointwise[name].sum())
    for name in order:
        difference, se = compute_total_and_se(pointwise[name] - pointwise[order[0]])
        verdict = _get_verdict(name == order[0], -difference <= TIE_THRESHOLD * se)
        table.loc[name, ["elpd_diff", "se_diff"]] = [difference, se]
        table.loc[name, ["criterion", "verdict"]] = [criterion, verdict]
    # A high Pareto k biases elpd upwards, so a model that is worse despite it changes no verdict.
    best_or_tied = [name for name in order if table.loc[name, "verdict"] != "worse"]
    if not uses_folds and unreliable.intersection(best_or_tied):
        table.loc[order, "verdict"] = UNDECIDED
    elif order:
        elpd = np.column_stack([pointwise[name] for name in order])
        table.loc[order, "weight"] = compute_stacking_weights(elpd)
    return order


def _rank_by_bic(table: pd.DataFrame, bics: Mapping[str, float]) -> list[str]:
    """Write the verdicts by BIC into `table`, and return the names, best first."""
    order = sorted(bics, key=lambda name: bics[name])
    for name in order:
        verdict = _get_verdict(name == order[0], bics[name] - bics[order[0]] <= TIE_THRESHOLD)
        table.loc[name, ["criterion", "verdict"]] = ["bic", verdict]
    return order


def _get_verdict(is_best: bool, is_tied: bool) -> str:
    """Return a ranked fit's value in the `verdict` column."""
    return "best" if is_best else "tie" if is_tied else "worse"


def _add_notes(table: pd.DataFrame, models: Mapping[str, Model]) -> None:
    """Write the notes on ties, and on a best model with the most components, into `table`."""
    table.loc[table["verdict"] == "tie", "note"] = TIE_NOTE
    for name in table.index[table["verdict"] == "best"].intersection(list(models)):
        table.loc[name, "note"] = MAX_COMPONENTS_NOTE if has_max_components(name, models) else ""


def _compute_information_criteria(
    entries: Sequence[ComparisonEntry],
) -> dict[str, dict[str, float]]:
    """Return the log-likelihood, AIC, BIC, adjusted BIC and ICL of each likelihood fit.

    Only likelihoods of the same data are comparable. If the fits cover different known labels,
    those with labels are left out.
    """
    entries = [entry for entry in entries if entry.record.log_likelihood is not None]
    if len({entry.label_column for entry in entries}) > 1:
        entries = [entry for entry in entries if not entry.label_column]
    unit_count = count_bic_units(entry.record for entry in entries)
    criteria = {}
    for entry in entries:
        log_likelihood = entry.record.log_likelihood or 0.0
        parameter_count = entry.record.free_parameters or 0
        bic_value = compute_bic(log_likelihood, parameter_count, unit_count)
        criteria[entry.name] = {
            "log_likelihood": log_likelihood,
            "aic": 2 * (parameter_count - log_likelihood),
            "bic": bic_value,
            **compute_mixture_criteria(entry.record, bic_value, unit_count),
        }
    return criteria


def _summarise_scores(
    entry: ComparisonEntry, loo: Mapping[str, Floats], kfold: Mapping[str, Floats]
) -> dict[str, float]:
    """Return the totals and standard errors of one fit's K-fold, LOO and WAIC scores."""
    columns = {}
    if entry.name in kfold:
        columns["elpd_kfold"], columns["se_kfold"] = compute_total_and_se(kfold[entry.name])
    if entry.name in loo and entry.scores is not None:
        totals = entry.scores.drop(columns="unit").sum(skipna=False)
        columns["elpd_loo"], columns["se"] = compute_total_and_se(loo[entry.name])
        for name in ("waic", "waic_summed", "waic_given"):
            columns[name] = -2 * totals[f"elpd_{name}"]
        columns |= {"p_waic": totals["p_waic"], "high_pareto_k": totals["unreliable"]}
    return columns


def _find_joint_score_weights(tables: Sequence[pd.DataFrame]) -> Floats | None:
    """Return by row the weight of its group's joint score, which all the models must share.

    Return None if a held-out table lacks joint scores, or two models weight the groups differently.
    """
    if not tables or not all(rows["group_score"].notna().all() for rows in tables):
        return None
    weights = [rows["group_weight"] for rows in tables if rows["group_weight"].notna().all()]
    first, *others = weights or [tables[0]["weight"]]
    return first.to_numpy() if all(np.allclose(first, other) for other in others) else None


def _sum_fold_scores(entries: Sequence[ComparisonEntry], unit: ComparisonUnit) -> dict[str, Floats]:
    """Return the weighted K-fold elpd by independent unit, of each model with no failed fold.

    A group gets its joint score if every model has one, and otherwise the sum over its rows.
    """
    held_out = {
        entry.name: entry.held_out
        for entry in entries
        if entry.held_out is not None and (entry.held_out["status"] != "failed").all()
    }
    group_weights = _find_joint_score_weights(list(held_out.values())) if unit == "group" else None
    elpd = {}
    for name, rows in held_out.items():
        scores = rows["weight"] * rows["log_score"]
        if group_weights is not None:
            scores = (
                group_weights * rows["group_score"] / rows.groupby(unit)[unit].transform("size")
            )
        elpd[name] = scores.groupby(get_independent_units(rows, unit)).sum().to_numpy()
    return elpd
