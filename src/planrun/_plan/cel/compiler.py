"""Turns a resolved tree into closures. They keep no state, so a program can run on several threads at once."""

from operator import itemgetter

from planrun._plan.cel import accumulating, comprehensions
from planrun._plan.cel.closures import BUILDERS
from planrun._plan.cel.frames import UNSET, Code, Frame, unwanted
from planrun._plan.cel.macros import MACROS
from planrun._plan.cel.tree import Node, walk
from planrun._plan.cel.values import NONE, Optional, Value

_PRICES = {"call": 2, "list": 8, "map": 16, "macro": 12}


def cost_of(root: Node) -> int:
    """The price of evaluating each node once. What depends on the values is paid where they are met."""
    return sum(_PRICES.get(node.kind, 1) for node in walk(root))


class Compiler:
    def __init__(self, slots: int) -> None:
        self.slots = slots
        """The size of the frame, so far."""
        self._varying: set[int] = set()
        """The variables in view that change from one turn of a loop to the next."""
        self._reads: list[int] = []
        """Each use of a variable, so far."""
        self._bindings: dict[int, Code] = {}
        self._growing: dict[Node, int] = {}

    def _new_slot(self) -> int:
        self.slots += 1
        return self.slots - 1

    def compile(self, node: Node) -> Code:
        if node.kind == "variable":
            self._reads.append(node.value)
            return self._bindings.get(node.value) or itemgetter(node.value)
        first_read = len(self._reads)
        if node.kind == "macro":
            code = self._macro(node)
        else:
            parts = list(map(self.compile, node.children))
            if node in self._growing:
                return accumulating.grow(node, parts, self._growing[node])
            code = BUILDERS[node.kind](node, parts)
        # What is the same in every turn, such as the list in `x in b.map(...)`, is worked out once.
        if self._varying and node.kind != "literal" and self._varying.isdisjoint(self._reads[first_read:]):
            return _once(code, self._new_slot())
        return code

    def _macro(self, node: Node) -> Code:
        outside = 2 if node.value == "reduce" else 1
        parts = list(map(self.compile, node.children[:outside]))
        owners = []
        if node.value == "reduce":
            for additions in accumulating.find(node):
                owners.append(self._new_slot())
                self._growing |= dict.fromkeys(additions, owners[-1])
        elif node.value == "cel.bind":
            self._bindings[node.slots[0]] = _once(parts[0], node.slots[0])
        if MACROS[node.value].loops or self._varying:
            self._varying.update(node.slots)
        parts += map(self.compile, node.children[outside:])
        self._varying.difference_update(node.slots)
        if not MACROS[node.value].loops:
            return _bind(node, parts) if node.value == "cel.bind" else _optional(node, parts)
        return comprehensions.build(node, parts, 1 + sum(map(cost_of, node.children[outside:])), owners)


def _once(code: Code, slot: int) -> Code:
    def run(frame: Frame) -> Value:
        value = frame[slot]
        if value is UNSET:
            value = frame[slot] = code(frame)
        return value

    return run


def _bind(node: Node, parts: list[Code]) -> Code:
    slot, body = node.slots[0], parts[1]

    def run(frame: Frame) -> Value:
        frame[slot] = UNSET  # Its value is worked out when it is first read.
        return body(frame)

    return run


def _optional(node: Node, parts: list[Code]) -> Code:
    name, (target, other) = node.value, parts

    def run(frame: Frame) -> Value:
        optional = target(frame)
        if type(optional) is not Optional:
            hint = f"Write x.?field.{name}(...), or x == null ? default : x."
            raise unwanted(node.children[0], frame, optional, f"an optional, for {name}", hint)
        if optional is NONE:
            return NONE if node.slots else other(frame)
        if not node.slots:
            return optional if name == "or" else optional.value
        frame[node.slots[0]] = optional.value
        return Optional(other(frame)) if name == "optMap" else other(frame)

    return run
