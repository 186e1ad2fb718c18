"""The interface for an executor written in Python, and the one that hands a task over to a client."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, Self, overload, runtime_checkable

from planrun._record.tasks import Task

DELEGATE = "McpDelegateExecutor"
MANUAL = "manual"

_NOTICE = "The task's context is prepared. Waiting for the client to do the work."
_INSTRUCTION = "Do the task, then report the deliverable through the `execute` tool."


@dataclass(frozen=True)
class ExecContext:
    project_dir: str
    task_id: str
    description: str
    assignee: str

    @classmethod
    def new(cls, project_dir: str, task_id: str, description: str, assignee: str) -> Self:
        return cls(project_dir, task_id, description, assignee)


class _BuilderOrFlag:
    """FIST-Mbt has a constructor and a field that are both called `ok`."""

    @overload
    def __get__(self, result: None, owner: "type[ExecResult]") -> "Callable[..., ExecResult]": ...
    @overload
    def __get__(self, result: "ExecResult", owner: "type[ExecResult]") -> bool: ...
    def __get__(self, result: "ExecResult | None", owner: "type[ExecResult]") -> Any:
        if result is None:
            return lambda deliverable, executor: owner(True, deliverable, executor)
        return vars(result)["ok"]

    def __set__(self, result: "ExecResult", flag: bool) -> None:
        vars(result)["ok"] = flag


@dataclass(frozen=True)
class ExecResult:
    """`ExecResult.ok(deliverable, executor)` builds a success, and `result.ok` says whether it is one."""

    if TYPE_CHECKING:
        ok: _BuilderOrFlag = _BuilderOrFlag()
    else:
        ok: bool
    deliverable: str = ""
    executor: str = ""
    model: str = ""
    tokens_in: int = 0
    tokens_out: int = 0
    cost: float = 0.0
    duration_ms: int = 0
    error_msg: str = ""

    @classmethod
    def fail(cls, error_msg: str, executor: str) -> Self:
        return cls(False, executor=executor, error_msg=error_msg)

    def with_tokens(self, tokens_in: int, tokens_out: int, cost: float) -> Self:
        return replace(self, tokens_in=tokens_in, tokens_out=tokens_out, cost=cost)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


# Set afterwards, or the dataclass would take the builder for the field's default.
if not TYPE_CHECKING:
    ExecResult.ok = _BuilderOrFlag()


@runtime_checkable
class Executor(Protocol):
    def name(self) -> str: ...

    def run(self, task: Task, ctx: ExecContext) -> ExecResult | Awaitable[ExecResult]:
        """Do the task. It may be a plain method or an async one."""


class _Name(str):
    """The delegate's name is both a field and the interface's method."""

    def __call__(self) -> str:
        return str(self)


class McpDelegateExecutor:
    """Starts nothing. Its success means that the task was handed over, not that it is done."""

    def __init__(self, name: str = DELEGATE) -> None:
        self.name = _Name(name)

    @classmethod
    def new(cls) -> Self:
        return cls()

    @classmethod
    def with_name(cls, name: str) -> Self:
        return cls(name)

    def run(self, task: Task, ctx: ExecContext) -> ExecResult:
        context = {
            "executor": self.name(),
            "task_id": ctx.task_id,
            "project_dir": ctx.project_dir,
            "description": ctx.description,
            "assignee": ctx.assignee,
            "instruction": _INSTRUCTION,
        }
        compact = json.dumps(context, ensure_ascii=False, separators=(",", ":"))
        return ExecResult.ok(f"{_NOTICE}\ntask_context: {compact}", self.name())


def delegate_execute(task: Task, ctx: ExecContext) -> ExecResult:
    return McpDelegateExecutor().run(task, ctx)


def is_valid_executor(name: str) -> bool:
    """Whether it is one of the two names that every registry starts with."""
    return name in (DELEGATE, MANUAL)
