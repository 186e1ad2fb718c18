"""Which parts of which names an expression reads.

The CEL library copies the whole of every variable that it is given, and offers no syntax tree. So the dotted paths are
read from the text, and only those parts are handed over: `log.ok` costs the same however large `log.text` is. Where
the text does not say, the whole is handed over.
"""

import re
from typing import TypeAlias

from planrun._plan.nodes import Json
from planrun._plan.results import RECORD_FIELDS, Result

Parts: TypeAlias = "dict[str, Parts] | None"
"""The fields that are read of a value, or None for all of it."""

_WORD = r"[A-Za-z_]\w*+"
_TOKEN = re.compile(
    rf"""
      (?:[bB]?[rR]|[rR][bB])(?P<raw>\"\"\"|'''|"|').*?(?P=raw)
    | [bB]?(?P<quote>\"\"\"|'''|"|')(?:\\.|[^\\])*?(?P=quote)
    | //[^\n]*+ | \d\w*+
    | (?:\b(?:all|exists|exists_one|map|filter|bind|sortBy|optMap|optFlatMap)\s*\(\s*)(?=(?P<local>{_WORD})\s*,)
    | \.\??\s*(?!{_WORD}\s*\(){_WORD}
    | (?P<path>{_WORD}(?!\s*\()(?:\s*\.\s*{_WORD}(?!\s*\())*+)
    | {_WORD}
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def read_references(source: str) -> tuple[list[tuple[str, ...]], set[str]]:
    """The dotted paths in an expression, and the names that its macros declare."""
    tokens = list(_TOKEN.finditer(source))
    paths = [tuple(part.strip() for part in token["path"].split(".")) for token in tokens if token["path"]]
    return list(dict.fromkeys(paths)), {token["local"] for token in tokens if token["local"]}


def parts_of(paths: list[tuple[str, ...]]) -> dict[str, Parts]:
    tails: dict[str, list[tuple[str, ...]]] = {}
    for path in paths:
        tails.setdefault(path[0], []).append(path[1:])
    return {name: parts_of(rest) if all(rest) else None for name, rest in tails.items()}


def select(value: Json, parts: Parts) -> Json:
    if isinstance(value, Result):
        if parts is None:
            return value.to_dict()
        return {name: select(value[name], inner) for name, inner in parts.items() if name in RECORD_FIELDS}
    if parts is not None and isinstance(value, dict):
        return {name: select(value[name], inner) for name, inner in parts.items() if name in value}
    return value
