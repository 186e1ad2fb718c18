"""`fallback`: the children in order, until one succeeds. It does not go past one whose work may have been done."""

from typing import ClassVar

from planrun._engine.outcomes import summed
from planrun._plan.operator import Frame, Operator
from planrun._plan.results import Result, is_failure, with_output


class Fallback(Operator, kw_only=True, tag="fallback"):
    op: ClassVar[str] = "fallback"
    about: ClassVar[str] = "Runs its children in order, until one succeeds."
    needs_one: ClassVar[bool] = True

    async def run(self, frame: Frame) -> Result:
        tried = []
        for child in self.children:
            if frame.stop.cause:
                break
            result = await frame.run(child)
            tried.append(result)
            if result.ok:
                frame.note_winner(child)
                return with_output(summed(tried, None), result)
            if not frame.may_go_past(result):
                break
        return summed(tried, next(filter(is_failure, reversed(tried)), None))
