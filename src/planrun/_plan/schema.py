"""The plan format as a JSON Schema, made from the same tables that read a plan."""

from typing import Any

from planrun._plan.keys import COMMON, OPERATOR, OPS, Key
from planrun._plan.nodes import CEL


def plan_schema() -> dict[str, Any]:
    shared = COMMON | OPERATOR

    def describe(key: Key) -> dict[str, Any]:
        return {**key.schema, "description": key.about}

    ops = {
        name: {
            "type": "object",
            "description": op.about,
            "properties": {
                "op": {"const": name},
                **{
                    word: {"$ref": f"#/$defs/{word}"} if word in shared else describe(key)
                    for word, key in op.keys.items()
                },
            },
            "required": ["op", *op.required],
            **({"dependentRequired": {"until": ["timeout"], "every": ["until"]}} if "until" in op.keys else {}),
            "additionalProperties": False,
        }
        for name, op in OPS.items()
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A planrun plan",
        "$ref": "#/$defs/node",
        "$defs": {
            "node": {"anyOf": [{"$ref": f"#/$defs/{name}"} for name in OPS]},
            **ops,
            **{word: describe(key) for word, key in shared.items()},
            "cel": {
                "type": "object",
                "properties": {CEL: {"type": "string"}},
                "required": [CEL],
                "additionalProperties": False,
            },
        },
    }
