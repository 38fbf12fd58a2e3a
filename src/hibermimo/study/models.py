"""The keys of one model in a study file, and the validation of their combinations."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from hibermimo.errors import InputError
from hibermimo.links import LINKS, Link
from hibermimo.study.methods import METHODS, EngineCapabilities
from hibermimo.study.priors import Priors
from hibermimo.study.section import StudySection, Text, Texts
from hibermimo.study.terms import RandomTermSpec, split_formula

MAX_COMPONENTS = 20
MAX_SIGMA = 50  # the upper bound on a sigma whose likelihood has no finite maximum

_POINTWISE_SCORES = ("elpd_loo", "se", "waic", "p_waic")
_LIKELIHOOD_SCORES = ("log_likelihood", "aic", "bic")
_FOLD_SCORES = ("elpd_kfold", "se_kfold")
_RANKING_SCORES = ("elpd_diff", "se_diff", "weight")

type Finite = Annotated[float, Field(allow_inf_nan=False)]
type SampleSize = Annotated[int, Field(ge=1, le=10_000)]


def is_intercept_name(entry: str) -> bool:
    """Return whether a term in `varying` or `shared` names the intercept."""
    return entry.casefold() in ("intercept", "1")


def _list_settings_keys(method: EngineCapabilities) -> tuple[str, ...]:
    """Return the keys of a model that configure `method`."""
    return (method.settings_key, "priors") if method.takes_priors else (method.settings_key,)


class Membership(StudySection):
    """What belongs to one component (a row or a group), its known labels and its predictors."""

    per: Literal["row", "group"]
    known: Text | None = None
    predictors: Text | None = None


class Sampler(StudySection):
    """The settings of `nuts` and `hmc`. `warmup` and `draws` are counted for each chain."""

    chains: int = Field(4, ge=2, le=64)
    warmup: int = Field(300, ge=100, le=100_000)
    draws: int = Field(1000, ge=100, le=100_000)
    adapt_delta: float = Field(0.8, ge=0.1, lt=1)
    integration_time: float | None = Field(None, gt=0, le=100)


class Start(StudySection):
    """A starting point in the data's units. Each list has one entry for each component."""

    weight: tuple[Annotated[float, Field(gt=0, le=1)], ...] = ()
    beta: tuple[dict[Text, Finite], ...] = ()
    sigma: tuple[Annotated[float, Field(gt=0, le=MAX_SIGMA)], ...] = ()

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        """Require weights that add up to 1, within rounding."""
        if self.weight and abs(sum(self.weight) - 1) > 0.02:
            raise ValueError(f"the weights add up to {sum(self.weight):g}. Make them add up to 1.")
        return self


class Optimiser(StudySection):
    """The settings of `ml` and `mcem`. Only `mcem` uses iterations, samples and proposal."""

    starts: int | None = Field(None, ge=1, le=10_000)
    start: Start | None = None
    iterations: int | None = Field(None, ge=1, le=100_000)
    samples: tuple[SampleSize, SampleSize] | None = None
    proposal: Literal["adapted", "prior"] | None = None

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        """Reject `start` with `starts`, and `samples` without `iterations`."""
        if self.start and self.starts:
            raise ValueError("optimiser.start is the only one used. Remove starts or start.")
        if self.samples and not self.iterations:
            raise ValueError(
                "without iterations, the stopping rule sets the samples. Add iterations, or "
                "remove samples."
            )
        return self


