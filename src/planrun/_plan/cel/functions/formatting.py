"""`'%s of %d'.format([a, b])`."""

import math
import re

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.errors import EvaluationError
from planrun._plan.cel.functions.table import function
from planrun._plan.cel.output import OPTIONAL_HINT, as_text, joined, utf8
from planrun._plan.cel.records import as_map
from planrun._plan.cel.values import NUMBERS, Optional, Timestamp, UInt, Value, from_key, kind_of
from planrun._plan.results import Result

_CLAUSE = r"(?s)%(?P<flag>[-0]?)(?P<width>[0-9]{0,9})(?:\.(?P<precision>[0-9]{1,9}))?(?P<verb>.?)"
_HINT = "Write '%s, %d, %.2f, 100%%'.format([a, b, c]). There are also %e, %x, %o and %b."
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_MOST_DIGITS = 1000


@function("format", "string, list -> string")
def _format(budget: Budget, text: str, values: list[Value]) -> str:
    budget.scan(text)
    parts = []
    at = used = 0
    for clause in re.finditer(_CLAUSE, text):
        width, precision = int(clause["width"] or 0), int(clause["precision"] or 6)
        budget.spend(30 + (width + min(precision, _MOST_DIGITS)) // 2)
        parts.append(text[at : clause.start()])
        at = clause.end()
        if clause[0] == "%%":
            parts.append("%")
            continue
        if not clause["verb"] or clause["verb"] not in "sdfexXob" or precision > _MOST_DIGITS:
            raise EvaluationError(f"it cannot read the clause {clause[0]!r}", _HINT)
        if used == len(values):
            raise EvaluationError("it has more clauses than values", _HINT)
        part = _clause(budget, clause["verb"], precision, values[used])
        used += 1
        parts.append({"": part.rjust, "-": part.ljust, "0": part.zfill}[clause["flag"]](width))
    return joined(budget, [*parts, text[at:]])


def _clause(budget: Budget, verb: str, precision: int, value: Value) -> str:
    kind = type(value)
    if verb == "s":
        return _shown(budget, value)
    if verb in "dfe":
        if kind is float and not math.isfinite(value):
            return _NOT_FINITE[str(value)]
        if kind is str and verb != "d" and value in _NOT_FINITE.values():
            return str(value)
        if verb == "d" and kind in NUMBERS:
            return f"{value:f}" if kind is float else str(value)
        if kind in NUMBERS:
            return f"{value:.{precision}{verb}}"
    elif kind in (int, UInt) or (kind is bool and verb == "b"):
        return format(int(value), verb)
    elif verb in "xX" and kind in (str, bytes):
        data: bytes = utf8(budget, value) if kind is str else value
        budget.write(2 * len(data), True)
        return data.hex() if verb == "x" else data.hex().upper()
    raise EvaluationError(f"%{verb} does not take {kind_of(value)}", "%s takes any value. double(x) reads a number.")


def _shown(budget: Budget, value: Value) -> str:
    kind = type(value)
    budget.spend(8)
    if value is None:
        return "null"
    if kind is float:
        return _NOT_FINITE.get(str(value)) or f"{value:g}"
    if kind is list:
        return f"[{joined(budget, [_shown(budget, item) for item in value], ', ')}]"
    if kind is dict or kind is Result:
        entries = value if kind is dict else as_map(budget, value)
        pairs = sorted([(_shown(budget, from_key(key)), _shown(budget, item)) for key, item in entries.items()])
        return "{" + joined(budget, [joined(budget, pair, ": ") for pair in pairs], ", ") + "}"
    if kind is Optional:
        raise EvaluationError("%s does not take an optional", OPTIONAL_HINT)
    text = as_text(budget, value)
    return text[:-1].rstrip("0") + "Z" if kind is Timestamp and "." in text else text
