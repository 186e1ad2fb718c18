import pytest

from planrun import PlanError, Runtime
from tests.policy.rules import policy
from tests.policy.test_flows import FETCH, NOT_THE_RECIPIENT, Tools, echo, fetch, send
from tests.support.plans import finish, reached, sequence
from tests.temporal.cluster import worker


async def test_a_workers_policy_sees_flows_in_the_check_at_the_step_and_on_resume(address):
    tools = Tools()
    config = policy(
        NOT_THE_RECIPIENT, f"ask '{FETCH}' in sources_of.body", f"deny cap == 'python.echo' && '{FETCH}' in seen"
    )
    async with worker(address, functions=tools.functions, config=config), Runtime(temporal=address) as client:
        with pytest.raises(PlanError, match=r"policy denies python\.send"):
            await client.start(sequence(fetch(), send("page.text")))
        quoting = sequence(fetch(), send("'first'"), send("'boss'", "page.text", op_id="quote"))
        explained = [(step.asks, step.sources_of) for step in await client.explain(quoting)]
        assert explained == [("no", {}), ("no", {}), ("yes", {"body": [FETCH]})]
        run = await client.start(quoting)
        await reached(run, "quote", "paused")
        assert tools.calls == ["fetch", "send first"]
        run.approve("quote")
        assert (await run.wait()).state == "succeeded"

        tools.is_down = True
        ran = await finish(await client.start(sequence(echo(), finally_=[fetch()])))
        with pytest.raises(PlanError, match=r"policy denies python\.echo"):
            await client.resume(ran.run)
        ran = await finish(await client.start(sequence(echo(), fetch())))
        tools.is_down = False
        assert (await finish(await client.resume(ran.run))).state == "succeeded"
