"""Works out how a run goes on from its record, and asks its providers about the jobs that it left running."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from planrun._check.check import check_again
from planrun._check.checked import CheckedPlan
from planrun._journal.reopening import Reopened
from planrun._plan.errors import DecisionNeeded
from planrun._plan.nodes import Call, Node, walk
from planrun._plan.results import Effect
from planrun._record.decisions import decisions
from planrun._record.flat import Event
from planrun._record.past import Past, Pasts
from planrun._record.resume import Survey
from planrun._record.rows import Row
from planrun._record.spending import Meter
from planrun._record.view import RunView
from planrun._steps.context import Shared
from planrun._tools.catalog import Catalog
from planrun._tools.provider import Unavailable


class LeftJob(NamedTuple):
    call: Call
    op_id: str
    past: Past


class Resumption(NamedTuple):
    earlier: Sequence[Event] = ()
    pasts: Pasts | None = None
    unwanted: Sequence[LeftJob] = ()
    """Jobs that are cancelled before anything else happens."""
    wanted: Sequence[LeftJob] = ()
    """Jobs that are cancelled at the end, if the run has not got to them."""
    decisions: Sequence[Event] = ()
    is_abandoned: bool = False


def _jobs_in(rows: Iterable[Row]) -> list[LeftJob]:
    return [
        LeftJob(row.node, row.op_id, Past(args=row.args, job=row.job))
        for row in rows
        if isinstance(row.node, Call) and row.job is not None
    ]


class ResumePlan:
    """All that follows from the record and a person's decisions alone. Raises PlanError."""

    def __init__(
        self, run_id: str, root: Node, events: Sequence[Event], rerun: Iterable[str], skip: Iterable[str]
    ) -> None:
        self._run_id = run_id
        self._events = events
        view = RunView(run_id, root, events)
        unwanted, self._decided = [], []
        for row, event in decisions(view, rerun, skip):
            unwanted += _jobs_in(row.subtree())
            event.seq = len(events) + 1
            view.apply(event)
            self._decided.append(event)
        self._survey = Survey(view)
        unwanted += _jobs_in(row for loser in self._survey.losers for row in loser.subtree())
        # With no run_id, a cancel means the provider's latest job, which by now may be somebody else's.
        self._unwanted = list({job.op_id: job for job in unwanted if job.past.job}.values())
        self.steps = self._survey.steps_left()
        self.jobs = _jobs_in(self._survey.jobs)

    def resumption(self, losses: Sequence[Effect | None]) -> Resumption:
        """`losses` has what `loss_of` says of each of the jobs. Raises DecisionNeeded."""
        survey = self._survey
        for row, loss in zip(survey.jobs, losses, strict=True):
            if loss:
                survey.lose_job(row, loss)
        if survey.doubts:
            raise DecisionNeeded(self._run_id, survey.doubts)
        wanted = [job for job, loss in zip(self.jobs, losses, strict=True) if not loss]
        return Resumption(self._events, survey.pasts, self._unwanted, wanted, self._decided)


async def plan_resumption(
    run_id: str, reopened: Reopened, rerun: Iterable[str], skip: Iterable[str], catalog: Catalog, shared: Shared
) -> tuple[CheckedPlan, Resumption]:
    """Sends nothing but status calls. Raises PlanError or DecisionNeeded."""
    resume_plan = ResumePlan(run_id, reopened.root, reopened.events, rerun, skip)
    plan = await check_again(reopened.root, resume_plan.steps, reopened.inputs, catalog, shared)
    losses = await asyncio.gather(*(loss_of(job.call, job.past.job, shared) for job in resume_plan.jobs))
    return plan, resume_plan.resumption(losses)


async def loss_of(call: Call, job: str | None, shared: Shared) -> Effect | None:
    """None if the job can be picked up, and else what became of it."""
    with suppress(Unavailable):
        tool = await shared.tools.find(call.provider, call.tool)
        if tool.job and job:
            return await shared.jobs.loss_of(shared.tools.provider(tool.provider), tool, job)
    return "unknown"


def plan_abandonment(run_id: str, reopened: Reopened) -> Resumption:
    """For a run that nobody will go on with."""
    return Resumption(
        reopened.events, unwanted=_jobs_in(RunView(run_id, reopened.root, reopened.events).rows()), is_abandoned=True
    )


def spent_in(events: Iterable[Event], root: Node) -> float:
    meter = Meter(walk(root))
    return sum(meter.read(event).get("cost", 0.0) for event in events)
