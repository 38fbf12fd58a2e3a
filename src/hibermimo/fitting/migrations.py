"""Convert a fit of an earlier format when it is loaded. No other module knows the formats.

The migrations work on parsed JSON, so reading fit.json imports no numerical library. A loaded fit
keeps its `format_version` and is migrated again after it is saved, so each step is idempotent.

Format 2 added the list of random terms and changed the default priors and intervals.
Format 3 added `warnings` to fit.json.
"""

import json
import re
from ast import literal_eval
from dataclasses import dataclass
from string import Formatter
from typing import Any

from hibermimo.errors import InputError
from hibermimo.fitting.warnings import TEMPLATES, FitWarning, Severity, WarningCode, format_warning
from hibermimo.study.formula import parse_factor
from hibermimo.study.methods import METHODS

FORMAT_VERSION = 3

# Every format has these. Any other table may be absent, because it was added after a fit was saved.
REQUIRED_ANSWER_TABLES = frozenset(
    {
        *("curves", "bins", "effects", "differences", "icc", "checks", "group_checks"),
        *("calibration", "accuracy", "prior_checks", "sensitivity"),
    }
)

type JsonObject = dict[str, Any]


@dataclass(frozen=True)
class FitConventions:
    """How a fit predicts. A stored fit keeps the conventions that it was saved with."""

    # If set, a prediction is the mean of the draws with their shortest interval, for every engine.
    # Only a row in which no fitted group has a part is predicted at the maximum, if there is one.
    predicts_means: bool = False
    query_error: str | None = None  # why the fit answers nothing but `predict`


def get_conventions(format_version: int) -> FitConventions:
    """Return the conventions of fits that were saved in `format_version`."""
    if format_version == 1:
        return FitConventions(
            predicts_means=True,
            query_error="the fit has format_version 1, which supports no queries. Fit it again.",
        )
    return FitConventions()


def migrate_record(record: JsonObject) -> JsonObject:
    """Return the content of fit.json with the keys of the current format."""
    if record.get("format_version", 2) > FORMAT_VERSION:
        raise InputError("a later hibermimo wrote this fit. Upgrade to open it.")
    if record.get("attempts"):  # a sampled fit that does not name its intervals has HPD ones
        record = {"interval_kind": "hpd", **record}
    if "warnings" in record:
        return record
    return {"format_version": 2, **record, "warnings": _parse_reasons(record)}


def migrate_model(model_json: bytes, format_version: int) -> bytes:
    """Return model.json in the current format.

    Format 1 has no list of random terms, does not name the priors that were its defaults, and
    stores the groups' predictors as text.
    """
    if format_version > 1:
        return model_json
    model = json.loads(model_json)
    spec, encoder = model["spec"], model["encoder"]
    if spec["varying"] not in (["none"], []) and (column := encoder.get("group_column")):
        encoder["groupings"] = [{"factor": column, "labels": {column: encoder["groups"]}}]
    if METHODS[spec["method"]].takes_priors:
        priors = spec.setdefault("priors", {})
        priors.setdefault("interaction", "normal(0, 1)")
        priors.setdefault("slope_sigma", priors.get("sigma", "half_normal(1)"))
    encoder["group_values"] = _parse_group_values(encoder)
    return json.dumps(model).encode()


def _parse_group_values(encoder: JsonObject) -> JsonObject:
    """Return the encoder's `group_values` without empty cells, and with numbers as numbers."""
    numeric_columns = {
        column
        for coding in ("predictors", "group_predictors", "membership_predictors")
        for text, factor in encoder[coding]["factors"].items()
        if not factor.get("levels")
        for column in parse_factor(text).columns
    }
    return {
        column: {
            group: float(value) if column in numeric_columns else value
            for group, value in values.items()
            if value != ""
        }
        for column, values in encoder.get("group_values", {}).items()
    }


_CONVERGENCE_CODES = {
    *(WarningCode.HIGH_RHAT, WarningCode.LOW_BULK_ESS, WarningCode.LOW_TAIL_ESS),
    *(WarningCode.DIVERGENCES, WarningCode.NEWTON_NOT_CONVERGED),
    *(WarningCode.EM_BELOW_MAXIMUM, WarningCode.EM_NOT_CONVERGED),
}
_CAUTION_CODES = {
    *(WarningCode.MAX_TREE_DEPTH, WarningCode.LOW_EBFMI, WarningCode.UNREPLICATED_MAXIMUM),
    *(WarningCode.SECOND_LIKELIHOOD_MAXIMUM, WarningCode.SECOND_POSTERIOR_MODE),
}
_MAX_DIVERGENT_SHARE = 0.001  # of formats 1 and 2


def _parse_reasons(record: JsonObject) -> list[FitWarning]:
    """Return a warning for each sentence in `reasons`, with its numbers as they were printed."""
    warnings = []
    for reason in record["reasons"]:
        warning = _parse_reason(reason)
        severity = _infer_severity(warning, record["status"])
        warnings.append(warning.model_copy(update={"severity": severity}))
    return warnings


def _infer_severity(warning: FitWarning, status: str) -> Severity:
    """Return the severity that `warning` had in a fit whose status was `status`."""
    if warning.code == WarningCode.OTHER and status in ("failed", "unidentified"):
        return "failed" if status == "failed" else "unidentified"
    if warning.code in _CAUTION_CODES or status == "ok":
        return "caution"
    if warning.code not in _CONVERGENCE_CODES:
        return "unidentified"
    if warning.code == WarningCode.DIVERGENCES and warning.value and warning.count:
        return "failed" if warning.value > _MAX_DIVERGENT_SHARE * warning.count else "caution"
    return "failed" if status == "failed" else "caution"


def _parse_reason(reason: str) -> FitWarning:
    """Return the warning that is formatted as `reason`, or else one that holds it as text."""
    for code, template in TEMPLATES.items():
        pattern = "".join(
            re.escape(literal) + (f"(?P<{field}>.+?)" if field else "")
            for literal, field, _, _ in Formatter().parse(template)
        )
        if match := re.fullmatch(pattern, reason):
            try:
                warning = _build_warning(code, match.groupdict())
            except ValueError, SyntaxError:
                continue
            if format_warning(warning) == reason:
                return warning
    return FitWarning(code=WarningCode.OTHER, severity="caution", text=reason)


def _build_warning(code: WarningCode, matched: dict[str, str]) -> FitWarning:
    """Convert the text that each placeholder of a template `matched` to a warning's fields."""
    fields: JsonObject = dict(matched)
    if value := matched.get("value") or matched.get("integer_value"):
        fields["value"] = float(value[:-1]) / 100 if value.endswith("%") else float(value)
    if row := re.fullmatch(r"the probability of row (\d+)", matched.get("subject", "")):
        fields["row"] = row[1]
    elif matched.get("subject") != "the log-likelihood":
        fields["parameter"] = matched.get("subject")
    if "parameter_list" in matched:
        fields["parameter"], *fields["other_parameters"] = literal_eval(
            f"[{matched['parameter_list']}]"
        )
    return FitWarning.model_validate({**fields, "code": code, "severity": "caution"})
