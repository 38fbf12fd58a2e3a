"""The keys of a question, which asks for an average effect or an average probability."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from hibermimo.study.section import StudySection, Text, Texts, convert_to_text, wrap_in_list

COMPONENT = "component"  # in place of a column name, refers to a mixture's components

type PredictorValues = Annotated[
    tuple[Text, ...], BeforeValidator(wrap_in_list), Field(min_length=1)
]


class Question(StudySection):
    """An average effect if `predictor` is given, and otherwise an average probability."""

    predictor: Text | None = None
    values: tuple[Text, ...] | None = None
    step: float | None = Field(None, allow_inf_nan=False)
    by: Texts = ()
    at: dict[Text, PredictorValues] = {}
    weights: Text | None = None

    @field_validator("values", "at", mode="before")
    @classmethod
    def _convert_levels_to_text(cls, given: object) -> object:
        return convert_to_text(given)

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        """Reject conflicting `predictor`, `values`, `step` and `at`, and repeated entries."""
        if not self.predictor and (self.values is not None or self.step is not None):
            raise ValueError("values and step describe an effect. Name its predictor.")
        if self.values is not None and self.step is not None:
            raise ValueError("give values or step, and not both.")
        if self.values is not None and not len(self.values) == len(set(self.values)) == 2:
            raise ValueError("values must be two that differ: the reference, and then the level.")
        if self.step == 0:
            raise ValueError("step must be a finite number other than zero.")
        if self.predictor in self.at and self.step is None:
            raise ValueError(
                f"the effect sets {self.predictor!r} itself. Remove it from at, or add a step."
            )
        for key, entries in {"by": self.by, **{f"at.{k}": v for k, v in self.at.items()}}.items():
            if len(set(entries)) < len(entries):
                raise ValueError(f"{key} has an entry twice. Remove one.")
        return self


class StudyQuestion(Question):
    """A question for one of the study's models, about the fitted rows or the table `data`."""

    model: Text
    data: Path | None = None
