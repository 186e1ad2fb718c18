"""`planrun run`."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from planrun._faces.cli.controlling import control
from planrun._faces.cli.detaching import detach
from planrun._faces.cli.display import text
from planrun._faces.cli.display.choice import choose_display
from planrun._faces.cli.display.text import complain, say
from planrun._faces.cli.exits import Exit
from planrun._faces.cli.setup import Setup
from planrun._faces.cli.watcher import Watcher
from planrun._faces.signals import Signals
from planrun._plan.nodes import Json
from planrun._record.view import RunView
from planrun._service.control.forms import read_form
from planrun._service.execution import Execution
from planrun._service.local.core import Core

if TYPE_CHECKING:
    from planrun._service.temporal.remote_core import RemoteCore
    from planrun._service.temporal.remote_run import RemoteRun

_Start: TypeAlias = Callable[[], Coroutine[None, None, "Execution | RemoteRun"]]

_EXITS = {"succeeded": Exit.SUCCEEDED, "failed": Exit.FAILED, "canceled": Exit.CANCELED}


def read_plan(plan: str, core: "Core | RemoteCore") -> Json:
    return core.read(sys.stdin.buffer.read(core.limits.plan_bytes + 1) if plan == "-" else Path(plan))


def run_plan(
    setup: Setup, plan: str, inputs: dict[str, Any], run_id: str | None, budget: float | None, detached: bool
) -> Exit:
    core = setup.starter()
    document = read_plan(plan, core)
    if request := read_form(document):
        return control(request, setup.as_json, unknown_is_fine=True)
    return see_through(core, partial(core.start, document, inputs, run_id, budget), setup.as_json, detached)


def see_through(core: "Core | RemoteCore", start: _Start, as_json: bool, detached: bool) -> Exit:
    """Start a run, and show it until it ends, or leave it going."""
    # A run on Temporal needs no process here.
    let_go = detach() if detached and isinstance(core, Core) else None
    return asyncio.run(_run(core, start, as_json, detached, let_go))


async def _run(
    core: "Core | RemoteCore", start: _Start, as_json: bool, detached: bool, let_go: Callable[[], None] | None
) -> Exit:
    def stop(reason: str, hurry: bool) -> None:
        # Until a run has started there is nothing to wind down, and so nothing to wait for.
        core.stop_all(reason, hurry=hurry or starting.cancel())

    async with core:
        starting = asyncio.create_task(start())
        signals = Signals(stop, heeds_hangup=isinstance(core, Core))
        await asyncio.wait([starting])
        if starting.cancelled():
            complain("planrun: stopped during the check. Nothing ran.")
            return _exit_for("canceled", signals)
        run = starting.result()
        if detached:
            say(text.as_json((await anext(run.events())).to_dict()) if as_json else run.id)
            if let_go is None:
                return Exit.SUCCEEDED
            let_go()
            return _exit_for((await run.task).state, signals)
        watcher = Watcher(
            run, choose_display(lambda: RunView(run.id, run.root, run.earlier), as_json=as_json, live=True)
        )
        state = (await run.task).state
    if not await watcher.finish(signals.heard):
        # The run is recorded and the servers are closed. An orderly exit would wait for the write that is stuck.
        os._exit(_exit_for(state, signals))
    return _exit_for(state, signals)


def _exit_for(state: str, signals: Signals) -> Exit:
    return Exit.INTERRUPTED if state == "canceled" and signals.first == signal.SIGINT else _EXITS[state]
