"""Generate the study file's JSON Schema, which editors use for completion and validation."""

import json
from typing import Any, override

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from hibermimo.study.priors import Prior
from hibermimo.study.schema import DataSpec, Study
from hibermimo.study.section import wrap_in_list
from hibermimo.study.text import Label


class _InputSchemaGenerator(GenerateJsonSchema):
    """Describe the YAML that users write, before validators convert it to the fields' types."""

    @override
    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        """Accept numbers and booleans for a string, since the study loader reads them as text."""
        # An editor parses `true` and `1` as a boolean and a number. The loader keeps them as text.
        result = super().str_schema(schema)
        return result | {"type": ["string", "number", "boolean"]}

    @override
    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        """Allow a single item wherever `wrap_in_list` accepts one in place of a list."""
        result = super().function_before_schema(schema)
        if schema["function"]["function"] is wrap_in_list:
            return {"anyOf": [result["items"], result]}
        return result

    @override
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        """Describe a prior as text, and a label as text or a mapping."""
        if schema["cls"] is Prior:
            return {
                "type": "string",
                "pattern": r"^\s*\w+\s*\(.*\)\s*$",
                "description": "A distribution with its arguments, such as normal(0, 2.5).",
            }
        if schema["cls"] is Label:
            return {"anyOf": [{"type": "string"}, super().model_schema(schema)]}
        return super().model_schema(schema)

    @override
    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Omit a default that is a mapping."""
        # An editor would insert a whole section's default, including keys that may not apply.
        result = super().default_schema(schema)
        if isinstance(result.get("default"), dict):
            del result["default"]
        return result

    @override
    def field_title_should_be_set(self, schema: object) -> bool:
        """Omit pydantic's generated field titles."""
        return False


def build_json_schema() -> dict[str, Any]:
    """Return the content of config/study.schema.json."""
    schema = Study.model_json_schema(schema_generator=_InputSchemaGenerator)
    schema["required"].remove("title")  # the loader defaults it to the file's stem
    model_properties = schema["$defs"]["ModelSpec"]["properties"]
    model_properties["predictors"]["minItems"] = 1
    count_schema = model_properties["components"]
    default = count_schema.pop("default")
    count_list_schema = {"type": "array", "items": count_schema, "minItems": 1, "uniqueItems": True}
    model_properties["components"] = {
        "anyOf": [count_schema, count_list_schema],
        "default": default,
    }
    schema["$defs"]["ModelSpec"]["required"].remove("predictors")  # optional for wide data
    data_properties = schema["$defs"][DataSpec.__name__]["properties"]
    column_list_schema = {
        "type": "array",
        "items": data_properties["outcome"],
        "minItems": 2,
        "uniqueItems": True,
    }
    data_properties["outcome"] = {"anyOf": [data_properties["outcome"], column_list_schema]}
    return {"$schema": _InputSchemaGenerator.schema_dialect, **schema}


if __name__ == "__main__":
    print(json.dumps(build_json_schema(), indent=2, ensure_ascii=False))
