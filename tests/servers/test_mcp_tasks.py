"""MCP's own tasks, on a server that fails on request."""

import pytest

from planrun import DecisionNeeded, Runtime
from tests.servers.questions import answer_with_own_ids, form, questions_of
from tests.support.plans import do, finish, parallel, problems_of, run_plan
from tests.support.waiting import eventually

QUICK = {"timing": {"job_poll": 0.01, "job_patience": 0.5, "job_stop": 0.5, "grace": 0.3}}
TASKS = {"tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}}
TOOLS = [
    {"name": support, "inputSchema": {}, "execution": {"taskSupport": support}}
    for support in ("required", "optional", "forbidden")
]
PLAIN = {"content": [{"type": "text", "text": "said"}]}


@pytest.fixture
def tasks(unruly):
    return unruly(tools=TOOLS, capabilities=TASKS)


def task(op_id="t", **args):
    return do("s.required", args, op_id=op_id)


@pytest.mark.parametrize(("declared", "as_tasks"), [(TASKS, {"required", "optional"}), ({}, {"required"})])
async def test_which_tools_run_as_tasks(unruly, declared, as_tasks):
    server = unruly(tools=TOOLS, capabilities=declared)
    args = {"polls": ["completed"], "nothing": None}
    ran = await run_plan(parallel(*(do(f"s.{tool['name']}", args) for tool in TOOLS)), mcp=server.mcp)
    assert ran.state == "succeeded"
    sent = [message["params"] for message in server.messages("tools/call")]
    assert {params["name"] for params in sent if "task" in params} == as_tasks
    assert [params["arguments"] for params in sent] == [args] * 3


async def test_a_plan_cannot_call_the_protocols_methods(tasks):
    (problem,) = await problems_of(do("s.tasks/cancel", {"run_id": "x"}), mcp=tasks.mcp)
    assert "has no tool" in problem.message


async def test_each_way_that_a_task_ends(tasks):
    said = {"result": PLAIN}
    cases = {
        "structured": task(polls=["working", "completed"], outcome={"result": {"structuredContent": {"state": 1}}}),
        "at_once": task(start=said),
        "tool_error": task(polls=["completed"], outcome={"result": PLAIN | {"isError": True}}),
        "failed": task(polls=["failed"], outcome={"error": -32603}),
        "failed_quietly": task(polls=["failed"], outcome=said),
        "by_the_server": task(polls=["cancelled"]),
        "forgotten": task(polls=["working", {"error": -32602}]),
        "flaky": task(polls=[{"error": -32603}, "completed"]),
        "result_lost": task(polls=["completed"], stopping=["completed"], outcome={"error": -32603}),
        "gibberish": task(polls=["dancing"]),
        "no_id": task(start={"result": {"task": {}}}),
    }
    ran = await run_plan(
        parallel(*(step | {"op_id": name} for name, step in cases.items())), mcp=tasks.mcp, config=QUICK
    )
    assert {name: (ran[name].state, ran[name].effect) for name in cases} == {
        "structured": ("succeeded", "finished"),
        "at_once": ("succeeded", "finished"),
        "tool_error": ("failed", "finished"),
        "failed": ("failed", "finished"),
        "failed_quietly": ("failed", "finished"),
        "by_the_server": ("canceled", "unknown"),
        "forgotten": ("failed", "unknown"),
        "flaky": ("succeeded", "finished"),
        "result_lost": ("failed", "unknown"),
        "gibberish": ("failed", "unknown"),
        "no_id": ("failed", "unknown"),
    }
    assert (ran["structured"].data, ran["at_once"].text) == ({"state": 1}, "said")
    assert ran["failed"].failure.message == "is failed not today"
    assert len(tasks.called()) == len(cases)


async def test_a_cancelled_task_may_still_be_working_unless_it_has_finished(tasks):
    plan = parallel(
        task("stops", done=1, stopping=["working", "cancelled"]),
        task("deaf", done=1, cancels=[{"error": -32601}]),
        task("too_late", done=1, stopping=["completed"]),
    )
    async with Runtime(mcp=tasks.mcp, config=QUICK) as runtime:
        run = await runtime.start(plan)
        progress = (event async for event in run.events() if event.fraction == 0.25)
        assert len({(await anext(progress)).op_id for _ in range(3)}) == 3
        run.cancel()
        ran = await finish(run)
    assert [ran[name].effect for name in ("stops", "deaf", "too_late")] == ["unknown", "unknown", "finished"]
    assert ran["too_late"].text == "done"


@pytest.mark.parametrize("only_reads", [False, True])
async def test_a_task_that_timed_out_and_is_marked_cancelled_is_repeated_only_if_it_reads(unruly, only_reads):
    server = unruly(tools=[TOOLS[0] | {"annotations": {"readOnlyHint": only_reads}}], capabilities=TASKS)
    async with Runtime(mcp=server.mcp, config={"timing": {"job_poll": 0.01, "retry_delay": 0.001}}) as runtime:
        ran = await finish(await runtime.start(task() | {"timeout": 0.1, "retry": 1}))
        assert (ran.result.state, ran.result.effect) == ("timeout", "stopped" if only_reads else "unknown")
        if not only_reads:
            with pytest.raises(DecisionNeeded) as needed:
                await runtime.resume(ran.run)
            assert [doubt.effect for doubt in needed.value.doubts] == ["unknown"]
    assert len(server.called()) == (2 if only_reads else 1)


async def test_each_task_gets_its_own_question(unruly):
    server = unruly("sse", tools=TOOLS)
    async with Runtime(mcp=server.mcp, config=QUICK) as runtime:
        steps = (task(name, polls=["input_required"], outcome={"elicit": form(name)}) for name in "ab")
        run = await runtime.start(parallel(*steps))
        assert await answer_with_own_ids(run, 2) == {name: f"The server 's' asks: {name}" for name in "ab"}
        ran = await finish(run)
    assert [ran[name].data["content"]["name"] for name in "ab"] == ["a", "b"]
    assert len(server.messages("tasks/result")) == 2


@pytest.mark.parametrize("is_forgotten", [False, True])
async def test_a_resume_picks_the_task_up_by_its_id(unruly, is_forgotten):
    server = unruly("http", tools=TOOLS)
    step = task(cancels=[{"error": -32603}], polls=["input_required"], outcome={"elicit": form()})
    async with Runtime(mcp=server.mcp, config=QUICK) as runtime:
        run = await runtime.start(step)
        await anext(questions_of(run))
        run.cancel()
        assert (await run.wait()).result.effect == "unknown"
        await eventually(lambda: {"action": "cancel"} in [message.get("result") for message in server.messages()])
    if is_forgotten:
        server.restart()
    async with Runtime(mcp=server.mcp, config=QUICK) as runtime:
        if is_forgotten:
            with pytest.raises(DecisionNeeded):
                await runtime.resume(run.id)
        else:
            run = await runtime.resume(run.id)
            await answer_with_own_ids(run, 1)
            assert (await run.wait()).result.data["content"] == {"name": "t"}
    assert server.called() == ["required"]
