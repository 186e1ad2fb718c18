import asyncio

import pytest

from planrun import Runtime
from tests.engine.steps import AT_ONCE, echo, ends, fail, hold, how, one_machine
from tests.engine.virtual_time import run_in_virtual_time
from tests.support.plans import do, finish, for_each, parallel, reached, sequence
from tests.support.waiting import eventually


def abc(b=None):
    return sequence(echo(op_id="a"), (b or echo()) | {"op_id": "b"}, echo(op_id="c"), op_id="S")


@pytest.mark.parametrize(
    ("b", "point", "expected", "state"),
    [
        (None, None, "a succeeded, b succeeded, c succeeded, S succeeded", "succeeded"),
        (fail(), None, "a succeeded, b failed, S failed", "failed"),
        (hold(timeout=0.01), None, "a succeeded, b timeout, S failed", "failed"),
        pytest.param(None, ("b", "on_enter"), "a succeeded, b canceled, S canceled", "canceled", marks=AT_ONCE),
        pytest.param(None, ("b", "on_complete"), "a succeeded, b succeeded, S canceled", "canceled", marks=AT_ONCE),
        pytest.param(None, ("c",), "a succeeded, b succeeded, c succeeded, S canceled", "canceled", marks=AT_ONCE),
        pytest.param(None, ("S",), "a succeeded, b succeeded, c succeeded, S succeeded", "canceled", marks=AT_ONCE),
        pytest.param(None, ("S", "on_enter"), "S canceled", "canceled", marks=AT_ONCE),
    ],
)
async def test_a_sequence_reports_each_node_that_it_reached(runtime, b, point, expected, state):
    run = await runtime.start(abc(b))
    if point:
        run.stop_at(*point)
    ran = await finish(run)
    assert (", ".join(ends(ran)), ran.state, ran.events[-1].any_failed) == (expected, state, state != "succeeded")


async def test_a_cancel_stops_the_running_step_and_reaches_no_other(runtime, tools):
    run = await runtime.start(abc(hold()))
    await eventually(lambda: tools.running)
    run.cancel()
    ran = await finish(run)
    assert ends(ran) == ["a succeeded", "b canceled", "S canceled"]
    assert how(ran["b"]) == ("canceled", "stopped", None)


@pytest.mark.parametrize(("op_id", "calls"), [("a", 1), ("a[2]", 3)])
@AT_ONCE
async def test_a_stop_point_in_a_loop_is_its_first_instance_or_the_one_named(runtime, tools, op_id, calls):
    run = await runtime.start(for_each(echo(op_id="a"), in_=[0] * 5))
    run.stop_at(op_id)
    assert ((await run.wait()).state, len(tools.calls)) == ("canceled", calls)


@AT_ONCE
async def test_a_stop_point_inside_finally_cancels_and_is_no_failure(runtime):
    run = await runtime.start(sequence(op_id="S", finally_=[sequence(echo(op_id="y"), op_id="F"), echo(op_id="z")]))
    run.stop_at("y", "on_enter")
    assert ends(await finish(run)) == ["y canceled", "F canceled", "z succeeded", "S canceled"]


@pytest.mark.parametrize(("point", "message"), [(("wirte",), "Did you mean 'write'"), (("write", "soon"), "on_enter")])
async def test_a_stop_point_that_cannot_be_met_is_refused(runtime, point, message):
    run = await runtime.start(echo(op_id="write"))
    with pytest.raises(ValueError, match=message):
        run.stop_at(*point)


@AT_ONCE
async def test_a_cancel_before_the_first_step_sends_nothing(runtime, tools):
    run = await runtime.start(abc())
    run.cancel()
    assert (ends(await finish(run)), tools.calls) == (["S canceled"], [])


async def test_a_cancel_reaches_all_running_steps_before_any_has_stopped():
    everyone = asyncio.Barrier(100)
    started = []

    async def wait_for_the_others():
        started.append(True)
        try:
            await asyncio.Event().wait()
        finally:
            await everyone.wait()

    async with Runtime(functions={"wait": wait_for_the_others}) as runtime:
        run = await runtime.start(parallel(*[do("wait")] * 100))
        await eventually(lambda: len(started) == 100)
        run.cancel()
        assert {how(item) for item in (await run.wait()).result.items} == {("canceled", "stopped", None)}


async def test_only_a_hurry_stops_finally(runtime, tools):
    run = await runtime.start(sequence(hold("work"), finally_=[hold("tidy", op_id="y"), echo("more")]))
    await eventually(lambda: tools.calls == ["work"])
    run.cancel()
    await eventually(lambda: tools.calls == ["work", "tidy"])
    run.cancel()
    await (await runtime.start(sequence())).wait()
    assert tools.running == 1
    run.cancel(hurry=True)
    ran = await finish(run)
    assert (ran.state, ran["y"].state, tools.calls) == ("canceled", "canceled", ["work", "tidy"])


@one_machine("It is beyond the caps on Temporal.")
async def test_steps_that_never_wait_do_not_keep_a_cancel_out(runtime, tools):
    run = await runtime.start(for_each(echo(op_id="a"), in_=[0] * 5000))
    await reached(run, "a[0]")
    run.cancel()
    assert (await run.wait()).state == "canceled"
    assert len(tools.calls) < 5000


@pytest.mark.parametrize("turns_later", range(4))
@pytest.mark.parametrize("steps", [0, 0.5, 1, 2, 61, 62, 63, 64, 500.5, 999])
def test_a_long_sequence_cancelled_at_any_moment_starts_no_further_step(steps, turns_later):
    """A whole number of steps puts the cancel at the very instant at which one ends."""
    sent = []

    async def nap():
        sent.append(True)
        await asyncio.sleep(0.05)

    async def scenario():
        async with Runtime(functions={"nap": nap}, journal=None) as runtime:
            run = await runtime.start(sequence(*[do("nap")] * 1000))
            await asyncio.sleep(steps * 0.05)
            for _ in range(turns_later):
                await asyncio.sleep(0)
            run.cancel()
            return len(sent), await run.wait()

    sent_before, outcome = run_in_virtual_time(scenario())
    assert (outcome.state, len(sent)) == ("canceled", sent_before)
    assert abs(sent_before - steps) <= 1


@pytest.mark.parametrize("seq", range(1, 9))
@AT_ONCE
async def test_a_step_whose_start_is_being_recorded_is_not_sent_after_a_cancel(runtime, tools, seq):
    run = await runtime.start(sequence(*[echo()] * 1000))
    async for event in run.events():
        if event.seq == seq:
            break
    run.cancel()
    sent = len(tools.calls)
    assert ((await run.wait()).state, len(tools.calls)) == ("canceled", sent)


@pytest.mark.parametrize("cancel", [False, True])
@one_machine("It is beyond the caps on Temporal.")
async def test_a_wide_fan_out_starts_every_branch_unless_a_cancel_comes_first(runtime, tools, cancel):
    run = await runtime.start(parallel(*[hold()] * 3000))
    await reached(run, "n1")
    if cancel:
        run.cancel()
    else:
        await eventually(lambda: tools.running == 3000)
        tools.gate.set()
    states = {item.state for item in (await run.wait()).result.items}
    assert states <= {"canceled", "pending"} if cancel else states == {"succeeded"}
    assert tools.running == 0
