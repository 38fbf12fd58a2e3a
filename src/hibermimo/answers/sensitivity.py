"""Power-scaling sensitivity (Kallioinen, Paananen, Bürkner and Vehtari 2024), by parameter.

Weighting the draws by a prior's density makes that prior count twice, and likewise for the
likelihood. Each parameter is weighted by its prior alone, and by its marginal likelihood, in which
all other parameters and the groups' effects are integrated out. Weights from hundreds of
parameters at once would show mostly Monte Carlo noise, and given the effects a sigma is not in the
likelihood at all.
"""

from math import isqrt

import numpy as np
import pandas as pd
from scipy.special import softmax

from hibermimo.answers.context import AnswerContext
from hibermimo.arrays import Floats
from hibermimo.model.prior_density import ParameterKey, PriorTerm

SENSITIVITY_THRESHOLD = 0.2
CONFLICT, WEAK_LIKELIHOOD = "prior-data conflict", "weak likelihood"


def compute_sensitivity(context: AnswerContext) -> list[pd.DataFrame]:
    """Tabulate how far each parameter's mean and sd move, in posterior sds, with a diagnosis.

    A parameter whose prior has a learned scale is represented by that scale.
    """
    priors = context.model.priors
    if not (priors and context.draws.identified):
        return []
    rows = [(*term.key, *diagnose_term(term)) for term in priors.list_terms(context.draws.sample)]
    return [pd.DataFrame(rows, columns=[*ParameterKey._fields, "diagnosis", "prior", "likelihood"])]


def diagnose_term(term: PriorTerm) -> tuple[str, float, float]:
    """Return the diagnosis, and the changes if the prior or the likelihood counted twice."""
    log_likelihood = _estimate_log_likelihood(term.values, term.marginal_log_density)
    prior_shift, prior = _measure_change(term.values, term.log_density)
    likelihood_shift, likelihood = _measure_change(term.values, log_likelihood)
    # A vague prior on a precision and data that allow a sigma of zero both pull it down.
    is_conflict = likelihood >= SENSITIVITY_THRESHOLD and prior_shift * likelihood_shift < 0
    diagnosis = CONFLICT if is_conflict else WEAK_LIKELIHOOD
    return diagnosis if prior >= SENSITIVITY_THRESHOLD else "", prior, likelihood


def _measure_change(values: Floats, log_weights: Floats) -> tuple[float, float]:
    """Return the shift in the mean of standardised `values`, and its norm with the sd's change."""
    z, weights = (values - values.mean()) / values.std(), softmax(log_weights)
    shift = float(weights @ z)
    return shift, float(np.hypot(shift, np.sqrt(weights @ (z - shift) ** 2) - 1))


def _estimate_log_likelihood(values: Floats, log_prior: Floats) -> Floats:
    """Return a parameter's marginal log-likelihood at its draws `values`, up to a constant.

    By Bayes' rule it is the ratio of posterior to prior probability, here of the interval that the
    draw's nearest neighbours in rank span.
    """
    order = np.argsort(values)
    density = np.exp(log_prior[order] - log_prior.max())
    prior_masses = np.diff(values[order]) * (density[1:] + density[:-1]) / 2
    # A Metropolis chain repeats values, and no interval may lie within one run of them.
    half_width = max(isqrt(len(values)), int(np.unique_counts(values).counts.max()))
    window, centred = np.ones(2 * half_width), slice(half_width - 1, half_width - 1 + len(values))
    posterior = np.convolve(np.ones(len(prior_masses)), window)[centred]
    prior = np.convolve(prior_masses, window)[centred]
    log_likelihood = np.empty(len(values))
    log_likelihood[order] = np.log(posterior) - np.log(prior.clip(1e-300))
    return log_likelihood
