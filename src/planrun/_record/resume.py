"""How a run goes on from its record and a person's decisions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from planrun._plan.addresses import Address
from planrun._plan.errors import DecisionNeeded
from planrun._plan.nodes import Call, Node
from planrun._plan.results import Effect
from planrun._record.decisions import Decisions, doubts_in, events_for
from planrun._record.events import Decided, Entry, NodeEvent, StepStarted
from planrun._record.past import Past, Pasts
from planrun._record.remaining import Remaining
from planrun._record.rows import Row
from planrun._record.view import RunView


class LeftJob(NamedTuple):
    call: Call
    address: Address
    past: Past


class Resumption(NamedTuple):
    earlier: Sequence[Entry] = ()
    pasts: Pasts | None = None
    unwanted: Sequence[LeftJob] = ()
    """Jobs that are cancelled before anything else happens."""
    wanted: Sequence[LeftJob] = ()
    """Jobs that are cancelled at the end, if the run has not got to them."""
    decisions: Sequence[NodeEvent] = ()
    holders: Mapping[str, Mapping[Address, bool]] = {}
    """By lock, the nodes that had it and may be acting still, each with whether a job of its own is known to be."""
    is_abandoned: bool = False


def _jobs_in(rows: Iterable[Row]) -> list[LeftJob]:
    return [
        LeftJob(row.node, row.address, Past(args=row.args, job=row.job))
        for row in rows
        if isinstance(row.node, Call) and row.job is not None
    ]


class ResumePlan:
    """All that follows from the record and the decisions alone. Raises PlanError."""

    def __init__(self, run_id: str, root: Node, entries: Sequence[Entry], decisions: Decisions) -> None:
        self._entries = entries
        self._view = view = RunView(run_id, root, entries)
        unwanted, self._decided = [], []
        for row, event in events_for(view, decisions):
            is_kept = isinstance(event, Decided) and event.choice == "keep"
            unwanted += _jobs_in(step for top in (row.cleanup() if is_kept else [row]) for step in top.steps())
            view.apply(Entry(run_id, len(entries) + 1, view.last_heard, event))
            self._decided.append(event)
        self._remaining = Remaining(view)
        unwanted += _jobs_in(row for loser in self._remaining.losers for row in loser.steps())
        # With no run_id, a cancel means the provider's latest job, which by now may be somebody else's.
        self._unwanted = list({job.address: job for job in unwanted if job.past.job}.values())
        self.steps = self._remaining.steps_left()
        self.jobs = _jobs_in(self._remaining.jobs)

    def resumption(self, losses: Sequence[Effect | None], *, is_agreed: bool = False) -> Resumption:
        """`losses` says of each of `jobs` what became of it, or None if it can be picked up. Raises DecisionNeeded.

        With `is_agreed`, the doubts were looked at before the run was taken up, perhaps by an earlier release.
        """
        remaining = self._remaining
        for row, loss in zip(remaining.jobs, losses, strict=True):
            if loss:
                remaining.lose_job(row, loss)
        if remaining.doubts and not is_agreed:
            raise DecisionNeeded(self._view.run_id, doubts_in(remaining))
        wanted = [job for job, loss in zip(self.jobs, losses, strict=True) if not loss]
        return Resumption(self._entries, remaining.pasts, self._unwanted, wanted, self._decided, self._holders())

    def _holders(self) -> dict[str, dict[Address, bool]]:
        holders: dict[str, dict[Address, bool]] = {}
        for row in self._view.rows():
            if row.node.lock:
                pasts = filter(None, (self._remaining.pasts.get(step.address) for step in row.steps()))
                if acting := [past for past in pasts if past.job or past.effect == "unknown"]:
                    holders.setdefault(row.node.lock, {})[row.address] = any(past.job for past in acting)
        return holders


def with_reads_marked(entries: Sequence[Entry], caps: Collection[str]) -> list[Entry]:
    """The first release did not record which steps only read."""

    def marked(entry: Entry) -> Entry:
        start = entry.event
        is_unmarked = isinstance(start, StepStarted) and start.repeatable and not start.read_only and start.cap in caps
        return replace(entry, event=replace(start, read_only=True)) if is_unmarked else entry

    return list(map(marked, entries))


def plan_abandonment(run_id: str, root: Node, entries: Sequence[Entry]) -> Resumption:
    """For a run that nobody will go on with."""
    return Resumption(entries, unwanted=_jobs_in(RunView(run_id, root, entries).rows()), is_abandoned=True)
