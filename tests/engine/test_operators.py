import json

import pytest

from planrun import Runtime
from tests.engine.steps import block, echo, ends, fail, hold, how, one_machine
from tests.support.plans import cel, fallback, finish, for_each, parallel, race, sequence
from tests.support.waiting import eventually

OK = ("succeeded", "finished", None)
NOTHING = ("succeeded", "none", None)
FAILED = ("failed", "finished", "TOOL_ERROR")
UNSTARTED = ("failed", "none", "BAD_ARGUMENTS")
SKIP = echo("skipped", when=False)


@pytest.mark.parametrize(
    ("plan", "end", "text", "calls"),
    [
        (sequence(echo("a"), echo("b")), OK, "b", ["a", "b"]),
        (sequence(echo("a"), SKIP), OK, "a", ["a"]),
        (sequence(echo("a"), fail("b"), echo("c")), FAILED, "", ["a", "b"]),
        (sequence(), NOTHING, "", []),
        (parallel(), NOTHING, "", []),
        (parallel(fail("a"), echo("b"), max_parallel=1), FAILED, "", ["a", "b"]),
        (parallel(fail("a"), echo("b"), max_parallel=1, fail_fast=True), FAILED, "", ["a"]),
        (fallback(fail("a"), SKIP, echo("b"), echo("c")), OK, "b", ["a", "b"]),
        (fallback(fail("a"), SKIP), FAILED, "", ["a"]),
        (fallback(SKIP), NOTHING, "", []),
        pytest.param(
            *(race(fail("a", idempotent=True), echo("b", idempotent=True)), OK, "b", ["a", "b"]),
            marks=one_machine("On Temporal, steps that start side by side are sent in any order."),
        ),
        (race(fail("a", idempotent=True), SKIP | {"idempotent": True}), FAILED, "", ["a"]),
        (for_each(echo("a"), in_=[]), NOTHING, "", []),
        (for_each(echo(cel("n")), echo("x"), in_="[1, 2]", as_="n"), OK, "", [1, "x", 2, "x"]),
        (for_each(fail(cel("item")), in_=["a", "b"]), FAILED, "", ["a"]),
        (for_each(fail(cel("item")), in_=["a", "b"], fail_fast=False), FAILED, "", ["a", "b"]),
        (sequence(echo("a"), finally_=[echo("z")]), OK, "a", ["a", "z"]),
        (sequence(fail("a"), finally_=[echo("z")]), FAILED, "", ["a", "z"]),
        (sequence(echo("a"), finally_=[fail("y"), echo("z")]), FAILED, "a", ["a", "y", "z"]),
        (sequence(echo("a"), finally_=[echo("z")], when="1 > 2"), ("skipped", "none", None), "", []),
    ],
)
async def test_an_operator_adds_up_its_children(play, tools, plan, end, text, calls):
    ran = await play(plan)
    assert (how(ran.result), ran.result.text, tools.calls) == (end, text, calls)
    assert ran.state == ("failed" if end == FAILED else "succeeded")


@pytest.mark.parametrize(
    "node",
    [
        echo(cel("input.n / 0")),
        echo(when="input.n"),
        echo(when="input.n / 0 > 1"),
        for_each(echo(), in_="input.n"),
        sequence(result="input.n / 0"),
        {"op": "do", "cap": "echo", "args": cel("input.n")},
        {"op": "do", "cap": "echo", "args": cel("{'valeu': input.n}")},
    ],
)
async def test_an_expression_that_fails_fails_its_node_unstarted(play, tools, node):
    ran = await play(node, {"n": 1})
    assert (how(ran.result), tools.calls) == (UNSTARTED, [])


async def test_a_failure_leaves_siblings_running_and_items_keep_plan_order(runtime, tools):
    run = await runtime.start(parallel(hold(), fail(), echo("c")))
    await eventually(lambda: len(tools.calls) == 3)
    tools.gate.set()
    ran = await finish(run)
    assert [how(item) for item in ran.result.items] == [OK, FAILED, OK]
    assert ran["n0"].items is None


async def test_fail_fast_cancels_what_runs_and_never_reaches_the_rest(play):
    ran = await play(parallel(hold(), fail(), echo(op_id="late"), fail_fast=True, max_parallel=2))
    assert [item.state for item in ran.result.items] == ["canceled", "failed", "pending"]
    assert (ran.state, ran.result.failure.kind, ran.states("late")) == ("failed", "TOOL_ERROR", [])


@pytest.mark.parametrize(
    "plan", [parallel(*[hold()] * 7, max_parallel=3), for_each(hold(), in_=[0] * 7, max_parallel=3)]
)
async def test_max_parallel_bounds_what_runs_at_once(runtime, tools, plan):
    run = await runtime.start(plan)
    await eventually(lambda: tools.running >= 3)
    tools.gate.set()
    assert ((await run.wait()).state, tools.most_at_once, len(tools.calls)) == ("succeeded", 3, 7)


