"""Check and summarise an estimate at or near the maximum of the likelihood."""

import numpy as np
import pandas as pd

from hibermimo.engines.base import FitRequest
from hibermimo.engines.ml.search import AGREEMENT_TOLERANCE
from hibermimo.engines.results import MaximumResult
from hibermimo.fitting.convergence import check_em_convergence, check_search
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.fitting.identification import check_maximum_identification
from hibermimo.fitting.inference import LikelihoodInference
from hibermimo.fitting.membership import MembershipSummary, summarise_membership
from hibermimo.fitting.record import FitRecord, compute_bic, derive_status
from hibermimo.fitting.result import FitResult
from hibermimo.fitting.warnings import FitWarning, WarningCode

_MAX_SHARE_ABOVE_LIMIT = 0.1  # of a sigma's corrected draws; 0.025 is nominal


def assess_maximum(request: FitRequest, result: MaximumResult) -> FitResult:
    """Check the identification and convergence of `result`, and build its tables and draws."""
    model, design, approximation = request.model, request.design, result.approximation
    membership = summarise_membership(model, approximation.parameters, design)
    identification_warnings = check_maximum_identification(model, result, design, membership)
    identified = not identification_warnings
    warnings = identification_warnings + _check_convergence(result, identified)
    if identified and approximation.linearisation.adjusted_covariance:
        warnings += _check_sigma_intervals(result)
    record = _build_record(request, result, membership, warnings, identified)
    estimates = result.estimates
    if model.spec.is_multilevel:
        estimates = pd.concat([estimates, approximation.summarise_levels(identified)])
    draws = ParameterDraws.from_population_sample(
        model,
        approximation.build_population_sample(identified),
        approximation.parameters,
        design,
        approximation.effects_seed,
        LikelihoodInference(identified, record.design_df),
        approximation.build_shrinkage_sample(identified),
    )
    path = result.em_summary.path if result.em_summary else None
    linearisation = approximation.linearisation
    return FitResult(model, record, draws, estimates, membership.table, {}, path, linearisation)


def _check_convergence(result: MaximumResult, identified: bool) -> list[FitWarning]:
    """Return the warnings about the search. An unidentified fit has no maximum to converge to."""
    warnings = []
    if identified:
        warnings += check_search(result.search, WarningCode.SECOND_LIKELIHOOD_MAXIMUM)
    if identified and result.newton_failed:
        warnings.append(FitWarning(code=WarningCode.NEWTON_NOT_CONVERGED, severity="failed"))
    if result.em_summary:
        warnings += check_em_convergence(result.em_summary, result.log_likelihood_gap, identified)
    return warnings


def _check_sigma_intervals(result: MaximumResult) -> list[FitWarning]:
    """Warn of the sigma whose draws, corrected for few groups, most exceed its profile interval."""
    approximation, estimates = result.approximation, result.estimates
    values = approximation.curvature.compute_population_values(approximation.draw_points)
    shares = pd.Series((values > estimates["upper"].to_numpy()).mean(axis=0), estimates.index)
    shares = shares[(estimates["parameter"] == "sigma") & (shares > _MAX_SHARE_ABOVE_LIMIT)]
    return [
        FitWarning(
            code=WarningCode.FEW_GROUPS,
            severity="caution",
            parameter=str(name),
            value=share,
            threshold=_MAX_SHARE_ABOVE_LIMIT,
        )
        for name, share in shares.nlargest(1).items()
    ]


def _build_record(
    request: FitRequest,
    result: MaximumResult,
    membership: MembershipSummary,
    warnings: list[FitWarning],
    identified: bool,
) -> FitRecord:
    """Return the content of fit.json for a likelihood fit."""
    model, design, curvature = request.model, request.design, result.approximation.curvature
    # A row's trials are independent, unless they share a group or a component.
    unit_count = int(design.trials.sum())
    if model.spec.is_grouped or model.spec.components > 1:
        unit_count = result.approximation.likelihood_unit_count
    start_values = np.sort(result.search.start_values)[::-1]
    survey = curvature.score_variance
    record = FitRecord(
        status=derive_status(warnings),
        warnings=warnings,
        method=model.spec.method,
        rows=len(design),
        groups=len(model.encoder.groups),
        units=unit_count,
        sampling_units=survey.sampling_unit_count if survey else None,
        design_df=survey.degrees_of_freedom if survey else None,
        free_parameters=model.layout.free_parameter_count,
        starts=len(start_values),
        starts_agreeing=int((start_values > result.max_log_likelihood - AGREEMENT_TOLERANCE).sum()),
        start_log_likelihoods=start_values[np.isfinite(start_values)].round(4).tolist(),
        log_likelihood_to_gain=result.log_likelihood_gap,
        smallest_information=np.linalg.eigvalsh(curvature.maximum.information)[0],
        iterations=result.em_summary.iteration_count if result.em_summary else None,
        class_sizes=membership.class_sizes,
        entropy=membership.entropy,
        chains=1,
        identified=identified,
    )
    if "weights" not in model.encoder.survey:  # a weighted objective is not a likelihood
        record.log_likelihood = result.log_likelihood
        record.aic = 2 * model.layout.free_parameter_count - 2 * result.log_likelihood
        record.bic = compute_bic(
            result.log_likelihood, model.layout.free_parameter_count, unit_count
        )
    return record
