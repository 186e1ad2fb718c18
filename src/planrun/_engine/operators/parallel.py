"""`parallel`: the children at once. It waits for all; with `fail_fast`, the first failure cancels the rest."""

from collections.abc import Mapping
from typing import ClassVar

from planrun._engine.outcomes import FAN_OUT_KEYS, listed
from planrun._plan.keys import Key
from planrun._plan.operator import Frame, Operator
from planrun._plan.results import Result, is_failure


class Parallel(Operator, kw_only=True, tag="parallel"):
    op: ClassVar[str] = "parallel"
    about: ClassVar[str] = "Runs its children at once, and waits for all."
    keys: ClassVar[Mapping[str, Key]] = FAN_OUT_KEYS
    is_concurrent: ClassVar[bool] = True

    max_parallel: int | None = None
    fail_fast: bool = False

    @property
    def has_independent_branches(self) -> bool:
        return not self.fail_fast and self.max_parallel is None

    @property
    def heading(self) -> list[str]:
        return [self.op] if self.max_parallel in (None, 1) else [self.op, f"{self.max_parallel} at once"]

    async def run(self, frame: Frame) -> Result:
        return listed(*await frame.branches(self.max_parallel, is_failure, self.fail_fast))
