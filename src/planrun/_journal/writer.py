"""The thread that writes the journal, so that the event loop, and with it a cancel, never waits for the disk."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from planrun._journal.database import connect, explained
from planrun._plan.errors import JournalError


class _Write(NamedTuple):
    work: Callable[[sqlite3.Connection], None]
    then: Callable[[JournalError | None], None]


class Writer:
    """Whatever is waiting when a commit ends goes into the next one, from however many runs."""

    def __init__(self, path: Path, loop: asyncio.AbstractEventLoop) -> None:
        self.path = path
        self.last_error: JournalError | None = None
        self._loop = loop
        self._connection = connect(path)
        self._queue: SimpleQueue[_Write | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="planrun journal", daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[sqlite3.Connection], None], then: Callable[[JournalError | None], None]) -> None:
        """`work` runs in a transaction on the thread. `then` runs on the loop, once that is on disk or has failed."""
        self._queue.put(_Write(work, then))

    async def aclose(self) -> None:
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join)

    def _serve(self) -> None:
        closing = False
        while not closing:
            waiting = [self._queue.get()]
            while not self._queue.empty():
                waiting.append(self._queue.get())
            writes = [write for write in waiting if write]
            closing = len(writes) < len(waiting)
            errors = self._commit(writes) if writes else []
            self.last_error = errors[-1] if errors else None
            with suppress(RuntimeError):  # The loop has closed, and nobody is waiting.
                self._loop.call_soon_threadsafe(_tell, writes, errors)
        self._connection.close()

    def _commit(self, writes: list[_Write]) -> list[JournalError | None]:
        try:
            with explained(self.path, "written"), self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                for write in writes:
                    write.work(self._connection)
        except Exception as error:  # noqa: BLE001
            if len(writes) > 1 and "database is locked" not in str(error):
                # One run's trouble must not cancel the others.
                return [self._commit([write])[0] for write in writes]
            told = error if isinstance(error, JournalError) else JournalError(f"It cannot be recorded: {error!r}.")
            return [told] * len(writes)
        return [None] * len(writes)


def _tell(writes: list[_Write], errors: list[JournalError | None]) -> None:
    for write, error in zip(writes, errors, strict=True):
        write.then(error)
