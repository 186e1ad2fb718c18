import asyncio

from planrun import Runtime
from tests.amending.shop import Shop, act, billing, charge, fail, look, refund
from tests.mcp_face.host import hosting, hosting_here
from tests.support.plans import finish, sequence, shell

CHARGES = ["charge ann", "charge bob", "charge cy"]


def whose(steps):
    return [step["args"]["who"] for step in steps]


async def test_a_later_server_amends_the_run_and_nobody_is_charged_twice():
    shop = Shop()
    async with hosting_here(functions=shop.functions) as host:
        failed = await host("run_plan", plan=billing("mial"))
    run = failed["run"]
    assert f"amends: {run!r}" in failed["advice"]
    assert shop.since() == ["look", *CHARGES]
    async with hosting_here(functions=shop.functions) as host:
        assert (await host("run_plan", plan=act(1), amends=run, fails=True))["problems"]
        assert "run_id" in (await host("run_plan", plan=billing(), amends=run, run_id="b", fails=True))["error"]
        told = await host("run_plan", plan=billing(first=[look("more")], op_id="pay"), amends=run)
        assert told == await host("get_run", run=run)
    assert (told["run"], told["state"], told["revision"], "unused" in told) == (run, "succeeded", 1, False)
    assert [step["op_id"] for step in told["steps"] if step.get("reused")][1:] == ["pay[0]", "pay[1]", "pay[2]"]
    assert shop.since() == ["look more", "mail ann@", "mail bob@", "mail cy@"]


async def test_a_changed_write_waits_for_a_person_and_the_old_one_still_stands():
    shop = Shop()
    async with hosting_here(functions=shop.functions) as host:
        await host("run_plan", plan=sequence(charge("ann", "old"), fail()), run_id="r")
        told = await host("run_plan", plan=charge("ann", "new", op_id="pay"), amends="r")
        (question,) = told["waiting"]
        assert question["next"] == "A person must run: planrun approve r pay"
        assert '"old"' in question["message"]
        assert "get_run" in (await host("undo_plan", run="r", fails=True))["error"]
        await host("control_plan", action="continue", run="r")
        await host("control_plan", action="cancel", run="r")
        told = await host("get_run", run="r")
    (stands,) = told["side_effects"]
    assert (stands["revision"], stands["args"]["memo"], told["unused"]) == (0, "old", [stands])
    assert shop.calls == ["charge ann old"]


async def test_undo_lists_first_and_goes_on_after_a_failure():
    shop = Shop()
    plan = sequence(act("note"), charge("ann", undo=refund()), charge("bob", undo=refund()), fail())
    async with hosting_here(functions=shop.functions) as host:
        await host("run_plan", plan=plan, run_id="r")
        shop.since()
        listed = await host("undo_plan", run="r", dry_run=True)
        assert (whose(listed["due"]), len(listed["no_undo"]), shop.since()) == (["bob", "ann"], 1, [])
        shop.down = {"refund ch1"}
        told = await host("undo_plan", run="r")
        assert (told["state"], whose(told["undone"]), whose(told["due"])) == ("failed", ["bob"], ["ann"])
        assert told["steps"][0]["undoes"] == told["due"][0]["op_id"]
        shop.down = set()
        told = await host("undo_plan", run="r")
        assert (told["state"], told["due"], shop.since()) == ("undone", [], ["refund ch2", "refund ch1"])
        assert told == await host("get_run", run="r")

        told = await host("run_plan", plan=plan | {"on_failure": "undo"})
        assert [step["args"] for step in told["side_effects"]] == [{"what": "note"}]
        assert sum(step.get("undone", False) for step in told["steps"]) == 2


async def test_a_doubt_is_for_a_person_and_the_run_stays_the_models():
    shop = Shop()
    shop.hanging = {"send"}
    plan = sequence(act("send", op_id="send"), fail())
    async with hosting_here(functions=shop.functions, config={"timing": {"grace": 0.01}}) as host:
        await host("run_plan", plan=plan, run_id="r", wait_ms=0)
        await asyncio.wait_for(shop.is_hanging.wait(), 30)
        await host("control_plan", action="cancel", run="r")
        told = await host("run_plan", plan=act("send"), amends="r", fails=True)
        assert [doubt["op_id"] for doubt in told["doubts"]] == ["send"]
        assert "planrun resume r --plan FILE --skip send" in told["commands"]
        async with Runtime(functions=shop.functions) as runtime:
            await finish(await runtime.resume("r", skip="send"))
        assert (await host("run_plan", plan=act("send"), amends="r"))["state"] == "succeeded"
    assert shop.calls == ["send"]


async def test_a_persons_run_is_not_a_models_to_change():
    shop = Shop()
    async with Runtime(functions=shop.functions) as runtime:
        await finish(await runtime.start(sequence(charge("ann", undo=refund()), fail()), run_id="r"))
    async with hosting_here(functions=shop.functions) as host:
        assert "planrun undo r" in (await host("undo_plan", run="r", fails=True))["error"]
        assert "Only a person" in (await host("run_plan", plan=look(), amends="r", fails=True))["error"]
        assert "nothing" in (await host("undo_plan", run="nothing", fails=True))["error"]
    assert shop.calls == ["charge ann"]


async def test_an_amendment_can_be_detached(workspace):
    once = shell("echo x >> log")
    async with hosting() as host:
        await host("run_plan", plan=sequence(once, fail()), run_id="r")
        told = await host("run_plan", plan=once, amends="r", detach=True, wait_ms=30_000)
    assert (told["state"], told["steps"][0]["reused"], (workspace / "log").read_text()) == ("succeeded", True, "x\n")
