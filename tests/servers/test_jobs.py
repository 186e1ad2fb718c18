import json

import pytest

from planrun import Runtime
from tests.support.plans import do, finish, parallel, problems_of, reached, run_plan
from tests.support.waiting import eventually

FAILS = {"error": -32603}
HANGS = {"wait_for": "never"}


def says(value):
    return {"result": {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}}


def timing(**settings):
    return {"timing": {"job_poll": 0.01, "retry_delay": 0.001} | settings}


def ending(result):
    return result.state, result.effect


async def cancelled(server, args, hurry=False, **settings):
    """The result of a job that is cancelled once it has been polled."""
    async with Runtime(mcp=server.mcp, config=timing(**settings)) as runtime:
        run = await runtime.start(do("s.work", args, retry=1))
        await eventually(lambda: server.calls("work/status"))
        run.cancel()
        if hurry:
            await eventually(lambda: server.calls("work/cancel"))
            run.cancel(hurry=True)
        return (await run.wait()).result


async def test_a_job_is_polled_by_its_run_id_and_its_last_status_is_its_output(server):
    last = {"state": "succeeded", "metres": 3}
    polls = [
        "pending",
        says({"state": "Running", "progress": 0.4, "detail": "driving"}),
        "PAUSED",
        "RUNNING",
        says(last),
    ]
    ran = await run_plan(do("s.work", {"polls": polls}, op_id="job"), mcp=server.mcp)
    assert ran.result.data == last
    assert ran.states("job") == ["running", "paused", "running", "succeeded"]
    progress = [event for event in ran.events if event.event == "progress"]
    assert server.calls("work/status") == [{"run_id": progress[0].job}] * 5
    assert (progress[1].fraction, progress[1].message) == (0.4, "driving")
    assert server.calls("work/cancel") == []


@pytest.mark.parametrize(
    ("reported", "state", "effect", "starts"),
    [
        ("FAILED", "failed", "finished", 2),
        ("TIMEOUT", "timeout", "finished", 1),
        ("CANCELED", "canceled", "stopped", 1),
        ("cancelled", "canceled", "stopped", 1),
    ],
)
async def test_a_job_keeps_the_end_that_it_reports(unruly, reported, state, effect, starts):
    server = unruly()
    plan = do("s.work", {"polls": [says({"state": reported, "detail": "a wall"})]}, retry=1)
    ran = await run_plan(plan, mcp=server.mcp, config=timing())
    assert (*ending(ran.result), ran.result.failure.message) == (state, effect, "a wall")
    assert server.called() == ["work", "work/status"] * starts


@pytest.mark.parametrize(
    ("poll", "settings"),
    [(says("busy"), {}), (FAILS, {}), (HANGS, {"job_patience": 0.5}), (FAILS, {"job_poll": 0.3, "job_patience": 0.25})],
    ids=["not JSON", "an error", "no answer", "polls further apart than the patience"],
)
async def test_one_bad_poll_does_not_end_a_job(unruly, poll, settings):
    server = unruly()
    ran = await run_plan(do("s.work", {"polls": [poll, "SUCCEEDED"]}), mcp=server.mcp, config=timing(**settings))
    assert (ran.state, server.calls("work/cancel")) == ("succeeded", [])


@pytest.mark.parametrize("reply", [{"status": "fine"}, {"state": 3}, {"state": "DANCING"}, ["RUNNING"]])
async def test_a_status_without_a_known_state_fails_the_job_after_cancelling_it(unruly, reply):
    server = unruly()
    plan = do("s.work", {"polls": [says(reply), "SUCCEEDED"]}, retry=1)
    ran = await run_plan(plan, mcp=server.mcp, config=timing())
    assert ending(ran.result) == ("failed", "stopped")
    assert json.dumps(reply) in ran.result.failure.message
    assert server.called() == ["work", "work/status", "work/cancel", "work/status"]


