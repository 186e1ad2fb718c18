"""Starting servers, listing their tools, and keeping their sessions."""

import json
import os
from pathlib import Path

import pytest

from planrun import Runtime
from tests.support.plans import do, finish, parallel, problems_of, run_plan, sequence
from tests.support.programs import planrun
from tests.support.waiting import eventually


def tool(name, **schema):
    return {"name": name, "inputSchema": {"type": "object", **schema}}


async def test_calls_share_one_session_and_one_listing(server):
    ran = await run_plan(sequence(do("s.init"), parallel(*(do("s.search") for _ in range(100)))), mcp=server.mcp)
    assert ran.state == "succeeded"
    assert (len(server.messages("initialize")), len(server.messages("tools/list"))) == (1, 1)


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_server_may_speak_only_the_newest_protocol(unruly, transport):
    server = unruly(transport, newest=True)
    assert (await run_plan(do("s.act", {"n": 1}), mcp=server.mcp)).result.data == {"n": 1}
    assert server.called() == ["act"]


async def test_only_the_needed_server_starts_and_it_is_gone_afterwards(unruly):
    needed, other = unruly(), unruly()
    ran = await run_plan(do("a.about"), mcp={"mcpServers": {"a": needed.entry, "b": other.entry, "faulty": 5}})
    assert other.messages() == []
    assert needed.messages()[-1] == {"method": "end of input"}
    with pytest.raises(ProcessLookupError):
        os.kill(ran.result.data["pid"], 0)


async def test_tools_on_later_pages_are_listed_and_called(unruly):
    server = unruly(tools=[tool("first"), tool("second"), tool("third")], page=1)
    assert (await run_plan(do("s.third"), mcp=server.mcp)).state == "succeeded"
    Path(".mcp.json").write_text(json.dumps(server.mcp))
    listed = planrun("tools").stdout
    assert all(name in listed for name in ("first", "second", "third"))


async def test_a_tool_that_the_server_adds_is_found(unruly):
    async with Runtime(mcp=unruly().mcp) as runtime:
        await finish(await runtime.start(do("s.act", {"learn": "novel"})))
        assert "novel" in [tool.name for tool in await runtime.tools("s")]


async def test_a_name_on_two_servers_needs_its_provider(unruly):
    a, b = unruly(tools=[tool("query")]), unruly(tools=[tool("query")])
    mcp = {"mcpServers": {"a": a.entry, "b": b.entry}}
    [problem] = await problems_of(do("query"), mcp=mcp)
    assert "a.query" in problem.hint and "b.query" in problem.hint
    await run_plan(do("b.query"), mcp=mcp)
    assert (a.called(), b.called()) == ([], ["query"])


async def test_an_object_given_as_a_json_string_arrives_as_an_object(unruly):
    server = unruly(tools=[tool("find", properties={"filter": {"anyOf": [{"type": "object"}, {"type": "null"}]}})])
    await run_plan(do("s.find", {"filter": '{"open": true}'}), mcp=server.mcp)
    assert server.calls("find") == [{"filter": {"open": True}}]


async def test_references_in_schemas_do_not_hide_tools(unruly):
    node = {"type": "object", "properties": {"size": {"type": "integer"}, "next": {"$ref": "#/$defs/node"}}}
    recursive = tool("recursive", properties={"head": {"$ref": "#/$defs/node"}}, **{"$defs": {"node": node}})
    dangling = tool("dangling", properties={"head": {"$ref": "#/$defs/gone"}})
    server = unruly(
        tools=[each | {"outputSchema": each["inputSchema"]} for each in (recursive, dangling, tool("plain"))]
    )
    async with Runtime(mcp=server.mcp) as runtime:
        assert [tool.name for tool in await runtime.tools("s")] == ["recursive", "dangling", "plain"]
        plan = sequence(do("s.recursive", {"head": {"next": {"size": 1}}}), do("s.plain"))
        assert (await finish(await runtime.start(plan))).state == "succeeded"
    [problem] = await problems_of(do("s.recursive", {"head": {"next": {"size": "big"}}}), mcp=server.mcp)
    assert problem.place.endswith("head.next.size")


@pytest.mark.parametrize(
    "odd",
    [{}, {"inputSchema": {}}, {"inputSchema": {"$ref": "#/$defs/gone"}}, {"outputSchema": {"$ref": "#/$defs/gone"}}],
)
async def test_a_tool_whose_schema_states_no_type_can_be_called_and_hides_no_other(unruly, odd):
    server = unruly(tools=[tool("plain"), {"name": "odd"} | odd])
    await run_plan(sequence(do("s.plain"), do("s.odd", {"n": None})), mcp=server.mcp)
    assert (server.calls("plain"), server.calls("odd")) == ([{}], [{"n": None}])


