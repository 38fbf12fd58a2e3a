"""How the components differ, and how alike a group's rows are within each."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from hibermimo.answers.context import AnswerContext
from hibermimo.answers.effects import estimate_default_effects, is_nonzero
from hibermimo.answers.estimate import Estimate
from hibermimo.arrays import Bools, Floats
from hibermimo.data.design import Design
from hibermimo.links import LinkFunction
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model


def compute_differences(context: AnswerContext) -> list[pd.DataFrame]:
    """Subtract each earlier component's effects and coefficients from each later one's."""
    model, draws, tables = context.model, context.draws, []
    if not draws.identified or model.spec.components == 1:
        return []
    beta = Estimate.from_function(draws, lambda parameters: parameters.beta.transpose(1, 2, 0))
    is_finite = _find_finite_coefficients(model, context.result.estimates)
    for first, second in combinations(range(model.spec.components), 2):
        pair = {"component": model.components[second], "against": model.components[first]}
        for keys, effect in context.compute_once(estimate_default_effects):
            difference = effect[1 + second] - effect[1 + first]
            if is_nonzero(difference):
                table = pd.DataFrame(difference.summarise_interval())
                tables.append(
                    table.assign(quantity="effect", term=keys["predictor"], **keys, **pair)
                )
        indices = np.setdiff1d(
            np.flatnonzero(is_finite[first] & is_finite[second]), model.shared_terms
        )
        table = pd.DataFrame((beta[second] - beta[first])[indices].summarise_interval())
        terms = [model.terms[index] for index in indices]
        tables.append(table.assign(quantity="coefficient", term=terms, **pair))
    return tables


def compute_intraclass_correlations(context: AnswerContext) -> list[pd.DataFrame]:
    """Tabulate each factor's share of the latent response's variance, in each component."""
    model, draws = context.model, context.draws
    if not (draws.identified and model.random_terms):
        return []
    compute_shares = partial(_compute_variance_shares, model, context.design)
    shares, linearisation = (
        Estimate.from_function(draws, compute_shares),
        context.result.linearisation,
    )
    if linearisation and linearisation.profile_draws is not None:
        # These agree with the sigmas' own intervals, which have no correction for few groups.
        sigma, correlation = np.dsplit(linearisation.profile_draws, [draws.sample.sigma.shape[2]])
        profile_shares = compute_shares(replace(draws.sample, sigma=sigma, correlation=correlation))
        shares = Estimate.from_draws(shares.value, profile_shares, draws.inference)
    return [
        pd.DataFrame(shares[index].summarise_interval()).assign(
            component=draws.components[1:] or [""], factor=term.factor
        )
        for index, term in enumerate(model.random_terms)
    ]


def _find_finite_coefficients(model: Model, estimates: pd.DataFrame) -> Bools:
    """Return by (component, term) whether the coefficient exists and has a finite estimate."""
    is_beta = (estimates["parameter"] == "beta") & (estimates["group"] == "")
    is_finite = np.zeros_like(model.in_formula)
    is_finite[model.in_formula] = estimates.loc[is_beta, "sd"].notna()
    return is_finite


def _compute_variance_shares(model: Model, design: Design, parameters: Parameters) -> Floats:
    """Return each random term's share of the latent variance, by (term, component, draw).

    Varying slopes make a term's variance depend on the row, so it is averaged over the rows
    (Johnson 2014).
    """
    variances, root_weight = [], np.sqrt(design.weighted_trials / design.trials.sum())
    for term in model.random_terms:
        z = design.x[:, term.columns] @ term.loadings.T
        # A few rows that have the same mean squares and products as all the rows.
        moment_root = np.linalg.qr(z * root_weight[:, None], mode="r")
        covariance_root = term.compute_covariance_root(
            parameters.sigma[..., term.sigma_slice], parameters.correlation
        )
        variances.append(((moment_root @ covariance_root) ** 2).sum(axis=(2, 3)).T)
    total = sum(variances) + compute_latent_variance(model.link, parameters)
    return np.asarray(np.array(variances) / total)


def compute_latent_variance(link: LinkFunction, parameters: Parameters) -> Floats | float:
    """Return the variance of the distribution whose distribution function is the inverse link."""
    if link.latent_variance is not None:
        return link.latent_variance
    # The glogit's quantiles, at probabilities whose log odds are evenly spaced.
    alpha, rate = parameters.shape.T[:, :, None]
    log_p = -np.logaddexp(0, -np.linspace(-25, 25, 201))
    weight = np.exp(log_p) * -np.expm1(log_p)
    log_root = (log_p / alpha).clip(-700)
    log_complement = np.where(
        log_root < -1, np.log1p(-np.exp(log_root)), np.log(-np.expm1(log_root))
    )
    softplus = -log_complement / rate
    eta = softplus + np.log(-np.expm1(-softplus))
    mean = np.average(eta, axis=1, weights=weight, keepdims=True)
    return np.asarray(np.average((eta - mean) ** 2, axis=1, weights=weight))
