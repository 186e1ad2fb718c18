import asyncio
import os
import threading
from collections import Counter

import pytest

from planrun import Runtime
from tests.support.plans import finish
from tests.temporal.cluster import own_namespace, worker


def pytest_collection_modifyitems(items):
    """A case costs a hundred times as much on Temporal. Without EVERY_CASE, a table gives it only each fourth row."""
    rows = Counter()

    def is_wanted(item):
        if not (hasattr(item, "callspec") and item.callspec.params.get("runtime") == "temporal"):
            return True
        if item.get_closest_marker("one_machine"):
            return False
        rows[item.function] += 1
        return rows[item.function] % 4 == 1 or "EVERY_CASE" in os.environ

    items[:] = filter(is_wanted, items)


class Tools:
    """Functions for plans to call. Each notes its `name` in `calls`, and can be held until the test opens its gate."""

    def __init__(self):
        self.calls = []
        self.gate = asyncio.Event()
        self.thread_gate = threading.Event()
        self.running = self.most_at_once = 0

    async def echo(self, value=None):
        self.calls.append(value)
        return value

    async def fail(self, name="fail", times=None):
        self.calls.append(name)
        if times is None or self.calls.count(name) <= times:
            raise ValueError(name)

    async def count(self):
        self.calls.append("count")
        return {"calls": self.calls.count("count")}

    async def hold(self, name="hold"):
        self.calls.append(name)
        self.running += 1
        self.most_at_once = max(self.most_at_once, self.running)
        try:
            await self.gate.wait()
        finally:
            self.running -= 1

    def block(self, name="block"):
        self.calls.append(name)
        self.thread_gate.wait()
        return "unblocked"

    @property
    def functions(self):
        return {name: getattr(self, name) for name in ("echo", "fail", "count", "hold", "block")}


@pytest.fixture
def tools():
    tools = Tools()
    yield tools
    tools.thread_gate.set()


@pytest.fixture(params=["journal", "no journal", "temporal"])
async def runtime(request, tools, monkeypatch):
    options = {"functions": tools.functions, "config": {"timing": {"grace": 0.02, "retry_delay": 0.001}}}
    if request.param != "journal":
        options["journal"] = None
    if request.param != "temporal":
        async with Runtime(**options) as runtime:
            yield runtime
        return
    address = await own_namespace(monkeypatch)
    async with worker(address, **options), Runtime(temporal=address) as runtime:
        yield runtime


@pytest.fixture
def play(runtime):
    async def play(plan, inputs=None):
        return await finish(await runtime.start(plan, inputs))

    return play
