"""A fit's warnings as records, and the one function that formats them as text."""

from collections.abc import Callable
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from hibermimo.errors import format_values

# "failed" and "unidentified" set the fit's status. A "caution" leaves it `ok`.
type Severity = Literal["failed", "unidentified", "caution"]


class WarningCode(StrEnum):
    """The check that raised a warning. docs/results.md gives the `value` of each."""

    HIGH_RHAT = "high_rhat"
    LOW_BULK_ESS = "low_bulk_ess"
    LOW_TAIL_ESS = "low_tail_ess"
    DIVERGENCES = "divergences"
    MAX_TREE_DEPTH = "max_tree_depth"
    LOW_EBFMI = "low_ebfmi"
    COLLAPSED_COMPONENT = "collapsed_component"
    VAGUE_WEIGHT_POSTERIOR = "vague_weight_posterior"
    VAGUE_WEIGHT_INTERVAL = "vague_weight_interval"
    VAGUE_COEFFICIENTS = "vague_coefficients"
    FLAT_LIKELIHOOD = "flat_likelihood"
    NO_GAIN_OVER_ONE_COMPONENT = "no_gain_over_one_component"
    UNIDENTIFIED_COMPONENTS = "unidentified_components"
    UNBOUNDED_PARAMETER = "unbounded_parameter"
    FEW_GROUPS = "few_groups"
    UNREPLICATED_MAXIMUM = "unreplicated_maximum"
    SECOND_LIKELIHOOD_MAXIMUM = "second_likelihood_maximum"
    SECOND_POSTERIOR_MODE = "second_posterior_mode"
    NEWTON_NOT_CONVERGED = "newton_not_converged"
    EM_BELOW_MAXIMUM = "em_below_maximum"
    EM_NOT_CONVERGED = "em_not_converged"
    OTHER = "other"


TEMPLATES = {
    WarningCode.HIGH_RHAT: "R-hat is {value:.3f} for {subject}, above {threshold:g}",
    WarningCode.LOW_BULK_ESS: "bulk ESS is {integer_value} for {subject}, below {threshold:g}",
    WarningCode.LOW_TAIL_ESS: "tail ESS is {integer_value} for {subject}, below {threshold:g}",
    WarningCode.DIVERGENCES: "{integer_value} of {count} transitions diverged",
    WarningCode.MAX_TREE_DEPTH: (
        "{integer_value} of {count} transitions reached the greatest tree depth"
    ),
    WarningCode.LOW_EBFMI: (
        "E-BFMI is {value:.2f}, below {threshold:g}, so a chain may miss the tails"
    ),
    WarningCode.COLLAPSED_COMPONENT: "{noun} {component} has collapsed to a weight of {value:.2g}",
    WarningCode.VAGUE_WEIGHT_POSTERIOR: (
        "the data say little about the weight of {noun} {component}: its posterior sd is "
        "{value:.2f}, against {prior_sd:.2f} under the prior"
    ),
    WarningCode.VAGUE_WEIGHT_INTERVAL: (
        "the data say little about the weight of {noun} {component}: "
        "its interval is {lower:.2f} to {upper:.2f}"
    ),
    WarningCode.VAGUE_COEFFICIENTS: (
        "the data say little about the coefficients of {noun} {component}: their posterior "
        "sds are typically {value:.0%} of the prior's"
    ),
    WarningCode.FLAT_LIKELIHOOD: "the likelihood is flat in {parameter_list}",
    WarningCode.NO_GAIN_OVER_ONE_COMPONENT: (
        "only the link's shape separates {plural} of single outcomes, and these "
        "{count} more parameters raise one regression's log-likelihood by just {value:.1f}"
    ),
    WarningCode.UNIDENTIFIED_COMPONENTS: (
        "to mend this, use fewer {plural}, share terms between them, "
        "or give labels in membership.known"
    ),
    WarningCode.UNBOUNDED_PARAMETER: (
        "the likelihood keeps rising as {subject} grows without limit, since the groups and the "
        "predictors together settle nearly every outcome. Use `method: nuts`, whose prior bounds it"
    ),
    WarningCode.FEW_GROUPS: (
        "the groups are few for their predictors, so the interval of {subject} lies too low. "
        "Use `method: nuts` to report it"
    ),
    WarningCode.UNREPLICATED_MAXIMUM: (
        "only one of {count} starts found the best maximum, so a higher may exist"
    ),
    WarningCode.SECOND_LIKELIHOOD_MAXIMUM: (
        "another maximum is only {value:.2f} lower in log-likelihood, "
        "so other {plural} fit about as well"
    ),
    WarningCode.SECOND_POSTERIOR_MODE: (
        "another maximum is only {value:.2f} lower in log density, "
        "so other {plural} fit about as well"
    ),
    WarningCode.NEWTON_NOT_CONVERGED: "Newton's method did not settle on a maximum",
    WarningCode.EM_BELOW_MAXIMUM: (
        "after {count} iterations the log-likelihood is {value:.2f} "
        "below the maximum that `method: ml` would find"
    ),
    WarningCode.EM_NOT_CONVERGED: (
        "after {count} iterations the stopping rule was not met, and the log-likelihood is "
        "{value:.2f} below the maximum that `method: ml` would find"
    ),
    WarningCode.OTHER: "{text}",
}


class FitWarning(BaseModel):
    """One finding of the checks on a fit. A field that does not apply to `code` is None."""

    # An undefined R-hat is infinite, which JSON has no number for.
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    code: WarningCode
    severity: Severity
    parameter: str | None = None  # as in the index of `estimates`
    value: float | None = None  # of the statistic that was checked
    threshold: float | None = None  # that `value` crossed
    component: str | None = None
    count: int | None = None  # of transitions, starts, iterations or additional parameters
    row: int | None = None  # whose probability was checked, in place of a parameter
    other_parameters: tuple[str, ...] = ()  # that the warning also applies to
    prior_sd: float | None = None
    lower: float | None = None
    upper: float | None = None
    text: str | None = None  # only for the code `other`

    def __str__(self) -> str:
        return format_warning(self)

    def rename_parameters(self, rename: Callable[[str], str]) -> Self:
        """Return a copy in which `rename` has been applied to every parameter name."""
        if self.parameter is None:
            return self
        names = {
            "parameter": rename(self.parameter),
            "other_parameters": tuple(map(rename, self.other_parameters)),
        }
        return self.model_copy(update=names)


def format_warning(
    warning: FitWarning,
    label_parameter: Callable[[str], str] = str,
    component_noun: str = "component",
    component_plural: str = "components",
) -> str:
    """Return `warning` as a clause, without a final full stop.

    `label_parameter` maps a parameter's name to the text that is shown for it.
    """
    labelled = warning.rename_parameters(label_parameter)
    if labelled.parameter is not None:
        subject = labelled.parameter
    elif warning.row is not None:
        subject = f"the probability of row {warning.row}"
    else:
        subject = "the log-likelihood"
    return TEMPLATES[warning.code].format(
        **dict(warning),
        subject=subject,
        parameter_list=format_values([labelled.parameter, *labelled.other_parameters], 4),
        integer_value=f"{(warning.value or 0) // 1:.0f}",
        noun=component_noun,
        plural=component_plural,
    )
