"""Keeps a reduce linear when its step adds to a list or a map.

`total + [x]` and `merge(total, {k: v})` would copy the total in every turn. Where nothing else can see the old total,
it is copied once and then changed in place. The same goes for a field of the total, as in
`{'sum': t.sum + x, 'rows': t.rows + [x]}`.
"""

from planrun._plan.cel.errors import EvaluationError
from planrun._plan.cel.frames import Code, Frame, placed
from planrun._plan.cel.functions import FUNCTIONS
from planrun._plan.cel.tree import Node, text_literal, walk
from planrun._plan.cel.values import Value

# What these give never holds their argument itself.
_INSPECTING = frozenset({"size", "in", "==", "!=", "contains", "last", "first", "sum", "keys", "values", "tail"})


def find(reduce: Node) -> list[list[Node]]:
    """For the total and for each of its fields, the additions that may change it in place."""
    slot, outcomes = reduce.slots[0], _outcomes(reduce.children[2])
    whole = _Place(slot, None)
    found = [whole.additions(outcomes)]
    changed = [outcome for outcome in outcomes if not whole.is_at(outcome)]
    if changed and all(outcome.kind == "map" for outcome in changed):
        for field in [text_literal(key) for key in changed[0].children[::2]][:16]:
            place = _Place(slot, field)
            own: list[Node] = []
            others: list[Node] = []
            for outcome in changed:
                for key, value in zip(outcome.children[::2], outcome.children[1::2], strict=True):
                    if field is not None and text_literal(key) == field:
                        own += _outcomes(value)
                    else:
                        others += key, value
            if not any(map(place.is_seen_by, others)):
                found.append(place.additions(own))
    return [additions for additions in found if additions]


def _outcomes(node: Node) -> list[Node]:
    if node.kind != "conditional":
        return [node]
    return _outcomes(node.children[1]) + _outcomes(node.children[2])


class _Place:
    """The total, or one of its fields."""

    def __init__(self, slot: int, field: str | None) -> None:
        self._slot = slot
        self._field = field

    def _is_total(self, node: Node) -> bool:
        return node.kind == "variable" and node.value == self._slot

    def is_at(self, node: Node) -> bool:
        if self._field is None:
            return self._is_total(node)
        return node.kind == "field" and node.value == self._field and self._is_total(node.children[0])

    def is_seen_by(self, root: Node) -> bool:
        nodes = list(walk(root))
        elsewhere = {node.children[0] for node in nodes if node.kind == "field" and node.value != self._field}
        return any(self._is_total(node) and (self._field is None or node not in elsewhere) for node in nodes)

    def _is_kept_by(self, node: Node) -> bool:
        """Whether the node's value may hold the container itself, and not only what is in it."""
        if self.is_at(node) or self._is_total(node):
            return True
        if node.kind == "field" and self._is_total(node.children[0]):
            return False
        inspects = node.kind in ("field", "index", "optional_index", "has") or (
            node.kind == "call" and node.value in _INSPECTING
        )
        return any(self._is_kept_by(child) for child in node.children if not (inspects and self.is_at(child)))

    def additions(self, outcomes: list[Node]) -> list[Node]:
        found: list[Node] = []
        for outcome in outcomes:
            chain = []
            node = outcome
            while node.kind == "call" and node.value in ("+", "merge") and len(node.children) == 2:
                chain.append(node)
                node = node.children[0]
            if not self.is_at(node):
                if self._is_kept_by(outcome):
                    return []
            elif chain:
                # Only the innermost operand is evaluated before the first change.
                *later, first = (addition.children[1] for addition in chain)
                if self._is_kept_by(first) or any(map(self.is_seen_by, later)):
                    return []
                found += chain
        return found


def grow(node: Node, parts: list[Code], owner: int) -> Code:
    """The slot `owner` holds the copy that this reduce has made, and so may change."""
    function, (total_of, more_of) = FUNCTIONS[node.value], parts
    container: Value = list if node.value == "+" else dict

    def run(frame: Frame) -> Value:
        budget, total, more = frame[0], total_of(frame), more_of(frame)
        if total is frame[owner] and type(total) is container and type(more) is container:
            budget.spend(len(more) * (1 if container is list else 8))
            (total.extend if container is list else total.update)(more)
            return total
        if container is list and type(total) is str and type(more) is str:
            budget.write(len(more))
            budget.spend(len(total) >> 9)  # The old text is dropped, so its copy takes only time.
            return total + more
        try:
            made = frame[owner] = function.choose(total, more)(budget, total, more)
        except EvaluationError as error:
            raise placed(error, node, frame, total, more) from None
        return made

    return run
