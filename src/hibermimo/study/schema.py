"""The top-level sections of a study file, and the validation of their combinations."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from hibermimo.errors import format_suggestion
from hibermimo.study.latent_classes import (
    BOOTSTRAP_SURVEY_MESSAGE,
    NO_BOOTSTRAP_PAIRS_MESSAGE,
    PERSON,
    RESPONSE,
    apply_item_defaults,
    expand_component_counts,
    find_bootstrap_pairs,
)
from hibermimo.study.models import ModelSpec
from hibermimo.study.questions import StudyQuestion
from hibermimo.study.section import (
    ComparisonUnit,
    StudySection,
    Text,
    Texts,
    convert_to_text,
    wrap_in_list,
)
from hibermimo.study.text import AuthorText

NO_OCCASIONS = "none"  # the value of data.occasions for rows that are not a panel
MAX_FOLDS = 100
MIN_REPLICATES, MAX_REPLICATES = 19, 10_000
_REPLICATES_PER_JOB = 25

type Baseline = Literal["random_forest", "smote_bagging"]
type Labels = Annotated[tuple[Text, ...], BeforeValidator(wrap_in_list), Field(min_length=1)]


MEAN_GROUP_WEIGHTS = "mean"


class ColumnRoles(StudySection):
    """The roles of a table's columns, and how its rows are filtered and parsed."""

    outcome: Text
    group: Text | None = None
    event: Text | tuple[Text, ...] | None = None
    trials: Text | None = None
    counts: Text | None = None
    weights: Text | None = None
    group_weights: Text | None = None  # a column, or `mean`
    clusters: Text | None = None
    strata: Text | None = None
    occasions: Text | None = None
    # The reference level, or every level in order.
    categorical: dict[Text, Text | tuple[Text, ...] | None] = {}
    keep: dict[Text, Labels] = {}
    missing: Literal["refuse", "drop"] = "refuse"
    decimal: Literal[".", ","] | None = None
    items: SkipJsonSchema[tuple[Text, ...]] = ()  # the outcome columns of wide data

    @model_validator(mode="before")
    @classmethod
    def _expand_outcome_list(cls, keys: Any) -> Any:
        """Replace a list of outcomes by the `items`, outcome and group of the long-form table."""
        if not isinstance(keys, dict):
            return keys
        if "items" in keys and keys.get("outcome") != RESPONSE and keys["items"]:
            raise ValueError("list the items under outcome, and remove items.")
        given = keys.get("outcome")
        if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
            return keys
        items = list(map(str, given))
        if not 1 < len(set(items)) == len(items):
            raise ValueError("a list of outcomes needs two or more columns, each of them once.")
        if keys.get("trials") or keys.get("group") in items:
            raise ValueError(
                "a list of outcomes must name yes/no columns. Remove trials, and do not list the "
                "group."
            )
        if keys.get("counts") and keys.get("group"):
            raise ValueError(
                "with a list of outcomes and counts, a row represents several people. Remove group."
            )
        return keys | {"outcome": RESPONSE, "items": items, "group": keys.get("group") or PERSON}

    @model_validator(mode="before")
    @classmethod
    def _default_row_weights(cls, keys: Any) -> Any:
        """Without `weights`, give each row the weight of its group."""
        if not isinstance(keys, dict) or keys.get("weights") or not keys.get("group_weights"):
            return keys
        if keys["group_weights"] == MEAN_GROUP_WEIGHTS:
            raise ValueError(
                "`group_weights: mean` averages the row weights. Name their column in weights."
            )
        return keys | {"weights": keys["group_weights"]}

    @field_validator("event", "categorical", "keep", mode="before")
    @classmethod
    def _convert_levels_to_text(cls, given: object) -> object:
        return convert_to_text(given)

    @field_validator("categorical", mode="before")
    @classmethod
    def _check_levels(cls, given: Any) -> Any:
        """Require two or more distinct levels wherever `categorical` gives a list."""
        for column, levels in given.items() if isinstance(given, Mapping) else ():
            if isinstance(levels, list) and not 1 < len(set(map(str, levels))) == len(levels):
                raise ValueError(f"{column!r} needs a reference level, or each of its levels once.")
        return given

    @property
    def survey_columns(self) -> dict[str, str]:
        """The weights, clusters and strata columns that are set, by study key."""
        by_key = {"weights": self.weights, "clusters": self.clusters, "strata": self.strata}
        return {key: name for key, name in by_key.items() if name}

    @property
    def group_weight_column(self) -> str | None:
        """The column of `group_weights`, or None if that key is unset or `mean`."""
        return None if self.group_weights == MEAN_GROUP_WEIGHTS else self.group_weights

    def check_group_weights_used(self, models: Iterable[ModelSpec]) -> None:
        """Raise `ValueError` if `group_weights` is set, and none of `models` has groups."""
        if self.group_weights and not any(spec.is_grouped for spec in models):
            raise ValueError(
                "group_weights needs a model with random terms or membership per group. Remove "
                "it, and name the rows' final weights in weights."
            )

    def resolve_group(self, models: Iterable[ModelSpec]) -> Self:
        """Return these roles with `group` defaulting to the first random term's first column.

        If a model has membership per group or `varying`, there is a default only if none has
        `varying` and their first random terms all name the same single column.
        """
        models = list(models)
        default_group = next((name for spec in models for name in spec.factor_columns), None)
        if group_models := [spec for spec in models if spec.per_group or spec.has_varying]:
            factors = {spec.random_terms[0].columns for spec in group_models if spec.random_terms}
            is_unambiguous = len(factors) == 1 and not any(
                spec.has_varying for spec in group_models
            )
            default_group = (
                columns[0] if is_unambiguous and len(columns := factors.pop()) == 1 else None
            )
        return self if self.group else self.model_copy(update={"group": default_group})

    def get_declared_levels(self, column: str) -> tuple[str, ...]:
        """Return the levels that the study declares: the events, the reference level, or all."""
        levels = (self.event if column == self.outcome else self.categorical.get(column)) or ()
        return (levels,) if isinstance(levels, str) else levels

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        """Reject an unusable `event`, and one column in two conflicting roles."""
        if self.event == ():
            raise ValueError("event is an empty list. Name the outcomes that count as yes.")
        if self.trials and self.event:
            raise ValueError("with trials the outcome is a count, so remove event.")
        numeric_roles = [
            name for name in (self.outcome, self.trials, self.counts, self.weights) if name
        ]
        if self.group_weight_column and self.group_weight_column != self.weights:
            numeric_roles.append(self.group_weight_column)
        if len(set(numeric_roles)) < len(numeric_roles) or {
            self.group,
            self.clusters,
            self.strata,
        } & set(numeric_roles):
            raise ValueError(
                "outcome, trials, counts and weights must be different columns, "
                "and none of them the group, the clusters or the strata."
            )
        if self.occasions in numeric_roles:
            raise ValueError("occasions must not be the outcome, trials, counts or weights.")
        if self.clusters and self.clusters == self.strata:
            raise ValueError("clusters and strata must be different columns.")
        return self


