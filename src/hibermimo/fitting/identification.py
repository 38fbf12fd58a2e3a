"""Check whether the data identify a fit's components and bound its parameters.

A posterior's component has collapsed by the median of its size over the draws. A likelihood fit's
has collapsed by its expected size at the maximum.
"""

import numpy as np
import pandas as pd

from hibermimo.data.design import Design
from hibermimo.engines.parameter_notes import UNBOUNDED, UNDETERMINED
from hibermimo.engines.results import MaximumResult
from hibermimo.fitting.membership import MembershipSummary
from hibermimo.fitting.warnings import FitWarning, WarningCode
from hibermimo.model.identification import find_aliased_parameters
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model

MIN_COMPONENT_TRIALS = 5  # counted in trials, so that a single large group can be a component
MIN_COMPONENT_UNITS = 0.5
_MIN_WEIGHT_CONTRACTION = 0.5
_MIN_COEFFICIENT_CONTRACTION = 0.8
_MAX_VARIANCE_OVER_LABELLED = 2  # a weight's variance, over what it would be with known labels
_MIN_MEMBERSHIP_CERTAINTY = 0.75
_MAX_WEIGHT_INTERVAL_WIDTH = 0.7


def check_posterior_identification(
    model: Model, sample: Parameters, design: Design
) -> list[FitWarning]:
    """Return a warning for each component that the posterior `sample` does not identify.

    With a label on every row, all components are identified.
    """
    if model.spec.components == 1 or (design.label >= 0).all():
        return []
    warnings = []
    unit_count = len(model.groups) if model.spec.per_group else len(design)
    prior_variances = model.priors.compute_weight_variance()
    coefficients = _compute_coefficient_contraction(model, sample, design)
    for index, name in enumerate(model.components):
        weight = sample.weight[:, index]
        contraction = coefficients.loc[coefficients["component"] == name, "contraction"]
        labelled_trials = design.trials[design.label == index].sum()
        # With this many labels, vague coefficients show a lack of data, not of identification.
        is_anchored = labelled_trials >= MIN_COMPONENT_TRIALS * len(contraction)
        is_anchored |= _has_high_membership_certainty(sample, index)
        max_variance = max(
            (1 - _MIN_WEIGHT_CONTRACTION) * prior_variances[index],
            # A few groups leave a weight vague even when each one's component is certain.
            _MAX_VARIANCE_OVER_LABELLED * weight.mean() * (1 - weight.mean()) / unit_count,
        )
        if _is_component_collapsed(sample, index, design):
            warnings.append(_build_collapse_warning(name, float(np.median(weight))))
        elif weight.var() > max_variance:
            warnings.append(
                FitWarning(
                    code=WarningCode.VAGUE_WEIGHT_POSTERIOR,
                    severity="unidentified",
                    component=name,
                    value=weight.std(),
                    threshold=max_variance**0.5,
                    prior_sd=prior_variances[index] ** 0.5,
                )
            )
        elif not is_anchored and contraction.median() < _MIN_COEFFICIENT_CONTRACTION:
            warnings.append(
                FitWarning(
                    code=WarningCode.VAGUE_COEFFICIENTS,
                    severity="unidentified",
                    component=name,
                    value=(1 - contraction.median()) ** 0.5,
                    threshold=(1 - _MIN_COEFFICIENT_CONTRACTION) ** 0.5,
                )
            )
    return _append_remedy(warnings)


def check_maximum_identification(
    model: Model, result: MaximumResult, design: Design, membership: MembershipSummary
) -> list[FitWarning]:
    """Return the warnings of the first identification check that a likelihood fit fails.

    A parameter on a boundary fails none of them.
    """
    estimates = result.estimates
    if len(unbounded := estimates.index[estimates["note"] == UNBOUNDED]):
        code = WarningCode.UNBOUNDED_PARAMETER
        return [FitWarning(code=code, severity="unidentified", parameter=unbounded[0])]
    warnings = _check_component_sizes(model, design, membership)
    if not warnings and result.approximation.is_latent:
        warnings = _check_weights(estimates) or _check_gain_over_one_component(result, design)
    return _append_remedy(warnings)


def _append_remedy(warnings: list[FitWarning]) -> list[FitWarning]:
    """Unless `warnings` is empty, add the warning that says how to identify the components."""
    remedy = FitWarning(code=WarningCode.UNIDENTIFIED_COMPONENTS, severity="unidentified")
    return [*warnings, remedy] if warnings else []


