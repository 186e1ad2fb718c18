"""Which parts of which names an expression reads.

The CEL library copies the whole of every variable that it is given, and offers no syntax tree. So the dotted paths are
read from the text, and only those parts are handed over: `log.ok` costs the same however large `log.text` is. Where
the text does not say, the whole is handed over.
"""

import re
from itertools import pairwise
from typing import TypeAlias

from planrun._plan.nodes import Json
from planrun._plan.results import RECORD_FIELDS, Result

Parts: TypeAlias = "dict[str, Parts] | None"
"""The fields that are read of a value, or None for all of it."""

_WORD = r"[A-Za-z_]\w*+"
# The group under *+ is atomic: before Python 3.11.5, a plain one keeps a part of the turn that failed.
_TOKEN = re.compile(
    rf"""
      (?:[bB]?[rR]|[rR][bB])(?P<raw>\"\"\"|'''|"|').*?(?P=raw)
    | [bB]?(?P<quote>\"\"\"|'''|"|')(?:\\.|[^\\])*?(?P=quote)
    | //[^\n]*+ | \d\w*+ | `[^`]*+` | (?P<has>has\s*+\()
    | (?:\b(?:all|exists|exists_one|map|filter|bind|sortBy|optMap|optFlatMap)\s*\(\s*)(?=(?P<local>{_WORD})\s*,)
    | \.\??\s*(?!{_WORD}\s*\(){_WORD}
    | (?P<path>{_WORD}(?!\s*\()(?>\s*\.\s*{_WORD}(?!\s*\())*+)
    | {_WORD}
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def read_references(source: str) -> tuple[list[tuple[str, ...]], set[str], set[tuple[str, ...]]]:
    """The dotted paths in an expression, the names that its macros declare, and the paths that has() asks about."""
    tokens = list(_TOKEN.finditer(source))
    paths = dict.fromkeys(_split(token["path"]) for token in tokens if token["path"])
    local_names = {token["local"] for token in tokens if token["local"]}
    tested = {_split(token["path"]) for before, token in pairwise(tokens) if before["has"] and token["path"]}
    return list(paths), local_names, tested


def _split(path: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in path.split("."))


def rename(source: str, aliases: dict[str, str]) -> str:
    """Put an alias for each of these names, where it starts a path."""

    def renamed(token: re.Match[str]) -> str:
        name = _split(token["path"] or "")[0]
        return aliases.get(name, name) + token[0].removeprefix(name)

    return _TOKEN.sub(renamed, source) if aliases else source


def parts_of(paths: list[tuple[str, ...]]) -> dict[str, Parts]:
    tails: dict[str, list[tuple[str, ...]]] = {}
    for path in paths:
        tails.setdefault(path[0], []).append(path[1:])
    return {name: parts_of(rest) if all(rest) else None for name, rest in tails.items()}


def readable(result: Result) -> tuple[str, ...]:
    """A node that was never reached has no output. Read as empty, it could be written over a file."""
    return ("ok", "state", "effect", "failure") if result.state == "pending" else RECORD_FIELDS


def select(value: Json, parts: Parts) -> Json:
    if isinstance(value, Result):
        if parts is None:
            return value.to_dict()
        return {name: select(value[name], inner) for name, inner in parts.items() if name in readable(value)}
    if parts is not None and isinstance(value, dict):
        return {name: select(value[name], inner) for name, inner in parts.items() if name in value}
    return value
