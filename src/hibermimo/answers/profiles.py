"""Each class's mean or shares of a column that is not in the model.

Comparing the units that are assigned to each class shrinks every difference, since some are
assigned wrongly. `ClassRegression` undoes that, without letting the column change the classes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hibermimo.answers.class_regression import ClassRegression
from hibermimo.answers.input_columns import MAX_LEVELS
from hibermimo.arrays import Bools, Floats
from hibermimo.errors import InputError
from hibermimo.fitting.inference import compute_wald_p_value, compute_wald_statistic
from hibermimo.intervals import compute_critical_value
from hibermimo.model.sampling_units import SamplingUnits
from hibermimo.readers.labels import get_levels

PROFILE_COLUMNS = [
    *("column", "level", "component", "estimate", "lower", "upper", "sd"),
    *("naive", "units", "df", "p_value", "method", "adjusted_for"),
]


@dataclass(frozen=True)
class MembershipModel:
    """The fitted model's class probabilities, and their variation between its parameter draws.

    A deviation is scaled so that the cross product over the draws is the covariance.
    """

    posterior: Floats  # (unit, component), given the unit's outcomes
    posterior_deviations: Floats  # (draw, component, unit)
    predictors: Floats  # (unit, term): those of membership, without the intercept
    prior: Floats  # (unit, component), given `predictors` alone
    predictor_mean_deviations: Floats  # (draw, component, term): of the classes' means
    # Under clusters, by (cluster, axis) and (axis, draw): their product turns deviations by draw
    # into the clusters' parts of them.
    cluster_factors: tuple[Floats, Floats] | None = None


@dataclass(frozen=True)
class ClassMeans:
    """One variable's mean in each class."""

    estimate: Floats  # (component,)
    covariance: Floats  # (component, component)
    # For a share, by (power, component): its variance at estimate + d gains these times d and d².
    variance_coefficients: Floats


