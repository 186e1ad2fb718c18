"""The names of FIST-Mbt's executor package. Implement `Executor` to plug in an executor of your own."""

from planrun._agents.argv import (
    aider_argv,
    atomcode_argv,
    build_command,
    executor_binary,
    external_executors,
    is_external_executor,
)
from planrun._agents.attribution import (
    CliFailure,
    classify_cli_failure,
    cli_failure_hint,
    cli_retry_policy,
    executor_missing_hint,
)
from planrun._agents.protocol import (
    ExecContext,
    ExecResult,
    Executor,
    McpDelegateExecutor,
    delegate_execute,
    is_valid_executor,
)
from planrun._agents.registry import ExecutorRegistry, ability_coverage, split_need_tags
from planrun._record.tasks import Task, TaskStatus

__all__ = [
    "CliFailure",
    "ExecContext",
    "ExecResult",
    "Executor",
    "ExecutorRegistry",
    "McpDelegateExecutor",
    "Task",
    "TaskStatus",
    "ability_coverage",
    "aider_argv",
    "atomcode_argv",
    "build_command",
    "classify_cli_failure",
    "cli_failure_hint",
    "cli_retry_policy",
    "delegate_execute",
    "executor_binary",
    "executor_missing_hint",
    "external_executors",
    "is_external_executor",
    "is_valid_executor",
    "split_need_tags",
]
