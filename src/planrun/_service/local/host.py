"""The back end that runs steps on this machine."""

import time
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from planrun._engine.host import Host
from planrun._plan.addresses import Address
from planrun._plan.expressions.scope import Scope
from planrun._plan.nodes import Call, Json
from planrun._plan.results import Result
from planrun._plan.stop import Interrupt, Stop
from planrun._record.past import Past
from planrun._service.backend import RunParts
from planrun._steps.context import Context, Shared
from planrun._steps.step import Step
from planrun._tracing import trace_of

if TYPE_CHECKING:
    from planrun._tracing.run_trace import RunTrace


class ThisMachine:
    now = staticmethod(time.time)
    trace = staticmethod(trace_of)

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self.limits = shared.limits
        self.locks = shared.locks

    def host(self, parts: RunParts, trace: "RunTrace | None") -> Host:
        return _LocalHost(Context(self._shared, *parts), trace)


class _LocalHost:
    def __init__(self, context: Context, trace: "RunTrace | None") -> None:
        self._context = context
        self._trace = trace
        self.timing = context.shared.timing
        self.wrong_kind = context.evaluator.wrong_kind

    def run_step(self, call: Call, address: Address, scope: Scope, stop: Stop, past: Past | None) -> Awaitable[Result]:
        step = Step(self._context, call, address, scope, past)
        return step.run(stop) if self._trace is None else self._trace.step(call, address, step.run(stop))

    async def evaluate(self, template: Json, scope: Scope, stop: Stop) -> Json:
        return await self._context.evaluator.evaluate(template, scope, stop)

    async def catch_up(self, stop: Stop) -> None:
        with Interrupt(stop):
            await self._context.recorder.committed()