def _build_collapse_warning(component: str, weight: float) -> FitWarning:
    """Return the warning for a component that has almost no members."""
    code = WarningCode.COLLAPSED_COMPONENT
    return FitWarning(code=code, severity="unidentified", component=component, value=weight)


def _check_component_sizes(
    model: Model, design: Design, membership: MembershipSummary
) -> list[FitWarning]:
    """Warn of each latent component whose expected number of units or trials is too small."""
    if model.spec.components == 1 or (design.label >= 0).all():
        return []
    counts = zip(membership.unit_counts, membership.trial_counts, strict=True)
    return [
        _build_collapse_warning(name, unit_count / len(membership.probabilities))
        for name, (unit_count, trial_count) in zip(model.components, counts, strict=True)
        if unit_count < MIN_COMPONENT_UNITS or trial_count < MIN_COMPONENT_TRIALS
    ]


def _check_weights(estimates: pd.DataFrame) -> list[FitWarning]:
    """Warn if the likelihood is flat in a weight, or of the first weight with a wide interval."""
    undetermined = estimates[estimates["note"] == UNDETERMINED]
    if (undetermined["parameter"] == "weight").any():
        return [
            FitWarning(
                code=WarningCode.FLAT_LIKELIHOOD,
                severity="unidentified",
                parameter=undetermined.index[0],
                other_parameters=tuple(undetermined.index[1:]),
            )
        ]
    weights = estimates[estimates["parameter"] == "weight"]
    vague = weights[weights["upper"] - weights["lower"] > _MAX_WEIGHT_INTERVAL_WIDTH]
    return [
        FitWarning(
            code=WarningCode.VAGUE_WEIGHT_INTERVAL,
            severity="unidentified",
            component=name,
            value=upper - lower,
            threshold=_MAX_WEIGHT_INTERVAL_WIDTH,
            lower=lower,
            upper=upper,
        )
        for name, lower, upper in vague[["component", "lower", "upper"]].to_numpy()[:1]
    ]


def _check_gain_over_one_component(result: MaximumResult, design: Design) -> list[FitWarning]:
    """Warn if an unlabelled mixture of single trials has no better BIC than one regression.

    The likelihood of such a mixture has sharp maxima that are due to noise alone.
    """
    approximation = result.approximation
    if approximation.likelihood_unit_count != design.trials.sum() or (design.label >= 0).any():
        return []
    pooled_log_likelihood, extra_parameter_count = approximation.fit_pooled_model()
    gain = approximation.curvature.maximum.value - pooled_log_likelihood
    threshold = extra_parameter_count * np.log(len(design)) / 2
    if gain > threshold:
        return []
    return [
        FitWarning(
            code=WarningCode.NO_GAIN_OVER_ONE_COMPONENT,
            severity="unidentified",
            value=gain,
            threshold=threshold,
            count=extra_parameter_count,
        )
    ]


def _compute_coefficient_contraction(
    model: Model, sample: Parameters, design: Design
) -> pd.DataFrame:
    """Return the keys and the `contraction` of the coefficients that are not shared or aliased.

    It is computed on the standardised scale, which no coding of the predictors changes.
    """
    keys = model.layout.build_table()
    is_beta = ((keys["parameter"] == "beta") & (keys["group"] == "")).to_numpy()
    table = keys[is_beta].assign(contraction=model.priors.compute_standardised_contraction(sample))
    is_shared = table["term"].isin([model.terms[index] for index in model.shared_terms])
    return table[~find_aliased_parameters(model, design)[is_beta] & ~is_shared]


def _has_high_membership_certainty(sample: Parameters, component: int) -> bool:
    """Return whether sum(p^2) / sum(p) is high, for the groups' probabilities p of `component`.

    That ratio is the mean membership probability of the component's members. A class that never
    has the event has vague coefficients, although its membership is certain.
    """
    membership = sample.membership[:, component].mean(axis=0)
    return bool(membership @ membership > _MIN_MEMBERSHIP_CERTAINTY * membership.sum())


def _is_component_collapsed(sample: Parameters, component: int, design: Design) -> bool:
    """Return whether `component` has too few trials, or too few groups, in the median draw."""
    membership = sample.membership[:, component]
    if not membership.size:  # membership is per row
        trial_count = np.median(sample.weight[:, component]) * design.trials.sum()
        return bool(trial_count < MIN_COMPONENT_TRIALS)
    group_trials = np.bincount(design.group, design.trials, minlength=membership.shape[1])
    return bool(
        np.median(membership @ group_trials) < MIN_COMPONENT_TRIALS
        or np.median(membership.sum(axis=1)) < MIN_COMPONENT_UNITS
    )
