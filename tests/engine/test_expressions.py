"""Expressions in a run: long ones are stopped, `run` is a name, and `$template` makes text."""

import asyncio
import threading

import pytest

from planrun import PlanError, Runtime
from planrun._plan.expressions.evaluator import Evaluator
from planrun._plan.expressions.scope import Scope
from planrun._plan.stop import Stop
from tests.engine.steps import AT_ONCE, echo, fail, how
from tests.support.plans import cel, fallback, finish, for_each, problems_of, run_plan, sequence, shell
from tests.support.waiting import eventually

LONG = "range(9000).filter(a, range(9000).exists(b, a + b < 0))"


def template(text):
    return {"$template": text}


def is_evaluating():
    return any(thread.name == "planrun-expression" for thread in threading.enumerate())


@pytest.mark.parametrize(
    ("node", "effect"),
    [
        (echo(cel(LONG), timeout=0.05), "none"),
        (for_each(echo(), in_=LONG, timeout=0.05), "none"),
        (sequence(result=LONG, timeout=0.05), "none"),
        (for_each(in_=[1], result=LONG, timeout=0.05), "none"),
        (sequence(sequence(echo(cel(LONG))), timeout=0.05), "none"),
        (sequence(echo(when=f"{LONG} == []"), timeout=0.05), "none"),
        (echo(until=f"{LONG} == []", idempotent=True, timeout=0.2), "finished"),
    ],
)
async def test_a_timeout_stops_a_long_expression_and_the_finally_runs(play, tools, node, effect):
    ran = await play(sequence(node | {"op_id": "a"}, finally_=[echo("tidy")]))
    assert (how(ran["a"]), tools.calls[-1]) == (("timeout", effect, "TIMEOUT"), "tidy")
    await eventually(lambda: not is_evaluating())


@AT_ONCE
async def test_a_cancel_stops_a_long_expression_and_a_hurry_one_in_the_finally(runtime, tools):
    cleanup = [echo("tidy"), echo(cel(LONG), op_id="b")]
    run = await runtime.start(sequence(echo(cel(LONG), op_id="a"), finally_=cleanup))
    await eventually(is_evaluating)
    assert (await finish(await runtime.start(echo("other")))).state == "succeeded"
    run.cancel()
    await eventually(lambda: "tidy" in tools.calls and is_evaluating())
    run.cancel(hurry=True)
    ran = await finish(run)
    assert [how(ran["a"]), how(ran["b"])] == [("canceled", "none", None)] * 2


async def test_many_quick_expressions_let_the_loop_turn():
    evaluator, turns = Evaluator(()), []
    quick = cel("range(300).map(x, x + 1).size()")
    work = asyncio.gather(*(evaluator.evaluate(quick, Scope(None, {}), Stop()) for _ in range(200)))
    while not work.done():
        turns.append(await asyncio.sleep(0))
    assert work.result() == [300] * 200
    assert len(turns) > 10


async def test_an_expression_past_its_budget_fails_its_node():
    ran = await run_plan(sequence(result=LONG), config={"limits": {"expression_cost": 50_000}})
    assert "more than 50,000 units" in ran.result.failure.message
    assert "expression_cost" in ran.result.failure.hint


async def test_the_run_is_a_name(runtime, tools):
    facts = cel("[run.id, run.started, timestamp(run.started).getFullYear() > 2000]")
    polled = echo(cel("run.id"), until="result.text == run.id", idempotent=True, timeout=9)
    ran = await finish(await runtime.start(sequence(echo(facts), polled)))
    assert (ran.state, tools.calls[0][::2]) == ("succeeded", [ran.run, True])


async def test_a_resume_keeps_the_start(tools, monkeypatch):
    async with Runtime(functions=tools.functions) as runtime:
        ran = await finish(await runtime.start(sequence(echo(cel("run")), fail(times=1), echo(cel("run")))))
        monkeypatch.setattr("planrun._service.local.host.ThisMachine.now", staticmethod(lambda: 4e9))
        await finish(await runtime.resume(ran.run))
    assert tools.calls[0] == tools.calls[3]


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        (sequence(echo("mine", bind="run"), result="run.text"), "mine"),
        (sequence(echo(bind="run", when=False), result="run.state"), "skipped"),
        (fallback(echo(), echo(bind="run"), result="run.ok"), False),
        (
            sequence(for_each(in_=[{"id": 7}], as_="run", result="run.id", bind="x"), result="[x.data, run.id > '']"),
            [[7], True],
        ),
    ],
)
async def test_a_bound_name_comes_before_the_runs(play, plan, expected):
    assert (await play(plan)).result.data == expected


async def test_a_template_stands_wherever_an_expression_may(play, tools):
    loop = for_each(echo({"deep": [template("${item}!")]}), in_=[template("${input.n}, $${n}")])
    ran = await play(sequence(loop, result=template("${1e6 + 234567.5} ${2e6} ${[1]} ${0.00001}")), {"n": 2})
    assert (tools.calls, ran.result.data) == ([{"deep": ["2, ${n}!"]}], "1234567.5 2000000 [1] 0.00001")


async def test_a_template_is_refused_in_a_shell_line():
    assert "would run the value as code" in (await problems_of(shell(template("echo ${1}"))))[0].message


async def test_a_template_in_a_stored_plan_of_the_first_release_is_data():
    stored = {"old": template("${1}"), "n": cel("1")}
    assert await Evaluator(()).evaluate(stored, Scope(None, {}), Stop()) == {"old": template("${1}"), "n": 1}


async def test_nan_and_half_an_emoji_spoil_only_themselves(play):
    ran = await play(sequence(echo('{"a": NaN, "b": [1e999, "\\ud83d"], "c": 1}', bind="x"), result="x.data"))
    assert ran.result.data == {"a": None, "b": [None, "\ufffd"], "c": 1}


@pytest.mark.parametrize(
    ("node", "said"),
    [(echo(cel("never['text']")), "never was never reached"), (for_each(in_="x.data"), "its text is no JSON")],
)
async def test_a_missing_output_is_explained(play, node, said):
    failure = (await play(sequence(fallback(echo("hi", bind="x"), echo(bind="never")), node))).result.failure
    assert said in f"{failure.message} {failure.hint}"


async def test_a_warning_comes_with_the_run_and_strict_refuses(runtime, tools):
    plan = for_each(echo("${item}"), in_=[1])
    with pytest.raises(PlanError, match=r"\$template"):
        await runtime.start(plan, strict=True)
    assert tools.calls == []
    run = await runtime.start(plan)
    assert ([warning.place for warning in run.warnings], (await run.wait()).state) == (
        ["children[0].args.value"],
        "succeeded",
    )
