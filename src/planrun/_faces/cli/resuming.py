"""`planrun resume`."""

import shlex
import time
from functools import partial
from typing import Any

from planrun._faces.cli.display import text
from planrun._faces.cli.display.text import complain, say, typed
from planrun._faces.cli.exits import Exit
from planrun._faces.cli.running import see_through
from planrun._faces.cli.setup import TEMPORAL, Setup
from planrun._journal.journal import Journal
from planrun._plan.errors import DecisionNeeded
from planrun._plan.wording import count, one_line, shorten

_MOST_IN_FULL = 20


def resume_run(
    setup: Setup, run_id: str, rerun: list[str], skip: list[str], budget: float | None, detached: bool
) -> Exit:
    core = (setup if TEMPORAL.get() else _as_it_was(setup, run_id)).starter()
    try:
        return see_through(core, partial(core.resume, run_id, rerun, skip, budget), setup.as_json, detached)
    except DecisionNeeded as needed:
        if setup.as_json:
            head = {"event": "decision_needed", "version": 1, "run": run_id, "seq": 0, "time": time.time()}
            say(text.as_json(head | {"doubts": needed.doubts}))
        # Nothing was recorded, so the next command has to say all that this one said.
        given: dict[str, list[Any]] = {
            "mcp": [setup.mcp],
            "config": [setup.config],
            "budget": [budget],
            "temporal": [TEMPORAL.get()],
            "worker": [setup.worker],
            "rerun": rerun,
            "skip": skip,
        }
        options = [f"--{name}={value}" for name, values in given.items() for value in values if value is not None]
        options += ["--sandbox"] * setup.sandbox
        complain(_in_words(needed, shlex.join(["planrun", "resume", run_id, *options])))
        return Exit.UNDECIDED


def _as_it_was(setup: Setup, run_id: str) -> Setup:
    with Journal._sound() as journal:
        origin = journal._origin(run_id)
    return setup._replace(
        mcp=setup.mcp or origin.mcp,
        config=setup.config or origin.config,
        workspace=setup.workspace or origin.workspace,
        sandbox=setup.sandbox or origin.sandbox,
        reads_defaults=False,
    )


def _in_words(needed: DecisionNeeded, command: str) -> str:
    doubts = needed.doubts
    lines = [f"Run {needed.run} needs a decision on {count(len(doubts), 'node')}. Nothing ran."]
    for doubt in doubts[:_MOST_IN_FULL]:
        lines += [f"\n{one_line(doubt.op_id)}: {one_line(doubt.cap or 'an operator')}, effect {doubt.effect}"]
        lines += [] if doubt.args is None else [f"  Args:   {shorten(text.as_json(doubt.args), 2000)}"]
        lines += [f"  Why:    {doubt.reason}"]
    if len(doubts) > _MOST_IN_FULL:
        lines.append(f"\n… and {len(doubts) - _MOST_IN_FULL:,} more. --json has them all.")
    each = "it" if len(doubts) == 1 else "each"
    lines.append(f"\nFind out what {each} did. Then run {each} again, or go on without it:")
    for option in ("--rerun", "--skip"):
        lines.append(f"  {command} " + " ".join(f"{option} {typed(doubt.op_id)}" for doubt in doubts))
    return "\n".join(lines)
