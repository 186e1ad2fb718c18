"""The one event type. The journal stores it, and every face shows or translates it."""

from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from planrun._plan.nodes import Call, Json, Node
from planrun._plan.questions import Wanted
from planrun._plan.results import Effect, Failure, Result, State

EventKind: TypeAlias = Literal["plan_started", "node_state", "progress", "control", "plan_complete"]
Moment: TypeAlias = Literal["on_enter", "on_complete"]
MOMENTS: dict[str, Moment] = {
    "on_enter": "on_enter",
    "before": "on_enter",
    "on_complete": "on_complete",
    "after": "on_complete",
}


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

    def to_dict(self) -> dict[str, Any]:
        """The event as plain JSON values, as `--json` prints it."""
        fields = {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}
        if self.failure is not None:
            fields["failure"] = msgspec.structs.asdict(self.failure)
        if self.result is not None:
            fields["result"] = self.result.to_dict()
        return fields


def node_state(node: Node, op_id: str, state: State, attempt: int = 1) -> Event:
    return Event("node_state", op_id=op_id, node=node.index, op=node.op, attempt=attempt, state=state)


def node_ended(node: Node, op_id: str, result: Result, attempt: int = 1) -> Event:
    event = node_state(node, op_id, result.state, attempt)
    event.effect = result.effect
    event.failure = result.failure
    # The children's own events have given the items; repeating them at each level would multiply the journal.
    plain = isinstance(node, Call) or result.items is None
    event.result = result if plain else msgspec.structs.replace(result, items=None)
    return event