@dataclass(frozen=True)
class ClassifiedUnits:
    """Groups or rows with their class probabilities and their sampling design."""

    components: Sequence[str]
    membership: MembershipModel
    weight: Floats  # (unit,)
    sampling_units: SamplingUnits
    patterns: Floats  # (unit, pattern): indicators of how many outcomes were observed
    is_balanced: bool  # whether all units share one matrix of misclassification rates

    def profile_columns(self, columns: pd.DataFrame) -> pd.DataFrame:
        """Tabulate each column by class, from the units that have a value in it."""
        if self._build_regression(np.ones(len(self.weight), dtype=bool)) is None:
            raise InputError(
                "the units' outcomes hardly separate the classes, so misclassification cannot be "
                "corrected. Fit fewer components, or add the column to membership.predictors."
            )
        parts = [self._profile_column(columns[name]) for name in columns.columns]
        adjustments = {"patterns": self.patterns, "predictors": self.membership.predictors}
        return pd.concat(parts, ignore_index=True).assign(
            method="bch" if self.is_balanced else "two_step",
            adjusted_for=" and ".join(name for name, values in adjustments.items() if values.size),
        )[PROFILE_COLUMNS]

    @cached_property
    def _modal_indicators(self) -> Floats:
        return _indicate_modal_classes(self.membership.posterior)

    @cached_property
    def _covariates(self) -> Floats:
        return np.column_stack([self.patterns, self.membership.predictors])

    def _build_regression(self, is_observed: Bools) -> ClassRegression | None:
        """Return the regression over the units that `is_observed` marks, if they identify it."""
        posterior = self.membership.posterior
        # A modal class depends on how much was observed, whereas a probability's mean does not.
        instruments = self._modal_indicators if self.is_balanced else posterior
        weight = self.weight * is_observed
        return ClassRegression.from_units(posterior, instruments, self._covariates, weight)

    def _profile_column(self, column: pd.Series) -> pd.DataFrame:
        """Tabulate one column. Its estimates are NaN if its units do not separate the classes."""
        is_observed = column.notna().to_numpy()
        regression, parts = self._build_regression(is_observed), []
        units = np.unique(self.sampling_units.row_units[is_observed])
        df = int(self.sampling_units.count_domain_degrees_of_freedom(0 * units, units, 1)[0])
        modal_weights = _normalise_weights(self._modal_indicators, self.weight * is_observed)
        for level, values in iterate_profile_variables(column):
            values = np.where(is_observed, values, 0)
            table = pd.DataFrame({"component": self.components, "naive": values @ modal_weights})
            if regression:
                means = self._estimate_class_means(regression, values, is_observed)
                table = table.assign(**_summarise_class_means(means, df, is_share=bool(level)))
            parts.append(table.assign(level=level))
        table = pd.concat(parts).assign(column=str(column.name), units=is_observed.sum(), df=df)
        return table.reindex(columns=PROFILE_COLUMNS)

    def _estimate_class_means(
        self, regression: ClassRegression, values: Floats, is_observed: Bools
    ) -> ClassMeans:
        """Return each class's intercept plus its mean of the covariates' effects.

        The covariance adds that of the second step, between sampling units, to that of the model's
        parameters. A unit's residual has mean zero given its outcomes, so the two are correlated
        only through the other units of a cluster.
        """
        membership, pattern_count = self.membership, self.patterns.shape[1]
        intercepts, slopes, fitted = regression.fit_values(values)
        patterns, predictors = np.hsplit(regression.covariates, [pattern_count])
        pattern_slopes, predictor_slopes = np.split(slopes, [pattern_count])
        # A pattern may have few values or none, so it counts only by the units that have one.
        observed_weight = self.weight * is_observed
        pattern_weights = _normalise_weights(membership.posterior, observed_weight)
        predictor_weights = _normalise_weights(membership.posterior, self.weight)
        mean_weights = regression.compute_mean_weights(
            np.hstack([pattern_weights.T @ patterns, predictor_weights.T @ predictors])
        )

        pattern_effects = _centre_by_class(patterns @ pattern_slopes, pattern_weights)
        # At the maximum, a predictor's class means are the same under the prior probabilities,
        # which are uncorrelated with the parameters' scores.
        prior_weights = _normalise_weights(membership.prior, self.weight)
        influence = (
            mean_weights.T * (values - fitted)[:, None]
            + pattern_weights * pattern_effects
            + prior_weights * _centre_by_class(predictors @ predictor_slopes, prior_weights)
        )
        totals = self.sampling_units.compute_deviations(self.sampling_units.sum_rows(influence))
        sampling_covariance = totals.T @ totals

        class_totals = observed_weight @ membership.posterior
        pattern_derivatives = observed_weight[:, None] * pattern_effects / class_totals
        deviations = (
            np.einsum("dcu,uc->dc", membership.posterior_deviations, pattern_derivatives)
            - intercepts @ membership.posterior_deviations @ mean_weights.T
            + membership.predictor_mean_deviations @ predictor_slopes
        )
        if not self.is_balanced:  # the probabilities are also the instruments
            scores = membership.posterior_deviations @ (observed_weight * (values - fitted))
            inverse_weight = 1 / np.where(is_observed, self.weight, np.inf)
            deviations += scores @ (regression.intercept_weights * inverse_weight @ mean_weights.T)

        independent_variance = (influence**2).sum(axis=0)
        design_effect = (np.diag(sampling_covariance) + 1e-20) / (independent_variance + 1e-20)
        loadings = design_effect * mean_weights.T**2 * membership.posterior
        variance_coefficients = np.stack(
            [(1 - 2 * fitted.clip(0, 1)) @ loadings, -(loadings * membership.posterior).sum(axis=0)]
        )
        covariance = sampling_covariance + deviations.T @ deviations
        if membership.cluster_factors:
            loadings, regression_matrix = membership.cluster_factors
            cross_covariance = totals.T @ loadings @ (regression_matrix @ deviations)
            covariance += cross_covariance + cross_covariance.T
        return ClassMeans(mean_weights @ values, covariance, variance_coefficients)


