"""The matrix's rows. Each function yields a `Result` for every quantity of one replicate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import hibermimo
from validation.matrix.designs import SURVEY_DESIGNS
from validation.matrix.limits import NOMINAL_ERROR_RATE

_ITEM_RESIDUAL_THRESHOLD = 4  # above which the docs tell users to suspect dependence


@dataclass(frozen=True)
class Result:
    """Whether an interval missed the truth, or a test or a check rejected a true model."""

    quantity: str
    is_error: bool | None  # None if the product gave no value
    is_conservative: bool = False  # by construction, so that only too many errors fail


@dataclass(frozen=True)
class Output:
    """A row of the matrix."""

    evaluate: Callable
    is_interval: bool  # whether cells show the coverage, or else the rate of rejections
    refused_designs: tuple[str, ...] = ()  # under which every replicate must give no value


def evaluate_coefficients(replicate):
    """Yield the coverage of each class's coefficients."""
    estimates = _get_population_estimates(replicate)
    classes = zip(replicate.component_labels, replicate.family.model.coefficients, strict=True)
    for number, (label, coefficients) in enumerate(classes, start=1):
        for term, truth in coefficients.items():
            rows = _select_rows(estimates, parameter="beta", component=label, term=term)
            yield _evaluate_interval(f"{term}, class {number}", rows, truth)


def evaluate_sigma(replicate):
    """Yield the coverage of the random intercept's sd."""
    # Classes share one sigma, which a fit may list under each.
    rows = _select_rows(_get_population_estimates(replicate), parameter="sigma").head(1)
    yield _evaluate_interval("sigma", rows, replicate.family.model.sigma)


def evaluate_icc(replicate):
    """Yield the coverage of the latent intraclass correlation."""
    variance = replicate.family.model.sigma**2
    yield _evaluate_interval("ICC", replicate.fit_model().icc, variance / (variance + np.pi**2 / 3))


def evaluate_joint_test(replicate):
    """Yield the Wald test of the factor that has no effect."""
    term = replicate.family.null_term
    yield _evaluate_test(term, _select_rows(replicate.fit_model().tests, term=term))


def evaluate_likelihood_ratio_tests(replicate):
    """Yield the tests of the factor that has no effect, and of a variance that is 0."""
    family = replicate.family
    reduced = replicate.fit_model(family.reduced_formula)
    formulas = {family.null_term: None}
    if family.boundary_formula:
        formulas["random slope"] = family.boundary_formula
    for quantity, formula in formulas.items():
        fits = {"reduced": reduced, "full": replicate.fit_model(formula)}
        # Without folds, a survey's comparison would be refused before it reached the test.
        table = hibermimo.compare(fits, folds=2 * replicate.sample.is_survey, cores=1)
        rows = _select_rows(table, model="full")
        yield _evaluate_test(quantity, rows, "lrt_p", is_conservative=formula is not None)


def evaluate_questions(replicate, kind):
    """Yield the coverage of the family's `averages`, `effects` or `subgroups`, as `kind` says."""
    fit, family = replicate.fit_model(), replicate.family
    for question in family.questions:
        if question.output != kind:
            continue
        if question.predictor:
            answer = fit.effect(question.predictor, values=question.values, by=question.by)
        else:
            answer = fit.average(by=question.by)
        truths = family.model.compute_answer(question, replicate.target_people)
        for subgroup, truth in truths.items():
            label = replicate.component_labels[subgroup] if question.by == "component" else subgroup
            rows = _select_rows(answer, **({question.by: label} if question.by else {}))
            yield _evaluate_interval(f"{question} {subgroup}".strip(), rows, truth)


def evaluate_class_shares(replicate):
    """Yield the coverage of each class's weight but the last, which the others determine."""
    estimates = _get_population_estimates(replicate)
    shares = replicate.family.model.variables["component"].distribution
    for index, label in enumerate(replicate.component_labels[:-1]):
        rows = _select_rows(estimates, parameter="weight", component=label)
        yield _evaluate_interval(f"class {index + 1}", rows, shares[index])


