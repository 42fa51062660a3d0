"""The spec's JSON Schema, for editors."""

from typing import Any

from survmix_cli.families import CATALOGUE
from survmix_cli.spec import schema

SCALAR = {"type": ["string", "number", "boolean"]}  # an editor reads `1` and `yes` as it likes
SCENARIO = {"type": "string", "pattern": r"^\$"}  # a study's $name


def json_schema() -> dict[str, Any]:
    document = schema.Spec.model_json_schema()
    for name, section in document["$defs"].items():
        if main_key := getattr(getattr(schema, name, None), "main_key", None):
            document["$defs"][name] = {"anyOf": [section["properties"][main_key], section]}
    # Some versions of pydantic fail on a model inside `json_schema_input_type`, so these are here.
    line, random = document["$defs"]["Line"], document["properties"]["random"]
    document["properties"]["random"] = {"anyOf": [random["items"], random]}
    document["$defs"]["Line"] = {"anyOf": [SCALAR, {"type": "array", "items": SCALAR}, line]}
    document["properties"]["distribution"] = {"enum": list(CATALOGUE)}
    document["anyOf"] = [{"required": document.pop("required")}, {"required": ["study"]}]
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "survmix spec"}
    return head | _loosened(document)


def _loosened(node: Any) -> Any:
    if isinstance(node, list):
        return [_loosened(item) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {k: _loosened(v) for k, v in node.items() if k != "title" and v not in (None, {}, [])}
    if kept.get("type") in ("number", "integer") or "enum" in kept:
        return {"anyOf": [kept, SCENARIO]}
    return kept | SCALAR if kept.get("type") == "string" else kept
