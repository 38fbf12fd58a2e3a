"""The summary of a fit that a terminal or a notebook displays."""

from html import escape

import numpy as np
import pandas as pd

from hibermimo.answers.odds import compute_odds_ratios
from hibermimo.api.answer_source import AnswerSource
from hibermimo.data.coding import INTERCEPT
from hibermimo.fitting.result import FitResult
from hibermimo.intervals import INTERVAL_LEVEL
from hibermimo.study.description import describe_membership_unit, describe_model_kind

_MAX_SECTION_ROWS = 40
_SECTION_PARAMETERS = {
    "Shares of the classes": ["weight"],
    "Membership, against the first class": ["alpha"],
    "Coefficients": ["beta", "gamma"],
    "Between groups": ["sigma", "correlation"],
    "Other parameters": ["shape", "prior_scale"],
}


def format_text(result: FitResult, source: AnswerSource) -> str:
    """Return the summary as plain text."""
    parts = ["\n".join(_build_header(result, source))]
    for title, table in _build_sections(result).items():
        parts.append(f"{title}\n{table.to_string(index=False)}")
    return "\n\n".join([*parts, _format_footer(result)])


def format_html(result: FitResult, source: AnswerSource) -> str:
    """Return the summary as HTML, with the user's labels escaped."""
    parts = [f"<p>{'<br>'.join(map(escape, _build_header(result, source)))}</p>"]
    for title, table in _build_sections(result).items():
        parts.append(f"<p><strong>{title}</strong></p>{table.to_html(index=False, border=0)}")
    parts.append(f"<p>{_format_footer(result)}</p>")
    # These classes keep MathJax from reading a level such as $x$ as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _build_header(result: FitResult, source: AnswerSource) -> list[str]:
    """Return the lines that describe the model, the data, the status and the warnings."""
    model, record, spec = result.model, result.record, result.model.spec
    membership = f", membership {describe_membership_unit(spec)}" if spec.membership else ""
    groups = f" in {record.groups:,} groups" if record.groups else ""
    if spec.random_terms:
        sizes = (f"{len(term.levels):,} levels of {term.factor}" for term in model.random_terms)
        groups = f" in {' and '.join(sizes)}"
    event = source.fingerprint.event if source else None
    lines = [
        f"Fit by {record.method}: {describe_model_kind(spec)}{membership}",
        f"{record.rows:,} rows{groups}" + (f"; the event is {event!r}" if event else ""),
    ]
    if record.design_df:
        lines.append(f"Design-based errors, from {record.sampling_units:,} sampling units")
    if source and (dropped_count := source.fingerprint.rows_read - record.rows):
        lines.append(f"{dropped_count:,} more rows were dropped for missing values")
    if source:
        lines += source.fingerprint.averaging.describe_rule()
    statistics = {
        "largest R-hat {:.3f}": record.max_rhat,
        "smallest bulk ESS {:.0f}": record.min_ess_bulk,
        "log-likelihood {:.2f}": record.log_likelihood,
        "BIC {:.1f}": record.bic,
        "entropy {:.2f}": record.entropy,
    }
    texts = [template.format(value) for template, value in statistics.items() if value is not None]
    lines.append(f"Status: {record.status}" + (f" ({', '.join(texts)})" if texts else ""))
    return lines + [f"  {reason}" for reason in record.reasons]


def _build_sections(result: FitResult) -> dict[str, pd.DataFrame]:
    """Return the formatted population parameters by section title, without empty columns."""
    spec, estimates = result.model.spec, result.estimates
    kind_name = "HPD " if result.record.interval_kind == "hpd" else ""
    sections, interval_header = {}, f"{INTERVAL_LEVEL:.0%} {kind_name}interval"
    for title, kinds in _SECTION_PARAMETERS.items():
        rows = estimates[(estimates["group"] == "") & estimates["parameter"].isin(kinds)]
        # A varying term's mean is among the coefficients already.
        rows = rows[rows["group_term"] != INTERCEPT].head(_MAX_SECTION_ROWS)
        if rows.empty:
            continue
        table = _build_key_columns(rows, is_mixture=spec.components > 1)
        table["estimate"] = _format_numbers(rows["estimate"])
        table["sd"] = _format_numbers(rows["sd"])
        table[interval_header] = _format_intervals(rows["lower"], rows["upper"])
        if result.status == "ok":
            odds_ratios = compute_odds_ratios(result.model, rows)
            table["odds ratio"] = _format_numbers(odds_ratios["estimate"])
        if kinds[0] in ("alpha", "beta"):
            p_values = result.compute_p_values(rows.index)
            table["p"] = list(map(_format_p_value, p_values))
        table["note"] = rows["note"]
        sections[title] = table.loc[:, (table != "").any()]
    return sections


def _build_key_columns(rows: pd.DataFrame, is_mixture: bool) -> pd.DataFrame:
    """Return the columns that identify a section's parameters, blank where they are redundant."""
    keys = rows[["component", "factor", "parameter", "term"]].copy()
    keys["term"] += (" × " + rows["group_term"]).where(rows["group_term"] != "", "")
    if not is_mixture:
        keys["component"] = ""
    if not rows["parameter"].isin(["sigma", "correlation", "shape", "prior_scale"]).any():
        keys[["factor", "parameter"]] = ""
    return keys


def _format_numbers(values: pd.Series) -> list[str]:
    """Format to three significant digits, or as integers from 100 to 1e7. NaN is blank."""
    return [
        "" if np.isnan(v) else f"{v:,.0f}" if 100 <= abs(v) < 1e7 else f"{v:#.3g}" for v in values
    ]


def _format_intervals(lower: pd.Series, upper: pd.Series) -> list[str]:
    """Format as `a to b`, or as blank where `lower` is NaN."""
    limits = zip(_format_numbers(lower), _format_numbers(upper), strict=True)
    return [f"{low} to {high}" if low else "" for low, high in limits]


def _format_p_value(p_value: float) -> str:
    return "" if np.isnan(p_value) else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _format_footer(result: FitResult) -> str:
    """Return the summary's last line: where the full results are, and how to read interactions."""
    count = len(result.estimates)
    footer = f".estimates has all {count:,} parameters, and .effects the probability scale."
    codings = result.model.encoder.codings.values()
    if any(len(column.parts) > 1 for coding in codings for column in coding.columns):
        footer += " A term in an interaction is estimated and tested where the others are zero."
    return footer
