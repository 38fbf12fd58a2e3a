"""stan/family.stan against the equations written out in NumPy, and against finite differences."""

import numpy as np
import pytest
from engines.stan_evaluation import ProgramEvaluator
from grouped import apply_inverse_link
from scipy import stats
from scipy.special import log_softmax, logsumexp
from simulation import build_test_model
from terms import CLASSES, simulate_panel

from hibermimo.engines.stan.family_program import FamilyProgram
from hibermimo.likelihood.pointwise import compute_total_log_likelihood

PRIORS = {"slope_sigma": "half_normal(1)", "correlation": "lkj(3)"}
CASES = {
    "offset alone": {"predictors": "x + offset(log(months))", "link": "cloglog"},
    "crossed": {"predictors": "x + (1 | g) + (1 | rater)"},
    "three correlated": {"predictors": "x + (1 + x + t | g) + (1 | g:sub)", "priors": PRIORS},
    "growth": CLASSES | {"predictors": "t + (1 + t | g)", "priors": PRIORS},
    "per row": {
        "predictors": "x + (1 + t | g) + (1 | rater)",
        "components": 2,
        "membership": {"per": "row"},
        "shared": "sigma",
        "priors": PRIORS,
    },
}


def compute_log_prior(model, point, parameters):
    """Return the log prior of the population's parameters, up to a constant."""
    mean, sd = model.priors.coefficient_mean[..., 0], model.priors.coefficient_sd[..., 0]
    standardised = parameters.beta[0] @ model.x_scaling.to_standard
    total = stats.norm.logpdf(standardised[sd > 0], mean[sd > 0], sd[sd > 0]).sum()
    total += log_softmax(point["log_odds"][:, 0]).sum()
    for cholesky in point.get("effect_cholesky", [])[: 1 if model.shares_sigma else None]:
        sigma = np.linalg.norm(cholesky, axis=1)
        prior_scale = np.where(model.is_intercept[model.effect_terms], 2.5, 1)
        total += stats.halfnorm.logpdf(sigma, scale=prior_scale).sum()
        # LKJ's density, and the Jacobian of Lewandowski, Kurowicka and Joe's partial correlations.
        total += (3 - 1) * 2 * np.log(np.diag(cholesky) / sigma).sum()
        if len(model.random_terms[0].effect_terms) == 3:
            total += np.log1p(-((cholesky[1:3, 0] / sigma[1:3]) ** 2)).sum() / 2
    return total


def compute_group_mixture_log_likelihood(model, design, point, parameters):
    """Return the log-likelihood at the sampled effects, with each group's component summed out."""
    term, log_joint = model.random_terms[0], []
    for component, cholesky in enumerate(point["effect_cholesky"]):
        effects = point["effect_raw"].reshape(2, -1).T @ cholesky.T @ term.basis
        eta = design.x @ parameters.beta[0, component]
        eta += (design.x[:, term.columns] * effects[design.group]).sum(axis=1)
        by_row = stats.bernoulli.logpmf(design.successes, apply_inverse_link("logit", eta))
        log_weight = np.log(parameters.weight[0, component])
        log_joint.append(np.bincount(design.group, by_row) + log_weight)
    return logsumexp(log_joint, axis=0).sum()


@pytest.mark.parametrize("case", CASES)
def test_density_and_gradient(case, tmp_path):
    model, design = build_test_model(simulate_panel(10), **CASES[case])
    stan = ProgramEvaluator(FamilyProgram(model, design, np.random.default_rng(1)), tmp_path)
    assert stan.check_gradient() == stan.program.dimension

    def compute_expected_density(point):
        parameters = stan.convert_point(point)
        if model.spec.per_group:
            log_likelihood = compute_group_mixture_log_likelihood(model, design, point, parameters)
        else:
            log_likelihood = compute_total_log_likelihood(model, parameters, design).item()
        effects_log_prior = -np.sum(np.square(point.get("effect_raw", 0))) / 2
        return log_likelihood + effects_log_prior + compute_log_prior(model, point, parameters)

    # Zeros give the non-centred coordinates, whose Jacobian is known.
    stan.data |= {name: 0 * stan.data[name] for name in ("score", "information", "coupling")}
    first, second = stan.draw_points(2)
    actual = stan.compute_log_density(second) - stan.compute_log_density(first)
    expected = compute_expected_density(second) - compute_expected_density(first)
    assert abs(expected) > 0.01
    assert actual == pytest.approx(expected, abs=1e-6)
