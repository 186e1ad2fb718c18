"""FIST-Mbt's executor that hands a task over to a client."""

import json
from typing import Self

from planrun._agents.protocol import DELEGATE, MANUAL, ExecContext, ExecResult
from planrun._record.tasks import Task

_NOTICE = "The task's context is prepared. Waiting for the client to do the work."
_INSTRUCTION = "Do the task, then report the deliverable through the `execute` tool."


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