@pytest.mark.parametrize(
    ("poll", "stopping", "effect"),
    [(FAILS, "CANCELED", "stopped"), (says("busy"), "CANCELED", "stopped"), (FAILS, FAILS, "unknown")],
)
async def test_a_job_whose_status_stays_unreadable_is_cancelled_and_not_retried(unruly, poll, stopping, effect):
    server = unruly()
    plan = do("s.work", {"polls": [poll], "stopping": [stopping]}, retry=1)
    ran = await run_plan(plan, mcp=server.mcp, config=timing(job_patience=0.3, grace=0.5))
    assert ending(ran.result) == ("failed", effect)
    assert ran.result.failure.message.startswith("status poll failed")
    assert (len(server.calls("work")), len(server.calls("work/cancel"))) == (1, 1)


async def test_a_job_whose_server_died_is_in_doubt_and_is_not_started_again(unruly):
    server = unruly()
    plan = do("s.work", {"polls": [{"die": ""}]}, retry=1)
    ran = await run_plan(plan, mcp=server.mcp, config=timing(job_patience=0.3, grace=0.3))
    assert (ending(ran.result), len(server.calls("work"))) == (("failed", "unknown"), 1)


@pytest.mark.parametrize("args", [{"start": FAILS}, {"reply": {"accepted": False, "why": "not today"}}])
async def test_a_job_that_is_turned_down_is_never_polled(unruly, args):
    server = unruly()
    ran = await run_plan(do("s.work", args), mcp=server.mcp)
    assert (ending(ran.result), server.called()) == (("failed", "finished"), ["work"])
    assert "not today" in ran.result.failure.message


async def test_a_job_cancelled_before_its_start_answered_is_cancelled_by_its_run_id(server, workspace):
    gate = workspace / "gate"
    async with Runtime(mcp=server.mcp) as runtime:
        run = await runtime.start(do("s.work", {"start": {"wait_for": str(gate)}}))
        await eventually(server.called)
        run.cancel()
        gate.touch()
        assert ending((await run.wait()).result) == ("canceled", "stopped")
    assert server.called() == ["work", "work/cancel", "work/status"]
    assert server.calls("work/cancel")[0]["run_id"]


async def test_a_start_that_never_answers_still_gets_a_cancel(unruly):
    server = unruly()
    ran = await run_plan(do("s.work", {"start": HANGS}, timeout=0.2), mcp=server.mcp, config=timing(job_stop=0.1))
    assert (ending(ran.result), server.called()) == (("timeout", "unknown"), ["work", "work/cancel"])


async def test_a_start_in_doubt_sends_no_cancel_that_could_hit_another_job(unruly):
    server = unruly()
    async with Runtime(mcp=server.mcp, config=timing(job_stop=0.1)) as runtime:
        await runtime.start(do("s.work"))
        await eventually(lambda: server.calls("work/status"))
        ran = await finish(await runtime.start(do("s.work", {"start": HANGS}, timeout=0.2)))
        assert (ending(ran.result), server.calls("work/cancel")) == (("timeout", "unknown"), [])


@pytest.mark.parametrize(
    ("args", "settings", "end", "cancels"),
    [
        ({"stopping": ["RUNNING", FAILS, "CANCELED"]}, {}, ("canceled", "stopped"), 1),
        ({"cancels": [FAILS, FAILS, {}]}, {}, ("canceled", "stopped"), 3),
        ({"cancels": [HANGS, {}]}, {"job_patience": 0.5}, ("canceled", "stopped"), 2),
        ({"stopping": ["SUCCEEDED"]}, {}, ("succeeded", "finished"), 1),
        ({"stopping": ["FAILED"]}, {}, ("failed", "finished"), 1),
        ({"stopping": ["RUNNING"]}, {"job_stop": 0.5}, ("canceled", "unknown"), 1),
        ({"polls": [HANGS]}, {}, ("canceled", "stopped"), 1),
        ({"polls": ["PAUSED"]}, {}, ("canceled", "stopped"), 1),
    ],
    ids=["slow", "cancel fails", "cancel hangs", "succeeds first", "fails first", "deaf", "in a poll", "paused"],
)
async def test_a_cancelled_job_says_whether_it_stopped(unruly, args, settings, end, cancels):
    server = unruly()
    assert ending(await cancelled(server, args, **settings)) == end
    assert (len(server.calls("work")), len(server.calls("work/cancel"))) == (1, cancels)


