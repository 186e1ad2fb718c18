"""`sequence`: the children in order. It stops at the first that fails, and has the output of the last that ran."""

from typing import ClassVar

from planrun._engine.outcomes import in_order
from planrun._plan.operator import Frame, Operator
from planrun._plan.results import Result


class Sequence(Operator, kw_only=True, tag="sequence"):
    op: ClassVar[str] = "sequence"
    about: ClassVar[str] = "Runs its children in order, until one fails."

    async def run(self, frame: Frame) -> Result:
        return await in_order(self.children, frame)
