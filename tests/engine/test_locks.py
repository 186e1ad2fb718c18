import pytest

from tests.engine.steps import echo, fail, hold, how
from tests.support.plans import finish, parallel, reached, sequence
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
