"""`for_each`: the children as a sequence, once for each item. By default the first failure cancels the rest."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, TypeVar

from msgspec import field

from planrun._engine.outcomes import FAN_OUT_KEYS, in_order, listed_turns
from planrun._plan.errors import Fault, Mistake
from planrun._plan.keys import NAME, Key, expression_key, in_brief
from planrun._plan.nodes import Json
from planrun._plan.operator import Frame, Operator, Reader
from planrun._plan.results import Result, is_failure
from planrun._plan.settings import Limits, how_to_raise

_T = TypeVar("_T")


class ForEach(Operator, kw_only=True, tag="for_each"):
    op: ClassVar[str] = "for_each"
    about: ClassVar[str] = "Runs its children for each item."
    keys: ClassVar[Mapping[str, Key]] = {
        "in": expression_key(list, "The items: a list, or CEL.")._replace(field="items"),
        "as": NAME._replace(about="The name of the current item. The default is item.", field="item_name"),
        **FAN_OUT_KEYS,
    }
    required: ClassVar[tuple[str, ...]] = ("in", "children")
    is_loop: ClassVar[bool] = True

    items: Json = field(default=[], name="in")
    item_name: str = field(default="item", name="as")
    max_parallel: int = 1
    fail_fast: bool = True

    @property
    def heading(self) -> list[str]:
        at_once = [f"{self.max_parallel} at once"] if self.max_parallel > 1 else []
        return [f"for each {self.item_name} in {in_brief(self.items)}", *at_once]

    @property
    def known_turns(self) -> int | None:
        return len(self.items) if isinstance(self.items, list) else None

    def turn_name(self, number: int) -> str:
        return f"{self.item_name} {number}"

    def faults(self, limits: Limits) -> Iterator[Fault]:
        if len(self.items) > limits.items:
            yield Fault(("in",), f"It has more than {limits.items:,} items.", how_to_raise("items"))

    def read(self, reader: Reader[_T]) -> None:
        with reader.turn({self.item_name: reader.item_of(reader.value("in", self.items, list))}):
            reader.in_order(self.children)
            reader.value("result", self.result)

    async def list_items(self, frame: Frame) -> list[Json]:
        items, most = await frame.evaluate("in", self.items, list), frame.limits.items
        if len(items) > most:
            raise Mistake(f"in gave {len(items):,} items; the limit is {most:,}.", how_to_raise("items"))
        return items

    async def run(self, frame: Frame) -> Result:
        async def one(loop: Frame, number: int) -> Result:
            turn = loop.turn(number, {self.item_name: loop.items[number]})
            return await turn.with_data(await in_order(self.children, turn))

        results, culprit = await frame.fan_out(len(frame.items), one, self.max_parallel, is_failure, self.fail_fast)
        return listed_turns(self, results, culprit)
