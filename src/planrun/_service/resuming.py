"""Gets a run ready to go on: checks what is left of it, and asks its providers about the jobs that it left running."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress

from planrun._check.check import check_again
from planrun._check.checked import CheckedPlan
from planrun._check.flows import caps_started
from planrun._plan.nodes import Call, Json, Node, steps_in, walk
from planrun._plan.operator import Operator
from planrun._plan.results import Effect
from planrun._record.decisions import Decisions
from planrun._record.events import Entry, StepStarted
from planrun._record.resume import ResumePlan, Resumption, with_reads_marked
from planrun._steps.context import Shared
from planrun._tools.catalog import Catalog
from planrun._tools.provider import Tool, Unavailable


async def plan_resumption(
    run_id: str,
    root: Node,
    inputs: Mapping[str, Json],
    entries: Sequence[Entry],
    decisions: Decisions,
    catalog: Catalog,
    shared: Shared,
) -> tuple[CheckedPlan, Resumption]:
    """Sends nothing but status calls. Raises PlanError or DecisionNeeded."""
    resume_plan = ResumePlan(run_id, root, await _with_reads_marked(root, entries, catalog), decisions)
    plan = await check_again(root, resume_plan.steps, inputs, catalog, shared, started=caps_started(entries))
    losses = await asyncio.gather(*(loss_of(job.call, job.past.job, shared) for job in resume_plan.jobs))
    return plan, resume_plan.resumption(losses)


async def _with_reads_marked(root: Node, entries: Sequence[Entry], catalog: Catalog) -> Sequence[Entry]:
    """Journal format 1 did not say which steps only read. That matters in a `finally`, and the tools can still tell."""
    operators = (node for node in walk(root) if isinstance(node, Operator))
    in_cleanup = {call.index for node in operators for child in node.cleanup for call in steps_in(child)}
    starts = (entry.event for entry in entries if isinstance(entry.event, StepStarted))
    caps = {
        start.cap
        for start in starts
        if start.node.index in in_cleanup and start.repeatable and not (start.read_only or start.executor)
    }
    tools = await catalog.resolve(caps)
    return with_reads_marked(entries, [cap for cap, tool in tools.items() if isinstance(tool, Tool) and tool.read_only])


async def loss_of(call: Call, job: str | None, shared: Shared) -> Effect | None:
    """None if the job can be picked up, and else what became of it."""
    with suppress(Unavailable):
        tool = await shared.tools.find(call.provider, call.tool)
        if tool.job and job:
            return await shared.jobs.loss_of(shared.tools.provider(tool.provider), tool, job)
    return "unknown"
