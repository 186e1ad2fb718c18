"""A call of a saved plan. The check puts it in the place of the `do`, with that plan's root as its one child.

The plan sees only its inputs, and its root's result is the call's. For safety it is its subtree: `retry` goes on from
the step that failed, as a resume would, and `until` runs all of it again, as the turns of a loop.
"""

from collections.abc import Iterator
from typing import ClassVar, TypeVar

from msgspec.structs import replace

from planrun._engine.outcomes import in_order, summed
from planrun._plan.errors import Fault, Mistake
from planrun._plan.expressions.templates import SECRET, is_marker, markers
from planrun._plan.inputs import fill_inputs
from planrun._plan.keys import in_brief
from planrun._plan.nodes import Json
from planrun._plan.operator import Frame, Operator, Reader
from planrun._plan.results import CANCELED, NotKnown, Result, is_failure, with_output
from planrun._plan.settings import Limits
from planrun._record.safety import is_final

_T = TypeVar("_T")


class SavedPlan(Operator, kw_only=True, tag="plan"):
    op: ClassVar[str] = "plan"
    is_written: ClassVar[bool] = False

    cap: str = ""
    file: str = ""
    args: Json = {}  # noqa: RUF012
    retry: int = 0
    until: Json = None
    every: float = 1.0

    @property
    def is_loop(self) -> bool:
        return self.until is not None

    @property
    def repeats_steps(self) -> bool:
        return self.until is not None

    @property
    def title(self) -> str:
        return self.cap

    @property
    def heading(self) -> list[str]:
        return [
            self.cap,
            *[f"until {in_brief(self.until)}"] * self.is_loop,
            *[f"retry {self.retry}"] * bool(self.retry),
        ]

    def place_of(self, key: str, number: int) -> str:
        return f"cap, in {self.file}: " if key == "children" else super().place_of(key, number)

    def faults(self, limits: Limits) -> Iterator[Fault]:
        computed = list(markers(self.args))
        for path in (path for path, marker in computed if SECRET in marker):
            yield Fault(("args", *path), "A secret cannot be an input.", "Use $env in the saved plan's own step.")
        if self.children and not is_marker(self.args):
            unknown_yet = {str(path[0]) for path, _ in computed}
            for fault in fill_inputs(self.children[0].inputs or {}, self.args, unknown_yet)[1]:
                yield Fault(("args", *fault.path), f"{self.cap}: {fault.message}", fault.hint)

    def read(self, reader: Reader[_T]) -> None:
        reader.value("args", self.args)
        with reader.apart():
            reader.in_order(self.children)
        if self.until is not None:
            with reader.turn({"result": reader.unknown()}):
                reader.value("until", self.until, bool)

    async def run(self, frame: Frame) -> Result:
        inputs, faults = fill_inputs(self.children[0].inputs or {}, await frame.evaluate("args", self.args, dict))
        if faults:
            raise Mistake(f"{self.cap}: {' '.join(fault.message for fault in faults)}", faults[0].hint)
        return await (self._poll if self.is_loop else self._attempts)(frame, inputs)

    async def _attempts(self, frame: Frame, inputs: dict[str, Json]) -> Result:
        results: list[Result] = []
        while True:
            result = await in_order(self.children, frame.apart(inputs))
            if len(results) == self.retry:
                return _after(results, result)
            results.append(expected := await frame.expected(result))
            if expected.ok or not await frame.retry(self.children[0], expected, len(results)):
                return _after(results, result)

    async def _poll(self, frame: Frame, inputs: dict[str, Json]) -> Result:
        results: list[Result] = []
        while not frame.stop.cause:
            turn = frame.turn(len(results), {})
            await turn.wait(self.every if results else 0)
            result = await in_order(self.children, turn.apart(inputs))
            if result.state == "pending" or (frame.stop.cause and not result.ok):
                results.append(result)
                break
            try:
                if not is_final(result) and not await frame.turn(0, {"result": result}).evaluate(
                    "until", self.until, bool
                ):
                    results.append(result)
                    continue
            except Mistake as mistake:
                # A call that failed has no data to read. Its failure is the one to report.
                if isinstance(mistake, NotKnown) or not is_failure(result):
                    raise
            return _after(results, result)
        answered = (each for each in reversed(results) if each.state not in ("pending", "canceled", "timeout"))
        return with_output(summed(results, CANCELED), next(answered, CANCELED))


def _after(earlier: list[Result], last: Result) -> Result:
    """A last try that sent nothing does not undo those before it."""
    return last if last.ok or last.effect != "none" else replace(last, effect=summed(earlier, None).effect)