def evaluate_profile_intervals(replicate):
    """Yield the coverage of each class's mean of each column outside the model."""
    for column, means in replicate.family.class_means.items():
        for index, label in enumerate(replicate.component_labels):
            rows = _select_rows(replicate.profiles, column=column, component=label)
            yield _evaluate_interval(f"{column}, class {index + 1}", rows, means[index])


def evaluate_profile_test(replicate):
    """Yield the test of each column whose mean is equal in all classes."""
    for column, means in replicate.family.class_means.items():
        if len(set(means)) == 1:
            yield _evaluate_test(column, _select_rows(replicate.profiles, column=column).head(1))


def evaluate_item_fit(replicate):
    """Yield the tests of the response patterns."""
    table = replicate.fit_model().item_fit
    for statistic in ("G2", "X2"):
        yield _evaluate_test(statistic, _select_rows(table, statistic=statistic))


def evaluate_item_residuals(replicate):
    """Yield whether each pair of items is flagged, which 4.6% of χ² values on 1 df are."""
    for row in replicate.fit_model().item_residuals.itertuples():
        is_flagged = None if pd.isna(row.residual) else row.residual > _ITEM_RESIDUAL_THRESHOLD
        yield Result(f"{row.item} with {row.other}", is_flagged)


def evaluate_checks(replicate, table_name, key):
    """Yield whether each row of a table of checks fails. They use the data twice."""
    table = getattr(replicate.fit_model(), table_name)
    for row in table.to_dict("records"):
        is_outside = _is_outside(row["observed"], row["lower"], row["upper"])
        yield Result(f"{key} {row[key]}", is_outside, is_conservative=True)


def _get_population_estimates(replicate):
    return _select_rows(replicate.fit_model().estimates, group="")


def _select_rows(table, **values):
    """Return the rows of `table` that have all `values`, compared as text."""
    mask = np.ones(len(table), dtype=bool)
    for column, value in values.items():
        mask &= (table[column].astype(str) == str(value)).to_numpy()
    return table[mask]


def _get_value(rows, column):
    """Return `column` of the one row in `rows`, or NaN if either is absent."""
    return rows[column].item() if len(rows) and column in rows else np.nan


def _is_outside(value, lower, upper):
    return None if pd.isna([value, lower, upper]).any() else not lower <= value <= upper


def _evaluate_interval(quantity, rows, truth):
    lower, upper = _get_value(rows, "lower"), _get_value(rows, "upper")
    return Result(quantity, _is_outside(truth, lower, upper))


def _evaluate_test(quantity, rows, column="p_value", is_conservative=False):
    p_value = _get_value(rows, column)
    is_rejected = None if pd.isna(p_value) else p_value < NOMINAL_ERROR_RATE
    return Result(quantity, is_rejected, is_conservative)


OUTPUTS = {
    "coefficients": Output(evaluate_coefficients, is_interval=True),
    "sigma": Output(evaluate_sigma, is_interval=True),
    "ICC": Output(evaluate_icc, is_interval=True),
    "joint Wald test": Output(evaluate_joint_test, is_interval=False),
    "likelihood-ratio test": Output(
        evaluate_likelihood_ratio_tests, is_interval=False, refused_designs=SURVEY_DESIGNS
    ),
    "averages": Output(partial(evaluate_questions, kind="averages"), is_interval=True),
    "effects": Output(partial(evaluate_questions, kind="effects"), is_interval=True),
    "subgroups": Output(partial(evaluate_questions, kind="subgroups"), is_interval=True),
    "class shares": Output(evaluate_class_shares, is_interval=True),
    "profile intervals": Output(evaluate_profile_intervals, is_interval=True),
    "profile test": Output(evaluate_profile_test, is_interval=False),
    "item fit test": Output(evaluate_item_fit, is_interval=False, refused_designs=SURVEY_DESIGNS),
    "item residuals": Output(evaluate_item_residuals, is_interval=False),
    "predictive checks": Output(
        partial(evaluate_checks, table_name="checks", key="statistic"), is_interval=False
    ),
    "calibration bins": Output(
        partial(evaluate_checks, table_name="calibration", key="bin"), is_interval=False
    ),
}
