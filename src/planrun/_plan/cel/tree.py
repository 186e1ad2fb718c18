"""The syntax tree."""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

from msgspec import Struct

Kind: TypeAlias = Literal[
    "literal",  # `value` is the value.
    "name",  # `value` is the name. Until it is resolved, one that skips macros' variables starts with a dot.
    "variable",  # A macro's variable. `value` is its slot.
    "field",  # x.a, or once resolved x['a']. `value` is the field.
    "index",  # x[key]
    "optional_index",  # x[?key] and x.?a
    "has",  # The container and the key. `value` is true if it fails on null.
    "list",
    "map",  # Keys and values, in turn.
    "if_present",  # The ?x of [?x] and {?key: x}.
    "logic",  # `value` is && or ||. It has two or more children.
    "conditional",
    "call",  # `value` is the name of the function, or the operator.
    "method",  # x.f(...), until it is resolved to a call or a macro.
    "macro",  # `value` is its name. The first child is what it works on.
    "template",
]


class Node(Struct, frozen=True, eq=False):
    kind: Kind
    start: int
    end: int
    """The node's text is `source[start:end]`."""
    value: Any = None
    children: "tuple[Node, ...]" = ()
    slots: tuple[int, ...] = ()
    """A macro's variables. Each variable of an expression has a number of its own."""


def walk(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        stack += node.children[::-1]


def text_literal(node: Node) -> str | None:
    return node.value if node.kind == "literal" and type(node.value) is str else None