class DataSpec(ColumnRoles):
    """The study's tables, their description and the roles of their columns."""

    rows: Path
    groups: Path | None = None
    description: str = ""
    credit: str = ""
    simulated: bool = False
    glossary: dict[Text, Text] = {}
    encoding: Text | None = None
    name_groups: bool = False

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        """Require the name of a text encoding that Python knows."""
        try:
            "a".encode(name or "utf-8")
        except LookupError, ValueError:
            raise ValueError(f"{name!r} is not an encoding. Write one such as cp1252.") from None
        return name

    @model_validator(mode="after")
    def _check_join(self) -> Self:
        """Require `group` if there is a group table."""
        if self.groups and not self.group:
            raise ValueError("the group table needs `group`: the column that joins the tables.")
        return self


class CompareSpec(StudySection):
    """How models are compared: the unit, the folds, the bootstrap and the baselines."""

    unit: ComparisonUnit = "row"
    labels: Literal["summed", "given"] = "summed"
    folds: int = Field(default=0, ge=0, le=MAX_FOLDS)
    bootstrap: int = Field(default=0, ge=0, le=MAX_REPLICATES)
    baselines: Annotated[tuple[Baseline, ...], BeforeValidator(wrap_in_list)] = ()

    @property
    def batches(self) -> dict[int, range]:
        """The indices of the bootstrap replicates that each job runs, by 1-based job number."""
        starts = enumerate(range(0, self.bootstrap, _REPLICATES_PER_JOB), start=1)
        return {
            job: range(start, min(start + _REPLICATES_PER_JOB, self.bootstrap))
            for job, start in starts
        }

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        """Reject too few folds or replicates, and baselines that repeat or lack folds."""
        if self.folds == 1:
            raise ValueError("one fold leaves nothing to fit. Use 2 or more folds, or 0 for none.")
        if 0 < self.bootstrap < MIN_REPLICATES:
            raise ValueError(
                f"with fewer than {MIN_REPLICATES} replicates, the bootstrap's p-value cannot "
                "reach 0.05. Use 99 or more, or 0 for no test."
            )
        if self.baselines and not self.folds:
            raise ValueError("baselines are scored on held-out rows alone. Add `folds: 5`.")
        if len(set(self.baselines)) < len(self.baselines):
            raise ValueError("a baseline is listed twice. Remove one.")
        return self


