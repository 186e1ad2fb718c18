"""What becomes of a call when the connection or the server fails."""

import pytest

from planrun import Runtime
from tests.support.plans import do, finish, parallel, run_plan, sequence

QUICK = {"timing": {"retry_delay": 0.001}}


def ending(result):
    return result.failure.kind, result.effect


async def test_a_write_whose_server_dies_before_replying_is_not_retried(server):
    ran = await run_plan(do("s.act", {"die": "out of memory"}, retry=3), mcp=server.mcp, config=QUICK)
    assert ending(ran.result) == ("CONNECTION_LOST", "unknown")
    assert server.called() == ["act"]


async def test_a_read_whose_server_dies_is_retried_on_a_new_process_and_quotes_stderr(unruly):
    server = unruly()
    ran = await run_plan(do("s.look", {"die": "out of memory"}, retry=1), mcp=server.mcp, config=QUICK)
    assert ending(ran.result) == ("CONNECTION_LOST", "stopped")
    assert "out of memory" in ran.result.failure.message
    assert server.called() == ["look", "look"]


async def test_later_calls_share_one_new_session_after_a_death(server):
    async with Runtime(mcp=server.mcp) as runtime:
        await finish(await runtime.start(do("s.act", {"die": ""})))
        server.restart()
        ran = await finish(await runtime.start(parallel(*(do("s.act", {"n": n}) for n in range(10)))))
    assert ran.state == "succeeded"
    assert sorted(args["n"] for args in server.calls("act")[1:]) == list(range(10))
    assert len(server.messages("initialize")) == 2


@pytest.mark.parametrize(("transport", "forgotten"), [("http", 404), ("http", 400), ("sse", 404)])
async def test_a_restart_between_two_steps_opens_a_new_session_and_the_second_runs_once(unruly, transport, forgotten):
    server = unruly(transport, forgotten=forgotten)
    plan = sequence(do("s.look"), do("python.restart"), do("s.act"))
    ran = await run_plan(plan, mcp=server.mcp, functions={"restart": server.restart})
    assert ran.state == "succeeded"
    assert server.called() == ["look", "act"]


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_a_call_to_a_dead_server_has_no_effect_and_the_run_goes_on(unruly, transport):
    server = unruly(transport)
    plan = sequence(do("python.kill"), do("s.act", op_id="call"), finally_=[do("python.restart"), do("s.look")])
    ran = await run_plan(plan, mcp=server.mcp, functions={"kill": server.kill, "restart": server.restart})
    assert ending(ran["call"]) == ("NETWORK_ERROR", "none")
    assert server.called() == ["look"]


@pytest.mark.parametrize("transport", ["http", "sse"])
@pytest.mark.parametrize(
    ("args", "kind", "effect", "sent"),
    [
        ({"http": 401}, "INVALID_CREDENTIAL", "none", 2),
        ({"http": 429}, "RATE_LIMIT", "none", 2),
        ({"http": 400}, "BAD_REQUEST", "finished", 1),
        ({"http": 500}, "UPSTREAM_DOWN", "unknown", 1),
        ({"http": 504}, "UPSTREAM_DOWN", "unknown", 1),
        ({"hang_up": ""}, "CONNECTION_LOST", "unknown", 1),
    ],
)
async def test_only_a_call_that_http_turned_away_is_retried(unruly, transport, args, kind, effect, sent):
    server = unruly(transport)
    ran = await run_plan(do("s.act", args, retry=1), mcp=server.mcp, config=QUICK)
    assert (*ending(ran.result), len(server.called())) == (kind, effect, sent)


async def test_an_error_that_merely_mentions_a_session_is_not_sent_again(unruly):
    server = unruly("http")
    ran = await run_plan(do("s.act", {"http": 400, "body": "the browser session crashed"}), mcp=server.mcp)
    assert ran.result.failure.kind == "BAD_REQUEST"
    assert server.called() == ["act"]


async def test_a_404_while_resuming_a_reply_does_not_make_the_call_look_unsent(unruly):
    server = unruly("http")
    ran = await run_plan(do("s.act", {"hang_up": "id: 1\nretry: 1\ndata:\n\n"}, retry=1), mcp=server.mcp, config=QUICK)
    assert ending(ran.result) == ("CONNECTION_LOST", "unknown")
    assert server.called() == ["act"]


@pytest.mark.parametrize("status", [429, 502])
async def test_a_call_that_fails_in_its_second_round_is_in_doubt(unruly, status):
    server = unruly("http", newest=True)
    ran = await run_plan(do("s.act", {"second_round": True, "http": status}, retry=1), mcp=server.mcp, config=QUICK)
    assert ran.result.effect == "unknown"
    assert [call["params"].get("requestState") for call in server.messages("tools/call")] == [None, "half done"]


@pytest.mark.parametrize(
    ("args", "kind", "sent"),
    [
        ({"result": {"content": [{"type": "text", "text": "not today"}], "isError": True}}, "TOOL_ERROR", 2),
        ({"error": -32603}, "TOOL_ERROR", 2),
        ({"error": -32602}, "BAD_ARGUMENTS", 1),
    ],
)
async def test_a_failure_that_the_server_reports_has_finished(unruly, args, kind, sent):
    server = unruly()
    ran = await run_plan(do("s.act", args, retry=1), mcp=server.mcp, config=QUICK)
    assert (*ending(ran.result), len(server.called())) == (kind, "finished", sent)
    assert "not today" in ran.result.failure.message
