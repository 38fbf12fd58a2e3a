"""WAIC and PSIS-LOO against refitting without each unit in turn, on simulated data."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logsumexp
from simulation import build_test_model, simulate_mixture_table

from hibermimo.comparison.folds import score_held_out_rows
from hibermimo.fitting.fit import fit_model
from hibermimo.model.structure import Model
from hibermimo.prediction.scores import compute_pointwise_scores
from hibermimo.study.schema import CompareSpec
from validation.intervals import TRUTHS, simulate_grouped_table

UNITS = 40
GRID = np.linspace(-10, 10, 801)  # of a group's intercept, in its sds
COMMON = {
    "predictors": "x",
    "priors": {"intercept": "normal(0, 1.5)", "coefficient": "normal(0, 1.5)"},
    "sampler": {"chains": 2, "draws": 2000},
}
LABELLED = {
    "components": 2,
    "membership": {"per": "row", "known": "kind"},
    # These rows' scores hardly differ, so the limit is tight and Monte Carlo error must be small.
    "sampler": {"chains": 2, "draws": 25_000},
}
INTERCEPTS = {"varying": "intercept"}
CASES = {
    "labels-summed": (LABELLED, CompareSpec()),
    "labels-given": (LABELLED, CompareSpec(labels="given")),
    # Rows of counts, two in a group, whose Pareto k is high until the intercept is integrated out.
    "influential-rows": (INTERCEPTS | {"trials": "n"}, CompareSpec()),
    "groups": (INTERCEPTS, CompareSpec(unit="group")),
    "groups-mixture": (
        INTERCEPTS | {"components": 2, "membership": {"per": "group"}},
        CompareSpec(unit="group"),
    ),
}


def _build_case(name):
    """Return the model, design and comparison settings of a case."""
    keys, compare = CASES[name]
    frame = simulate_mixture_table(UNITS, 4)
    if "trials" in keys:
        frame = simulate_mixture_table(UNITS, UNITS // 2, trials=30)
    if compare.unit == "group":
        frame = simulate_grouped_table(TRUTHS["two-components"], UNITS, 6, np.random.default_rng(3))
        frame["x"] = frame["x"].round()  # equal rows share their quadrature
    return *build_test_model(frame, **COMMON | keys), compare


def score_unit(name, unit):
    """Return the exact log score of `unit`, from a fit without it.

    Unit 0 stands for the fit to all the data, which gives every unit's WAIC and LOO score.
    """
    model, design, compare = _build_case(name)
    if unit == 0:
        draws = fit_model(model, design, 1, cores=1).draws.sample
        scores = compute_pointwise_scores(model, draws, design, compare)
        return scores[["elpd_waic", "elpd_loo"]].assign(unit=np.arange(UNITS) + 1)
    by_group = compare.unit == "group"
    is_held_out = (design.group if by_group else np.arange(UNITS)) == unit - 1
    if model.spec.is_multilevel and not by_group:
        exact = _integrate_row_score(model, design, is_held_out, unit)
    else:
        scores = score_held_out_rows(model, design, is_held_out, compare, unit, 1, name)
        exact = scores["group_score" if by_group else "log_score"].iloc[0]
    return pd.DataFrame({"unit": [unit], "exact": exact})


def _integrate_row_score(model, design, is_held_out, seed):
    """Return a row's log score, with its group's intercept summed over a grid in each draw.

    A surprising row is explained by intercepts so far out that the refit's own draws miss them.
    """
    training = design.take_rows(~is_held_out)
    trained = Model.from_design(model.spec, model.encoder, training)
    draws = fit_model(trained, training, seed, cores=1).draws.sample
    intercepts = draws.sigma[:, 0] * GRID

    def compute_log_likelihood(row):
        eta = (draws.beta[:, 0] @ design.x[row])[:, None] + intercepts
        return stats.binom.logpmf(design.successes[row], design.trials[row], expit(eta))

    other_rows = np.flatnonzero((design.group == design.group[is_held_out]) & ~is_held_out)
    without_row = stats.norm.logpdf(GRID) + sum(map(compute_log_likelihood, other_rows))
    with_row = without_row + compute_log_likelihood(is_held_out.argmax())
    return logsumexp(logsumexp(with_row, axis=1) - logsumexp(without_row, axis=1), b=1 / len(draws))
