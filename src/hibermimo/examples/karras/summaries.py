"""The publication's tables and its mean squared errors, from the replicates."""

import numpy as np
import pandas as pd

from hibermimo.examples.karras import published
from hibermimo.examples.karras.published import PARAMETERS
from hibermimo.intervals import INTERVAL_QUANTILES

DESIGNS = {
    "separate": "Two covariates",
    "common": "One covariate",
    "reseeded": "One data set",
}
NEAR_MAXIMUM = 0.5  # of log-likelihood, which puts every parameter within a standard error
_COLUMNS = list(PARAMETERS)


def select_estimates(replicates: pd.DataFrame, design: str, estimator: str) -> pd.DataFrame:
    """Return the rows of one design and estimator, indexed by replicate."""
    is_selected = (replicates["design"] == design) & (replicates["estimator"] == estimator)
    return replicates[is_selected].set_index("replicate")


def tabulate_first_experiment(replicates: pd.DataFrame) -> pd.DataFrame:
    """Return Table 1, with the first replicate of each design and its exact maximum."""
    theirs = {"true": published.TRUTH, "start": published.START, "published": published.CONVERGED}
    ours = {
        f"{design}_{estimator}": select_estimates(replicates, design, estimator)[_COLUMNS]
        .iloc[0]
        .tolist()
        for design in DESIGNS
        for estimator in ("mcem", "maximum")
    }
    return pd.DataFrame({"parameter": PARAMETERS, **theirs, **ours})


def compute_running_means(replicates: pd.DataFrame) -> pd.DataFrame:
    """Return Table 2: the means of the first tenth of the replicates, two tenths, and so on."""
    theirs = published.RUNNING_MEANS.items()
    rows: list[tuple[object, ...]] = [("published", count, *means) for count, means in theirs]
    for design in DESIGNS:
        em = select_estimates(replicates, design, "mcem")[_COLUMNS]
        rows += [(design, count, *em.head(count).mean()) for count in _list_checkpoints(len(em))]
    return pd.DataFrame(rows, columns=["design", "experiments", *PARAMETERS])


def compute_implied_sds() -> pd.Series:
    """Return the sd between experiments that Table 2 implies, from its blocks of 100."""
    counts = np.array([0, *published.RUNNING_MEANS])
    means = np.array(list(published.RUNNING_MEANS.values()))
    sums = np.diff(means * counts[1:, None], axis=0, prepend=0)
    size = np.diff(counts)[0]
    return pd.Series(sums.std(axis=0, ddof=1) / np.sqrt(size), index=_COLUMNS)


def summarise_estimators(replicates: pd.DataFrame) -> pd.DataFrame:
    """Return each estimator's mean, sd and quantiles over the replicates, by design."""
    lower, upper = INTERVAL_QUANTILES
    parts = []
    for design in DESIGNS:
        for estimator in ("mcem", "maximum"):
            values = select_estimates(replicates, design, estimator)[_COLUMNS]
            quantiles = (
                values.quantile([lower, 0.5, upper]).set_axis(["lower", "median", "upper"]).T
            )
            keys = {"design": design, "estimator": estimator, "parameter": _COLUMNS}
            moments = {"mean": values.mean(), "sd": values.std()}
            parts.append(pd.DataFrame(keys | moments, index=_COLUMNS).join(quantiles))
    return pd.concat(parts, ignore_index=True)


def summarise_maxima(replicates: pd.DataFrame) -> pd.DataFrame:
    """Count, by design, the maxima on the boundary, and how far below its maximum EM stops."""
    rows = []
    for design in DESIGNS:
        em, best = (select_estimates(replicates, design, name) for name in ("mcem", "maximum"))
        shortfall = best["log_likelihood"] - em["log_likelihood"]
        rows.append(
            {
                "design": design,
                "replicates": len(em),
                "on_boundary": int(best["on_boundary"].sum()),
                # A search that follows a separated slope has nowhere to converge to.
                "not_converged": int(((best["converged"] == 0) & (best["on_boundary"] == 0)).sum()),
                "median_shortfall": shortfall.median(),
                "near_maximum": (shortfall <= NEAR_MAXIMUM).mean(),
            }
        )
    return pd.DataFrame(rows)


def compute_squared_errors(replicates: pd.DataFrame) -> pd.DataFrame:
    """Return Eq. 28 over the first replicates, against their maxima and against the truth.

    A maximum on the boundary is only where the search was stopped, so its replicate is left out
    of the error against the maximum.
    """
    rows = []
    for design in DESIGNS:
        em, best = (select_estimates(replicates, design, name) for name in ("mcem", "maximum"))
        errors = {
            "maximum": (em[_COLUMNS] - best[_COLUMNS]).mask(best["on_boundary"] == 1, axis=0),
            "truth": em[_COLUMNS] - np.array(published.TRUTH),
        }
        for against, error in errors.items():
            for count in _list_checkpoints(len(em)):
                used = error.head(count).dropna()
                rows.append((design, against, count, len(used), *(used**2).mean()))
    return pd.DataFrame(rows, columns=["design", "against", "experiments", "used", *PARAMETERS])


def _list_checkpoints(count: int) -> list[int]:
    """Return 10%, 20%, ... of `count`, rounded up."""
    return sorted({-(-count * tenth // 10) for tenth in range(1, 11)})
