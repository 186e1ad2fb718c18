import pytest

from planrun import ConfigError, JournalError, PlanError, Runtime
from tests.dry_runs.shop import Shop, charge, listed, look
from tests.support.plans import cel, finish, sequence
from tests.temporal.cluster import worker

PLAN = sequence(look("a", 1), charge("b", 2, bind="b"), look("c", cel("b.data.id")))


async def test_the_home_worker_does_it_with_its_own_policy(address):
    shop, config = Shop(), {"policy": [{"when": "args.value == 9", "action": "ask"}]}
    async with worker(address, functions=shop.functions, config=config), Runtime(temporal=address) as client:
        run = await client.start(PLAN, dry_run=True)
        assert listed(await run.wait()) == {"a": 1, "b": 2, "c": "not_tried"}
        assert all(event.dry_run for event in (await finish(run)).events)
        mocked = await (await client.start(PLAN, dry_run=True, mock={"charge": {"data": {"id": 9}}})).wait()
        assert (mocked.dry_run.steps[-1].policy, shop.calls) == ("ask", [("look", 1)] * 2)
        with pytest.raises(JournalError):
            await client.resume(run.id)
        with pytest.raises(ConfigError, match="Did you mean"):
            await client.start(PLAN, dry_run=True, mock={"python.chrage": {}})
        with pytest.raises(PlanError, match="typo"):
            await client.start(look("a", cel("typo")), dry_run=True)

        past = await (await client.start(PLAN)).wait()
        again = await (await client.start(PLAN, dry_run=True, from_run=past.run)).wait()
        assert (again.result.data, shop.calls.count(("charge", 2))) == (past.result.data, 1)


async def test_a_provider_that_the_home_lacks_is_refused(address):
    shop = Shop()
    async with (
        worker(address, "bare"),
        worker(address, "full", functions=shop.functions),
        Runtime(temporal=address, worker="bare") as client,
    ):
        with pytest.raises(PlanError, match=r"bare has no 'python'.* These have it: full"):
            await client.start(PLAN, dry_run=True)
    assert shop.calls == []
