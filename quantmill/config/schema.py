"""The JSON Schema of a job file: that of `Job`, widened to the short forms that people write."""

from typing import Any

from quantmill.config.job import Job

_TEXT = {"type": "string"}
_SHORT_FORMS: dict[str, list[dict[str, Any]]] = {
    "BuiltinMetric": [_TEXT],
    "DataConfig": [_TEXT, {"type": "object", "required": ["call"]}],
    "Exclusion": [_TEXT, {"type": "array", "items": _TEXT}],
    "Hook": [_TEXT],
    "Limits": [{"type": "integer", "minimum": 1}],
    "MlflowConfig": [_TEXT, {"type": "boolean"}],
    "OutputConfig": [_TEXT],
    "Recipe": [_TEXT],
}


def job_schema() -> dict[str, Any]:
    schema = Job.model_json_schema()
    definitions = schema["$defs"]
    names = {"type": "array", "items": _TEXT}
    schema["properties"]["extends"] = {**names, "description": "Files whose settings this adds to"}
    definitions["TextConfig"]["properties"]["column"] = names | {"maxItems": 2}
    recipe = definitions["Recipe"]["properties"]
    recipe["base"] = {"anyOf": [recipe["base"], {**_TEXT, "pattern": r"\.(ya?ml|json)$"}]}
    recipe["grid"] = {
        "type": "object",
        "description": "A list of values for each setting; every combination is a recipe",
        "propertyNames": {"enum": list(recipe)},
    }
    for partial in (schema, definitions["Recipe"], definitions["TextConfig"]):
        del partial["required"]  # a preset or an extended file may supply these
    for name, forms in _SHORT_FORMS.items():
        definitions[name] = {"anyOf": [definitions[name], *forms]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_widened(schema)}


def _widened(schema: Any) -> Any:
    """Let a lone value stand for a list of one, and let short forms overlap."""
    if isinstance(schema, list):
        return [_widened(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {"anyOf" if key == "oneOf" else key: _widened(part) for key, part in schema.items()}
    if schema.get("type") != "array" or "items" not in schema:
        return schema
    notes = {key: schema.pop(key) for key in ("title", "description", "default") if key in schema}
    return {**notes, "anyOf": [schema, schema["items"]]}
