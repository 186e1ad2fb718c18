"""Tools, each in a line or two: short enough to paste into a prompt."""

import re
from typing import Any

import msgspec

from planrun._plan.nodes import Json
from planrun._plan.wording import shorten
from planrun._tools.provider import Tool

_MOST_CHOICES = 8
_DEEPEST = 2


def tool_as_json(tool: Tool) -> dict[str, Any]:
    flags = {"read_only": tool.read_only, "idempotent": tool.idempotent, "job": tool.job is not None}
    return {"cap": tool.cap, "description": tool.description, **flags, "schema": tool.schema}


def tool_in_brief(tool: Tool) -> str:
    flags = ["job"] * bool(tool.job) + (["read-only"] if tool.read_only else ["idempotent"] * tool.idempotent)
    line = f"{tool.cap}({_fields(tool.schema, tool.schema, 0)})" + "".join(f" [{flag}]" for flag in flags)
    sentence = re.split(r"(?<=[.。])\s|\n\s*\n", tool.description.strip(), maxsplit=1)[0]
    return _one_line(line, 600) + (f"\n    {_one_line(sentence, 160)}" if sentence else "")


def _one_line(text: str, most: int) -> str:
    return shorten(" ".join(text.split()), most)


def _fields(schema: Json, root: Json, depth: int) -> str:
    properties, required = schema.get("properties"), schema.get("required")
    return ", ".join(
        f"{name}{'' if isinstance(required, list) and name in required else '?'}: {_type(part, root, depth + 1)}"
        for name, part in (properties.items() if isinstance(properties, dict) else ())
    )


def _type(schema: Json, root: Json, depth: int) -> str:
    if isinstance(schema, dict) and isinstance(reference := schema.get("$ref"), str):
        definitions = root.get("$defs") or root.get("definitions")
        schema = definitions.get(reference.rpartition("/")[2]) if isinstance(definitions, dict) else None
    if not isinstance(schema, dict) or depth > _DEEPEST + 2:
        return "any"
    if isinstance(choices := schema.get("enum"), list) and len(choices) <= _MOST_CHOICES:
        return "|".join(msgspec.json.encode(choice).decode() for choice in choices)
    if isinstance(options := schema.get("anyOf") or schema.get("oneOf"), list):
        return "|".join(dict.fromkeys(_type(option, root, depth + 1) for option in options))
    kind = schema.get("type", "any")
    if kind == "array":
        return f"[{_type(schema.get('items'), root, depth + 1)}]"
    if kind == "object" and depth <= _DEEPEST and (fields := _fields(schema, root, depth)):
        return f"{{{fields}}}"
    return "|".join(map(str, kind)) if isinstance(kind, list) else str(kind)
