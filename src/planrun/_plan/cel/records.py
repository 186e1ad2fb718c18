"""A result, as an expression sees it: a map whose fields are made only when they are read."""

import msgspec

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.errors import Absent, NotReached
from planrun._plan.cel.values import Value
from planrun._plan.results import RECORD_FIELDS, Result

_ALWAYS_READABLE = ("ok", "state", "effect", "failure")


def is_readable(result: Result, name: Value) -> bool:
    """A node that was never reached has no output. Read as empty, it could be written over a file."""
    return name in (_ALWAYS_READABLE if result.state == "pending" else RECORD_FIELDS)


def read_field(budget: Budget, result: Result, name: Value) -> Value:
    if is_readable(result, name):
        return _field(budget, result, name)
    raise NotReached if name in RECORD_FIELDS else Absent


def field_names(result: Result) -> list[str]:
    return [name for name in RECORD_FIELDS if name != "items" or result.items is not None]


def as_map(budget: Budget, result: Result) -> dict[str, Value]:
    budget.spend(80)
    return {name: _field(budget, result, name) for name in field_names(result)}


def _field(budget: Budget, result: Result, name: str) -> Value:
    if name == "items":
        return result.items or []
    if name == "lines":
        return _lines(budget, result)
    if name in ("failure", "content"):
        budget.spend(30)
    return result[name]


def _lines(budget: Budget, result: Result) -> list[str]:
    """Split once, however often a loop reads them, and in parts, so that a long text can be interrupted."""
    text = result.text
    if (known := budget.memo.get(("lines", id(text)))) is None:
        budget.write(len(text), text.isascii())
        lines: list[str] = []
        start = 0
        while start < len(text):
            end = text.find("\n", start + 65_536) + 1 or len(text)
            budget.spend(20 + 8 * (text.count("\n", start, end) + text.count("\r", start, end)))
            lines += msgspec.structs.replace(result, text=text[start:end]).lines
            start = end
        known = budget.memo["lines", id(text)] = text, lines
    return known[1]
