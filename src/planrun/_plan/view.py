"""Where a run stands, worked out from its plan and its events."""

import re
from collections import Counter, deque
from collections.abc import Iterator

from planrun._plan.events import Event, Moment
from planrun._plan.nodes import Call, ForEach, Json, Node, walk
from planrun._plan.results import UNFINISHED, Result, State, is_failure

_RECENT = 200
_TURN = r"\[(?:0|[1-9][0-9]*)\]"


class Row:
    """One instance of a node. In a loop, `turn` has the number of the item for each enclosing `for_each`."""

    def __init__(self, node: Node, turn: tuple[int, ...], parent: "Row | None") -> None:
        self.node = node
        self.turn = turn
        self.parent = parent
        self.op_id = node.op_id + "".join(f"[{number}]" for number in turn)
        self.state: State = "pending"
        self.attempt = 1
        self.started: float | None = None
        self.ended: float | None = None
        self.args: Json = None
        self.fraction: float | None = None
        self.message: str | None = None
        self.result: Result | None = None
        self.job: str | None = None
        self.cancel_error: str | None = None
        self.turns = 0
        self.children: dict[tuple[int, tuple[int, ...]], Row] = {}
        self.child_states: Counter[State] = Counter()
        """Of the children that have been reached."""

    @property
    def child_count(self) -> int:
        node = self.node
        if isinstance(node, Call):
            return 0
        return len(node.children) * (self.turns if isinstance(node, ForEach) else 1) + len(node.cleanup)

    def child(self, node: Node, turn: tuple[int, ...]) -> "Row":
        key = (node.index, turn)
        if key not in self.children:
            self.children[key] = Row(node, turn, self)
        return self.children[key]

    def all_children(self, start: int = 0) -> Iterator["Row"]:
        """In plan order from number `start`, with those that have not been reached."""
        node = self.node
        if isinstance(node, Call):
            return
        body = self.child_count - len(node.cleanup)
        for number in range(start, self.child_count):
            if number >= body:
                yield self.child(node.cleanup[number - body], self.turn)
            else:
                turn, place = divmod(number, len(node.children))
                yield self.child(node.children[place], (*self.turn, turn) if isinstance(node, ForEach) else self.turn)

    def ancestors(self) -> Iterator["Row"]:
        row = self.parent
        while row:
            yield row
            row = row.parent


class RunView:
    def __init__(self, run_id: str, plan: Node) -> None:
        self.run_id = run_id
        self.nodes = list(walk(plan))
        self.root = Row(plan, (), None)
        self._parents = {
            child.index: (node, in_loop and isinstance(node, ForEach))
            for node in self.nodes
            if not isinstance(node, Call)
            for children, in_loop in ((node.children, True), (node.cleanup, False))
            for child in children
        }
        self._rows = {(0, plan.op_id): self.root}
        self._latest: dict[int, Row] = {}
        self.started = 0.0
        self.last_heard = 0.0
        self.end: Event | None = None
        self.cancel_reason: str | None = None
        self.jobs_at_cancel = 0
        self.paused = False
        self.stop_points: dict[str, str] = {}
        self.step_states: Counter[State] = Counter()
        self.active: dict[Row, None] = {}
        self.troubled: dict[Row, None] = {}
        """Rows that failed, timed out or were cancelled, in the order that they did."""
        self.recent: deque[Row] = deque(maxlen=_RECENT)

    def apply(self, event: Event) -> Row | None:
        """Take in the next event. Returns the row that it is about, if any."""
        self.last_heard = event.time
        if event.event == "plan_started":
            self.started = event.time
        elif event.event == "plan_complete":
            self.end = event
        elif event.event == "control":
            self._apply_control(event)
        elif event.node is not None and event.op_id is not None:
            row = self._latest[event.node] = self._row(self.nodes[event.node], event.op_id)
            if event.state is None:
                row.fraction, row.message = event.fraction, event.message
                row.job = row.job if event.job is None else event.job
                row.cancel_error = event.failure.message if event.failure else row.cancel_error
            else:
                self._change_state(row, event.state, event)
            return row
        return None

    def rows(self) -> Iterator[Row]:
        """Those that have been reached."""
        return iter(self._rows.values())

    def _apply_control(self, event: Event) -> None:
        if event.action == "cancel":
            self.cancel_reason, self.paused = event.message, False
            self.jobs_at_cancel = sum(row.job is not None for row in self.active)
        elif event.action in ("pause", "continue"):
            self.paused = event.action == "pause"
        elif event.action == "stop_at" and event.op_id and event.when:
            self.stop_points[event.op_id] = event.when

    def _row(self, node: Node, op_id: str) -> Row:
        if row := self._rows.get((node.index, op_id)):
            return row
        turn = op_id.removeprefix(node.op_id)
        parent, in_loop = self._parents[node.index]
        above = self._row(parent, parent.op_id + (turn[: turn.rindex("[")] if in_loop else turn))
        numbers = tuple(map(int, turn[1:-1].split("]["))) if turn else ()
        row = self._rows[node.index, op_id] = above.child(node, numbers)
        return row

    def _change_state(self, row: Row, state: State, event: Event) -> None:
        tallies = [row.parent.child_states] if row.parent else []
        for tally in [*tallies, self.step_states] if isinstance(row.node, Call) else tallies:
            tally[row.state] -= row.state != "pending"
            tally[state] += 1
        row.state, row.attempt, row.result = state, event.attempt or 1, event.result
        # The time spent waiting to start is not the node's own.
        row.started = row.started or (None if state == "paused" else event.time)
        row.args = row.args if event.args is None else event.args
        row.turns = row.turns if event.items is None else len(event.items)
        self.troubled.pop(row, None)
        if state in UNFINISHED:
            row.ended = None
            self.active[row] = None
            return
        row.ended, row.fraction, row.message, row.job = event.time, None, None, None
        self.active.pop(row, None)
        self.recent.append(row)
        if event.result and is_failure(event.result):
            self.troubled[row] = None

    def _enclosing(self, node: Node) -> Iterator[tuple[Node, bool]]:
        """Each operator above the node, and whether it repeats the node."""
        while above := self._parents.get(node.index):
            yield above
            node = above[0]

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
