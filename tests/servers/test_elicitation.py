import pytest

from planrun import Runtime
from tests.servers.questions import answer_with_own_ids, form, questions_of
from tests.support.plans import do, finish, parallel, reached, run_plan
from tests.support.waiting import eventually

ADA = {"action": "accept", "content": {"name": "Ada"}}


async def test_approval_sends_the_defaults(server):
    async with Runtime(mcp=server.mcp) as runtime:
        run = await runtime.start(do("s.act", {"elicit": form()}, op_id="a"))
        assert (await anext(questions_of(run))).message == "The server 's' asks: Who?"
        run.approve("a")
        assert (await run.wait()).result.data == ADA


async def test_no_answer_declines(unruly):
    ran = await run_plan(do("s.act", {"elicit": form()}), mcp=unruly().mcp, config={"timing": {"answer": 0.01}})
    assert ran.result.data == {"action": "decline"}


async def test_a_schema_that_cannot_be_checked_is_not_put_to_anybody(unruly):
    broken = {"type": "object", "properties": {"name": {"type": "string", "minLength": -1}}}
    ran = await run_plan(do("s.act", {"elicit": form() | {"requestedSchema": broken}}, op_id="a"), mcp=unruly().mcp)
    assert ran.result.data["code"] == -32602
    assert "paused" not in ran.states("a")


@pytest.mark.parametrize(("transport", "how"), [("http", "elicit"), ("stdio", "input")])
async def test_each_question_reaches_its_own_step_where_the_protocol_tells(unruly, transport, how):
    async with Runtime(mcp=unruly(transport, newest=how == "input").mcp) as runtime:
        run = await runtime.start(parallel(*(do("s.act", {how: form(name)}, op_id=name) for name in "abc")))
        assert await answer_with_own_ids(run, 3) == {name: f"The server 's' asks: {name}" for name in "abc"}
        ran = await finish(run)
    assert [ran[name].data["content"]["name"] for name in "abc"] == ["a", "b", "c"]


async def test_a_question_of_unknown_origin_says_so_and_outlives_the_wrong_step(unruly, workspace):
    server, go = unruly(), workspace / "go"
    async with Runtime(mcp=server.mcp) as runtime:
        bystander = await runtime.start(do("s.act", {"wait_for": str(go)}, op_id="b"))
        await eventually(server.called)
        asker = await runtime.start(do("s.act", {"elicit": form()}, op_id="a"))
        assert "did not say which of its 2 calls" in (await anext(questions_of(bystander))).message
        go.touch()
        assert (await finish(bystander)).states("b") == ["running", "paused", "succeeded"]
        await anext(questions_of(asker))
        asker.approve("a")
        assert (await asker.wait()).result.data == ADA


async def test_a_step_goes_on_when_its_question_is_taken_back(unruly, workspace):
    withdraw, end = workspace / "withdraw", workspace / "end"
    async with Runtime(mcp=unruly().mcp) as runtime:
        args = {"elicit": form(), "withdraw_after": str(withdraw), "end_after": str(end)}
        run = await runtime.start(do("s.act", args, op_id="a"))
        paused = await reached(run, "a", "paused")
        withdraw.touch()
        await anext(event async for event in run.events() if event.seq > paused.seq and event.state == "running")
        with pytest.raises(ValueError, match="not waiting"):
            run.approve("a")
        end.touch()
        assert (await run.wait()).result.text == "never mind"


async def test_a_server_that_dies_while_it_asks_leaves_the_step_in_doubt(unruly):
    server = unruly("http")
    async with Runtime(mcp=server.mcp) as runtime:
        run = await runtime.start(do("s.act", {"elicit": form()}, op_id="a"))
        await anext(questions_of(run))
        server.kill()
        ran = await finish(run)
    assert (ran.states("a")[-1], ran.result.effect) == ("failed", "unknown")
