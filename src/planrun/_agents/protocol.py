"""The interface for an executor written in Python."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, Self, overload, runtime_checkable

from planrun._record.tasks import Task

DELEGATE = "McpDelegateExecutor"
MANUAL = "manual"
MISSING_PROGRAM_HINT = (
    "The program of the executor {name} is unavailable. Install it and put it on the server's PATH, or give its "
    "absolute path. Nothing is installed automatically, and nothing is reported as a success."
)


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
