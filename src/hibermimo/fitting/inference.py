"""Intervals and tests from a quantity's draws. `ParameterDraws` chooses which rules apply."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, fdtrc, stdtr

from hibermimo.arrays import Floats
from hibermimo.diagnostics.intervals import hpd
from hibermimo.engines.ml.linearisation import AdjustedCovariance
from hibermimo.intervals import INTERVAL_LEVEL, INTERVAL_QUANTILES, compute_critical_value

_MIN_EIGENVALUE = 1e-12  # of a correlation matrix that has full rank


@dataclass(frozen=True)
class Inference(ABC):
    """The rules of inference. `draw_values` has the shape of `estimate`, and then the draws."""

    @property
    def degrees_of_freedom(self) -> float:
        """Those of Student's t, whose ratio to the normal quantile has widened the draws."""
        return np.inf

    def mask_draws(self, draw_values: Floats) -> Floats:
        """Return `draw_values`, or NaN if the draws do not describe the uncertainty."""
        return draw_values

    def compute_draw_bias(self, estimate: Floats, draw_values: Floats) -> Floats:
        """Return what to subtract from the draws of a mean over rows. A posterior has no bias."""
        return np.zeros_like(estimate)

    def compute_interval(self, estimate: Floats, draw_values: Floats) -> tuple[Floats, Floats]:
        """Return the limits of the equal-tailed interval, extended to contain `estimate`."""
        lower, upper = np.quantile(self.mask_draws(draw_values), INTERVAL_QUANTILES, axis=-1)
        # At a boundary, every draw lies to one side of the maximum.
        return np.minimum(lower, estimate), np.maximum(upper, estimate)

    def compute_p_value(self, statistic: ArrayLike, df: int) -> Floats:
        """Return the p-value of each Wald `statistic`, or NaN if no such test is valid."""
        return np.full(np.shape(statistic), np.nan)

    @abstractmethod
    def test_against_zero(
        self, estimate: Floats, draw_values: Floats, degrees_of_freedom: ArrayLike = np.inf
    ) -> dict[str, Floats]:
        """Return the evidence that each quantity differs from zero, by column name."""

    @abstractmethod
    def test_coefficients(
        self, estimate: Floats, covariance: Floats, values: Floats
    ) -> dict[str, float]:
        """Return the joint evidence that coefficients differ from zero, by column name.

        `values` is by (draw, coefficient). The result is empty if no test is valid.
        """


@dataclass(frozen=True)
class PosteriorInference(Inference):
    """Credible intervals and posterior probabilities."""

    @override
    def test_against_zero(
        self, estimate: Floats, draw_values: Floats, degrees_of_freedom: ArrayLike = np.inf
    ) -> dict[str, Floats]:
        """Return the posterior probability of a positive value. A draw of zero counts half."""
        return {"probability_positive": (1 + np.sign(draw_values).mean(axis=-1)) / 2}

    @override
    def test_coefficients(
        self, estimate: Floats, covariance: Floats, values: Floats
    ) -> dict[str, float]:
        """Return one coefficient's probability of being positive, or the contour probability.

        That is the share of draws whose Mahalanobis distance from the mean exceeds that of zero.
        """
        if values.shape[1] == 1:
            return {"probability_positive": float((values > 0).mean())}
        points = np.vstack([np.zeros(values.shape[1]), values]) - values.mean(axis=0)
        points /= values.std(axis=0)
        distance = (points @ np.linalg.pinv(np.corrcoef(values.T)) * points).sum(axis=1)
        return {"contour_probability": float((distance[1:] > distance[0]).mean())}


@dataclass(frozen=True)
class ShortestIntervalInference(PosteriorInference):
    """Highest density intervals in place of equal-tailed ones."""

    @override
    def compute_interval(self, estimate: Floats, draw_values: Floats) -> tuple[Floats, Floats]:
        """Return the limits of the shortest interval, whatever `estimate` is."""
        lower, upper = hpd(np.moveaxis(draw_values, -1, 0)[None], INTERVAL_LEVEL, pooled=True)
        return lower, upper