class Study(StudySection):
    """A study file: the data, the models, their comparison, the questions and the text."""

    title: Text
    authors: Texts = ()
    seed: int = Field(default=1, ge=0, lt=2**31)
    data: DataSpec
    models: Annotated[dict[str, ModelSpec], Field(min_length=1)]
    compare: CompareSpec = Field(default=CompareSpec(), validate_default=True)
    questions: dict[str, StudyQuestion] = {}
    profiles: dict[str, Labels] = {}  # by mixture, the external columns to summarise by class
    text: AuthorText = AuthorText()
    reproduction: Literal["bidikmisi", "karras"] | None = None

    @field_validator("models", mode="before")
    @classmethod
    def _expand_counts(cls, models: Any, info: ValidationInfo) -> Any:
        """Expand each list of `components` to several models, and apply the wide-data defaults."""
        if not isinstance(models, dict):
            return models
        expanded = [
            pair for name, keys in models.items() for pair in expand_component_counts(name, keys)
        ]
        if "data" in info.data and info.data["data"].items:
            expanded = [(name, apply_item_defaults(keys)) for name, keys in expanded]
        names = [name for name, _ in expanded]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two models would be called {duplicates[0]!r}. Rename one.")
        return dict(expanded)

    @field_validator("models", "questions")
    @classmethod
    def _check_names(cls, named: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        """Require names that are valid and distinct as file names on any file system."""
        purpose = "a model's directory" if info.field_name == "models" else "a question's table"
        for name in named:
            if not re.fullmatch(r"[^\W_][\w-]{0,59}", name):
                raise ValueError(
                    f"{name!r} cannot name {purpose}. Use up to 60 letters, digits, "
                    "hyphens and underscores, starting with a letter or digit."
                )
        if len({name.casefold() for name in named}) < len(named):
            raise ValueError(
                f"two {info.field_name}' names differ only in letter case. Rename one."
            )
        return named

    @field_validator("questions")
    @classmethod
    def _check_question_models(
        cls, questions: dict[str, StudyQuestion], info: ValidationInfo
    ) -> dict[str, StudyQuestion]:
        """Require each question to name one of the study's models."""
        models = info.data.get("models", {})
        for name, question in questions.items():
            if models and question.model not in models:
                hint = format_suggestion(question.model, models)
                raise ValueError(f"{name!r} asks {question.model!r}, which is not a model. {hint}")
        return questions

    @field_validator("text")
    @classmethod
    def _check_text(cls, text: AuthorText, info: ValidationInfo) -> AuthorText:
        """Require `text` to name only existing models, and to give them distinct names."""
        models = list(info.data.get("models", ()))
        for name in filter(None, [*text.models, text.focus.model]) if models else ():
            if name not in models:
                raise ValueError(f"{name!r} is not a model. {format_suggestion(name, models)}")
        if len({text.models.get(name, name) for name in models}) < len(models):
            raise ValueError("two models have the same name in the paper. Change one.")
        return text

    @field_validator("profiles")
    @classmethod
    def _check_profile_models(
        cls, profiles: dict[str, Any], info: ValidationInfo
    ) -> dict[str, Any]:
        """Require each key of `profiles` to name a mixture."""
        mixtures = [
            name for name, spec in info.data.get("models", {}).items() if spec.components > 1
        ]
        for name in profiles if "models" in info.data else ():
            if name not in mixtures:
                hint = (
                    format_suggestion(name, mixtures)
                    if mixtures
                    else "Add one, or remove profiles."
                )
                raise ValueError(f"{name!r} is no mixture among the models. {hint}")
        return profiles

    @field_validator("compare")
    @classmethod
    def _resolve_unit(cls, compare: CompareSpec, info: ValidationInfo) -> CompareSpec:
        """Default `compare.unit` to the group if a model has membership per group."""
        return resolve_comparison_unit(compare, info.data.get("models", {}).values())

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        """Default data.group, and reject `compare` keys that the data or models do not support."""
        # The model is frozen, so the default group is set by bypassing its __setattr__.
        object.__setattr__(self, "data", self.data.resolve_group(self.models.values()))
        self.data.check_group_weights_used(self.models.values())
        if self.data.weights and self.compare.baselines:
            raise ValueError("the baselines take no sampling weights. Remove compare.baselines.")
        if self.compare.unit == "group" and not self.data.group:
            raise ValueError("comparing whole groups needs data.group. Name the group column.")
        if self.compare.labels == "given" and not any(
            spec.label_column for spec in self.models.values()
        ):
            raise ValueError("`compare.labels: given` needs a model with membership.known.")
        if self.compare.bootstrap and not find_bootstrap_pairs(self.models):
            raise ValueError(NO_BOOTSTRAP_PAIRS_MESSAGE)
        if self.compare.bootstrap and self.data.survey_columns:
            raise ValueError(BOOTSTRAP_SURVEY_MESSAGE)
        if clashes := set(self.compare.baselines).intersection(self.models):
            raise ValueError(
                f"{clashes.pop()!r} names both a model and a baseline. Rename the model."
            )
        return self


def resolve_comparison_unit(compare: CompareSpec, models: Iterable[ModelSpec]) -> CompareSpec:
    """Return `compare` with `unit: group` if any model has membership per group."""
    if not any(spec.per_group for spec in models):
        return compare
    if compare.unit == "row" and "unit" in compare.model_fields_set:
        raise ValueError("a model has membership per group, which needs `unit: group`.")
    return compare.model_copy(update={"unit": "group"})
