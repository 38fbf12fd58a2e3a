"""Read a study file into a validated `Study`, with line numbers in its error messages."""

import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, get_args, get_origin

import yaml
from charset_normalizer.utils import identify_sig_or_bom
from pydantic import BaseModel, ValidationError

from hibermimo.errors import InputError, format_suggestion
from hibermimo.study.schema import Study

type ErrorLocation = tuple[str | int, ...]


def read_text(path: Path) -> str:
    """Read a user's text file as UTF-8, or in the encoding that its byte-order mark gives."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    try:
        return raw.decode(identify_sig_or_bom(raw)[0] or "utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8."
        ) from None


class _DuplicateKeyError(yaml.MarkedYAMLError):
    """A key that appears twice in one mapping."""


class _StudyLoader(yaml.SafeLoader):
    """A safe YAML loader that keeps `yes` and `007` as strings, and rejects duplicate keys."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Construct a mapping, or raise `_DuplicateKeyError` for a repeated key."""
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue  # the base class rejects it
            if key.value.strip() in seen:
                raise _DuplicateKeyError(problem=key.value, problem_mark=key.start_mark)
            seen.add(key.value.strip())
        return super().construct_mapping(node, deep)


def load_study(path: Path) -> Study:
    """Read and validate a study file, and make every path in it absolute."""
    text = read_text(path)
    try:
        content = yaml.load(text, _StudyLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        message = (
            f"the key {error.problem!r} appears twice. Remove or rename one."
            if isinstance(error, _DuplicateKeyError)
            else (
                f"{error.problem}. Correct the YAML: indent with spaces, and put quotation marks "
                "around text that starts with a backtick or contains ': '."
            )
        )
        raise InputError(f"{path}, line {line}: {message}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {error}. Save the file as plain text.") from None
    except RecursionError, ValueError:
        raise InputError(f"{path}: this YAML cannot be read. Use plain keys and values.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: this is not a study file. It needs `data:` and `models:`.")
    with translate_validation_errors(Study, path, text):
        study = Study.model_validate({"title": path.stem} | content)
    try:
        sections: dict[str, object] = {
            name: _resolve_paths(getattr(study, name), path.parent) for name in ("data", "text")
        }
        sections["questions"] = {
            name: _resolve_paths(question, path.parent)
            for name, question in study.questions.items()
        }
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"{path}: a file's path cannot be used ({error}). Check the paths in the study."
        ) from None
    return study.model_copy(update=sections)


def _resolve_paths(section: BaseModel, directory: Path) -> BaseModel:
    """Return a copy of `section` with every path, at any depth, resolved against `directory`."""

    def resolve_value(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(resolve_value, value))
        if isinstance(value, BaseModel):
            return _resolve_paths(value, directory)
        return (directory / value.expanduser()).resolve() if isinstance(value, Path) else value

    return section.model_copy(
        update={
            key: resolve_value(field_value)
            for key, field_value in section
            if resolve_value(field_value) != field_value
        }
    )


@contextmanager
def translate_validation_errors(
    schema: type[BaseModel], path: Path | None = None, text: str = ""
) -> Iterator[None]:
    """Convert a `ValidationError` of `schema` to an `InputError` about its first cause.

    If the YAML file's `path` and `text` are given, the message includes the line number.
    """
    try:
        yield
    except ValidationError as validation_error:
        # A misspelt key is also reported as a missing key, so report the unknown key first.
        error = min(validation_error.errors(), key=lambda error: error["type"] != "extra_forbidden")
        location = error["loc"]
        if error["type"] == "extra_forbidden":
            valid_keys = _list_valid_keys(schema, location[:-1])
            message = f"unknown key. {format_suggestion(str(location[-1]), valid_keys)}"
        elif error["type"] == "missing":
            message = "the key is required. Add it."
        elif error["type"] in ("model_type", "dict_type"):
            message = "the value must be a mapping. Write each entry as `key: value`, indented."
        elif error["type"] == "value_error":
            message = str(error["ctx"]["error"])
        else:
            expected = re.sub(r" or instance of \w+", "", error["msg"]).replace("tuple", "list")
            value = error["input"]
            suffix = f", not {value!r}" if isinstance(value, str | int | float | None) else ""
            message = f"{expected.replace('Input should', 'this must')}{suffix}."
        line = _find_line_number(text, location, message)
        file_prefix = [f"{path}, line {line}" if line else str(path)] if path else []
        key = [".".join(map(str, location))] if location else []
        raise InputError(": ".join([*file_prefix, *key, message])) from None


def _list_valid_keys(schema: type[BaseModel], location: ErrorLocation) -> list[str]:
    """Return the valid keys of the section of `schema` at `location`."""
    steps = iter(location)
    for key in steps:
        annotation = schema.model_fields[str(key)].annotation
        schema = next(
            option
            for option in (annotation, *get_args(annotation))
            if isinstance(option, type) and issubclass(option, BaseModel)
        )
        if get_origin(annotation) is dict:
            next(steps)  # skip the entry's name, which may equal a key
    return list(schema.model_fields)


def _find_line_number(text: str, location: ErrorLocation, message: str) -> int | None:
    """Return the line of the deepest key of `location`, or of its child that `message` names."""
    node, line = yaml.compose(text, _StudyLoader), None
    for name in (*location, None):
        entries = node.value if isinstance(node, yaml.MappingNode) else []
        # `components: [1, 2]` under `m` generates a model `m-2` that is not in the file.
        matches = [entry for entry in entries if entry[0].value == name] or [
            (key, value)
            for key, value in entries
            if key.value == str(name).rpartition("-")[0]
            or (name is None and message.startswith(repr(key.value)))
        ]
        if not matches:
            break
        node, line = matches[0][1], matches[0][0].start_mark.line + 1
    return line