async def test_a_race_awaits_its_losers_and_gives_a_shared_name_to_the_winner(play):
    winner = echo("won", op_id="fast", bind="best", idempotent=True)
    loser = sequence(
        hold(op_id="slow", idempotent=True), op_id="S", bind="best", finally_=[echo(op_id="tidy", idempotent=True)]
    )
    ran = await play(sequence(race(loser, winner, op_id="R"), echo(cel("best.text"))))
    assert ends(ran)[:5] == ["fast succeeded", "slow canceled", "tidy succeeded", "S canceled", "R succeeded"]
    assert ran.result.text == "won"
    assert [event.winner for event in ran.events if event.winner] == ["fast"]


async def test_a_fallback_does_not_move_past_work_that_may_still_be_going(play, tools):
    ran = await play(fallback(sequence(block(timeout=0.01)), echo("second")))
    assert how(ran.result) == ("failed", "unknown", "TIMEOUT")
    assert "second" not in tools.calls


async def test_instances_in_nested_loops_are_numbered_and_result_is_computed_for_each_item(play):
    inner = for_each(echo(cel("row * item"), op_id="x", bind="x"), in_=[1, 2], result="x.data", bind="cells")
    ran = await play(for_each(inner, in_=cel("input.rows"), as_="row", result="cells.data"), {"rows": [1, 10]})
    assert ran.result.data == [[1, 2], [10, 20]]
    assert [end.split()[0] for end in ends(ran) if end[0] == "x"] == ["x[0][0]", "x[0][1]", "x[1][0]", "x[1][1]"]


@pytest.mark.parametrize(
    ("plan", "data"),
    [
        (parallel(echo(1, bind="a"), echo(2, bind="b"), result="a.data + b.data"), 3),
        (sequence(echo(1), result={"fixed": [1]}), {"fixed": [1]}),
        (sequence(fail(bind="a"), result="a.state"), None),
        (fallback(echo(), echo(bind="never"), result="never.state"), "pending"),
        (fallback(fail(bind="a"), echo(cel("[a.ok, a.effect, a.failure.kind]"))), [False, "finished", "TOOL_ERROR"]),
        (sequence(echo(1, bind="a"), echo(2, bind="a", when=False), result="a.data"), 1),
        (sequence(parallel(echo(1), echo(2), bind="p"), result="p.items.map(each, each.data)"), [1, 2]),
        (sequence(echo('{"$cel": "1 + 1"}', bind="a"), echo(cel("a.data"))), {"$cel": "1 + 1"}),
    ],
)
async def test_names_and_result_give_the_data(play, plan, data):
    assert (await play(plan)).result.data == data


async def test_finally_sees_how_its_operator_ended_and_does_not_hide_the_first_failure(play, tools):
    ran = await play(sequence(fail("first"), bind="work", finally_=[echo(cel("work.state")), fail("second")]))
    assert tools.calls == ["first", "failed", "second"]
    assert ran.result.failure.message == "ValueError: first"


async def test_a_result_is_a_whole_record(play):
    text = '[1,\r\n\r\n"é"]\n'
    result = (await play(echo(text))).result
    assert result.to_dict() == {
        "ok": True,
        "state": "succeeded",
        "effect": "finished",
        "failure": None,
        "text": text,
        "lines": ["[1,", '"é"]'],
        "data": [1, "é"],
        "content": [{"type": "text", "text": text}],
        "structured": None,
        "resources": [],
    }


async def test_structured_content_passes_through_operators_and_outlasts_a_computed_result(play):
    inner = sequence(fallback(echo({"rows": [1, 2]})), result="'other'", bind="x")
    ran = await play(sequence(inner, echo(cel("[x.data, x.structured.rows, x.resources]"))))
    assert ran.result.structured == ["other", [1, 2], []]
    assert ran.result.structured is ran.result.data


async def test_events_are_numbered_plain_json_from_start_to_completion(play):
    ran = await play(sequence(fail(op_id="a"), op_id="S"))
    events = json.loads(json.dumps([event.to_dict() for event in ran.events]))
    assert [(each["version"], each["run"], each["seq"]) for each in events] == [(1, ran.run, n) for n in range(1, 7)]
    assert [each["event"] for each in events] == ["plan_started", *["node_state"] * 4, "plan_complete"]
    assert (events[-1]["any_failed"], events[-1]["result"]["ok"]) == (True, False)
    assert events[3]["failure"].keys() == {"kind", "message", "hint"}


@pytest.mark.parametrize("wrap", [sequence, parallel, lambda node: for_each(node, in_=[0])])
async def test_the_deepest_plan_that_can_be_allowed_runs(tools, wrap):
    plan = echo("deep")
    for _ in range(199):
        plan = wrap(plan)
    async with Runtime(functions=tools.functions, config={"limits": {"depth": 200}}) as runtime:
        ran = await finish(await runtime.start(plan))
    assert (ran.events[-1].to_dict()["state"], tools.calls) == ("succeeded", ["deep"])


@pytest.mark.parametrize(
    ("plan", "limit", "calls"),
    [(for_each(echo(), in_="[1, 2, 3]"), "items", 0), (echo("éé", retry=2), "result_bytes", 1)],
)
async def test_a_value_past_a_limit_fails_its_node_and_names_the_setting(tools, plan, limit, calls):
    async with Runtime(functions=tools.functions, config={"limits": {limit: 2}}) as runtime:
        ran = await finish(await runtime.start(plan))
    assert limit in ran.result.failure.hint
    assert len(tools.calls) == calls
