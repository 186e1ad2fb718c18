"""A task's life cycle, as one table."""

import time
from enum import Enum

from msgspec import Struct, field
from msgspec.structs import replace

_REASON_BYTES = 200
_REASON_HEADING = "\n\nRejected: "


class TaskStatus(Enum):
    """The values are the strings that FIST-Mbt stores."""

    Pending = "待领取"
    Claimed = "已领取"
    Splitting = "拆分中"
    Executing = "执行中"
    Reviewing = "待验收"
    Completed = "已完成"
    Archived = "已归档"
    Rejected = "已打回"
    Paused = "已暂停"


_S = TaskStatus
_MOVES: dict[str, tuple[set[TaskStatus], TaskStatus]] = {
    "claim": ({_S.Pending}, _S.Claimed),
    "split": ({_S.Claimed}, _S.Splitting),
    "execute": ({_S.Claimed, _S.Splitting, _S.Executing}, _S.Executing),
    "submit": ({_S.Executing}, _S.Reviewing),
    "verify": ({_S.Reviewing}, _S.Completed),
    "reject": ({_S.Reviewing}, _S.Rejected),
    "retry": ({_S.Rejected}, _S.Executing),
    "pause": (set(_S) - {_S.Completed, _S.Archived, _S.Paused}, _S.Paused),
    "resume": ({_S.Paused}, _S.Claimed),
    "reopen_task": (set(_S) - {_S.Archived}, _S.Claimed),
    "archive": ({_S.Completed}, _S.Archived),
    "archive by force": ({_S.Completed, _S.Paused, _S.Rejected}, _S.Archived),
}


class Task(Struct, frozen=True):
    """Each move gives a new task, and raises ValueError if the task's status does not allow it."""

    id: str = ""
    project_dir: str = "."
    namespace: str = "default"
    description: str = ""
    status: TaskStatus = TaskStatus.Pending
    assignee: str = ""
    deliverable: str = ""
    completed_by: str = ""
    depends_on: list[str] = []
    need: str = ""
    is_leaf: bool = False
    created_at: float = field(default_factory=time.time)
    updated_at: float = field(default_factory=time.time)

    def _move(self, move: str, **changes: str) -> "Task":
        sources, target = _MOVES[move]
        if self.status not in sources:
            allowed = " or ".join(status.name for status in TaskStatus if status in sources)
            raise ValueError(f"Cannot {move} the task {self.id!r}: it is {self.status.name}, and must be {allowed}.")
        return replace(self, status=target, updated_at=time.time(), **changes)

    def claim(self, assignee: str) -> "Task":
        return self._move("claim", assignee=_name(assignee, "claim", "an assignee"))

    def split(self) -> "Task":
        if self.is_leaf:
            raise ValueError(f"Cannot split the task {self.id!r}: it is a leaf.")
        return self._move("split")

    def execute(self, deliverable: str) -> "Task":
        return self._move("execute", deliverable=deliverable)

    def submit(self) -> "Task":
        return self._move("submit")

    def verify(self, verifier: str) -> "Task":
        return self._move("verify", completed_by=_name(verifier, "verify", "a verifier"))

    def reject(self, reason: str) -> "Task":
        """The description ends with the latest reason alone."""
        short = reason.encode()[:_REASON_BYTES].decode(errors="ignore")
        return self._move(
            "reject", description=self.description.partition(_REASON_HEADING)[0] + _REASON_HEADING + short
        )

    def retry(self) -> "Task":
        return self._move("retry", deliverable="")

    def pause(self) -> "Task":
        return self._move("pause")

    def resume(self) -> "Task":
        return self._move("resume")

    def reopen_task(self) -> "Task":
        cleared = {"assignee": "", "deliverable": ""} if self.status is TaskStatus.Rejected else {}
        return self._move("reopen_task", **cleared)

    def archive(self, *, force: bool = False) -> "Task":
        return self._move("archive by force" if force else "archive")


def _name(name: str, move: str, what: str) -> str:
    if not name.strip():
        raise ValueError(f"To {move} a task, name {what}.")
    return name
