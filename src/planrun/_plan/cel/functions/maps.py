"""Functions on maps."""

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.errors import EvaluationError
from planrun._plan.cel.functions.table import function
from planrun._plan.cel.ordering import sorted_keys
from planrun._plan.cel.records import as_map
from planrun._plan.cel.values import Value, from_key, kind_of


@function("keys", "map -> list")
def _keys(budget: Budget, entries: dict[Value, Value]) -> list[Value]:
    return [from_key(key) for batch in budget.batches(sorted_keys(budget, entries), 1) for key in batch]


@function("values", "map -> list")
def _values(budget: Budget, entries: dict[Value, Value]) -> list[Value]:
    return [entries[key] for batch in budget.batches(sorted_keys(budget, entries), 1) for key in batch]


@function("merge", "map, map* -> map")
def _merge(budget: Budget, *maps: Value) -> dict[Value, Value]:
    return _merge_all(budget, list(maps))


@function("merge", "list -> map")
def _merge_all(budget: Budget, maps: list[Value]) -> dict[Value, Value]:
    merged: dict[Value, Value] = {}
    budget.spend(16)
    for entries in maps:
        if kind_of(entries) != "map":
            raise EvaluationError(f"it cannot merge an item of the kind {kind_of(entries)}", "It takes maps.")
        entries = entries if type(entries) is dict else as_map(budget, entries)
        budget.spend(4 + 4 * len(entries))
        merged |= entries
    return merged
