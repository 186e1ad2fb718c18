"""Work that many steps may want at the same moment, and that is done once for them all."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

_T = TypeVar("_T")


class SharedWork:
    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[Any]] = {}

    async def join(self, key: Hashable, work: Callable[[], Coroutine[None, None, _T]]) -> _T:
        """Wait for the work under way with this key, or else start it. One who stops waiting does not stop it."""
        return await asyncio.shield(self.start(key, work))

    def start(self, key: Hashable, work: Callable[[], Coroutine[None, None, _T]]) -> "asyncio.Task[_T]":
        task = self._tasks.get(key)
        if task is None or task.done():
            task = self._tasks[key] = asyncio.create_task(work())
            task.add_done_callback(lambda done: self._forget(key, done))
        return task

    def _forget(self, key: Hashable, task: "asyncio.Task[Any]") -> None:
        if self._tasks.get(key) is task:
            del self._tasks[key]
        if not task.cancelled():
            task.exception()  # Everyone may have stopped waiting, and that is no reason for asyncio to complain.

    async def aclose(self, seconds: float) -> None:
        if self._tasks:
            for task in (await asyncio.wait(self._tasks.values(), timeout=seconds))[1]:
                task.cancel()
