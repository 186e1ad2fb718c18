import pytest

from planrun import DecisionNeeded, Runtime
from tests.engine.steps import echo, fail, how
from tests.support.plans import cel, do, fallback, finish, for_each, problems_of, sequence

REJECTED = ("failed", "finished", "CHECK_FAILED")


def count(**keys):
    return do("python.count", **keys)


async def test_a_step_whose_expect_is_false_fails_and_keeps_its_output(play):
    step = echo({"n": 1}, expect="result.data.n > least.data", op_id="a")
    ran = await play(sequence(echo(1, bind="least", expect="result.data == 1"), step))
    assert (how(ran["a"]), ran["a"].data, ran.states("a")) == (REJECTED, {"n": 1}, ["running", "failed"])
    assert all(part in ran.result.failure.message for part in ("result.data.n > least.data", '{"n":1}'))


async def test_one_that_cannot_be_evaluated_is_false_too(play):
    ran = await play(echo({"n": 1}, expect="result.data.m > 0", retry=1))
    assert (how(ran.result), "'m'" in ran.result.failure.message, len(ran.states("n0"))) == (REJECTED, True, 2)


@pytest.mark.parametrize(("is_safe", "calls"), [(False, 1), (True, 3)])
async def test_retry_repeats_it_only_if_that_is_safe(play, tools, is_safe, calls):
    ran = await play(count(expect="result.data.calls == 3", retry=5, idempotent=is_safe))
    assert (ran.result.ok, len(tools.calls)) == (is_safe, calls)


async def test_a_fallback_goes_past_it(play):
    ran = await play(fallback(echo(1, expect=False, bind="a"), echo(cel("a.failure.kind"))))
    assert ran.result.text == "CHECK_FAILED"


async def test_an_operators_sees_its_data_and_its_childrens_names_and_comes_before_its_finally(play, tools):
    loop = for_each(echo(), in_=[1, 2], result="item", expect="sum(result.data) == 3")
    node = sequence(loop, echo(1, bind="a"), expect="a.data == 2", bind="all", finally_=[echo(cel("all.state"))])
    assert (how((await play(node)).result), tools.calls[-1]) == (REJECTED, "failed")


async def test_it_is_not_tested_of_a_node_that_failed_or_was_skipped(play):
    ran = await play(sequence(echo(when=False, expect=False), fail(expect="1 / 0 > 0")))
    assert ran.result.failure.kind == "TOOL_ERROR"


async def test_the_check_reads_it():
    (problem,) = await problems_of(do("list_dir", expect="reslt.ok"))
    assert (problem.place, "'result'" in problem.hint) == ("expect", True)


@pytest.fixture
async def here(tools):
    async with Runtime(functions=tools.functions) as runtime:
        yield runtime


@pytest.mark.parametrize("node", [echo("paid"), sequence(echo("paid"))])
@pytest.mark.parametrize(
    ("choice", "calls"), [("keep", ["paid", "paid!"]), ("skip", ["paid", "!"]), ("rerun", ["paid", "paid"])]
)
async def test_on_resume_unsafe_work_is_in_doubt(here, tools, node, choice, calls):
    plan = sequence(node | {"op_id": "a", "bind": "a", "expect": "result.text == ''"}, echo(cel("a.text + '!'")))
    await finish(await here.start(plan, run_id="r"))
    with pytest.raises(DecisionNeeded, match="a: It did its work, and its expect is false"):
        await here.resume("r")
    await finish(await here.resume("r", **{choice: "a"}))
    assert tools.calls == calls


@pytest.mark.parametrize("node", [count(idempotent=True), sequence(count(idempotent=True))])
async def test_on_resume_safe_work_runs_again(here, node):
    await finish(await here.start(node | {"expect": "result.data.calls == 2"}, run_id="r"))
    assert (await finish(await here.resume("r"))).state == "succeeded"


@pytest.mark.parametrize(("needed", "state"), [(2, "succeeded"), (3, "failed")])
async def test_a_resume_tests_it_again_on_the_recorded_result(here, tools, needed, state):
    plan = sequence(count(op_id="n", bind="n"), echo("paid", expect=f"n.data.calls == {needed}"))
    await finish(await here.start(plan, run_id="r"))
    ran = await finish(await here.resume("r", rerun="n"))
    assert (ran.state, ran.result.text, tools.calls.count("paid")) == (state, "paid", 1)


async def test_a_resume_that_is_cancelled_first_does_not_forget_that_the_work_was_done(here, tools):
    await finish(
        await here.start(sequence(count(op_id="n", bind="n"), echo("paid", expect="!n.ok", op_id="a")), run_id="r")
    )
    run = await here.resume("r", rerun="n")
    run.stop_at("a", "on_enter")
    await run.wait()
    with pytest.raises(DecisionNeeded):
        await here.resume("r")
