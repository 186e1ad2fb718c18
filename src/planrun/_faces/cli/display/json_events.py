"""Writes events as JSON. A large one goes out piece by piece, since it says its text up to four times over."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from planrun._faces.cli.display.text import as_json, say
from planrun._plan.nodes import Json
from planrun._plan.results import NOT_REACHED, Result
from planrun._record.flat import Event

_PIECE = 64 * 1024
_ITEMS_A_PIECE = 64
_LEVELS_APART = 4


def say_events(events: Iterable[Event]) -> None:
    pieces, size = [], 0
    for event in events:
        for piece in _line(event):
            pieces.append(piece)
            size += len(piece)
            if size > _PIECE:
                say("".join(pieces), end="")
                pieces, size = [], 0
    if pieces:
        say("".join(pieces), end="")


def _line(event: Event) -> Iterator[str]:
    result = event.result
    if event.args or event.items or (result and not _is_slight(result)):
        fields = replace(event, result=result and NOT_REACHED).to_dict()
        yield from _pieces((fields | {"result": result}) if result else fields, 0)
        yield "\n"
    else:
        yield as_json(event.to_dict()) + "\n"


def _is_slight(result: Result) -> bool:
    return not result.items and _weight([result.text, result.data, result._blocks, result._structured]) < _PIECE


def _weight(values: list[Any]) -> int:
    """Roughly the length of their JSON. It stops counting once that is more than a piece."""
    weight, waiting = 0, values.copy()
    while waiting and weight < _PIECE:
        value = waiting.pop()
        weight += 8
        if isinstance(value, str):
            weight += len(value)
        elif isinstance(value, Result) or (isinstance(value, dict | list) and 8 * len(value) > _PIECE):
            return _PIECE
        elif isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
    return weight


def _pieces(value: Json, level: int) -> Iterator[str]:
    if isinstance(value, Result):
        yield from [as_json(value.to_dict())] if _is_slight(value) else _object(_fields_of(value), 0)
    elif isinstance(value, Iterator):
        yield from _array(value, level)
    elif isinstance(value, str):
        yield '"'
        yield from (as_json(value[start : start + _PIECE])[1:-1] for start in range(0, len(value), _PIECE))
        yield '"'
    elif level > _LEVELS_APART or _weight([value]) < _PIECE:
        yield as_json(value)
    else:
        yield from _object(value, level) if isinstance(value, dict) else _array(iter(value), level)


def _fields_of(result: Result) -> dict[str, Any]:
    fields = replace(result, text="", items=None if result.items is None else []).to_dict()
    fields |= {
        "text": result.text,
        "lines": result._each_line(),
        "content": result.content,
        "structured": result.structured,
    }
    return fields if result.items is None else fields | {"items": iter(result.items)}


def _object(fields: dict[str, Any], level: int) -> Iterator[str]:
    for number, (name, value) in enumerate(fields.items()):
        yield f"{',' if number else '{'}{as_json(str(name))}:"
        yield from _pieces(value, level + 1)
    yield "}"


def _array(items: Iterator[Any], level: int) -> Iterator[str]:
    yield "["
    comma = ""
    while some := list(islice(items, _ITEMS_A_PIECE)):
        if _weight(some) < _PIECE:
            yield comma + as_json(some)[1:-1]
        else:
            for number, item in enumerate(some):
                yield "," if number else comma
                yield from _pieces(item, level + 1)
        comma = ","
    yield "]"
