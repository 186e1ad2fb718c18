"""Tasks and their life cycle, as programs see them."""

import builtins
import os
from collections.abc import Callable, Iterable
from typing import Any, Self

from planrun._agents.tasks import board
from planrun._agents.tasks.costs import usage_of
from planrun._record.tasks import Task, TaskStatus
from planrun._service.opening import open_ledger


class TaskBoard:
    """The tasks in a journal. A move that a task's status does not allow, or an unknown id, raises ValueError."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        """The default is the journal that the command line uses."""
        self._ledger_store = open_ledger(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._ledger_store.close()

    def create(
        self,
        description: str,
        *,
        id: str | None = None,
        project_dir: str = ".",
        namespace: str = "default",
        need: str = "",
        depends_on: Iterable[str] = (),
        is_leaf: bool = False,
    ) -> Task:
        task = Task(
            id or board.new_id(),
            project_dir,
            namespace,
            description,
            depends_on=[*depends_on],
            need=need,
            is_leaf=is_leaf,
        )
        with self._ledger_store.ledger(writing=True) as ledger:
            return board.create(ledger, task)

    def get(self, task_id: str) -> Task:
        with self._ledger_store.ledger() as ledger:
            return board.find(ledger, task_id)

    def list(self, status: TaskStatus | None = None, namespace: str | None = None) -> builtins.list[Task]:
        """The oldest first."""
        with self._ledger_store.ledger() as ledger:
            return ledger.tasks(status, namespace)

    def claim(self, task_id: str, assignee: str) -> Task:
        return self._move(task_id, lambda task: task.claim(assignee))

    def split(self, task_id: str) -> Task:
        return self._move(task_id, Task.split)

    def execute(
        self, task_id: str, deliverable: str, *, tokens_in: int = 0, tokens_out: int = 0, cost: float = 0.0
    ) -> Task:
        with self._ledger_store.ledger(writing=True) as ledger:
            return board.execute(ledger, task_id, deliverable, usage_of("", tokens_in, tokens_out, cost))

    def submit(self, task_id: str) -> Task:
        return self._move(task_id, Task.submit)

    def verify(self, task_id: str, verifier: str) -> Task:
        """It raises the assignee's trust, unless the verifier is the assignee."""
        with self._ledger_store.ledger(writing=True) as ledger:
            return board.verify(ledger, task_id, verifier)

    def reject(self, task_id: str, reason: str) -> Task:
        with self._ledger_store.ledger(writing=True) as ledger:
            return board.reject(ledger, task_id, reason)

    def retry(self, task_id: str) -> Task:
        return self._move(task_id, Task.retry)

    def pause(self, task_id: str) -> Task:
        return self._move(task_id, Task.pause)

    def resume(self, task_id: str) -> Task:
        return self._move(task_id, Task.resume)

    def reopen_task(self, task_id: str) -> Task:
        return self._move(task_id, Task.reopen_task)

    def archive(self, task_id: str, *, force: bool = False) -> Task:
        return self._move(task_id, lambda task: task.archive(force=force))

    def load(self) -> dict[str, int]:
        """By executor. One that is left out has none."""
        with self._ledger_store.ledger() as ledger:
            return dict(ledger.load())

    def trust(self) -> dict[str, float]:
        """By executor. One that is left out has 0.5."""
        with self._ledger_store.ledger() as ledger:
            return ledger.trust()

    def cost_stats(self) -> dict[str, Any]:
        with self._ledger_store.ledger() as ledger:
            return board.cost_stats(ledger)

    def _move(self, task_id: str, change: Callable[[Task], Task]) -> Task:
        with self._ledger_store.ledger(writing=True) as ledger:
            return board.move(ledger, task_id, change)
