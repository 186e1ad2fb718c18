import pytest

from planrun import JournalError, PlanError, Runtime
from planrun._service.temporal import limits
from tests.engine.steps import echo, hold, how
from tests.support.plans import cel, do, finish, for_each, parallel, sequence
from tests.support.waiting import eventually
from tests.temporal.cluster import worker

KIB = 1024


@pytest.fixture
async def client(address, tools):
    functions = tools.functions | {"make": lambda size: "x" * size}
    async with worker(address, functions=functions), Runtime(temporal=address) as client:
        yield client


async def test_the_check_refuses_what_temporal_cannot_do(client, tools):
    misfits = sequence(
        for_each(echo(), in_=[0] * 3500), echo(lock="arm"), do("executor.get_all_plans"), echo("x" * 513 * KIB)
    )
    with pytest.raises(PlanError) as refused:
        await client.start(misfits)
    assert [problem.place for problem in refused.value.problems] == [
        "plan",
        *("children[1].lock", "children[2].cap", "children[3].args"),
    ]
    with pytest.raises(PlanError, match="With its inputs it is over 1,572,864 bytes"):
        await client.start(echo(cel("input.a")), {"a": "x" * 1536 * KIB})
    assert tools.calls == []


async def test_a_value_that_is_too_large_fails_its_step_alone(client):
    plan = parallel(
        do("python.make", {"size": 513 * KIB}),
        echo(cel("input.a + input.a")),
        for_each(echo(), in_=cel("input.many")),
        # Together these are more than one message holds, and their events more than one page.
        *[echo(cel("input.a"))] * 12,
    )
    ran = await finish(await client.start(plan, {"a": "x" * 400 * KIB, "many": [0] * 3501}))
    result, value, items, *fitting = ran.result.items
    assert (result.effect, value.effect, items.effect) == ("finished", "none", "none")
    assert ["524,288 bytes" in each.failure.message for each in (result, value)] == [True, True]
    assert "the limit is 3,500" in items.failure.message
    assert {len(each.text) for each in fitting} == {400 * KIB}


@pytest.mark.parametrize(("cap", "most"), [("HISTORY_EVENTS", 20), ("HISTORY_BYTES", 5000)])
async def test_a_full_history_starts_no_further_step(client, tools, monkeypatch, cap, most):
    monkeypatch.setattr(limits, cap, most)
    ran = await finish(await client.start(sequence(*map(echo, range(9)))))
    assert how(ran[f"n{len(tools.calls) + 1}"]) == ("failed", "none", "DISPATCH_FAILED")
    assert tools.calls


async def test_steps_beyond_the_window_wait_their_turn(client, tools, monkeypatch):
    monkeypatch.setattr(limits, "WINDOW", 3)
    run = await client.start(parallel(*[hold()] * 5))
    await eventually(lambda: tools.running == 3)
    tools.gate.set()
    assert ((await run.wait()).state, tools.most_at_once, len(tools.calls)) == ("succeeded", 3, 5)
    monkeypatch.setattr(limits, "RECALLED_BYTES", 1000)
    with pytest.raises(JournalError, match="too many to resume"):
        await client.resume(run.id, rerun="n1")
