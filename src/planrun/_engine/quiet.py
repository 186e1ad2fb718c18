"""Tells when no branch of a run can go on, because each has ended or is waiting here."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from planrun._plan.stop import Interrupt, Stop

# From one event or step of a branch to its next, the loop turns a few times for each task that ends or starts.
_IDLE_TURNS = 24


class Quiet:
    def __init__(self, events: Callable[[], int]) -> None:
        """`events` says how many the run has had."""
        self._events = events
        self._busy = {"working": 0, "sending": 0}
        self._changes = 0
        self._changed = asyncio.Event()
        self._watching = {False: asyncio.Lock(), True: asyncio.Lock()}
        self._times_quiet = {False: 0, True: 0}
        self.is_needless = False
        """Once there is nothing left to wait for."""

    @contextmanager
    def busy(self, kind: str) -> Iterator[None]:
        self._busy[kind] += 1
        try:
            yield
        finally:
            self._busy[kind] -= 1
            self.note_change()

    @contextmanager
    def held_up(self) -> Iterator[None]:
        """For one that is sending, and waits for a lock. Its holder may be waiting here."""
        self._busy["sending"] -= 1
        self.note_change()
        try:
            yield
        finally:
            self._busy["sending"] += 1

    def note_change(self) -> None:
        self._changes += 1
        self._changed.set()

    async def wait(self, stop: Stop, despite_sending: bool) -> None:
        """One of those who wait watches for all, so that they go on together."""
        before, watching = self._times_quiet[despite_sending], self._watching[despite_sending]
        if not await stop.acquire(watching):
            return
        try:
            with Interrupt(stop):
                if self._times_quiet[despite_sending] == before:
                    await self._watch(despite_sending)
                    self._times_quiet[despite_sending] += 1
        finally:
            watching.release()

    async def _watch(self, despite_sending: bool) -> None:
        idle, seen = 0, None
        while idle < _IDLE_TURNS and not self.is_needless:
            now = self._changes, self._events()
            idle, seen = idle + 1 if now == seen else 0, now
            if self._busy["working"] or (self._busy["sending"] and not despite_sending):
                self._changed.clear()
                await self._changed.wait()
            else:
                await asyncio.sleep(0)
