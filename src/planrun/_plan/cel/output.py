"""Values on their way out: as plain JSON, and as text."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import msgspec

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.errors import EvaluationError, WrongType
from planrun._plan.cel.ordering import sorted_keys
from planrun._plan.cel.records import as_map
from planrun._plan.cel.values import SECOND, Duration, Optional, Timestamp, TypeName, UInt, Value, from_key
from planrun._plan.nodes import Json
from planrun._plan.results import Result

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
OPTIONAL_HINT = "An optional needs .orValue(...) or .value() at its end."

_SURROGATE = re.compile("[\ud800-\udfff]")


def as_json(budget: Budget, value: Value) -> Json:
    """A copy, with sorted keys. A part that occurs twice is paid for twice, since it will be written out twice."""
    if type(value) is float and not math.isfinite(value):
        raise EvaluationError(f"it gave {value}, which JSON cannot hold", "Is there a division by zero?")
    return _plain(budget, value)


def _plain(budget: Budget, value: Value) -> Json:
    kind = type(value)
    if kind is str:
        if len(value) > 7:
            budget.spend(len(value) >> 2)
        return value if value.isascii() else well_formed(value)
    if kind is int or kind is bool or value is None:
        return value
    if kind is float:
        return value if math.isfinite(value) else None
    if kind is list:
        budget.spend(8)
        return [_plain(budget, item) for batch in budget.batches(value, 2) for item in batch]
    if kind is dict:
        return _plain_map(budget, value)
    if kind is Result:
        return _plain_map(budget, as_map(budget, value))
    if kind is Optional:
        raise EvaluationError("it gave an optional, which JSON cannot hold", OPTIONAL_HINT)
    if kind is TypeName:
        raise EvaluationError("it gave a type, which JSON cannot hold", "Write string(type(x)).")
    budget.spend(20 + (len(value) >> 1 if kind is bytes else 0))
    if kind is Duration:
        seconds = timedelta(microseconds=abs(value.nanos) // 1000 * (-1 if value.nanos < 0 else 1)).total_seconds()
        return f"{seconds:f}".rstrip("0").rstrip(".") + "s"
    return int(value) if kind is UInt else msgspec.to_builtins(as_datetime(value) if kind is Timestamp else value)


def _plain_map(budget: Budget, entries: dict[Value, Value]) -> Json:
    try:
        names = "".join(entries)
    except TypeError:
        names = None
    budget.spend(12 + 3 * len(entries) + (len(names) >> 3 if names else 0))
    if names is None or not names.isascii():
        entries = {well_formed(as_text(budget, from_key(key))): item for key, item in entries.items()}
    if len(entries) <= 64:
        return {key: _plain(budget, entries[key]) for key in sorted(entries)}
    keys = sorted_keys(budget, entries)
    return {key: _plain(budget, entries[key]) for batch in budget.batches(keys, 2) for key in batch}


def well_formed(text: str) -> str:
    """Half an emoji cannot be encoded, so it becomes the replacement character."""
    return _SURROGATE.sub("\ufffd", text)


def utf8(budget: Budget, text: str) -> bytes:
    budget.write(len(text), text.isascii())
    return (text if text.isascii() else well_formed(text)).encode()


def json_text(budget: Budget, value: Value) -> str:
    before = budget.spent
    plain = as_json(budget, value)
    budget.spend(10 + (budget.spent - before) // 2)
    return msgspec.json.encode(plain).decode()


def as_datetime(moment: Timestamp) -> datetime:
    return EPOCH + timedelta(microseconds=moment.nanos // 1000)


def from_datetime(moment: datetime) -> Timestamp:
    return Timestamp((moment - EPOCH) // timedelta(microseconds=1) * 1000)


def as_text(budget: Budget, value: Value) -> str:
    """CEL's string()."""
    kind = type(value)
    if kind is str:
        return value  # type: ignore[no-any-return]
    budget.spend(6 if kind is int else 16)
    if kind is bool:
        return "true" if value else "false"
    if kind is int or kind is UInt:
        return str(value)
    if kind is float:
        return _double_text(value)
    if kind is bytes:
        budget.write(len(value))
        try:
            return value.decode()  # type: ignore[no-any-return]
        except UnicodeDecodeError:
            raise EvaluationError("the bytes are not UTF-8", "Use base64.encode(x).") from None
    if kind is Timestamp:
        return f"{as_datetime(value).isoformat()[:19]}{_fraction(value.nanos)}Z"
    if kind is Duration:
        return f"{'-' * (value.nanos < 0)}{abs(value.nanos) // SECOND}{_fraction(abs(value.nanos))}s"
    if kind is TypeName:
        return str(value.name)
    raise WrongType


def _fraction(nanos: int) -> str:
    return f".{nanos % SECOND:09}".removesuffix("000").removesuffix("000").removesuffix(".000")


def _double_text(number: float) -> str:
    """The fewest digits that give the number back, with an exponent from a million on."""
    if number != number:
        return "-nan" if math.copysign(1, number) < 0 else "nan"
    text = repr(number).removesuffix(".0")
    if 1e6 <= abs(number) < 1e16:
        return f"{number:.{len(text.replace('.', '').strip('-0')) - 1}e}"
    return text


def plain_number(budget: Budget, number: float) -> str:
    """As people write it: with no exponent, unless it is very large or very small."""
    budget.spend(24)
    return f"{Decimal(repr(number)):f}".removesuffix(".0") if 1e-9 <= abs(number) < 1e21 else _double_text(number)


def joined(budget: Budget, parts: Sequence[str], separator: str = "") -> str:
    length = sum(map(len, parts)) + len(separator) * len(parts)
    budget.write(length, separator.isascii() and all(map(str.isascii, parts)))
    return separator.join(parts)
