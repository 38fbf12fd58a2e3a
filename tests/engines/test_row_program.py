"""stan/rows.stan against the Python likelihood plus priors, and against finite differences."""

import numpy as np
import pytest
from engines.stan_evaluation import ProgramEvaluator
from scipy import stats
from scipy.special import log_softmax
from simulation import build_test_model, simulate_mixture_table

from hibermimo.engines.stan.row_program import RowProgram
from hibermimo.likelihood.pointwise import compute_total_log_likelihood
from hibermimo.model.parameters import compute_level_coefficients
from hibermimo.model.structure import Model


def build_mixture_keys(known=None, predictors=None, components=2):
    membership = {"per": "row", "known": known, "predictors": predictors}
    return {"components": components, "membership": membership}


HIERARCHY = {"varying": "all", "group_predictors": "w"}
# The number of groups, and the model's keys.
CASES = {
    "logistic": (4, {}),
    "intercepts": (40, {"varying": "intercept", "group_predictors": "w"}),
    "one slope": (40, {"varying": "x"}),
    "known": (4, build_mixture_keys("kind")),
    "partly known": (4, build_mixture_keys("some")),
    "latent": (4, build_mixture_keys(components=3)),
    "known, few groups": (2, build_mixture_keys("kind") | HIERARCHY),
    "known, many groups": (40, build_mixture_keys("kind") | HIERARCHY),
    "partly known, few groups": (4, build_mixture_keys("some") | HIERARCHY),
    "latent, many groups": (40, build_mixture_keys() | {"varying": "intercept"}),
    "membership predictors": (4, build_mixture_keys("some", "x + w")),
    "shared": (40, build_mixture_keys("some") | {"varying": "intercept", "shared": ["x", "sigma"]}),
    "two formulas": (
        4,
        build_mixture_keys("some") | {"predictors": ["x", "job"], "varying": "all"},
    ),
    "no intercept": (40, {"predictors": "0 + x", "varying": "intercept"}),
    "equal rows": (4, build_mixture_keys("some") | HIERARCHY | {"predictors": "job"}),
    "equal counts": (4, build_mixture_keys("some", "w") | {"predictors": "job", "trials": "n"}),
    "trials": (4, build_mixture_keys() | {"trials": "n"}),
    "probit": (40, build_mixture_keys("some") | {"link": "probit", "varying": "intercept"}),
    "cloglog": (4, {"link": "cloglog", "trials": "n"}),
    "glogit": (4, build_mixture_keys("some") | {"link": "glogit"}),
    "fixed scales": (
        4,
        HIERARCHY | {"priors": {"interaction": "normal(0, 1)", "slope_sigma": "half_normal(1)"}},
    ),
    "square": (40, HIERARCHY | {"predictors": "x + I(x**2)"}),
    "gamma prior": (4, HIERARCHY | {"priors": {"sigma": "gamma_precision(2, 1)"}}),
    "t prior": (
        40,
        build_mixture_keys("kind")
        | {"varying": "intercept"}
        | {"priors": {"sigma": "half_student_t(3, 1)", "intercept": "normal(1, 2)"}},
    ),
}


def compute_sigma_log_prior(prior, sigma):
    first, last = prior.arguments[0], prior.arguments[-1]
    if prior.family == "half_normal":
        return stats.halfnorm.logpdf(sigma, scale=first)
    if prior.family == "half_student_t":
        return stats.t.logpdf(sigma, first, scale=last) + np.log(2)
    return stats.gamma.logpdf(sigma**-2, first, scale=1 / last) + np.log(2 / sigma**3)


