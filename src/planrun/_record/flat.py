"""An event as users see it, as the journal stores it and as Temporal carries it: one flat record for every kind.

This is the only module that tells the kinds apart by which fields they have.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, cast

import msgspec
from msgspec import Struct

from planrun._plan.errors import JournalError
from planrun._plan.nodes import Call, Json, Node
from planrun._plan.questions import Wanted
from planrun._plan.results import Effect, Failure, Result, State
from planrun._record import events as typed
from planrun._record.events import Entry, Moment, RunEvent, RunState

EventKind: TypeAlias = Literal["plan_started", "node_state", "progress", "control", "plan_complete"]
Nodes: TypeAlias = Sequence[Node] | Mapping[int, Node]
"""By `index`."""

_CUT_SHORT = "It has not succeeded, and its finally runs."


class Event(Struct, omit_defaults=True, gc=False):
    """Something that happened in a run. Fields that do not apply to its kind are None."""

    event: EventKind
    version: int = 1
    run: str = ""
    seq: int = 0
    time: float = 0.0
    """Seconds since the Unix epoch."""
    op_id: str | None = None
    node: int | None = None
    """The node's place in the plan, counted from 0, parents first. The instances in a loop share it."""
    op: str | None = None
    attempt: int | None = None
    state: State | None = None
    effect: Effect | None = None
    failure: Failure | None = None
    any_failed: bool | None = None
    result: Result | None = None
    cap: str | None = None
    args: Json = None
    repeatable: bool | None = None
    items: list[Json] | None = None
    winner: str | None = None
    job: str | None = None
    action: str | None = None
    when: str | None = None
    fraction: float | None = None
    message: str | None = None
    executor: str | None = None
    rule: str | None = None
    waits_for: Wanted | None = None
    schema: Json = None
    warning: bool | None = None
    dry_run: bool | None = None
    _read_only: bool = False

    def to_dict(self) -> dict[str, Any]:
        """The event as plain JSON values, as `--json` prints it."""
        fields = {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}
        del fields["_read_only"]
        if self.failure is not None:
            fields["failure"] = msgspec.structs.asdict(self.failure)
        if self.result is not None:
            fields["result"] = self.result.to_dict()
        return fields


def flatten(entry: Entry) -> Event:
    """It shares its values with the entry."""
    event = entry.event
    flat = _flat_move(event) if isinstance(event, typed.Move) else _flat_other(event)
    flat.run, flat.seq, flat.time = entry.run, entry.seq, entry.time
    return flat


def _flat_move(move: typed.Move) -> Event:
    node, state = move.node, typed.state_after(move)
    flat = Event("node_state", op_id=str(move.address), node=node.index, op=node.op, attempt=move.attempt, state=state)
    if isinstance(move, typed.NodeEnded):
        result = move.result
        flat.effect, flat.failure, flat.winner = result.effect, result.failure, move.winner
        flat.rule, flat.action = move.rule, move.choice
        # The children's own events have given the items; repeating them at each level would multiply the journal.
        is_plain = result.items is None or isinstance(node, Call)
        flat.result = result if is_plain else msgspec.structs.replace(result, items=None)
    elif isinstance(move, typed.StepStarted):
        flat.cap, flat.args, flat.executor, flat.rule = move.cap, move.args, move.executor, move.rule
        flat.repeatable, flat._read_only, flat.job = move.repeatable, move.read_only, move.job
    elif isinstance(move, typed.Asked):
        flat.cap, flat.args, flat.executor, flat.rule = move.cap, move.args, move.executor, move.rule
        flat.waits_for, flat.message, flat.schema = move.wanted, move.message, move.schema
    elif isinstance(move, typed.OperatorStarted):
        flat.items = move.items
    return flat


