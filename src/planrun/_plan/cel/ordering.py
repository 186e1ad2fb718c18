"""Sorting, and the one order in which a map is walked."""

from bisect import bisect_right
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.errors import EvaluationError
from planrun._plan.cel.values import KINDS, NUMBERS, BoolKey, Value, kind_of

_ORDERED = {"bool", "int", "uint", "double", "string", "bytes", "timestamp", "duration"}
_RUN = 131_072
"""The most that is sorted in one call, during which no other thread runs."""


def sorted_keys(budget: Budget, entries: Collection[Value]) -> list[Value]:
    keys = list(entries)
    kinds = set(map(type, keys))
    if len(kinds) > 1 or BoolKey in kinds:
        budget.spend(20 * len(keys))
        return sort_by(
            budget, keys, [(type(key) is str, key.value - 2**65 if type(key) is BoolKey else key) for key in keys]
        )
    if len(keys) > 64:
        return sort_by(budget, keys, sort_keys(budget, keys))
    budget.spend(8 + 2 * len(keys))
    return sorted(keys)


def sort_keys(budget: Budget, values: list[Value]) -> list[Any]:
    """For each value, something that Python orders as CEL does. NaN comes last, and lists go item by item."""
    types: set[type] = set()
    has_nan = False
    for batch in budget.batches(values, 1):
        types.update(map(type, batch))
        has_nan = has_nan or (float in types and any(value != value for value in batch if type(value) is float))
    if types <= NUMBERS:
        if not has_nan:
            return values
    elif len(types) == 1 and kind_of(values[0]) in _ORDERED:
        if types <= {str, bytes}:
            budget.spend(sum(map(len, values)) >> 5)
        return values
    elif types != {list}:
        kinds = " and ".join(sorted({KINDS.get(kind, "unknown") for kind in types}))
        hint = "Order maps with sortBy(x, x.field), and first drop nulls with filter(x, x != null)."
        raise EvaluationError(f"it cannot order values of the kind {kinds}", hint)
    return [_ranked(budget, value) for value in values]


def _ranked(budget: Budget, value: Value) -> tuple[str, Any]:
    budget.spend(20)
    if type(value) is list:
        return "list", [_ranked(budget, item) for item in value]
    if type(value) in NUMBERS:
        return ("number", value) if value == value else ("number, not a", 0)
    sort_keys(budget, [value])
    return kind_of(value), value


def sort_by(budget: Budget, items: list[Value], keys: list[Any]) -> list[Value]:
    """A stable sort of the items by their keys."""
    budget.spend(len(items) * (6 + len(items).bit_length() // 2))
    if len(items) <= _RUN:
        # Python asks for each item's key once, in order.
        return sorted(items, key=None if items is keys else partial(next, iter(keys)))
    if items is keys:
        return _sort_in_parts(budget, items, None)
    places = _sort_in_parts(budget, range(len(items)), keys.__getitem__)
    return [items[at] for batch in budget.batches(places, 0) for at in batch]


def _sort_in_parts(budget: Budget, items: Any, key: Callable[[Any], Any] | None) -> list[Any]:
    """Sort it in runs, then merge the runs one range of keys at a time."""
    runs = []
    for start in range(0, len(items), _RUN // 4):
        budget.refill()
        runs.append(sorted(items[start : start + _RUN // 4], key=key))
    samples = sorted((item for run in runs for item in (*run[::512], run[-1])), key=key)
    merged: list[Any] = []
    starts = [0] * len(runs)
    for pivot in (*samples[::64], samples[-1]):
        budget.refill()
        ends = [bisect_right(run, key(pivot) if key else pivot, key=key) for run in runs]
        merged += sorted([item for run, a, b in zip(runs, starts, ends, strict=True) for item in run[a:b]], key=key)
        starts = ends
    return merged
