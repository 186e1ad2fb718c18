"""Temporal's runs, read as the command line reads a journal."""

import asyncio
from collections.abc import Iterator
from typing import Self

from planrun._journal.journal import RunRecord
from planrun._record.flat import Event
from planrun._record.view import RunView
from planrun._service.control.requests import Report, Request
from planrun._service.temporal.connection import connect
from planrun._service.temporal.pages import Reader
from planrun._service.temporal.records import Records


class TemporalJournal:
    def __init__(self, address: str) -> None:
        self._runner = asyncio.Runner()
        try:
            self._records = Records(self._runner.run(connect(address)))
        except BaseException:
            self._runner.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._runner.close()

    def runs(self, *, active: bool = False, limit: int | None = None) -> list[RunRecord]:
        return [leg.record for leg in self._runner.run(self._records.runs(active, limit))]

    def run(self, run_id: str) -> RunRecord:
        return self._runner.run(self._records.latest(run_id)).record

    def events(self, run_id: str, *, after: int = 0) -> Iterator[Event]:
        async def read() -> list[Event]:
            return [event async for event in (await self._records.latest(run_id)).events(Reader(after))]

        return iter(self._runner.run(read()))

    def _named(self, target: str) -> RunRecord:
        """A run on Temporal has no label."""
        return self.run(target)

    def _view(self, run_id: str) -> RunView:
        leg = self._runner.run(self._records.latest(run_id))
        return RunView(run_id, self._runner.run(leg.brief()).root)

    def _replay(self, run_id: str) -> RunView:
        return RunView(run_id, self._view(run_id).root.node, self.events(run_id))

    def send(self, request: Request) -> Report:
        return self._runner.run(self._records.apply(request))
