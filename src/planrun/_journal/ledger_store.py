"""Opens the ledger, one transaction at a time. Writers take turns across processes, so counts stay exact."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import apsw

from planrun._journal.connection import begin, committing, connect, connect_in_memory
from planrun._journal.database import explained
from planrun._journal.identity import Identity
from planrun._journal.ledger import Ledger
from planrun._journal.ownership import is_alive
from planrun._journal.waiting import off_loop, patiently

_T = TypeVar("_T")


class LedgerStore:
    def __init__(self, journal: Path | None) -> None:
        """With no journal, they last as long as this object."""
        self._journal = journal
        self._path = journal or Path("in memory")
        self._database: apsw.Connection | None = None
        self._identity: Identity | None = None
        self._closers = ExitStack()
        self._turn = threading.Lock()
        # Its own, since tasks that wait for a locked journal would take up all of the event loop's.
        self._threads = ThreadPoolExecutor(32, "planrun ledger")

    @contextmanager
    def ledger(self, *, writing: bool = False) -> Iterator[Ledger]:
        journal = self._journal
        with explained(self._path, "written" if writing else "read"), ExitStack() as turn:
            database = patiently(self._path, partial(self._begin, turn, writing))
            with committing(database):
                yield Ledger(database, lambda owner: journal is None or is_alive(journal, owner))
            if writing and self._identity:
                self._identity.require_same()

    async def transact(self, work: Callable[[Ledger], _T], *, writing: bool = True) -> _T:
        """Off the event loop. Raises JournalError."""

        def in_transaction() -> _T:
            with self.ledger(writing=writing) as ledger:
                return work(ledger)

        return await off_loop(in_transaction, threads=self._threads)

    def close(self) -> None:
        with self._turn:
            self._closers.close()
            self._database = self._identity = None

    def _begin(self, turn: ExitStack, writing: bool) -> apsw.Connection:
        """One that is locked out gives up its turn between tries, so it holds up no reader, and no cancel."""
        with ExitStack() as trying:
            trying.enter_context(self._turn)
            database = self._database or self._open()
            begin(database, writing=writing)
            turn.push(trying.pop_all())
        return database

    def _open(self) -> apsw.Connection:
        with ExitStack() as closers:
            database = closers.enter_context(closing(connect(self._journal) if self._journal else connect_in_memory()))
            if self._journal:
                self._identity = closers.enter_context(closing(Identity(database, self._journal)))
            self._database, self._closers = database, closers.pop_all()
        return database
