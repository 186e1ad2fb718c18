"""A dry run on Temporal is an inquiry. The home worker does all of it, as on one machine, and sends back how it went.

So no step of it is ever on a queue, where a worker that knows nothing of dry runs could take it for a real one.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import Any

from planrun._check.build import build_plan
from planrun._dry_run.mocks import load_mocks
from planrun._engine.controls import Controls
from planrun._engine.recorded import entries_of
from planrun._plan.errors import ConfigError, PlanError, PlanrunError
from planrun._plan.inputs import typed_as_declared
from planrun._plan.nodes import Json, steps_in
from planrun._plan.problems import Problems
from planrun._plan.reading.document import plain_copy
from planrun._plan.settings import Limits
from planrun._plan.tree import Tree
from planrun._record.events import Entry
from planrun._record.flat import flatten
from planrun._record.view import RunView
from planrun._service.local.runs import LocalRuns
from planrun._service.runs import DryRunOptions
from planrun._service.temporal import limits
from planrun._service.temporal.messages import DryRunEnd, DryRunReply, DryRunRequest, WorkerRequest
from planrun._service.temporal.placement import Placement

_SECONDS = 50
"""An inquiry's activity has a minute."""
_REPLY_SECONDS = 70
_TOO_LARGE = (
    f"is over {limits.PLAN_BYTES:,} bytes, the limit on Temporal. Run it on the worker's machine, without Temporal."
)


class EndedDryRun:
    earlier = ()

    def __init__(self, end: DryRunEnd, reply: DryRunReply) -> None:
        self.id, self.root, self.warnings = end.outcome.run, end.tree.root, reply.warnings
        self.controls = Controls(lambda event: None)
        self.controls.close()
        self.task = asyncio.create_task(asyncio.sleep(0, end.outcome))
        self._entries = list(entries_of(end.events, end.tree.nodes))

    async def events(self) -> AsyncIterator[Entry]:
        for entry in self._entries:
            yield entry

    def view(self) -> RunView:
        return RunView(self.id, self.root, self._entries)

    async def recorded(self) -> None:
        """It never is."""

    def unknown_node(self, op_id: str) -> str:
        return "The dry run has ended."


async def ask_for_dry_run(
    placement: Placement,
    document: Json,
    inputs: Mapping[str, Any],
    run_id: str | None,
    budget: float | None,
    options: DryRunOptions,
    strict: bool,
) -> EndedDryRun:
    """Raises PlanError or ConfigError."""
    given = plain_copy(typed_as_declared(document, inputs), "input", Limits())
    # The worker has the saved plans, and reports the problems of the plan's text.
    root = build_plan(document, Limits(), Problems(), lambda name: None)
    limits.note_misfits(root, given, misfits := Problems())
    misfits.raise_if_any(root)
    mock = await asyncio.to_thread(load_mocks, options.mock, Limits())
    request = DryRunRequest(document, given, run_id, budget, strict, mock, list(options.past))
    if limits.size_of(request) > limits.PLAN_BYTES:
        raise ConfigError(f"With its mocks and the past run's answers, this dry run {_TOO_LARGE}")
    home = await placement.sole_worker(root, steps_in(root))
    reply = (await placement.ask(home, WorkerRequest(dry_run=request), _REPLY_SECONDS)).dry_run
    if reply is None:
        raise ConfigError(f"The worker {home} did not do the dry run. It may need an upgrade; see its log.")
    if reply.problems:
        raise PlanError(reply.problems, reply.warnings)
    if reply.end is None:
        raise ConfigError(reply.error)
    return EndedDryRun(reply.end, reply)


async def do_dry_run(runs: LocalRuns, request: DryRunRequest) -> DryRunReply:
    deadline = (loop := asyncio.get_running_loop()).time() + _SECONDS
    options = DryRunOptions(request.mock, past=request.past)
    try:
        run = await runs.start_dry_run(
            request.document, request.inputs, request.run_id, request.budget, options, strict=request.strict
        )
    except PlanError as error:
        return DryRunReply(problems=error.problems, warnings=error.warnings)
    except PlanrunError as error:
        return DryRunReply(error=str(error))
    try:
        await asyncio.wait([run.task], timeout=deadline - loop.time())
    finally:
        if not run.task.done():
            run.controls.cancel(f"a dry run on Temporal may take {_SECONDS} s", hurry=True)
    outcome, events = await run.task, [flatten(entry) async for entry in run.events()]
    if limits.size_of([run.root, outcome, events]) > limits.PLAN_BYTES:
        return DryRunReply(error=f"The dry run has ended, but what it found {_TOO_LARGE}")
    return DryRunReply(DryRunEnd(Tree(run.root), outcome, events), warnings=list(run.warnings))
