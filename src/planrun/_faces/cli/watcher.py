"""Feeds a run's events to a display, on a thread: a full pipe or a paused terminal cannot hold up a run or a cancel."""

import asyncio
from collections import deque

from planrun._faces.cli.display.choice import Display
from planrun._faces.cli.display.text import complain
from planrun._faces.cli.prompter import Prompter
from planrun._record.events import Entry, Progressed
from planrun._service.runs import LiveRun

_FRAME_SECONDS = 0.1
_EVENTS_A_WRITE = 500
_PATIENCE_SECONDS = 3


class Watcher:
    def __init__(self, run: LiveRun, display: Display) -> None:
        self._run = run
        self._display = display
        self._unseen: deque[Entry] = deque()
        self._news = asyncio.Event()
        self._writes = 0
        self._prompter = Prompter(run.id, run.controls, display)
        self._showing = asyncio.create_task(self._show())

    async def finish(self, leave: asyncio.Future[None]) -> bool:
        """Wait until all is shown. Once asked to leave, give up on a reader that has stopped reading."""
        await asyncio.wait([self._showing, leave], return_when=asyncio.FIRST_COMPLETED)
        writes = None
        while not self._showing.done():
            if writes == self._writes:
                return False
            writes = self._writes
            await asyncio.wait([self._showing], timeout=_PATIENCE_SECONDS)
        await self._showing
        return True

    async def _collect(self) -> None:
        async for entry in self._run.events():
            self._unseen.append(entry)
            self._prompter.note(entry.event)
            self._news.set()

    def _update(self, entries: list[Entry]) -> None:
        self._display.update(entries)
        for event in (entry.event for entry in entries):
            if isinstance(event, Progressed) and event.is_warning:
                complain(f"planrun: warning: {event.address}: {event.message}")

    async def _show(self) -> None:
        display, unseen = self._display, self._unseen
        collecting = asyncio.create_task(self._collect())
        collecting.add_done_callback(lambda _: self._news.set())
        while unseen or not collecting.done():
            size = len(unseen) if display.is_animated else min(len(unseen), _EVENTS_A_WRITE)
            self._news.clear()
            await asyncio.to_thread(self._update, [unseen.popleft() for _ in range(size)])
            self._writes += 1
            await self._prompter.catch_up()
            if display.is_animated:
                await asyncio.wait([collecting], timeout=_FRAME_SECONDS)
            elif not unseen and not collecting.done():
                await self._news.wait()
        await asyncio.to_thread(display.finish, (await self._run.task).state)
