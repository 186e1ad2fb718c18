"""`repeat`: the children as a sequence, turn after turn, until a condition holds. Each turn hands names to the next.

It stops at the first turn that fails, and fails if it comes to `max` turns first.
"""

from collections.abc import Iterator, Mapping
from typing import ClassVar, TypeVar

from msgspec import field
from msgspec.structs import replace

from planrun._engine.outcomes import in_order, listed, listed_turns
from planrun._plan.errors import Fault, Mistake
from planrun._plan.keys import NAMES, WAIT, Key, expression_key, in_brief, whole_number
from planrun._plan.nodes import Json
from planrun._plan.operator import Frame, Operator, Reader
from planrun._plan.results import Failure, NotKnown, Result
from planrun._plan.settings import Limits, how_to_raise
from planrun._plan.wording import count, suggest

_T = TypeVar("_T")
_USUAL_MOST = 1000


class Repeat(Operator, kw_only=True, tag="repeat"):
    op: ClassVar[str] = "repeat"
    about: ClassVar[str] = "Runs its children again and again, until a condition holds."
    keys: ClassVar[Mapping[str, Key]] = {
        "with": NAMES._replace(about="Names, with their values in the first turn.", field="first"),
        "next": NAMES._replace(about="Their values in the next turn. One that is left out keeps its value."),
        "until": expression_key(bool, "CEL, tested after each turn, before next."),
        "max": Key(whole_number(1), {"type": "integer", "minimum": 1}, "More turns fail it. 1000 unless given."),
        "every": WAIT._replace(about="The wait between turns. The default is none."),
    }
    required: ClassVar[tuple[str, ...]] = ("children", "until")
    is_loop: ClassVar[bool] = True

    first: dict[str, Json] = field(default={}, name="with")
    next: dict[str, Json] = {}  # noqa: RUF012
    until: Json = None
    max: int | None = None
    every: float = 0.0

    @property
    def heading(self) -> list[str]:
        return [f"repeat until {in_brief(self.until)}"]

    @property
    def carried_names(self) -> list[str]:
        return list(self.next)

    def faults(self, limits: Limits) -> Iterator[Fault]:
        for name in self.next:
            if name not in self.first:
                hint = f"Give it a first value there. {suggest(name, self.first)}".strip()
                yield Fault(("next", name), f"{name!r} is not among the names under with.", hint)
        if self.max and self.max > limits.items:
            yield Fault(("max",), f"A loop may have {limits.items:,} turns.", how_to_raise("items"))

    def read(self, reader: Reader[_T]) -> None:
        first = {name: reader.value(f"with.{name}", template) for name, template in self.first.items()}
        carried = {name: reader.variable(first.get(name)) for name in self.next}
        with reader.turn(first | carried):
            reader.in_order(self.children)
            reader.value("result", self.result)
            reader.value("until", self.until, bool)
            for name, template in self.next.items():
                reader.assign(carried[name], reader.value(f"next.{name}", template))

    async def run(self, frame: Frame) -> Result:
        names, results = await _values(frame, "with", self.first), list[Result]()
        most = self.max or min(_USUAL_MOST, frame.limits.items)
        for number in range(most):
            turn = frame.turn(number, dict(names))
            await turn.wait(self.every if number else 0)
            result = await turn.with_data(await in_order(self.children, turn))
            if result.state == "pending":
                return listed_turns(self, results, None)
            results.append(result)
            if not result.ok:
                return listed_turns(self, results, number)
            try:
                if await turn.evaluate("until", self.until, bool):
                    return listed_turns(self, results, None)
                if number + 1 < most:
                    names |= await _values(turn, "next", self.next)
            except NotKnown:
                raise
            except Mistake as mistake:
                return _failed(results, Failure("BAD_ARGUMENTS", mistake.message, mistake.hint))
        hint = "If it needs more turns, raise max. If not, see that until can come true, and that next moves on."
        return _failed(results, Failure("CHECK_FAILED", f"until was still false after {count(most, 'turn')}.", hint))


async def _values(frame: Frame, key: str, templates: dict[str, Json]) -> dict[str, Json]:
    return {name: await frame.evaluate(key, template, object) for name, template in templates.items()}


def _failed(results: list[Result], failure: Failure) -> Result:
    return replace(listed(results, None), state="failed", failure=failure)
