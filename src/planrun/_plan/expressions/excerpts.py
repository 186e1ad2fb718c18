"""The parts of a scope that an expression reads, for when it is evaluated on another machine."""

from planrun._plan.cel.records import is_readable
from planrun._plan.expressions.evaluator import Evaluator
from planrun._plan.expressions.scope import Scope
from planrun._plan.expressions.templates import markers
from planrun._plan.nodes import CEL, Json
from planrun._plan.results import NOT_REACHED, Result


def names_read(evaluator: Evaluator, templates: list[Json], scope: Scope) -> dict[str, Json]:
    """As plain JSON. `result` is left out, and so is a node that was never reached."""
    values: dict[str, Json] = {}
    paths: list[tuple[str, ...]] = []
    for _, marker in markers(templates):
        program = evaluator.compile(marker[CEL])
        lookup = evaluator.lookup(program, scope)
        values |= {name: value for name in program.names - {"result"} if (value := lookup(name)) is not NOT_REACHED}
        paths += (read.path for read in program.reads)
    return dict(_excerpt(values, paths))


def _excerpt(value: Json, paths: list[tuple[str, ...]]) -> Json:
    if not isinstance(value, dict | Result) or not all(paths):
        return value.to_dict() if isinstance(value, Result) else value
    below: dict[str, list[tuple[str, ...]]] = {}
    for key, *rest in paths:
        if is_readable(value, key) if isinstance(value, Result) else key in value:
            below.setdefault(key, []).append(tuple(rest))
    return {key: _excerpt(value[key], rest) for key, rest in below.items()}


class Reading:
    """What templates read, found without evaluating them."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator

    def names(self, templates: list[Json]) -> frozenset[str]:
        return frozenset(
            name for each in expressions_in(templates) for name in self._evaluator.compile(each[CEL]).names
        )

    def values(self, templates: list[Json], scope: Scope) -> dict[str, Json]:
        return names_read(self._evaluator, expressions_in(templates), scope)


def expressions_in(templates: list[Json]) -> list[Json]:
    return [marker for _, marker in markers(templates) if CEL in marker]