async def test_two_writers_of_one_path_both_leave_their_edit(unruly):
    Path("notes").touch()
    edits = do("s.edit", {"path": "notes", "line": "a"}), do("s.edit", {"path": "./notes", "line": "b"})
    await run_plan(parallel(*edits), mcp=unruly().mcp)
    assert sorted(Path("notes").read_text()) == ["a", "b"]


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("seq 100000 >&2; echo no database >&2; exit 3", "failed to start"),
        ("trap '' TERM; echo no database >&2; exec sleep 600", "did not answer within"),
        ("echo no database >&2; exec sleep 600 >&-", "failed to start"),
    ],
    ids=["exits", "hangs", "closes stdout"],
)
async def test_a_server_that_does_not_start_is_named_with_the_end_of_its_stderr(script, said):
    timing = {"grace": 0.05, "server_start": 1 if "answer" in said else 60}
    [problem] = await problems_of(
        do("db.query"), mcp={"db": {"command": "sh", "args": ["-c", script]}}, config={"timing": timing}
    )
    assert f"'db' {said}" in problem.message
    assert problem.message.endswith("no database")
    assert len(problem.message) < 3000


@pytest.mark.parametrize("transport", ["http", "sse"])
@pytest.mark.parametrize(("refuse", "said"), [(401, "HTTP 401"), (404, "HTTP 404"), (None, "cannot be reached")])
async def test_an_http_server_that_cannot_be_used_refuses_the_plan(unruly, transport, refuse, said):
    server = unruly(transport, refuse=refuse)
    if not refuse:
        server.kill()
    [problem] = await problems_of(do("s.act"), mcp=server.mcp)
    assert "'s'" in problem.message and said in problem.message


async def test_closing_does_not_wait_for_a_goodbye_that_never_comes(unruly):
    server = unruly("http", goodbye_after="never")
    assert (await run_plan(do("s.act"), mcp=server.mcp, config={"timing": {"grace": 0.05}})).state == "succeeded"


@pytest.mark.parametrize(("tool", "grace", "effect"), [("look", 600, "stopped"), ("act", 0.3, "unknown")])
@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
async def test_a_cancellation_reaches_the_server_even_if_the_runtime_then_closes(
    unruly, transport, tool, grace, effect
):
    server = unruly(transport, cancel_delay=0.02)
    async with Runtime(mcp=server.mcp, config={"timing": {"grace": grace}}, journal=None) as runtime:
        run = await runtime.start(do(f"s.{tool}", {"wait_for": "never"}, retry=2))
        [call] = await eventually(lambda: server.messages("tools/call"))
        run.cancel()
    result = (await run.wait()).result
    assert (result.state, result.effect) == ("canceled", effect)
    assert [notice["params"]["requestId"] for notice in server.messages("notifications/cancelled")] == [call["id"]]


async def test_a_cancelled_call_that_returns_in_its_grace_keeps_its_result(server, workspace):
    gate = workspace / "gate"
    async with Runtime(mcp=server.mcp, config={"timing": {"grace": 600}}) as runtime:
        run = await runtime.start(sequence(do("s.act", {"wait_for": str(gate)}, op_id="call"), do("s.look")))
        await eventually(server.called)
        run.cancel()
        gate.touch()
        ran = await finish(run)
    assert (ran.state, ran["call"].state, ran["call"].data) == ("canceled", "succeeded", {"wait_for": str(gate)})
    assert (server.called(), server.messages("notifications/cancelled")) == (["act"], [])


@pytest.mark.parametrize(("tool", "effect", "sent"), [("look", "stopped", 2), ("act", "unknown", 1)])
async def test_a_call_that_timed_out_is_retried_only_if_that_is_safe(unruly, tool, effect, sent):
    server = unruly()
    plan = do(f"s.{tool}", {"wait_for": "never"}, timeout=0.2, retry=1)
    ran = await run_plan(plan, mcp=server.mcp, config={"timing": {"grace": 0.1, "retry_delay": 0.001}})
    await eventually(lambda: len(server.called()) >= sent)
    assert (ran.result.state, ran.result.effect, len(server.called())) == ("timeout", effect, sent)
