"""Opens the ledger, one transaction at a time. Writers take turns across processes, so counts stay exact."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from planrun._journal.database import connect, connect_in_memory, explained
from planrun._journal.ledger import Ledger
from planrun._journal.ownership import is_alive

_T = TypeVar("_T")


class LedgerStore:
    def __init__(self, journal: Path | None) -> None:
        """With no journal, they last as long as this object."""
        self._journal = journal
        self._connection: sqlite3.Connection | None = None
        self._turn = threading.Lock()

    @contextmanager
    def ledger(self, *, writing: bool = False) -> Iterator[Ledger]:
        journal = self._journal
        with self._turn, explained(journal or Path("in memory"), "written" if writing else "read"):
            connection = self._connection = self._connection or (connect(journal) if journal else connect_in_memory())
            with connection:
                connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield Ledger(connection, lambda owner: journal is None or is_alive(journal, owner))

    async def transact(self, work: Callable[[Ledger], _T], *, writing: bool = True) -> _T:
        """Off the event loop. Raises JournalError."""

        def in_transaction() -> _T:
            with self.ledger(writing=writing) as ledger:
                return work(ledger)

        return await asyncio.to_thread(in_transaction)

    def close(self) -> None:
        with self._turn:
            if self._connection:
                self._connection.close()
                self._connection = None
