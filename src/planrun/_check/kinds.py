"""Each kind of node that a plan can hold, with all its keys."""

from collections.abc import Mapping
from typing import NamedTuple

from planrun._engine.operators import OPERATORS
from planrun._plan.keys import ATTEMPTS, CALL, COMMON, OPERATOR, TASK_KEYS, Key
from planrun._plan.nodes import TASK, Call, Node


class Kind(NamedTuple):
    node: type[Node]
    keys: Mapping[str, Key]
    required: tuple[str, ...]
    about: str


def kinds() -> dict[str, Kind]:
    """By `op`. A task is a `do` too, and stands here as `task`."""
    return {
        **{
            op: Kind(kind, {**COMMON, **OPERATOR, **kind.keys}, kind.required, kind.about)
            for op, kind in OPERATORS.items()
            if kind.is_written
        },
        "do": Kind(Call, COMMON | CALL, ("cap",), "Calls one tool."),
        TASK: Kind(Call, COMMON | TASK_KEYS | ATTEMPTS, ("task",), "Hands work to a coding agent."),
    }
