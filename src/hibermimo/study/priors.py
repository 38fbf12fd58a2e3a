"""Priors in the notation of a study file, such as `normal(0, 2.5)`."""

import math
import re
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, model_serializer, model_validator

# `learned(s)` is a normal or half-normal prior whose sd has a half-t prior with scale s and these
# degrees of freedom. The heavy tail lets a single slope vary widely if the data support it.
LEARNED_DF = 3

_ARGUMENT_NAMES = {
    "normal": ("mean", "sd"),
    "half_normal": ("sd",),
    "half_student_t": ("df", "scale"),
    "gamma_precision": ("shape", "rate"),
    "dirichlet": ("concentration",),
    "lognormal": ("sd",),
    "learned": ("scale",),
    "lkj": ("shape",),
}


def _format_signatures(*families: str) -> str:
    """Return the families' signatures for an error message: `normal(mean, sd) or lkj(shape)`."""
    return " or ".join(f"{family}({', '.join(_ARGUMENT_NAMES[family])})" for family in families)


class Prior(BaseModel):
    """A distribution family and its arguments, parsed from and serialised to text."""

    model_config = ConfigDict(frozen=True)

    family: str
    arguments: tuple[float, ...]

    @model_validator(mode="before")
    @classmethod
    def _parse_text(cls, value: object) -> object:
        """Parse text such as `normal(0, 2.5)` into the fields, and validate the arguments."""
        match = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", value) if isinstance(value, str) else None
        if match is None or match[1] not in _ARGUMENT_NAMES:
            raise ValueError(
                f"{value!r} is not a prior. Write one of {_format_signatures(*_ARGUMENT_NAMES)}."
            )
        names = _ARGUMENT_NAMES[match[1]]
        try:
            numbers = dict(zip(names, map(float, match[2].split(",")), strict=True))
        except ValueError:
            raise ValueError(
                f"write {value!r} as {_format_signatures(match[1])}, with numbers."
            ) from None
        for name, number in numbers.items():
            if not math.isfinite(number) or (number <= 0 and name != "mean"):
                raise ValueError(f"in {value!r}, {name} must be finite and above zero.")
        return {"family": match[1], "arguments": tuple(numbers.values())}

    @model_serializer
    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{number:.12g}' for number in self.arguments)})"


def _require_family(*families: str) -> AfterValidator:
    """Return a validator that accepts only a prior of one of `families`."""

    def check_family(prior: Prior) -> Prior:
        if prior.family not in families:
            raise ValueError(f"{prior} does not apply here. Write {_format_signatures(*families)}.")
        return prior

    return AfterValidator(check_family)


type NormalPrior = Annotated[Prior, _require_family("normal")]
_SCALE_FAMILIES = ("half_normal", "half_student_t", "gamma_precision")


class Priors(BaseModel):
    """Priors on the standardised scale. An omitted prior takes its default."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    intercept: NormalPrior | None = None
    coefficient: NormalPrior | None = None
    interaction: Annotated[Prior, _require_family("normal", "learned")] | None = None
    sigma: Annotated[Prior, _require_family(*_SCALE_FAMILIES)] | None = None
    slope_sigma: Annotated[Prior, _require_family(*_SCALE_FAMILIES, "learned")] | None = None
    correlation: Annotated[Prior, _require_family("lkj")] | None = None
    weights: Annotated[Prior, _require_family("dirichlet")] | None = None
    membership: NormalPrior | None = None
    shape: Annotated[Prior, _require_family("lognormal")] | None = None

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        """Require one family for both sigmas, and a membership prior that is centred on 0."""
        if self.resolve_prior("sigma").family != self.resolve_unit_prior("slope_sigma").family:
            raise ValueError("sigma and slope_sigma must be of one family. Give both.")
        if self.resolve_prior("membership").arguments[0] != 0:
            raise ValueError("the membership prior must have mean 0, to favour no component.")
        return self

    def list_given(self) -> list[str]:
        """Return the names of the priors that the user set."""
        return [name for name, prior in self if prior is not None]

    def resolve_prior(self, name: str) -> Prior:
        """Return the prior `name` as given, or its default.

        `slope_sigma` inherits a given `sigma`.
        """
        prior: Prior | None = getattr(self, name)
        if prior is None and name == "slope_sigma":
            prior = self.sigma
        return prior or _DEFAULTS[name]

    def resolve_unit_prior(self, name: str) -> Prior:
        """Return the resolved prior, or for a `learned` one, the prior in units of its scale."""
        prior = self.resolve_prior(name)
        if prior.family != "learned":
            return prior
        return Prior.model_validate("normal(0, 1)" if name == "interaction" else "half_normal(1)")


_DEFAULTS = {
    name: Prior.model_validate(text)
    for name, text in {
        "intercept": "normal(0, 5)",
        "coefficient": "normal(0, 2.5)",
        "interaction": "learned(0.25)",
        "sigma": "half_normal(2.5)",
        "slope_sigma": "learned(0.25)",
        "correlation": "lkj(1)",
        "weights": "dirichlet(1)",
        "membership": "normal(0, 1)",
        "shape": "lognormal(0.5)",
    }.items()
}
