"""Random trees, with random failures, timeouts and cancels, must end as the model says, node for node."""

import asyncio
import itertools
import random

import pytest
from msgspec.structs import replace

from planrun import Runtime
from planrun._tools.functions import Functions
from tests.engine.model import BAD, Halt, Model, fate
from tests.engine.virtual_time import run_in_virtual_time
from tests.support.plans import cel, do, finish

BATCHES, TREES_IN_A_BATCH = 8, 75


def random_tree(dice, ids, depth, loops=(), in_race=False, may_time_out=True):
    """The rules leave open the order of what ends at one instant, so no two things here do."""
    op_id = f"x{next(ids)}"
    if depth == 0 or dice.random() < 0.2:
        key = cel(f"'{op_id}'" + "".join(f" + '[' + string({name}) + ']'" for name in loops)) if loops else op_id
        node = do("work", {"key": key}, retry=dice.choice([0, 0, 2]), idempotent=in_race or dice.random() < 0.3)
    else:
        op = dice.choice(["sequence", "parallel", "fallback", "race", "for_each"])
        node = {"op": op}
        if op in ("parallel", "for_each"):
            node |= {"max_parallel": dice.randint(1, 3), "fail_fast": dice.random() < 0.5}
        inner = (loops, in_race or op == "race", may_time_out)
        if op == "for_each":
            node |= {"in": list(range(dice.randint(1, 3))), "as": op_id}
            inner = ((*loops, op_id), in_race, may_time_out and node["max_parallel"] == 1)
        node["children"] = [random_tree(dice, ids, depth - 1, *inner) for _ in range(dice.randint(1, 3))]
        for child in node["children"][1:]:
            child["when"] = dice.random() > 0.15
        node["finally"] = [
            random_tree(dice, ids, depth // 2, loops, in_race, may_time_out)
            for _ in range(dice.choice([0, 0, 0, 1, 2]))
        ]
    if may_time_out and dice.random() < 0.2:
        node["timeout"] = dice.uniform(0.1, 1 + depth)
    return node | {"op_id": op_id}


@pytest.fixture(autouse=True)
def lost_connections(monkeypatch):
    """A coroutine never leaves its effect in doubt, so one of its errors stands for a call that does."""
    real = Functions.call

    async def call(*args):
        result = await real(*args)
        return replace(result, effect="unknown") if result.failure and "is lost" in result.failure.message else result

    monkeypatch.setattr(Functions, "call", call)


async def really_run(seed, plan, halt):
    calls = []

    async def work(key):
        calls.append(key)
        takes, ending = fate(seed, key, calls.count(key))
        await asyncio.sleep(takes)
        if ending != "succeeds":
            raise RuntimeError(ending)

    loop = asyncio.get_running_loop()
    async with Runtime(functions={"work": work}, journal=None) as runtime:
        run = await runtime.start(plan)
        if halt.state:
            loop.call_at(halt.time, run.cancel)
        return await finish(run), calls, loop.time()


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_trees_end_as_the_model_says(batch):
    seen = set()
    for seed in range(batch * TREES_IN_A_BATCH, (batch + 1) * TREES_IN_A_BATCH):
        dice = random.Random(seed)
        plan = random_tree(dice, itertools.count(), depth=3)
        halt = Halt(dice.uniform(0.01, 3), "canceled") if dice.random() < 0.5 else Halt()
        expected = Model(seed).node(plan, "", 0, halt)
        state = "canceled" if halt.time <= expected.time else "failed" if expected.state in BAD else "succeeded"

        ran, calls, clock = run_in_virtual_time(really_run(seed, plan, halt))

        nodes = {event.op_id: (event.state, event.effect) for event in ran.events if event.event == "node_state"}
        assert nodes == expected.nodes, f"seed {seed}"
        assert (ran.state, sorted(calls), clock) == (state, sorted(expected.calls), pytest.approx(expected.time)), seed
        seen.update(*nodes.values())
    assert seen == {*BAD, "succeeded", "skipped", "none", "stopped", "finished", "unknown"}
