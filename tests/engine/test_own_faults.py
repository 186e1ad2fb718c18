"""A bug in planrun fails one node, truthfully, and `finally` still runs."""

import pytest

from planrun import Runtime
from planrun._plan.nodes import Call
from planrun._plan.results import succeeded
from planrun._record.events import NodeEnded, StepContinued, StepStarted
from planrun._record.life_cycle import IllegalMove, LifeCycle
from tests.engine.steps import echo, hold, how
from tests.support.plans import cel, finish, for_each, parallel, reached, run_plan, sequence
from tests.support.waiting import eventually


def bug(*_, **__):
    raise KeyError("a bug")


@pytest.mark.parametrize(
    ("where", "node", "effect"),
    [
        ("_plan.expressions.evaluator.Evaluator.evaluate", echo(cel("1")), "none"),
        ("_plan.expressions.evaluator.Evaluator.evaluate", echo(when="true"), "none"),
        ("_plan.expressions.evaluator.Evaluator.evaluate", for_each(echo(), in_="[1]"), "none"),
        ("_plan.expressions.evaluator.Evaluator.evaluate", sequence(echo(), result="1"), "finished"),
        ("_engine.frames.LiveFrame.with_data", for_each(echo(), in_=[1]), "finished"),
        ("_plan.expressions.evaluator.Evaluator.evaluate", echo(until="true", idempotent=True, timeout=9), "finished"),
        ("_engine.operators.parallel.listed", parallel(echo()), "finished"),
        ("_engine.locks.Locks.__getitem__", echo(lock="arm"), "none"),
    ],
)
async def test_it_fails_its_node_and_the_finally_runs(tools, monkeypatch, where, node, effect):
    monkeypatch.setattr(f"planrun.{where}", bug)
    ran = await run_plan(sequence(node | {"op_id": "a"}, finally_=[echo("tidy")]), functions=tools.functions)
    assert (how(ran["a"]), ran.state, tools.calls[-1]) == (("failed", effect, "UNKNOWN"), "failed", "tidy")
    assert "planrun itself failed: KeyError('a bug')" in ran["a"].failure.message


@pytest.mark.parametrize(
    ("where", "effect"),
    [
        ("_steps.call_work.CallWork.prepare", "none"),
        ("_steps.call_work.CallWork.send", "unknown"),
        ("_steps.call_work.CallWork.account_for", "finished"),
    ],
)
async def test_the_effect_says_how_far_the_step_had_got_and_other_runs_go_on(tools, monkeypatch, where, effect):
    async with Runtime(functions=tools.functions) as runtime:
        other = await runtime.start(hold())
        await eventually(lambda: tools.running)
        with monkeypatch.context() as patch:
            patch.setattr(f"planrun.{where}", bug)
            ran = await finish(await runtime.start(echo(retry=1)))
        assert (how(ran.result), tools.calls.count(None) <= 1) == (("failed", effect, "UNKNOWN"), True)
        tools.gate.set()
        assert (await other.wait()).state == "succeeded"


def test_the_life_cycle_refuses_an_illegal_move():
    life_cycle, call = LifeCycle(), Call(index=0, op_id="a")
    with pytest.raises(IllegalMove, match="a is pending"):
        life_cycle.move(StepContinued(call, call.at()))
    life_cycle.move(StepStarted(call, call.at()))
    life_cycle.move(NodeEnded(call, call.at(), result=succeeded("")))
    with pytest.raises(IllegalMove, match="a is succeeded"):
        life_cycle.move(StepStarted(call, call.at()))


async def test_nothing_that_an_observer_is_given_changes_the_run(tools):
    policy = {"policy": [{"when": "args.value == {'to': ['Ann']}", "action": "ask"}]}
    loop = for_each(echo({"to": ["Ann"]}, op_id="asks"), echo(cel("[first.data, item]")), in_=[[1]])
    async with Runtime(functions=tools.functions, config=policy) as runtime:
        run = await runtime.start(sequence(echo({"n": [1]}, bind="first", op_id="first"), loop | {"op_id": "loop"}))
        asked = await reached(run, "asks[0]", "paused")
        asked.to_dict()["args"]["value"]["to"].append("Eve")
        (await reached(run, "first", "succeeded")).result.data["n"].append(2)
        (await reached(run, "loop")).items[0].append(2)
        for tool in await runtime.tools("python"):
            tool.schema.clear()
        run.approve("asks[0]")
        await run.wait()
        assert all(tool.schema for tool in await runtime.tools("python"))
    assert tools.calls[1:] == [{"to": ["Ann"]}, [{"n": [1]}, [1]]]
