"""cel-expr-python, set up as the first release had it."""

from datetime import timedelta
from functools import cache
from itertools import product

import msgspec
from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_encoders, ext_lists, ext_math, ext_optional, ext_strings

from planrun._plan.results import Result

_TYPE = cel.Type
_SEQUENCES = [_TYPE.LIST, _TYPE.STRING]
NO_VALUE = object()


def _as_json(value):
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, dict):
        keyed = {
            key if isinstance(key, str) else msgspec.json.encode(key).decode(): item for key, item in value.items()
        }
        return {key: _as_json(keyed[key]) for key in sorted(keyed)}
    if isinstance(value, float) and value - value != 0:
        raise ValueError("not finite")
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    return msgspec.to_builtins(value)


def _sum(numbers):
    if any(type(number) not in (int, float) for number in numbers):
        raise ValueError("not numbers")
    return sum(numbers)


def _function(name, body, returns, *choices):
    forms = enumerate(product(product(*choices), (False, True)))
    return cel.FunctionDecl(
        name, [cel.Overload(f"{name}_{at}", returns, types, member, body) for at, (types, member) in forms]
    )


@cache
def _environment(names):
    json_types = [*_SEQUENCES, _TYPE.MAP, _TYPE.INT, _TYPE.UINT, _TYPE.DOUBLE, _TYPE.BOOL, _TYPE.NULL]
    return cel.NewEnv(
        variables=dict.fromkeys(names, _TYPE.DYN),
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
            _function("json", lambda value: msgspec.json.encode(_as_json(value)).decode(), _TYPE.STRING, json_types),
            _function("parse_json", lambda text: msgspec.json.decode(text), _TYPE.DYN, [_TYPE.STRING]),
            _function("head", lambda x, n: x[: max(n, 0)], _TYPE.DYN, _SEQUENCES, [_TYPE.INT]),
            _function("tail", lambda x, n: x[-n:] if n > 0 else x[:0], _TYPE.DYN, _SEQUENCES, [_TYPE.INT]),
        ],
    )


def old_value(source, names):
    data = {name: value.to_dict() if isinstance(value, Result) else value for name, value in names.items()}
    try:
        value = _environment(tuple(names)).compile(source).eval(data=data)
        return NO_VALUE if value.type().name() == "ERROR" else _as_json(value.plain_value())
    except (RuntimeError, SystemError, TypeError, ValueError):
        return NO_VALUE
