"""`planrun run`."""

import asyncio
import os
import signal
import sys
from pathlib import Path
from typing import Any

from planrun._cli.display.choice import choose_display
from planrun._cli.display.text import complain
from planrun._cli.options import Exit, Setup
from planrun._cli.signals import Signals
from planrun._cli.watcher import Watcher
from planrun._plan.view import RunView
from planrun._runtime.runtime import Runtime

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
            return _exit_for("canceled", signals)
        run = starting.result()
        watcher = Watcher(run, choose_display(lambda: RunView(run.id, run._plan.root), as_json=as_json, live=True))
        state = (await run.wait()).state
    if not await watcher.finish(signals.heard):
        # The run is recorded and the servers are closed. An orderly exit would wait for the write that is stuck.
        os._exit(_exit_for(state, signals))
    return _exit_for(state, signals)


def _exit_for(state: str, signals: Signals) -> Exit:
    return Exit.INTERRUPTED if state == "canceled" and signals.first == signal.SIGINT else _EXITS[state]