def _flat_other(event: RunEvent) -> Event:
    match event:
        case typed.Progressed(node, address, fraction, message, job, failure, is_warning):
            where: dict[str, Any] = {"op_id": str(address), "node": node.index, "warning": is_warning or None}
            return Event("progress", **where, fraction=fraction, message=message, job=job, failure=failure)
        case typed.CutShort(node, address):
            return Event("progress", op_id=str(address), node=node.index, action="cut_short", message=_CUT_SHORT)
        case typed.RunStarted(description, is_resume):
            return Event("plan_started", action="resume" if is_resume else None, message=description or None)
        case typed.RunEnded(state, result, failure):
            return Event("plan_complete", state=state, any_failed=state != "succeeded", result=result, failure=failure)
        case typed.Decided(node, address, choice):
            return Event("control", action=choice, op_id=str(address), node=node.index)
        case typed.CancelRequested(reason, (node, address, moment)):
            return Event("control", action="cancel", op_id=str(address), node=node.index, when=moment, message=reason)
        case typed.CancelRequested(reason):
            return Event("control", action="cancel", message=reason)
        case typed.StopPointSet(op_id, moment):
            return Event("control", action="stop_at", op_id=op_id, when=moment)
        case typed.PausePointSet(op_id):
            return Event("control", action="pause_at", op_id=op_id)
        case typed.Answered(op_id, action):
            return Event("control", action=action, op_id=op_id)
        case typed.RunPaused():
            return Event("control", action="pause")
        case typed.RunContinued():
            return Event("control", action="continue")
    raise TypeError(f"{type(event).__name__} has no flat form")


def unflatten(flat: Event, nodes: Nodes) -> Entry:
    """Raises ValueError or LookupError if it is no event of a plan with these nodes."""
    if flat.node is None:
        return Entry(flat.run, flat.seq, flat.time, _of_the_run(flat))
    return Entry(flat.run, flat.seq, flat.time, _of_a_node(flat, nodes[flat.node]))


def entries_of(events: Iterable[Event], nodes: Nodes) -> Iterator[Entry]:
    """Raises JournalError."""
    for event in events:
        try:
            yield unflatten(event, nodes)
        except (ValueError, LookupError):
            raise JournalError(
                f"The run {event.run} is damaged: its event {event.seq} does not fit its plan."
            ) from None


_CONTROLS: dict[str | None, Callable[[Event], RunEvent]] = {
    "cancel": lambda flat: typed.CancelRequested(flat.message or ""),
    "stop_at": lambda flat: typed.StopPointSet(flat.op_id or "", cast(Moment, flat.when)),
    "pause_at": lambda flat: typed.PausePointSet(flat.op_id or ""),
    "pause": lambda _: typed.RunPaused(),
    "continue": lambda _: typed.RunContinued(),
}


def _of_the_run(flat: Event) -> RunEvent:
    if flat.event == "plan_started":
        return typed.RunStarted(flat.message or "", flat.action == "resume")
    if flat.event == "plan_complete" and flat.result:
        return typed.RunEnded(cast(RunState, flat.state), flat.result, flat.failure)
    if flat.event != "control":
        raise ValueError(f"a {flat.event} event is incomplete")
    read = _CONTROLS.get(flat.action)
    return read(flat) if read else typed.Answered(flat.op_id or "", flat.action or "")


def _of_a_node(flat: Event, node: Node) -> RunEvent:
    address, attempt = node.at().instance(flat.op_id or ""), flat.attempt or 1
    if flat.result:
        choice = cast(Literal["skip", "keep"] | None, flat.action)
        return typed.NodeEnded(
            node, address, attempt, result=flat.result, winner=flat.winner, rule=flat.rule, choice=choice
        )
    if flat.repeatable is not None:
        sent = flat.cap or "", flat.args, flat.repeatable, flat._read_only, flat.executor, flat.rule, flat.job
        return typed.StepStarted(node, address, attempt, *sent)
    if flat.waits_for:
        question = flat.waits_for, flat.message or "", flat.schema, flat.cap, flat.args, flat.executor, flat.rule
        return typed.Asked(node, address, attempt, *question)
    if flat.state == "paused":
        return typed.NodePaused(node, address, attempt)
    if flat.state == "running" and isinstance(node, Call):
        return typed.StepContinued(node, address, attempt)
    if flat.state == "running":
        return typed.OperatorStarted(node, address, attempt, flat.items)
    if flat.action == "cut_short":
        return typed.CutShort(node, address)
    if flat.event == "progress":
        return typed.Progressed(node, address, flat.fraction, flat.message, flat.job, flat.failure, bool(flat.warning))
    if flat.action == "cancel":
        return typed.CancelRequested(flat.message or "", (node, address, cast(Moment, flat.when)))
    if flat.action in ("rerun", "keep"):
        return typed.Decided(node, address, "rerun" if flat.action == "rerun" else "keep")
    raise ValueError(f"an event of {flat.op_id} is incomplete")
