"""Collects what is wrong with a plan, so that one refusal can report it all."""

from collections.abc import Iterable

from planrun._plan.errors import PlanError, Problem
from planrun._plan.nodes import Node


class Problems:
    def __init__(self) -> None:
        self._found: dict[int, list[tuple[str, str, str]]] = {}

    def add(self, index: int, key: str, message: str, hint: str = "") -> None:
        """Note a problem with the node at `index`, under `key` if that is not empty."""
        self._found.setdefault(index, []).append((key, message, hint))

    def raise_if_any(self, root: Node) -> None:
        if self._found:
            raise PlanError(self.placed(root))

    def placed(self, root: Node) -> Iterable[Problem]:
        stack: list[tuple[Node, str]] = [(root, "")]
        while stack:
            node, path = stack.pop()
            for key, message, hint in self._found.get(node.index, ()):
                yield Problem(f"{path}{key}".rstrip(".: ") or "plan", message, hint, node.op_id)
            for key, nodes in reversed(node.parts()):
                stack += reversed([(child, path + node.place_of(key, at)) for at, child in enumerate(nodes)])


def dotted(start: str, path: Iterable[str | int]) -> str:
    return start + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
