"""From one type to another, optionals and encodings."""

import binascii
import math
import re
from urllib.parse import quote_from_bytes

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.errors import EvaluationError
from planrun._plan.cel.functions.table import define, function
from planrun._plan.cel.output import as_text, utf8
from planrun._plan.cel.values import (
    INT_MAX,
    INT_MIN,
    NONE,
    SECOND,
    TYPE_NAMES,
    Duration,
    Optional,
    Timestamp,
    TypeName,
    Value,
    checked_int,
    checked_uint,
    kind_of,
)

_BOOLEANS = dict.fromkeys(["1", "t", "true", "True", "TRUE"], True) | dict.fromkeys(
    ["0", "f", "false", "False", "FALSE"], False
)


def _integer(budget: Budget, value: Value) -> int:
    if type(value) is str:
        budget.spend(8 + (len(value) >> 3))
        if not (digits := re.fullmatch(r"([+-]?)0{0,99}([0-9]{1,30})", value.strip())):
            raise EvaluationError("the text is not an integer", "For a number with a fraction, use double(x).")
        return int(digits[1] + digits[2])
    if type(value) is float and (not math.isfinite(value) or value <= INT_MIN):
        raise EvaluationError(f"{value} is out of range for an integer")
    return int(value)


define("int", "number|string|bool -> int", lambda budget, value: checked_int(_integer(budget, value)))
define("int", "timestamp -> int", lambda _, moment: moment.nanos // SECOND)
define("uint", "double -> uint", lambda budget, value: checked_uint(-1 if value < 0 else _integer(budget, value)))
define("uint", "int|uint|string|bool -> uint", lambda budget, value: checked_uint(_integer(budget, value)))
define("double", "number|bool -> double", lambda _, number: float(number))
define("string", "string|number|bool|bytes|timestamp|duration|type -> string", as_text)
define("bytes", "string -> bytes", utf8)
define("bytes", "bytes -> bytes", lambda _, value: value)
define("bool", "bool -> bool", lambda _, value: value)
define("dyn", "any -> any", lambda _, value: value)


@function("double", "string -> double")
def _double(budget: Budget, text: str) -> float:
    budget.spend(4 + (len(text) >> 3))
    try:
        if "_" not in text:
            return float.fromhex(text) if "x" in text.lower() else float(text)
    except (ValueError, OverflowError):
        pass
    raise EvaluationError("the text is not a number", "First take out units and separators, with replace.")


@function("bool", "string -> bool")
def _boolean(budget: Budget, text: str) -> bool:
    if text not in _BOOLEANS:
        raise EvaluationError("the text is neither true nor false", "Compare it: x == 'yes'.")
    return _BOOLEANS[text]


@function("type", "any -> type")
def _type(budget: Budget, value: Value) -> TypeName:
    budget.spend(4)
    return TypeName("uint" if type(value) is int and value > INT_MAX else TYPE_NAMES.get(kind_of(value), "dyn"))


define("optional.of", "any -> optional", lambda _, value: Optional(value))
define("optional.none", "-> optional", lambda _: NONE)
define("hasValue", "optional -> bool", lambda _, optional: optional is not NONE)


@function("optional.ofNonZeroValue", "any -> optional")
def _unless_zero(budget: Budget, value: Value) -> Optional:
    return Optional(value) if (value.nanos if type(value) in (Timestamp, Duration) else value) else NONE


@function("value", "optional -> item")
def _value(budget: Budget, optional: Optional) -> Value:
    if optional is NONE:
        raise EvaluationError("the optional has no value", "Use .orValue(default).")
    return optional.value


@function("base64.encode", "bytes|string -> string")
def _encode(budget: Budget, value: bytes | str) -> str:
    data = utf8(budget, value) if isinstance(value, str) else value
    budget.write(2 * len(data), True)
    return binascii.b2a_base64(data, newline=False).decode()


@function("base64.decode", "string -> bytes")
def _decode(budget: Budget, text: str) -> bytes:
    budget.write(len(text))
    digits = utf8(budget, text).translate(None, b" \t\n\r\f\v").rstrip(b"=.")
    try:
        return binascii.a2b_base64(digits + b"=" * (-len(digits) % 4), strict_mode=True)
    except binascii.Error:
        raise EvaluationError("the text is not base64") from None


@function("url_encode", "string|number|bool -> string")
def _url_encode(budget: Budget, value: Value) -> str:
    budget.spend(20)
    data = utf8(budget, as_text(budget, value))
    return "".join([quote_from_bytes(bytes(part), safe="") for part in budget.batches(data, 1)])
