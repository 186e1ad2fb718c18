"""One run's rows in the journal."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import msgspec

from planrun._journal.origin import Origin
from planrun._journal.ownership import Ownership, run_lock
from planrun._journal.reopening import Reopened
from planrun._journal.writer import Writer
from planrun._plan.errors import JournalError
from planrun._plan.nodes import Json, Node
from planrun._record.flat import Event

# Each statement lets go of the interpreter's lock, and a busy event loop is slow to hand it back. So few, and wide.
_ROWS_A_STATEMENT = 250
_STATE_AFTER: dict[str | None, str] = {"pause": "paused", "continue": "running", "cancel": "running"}


@cache
def _insert(rows: int) -> str:
    return "INSERT INTO events VALUES " + ",".join(["(?, ?, CAST(? AS TEXT))"] * rows)


class RunLog:
    def __init__(self, writer: Writer, socket: Path, origin: Origin, reopened: Reopened | None = None) -> None:
        self._writer = writer
        self._socket = socket
        self._origin = origin
        self._is_new = reopened is None
        self._run = reopened.number if reopened else 0
        self._ownership = reopened and reopened.ownership

    async def begin(self, run_id: str, label: str | None, plan: Node, inputs: Mapping[str, Json]) -> None:
        """Claim the id, and store what the run is to do. Raises JournalError."""
        started = time.time()

        def take_up(database: sqlite3.Connection) -> None:
            if not database.execute(
                "UPDATE runs SET state = 'running', ended = NULL WHERE id = ?", [self._run]
            ).rowcount:
                raise JournalError(f"The run {run_id} has just been pruned.")
            origin = msgspec.json.encode(self._origin).decode()
            database.execute("UPDATE plans SET origin = ? WHERE run = ?", [origin, self._run])

        def write(database: sqlite3.Connection) -> None:
            self.release()
            if database.execute("SELECT 1 FROM runs WHERE run_id = ?", [run_id]).fetchone():
                raise JournalError(f"The journal has a run {run_id!r} already. Choose another id.")
            row = (run_id, label, plan.description, started)
            self._run = (
                database.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, 'running', ?, NULL)", row).lastrowid or 0
            )
            parts = [msgspec.json.encode(part).decode() for part in (self._origin, inputs, plan)]
            database.execute("INSERT INTO plans VALUES (?, ?, ?, ?)", [self._run, *parts])
            # Before the commit, so that no one sees the run without an owner.
            self._ownership = Ownership(run_lock(self._writer.path, self._run, started), self._socket)

        done: asyncio.Future[JournalError | None] = asyncio.get_running_loop().create_future()

        def then(error: JournalError | None) -> None:
            if error or done.cancelled():
                self.release()
            if not done.cancelled():
                done.set_result(error)

        self._writer.submit(write if self._is_new else take_up, then)
        try:
            if error := await done:
                raise error
        except asyncio.CancelledError:
            # Nothing ran, so the id is free again, and no run is left to look interrupted.
            def erase(database: sqlite3.Connection) -> None:
                database.execute("DELETE FROM runs WHERE run_id = ? AND started = ?", [run_id, started])

            self._writer.submit(erase, lambda _: self.release())
            raise

    def append(self, events: list[Event], then: Callable[[JournalError | None], None]) -> None:
        def write(database: sqlite3.Connection) -> None:
            for start in range(0, len(events), _ROWS_A_STATEMENT):
                some = events[start : start + _ROWS_A_STATEMENT]
                values = [value for event in some for value in (self._run, event.seq, msgspec.json.encode(event))]
                database.execute(_insert(len(some)), values)
            if states := [_STATE_AFTER[event.action] for event in events if event.action in _STATE_AFTER]:
                database.execute("UPDATE runs SET state = ? WHERE id = ?", [states[-1], self._run])
            if (last := events[-1]).event == "plan_complete":
                database.execute(
                    "UPDATE runs SET state = ?, ended = ? WHERE id = ?", [last.state, last.time, self._run]
                )

        self._writer.submit(write, then)

    def release(self) -> None:
        if self._ownership:
            self._ownership.release()
            self._ownership = None