def tabulate_assignments(probability: Floats, weight: Floats) -> Floats:
    """Return the units' expected weight by (modal class, true class), from (unit, component)."""
    return np.asarray((weight[:, None] * _indicate_modal_classes(probability)).T @ probability)


def iterate_profile_variables(column: pd.Series) -> Iterator[tuple[str, Floats]]:
    """Yield levels and values to average: a number itself, or an indicator of each level."""
    levels = get_levels(column)
    if len(levels) < 2:
        raise InputError(f"column {column.name!r} has no two values that differ. Leave it out.")
    if column.dtype == float and levels != ["0", "1"]:
        yield "", column.to_numpy()
    elif column.dtype == float:
        yield "1", column.to_numpy()
    elif len(levels) > MAX_LEVELS:
        raise InputError(f"column {column.name!r} has {len(levels):,} levels. Merge some.")
    else:
        yield from ((level, np.where(column.isna(), np.nan, column == level)) for level in levels)


def _indicate_modal_classes(probability: Floats) -> Floats:
    """Return 1 for each unit's likeliest class and 0 for the others, by (unit, component)."""
    return np.asarray(np.eye(probability.shape[1])[probability.argmax(axis=1)])


def _normalise_weights(probability: Floats, weight: Floats) -> Floats:
    """Return weights by (unit, component) that sum to 1 in each class, or NaN in an empty one."""
    totals = weight @ probability
    return np.asarray(weight[:, None] * probability / np.where(totals > 0, totals, np.nan))


def _centre_by_class(values: Floats, class_weights: Floats) -> Floats:
    """Return each unit's value minus each class's mean, by (unit, component)."""
    return np.asarray(values[:, None] - values @ class_weights)


def _compute_lower_limit(
    share: Floats, variance: Floats, linear: Floats, quadratic: Floats, critical_value: Floats
) -> Floats:
    """Return the lower limit that is judged by the variance it implies, as in Wilson's interval.

    At `share + d`, that variance is `variance + linear * d + quadratic * d**2`.
    """
    # `linear` lowers every unit's probability alike, even one that is already 0. It is capped so
    # that the variance stays positive down to a share of 0.
    linear = np.minimum(linear, variance / share.clip(1e-12) + quadratic * share)
    curvature = critical_value**-2 - quadratic
    shift = linear / (2 * curvature)
    return np.asarray((share + shift - np.sqrt(shift**2 + variance / curvature)).clip(0, 1))


def _summarise_class_means(means: ClassMeans, df: int, is_share: bool) -> dict[str, Floats]:
    """Return the estimates, their intervals on `df`, and the adjusted F test of their equality."""
    estimate, variance = means.estimate, np.diag(means.covariance)
    contrasts = np.diff(np.eye(len(estimate)), axis=0)
    statistic = compute_wald_statistic(
        contrasts @ estimate, contrasts @ means.covariance @ contrasts.T
    )
    critical_value = compute_critical_value(df)
    if is_share:
        # Some units have negative weights, which can take a share near 0 or 1 past it.
        estimate = estimate.clip(0, 1)
        linear, quadratic = means.variance_coefficients
        lower = _compute_lower_limit(estimate, variance, linear, quadratic, critical_value)
        upper = 1 - _compute_lower_limit(1 - estimate, variance, -linear, quadratic, critical_value)
    else:
        margin = critical_value * np.sqrt(np.where(variance > 0, variance, np.nan))
        lower, upper = estimate - margin, estimate + margin
    return {
        "estimate": estimate,
        "lower": lower,
        "upper": upper,
        "sd": np.sqrt(variance),
        "p_value": np.full(len(estimate), compute_wald_p_value(statistic, len(contrasts), df)),
    }