async def test_a_hurry_skips_the_wait_for_a_job(server):
    result = await cancelled(server, {"stopping": ["RUNNING"]}, hurry=True, job_stop=600)
    assert ending(result) == ("canceled", "unknown")


async def test_a_job_that_times_out_is_cancelled_and_not_retried(unruly):
    server = unruly()
    ran = await run_plan(do("s.work", timeout=0.2, retry=1), mcp=server.mcp, config=timing())
    assert ending(ran.result) == ("timeout", "stopped")
    assert (len(server.calls("work")), len(server.calls("work/cancel"))) == (1, 1)


async def test_a_cancel_does_not_queue_behind_slow_calls(server):
    async with Runtime(mcp=server.mcp, journal=None) as runtime:
        await runtime.start(parallel(*(do("s.look", HANGS) for _ in range(150))))
        await eventually(lambda: len(server.called()) == 150)
        run = await runtime.start(do("s.work", op_id="job"))
        await reached(run, "job")
        await eventually(lambda: server.calls("work"))
        run.cancel()
        assert ending((await run.wait()).result) == ("canceled", "stopped")


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_a_cancel_does_not_queue_behind_the_cancellations_of_other_calls(unruly, transport):
    server = unruly(transport, cancel_delay=600)
    async with Runtime(mcp=server.mcp, config=timing(grace=0.1, job_stop=10)) as runtime:
        run = await runtime.start(parallel(do("s.look", HANGS), do("s.work", {"polls": [HANGS]})))
        await eventually(lambda: server.calls("look") and server.calls("work/status"))
        run.cancel()
        assert [item.effect for item in (await run.wait()).result.items] == ["stopped", "stopped"]


@pytest.mark.parametrize("reply", [{}, {"run_id": 7}, "started"])
async def test_jobs_without_a_run_id_take_turns(unruly, reply):
    server = unruly()
    job = do("s.work", {"reply": reply, "polls": ["RUNNING", "SUCCEEDED"]})
    assert (await run_plan(parallel(job, job), mcp=server.mcp, config=timing())).state == "succeeded"
    assert server.called() == ["work", "work/status", "work/status"] * 2
    assert server.calls("work/status") == [{}] * 4


@pytest.mark.parametrize(("args", "effects"), [({}, ["stopped"] * 2), ({"reply": {}}, ["none", "stopped"])])
async def test_only_jobs_with_run_ids_run_side_by_side(unruly, args, effects):
    server = unruly()
    async with Runtime(mcp=server.mcp, config=timing()) as runtime:
        run = await runtime.start(parallel(do("s.work", args), do("s.work", args)))
        await eventually(lambda: server.calls("work/status") and len(server.calls("work")) == effects.count("stopped"))
        run.cancel()
        assert sorted(item.effect for item in (await run.wait()).result.items) == effects


async def test_the_config_can_name_the_tools_of_a_job(unruly):
    server = unruly()
    config = {"jobs": {"s.begin": {"status": "ask", "cancel": "halt"}}}
    ran = await run_plan(do("s.begin", timeout=0.3), mcp=server.mcp, config=config)
    assert ending(ran.result) == ("timeout", "stopped")
    assert server.called()[-2:] == ["halt", "ask"]


@pytest.mark.parametrize(("cap", "missing"), [("s.half", "half/cancel"), ("s.begin", "stop")])
async def test_half_a_job_is_refused(unruly, cap, missing):
    server = unruly()
    config = {"jobs": {"s.begin": {"status": "ask", "cancel": "stop"}}}
    [problem] = await problems_of(do(cap), mcp=server.mcp, config=config)
    assert repr(missing) in problem.message
    assert server.called() == []
