"""Pauses that another process asks for, among locks and loops."""

import asyncio

from planrun import Runtime
from tests.support.plans import cel, do, finish, for_each, reached, sequence
from tests.support.programs import planrun


async def command(*args):
    done = await asyncio.to_thread(planrun, *args)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


class Steps:
    def __init__(self):
        self.noted = []
        self.gate = asyncio.Event()
        self.functions = {"note": self.note, "wait": self.wait}

    async def note(self, value):
        self.noted.append(value)

    async def wait(self):
        await self.gate.wait()


async def test_a_node_that_is_paused_while_it_waits_for_a_lock_leaves_it_to_others():
    steps = Steps()
    async with Runtime(functions=steps.functions) as runtime:
        await reached(await runtime.start(do("wait", op_id="holder", lock="arm")), "holder")
        paused = await runtime.start(do("note", {"value": "paused"}, op_id="a", lock="arm"))
        await command("pause", paused.id)
        other = await runtime.start(do("note", {"value": "other"}, lock="arm"))
        steps.gate.set()
        await other.wait()
        await reached(paused, "a", "paused")
        await command("continue", paused.id)
        assert ((await paused.wait()).state, steps.noted) == ("succeeded", ["other", "paused"])


async def test_a_point_in_a_loop_means_the_next_turn_or_the_one_that_it_names():
    steps = Steps()
    loop = for_each(do("note", {"value": cel("n")}, op_id="x"), in_=[0, 1, 2, 3, 4, 5], as_="n")
    async with Runtime(functions=steps.functions) as runtime:
        run = await runtime.start(sequence(do("wait"), loop))
        await command("pause", run.id, "--at", "x")
        steps.gate.set()
        for turn, point in ((0, "x"), (1, "x[4]")):
            await reached(run, f"x[{turn}]", "paused")
            assert "never" not in await command("pause", run.id, "--at", point)
            await command("continue", run.id)
        await reached(run, "x[4]", "paused")
        assert steps.noted == [0, 1, 2, 3]
        assert "never fire" in await command("stop-at", run.id, "x[2]")
        await command("stop-at", run.id, "x")
        await command("continue", run.id)
        assert ((await run.wait()).state, steps.noted) == ("canceled", [0, 1, 2, 3, 4])


async def test_a_cancel_ends_a_paused_run_unsent_and_its_clean_up_runs():
    steps = Steps()
    plan = sequence(do("wait"), do("note", {"value": "b"}, op_id="b"), finally_=[do("note", {"value": "tidy"})])
    async with Runtime(functions=steps.functions) as runtime:
        run = await runtime.start(plan)
        await command("pause", run.id, "--at", "b")
        steps.gate.set()
        await reached(run, "b", "paused")
        await command("cancel", run.id)
        ran = await finish(run)
    assert (ran.state, ran["b"].effect, steps.noted) == ("canceled", "none", ["tidy"])
