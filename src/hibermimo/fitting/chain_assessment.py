"""Relabel, check and summarise a sampler's chains, and rerun them if they did not converge."""

import logging
from dataclasses import dataclass

import pandas as pd

from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.engines.base import FitRequest
from hibermimo.engines.results import ChainResult
from hibermimo.fitting.convergence import (
    ChainConvergence,
    SamplerDiagnostics,
    check_search,
    compute_predictive_convergence,
    count_agreeing_chains,
)
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.fitting.estimates import summarise_posterior
from hibermimo.fitting.identification import check_posterior_identification
from hibermimo.fitting.membership import summarise_membership
from hibermimo.fitting.record import FitRecord, SamplingAttempt, derive_status
from hibermimo.fitting.relabel import relabel_components
from hibermimo.fitting.result import FitResult
from hibermimo.fitting.warnings import FitWarning, WarningCode, format_warning
from hibermimo.likelihood.pointwise import compute_total_log_likelihood
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model

log = logging.getLogger(__name__)

MAX_RETRIES = 2


@dataclass(frozen=True)
class _CheckedChains:
    """One run of the sampler, with the results of its checks."""

    sample: Parameters  # relabelled
    estimates: pd.DataFrame
    log_density: Floats  # by (chain, draw); with latent labels, the log-likelihood
    identification_warnings: list[FitWarning]
    convergence: ChainConvergence


def assess_chains(request: FitRequest, chains: ChainResult) -> FitResult:
    """Summarise `chains`, after up to `MAX_RETRIES` reruns while they have convergence warnings."""
    attempts: list[SamplingAttempt] = []
    while True:
        checked = _check_chains(request.model, request.design, chains)
        problems = [format_warning(warning) for warning in checked.convergence.warnings]
        recorded_settings = chains.settings.model_dump(include={"warmup", "draws", "adapt_delta"})
        attempts.append(SamplingAttempt(**recorded_settings, seed=chains.seed, problems=problems))
        if not problems or len(attempts) > MAX_RETRIES:
            return _build_result(request, chains, checked, attempts)
        settings = checked.convergence.escalate_sampler_settings(chains.settings)
        log.info(
            "%s: %s. Sampling again with %d draws a chain and adapt_delta %g.",
            *(request.name, "; ".join(problems), settings.draws, settings.adapt_delta),
        )
        chains = chains.rerun_chains(settings)


def _check_chains(model: Model, design: Design, chains: ChainResult) -> _CheckedChains:
    """Relabel the draws, and check first their identification and then their convergence."""
    chain_count = chains.settings.chains
    sample = relabel_components(model, chains.sample, design)
    estimates = convergence_table = summarise_posterior(model, sample, design, chain_count)
    identification_warnings = check_posterior_identification(model, sample, design)
    log_density = chains.statistics["lp"]
    if model.spec.components > 1 and (design.label < 0).any():
        log_density = compute_total_log_likelihood(model, sample, design).reshape(chain_count, -1)
    if identification_warnings:
        convergence_table = compute_predictive_convergence(model, sample, design, log_density)
    divergence_count = int(chains.statistics["diverging"].sum())
    convergence = ChainConvergence(convergence_table, divergence_count, len(sample))
    return _CheckedChains(sample, estimates, log_density, identification_warnings, convergence)


def _build_result(
    request: FitRequest,
    chains: ChainResult,
    checked: _CheckedChains,
    attempts: list[SamplingAttempt],
) -> FitResult:
    """Collect the warnings, the record and the tables of the last attempt."""
    model, convergence, search = request.model, checked.convergence, chains.search
    membership = summarise_membership(model, checked.sample, request.design)
    diagnostics = SamplerDiagnostics(chains.statistics)
    identified = not checked.identification_warnings
    warnings = checked.identification_warnings + convergence.warnings + diagnostics.warnings
    if search and identified:
        warnings += check_search(search, WarningCode.SECOND_POSTERIOR_MODE)
    record = FitRecord(
        status=derive_status(warnings),
        warnings=warnings,
        method=model.spec.method,
        rows=len(request.design),
        groups=len(model.encoder.groups),
        free_parameters=model.layout.free_parameter_count,
        starts=len(search.start_values) if search else None,
        starts_agreeing=search.agreeing_count if search else None,
        class_sizes=membership.class_sizes,
        entropy=membership.entropy,
        interval_kind="equal-tailed",
        min_ess_bulk=convergence.table["ess_bulk"].min(),
        min_ess_tail=convergence.table["ess_tail"].min(),
        max_rhat=convergence.table["rhat"].max(),
        divergences=convergence.divergence_count,
        longest_paths=diagnostics.max_depth_count,
        min_ebfmi=diagnostics.ebfmi,
        chains=chains.settings.chains,
        chains_agreeing=count_agreeing_chains(checked.log_density),
        identified=identified,
        attempts=attempts,
    )
    draws = ParameterDraws.from_posterior(model, checked.sample, identified)
    return FitResult(model, record, draws, checked.estimates, membership.table, chains.statistics)
