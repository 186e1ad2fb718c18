"""The names of FIST-Mbt's executor package. Implement `Executor` to plug in an executor of your own."""

from planrun._agents.formulas import ability_coverage, split_need_tags
from planrun._agents.protocol import ExecContext, ExecResult, Executor
from planrun._compat.argv import (
    aider_argv,
    atomcode_argv,
    build_command,
    executor_binary,
    external_executors,
    is_external_executor,
)
from planrun._compat.delegate import McpDelegateExecutor, delegate_execute, is_valid_executor
from planrun._compat.failures import (
    CliFailure,
    classify_cli_failure,
    cli_failure_hint,
    cli_retry_policy,
    executor_missing_hint,
)
from planrun._compat.registry import ExecutorRegistry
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
