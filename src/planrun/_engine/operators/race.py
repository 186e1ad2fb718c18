"""`race`: the children at once. The first success wins, and the rest are cancelled and awaited."""

from typing import ClassVar

from planrun._engine.outcomes import summed
from planrun._plan.operator import Frame, Operator
from planrun._plan.results import Result, is_failure, with_output


class Race(Operator, kw_only=True, tag="race"):
    op: ClassVar[str] = "race"
    about: ClassVar[str] = "The first success wins. Every step must be safe to repeat."
    needs_one: ClassVar[bool] = True
    is_concurrent: ClassVar[bool] = True

    async def run(self, frame: Frame) -> Result:
        results, winner = await frame.branches(None, lambda result: result.ok, cancels=True)
        if winner is None:
            return summed(results, next(filter(is_failure, results), None))
        frame.note_winner(self.children[winner])
        return with_output(summed(results, None), results[winner])
