"""The base class and the field types that all sections of a study file share."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

type ComparisonUnit = Literal["row", "group"]
type Text = Annotated[str, Field(min_length=1)]


def wrap_in_list(value: object) -> object:
    """Wrap a single string in a list, and return any other value unchanged."""
    return [value] if isinstance(value, str) else value


def convert_to_text(value: object) -> object:
    """Convert the scalars in `value` to strings, keeping None, mappings and sequences.

    Python callers may give a level as a number or a boolean, and a list as an array.
    """
    if isinstance(value, Mapping):
        return {key: convert_to_text(item) for key, item in value.items()}
    if value is None or isinstance(value, str):
        return value
    return list(map(convert_to_text, value)) if isinstance(value, Iterable) else str(value)


type Texts = Annotated[tuple[Text, ...], BeforeValidator(wrap_in_list)]


class StudySection(BaseModel):
    """An immutable section that rejects unknown keys and reads numbers as text where needed."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True
    )
