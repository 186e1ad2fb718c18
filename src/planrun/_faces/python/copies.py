"""Copies of a run's events, for a program that may do with them as it likes."""

import msgspec
from msgspec.structs import replace

from planrun._plan.nodes import Json
from planrun._plan.results import Result
from planrun._record.events import Entry
from planrun._record.flat import Event, flatten


class Copier:
    """A result is copied once, however many operators pass it on. Texts cannot be changed, and are shared."""

    def __init__(self) -> None:
        self._copies: dict[int, Json] = {}
        """By the identity of the original, which the run's record keeps alive."""

    def event(self, entry: Entry) -> Event:
        event = flatten(entry)
        event._stored, event.unused = None, msgspec.to_builtins(event.unused)
        if event.result:
            event.result = self._result(event.result)
        else:
            event.args, event.items, event.schema = msgspec.to_builtins((event.args, event.items, event.schema))
        return event

    def _result(self, result: Result) -> Result:
        if result.data is None and result._blocks is None and result._structured is None and result.items is None:
            return result
        items = result.items and list(map(self._result, result.items))
        data, blocks, structured = map(self._value, (result.data, result._blocks, result._structured))
        return replace(result, data=data, _blocks=blocks, _structured=structured, items=items)

    def _value(self, value: Json) -> Json:
        if not isinstance(value, dict | list):
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = msgspec.to_builtins(value)
        return self._copies[id(value)]
