"""A plan's nodes, and the ways from one to another."""

import re
from collections.abc import Iterator
from functools import cached_property

from planrun._plan.addresses import TURN, Address
from planrun._plan.nodes import Node, walk
from planrun._plan.operator import Operator


class Tree:
    def __init__(self, root: Node) -> None:
        self.root = root

    @cached_property
    def nodes(self) -> list[Node]:
        """By `index`."""
        return list(walk(self.root))

    @cached_property
    def _parents(self) -> dict[int, tuple[Node, bool]]:
        return {
            child.index: (node, key == "children" and isinstance(node, Operator) and node.is_loop)
            for node in self.nodes
            for key, children in node.parts()
            for child in children
        }

    def above(self, node: Node, address: Address) -> tuple[Node, Address] | None:
        """The instance that this one is a child of."""
        if node.index not in self._parents:
            return None
        parent, repeats = self._parents[node.index]
        return parent, parent.at(address.turns[:-1] if repeats else address.turns)

    def enclosing(self, node: Node) -> Iterator[tuple[Node, bool]]:
        """Each node above this one, the nearest first, and whether it repeats this one."""
        while above := self._parents.get(node.index):
            yield above
            node = above[0]

    def loops_around(self, node: Node) -> int:
        return sum(repeats for _, repeats in self.enclosing(node))

    def named(self, op_id: str) -> list[Node]:
        """The nodes that have this id, or can have an instance with it."""

        def fits(node: Node) -> bool:
            return bool(re.fullmatch(f"(?:{TURN * self.loops_around(node)})?", op_id.removeprefix(node.op_id)))

        return [node for node in self.nodes if op_id.startswith(node.op_id) and fits(node)]
