"""Which of a fit's predictive checks and prior sensitivity checks failed."""

from dataclasses import dataclass
from typing import Self

import pandas as pd
from scipy.special import chdtri

from hibermimo.answers.checks import CALIBRATION
from hibermimo.answers.sensitivity import CONFLICT
from hibermimo.api.facade import Fit

MAX_BIVARIATE_RESIDUAL = 4
DEPENDENCE_LEVEL = 0.05  # the familywise error rate over all pairs of items
# Of ten independent bins, this many lie outside their intervals by chance in one fit of 87.
_MIN_MISCALIBRATED_BINS = 3
_ROUNDING_TOLERANCE = 1e-9  # bounds are read from a CSV file, and may equal the observed value


@dataclass(frozen=True)
class CheckSummary:
    """`failed_*` are the rows of a check's table whose observed value is outside its interval."""

    basis: str  # of the checks' tables: "observed", "completed" or "conditional"
    is_design_based: bool  # whether their intervals come from the sampling units
    checked_group_count: int  # of the groups that have an interval in `Fit.group_checks`
    failed_statistics: pd.DataFrame  # of `Fit.checks`
    failed_prior_statistics: pd.DataFrame  # of `Fit.prior_checks`
    failed_bins: pd.DataFrame  # of `Fit.calibration`
    failed_groups: pd.DataFrame  # of `Fit.group_checks`
    sensitive_parameters: pd.DataFrame  # the rows of `Fit.sensitivity` with a diagnosis
    large_residual_count: int  # of pairs of items above `MAX_BIVARIATE_RESIDUAL`
    dependent_pairs: pd.DataFrame  # `select_dependent_pairs` of `Fit.item_residuals`

    @classmethod
    def from_fit(cls, fit: Fit) -> Self:
        sensitivity = fit.sensitivity
        return cls(
            # A fit that was saved without the column compared the observed rows.
            basis=next(iter(fit.checks.get("basis", [])), "observed"),
            is_design_based=bool(fit.model.encoder.survey) and "basis" in fit.checks,
            checked_group_count=int(fit.group_checks["upper"].notna().sum()),
            failed_statistics=_select_outside_interval(fit.checks),
            failed_prior_statistics=_select_outside_interval(fit.prior_checks),
            failed_bins=_select_outside_interval(fit.calibration),
            failed_groups=_select_outside_interval(fit.group_checks),
            sensitive_parameters=sensitivity[sensitivity["diagnosis"] != ""],
            large_residual_count=int(
                (fit.item_residuals["residual"] > MAX_BIVARIATE_RESIDUAL).sum()
            ),
            dependent_pairs=select_dependent_pairs(fit.item_residuals),
        )

    @property
    def is_miscalibrated(self) -> bool:
        """The bins' joint statistic can pass even if many bins deviate in one direction."""
        return len(self.failed_bins) >= _MIN_MISCALIBRATED_BINS

    @property
    def failed_names(self) -> list[str]:
        """The names of the failed posterior predictive checks, calibration included."""
        names = list(self.failed_statistics["statistic"])
        return names + ([CALIBRATION] if self.is_miscalibrated else [])

    @property
    def conflict_count(self) -> int:
        """The number of sensitive parameters whose prior may conflict with the data."""
        return int((self.sensitive_parameters["diagnosis"] == CONFLICT).sum())


def select_dependent_pairs(residuals: pd.DataFrame) -> pd.DataFrame:
    """Return the rows whose `residual`, a χ² on 1 df, exceeds Bonferroni's bound, largest first."""
    bound = chdtri(1, DEPENDENCE_LEVEL / max(residuals["residual"].count(), 1))
    is_dependent: pd.Series = residuals["residual"] > bound
    return residuals[is_dependent].sort_values("residual", ascending=False)


def _select_outside_interval(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows whose `observed` is below `lower` or above `upper`."""
    is_below = rows["observed"] < rows["lower"] - _ROUNDING_TOLERANCE
    return rows[is_below | (rows["observed"] > rows["upper"] + _ROUNDING_TOLERANCE)]
