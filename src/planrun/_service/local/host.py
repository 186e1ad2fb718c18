"""Where a run's steps are run. Here that is this machine; `_service/temporal` has the other back end."""

import asyncio
import time
from typing import TYPE_CHECKING, NamedTuple, Protocol

from planrun._agents.tasks.costs import Budget
from planrun._engine.controls import Controls
from planrun._engine.host import Host
from planrun._plan.expressions.evaluator import Evaluator
from planrun._plan.expressions.scope import Scope
from planrun._plan.nodes import Call, Json, Node
from planrun._plan.results import Result
from planrun._plan.settings import Limits
from planrun._plan.stop import Interrupt, Stop
from planrun._record.flat import Event
from planrun._record.past import Past
from planrun._record.recorder import Recorder
from planrun._steps.context import Context, Shared
from planrun._steps.step import Step
from planrun._tracing import trace_of

if TYPE_CHECKING:
    from planrun._tracing.run_trace import RunTrace


class Stage(NamedTuple):
    """What a run gives its host."""

    recorder: Recorder
    evaluator: Evaluator
    controls: Controls
    run_id: str
    budget: Budget


class Backend(Protocol):
    @property
    def limits(self) -> Limits: ...

    def now(self) -> float: ...

    def trace(self, run_id: str, root: Node) -> "RunTrace | None": ...

    def host(self, stage: Stage, trace: "RunTrace | None") -> Host: ...


class ThisMachine:
    now = staticmethod(time.time)
    trace = staticmethod(trace_of)

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self.limits = shared.limits

    def host(self, stage: Stage, trace: "RunTrace | None") -> Host:
        return _LocalHost(Context(self._shared, *stage), trace)


class _LocalHost:
    def __init__(self, context: Context, trace: "RunTrace | None") -> None:
        self._context = context
        self._trace = trace

    async def run_step(self, call: Call, op_id: str, scope: Scope, stop: Stop, past: Past | None) -> Result:
        step = Step(self._context, call, op_id, scope, past)
        if self._trace is None:
            return await step.run(stop)
        with self._trace.step(call, op_id):
            return await step.run(stop)

    async def evaluate(self, template: Json, scope: Scope) -> Json:
        return self._context.evaluator.evaluate(template, scope)

    def emit(self, event: Event) -> None:
        self._context.recorder.emit(event)

    async def catch_up(self, stop: Stop) -> None:
        with Interrupt(stop):
            await self._context.recorder.committed()

    def lock(self, name: str) -> asyncio.Lock:
        return self._context.shared.locks[name]
