"""Where a run stands, worked out from its plan and its events."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator

from planrun._plan.errors import JournalError
from planrun._plan.nodes import Call, Node, parents_of, walk
from planrun._plan.results import ACTIVE, UNFINISHED, State, is_failure
from planrun._plan.wording import suggest
from planrun._record.flat import Event, Moment
from planrun._record.rows import Row

_RECENT = 200
_TURN = r"\[(?:0|[1-9][0-9]*)\]"


class RunView:
    def __init__(self, run_id: str, plan: Node, events: Iterable[Event] = ()) -> None:
        self.run_id = run_id
        self.nodes = list(walk(plan))
        self.root = Row(plan, (), None)
        self._parents = parents_of(self.nodes)
        self._rows = {(0, plan.op_id): self.root}
        self._latest: dict[int, Row] = {}
        self.started = 0.0
        self.last_heard = 0.0
        self.end: Event | None = None
        self.cancel_reason: str | None = None
        self.jobs_at_cancel = 0
        self.redone_at = 0
        """The `seq` at which a person last had a result thrown away. What was computed before may be out of date."""
        self.paused = False
        self.stop_points: dict[str, str] = {}
        self.step_states: Counter[State] = Counter()
        self.active: dict[Row, None] = {}
        self.troubled: dict[Row, None] = {}
        """Rows that failed, timed out or were cancelled, in the order that they did."""
        self.recent: deque[Row] = deque(maxlen=_RECENT)
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> Row | None:
        """Take in the next event. Returns the row that it is about, if any."""
        self.last_heard = event.time
        if event.event == "plan_started":
            self.started = self.started or event.time
            self.end, self.cancel_reason, self.paused, self.stop_points = None, None, False, {}
        elif event.event == "plan_complete":
            self.end = event
        elif event.event == "control":
            self._apply_control(event)
        elif event.node is not None and event.op_id is not None:
            row = self._latest[event.node] = self.row(self.nodes[event.node], event.op_id)
            if event.state is None:
                row.fraction, row.message = event.fraction, event.message
                row.job = row.job if event.job is None else event.job
                row.cancel_error = event.failure.message if event.failure else row.cancel_error
            else:
                self._change_state(row, event.state, event)
            return row
        return None

    def questions(self) -> list[Event]:
        return [row.question for row in self.active if row.question]

    def rows(self) -> Iterator[Row]:
        """Those that have been reached."""
        return iter(self._rows.values())

    def reached(self, op_id: str) -> Row:
        """Raises JournalError if the run has not come to that node."""
        rows = {row.op_id: row for row in self.rows()}
        if op_id not in rows:
            raise JournalError(f"The run {self.run_id} has not reached a node {op_id!r}. {suggest(op_id, rows)}")
        return rows[op_id]

    def _apply_control(self, event: Event) -> None:
        if event.action == "cancel":
            self.cancel_reason, self.paused = event.message, False
            self.jobs_at_cancel = sum(row.job is not None for row in self.active)
        elif event.action in ("pause", "continue"):
            self.paused = event.action == "pause"
        elif event.action == "stop_at" and event.op_id and event.when:
            self.stop_points[event.op_id] = event.when
        elif event.action == "rerun" and event.op_id and event.node is not None:
            self._forget(self.row(self.nodes[event.node], event.op_id), event.seq)

    def _forget(self, top: Row, seq: int) -> None:
        """It is as if this node had never been reached, and those above it had not ended."""
        for above in top.ancestors():
            if above.ended:
                self._set_state(above, "running")
                above.ended = above.result = above.last_end = above.winner = None
        last_seq = top.last_seq()
        for row in list(top.subtree()):
            self.redone_at = seq if row.state == "succeeded" else self.redone_at
            self._set_state(row, "pending")
            if row is not top:
                self._rows.pop((row.node.index, row.op_id), None)
        vars(top).update(vars(Row(top.node, top.turn, top.parent)))
        top.seq = last_seq  # A fallback that was at this choice still is.

    def _set_state(self, row: Row, state: State) -> None:
        tallies = [row.parent.child_states] if row.parent else []
        for tally in [*tallies, self.step_states] if isinstance(row.node, Call) else tallies:
            tally[row.state] -= row.state != "pending"
            tally[state] += state != "pending"
        row.state = state
        self.troubled.pop(row, None)
        if state in ACTIVE:
            self.active[row] = None
        else:
            self.active.pop(row, None)

    def row(self, node: Node, op_id: str) -> Row:
        if row := self._rows.get((node.index, op_id)):
            return row
        turn = op_id.removeprefix(node.op_id)
        parent, in_loop = self._parents[node.index]
        above = self.row(parent, parent.op_id + (turn[: turn.rindex("[")] if in_loop else turn))
        numbers = tuple(map(int, turn[1:-1].split("]["))) if turn else ()
        row = self._rows[node.index, op_id] = above.child(node, numbers)
        return row

    def _change_state(self, row: Row, state: State, event: Event) -> None:
        self._set_state(row, state)
        row.attempt, row.result, row.seq = event.attempt or 1, event.result, event.seq
        # The time spent waiting to start is not the node's own.
        row.started = row.started or (None if state == "paused" else event.time)
        row.message = event.message if event.waits_for else None if row.question else row.message
        row.question = event if event.waits_for else None
        row.is_waived = event.action == "skip"
        row.is_entered = row.is_entered or state == "running" or event.args is not None
        if event.args is not None:
            row.args, row.args_seq = event.args, event.seq
        if event.items is not None:
            row.items = event.items
        if event.repeatable is not None:
            row.is_in_flight, row.is_repeatable, row.job = True, event.repeatable, event.job
        if state in UNFINISHED:
            row.ended = None
            return
        row.ended, row.fraction, row.message = event.time, None, None
        row.is_in_flight, row.last_end, row.winner = False, event.result, event.winner
        # A job that may be running still can be asked after, by whoever resumes the run.
        row.job = row.job if event.effect == "unknown" else None
        self.recent.append(row)
        if event.result and is_failure(event.result):
            self.troubled[row] = None

    def _enclosing(self, node: Node) -> Iterator[tuple[Node, bool]]:
        """Each operator above the node, and whether it repeats the node."""
        while above := self._parents.get(node.index):
            yield above
            node = above[0]

    def is_in_a_loop(self, node: Node) -> bool:
        return any(in_loop for _, in_loop in self._enclosing(node))

    def named(self, op_id: str) -> list[Node]:
        """The nodes that have this id, or can have an instance with it."""

        def fits(node: Node) -> bool:
            loops = sum(in_loop for _, in_loop in self._enclosing(node))
            return bool(re.fullmatch(f"(?:{_TURN * loops})?", op_id.removeprefix(node.op_id)))

        return [node for node in self.nodes if op_id.startswith(node.op_id) and fits(node)]

    def has_passed(self, op_id: str, moment: Moment) -> bool:
        """Whether it is too late for that moment of a node, or of one instance. A loop may yet come round again."""
        rows = [row for row in self.rows() if row.op_id == op_id and row.state != "pending"]
        if rows:
            return all(row.ended or (moment == "on_enter" and row.started) for row in rows)
        nodes = self.named(op_id)
        return bool(nodes) and all(map(self._is_left_behind, nodes))

    def _is_left_behind(self, node: Node) -> bool:
        rows = (self._rows.get((above.index, above.op_id)) for above, _ in self._enclosing(node))
        return any(row and row.ended for row in rows)

    def state_of(self, node: Node) -> State:
        """For a node in a loop, the state of the instance that was heard of last."""
        row = self._latest.get(node.index)
        return row.state if row else "pending"
