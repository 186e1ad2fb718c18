"""Reading a part of a list, a map or a result."""

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.errors import Absent, WrongType
from planrun._plan.cel.records import field_names, is_readable, read_field
from planrun._plan.cel.values import NONE, NUMBERS, BoolKey, Optional, Value
from planrun._plan.results import Result


def index(budget: Budget, container: Value, key: Value) -> Value:
    kind = type(container)
    if kind is dict:
        try:
            return container[key if type(key) is str else _lookup_key(key)]
        except KeyError:
            raise Absent from None
    if kind is list:
        if type(key) not in NUMBERS or (type(key) is float and not key.is_integer()):
            raise WrongType
        if 0 <= key < len(container):
            return container[int(key)]
        raise Absent
    if kind is Result:
        return read_field(budget, container, key)
    if kind is Optional:
        if container is not NONE and container.value is None:
            raise WrongType("its value is null", "Put a ? after the dot that follows, as in a.?b.?c.")
        return optional_index(budget, container, key)
    raise WrongType


def optional_index(budget: Budget, container: Value, key: Value) -> Optional:
    budget.spend(6)
    if type(container) is Optional:
        container = container.value
    if container is None or key is None or (type(container) is Result and key not in field_names(container)):
        return NONE
    try:
        return Optional(index(budget, container, key))
    except Absent:
        return NONE


def has(budget: Budget, container: Value, key: Value) -> bool:
    if type(container) is Optional:
        container = container.value
    if type(container) is Result:
        return is_readable(container, key) and (key != "items" or container.items is not None)
    if type(container) is dict and type(key) is str:
        return key in container
    return optional_index(budget, container, key) is not NONE


def has_key(container: Value, key: Value) -> bool:
    if type(container) is Result:
        return key in field_names(container)
    return key is not None and _lookup_key(key) in container


def _lookup_key(key: Value) -> Value:
    if type(key) is bool:
        return BoolKey(key)
    if type(key) is str or type(key) in NUMBERS:
        return key
    raise WrongType
