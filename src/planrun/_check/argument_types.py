"""Whether a tool can take a computed argument, of which only the type is known."""

from collections.abc import Iterator

from planrun._plan.cel.types import Type
from planrun._plan.errors import Mistake
from planrun._plan.expressions.templates import Path
from planrun._plan.nodes import Json
from planrun._tools.provider import Tool

_SAMPLES: dict[str, Json] = {"bool": True, "int": 1, "uint": 1, "double": 1.0, "string": "", "list": [], "map": {}}


def wrong_argument(tool: Tool, arguments: Type, path: Path, known: Type) -> Mistake | None:
    """`arguments` is the type that the tool's schema describes."""
    kinds = known.kinds - {"null"}
    if not (path and kinds and kinds <= _SAMPLES.keys()):
        return None
    wanted = arguments
    for key in path:
        wanted = wanted.item_type() if isinstance(key, int) else wanted.field_type(key)
    takes = wanted.kinds | ({"uint"} if "int" in wanted.kinds else set())
    # Text that holds JSON is parsed for a tool that wants a list or an object.
    if not takes or kinds & takes or ("string" in kinds and takes & {"list", "map"}):
        return None
    # The tool's own validator has the last word, since a schema may be too broken to be enforced.
    if not all(_is_refused(tool, path, _SAMPLES[kind]) for kind in kinds):
        return None
    if known.is_result:
        hint = "Read its text, its data or its structured."
    elif "string" in takes:
        hint = "Use json(x), or list.join(', ')." if kinds & {"list", "map"} else "Use string(x), or a $template."
    else:
        hint = "Use int(x), double(x) or bool(x)." if kinds == {"string"} and not takes & {"list", "map"} else ""
    return Mistake(f"{tool.cap} wants {wanted} here, and the expression gives {known}.", f"{hint} {known.note}".strip())


def wrong_parts(tool: Tool, arguments: Type, path: Path, known: Type) -> Iterator[tuple[Path, Mistake]]:
    """Inside a list or a map. These are never sure: the list may be empty, and the key absent."""
    parts: dict[str | int, Type] = {}
    if known.kinds - {"null"} == {"list"}:
        parts[0] = known.item_type()
    elif known.kinds - {"null"} == {"map"} and not known.is_result:
        parts.update((key, known.field_type(key)) for key in known.fields or ())
    for key, part in parts.items():
        if wrong := wrong_argument(tool, arguments, (*path, key), part):
            yield (*path, key), wrong
        else:
            yield from wrong_parts(tool, arguments, (*path, key), part)


def _is_refused(tool: Tool, path: Path, value: Json) -> bool:
    for key in reversed(path):
        value = [value] * (key + 1) if isinstance(key, int) else {key: value}
    return any(fault.path == path for fault in tool._signature.read(value)[1])