def compute_log_prior(model: Model, basis, parameters, log_odds):
    """Return the log prior of one draw, with each normal effect as the density of its z-score."""
    layout, group_design = model.layout, basis.group_design
    mean, sd = model.priors.coefficient_mean, model.priors.coefficient_sd.copy()
    scales = dict(zip(model.priors.learned_scales, parameters.prior_scale[0], strict=True))
    sd[:, ~model.is_intercept, 1:] *= scales.get("interaction", 1)
    to_standard = np.linalg.inv(model.x_scaling.to_data_units)
    # A shared parameter has one key, and so is counted once.
    z_scores, sigmas, total = {}, {}, 0.0
    for component in range(model.spec.components):
        beta = parameters.beta[0, component] @ to_standard
        for term in layout.non_hierarchical_terms:
            if (prior_sd := sd[component, term, 0]) > 0:
                key = term, 0 if term in model.shared_terms else component
                z_scores[key] = (beta[term] - mean[component, term, 0]) / prior_sd
        for effect in np.flatnonzero(model.has_effect[component]):
            term = layout.hierarchical_terms[effect]
            prior_mean, prior_sd = mean[component, term], sd[component, term]
            by_group = np.tile(parameters.beta[0, component], (basis.group_count, 1))
            by_group[:, layout.gamma_terms] = compute_level_coefficients(model, parameters)[
                0, component
            ]
            residuals = (by_group @ to_standard)[:, term] - group_design @ prior_mean
            sigma = parameters.sigma[0, component, list(layout.gamma_terms).index(term)]
            sigma *= model.x_scaling.scale[term]
            sigmas[effect, 0 if model.shares_sigma else component] = sigma
            if basis.is_integrated:
                covariance = (group_design * prior_sd**2) @ group_design.T
                covariance += sigma**2 * np.eye(basis.group_count)
                total -= residuals @ np.linalg.solve(covariance, residuals) / 2
                continue
            gamma = np.zeros((len(model.terms), len(model.group_terms)))
            gamma[layout.gamma_terms] = parameters.gamma[0, component]
            gamma = (to_standard.T @ gamma @ np.linalg.inv(model.w_scaling.to_data_units))[term]
            gamma[0] = beta[term]
            gamma -= prior_mean
            total -= np.sum((gamma[prior_sd > 0] / prior_sd[prior_sd > 0]) ** 2) / 2
            total -= np.sum((residuals - group_design @ gamma) ** 2) / sigma**2 / 2
    total -= np.sum(np.square(list(z_scores.values()))) / 2
    for (effect, _), sigma in sigmas.items():
        scale = (
            1 if model.is_intercept[model.effect_terms[effect]] else scales.get("slope_sigma", 1)
        )
        prior = model.priors.sigma_priors[effect]
        total += compute_sigma_log_prior(prior, sigma / scale) - np.log(scale)
    total += sum(stats.t.logpdf(scale, 3, scale=0.25) + np.log(2) for scale in scales.values())
    total += log_softmax(log_odds[:, 0]).sum() - np.sum(log_odds[:, 1:] ** 2) / 2
    return total - np.sum((np.log(parameters.shape) / 0.5) ** 2) / 2


def compute_unused_log_density(data, point):
    """Return the log density of the population coefficients that no term uses.

    Stan keeps them as standard normals: those whose prior sd is zero, and a shared one's copies.
    """
    raw = np.einsum("cpq,qc->pc", data["correlation_cholesky"], point["population_raw"])
    sigma = point["sigma"][data["population_sigma_index"] - 1].T * data["is_integrated"]
    is_unused = data["prior_variance"] + data["learned_variance"] + sigma**2 < 1e-20
    fixed = slice(data["fixed_count"])
    indices = np.arange(raw.size).reshape(raw.shape, order="F") + 1
    is_unused[fixed] |= indices[fixed] != data["fixed_index"].T
    return -np.sum(raw[is_unused] ** 2) / 2


@pytest.mark.parametrize("case", CASES)
def test_density_and_gradient(case, tmp_path):
    group_count, keys = CASES[case]
    frame = simulate_mixture_table(400, group_count, trials=6 if "trials" in keys else 1)
    model, design = build_test_model(frame, **{"predictors": "x + job"} | keys)
    program = RowProgram(model, design, np.random.default_rng(1))
    stan = ProgramEvaluator(program, tmp_path)
    assert (stan.data["row_count"] < len(design)) == case.startswith("equal")
    assert stan.check_gradient() >= program.dimension > 0

    (point,) = stan.draw_points()
    parameters = stan.convert_point(point)
    expected = (
        compute_total_log_likelihood(model, parameters, design).item()
        + compute_log_prior(model, program.basis, parameters, point["log_odds"])
        + compute_unused_log_density(stan.data, point)
    )
    assert stan.compute_log_density(point) == pytest.approx(expected, abs=1e-7)
