"""Locks by name, which the runs of one runtime share.

A lock keeps two things from acting at once. So a holder that may be acting still does not simply hand it on.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple
from weakref import WeakSet, WeakValueDictionary

from planrun._plan.addresses import Address
from planrun._plan.results import Result, failed
from planrun._plan.stop import Interrupt, Stop
from planrun._record.safety import rules_for

# A resumed run comes back to its holders at once, unless they wait behind the very node that wants the lock.
_RETURN_SECONDS = 5


class Holder(NamedTuple):
    run_id: str
    address: Address


class Locks:
    """A lock is forgotten when nobody holds or wants it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self.runs: WeakSet[RunLocks] = WeakSet()

    def __getitem__(self, name: Hashable) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())


class Claim:
    """One node's hold on its lock. A step gives it up while it is paused, and takes it again."""

    def __init__(
        self, lock: asyncio.Lock, acquire: Callable[[Stop], Awaitable[bool]], refusal: Callable[[], Result | None]
    ) -> None:
        self._lock = lock
        self._acquire = acquire
        self._refusal = refusal
        self._is_held = False
        self.waiting: Callable[[], AbstractContextManager[None]] = nullcontext
        """Entered while it waits for the lock."""

    async def take(self, stop: Stop) -> Result | None:
        """None once the node has the lock, and else how it ends."""
        if self._is_held:
            return None
        with self.waiting():
            self._is_held = await self._acquire(stop)
        return self._refusal() if self._is_held else stop.result("none")

    def release(self) -> None:
        if self._is_held:
            self._is_held = False
            self._lock.release()


class RunLocks:
    """The locks as one run sees them. It knows nothing of what went wrong before it started, since its planner does."""

    def __init__(self, locks: Locks, run_id: str, holders: Mapping[str, Mapping[Address, bool]] | None = None) -> None:
        """`holders` is given on resume, which decides whatever this run had left in doubt."""
        self._locks = locks
        self._run_id = run_id
        self._in_doubt: dict[str, set[Holder]] = {}
        self.expect_back(holders or {})
        self._returned = asyncio.Event()
        self.claims: dict[Address, Claim] = {}
        """Of the nodes that have a `lock`, while they run."""
        for run in locks.runs if holders is not None else ():
            for those in run._in_doubt.values():
                those -= {holder for holder in those if holder.run_id == run_id}
        locks.runs.add(self)

    def __getitem__(self, name: str) -> asyncio.Lock:
        return self._locks[name]

    def expect_back(self, holders: Mapping[str, Mapping[Address, bool]]) -> None:
        """In place of those that were expected until now."""
        self._awaited = {name: dict(those) for name, those in holders.items()}

    async def let_holders_return(self, name: str, address: Address, stop: Stop) -> None:
        """On resume, whoever had the lock and may be acting still has it first."""
        if not (awaited := self._awaited.get(name)) or address in awaited:
            return
        with Stop(stop) as patience, patience.after(_RETURN_SECONDS), Interrupt(patience):
            while awaited:
                self._returned.clear()
                await self._returned.wait()

    def note_taken(self, name: str, address: Address) -> None:
        if self._awaited.get(name, {}).pop(address, None) is not None:
            self._returned.set()

    def refusal(self, name: str) -> Result | None:
        """For a node that has just taken the lock, and is not part of a `finally`."""
        jobs = (Holder(self._run_id, address) for address, has_job in self._awaited.get(name, {}).items() if has_job)
        if not (holder := min([*self._in_doubt.get(name, ()), *jobs], key=str, default=None)):
            return None
        who = str(holder.address) + (f" of the run {holder.run_id}" if holder.run_id != self._run_id else "")
        message = f"It was not sent, since {who} had the lock {name!r}, and may be acting still."
        hint = f"Find out what {holder.address} did. Then resume the run {holder.run_id}."
        return failed("DISPATCH_FAILED", message, hint, "none")

    def note_end(self, name: str, address: Address, result: Result) -> None:
        if not rules_for(result).pass_lock:
            for run in self._locks.runs:
                run._in_doubt.setdefault(name, set()).add(Holder(self._run_id, address))
