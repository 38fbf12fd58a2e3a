"""A sampled fit's chains: the convergence statistics, the CODA table and the trace plots."""

import numpy as np

from hibermimo.plots import chains as chain_plots
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.chains import ChainSummary
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.text import P_VALUE_FORMAT, Markup, fill_template, format_count, format_number

_MAX_ROWS = 24
# The header and format spec of each statistic in the CODA table.
_COLUMNS = {
    "rhat": ("R-hat", ".3f"),
    "ess_bulk": ("Bulk ESS", ",.0f"),
    "ess_tail": ("Tail ESS", ",.0f"),
    "gelman_rubin": ("G-R", ".3f"),
    "gelman_rubin_upper": ("G-R upper", ".3f"),
    "geweke_z": ("Geweke z", ".2f"),
    "heidel_p": ("H-W p", P_VALUE_FORMAT),
    "raftery_dependence": ("R-L", ".2f"),
}


def write_convergence(section: ReportSection, fit: FitSummary, engine_name: str) -> None:
    """Add a paragraph on the last sampling attempt and the statistics that decided the status."""
    record, attempt = fit.record, fit.record.attempts[-1]
    divergent = (
        format_count(record.divergences, "transition") if record.divergences else "No transition"
    )
    lines = [
        fill_template(
            "{engine} ran {chains} chains of {draws} draws after {warmup} of warm-up{attempt}.",
            engine=engine_name,
            chains=record.chains,
            draws=attempt.draws,
            warmup=attempt.warmup,
            attempt=f", at attempt {len(record.attempts)}" if len(record.attempts) > 1 else "",
        ),
        fill_template(
            "Over {scope}, the largest R-hat is {rhat}, and the smallest ESS is {bulk} in the "
            "bulk and {tail} in the tails.",
            scope="all parameters" if record.identified else "the predictions and log-likelihood",
            rhat=format_number(record.max_rhat, ".3f") or "undefined",
            bulk=_format_ess(record.min_ess_bulk),
            tail=_format_ess(record.min_ess_tail),
        ),
        fill_template(
            "{divergent} diverged, and E-BFMI is at least {ebfmi:.2f}.",
            divergent=divergent,
            ebfmi=record.min_ebfmi,
        ),
    ]
    if fit.model.exchangeable_components:
        lines.append(
            fill_template(
                "From their different starts, {n} of {chains} chains reached the best level of "
                "the log-likelihood.",
                n=record.chains_agreeing,
                chains=record.chains,
            )
        )
    references = fill_template(
        "See {table} and {figure}.",
        table=section.ref("tbl", "coda"),
        figure=section.ref("fig", "chains"),
    )
    section.add_paragraph([*lines, _describe_rejection_rates(fit.chains), references])


def write_diagnostics(section: ReportSection, fit: FitSummary) -> None:
    """Add the CODA table and the plots of the chains to the appendix."""
    _add_coda_table(section, fit)
    _add_chain_figure(section, fit)


def _format_ess(ess: float | None) -> str:
    """Round down, as a fit's warnings do, so that an ESS below the limit never prints as it."""
    return format_number(np.floor(ess or np.nan), ",.0f") or "undefined"


def _describe_rejection_rates(chains: ChainSummary) -> Markup:
    """Return the sentence on the share of Geweke and Heidelberger-Welch tests that reject."""
    if np.isnan([chains.geweke_rejection_rate, chains.heidelberger_rejection_rate]).any():
        return Markup()
    return fill_template(
        "Of the tests of single chains at the 5% level, Geweke's rejects {geweke:.1%} and "
        "Heidelberger and Welch's {heidelberger:.1%}.",
        geweke=chains.geweke_rejection_rate,
        heidelberger=chains.heidelberger_rejection_rate,
    )


def _add_coda_table(section: ReportSection, fit: FitSummary) -> None:
    """Print the parameters with the smallest bulk ESS, and export them all."""
    statistics = fit.chains.table
    worst = statistics["ess_bulk"].fillna(0).nsmallest(_MAX_ROWS).index
    rows = fit.population[fit.population.index.isin(worst)]
    headers = [header for header, _ in _COLUMNS.values()]
    table = statistics.loc[rows.index, list(_COLUMNS)].set_axis(headers, axis="columns")
    table.insert(0, "Parameter", rows["full_label"])
    accuracy = statistics["raftery_r"].max()
    caption = f"Diagnostics of {fit.name}"
    if len(rows) < len(statistics):
        caption += (
            f", for the {len(rows)} of {len(statistics):,} parameters with the least bulk ESS"
        )
    caption += (
        ". G-R is the Gelman-Rubin factor, with its upper limit. Geweke's z, the "
        "Heidelberger-Welch p-value (H-W) and the Raftery-Lewis dependence factor (R-L"
        f"{f', at accuracy {accuracy:g}' if accuracy > 0 else ''}) are those of the worst chain. "
        f"{fit.get_relative_path('diagnostics.csv')} has every chain and parameter."
    )
    formats = dict(_COLUMNS.values())
    section.appendix.table("coda", table, caption, formats, statistics.reset_index())


def _add_chain_figure(section: ReportSection, fit: FitSummary) -> None:
    """Add the trace, autocorrelation and density of the parameters that mix slowest."""
    rows = chain_plots.select_slowest_parameters(fit.population)
    draws = fit.results.draws[:, :, fit.estimates.index.get_indexer(rows.index)]
    caption = (
        f"Trace, autocorrelation and density of each chain of {fit.name}, for the parameters "
        "of each kind that mix most slowly."
    )
    if draws.shape[1] > chain_plots.MAX_TRACE_POINTS:
        caption += " The traces are thinned."
    if len(draws) > chain_plots.MAX_CHAINS:
        caption += f" The first {chain_plots.MAX_CHAINS} chains are drawn."
    section.appendix.figure(
        "chains", chain_plots.plot_chains(draws, list(rows["full_label"])), caption
    )
