"""What the report derives from comparison.csv: the winners, and refits of the same model."""

from collections.abc import Mapping

import pandas as pd

from hibermimo.comparison.table import TEXT_COLUMNS
from hibermimo.model.structure import Model
from hibermimo.results_layout import ResultsLayout
from hibermimo.spreadsheets import read_csv

_METHOD_KEYS = {"method", "sampler", "optimiser"}


def read_comparison(layout: ResultsLayout) -> pd.DataFrame:
    """Return comparison.csv, best first."""
    return read_csv(layout.comparison, TEXT_COLUMNS)


def get_best_model(comparison: pd.DataFrame) -> str:
    """Return the winner's name, or "" if there is none or each criterion has a separate one."""
    winners = comparison.loc[comparison["verdict"] == "best", "model"].tolist()
    return str(winners[0]) if len(winners) == 1 else ""


def find_best_by_score(comparison: pd.DataFrame, score: str) -> str:
    """Return the model with the highest `elpd_*` score, or the lowest information criterion."""
    values = comparison[score]
    position = values.argmax() if score.startswith("elpd") else values.argmin()
    return str(comparison["model"].iloc[position])


def compute_bic_differences(ranking: pd.DataFrame) -> pd.Series:
    """Return each row's BIC less that of the first row, which is the best."""
    return ranking["bic"] - float(ranking["bic"].iloc[0])


def find_repeated_fits(
    comparison: pd.DataFrame, models: Mapping[str, Model], focal_name: str | None
) -> dict[str, str]:
    """Map each refit of a model by another method to the fit that represents the model.

    The focal fit and the winners are the first choice as representatives.
    """
    rows = comparison[comparison["status"] == "ok"]
    is_preferred = (rows["model"] == focal_name) | (rows["verdict"] == "best")
    rows = rows.iloc[(~is_preferred).argsort(kind="stable")]
    criteria = dict(zip(rows["model"], rows["criterion"], strict=True))
    repeated: dict[str, str] = {}
    for index, (name, criterion) in enumerate(criteria.items()):
        has_unique_criterion = list(criteria.values()).count(criterion) == 1
        for first in list(criteria)[:index]:
            # A fit keeps its row if other models are ranked against it.
            is_redundant = has_unique_criterion or criteria[first] == criterion
            if (
                is_redundant
                and name != focal_name
                and first not in repeated
                and _is_refit(models[first], models[name])
            ):
                repeated.setdefault(name, first)
    return repeated


def _is_refit(first: Model, second: Model) -> bool:
    """Return whether `first` and `second` are one model under two methods.

    Priors distinguish them only if both have priors.
    """
    ignored_keys = _METHOD_KEYS | (set() if first.priors and second.priors else {"priors"})
    first_keys, second_keys = (
        model.spec.model_dump(exclude=ignored_keys) for model in (first, second)
    )
    return first_keys == second_keys and first.spec.method != second.spec.method


def compute_estimate_shifts(reference: pd.DataFrame, other: pd.DataFrame) -> dict[str, float]:
    """Return the largest difference between two fits' estimates, in `reference`'s sds.

    The key `all` covers every parameter, and `population` those of no group and with no note.
    """
    shifts = ((reference["estimate"] - other["estimate"]) / reference["sd"]).abs()
    is_population = (reference["group"] == "") & (reference["note"] == "")
    return {"all": shifts.max(), "population": shifts.reindex(reference.index[is_population]).max()}
