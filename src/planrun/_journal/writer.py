"""The thread that writes the journal, so that the event loop, and with it a cancel, never waits for the disk."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import TypeAlias

import apsw

from planrun._journal.connection import begin, committing, connect
from planrun._journal.database import explained, fill_reserve
from planrun._journal.identity import Identity
from planrun._journal.waiting import LOCKED, Patience, Wait
from planrun._plan.errors import JournalError

Work: TypeAlias = Callable[[apsw.Connection], None]
Then: TypeAlias = Callable[[JournalError | None], None]

_COMMITS_A_STAMP = 16


@dataclass(eq=False, slots=True)
class _Write:
    prepare: Callable[[], Iterable[Work]]
    then: Then
    patience: Patience
    left: deque[Work] = field(default_factory=deque)
    error: JournalError | None = None


class Writer:
    """Whatever is waiting when a commit ends goes into the next one, from however many runs."""

    def __init__(self, path: Path, loop: asyncio.AbstractEventLoop) -> None:
        self.path = path
        self.last_error: JournalError | None = None
        self._loop = loop
        with explained(path, "opened"), ExitStack() as closers:
            self._database = closers.enter_context(closing(connect(path)))
            self._identity = closers.enter_context(closing(Identity(self._database, path)))
            self._closers = closers.pop_all()
        fill_reserve(path)
        self._queue: SimpleQueue[_Write | None] = SimpleQueue()
        self._writes: list[_Write] = []
        self._commits = 0
        self._is_closing = False
        self._patience = Patience(lambda: self._is_closing)
        self._thread = threading.Thread(target=self._serve, name="planrun journal", daemon=True)
        self._thread.start()

    def submit(self, prepare: Callable[[], Iterable[Work]], then: Then, patience: Patience) -> None:
        """`prepare` runs on the thread, with no lock held, and each work that it gives runs in a later transaction than
        the one before. `then` runs on the loop, once all are on disk or one has failed.
        """
        self._queue.put(_Write(prepare, then, patience))

    async def aclose(self) -> None:
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join)

    def _serve(self) -> None:
        wait = None
        with self._closers:
            while self._writes or not self._is_closing:
                self._take_in()
                try:
                    self._commit(self._next_batch())
                    wait = None
                except LOCKED:
                    wait = wait or Wait(self.path)
                    for write in self._writes:
                        if write.patience.has_run_out(wait.since) or self._patience.has_run_out(wait.since):
                            write.error = wait.given_up()
                    wait.go_on()
                self._tell()
                wait = wait if self._writes else None

    def _take_in(self) -> None:
        while not (self._writes or self._is_closing) or not self._queue.empty():
            if write := self._queue.get():
                self._writes.append(write)
                try:
                    write.left.extend(write.prepare())
                except Exception as error:  # noqa: BLE001
                    write.error = _told(error)
            else:
                self._is_closing = True

    def _next_batch(self) -> list[_Write]:
        """None overtakes one that has more to come."""
        batch = []
        for write in self._writes:
            if write.left and not write.error:
                batch.append(write)
                if len(write.left) > 1:
                    break
        return batch

    def _commit(self, batch: list[_Write]) -> None:
        if not batch:
            return
        try:
            self._transact(batch)
        except LOCKED:
            raise
        except Exception as error:  # noqa: BLE001
            if len(batch) == 1:
                batch[0].error = self._explain(error)
                return
            for write in batch:  # One run's trouble must not cancel the others.
                self._commit([write])
        else:
            for write in batch:
                write.left.popleft()

    def _transact(self, batch: list[_Write]) -> None:
        begin(self._database)
        with committing(self._database):
            if self._commits % _COMMITS_A_STAMP == 0:
                self._identity.require_same()
                self._identity.advance()
            for write in batch:
                write.left[0](self._database)
        self._identity.require_same()
        self._commits += 1

    def _explain(self, error: Exception) -> JournalError:
        try:
            with explained(self.path, "written"):
                self._identity.require_same()  # That would be the cause of whatever else went wrong.
                raise error
        except Exception as cause:  # noqa: BLE001
            return _told(cause)

    def _tell(self) -> None:
        if ended := [write for write in self._writes if write.error or not write.left]:
            self._writes = [write for write in self._writes if write.left and not write.error]
            self.last_error = ended[-1].error
            with suppress(RuntimeError):  # The loop has closed, and nobody is waiting.
                self._loop.call_soon_threadsafe(_call_back, ended)


def _told(error: Exception) -> JournalError:
    return error if isinstance(error, JournalError) else JournalError(f"It cannot be recorded: {error!r}.")


def _call_back(writes: list[_Write]) -> None:
    for write in writes:
        write.then(write.error)
