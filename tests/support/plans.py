"""Short ways to write plans, and to run them through the Python API."""

import pytest

from planrun import PlanError, Runtime


def _keys(keys):
    # `finally_`, `in_` and `as_` stand for the keys that Python reserves.
    return {name.removesuffix("_"): value for name, value in keys.items()}


def do(cap, args=None, **keys):
    return {"op": "do", "cap": cap, "args": args or {}, **_keys(keys)}


def shell(command, **keys):
    return do("executor.run_command", {"command": command}, **keys)


def _operator(op):
    return lambda *children, **keys: {"op": op, "children": list(children), **_keys(keys)}


sequence, parallel, fallback, race, for_each = map(_operator, ("sequence", "parallel", "fallback", "race", "for_each"))
repeat = _operator("repeat")


def cel(source):
    return {"$cel": source}


class Ran:
    """A run that has ended, with its events."""

    def __init__(self, outcome, events):
        self.state, self.result, self.run = outcome.state, outcome.result, outcome.run
        self.events = events

    def states(self, op_id):
        return [event.state for event in self.events if event.event == "node_state" and event.op_id == op_id]

    def __getitem__(self, op_id):
        """The result with which that node last ended."""
        return [event.result for event in self.events if event.op_id == op_id and event.result][-1]


async def finish(run):
    events = [event async for event in run.events()]
    return Ran(await run.wait(), events)


async def run_plan(plan, inputs=None, **options):
    async with Runtime(**options) as runtime:
        return await finish(await runtime.start(plan, inputs))


async def problems_of(plan, inputs=None, **options):
    async with Runtime(**options) as runtime:
        with pytest.raises(PlanError) as refusal:
            await runtime.start(plan, inputs)
    return refusal.value.problems


async def reached(run, op_id, state="running"):
    async for event in run.events():
        if event.op_id == op_id and event.state == state:
            return event
    pytest.fail(f"{op_id} was never {state}")
