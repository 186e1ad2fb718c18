"""Expressions, where some outputs are not known. One that comes to read such an output is not evaluated."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from planrun._dry_run.listing import VISIT
from planrun._dry_run.waits import gives_up
from planrun._engine.operators.repeat import Repeat
from planrun._plan.errors import Mistake
from planrun._plan.expressions.evaluator import Evaluator
from planrun._plan.expressions.excerpts import Reading, expressions_in
from planrun._plan.expressions.scope import Scope
from planrun._plan.nodes import CEL, Call, Json, Node
from planrun._plan.results import NotKnown, Result, Stopped, Unknown
from planrun._plan.stop import Stop

if TYPE_CHECKING:
    from planrun._plan.cel.program import Lookup, Program

_OUTCOME = ("ok", "state", "effect", "failure")


def unknown_in(result: Result, field: str | None) -> Unknown | None:
    """What keeps that field of the record from being known. None stands for all its fields."""
    own = result._unknown
    if field in _OUTCOME:
        return own if own and result.ok and not own.has_outcome else None
    if field == "data" and result.data is not None:
        # A `result` key has computed it. In a loop, that may have been possible for only some of the turns.
        turns = zip(result.data, result.items or (), strict=False) if isinstance(result.data, list) else ()
        return _first(unknown_in(turn, "data") for value, turn in turns if value is turn.data)
    if field in (None, "items"):
        return own or _first(unknown_in(item, None) for item in result.items or ())
    return own


def _first(found: Iterator[Unknown | None]) -> Unknown | None:
    return next(filter(None, found), None)


class DryEvaluator(Evaluator):
    @cached_property
    def _searched(self) -> dict[tuple[int, str | None], tuple[Result, Unknown | None]]:
        """A long loop's record is searched once, however often it is read."""
        return {}

    def lookup(self, program: "Program", scope: Scope) -> "Lookup":
        value_of = super().lookup(program, scope)

        def known_value_of(name: str) -> Json:
            value = value_of(name)
            if isinstance(value, Result):
                fields = (next(iter(read.path[1:]), None) for read in program.reads if read.path[0] == name)
                value = _first(self._unknown_in(value, field) for field in fields) or value
            if isinstance(value, Unknown):
                raise NotKnown(Unknown(value.step))
            return value

        return known_value_of

    def _unknown_in(self, result: Result, field: str | None) -> Unknown | None:
        if not result.items:
            return unknown_in(result, field)
        if (key := (id(result), field)) not in self._searched:
            self._searched[key] = result, unknown_in(result, field)
        return self._searched[key][1]

    async def evaluate(self, template: Json, scope: Scope, stop: Stop) -> Json:
        """Raises NotKnown too, which ends the node as one that was not tried."""
        visit = VISIT.get()
        node = visit.node
        is_until = template is getattr(node, "until", ...)
        try:
            value = await super().evaluate(template, scope, stop)
            return self._ends_wait(stop) if is_until and value is False else value
        except NotKnown as gap:
            if isinstance(node, Repeat) and any(
                template is each for each in (*node.first.values(), *node.next.values())
            ):
                return gap.unknown
            key = _key_of(template, node)
            visit.needs.setdefault(key, gap.unknown)
            if is_until and isinstance(node, Call):
                return True
            raise NotKnown(Unknown(gap.unknown.step, has_outcome=key == "result")) from None
        except Mistake as mistake:
            # What the wait is for may be a key that is not there yet.
            if is_until and isinstance(node, Call) and not isinstance(mistake, Stopped) and gives_up(visit, self, None):
                visit.cut_wait += f" {mistake.message}"
                return True
            raise

    def _ends_wait(self, stop: Stop) -> bool:
        visit = VISIT.get()
        if gives_up(visit, self, stop):
            raise NotKnown(Unknown(visit.name))
        return False


class DryReading(Reading):
    def values(self, templates: list[Json], scope: Scope) -> dict[str, Json]:
        """What is kept for an undo. A name of which it would read an unknown part is kept as unknown."""
        unknown: dict[str, Json] = {}
        for program in (self._evaluator.compile(marker[CEL]) for marker in expressions_in(templates)):
            for name in program.names - {"result"}:
                try:
                    self._evaluator.lookup(program, scope)(name)
                except NotKnown as gap:
                    unknown[name] = gap.unknown
        return super().values(templates, Scope(scope, dict.fromkeys(unknown))) | unknown


def _key_of(template: Json, node: Node) -> str:
    names = zip(node.__struct_fields__, node.__struct_encode_fields__, strict=True)
    return next((key for name, key in names if getattr(node, name) is template), "expression")
