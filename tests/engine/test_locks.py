import pytest

from planrun import Runtime
from tests.engine.steps import block, echo, fail, hold, how
from tests.support.plans import do, fallback, finish, parallel, reached, sequence
from tests.support.waiting import eventually

pytestmark = pytest.mark.one_machine("Temporal refuses locks.")


async def test_a_lock_is_held_across_runs_and_through_finally(runtime, tools):
    first = await runtime.start(sequence(hold("first"), lock="arm", finally_=[echo("tidy")]))
    await eventually(lambda: tools.running)
    second = await runtime.start(parallel(echo("second", lock="arm"), echo("other", lock="leg", op_id="other")))
    await reached(second, "other", "succeeded")
    tools.gate.set()
    assert [(await run.wait()).state for run in (first, second)] == ["succeeded", "succeeded"]
    assert tools.calls == ["first", "other", "tidy", "second"]


async def test_a_step_cancelled_while_it_waits_for_a_lock_is_never_sent(runtime, tools):
    await runtime.start(hold(lock="arm"))
    await eventually(lambda: tools.running)
    waiting = await runtime.start(parallel(echo("never", lock="arm", op_id="a"), sequence(op_id="marker")))
    await reached(waiting, "marker", "succeeded")
    waiting.cancel()
    assert how((await finish(waiting))["a"]) == ("canceled", "none", None)
    tools.gate.set()
    await (await runtime.start(echo("next", lock="arm"))).wait()
    assert tools.calls == ["hold", "next"]


@pytest.mark.parametrize("holder", [fail(), hold(timeout=0.01), echo(when=False), sequence(result="1 / 0")])
async def test_a_lock_is_freed_however_its_node_ends(play, holder):
    ran = await play(parallel(holder | {"lock": "arm"}, echo(lock="arm", op_id="next")))
    assert ran["next"].ok


def stuck(**keys):
    """It times out, and its thread goes on."""
    return block(lock="arm", op_id="holder", timeout=0.01, **keys)


async def test_a_holder_that_may_be_acting_keeps_the_lock_from_its_run_but_for_a_finally(play, tools):
    later = sequence(fallback(hold(timeout=0.1), echo("pause")), echo("later", lock="arm", op_id="later"))
    plan = parallel(stuck(), echo("waiter", lock="arm", op_id="waiter"), later, finally_=[echo("halt", lock="arm")])
    ran = await play(plan)
    for op_id in ("waiter", "later"):
        assert how(ran[op_id]) == ("failed", "none", "DISPATCH_FAILED")
        assert "holder had the lock 'arm'" in ran[op_id].failure.message
    assert {"waiter", "later", "halt"} & set(tools.calls) == {"halt"}


async def test_it_keeps_it_from_a_run_that_was_waiting_and_not_from_one_that_starts_later(runtime, play, tools):
    first = await runtime.start(block(lock="arm", op_id="holder"))
    await eventually(lambda: tools.calls)
    waiting = await runtime.start(echo("waiter", lock="arm"))
    await anext(waiting.events())
    first.cancel()
    assert f"holder of the run {first.id}" in (await waiting.wait()).result.failure.message
    assert ((await play(echo("later", lock="arm"))).state, tools.calls) == ("succeeded", ["block", "later"])


async def test_the_holders_own_safe_retry_still_has_it(play, tools):
    ran = await play(stuck(idempotent=True, retry=1))
    assert (ran.states("holder"), tools.calls) == (["running", "timeout"] * 2, ["block"] * 2)


async def test_a_resume_decides_it(tools):
    async with Runtime(functions=tools.functions, config={"timing": {"grace": 0.01}}) as runtime:
        ran = await finish(await runtime.start(parallel(stuck(), echo("waiter", lock="arm"))))
        assert (await finish(await runtime.resume(ran.run, skip="holder"))).state == "succeeded"
    assert tools.calls == ["block", "waiter"]


async def test_a_step_that_waits_for_approval_leaves_its_lock_to_others(tools):
    policy = {"policy": [{"when": "args.value == 'asks'", "action": "ask"}]}
    async with Runtime(functions=tools.functions, config=policy) as runtime:
        asking = await runtime.start(echo("asks", lock="arm", op_id="a"))
        await reached(asking, "a", "paused")
        await (await runtime.start(echo("other", lock="arm"))).wait()
        asking.approve("a")
        assert ((await asking.wait()).state, tools.calls) == ("succeeded", ["other", "asks"])


async def test_a_paused_writer_holds_no_turn(tools):
    async def write(path, name):
        await tools.hold(name)

    def writing(name):
        return do("write", {"path": "a", "name": name}, op_id="w")

    async with Runtime(functions={"write": write}) as runtime:
        first = await runtime.start(writing("first"))
        await eventually(lambda: tools.running)
        paused = await runtime.start(parallel(writing("paused"), sequence(op_id="marker")))
        await reached(paused, "marker", "succeeded")
        paused.pause()
        third = await runtime.start(writing("third"))
        tools.gate.set()
        assert [(await run.wait()).state for run in (first, third)] == ["succeeded"] * 2
        paused.proceed()
        await paused.wait()
    assert tools.calls == ["first", "third", "paused"]
