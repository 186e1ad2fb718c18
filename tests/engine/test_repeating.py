import pytest

from planrun._plan.results import failed
from planrun._tools.functions import Functions
from tests.engine.steps import block, echo, fail, hold, how, one_machine
from tests.support.plans import do, finish, reached, sequence


@pytest.mark.parametrize(
    ("step", "end", "calls"),
    [
        (fail(times=2, retry=5), ("succeeded", "finished", None), 3),
        (fail(retry=2), ("failed", "finished", "TOOL_ERROR"), 3),
        (hold(retry=2, timeout=0.01), ("timeout", "stopped", "TIMEOUT"), 1),
        (hold(retry=2, timeout="10ms", idempotent=True), ("timeout", "stopped", "TIMEOUT"), 3),
        (block(retry=2, timeout=0.01), ("timeout", "unknown", "TIMEOUT"), 1),
    ],
)
async def test_retry_repeats_only_what_is_safe_or_failed_by_itself(play, step, end, calls):
    ran = await play(step)
    assert how(ran.result) == end
    assert [event.attempt for event in ran.events if event.state == "running"] == list(range(1, calls + 1))


@pytest.mark.parametrize(
    ("faults", "idempotent", "attempts", "effect"),
    [
        (["CONNECTION_LOST unknown"], False, 1, "unknown"),
        (["CONNECTION_LOST none"], False, 4, "none"),
        (["CONNECTION_LOST unknown", "TOOL_ERROR finished"], True, 4, "unknown"),
        (["TOOL_ERROR finished", "CONNECTION_LOST none"], False, 4, "finished"),
        (["TOOL_ERROR finished", "CONNECTION_LOST unknown"], False, 2, "unknown"),
        *(
            ([f"{kind} none"], True, 1, "none")
            for kind in ("DENIED", "BAD_ARGUMENTS", "NOT_EXECUTABLE", "DISPATCH_FAILED")
        ),
    ],
)
async def test_each_attempt_decides_the_next_and_the_effect_covers_them_all(
    play, monkeypatch, faults, idempotent, attempts, effect
):
    sent = []

    async def call(*_):
        sent.append(faults[min(len(sent), len(faults) - 1)].split())
        return failed(sent[-1][0], "", "", sent[-1][1])

    monkeypatch.setattr(Functions, "call", call)
    ran = await play(echo(retry=3, idempotent=idempotent))
    assert (len(sent), ran.result.effect) == (attempts, effect)


async def test_a_cancelled_step_is_not_retried(runtime):
    run = await runtime.start(hold(op_id="a", retry=3, idempotent=True))
    await reached(run, "a")
    run.cancel()
    assert (await finish(run)).states("a") == ["running", "canceled"]


def polling(step, until, timeout=60):
    return step | {"until": until, "timeout": timeout, "every": 0.001, "idempotent": True}


@pytest.mark.parametrize(
    ("step", "state", "calls"),
    [
        (polling(do("count"), "result.data.calls == 3"), "succeeded", 3),
        (polling(fail(times=2), "result.ok"), "succeeded", 3),
        (polling(fail(), "result.data.ready"), "failed", 1),
        (polling(do("count"), "result.data.calls"), "failed", 1),
    ],
)
async def test_until_calls_again_until_it_holds_or_cannot_be_decided(play, tools, step, state, calls):
    assert ((await play(step)).state, len(tools.calls)) == (state, calls)


async def test_the_timeout_of_until_covers_all_calls_and_keeps_the_last_output(play, tools):
    ran = await play(polling(do("count"), False, timeout=0.03))
    assert (ran.result.state, ran.result.data) == ("timeout", {"calls": len(tools.calls)})


@one_machine("On Temporal the time may be up before the step has reached a worker.")
async def test_an_operator_that_times_out_stops_its_children_and_still_cleans_up(play, tools):
    ran = await play(sequence(hold(op_id="a", retry=3, idempotent=True), echo("b"), timeout=0.02, finally_=[echo("z")]))
    assert (ran.state, ran.result.state, ran.states("a")) == ("failed", "timeout", ["running", "timeout"])
    assert [call for call in tools.calls if call != "hold"] == ["z"]
