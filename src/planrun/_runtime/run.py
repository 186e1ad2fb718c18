"""One run: the handle that callers hold, and the host that the interpreter runs on."""

import asyncio
import re
from collections.abc import AsyncIterator
from typing import Literal, TypeAlias

from msgspec import Struct

from planrun._engine.controls import Controls, Moment
from planrun._engine.interpreter import Interpreter
from planrun._journal.recorder import Recorder
from planrun._journal.run_log import RunLog
from planrun._plan.events import Event
from planrun._plan.expressions.scope import Scope
from planrun._plan.nodes import Call, Json, walk
from planrun._plan.results import Failure, Result, is_failure
from planrun._plan.stop import Interrupt, Stop
from planrun._plan.wording import suggest
from planrun._steps.check import CheckedPlan
from planrun._steps.step import Shared, Step

RunState: TypeAlias = Literal["succeeded", "failed", "canceled"]
_MOMENTS: dict[str, Moment] = {
    "on_enter": "on_enter",
    "before": "on_enter",
    "on_complete": "on_complete",
    "after": "on_complete",
}


class Outcome(Struct, frozen=True):
    run: str
    state: RunState
    result: Result
    """The record of the plan's root."""


class _LocalHost:
    def __init__(self, plan: CheckedPlan, shared: Shared, recorder: Recorder) -> None:
        self._evaluator = plan.evaluator
        self._shared = shared
        self._recorder = recorder

    async def run_step(self, call: Call, op_id: str, scope: Scope, stop: Stop) -> Result:
        return await Step(self._shared, self._recorder, self._evaluator, call, op_id, scope).run(stop)

    async def evaluate(self, template: Json, scope: Scope) -> Json:
        return self._evaluator.evaluate(template, scope)

    def emit(self, event: Event) -> None:
        self._recorder.emit(event)

    async def catch_up(self, stop: Stop) -> None:
        with Interrupt(stop):
            await self._recorder.committed()

    def lock(self, name: str) -> asyncio.Lock:
        return self._shared.locks[name]


class Run:
    """A plan that `Runtime.start` has started. Use it from the runtime's event loop."""

    def __init__(self, run_id: str, plan: CheckedPlan, shared: Shared, log: RunLog | None) -> None:
        self.id = run_id
        self._plan = plan
        self._recorder = Recorder(run_id, log)
        self._controls = Controls(self._recorder.emit)
        self._recorder.on_error = lambda error: self._cancel(str(error))
        self._over = False
        self._recorder.emit(Event("plan_started", message=plan.root.description or None))
        self._task = asyncio.create_task(self._execute(shared, log))

    def events(self) -> AsyncIterator[Event]:
        """Every event from the first to `plan_complete`, however late this is called, and however often."""
        return self._recorder.follow()

    async def wait(self) -> Outcome:
        """Cancelling this wait leaves the run going."""
        return await asyncio.shield(self._task)

    def cancel(self, *, hurry: bool = False) -> None:
        """Start nothing new but `finally`, and stop what is running. `hurry` skips the waits and the clean-up."""
        self._cancel("a cancel was requested", hurry=hurry)

    def stop_at(self, op_id: str, when: str = "on_complete") -> None:
        """Cancel the run when it reaches that node (`on_enter`), or when that node has ended (`on_complete`)."""
        if when not in _MOMENTS:
            raise ValueError(f"when must be on_enter or on_complete, not {when!r}.")
        ids = {node.op_id for node in walk(self._plan.root)}
        if op_id not in ids and re.sub(r"(\[\d+\])+$", "", op_id) not in ids:
            raise ValueError(f"The plan has no node {op_id!r}. {suggest(op_id, ids)}")
        if not self._over:
            self._controls.stop_at(op_id, _MOMENTS[when])

    def _cancel(self, reason: str, *, hurry: bool = False) -> None:
        if not self._over:
            self._controls.cancel(reason, hurry=hurry)

    async def _execute(self, shared: Shared, log: RunLog | None) -> Outcome:
        plan, recorder = self._plan, self._recorder
        interpreter = Interpreter(_LocalHost(plan, shared, recorder), self._controls, shared.limits)
        try:
            result = await interpreter.run(plan.root, plan.inputs)
            # Success is not announced while the journal may yet fail to hold it.
            await recorder.committed()
            self._over = True
            state: RunState = (
                "canceled" if self._controls.stop.cause else "failed" if is_failure(result) else "succeeded"
            )
            end = Event("plan_complete", state=state, any_failed=state != "succeeded", result=result)
            if recorder.error:
                end.failure = Failure("DISPATCH_FAILED", str(recorder.error), "Free some space, or set PLANRUN_HOME.")
            recorder.emit(end)
            await recorder.committed()
            return Outcome(self.id, state, result)
        finally:
            self._over = True
            recorder.close()
            if log:
                log.release()
