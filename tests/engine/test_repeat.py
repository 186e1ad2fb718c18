import asyncio

import pytest

from planrun import DecisionNeeded, Runtime
from tests.engine.steps import echo, fail, how
from tests.engine.virtual_time import run_in_virtual_time
from tests.support.plans import cel, do, finish, for_each, problems_of, reached, repeat, sequence

PAGES = {"": {"rows": [1, 2], "next": "b"}, "b": {"rows": [3], "next": "c"}, "c": {"rows": [], "next": ""}}


async def test_it_follows_a_cursor_to_the_last_page(play):
    page = echo(cel("input.pages[cursor]"), bind="page", op_id="get")
    keys = {"with_": {"cursor": ""}, "next": {"cursor": cel("page.data.next")}, "until": "page.data.next == ''"}
    ran = await play(repeat(page, **keys, result="page.data.rows"), {"pages": PAGES})
    assert (ran.result.data, len(ran.result.items), ran["get[2]"].ok) == ([[1, 2], [3], []], 3, True)


async def test_next_reads_the_old_values_and_a_name_that_is_left_out_keeps_its_own(play):
    keys = {"with_": {"a": 0, "b": 1, "most": 5}, "next": {"a": cel("b"), "b": cel("a + b")}}
    assert (await play(repeat(**keys, until="a >= most", result="a"))).result.data == [0, 1, 1, 2, 3, 5]


async def test_next_is_not_evaluated_after_the_last_turn(play):
    assert (await play(repeat(with_={"n": 0}, next={"n": cel("1 / n")}, until=True))).state == "succeeded"


@pytest.mark.parametrize(("until", "state"), [("n == 3", "succeeded"), ("n == 4", "failed")])
async def test_it_fails_if_max_turns_are_not_enough(play, tools, until, state):
    ran = await play(repeat(echo(cel("n")), with_={"n": 1}, next={"n": cel("n + 1")}, until=until, max=3))
    assert (ran.state, tools.calls) == (state, [1, 2, 3])
    assert ran.result.ok or "after 3 turns" in ran.result.failure.message


async def test_a_turn_that_fails_ends_it_and_the_finally_runs(play, tools):
    ran = await play(repeat(fail(), until=False, finally_=[echo("tidy")]))
    assert (how(ran.result), tools.calls) == (("failed", "finished", "TOOL_ERROR"), ["fail", "tidy"])


async def test_a_turn_does_not_see_what_the_one_before_bound(play):
    first = echo("x", bind="once", when="n == 0")
    loop = repeat(first, with_={"n": 0}, next={"n": cel("n + 1")}, until="n == 1", result="once.state")
    ran = await play(for_each(loop | {"bind": "inner"}, in_=[0], result="inner.data"))
    assert ran.result.data == [["succeeded", "skipped"]]


async def test_the_check_knows_its_keys_and_its_names():
    loop = repeat(do("list_dir", bind="page"), with_={"n": 0}, next={"m": 1}, until="page.ok", max=10**9)
    problems = await problems_of(sequence(loop, repeat(), result="[n, page]"))
    assert [problem.place for problem in problems] == [
        "result",
        "result",
        "children[0].next.m",
        "children[0].max",
        "children[1]",
    ]


def test_every_waits_between_turns_and_a_timeout_cuts_the_wait_short():
    async def took(**keys):
        async with Runtime(journal=None) as runtime:
            began = asyncio.get_running_loop().time()
            loop = repeat(with_={"n": 1}, next={"n": cel("n + 1")}, until="n == 3", every="1m", **keys)
            return (await finish(await runtime.start(loop))).result.state, asyncio.get_running_loop().time() - began

    assert [run_in_virtual_time(took(**keys)) for keys in ({}, {"timeout": 70})] == [
        ("succeeded", 120),
        ("timeout", 70),
    ]


async def test_a_resume_goes_on_in_the_turn_that_failed(tools):
    turn = [echo(cel("n"), op_id="pay"), fail("flaky", times=1, when="n == 1")]
    loop = repeat(*turn, with_={"n": 0}, next={"n": cel("n + 1")}, until="n == 2", result="n", bind="all")
    async with Runtime(functions=tools.functions) as runtime:
        ran = await finish(
            await runtime.start(sequence(loop, fail("last", times=1), result="[all.data, size(all.items)]"))
        )
        for _ in range(2):
            ran = await finish(await runtime.resume(ran.run))
    assert (ran.result.data, tools.calls) == ([[0, 1, 2], 3], [0, 1, "flaky", "flaky", 2, "last", "last"])


async def test_one_that_is_cancelled_between_turns_is_not_taken_for_done(tools):
    loop = repeat(echo(op_id="a"), until=False, every="1h", finally_=[echo("undo")], op_id="loop")
    async with Runtime(functions=tools.functions) as runtime:
        run = await runtime.start(loop)
        await reached(run, "a[0]", "succeeded")
        run.cancel()
        await run.wait()
        with pytest.raises(DecisionNeeded, match="loop: It did not finish"):
            await runtime.resume(run.id)
