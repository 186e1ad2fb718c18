"""Errors inside the package. `program` turns them into a Mistake."""

from collections.abc import Sequence
from typing import Any

from planrun._plan.cel.tree import Node


class InvalidSource(Exception):
    """The text is no expression."""

    def __init__(self, reason: str, at: int, hint: str = "") -> None:
        self.reason = reason
        self.at = at
        self.hint = hint


class EvaluationError(Exception):
    """CEL's error value. `&&`, `||`, `all` and `exists` may absorb it, so it is put in words only at the end."""

    node: Node | None = None
    values: Sequence[Any] = ()
    """The values of the node's first children."""
    last_data: Any = None

    def __init__(self, reason: str = "", hint: str = "") -> None:
        self.reason = reason
        self.hint = hint

    def at(self, node: Node, values: Sequence[Any], last_data: Any = None) -> "EvaluationError":
        if self.node is None:
            self.node, self.values, self.last_data = node, values, last_data
        return self


class WrongType(EvaluationError):
    """The operation is not defined for these kinds of value."""


class Absent(EvaluationError):
    """The container has no such key or index."""


class NotReached(Absent):
    """The output of a node that was never reached."""