class ModelSpec(StudySection):
    """One model: its formulas, mixture structure, link, method and that method's settings."""

    predictors: Annotated[Texts, Field(min_length=1)]
    components: int = Field(1, ge=1, le=MAX_COMPONENTS)
    membership: Membership | None = None
    varying: Texts = ("none",)
    group_predictors: Text | None = None
    shared: Texts = ()
    link: Link = "logit"
    method: Literal["nuts", "hmc", "ml", "mcem"] = "nuts"
    priors: Priors = Priors()
    sampler: Sampler = Sampler()
    optimiser: Optimiser = Optimiser()

    @property
    def fixed_formulas(self) -> list[str]:
        """The formulas of `predictors`, without their random terms and offsets."""
        return [split_formula(text).fixed for text in self.predictors]

    @property
    def offsets(self) -> tuple[str, ...]:
        """The expression inside each `offset()`."""
        return split_formula(self.predictors[0]).offsets

    @property
    def random_terms(self) -> tuple[RandomTermSpec, ...]:
        """The random terms that the formula gives in lme4's notation, excluding `varying`."""
        return split_formula(self.predictors[0]).random

    @property
    def factor_columns(self) -> list[str]:
        """The columns that identify the levels of `random_terms`."""
        return list(dict.fromkeys(name for term in self.random_terms for name in term.columns))

    @property
    def has_varying(self) -> bool:
        """Whether `varying` names any term that varies by data.group."""
        return self.varying not in (("none",), ())

    @property
    def is_multilevel(self) -> bool:
        """Whether the model has any random effect."""
        return self.has_varying or bool(self.random_terms)

    @property
    def capabilities(self) -> EngineCapabilities:
        """The capabilities that the model's method declares."""
        return METHODS[self.method]

    @property
    def per_group(self) -> bool:
        """Whether all rows of a group belong to one component."""
        return self.membership is not None and self.membership.per == "group"

    @property
    def is_grouped(self) -> bool:
        """Whether predictions depend on a group's fitted effects or component."""
        return self.is_multilevel or self.per_group

    @property
    def label_column(self) -> str | None:
        """The column of known component labels, if any."""
        return self.membership.known if self.membership else None

    @property
    def membership_predictors(self) -> str | None:
        """The formula of the components' probabilities, if any."""
        return self.membership.predictors if self.membership else None

    def list_score_columns(self, has_folds: bool) -> tuple[str, ...]:
        """Return the scores in comparison.csv that a fit of this model can have."""
        capabilities = self.capabilities
        return (
            *_POINTWISE_SCORES * capabilities.has_pointwise_scores,
            *_LIKELIHOOD_SCORES * capabilities.has_likelihood_maximum,
            *_FOLD_SCORES * has_folds,
            *_RANKING_SCORES * (capabilities.has_pointwise_scores or has_folds),
        )

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        """Reject inconsistent mixture, formula, random-effect and method keys."""
        is_mixture = self.components > 1
        if is_mixture and not self.membership:
            raise ValueError("a mixture needs membership, such as `membership: {per: row}`.")
        if not is_mixture and (self.membership or self.shared):
            key = "membership" if self.membership else "shared"
            raise ValueError(f"{key} has no meaning with one component. Set `components: 2`.")
        if len(self.predictors) not in (1, self.components):
            raise ValueError(
                f"predictors lists {len(self.predictors)} formulas for {self.components} "
                "component(s). Give one formula, such as `a + b`, or one for each component."
            )
        try:
            non_fixed_parts = {
                (frozenset(parts.offsets), frozenset(parts.random))
                for parts in map(split_formula, self.predictors)
            }
        except InputError as error:
            raise ValueError(str(error)) from None
        if len(non_fixed_parts) > 1:
            raise ValueError("every component's formula needs the same random terms and offsets.")
        if self.group_predictors and not self.has_varying:
            raise ValueError(
                "group_predictors explain the terms under `varying`, and it names none. "
                "Add `varying: intercept`, or move them to predictors."
            )
        if self.sampler.integration_time and self.method != "hmc":
            raise ValueError("sampler.integration_time applies to `method: hmc` alone.")
        self._check_method()
        self._check_settings()
        return self

    def _check_method(self) -> None:
        """Reject what the method cannot fit. Checks that need the data run in `build_model`."""
        per_row = self.components > 1 and not self.per_group
        method = f"`method: {self.method}`"
        if self.capabilities.takes_priors:
            return
        if LINKS[self.link].shape_names:
            raise ValueError(
                f"the {self.link} link needs priors, which {method} does not use. "
                "Use `method: nuts`, or another link."
            )
        if per_row and self.is_multilevel:
            raise ValueError(
                f"{method} cannot fit random terms with membership per row. "
                "Use `method: nuts`, or membership per group."
            )
        if self.capabilities.needs_intercept and not self.is_multilevel:
            alternative = "" if per_row else ", or add `varying: intercept`"
            raise ValueError(f"{method} needs a random intercept. Use `method: ml`{alternative}.")

    def _check_settings(self) -> None:
        """Reject settings that the method ignores, and a start that does not match the model."""
        is_given = {
            "priors": self.priors.list_given(),
            "sampler": self.sampler.model_fields_set,
            "optimiser": self.optimiser != Optimiser(),
        }
        for key in self._inapplicable_keys:
            if is_given[key]:
                alternatives = " or ".join(
                    name for name, other in METHODS.items() if key in _list_settings_keys(other)
                )
                raise ValueError(
                    f"`method: {self.method}` does not use {key}. "
                    f"Remove that key, or use {alternatives}."
                )
        for key in ("iterations", "proposal"):
            if getattr(self.optimiser, key) and self.method != "mcem":
                raise ValueError(f"optimiser.{key} applies to `method: mcem` alone. Remove it.")
        start = self.optimiser.start or Start()
        for key, values in start:
            if len(values) not in (0, self.components):
                raise ValueError(
                    f"optimiser.start.{key} lists {len(values)} entries for {self.components} "
                    "component(s). Give one for each."
                )
        if start.sigma and not self.is_multilevel:
            raise ValueError("optimiser.start.sigma needs `varying: intercept`. Remove it.")

    @property
    def _inapplicable_keys(self) -> tuple[str, ...]:
        """The settings keys that only other methods use."""
        applicable = _list_settings_keys(self.capabilities)
        return tuple(key for key in ("priors", "sampler", "optimiser") if key not in applicable)

    @model_serializer(mode="wrap")
    def _serialize_applicable_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Omit the other methods' default settings, which validation would reject on reloading."""
        return {
            key: value for key, value in dump(self).items() if key not in self._inapplicable_keys
        }


def has_incomparable_likelihoods(specs: Iterable[ModelSpec]) -> bool:
    """Return whether the likelihoods that `specs` maximise cover different known labels."""
    maximised = [spec for spec in specs if spec.capabilities.has_likelihood_maximum]
    return len({spec.label_column for spec in maximised}) > 1
