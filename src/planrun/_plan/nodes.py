"""The nodes of a plan. They are plain data, and the journal stores them as they are here.

A value that is computed when its node is reached is a template: JSON in which `{"$cel": TEXT}` stands for a value.
"""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, TypeAlias

from msgspec import Struct, field

Json: TypeAlias = Any
CEL = "$cel"
TASK = "task"
"""What a task has in place of a cap."""


class _Node(Struct, kw_only=True, omit_defaults=True, tag_field="op", gc=False):
    op: ClassVar[str]
    index: int
    """The node's place in the tree: parents first, children before `finally`, from 0."""
    op_id: str = ""
    description: str = ""
    when: Json = True
    bind: str | None = None
    timeout: float | None = None
    lock: str | None = None


class Call(_Node, kw_only=True, tag="do"):
    op: ClassVar[str] = "do"
    cap: str = ""
    provider: str = ""
    """With `tool`, what the check found that `cap` means."""
    tool: str = ""
    args: Json = {}
    computed: bool = False
    """Whether `args` is a template. If not, it is sent as it stands."""
    idempotent: bool = False
    retry: int = 0
    until: Json = None
    every: float = 1.0
    is_task: bool = False
    """A task has no tool. Its `args` are its own keys: `task`, `need`, `check` and so on."""

    @property
    def title(self) -> str:
        return TASK if self.is_task else f"{self.provider}.{self.tool}"


class Operator(_Node, kw_only=True):
    children: list["Node"] = []
    result: Json = None
    cleanup: list["Node"] = field(default=[], name="finally")


class Sequence(Operator, kw_only=True, tag="sequence"):
    op: ClassVar[str] = "sequence"


class Fallback(Operator, kw_only=True, tag="fallback"):
    op: ClassVar[str] = "fallback"


class Race(Operator, kw_only=True, tag="race"):
    op: ClassVar[str] = "race"


class Parallel(Operator, kw_only=True, tag="parallel"):
    op: ClassVar[str] = "parallel"
    max_parallel: int | None = None
    fail_fast: bool = False


class ForEach(Operator, kw_only=True, tag="for_each"):
    op: ClassVar[str] = "for_each"
    items: Json = field(default=[], name="in")
    item_name: str = field(default="item", name="as")
    max_parallel: int = 1
    fail_fast: bool = True


AnyOperator: TypeAlias = Sequence | Fallback | Race | Parallel | ForEach
Node: TypeAlias = Call | AnyOperator


def walk(root: Node) -> Iterator[Node]:
    """Every node, in the order of `index`."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        if not isinstance(node, Call):
            stack += reversed(node.cleanup)
            stack += reversed(node.children)


def steps_in(root: Node) -> list[Call]:
    return [node for node in walk(root) if isinstance(node, Call)]


def parents_of(nodes: Iterable[Node]) -> dict[int, tuple[Node, bool]]:
    """By each child's index, its parent, and whether that runs it once for each item."""
    return {
        child.index: (node, in_body and isinstance(node, ForEach))
        for node in nodes
        if not isinstance(node, Call)
        for children, in_body in ((node.children, True), (node.cleanup, False))
        for child in children
    }
