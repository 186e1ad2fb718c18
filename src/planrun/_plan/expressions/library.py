"""The CEL environment: the standard extensions, and planrun's own functions."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product

import msgspec
from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_encoders, ext_lists, ext_math, ext_optional, ext_strings

from planrun._plan.expressions.values import as_json, holds_nul
from planrun._plan.nodes import Json

_TYPE = cel.Type
_SEQUENCES = [_TYPE.LIST, _TYPE.STRING]
# The library does not match a DYN parameter when it evaluates, so each type is an overload of its own.
_JSON_TYPES = [*_SEQUENCES, _TYPE.MAP, _TYPE.INT, _TYPE.UINT, _TYPE.DOUBLE, _TYPE.BOOL, _TYPE.NULL]


def _sum(numbers: list[Json]) -> Json:
    if any(type(number) not in (int, float) for number in numbers):
        raise ValueError("sum takes a list of numbers")
    return sum(numbers)


def _json(value: Json) -> str:
    return msgspec.json.encode(as_json(value)).decode()


def _parse_json(text: str) -> Json:
    if holds_nul(text.encode()):
        raise ValueError("parse_json cannot give text with a NUL character")
    try:
        return msgspec.json.decode(text.removeprefix("\ufeff"))
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"parse_json: {error}") from None


def _uncut(part: Json) -> Json:
    # The library would end the text at that character, and say nothing.
    if isinstance(part, str) and "\0" in part:
        raise ValueError("head and tail cannot give text with a NUL character")
    return part


def _head(items: Json, size: int) -> Json:
    return _uncut(items[: max(size, 0)])


def _tail(items: Json, size: int) -> Json:
    return _uncut(items[-size:] if size > 0 else items[:0])


def _function(name: str, body: Callable[..., Json], returns: cel.Type, *choices: list[cel.Type]) -> cel.FunctionDecl:
    """Declare both spellings, `head(x, 3)` and `x.head(3)`, for each choice of parameter types."""
    forms = enumerate(product(product(*choices), (False, True)))
    overloads = [cel.Overload(f"{name}_{number}", returns, types, member, body) for number, (types, member) in forms]
    return cel.FunctionDecl(name, overloads)


@lru_cache(maxsize=16)
def environment(names: frozenset[str], types: tuple[tuple[str, str], ...] = ()) -> cel.Env:
    return cel.NewEnv(
        variables=dict.fromkeys(names, _TYPE.DYN) | {name: getattr(_TYPE, kind) for name, kind in types},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_encoders.ExtEncoders(),
            ext_lists.ExtLists(),
            ext_math.ExtMath(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[
            _function("sum", _sum, _TYPE.DYN, [_TYPE.LIST]),
            _function("json", _json, _TYPE.STRING, _JSON_TYPES),
            _function("parse_json", _parse_json, _TYPE.DYN, [_TYPE.STRING]),
            _function("head", _head, _TYPE.DYN, _SEQUENCES, [_TYPE.INT]),
            _function("tail", _tail, _TYPE.DYN, _SEQUENCES, [_TYPE.INT]),
        ],
    )
