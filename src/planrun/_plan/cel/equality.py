"""When two values are equal, and whether a list holds one."""

from collections.abc import Hashable

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.records import as_map
from planrun._plan.cel.values import NONE, NUMBERS, BoolKey, Optional, Value
from planrun._plan.results import Result

_SHORT_LIST = 16
_EXACT = 2**53


def equal(budget: Budget, left: Value, right: Value) -> bool:
    kind, other = type(left), type(right)
    if kind is Result and other in (dict, Result):
        return equal(budget, right if other is dict else as_map(budget, right), as_map(budget, left))
    if kind is not other:
        if kind in NUMBERS and other in NUMBERS:
            return bool(float(left) == float(right) if float in (kind, other) else left == right)
        return kind is dict and other is Result and equal(budget, left, as_map(budget, right))
    if kind is list or kind is dict:
        if len(left) != len(right):
            return False
        for key, item in enumerate(left) if kind is list else left.items():
            budget.spend(5)
            if (kind is dict and key not in right) or not equal(budget, item, right[key]):
                return False
        return True
    if kind is Optional:
        return left is right if left is NONE or right is NONE else equal(budget, left.value, right.value)
    if (kind is str or kind is bytes) and len(left) > 256 and len(left) == len(right):
        budget.spend(len(left) >> 8)
    return bool(left == right)


def fingerprint(budget: Budget, value: Value) -> Hashable:
    """Something to put in a set, which is the same for equal values."""
    kind = type(value)
    budget.spend(6)
    if kind is str or kind is bytes:
        budget.scan(value)
    elif kind is bool:
        return BoolKey(value)
    elif kind is float and value != value:
        return object()
    elif kind is list:
        return tuple([fingerprint(budget, item) for item in value])
    elif kind is dict or kind is Result:
        entries = value if kind is dict else as_map(budget, value)
        budget.spend(24 + 8 * len(entries))
        return frozenset([(key, fingerprint(budget, item)) for key, item in entries.items()])
    elif kind is Optional and value is not NONE:
        return Optional, fingerprint(budget, value.value)
    return value  # type: ignore[no-any-return]


def position(budget: Budget, items: list[Value], wanted: Value, places: range) -> int:
    """The first of `places` at which the list has that value, or -1."""
    for at in places:
        budget.spend(4)
        if equal(budget, items[at], wanted):
            return at
    return -1


def holds(budget: Budget, items: list[Value], wanted: Value) -> bool:
    """A list that is searched a second time gets an index, so that `x in list` within a loop stays linear."""
    # Past 2**53 an int equals the double nearest to it, which a set would not find.
    if len(items) > _SHORT_LIST and not (type(wanted) in NUMBERS and abs(wanted) >= _EXACT):
        key = "index", id(items)
        if known := budget.memo.get(key):
            _, indexed, index = known
            for at in range(indexed, len(items)):  # A reduce may have added to the list.
                index.add(fingerprint(budget, items[at]))
            known[1] = len(items)
            return fingerprint(budget, wanted) in index
        budget.spend(50)
        budget.memo[key] = [items, 0, set()]
    return position(budget, items, wanted, range(len(items))) >= 0
