"""fit.json: a fit's status, warnings and statistics. Reading it needs no numerical library."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, computed_field

from hibermimo.errors import InputError
from hibermimo.fitting.migrations import (
    FORMAT_VERSION,
    FitConventions,
    get_conventions,
    migrate_model,
    migrate_record,
)
from hibermimo.fitting.warnings import FitWarning, format_warning

type FitStatus = Literal["ok", "unidentified", "failed"]
type IntervalKind = Literal["equal-tailed", "hpd"]


class SamplingAttempt(BaseModel):
    """The settings of one run of the sampler, and the text of its convergence warnings."""

    warmup: int
    draws: int
    adapt_delta: float
    seed: int
    problems: list[str]


class FitRecord(BaseModel):
    """fit.json. A statistic that the fit's engine does not produce is None."""

    format_version: int = FORMAT_VERSION
    status: FitStatus
    warnings: list[FitWarning] = []
    method: str
    rows: int
    groups: int
    units: int | None = None  # that the model takes to be independent: BIC's sample size
    sampling_units: int | None = None  # whose variance gives design-based errors
    design_df: int | None = None  # `sampling_units` minus the strata: the degrees of freedom
    cpu_seconds: float = 0
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None
    free_parameters: int | None = None
    starts: int | None = None
    starts_agreeing: int | None = None
    start_log_likelihoods: list[float] = []  # the final value from each start, highest first
    log_likelihood_to_gain: float | None = None  # from the estimate to the exact maximum
    smallest_information: float | None = None  # eigenvalue; near zero if a direction is flat
    iterations: int | None = None  # of mcem
    class_sizes: dict[str, float] | None = None  # each component's expected number of units
    entropy: float | None = None  # 1 if every unit's component is certain, 0 if all are uniform
    interval_kind: IntervalKind | None = None  # of the credible intervals in estimates.csv
    min_ess_bulk: float | None = None
    min_ess_tail: float | None = None
    max_rhat: float | None = None
    divergences: int | None = None
    longest_paths: int | None = None  # transitions that reached the maximum tree depth of NUTS
    min_ebfmi: float | None = None
    chains: int
    chains_agreeing: int | None = None
    identified: bool
    attempts: list[SamplingAttempt] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reasons(self) -> list[str]:
        """The text of each warning."""
        return [format_warning(warning) for warning in self.warnings]

    @property
    def has_chain_statistics(self) -> bool:
        """Whether a run of a sampler is recorded. WAIC and LOO need the draws of one."""
        return bool(self.attempts)

    @property
    def conventions(self) -> FitConventions:
        """How the fit predicts, which depends on the format that it was saved in."""
        return get_conventions(self.format_version)


def derive_status(warnings: Iterable[FitWarning]) -> FitStatus:
    """Return the status that the most severe of `warnings` implies."""
    severities = {warning.severity for warning in warnings}
    if "failed" in severities:
        return "failed"
    return "unidentified" if "unidentified" in severities else "ok"


def compute_bic(log_likelihood: float, parameter_count: int, unit_count: int) -> float:
    """Return BIC, with a penalty for each parameter of at least 2, which is that of AIC."""
    return max(math.log(unit_count), 2) * parameter_count - 2 * log_likelihood


def read_model_json(directory: Path, record: FitRecord) -> bytes:
    """Return model.json in the current format. `record` is fit.json of the same `directory`."""
    return migrate_model((directory / "model.json").read_bytes(), record.format_version)


def read_record(directory: Path) -> FitRecord:
    """Read fit.json in a model's `directory`, in whichever format it was saved."""
    try:
        content = json.loads((directory / "fit.json").read_bytes())
        return FitRecord.model_validate(migrate_record(content))
    except InputError as error:
        raise InputError(f"{directory}: {error}") from None
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        raise InputError(
            f"{directory}: there is no readable fit.json here. "
            "Name a model's directory, such as results/<study>/models/<model>."
        ) from None
