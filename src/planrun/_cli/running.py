"""`planrun run`."""

import asyncio
import signal
import sys
from pathlib import Path
from typing import Any

from planrun._cli.display.choice import Display, choose_display
from planrun._cli.display.text import complain
from planrun._cli.options import Exit, Setup
from planrun._cli.signals import Signals
from planrun._plan.events import Event
from planrun._plan.view import RunView
from planrun._runtime.run import Run
from planrun._runtime.runtime import Runtime

_FRAME_SECONDS = 0.1
_EXITS = {"succeeded": Exit.SUCCEEDED, "failed": Exit.FAILED, "canceled": Exit.CANCELED}


def plan_source(plan: str, runtime: Runtime) -> Path | bytes:
    return sys.stdin.buffer.read(runtime._config.limits.plan_bytes + 1) if plan == "-" else Path(plan)


def run_plan(setup: Setup, plan: str, inputs: dict[str, Any], run_id: str | None) -> Exit:
    runtime = setup.runtime(recorded=True)
    return asyncio.run(_run(runtime, plan_source(plan, runtime), inputs, run_id, setup.as_json))


async def _run(runtime: Runtime, plan: Path | bytes, inputs: dict[str, Any], run_id: str | None, as_json: bool) -> Exit:
    def stop(reason: str, hurry: bool) -> None:
        # Until a run has started there is nothing to wind down, and so nothing to wait for.
        runtime._stop_all(reason, hurry=hurry or starting.cancel())

    async with runtime:
        starting = asyncio.create_task(runtime.start(plan, inputs, run_id=run_id))
        signals = Signals(stop)
        await asyncio.wait([starting])
        if starting.cancelled():
            complain("planrun: stopped during the check. Nothing ran.")
            code = Exit.CANCELED
        else:
            run = starting.result()
            await _watch(run, choose_display(lambda: RunView(run.id, run._plan.root), as_json=as_json, live=True))
            code = _EXITS[(await run.wait()).state]
    return Exit.INTERRUPTED if code == Exit.CANCELED and signals.first == signal.SIGINT else code


async def _watch(run: Run, display: Display) -> None:
    """The display works on a thread, so a full pipe or a paused terminal cannot hold up the run, or its cancel."""
    unseen: list[Event] = []
    news = asyncio.Event()

    async def collect() -> None:
        async for event in run.events():
            unseen.append(event)
            news.set()

    collecting = asyncio.create_task(collect())
    collecting.add_done_callback(lambda _: news.set())
    while unseen or not collecting.done():
        events = unseen.copy()
        unseen.clear()
        news.clear()
        await asyncio.to_thread(display.update, events)
        if display.is_animated:
            await asyncio.wait([collecting], timeout=_FRAME_SECONDS)
        elif not collecting.done():
            await news.wait()
    await asyncio.to_thread(display.finish, (await run.wait()).state)
