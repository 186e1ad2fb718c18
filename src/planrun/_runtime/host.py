"""The host that the interpreter runs on, on one machine."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from planrun._plan.events import Event
from planrun._plan.expressions.scope import Scope
from planrun._plan.nodes import Call, Json
from planrun._plan.past import Past
from planrun._plan.results import Result
from planrun._plan.stop import Interrupt, Stop
from planrun._runtime.resuming import LeftJob
from planrun._steps.context import Context
from planrun._steps.step import Step

if TYPE_CHECKING:
    from planrun._tracing.run_trace import RunTrace


class LocalHost:
    def __init__(self, context: Context, left: Iterable[LeftJob], trace: "RunTrace | None" = None) -> None:
        self._trace = trace
        self._context = context
        self.unreached = {job.op_id: job for job in left}
        """The jobs from before a resume that no step has picked up."""

    async def run_step(self, call: Call, op_id: str, scope: Scope, stop: Stop, past: Past | None) -> Result:
        if past:
            self.unreached.pop(op_id, None)
        step = Step(self._context, call, op_id, scope, past)
        if self._trace is None:
            return await step.run(stop)
        with self._trace.step(call, op_id):
            return await step.run(stop)

    async def cancel_jobs(self, jobs: Iterable[LeftJob]) -> None:
        stop = Stop(hurry=self._context.controls.stop.hurry)
        stop.request()
        await asyncio.gather(
            *(Step(self._context, call, op_id, Scope(None, {}), past).run(stop) for call, op_id, past in jobs)
        )

    async def evaluate(self, template: Json, scope: Scope) -> Json:
        return self._context.evaluator.evaluate(template, scope)

    def emit(self, event: Event) -> None:
        self._context.recorder.emit(event)

    async def catch_up(self, stop: Stop) -> None:
        with Interrupt(stop):
            await self._context.recorder.committed()

    def lock(self, name: str) -> asyncio.Lock:
        return self._context.shared.locks[name]
