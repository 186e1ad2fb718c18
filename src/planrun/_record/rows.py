"""One instance of a node, in the tree of those that a run has."""

from collections import Counter
from collections.abc import Iterator

from planrun._plan.nodes import Call, ForEach, Json, Node
from planrun._plan.results import Result, State
from planrun._record.flat import Event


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
        self.question: Event | None = None
        """The event with which it began to wait for a person."""
        self.items: list[Json] | None = None
        self.winner: str | None = None
        self.is_entered = False
        """Whether its `when` has held."""
        self.is_waived = False
        """Whether it is skipped because a person said so."""
        self.is_repeatable = False
        self.is_in_flight = False
        """Whether it was sent, and has not ended since."""
        self.last_end: Result | None = None
        """Unlike `result`, it outlasts a pause before the next attempt."""
        self.seq = self.args_seq = 0
        self.children: dict[tuple[int, tuple[int, ...]], Row] = {}
        self.child_states: Counter[State] = Counter()
        """Of the children that have been reached."""

    @property
    def turns(self) -> int:
        return len(self.items or ())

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

    def subtree(self) -> Iterator["Row"]:
        yield self
        for child in self.children.values():
            yield from child.subtree()

    def last_seq(self) -> int:
        return max(row.seq for row in self.subtree())

    def ancestors(self) -> Iterator["Row"]:
        row = self.parent
        while row:
            yield row
            row = row.parent
