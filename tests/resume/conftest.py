from contextlib import AsyncExitStack
from itertools import count

import pytest

from planrun import DecisionNeeded, Journal, Runtime
from tests.resume.counting import Counting
from tests.resume.cutting import copy_cut
from tests.support.plans import finish


class Bench:
    """One run, `name`, on a runtime whose functions note their calls. They fail for the keys in `broken`."""

    def __init__(self, journal, closers):
        self._journal, self._closers, self._cuts = journal, closers, count()
        self.runtime, self.name = None, "r"
        self.calls, self.broken = [], set()

    async def act(self, key, value=None):
        self.calls.append(key)
        if key in self.broken:
            raise ValueError(key)
        return key if value is None else value

    async def open(self, **options):
        self.runtime = await self._closers.enter_async_context(Runtime(functions={"act": self.act}, **options))

    async def start(self, plan, broken="", **options):
        if not self.runtime:
            await self.open()
        self.broken = set(broken.split())
        return await self.runtime.start(plan, run_id=self.name, **options)

    async def run(self, plan, broken="", **options):
        return await finish(await self.start(plan, broken, **options))

    def events(self):
        with Journal() as journal:
            return list(journal.events(self.name))

    def crash_after(self, op_id, state):
        """From here on, `name` is a run that died just after the last such event."""
        last = [event.seq for event in self.events() if (event.op_id, event.state) == (op_id, state)][-1]
        whole, self.name = self.name, f"cut{next(self._cuts)}"
        copy_cut(self._journal, whole, self.name, last)

    async def take_up(self, broken="", **options):
        self.calls, self.broken = [], set(broken.split())
        return await self.runtime.resume(self.name, **options)

    async def resume(self, broken="", **options):
        return await finish(await self.take_up(broken, **options))

    async def doubts(self, **options):
        before = self.events()
        with pytest.raises(DecisionNeeded) as needed:
            await self.take_up(**options)
        assert (self.calls, self.events()) == ([], before)
        return {doubt.op_id: doubt for doubt in needed.value.doubts}


@pytest.fixture
async def bench(home):
    async with AsyncExitStack() as closers:
        yield Bench(home / "journal.db", closers)


@pytest.fixture
def provider(workspace):
    provider = Counting()
    yield provider
    provider.kill()
