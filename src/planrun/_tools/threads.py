"""Runs blocking work off the event loop."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from planrun._plan.results import Result
from planrun._plan.stop import Interrupt
from planrun._tools.provider import Attempt

_T = TypeVar("_T")
_MOST_AT_ONCE = 256


class Threads:
    """A thread cannot be stopped, so each is a daemon: one that hangs must not keep the process from ending."""

    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)

    async def run(self, work: Callable[[], _T], attempt: Attempt) -> _T | Result:
        """What `work` returns, or the result of a step that was stopped first. It raises what `work` raises."""
        if not await attempt.stop.acquire(self._slots):
            return attempt.stop.result("none")
        loop = asyncio.get_running_loop()
        done = asyncio.Event()
        outcomes: list[Callable[[], _T]] = []

        def deliver() -> None:
            self._slots.release()
            done.set()

        def work_and_deliver() -> None:
            outcomes.append(_outcome_of(work))
            with suppress(RuntimeError):  # The loop has closed, and nobody is waiting.
                loop.call_soon_threadsafe(deliver)

        threading.Thread(target=contextvars.copy_context().run, args=[work_and_deliver], daemon=True).start()
        with Interrupt(attempt.stop, attempt.grace):
            await done.wait()
        # The thread may have ended before the loop has heard of it.
        return outcomes[0]() if outcomes else attempt.stop.result("unknown")


def _outcome_of(work: Callable[[], _T]) -> Callable[[], _T]:
    """A function that returns or raises as `work` did. A future would not carry StopIteration or SystemExit."""
    try:
        value = work()
    except BaseException as raised:  # noqa: BLE001
        error = raised

        def fail() -> _T:
            raise error

        return fail
    return lambda: value
