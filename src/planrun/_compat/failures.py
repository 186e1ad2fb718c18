"""FIST-Mbt's reading of a process runner's error text: what failed, whether to try another model, and what to do."""

from enum import Enum

from planrun._agents.protocol import MISSING_PROGRAM_HINT


class CliFailure(Enum):
    DispatchFailed = "DISPATCH_FAILED"
    Timeout = "TIMEOUT"
    NotExecutable = "NOT_EXECUTABLE"
    SignalKilled = "SIGNAL_KILLED"
    NonZeroExit = "NONZERO_EXIT"
    Unknown = "UNKNOWN"

    def label(self) -> str:
        return self.value

    def to_repr(self) -> str:
        return self.name

    def equal(self, other: "CliFailure") -> bool:
        return self is other

    def not_equal(self, other: "CliFailure") -> bool:
        return self is not other


_POLICIES = {
    CliFailure.DispatchFailed: (False, "our side broke. The model never ran, so it is neither charged nor blamed."),
    CliFailure.Timeout: (False, "time ran out. A retry would redo everything, and the work may be on disk already."),
    CliFailure.NotExecutable: (False, "every model would fail alike. Fix the install or PATH."),
    CliFailure.SignalKilled: (True, "it crashed or was killed. Mark the model as unreliable and move on."),
    CliFailure.NonZeroExit: (True, "it ran and the result was bad. Another model may do better."),
    CliFailure.Unknown: (True, "there is no evidence, so one more try is the cautious choice."),
}
_HINTS = {
    CliFailure.DispatchFailed: "The fault is ours. Report the receipt and the raw error; do not reinstall anything.",
    CliFailure.Timeout: (
        "{name} started but did not finish. Inspect the tree and its diff before you dispatch the task again; "
        "raise timeout_ms, or split the task."
    ),
    CliFailure.NotExecutable: MISSING_PROGRAM_HINT,
    CliFailure.SignalKilled: (
        "{name} was ended by a signal. Suspect a crash or a lack of memory, not a missing program. "
        "Report it with its stderr, and trust the files on disk."
    ),
    CliFailure.NonZeroExit: "{name} exists, and it ran. Read the error and its stderr, and trust the files on disk.",
    CliFailure.Unknown: "The failure of {name} could not be attributed. Judge from the raw error.",
}


def classify_cli_failure(error: str) -> CliFailure:
    # FIST-Mbt's words for "dispatch failed" and "result unparseable".
    if "子进程调度失败" in error or "结果 JSON 解析失败" in error:
        return CliFailure.DispatchFailed
    if "timeout after" in error:
        return CliFailure.Timeout
    if "ENOENT" in error or "EACCES" in error or "spawn" in error:
        return CliFailure.NotExecutable
    if error.strip() == "exit code -1":
        return CliFailure.SignalKilled
    return CliFailure.NonZeroExit if "exit code" in error else CliFailure.Unknown


def cli_retry_policy(kind: CliFailure) -> tuple[bool, str]:
    """Whether to try another model, and why."""
    retry, reason = _POLICIES[kind]
    return retry, f"{kind.label()}: {reason}"


def executor_missing_hint(name: str) -> str:
    return cli_failure_hint(name, CliFailure.NotExecutable)


def cli_failure_hint(name: str, kind: CliFailure) -> str:
    return _HINTS[kind].format(name=name)