@dataclass(frozen=True)
class LikelihoodInference(Inference):
    """Confidence intervals and p-values, from draws about a maximum."""

    identified: bool = True
    design_df: int | None = None  # under a sampling design

    @property
    @override
    def degrees_of_freedom(self) -> float:
        return self.design_df or np.inf

    @override
    def mask_draws(self, draw_values: Floats) -> Floats:
        """Return `draw_values`, or NaN in their shape if the fit is unidentified."""
        # On a ridge of the likelihood, the curvature does not measure the uncertainty.
        return draw_values if self.identified else np.full_like(draw_values, np.nan)

    @override
    def compute_draw_bias(self, estimate: Floats, draw_values: Floats) -> Floats:
        """Return the draws' median minus `estimate`.

        Symmetric errors in the log odds raise a mean of small probabilities, by more with each
        parameter. The maximum has no such bias, since it reproduces the observed share.
        """
        return np.asarray(np.median(draw_values, axis=-1) - estimate)

    @override
    def compute_p_value(self, statistic: ArrayLike, df: int) -> Floats:
        """Return the upper tail probability of a Wald `statistic`, or NaN if unidentified."""
        p_value = compute_wald_p_value(statistic, df, self.design_df)
        return p_value if self.identified else np.full_like(p_value, np.nan)

    @override
    def test_against_zero(
        self, estimate: Floats, draw_values: Floats, degrees_of_freedom: ArrayLike = np.inf
    ) -> dict[str, Floats]:
        """Return a p-value that is below 0.05 exactly when the 95% interval excludes zero."""
        lower, upper = self.compute_interval(estimate, draw_values)
        margin_towards_zero = np.where(estimate > 0, estimate - lower, upper - estimate)
        ratio = np.abs(estimate) / np.maximum(margin_towards_zero, 1e-100)
        statistic = compute_critical_value(degrees_of_freedom) * ratio
        return {"p_value": np.asarray(2 * stdtr(degrees_of_freedom, -statistic))}

    @override
    def test_coefficients(
        self, estimate: Floats, covariance: Floats, values: Floats
    ) -> dict[str, float]:
        """Return the Wald statistic and its p-value."""
        statistic = compute_wald_statistic(estimate, covariance)
        p_value = float(self.compute_p_value(statistic, len(estimate)))
        return {} if np.isnan(p_value) else {"statistic": statistic, "p_value": p_value}


def compute_wald_statistic(estimate: Floats, covariance: Floats) -> float:
    """Return Wald's chi-squared against zero, or NaN if `covariance` is singular or not finite."""
    sd = np.sqrt(np.diag(covariance).clip(0))
    if not (np.isfinite(covariance).all() and (sd > 0).all()):
        return np.nan
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(sd, sd))
    if eigenvalues[0] < _MIN_EIGENVALUE:
        return np.nan
    return float((((estimate / sd) @ eigenvectors) ** 2 / eigenvalues).sum())


def compute_few_groups_p_value(estimate: Floats, covariance: AdjustedCovariance) -> float:
    """Return the p-value of the F test of `estimate` against zero; for one value, the t test's."""
    statistic = compute_wald_statistic(estimate, covariance.matrix) / len(estimate)
    if np.isnan(statistic):
        return np.nan
    return float(fdtrc(len(estimate), covariance.compute_joint_degrees_of_freedom(), statistic))


def compute_wald_p_value(statistic: ArrayLike, df: int, design_df: int | None) -> Floats:
    """Return the upper tail of chi-squared on `df`, or with `design_df` that of the adjusted F.

    The adjustment allows for a covariance from few sampling units (Korn and Graubard 1990). The
    result is NaN if `df` exceeds `design_df`.
    """
    if not design_df:
        return np.asarray(chdtrc(df, statistic))
    residual_df = design_df - df + 1 if df <= design_df else np.nan
    return np.asarray(
        fdtrc(df, residual_df, np.multiply(statistic, residual_df / (df * design_df)))
    )
