"""Functions on lists, and on lists as sets."""

from collections.abc import Callable, Hashable

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.equality import fingerprint, holds, position
from planrun._plan.cel.errors import EvaluationError
from planrun._plan.cel.functions.table import define, function
from planrun._plan.cel.ordering import sort_by, sort_keys
from planrun._plan.cel.values import NONE, Optional, Value, checked_int


def _part(budget: Budget, whole: Value, start: int, end: int) -> Value:
    if type(whole) is str:
        budget.write(end - start, whole.isascii())
    else:
        budget.spend(8 + end - start)
    return whole[start:end]


@function("head", "list|string, whole -> same")
def _head(budget: Budget, whole: Value, size: int) -> Value:
    return _part(budget, whole, 0, min(max(size, 0), len(whole)))


@function("tail", "list|string, whole -> same")
def _tail(budget: Budget, whole: Value, size: int) -> Value:
    return _part(budget, whole, max(len(whole) - max(size, 0), 0), len(whole))


@function("slice", "list, whole, whole? -> same")
def _slice(budget: Budget, items: list[Value], start: int, end: int | None = None) -> Value:
    end = len(items) if end is None else end
    if not 0 <= start <= end <= len(items):
        raise EvaluationError(f"{start} to {end} is out of range", "head(x, n) and tail(x, n) take any n.")
    return _part(budget, items, start, end)


define("reverse", "list -> same", lambda budget, items: _part(budget, items, 0, len(items))[::-1])
define("sort", "list -> same", lambda budget, items: sort_by(budget, items, sort_keys(budget, items)))
define("first", "list -> optional<item>", lambda _, items: Optional(items[0]) if items else NONE)
define("last", "list -> optional<item>", lambda _, items: Optional(items[-1]) if items else NONE)
define("contains", "list, any -> bool", holds)
define("indexOf", "list, any -> int", lambda budget, items, item: position(budget, items, item, range(len(items))))
define(
    "lastIndexOf",
    "list, any -> int",
    lambda budget, items, item: position(budget, items, item, range(len(items))[::-1]),
)


@function("range", "whole, whole?, whole? -> list<int>")
def _range(budget: Budget, first: int, end: int | None = None, step: int = 1) -> list[int]:
    start, end = (0, first) if end is None else (first, end)
    if step == 0:
        raise EvaluationError("its step is 0")
    budget.spend(8 + 4 * max((end - start) // step, 0))
    numbers: list[int] = []
    for batch in budget.batches(range(checked_int(start), checked_int(end), step), 1):
        numbers += batch
    return numbers


@function("lists.range", "whole -> list<int>")
def _count_up(budget: Budget, size: int) -> list[int]:
    if size < 0:
        raise EvaluationError("its size is negative")
    return _range(budget, size)


@function("flatten", "list, whole? -> list")
def _flatten(budget: Budget, items: list[Value], depth: int = 1) -> list[Value]:
    if depth < 0:
        raise EvaluationError("its depth is negative")
    flat: list[Value] = []

    def add(part: list[Value], depth: int) -> None:
        budget.spend(4)
        for batch in budget.batches(part, 2):
            for item in batch:
                if depth and type(item) is list:
                    add(item, depth - 1)
                else:
                    flat.append(item)

    add(items, depth)
    return flat


@function("distinct", "list -> same")
def _distinct(budget: Budget, items: list[Value]) -> list[Value]:
    firsts: dict[Hashable, Value] = {}
    for item in items:
        firsts.setdefault(fingerprint(budget, item), item)
    return list(firsts.values())


def _extreme(name: str, pick: Callable[..., int]) -> None:
    def of_list(budget: Budget, items: list[Value]) -> Value:
        if not items:
            raise EvaluationError("the list is empty", f"Give it a floor or a ceiling: {name}(list + [0]).")
        budget.spend(20 + len(items))
        return items[pick(range(len(items)), key=sort_keys(budget, items).__getitem__)]

    define(name, "list -> item", of_list)
    define(name, "any, any, any* -> any", lambda budget, *items: of_list(budget, list(items)))


_extreme("min", min)
_extreme("max", max)


@function("sets.contains", "list, list -> bool")
def _contains_all(budget: Budget, items: list[Value], wanted: list[Value]) -> bool:
    return all(holds(budget, items, item) for batch in budget.batches(wanted, 4) for item in batch)


@function("sets.equivalent", "list, list -> bool")
def _equivalent(budget: Budget, left: list[Value], right: list[Value]) -> bool:
    return _contains_all(budget, left, right) and _contains_all(budget, right, left)


@function("sets.intersects", "list, list -> bool")
def _intersects(budget: Budget, left: list[Value], right: list[Value]) -> bool:
    return any(holds(budget, right, item) for batch in budget.batches(left, 4) for item in batch)
