import pytest

from planrun import ConfigError, JournalError, PlanError, Runtime
from planrun.executors import ExecResult
from tests.support.plans import cel, do, fallback, finish, for_each, parallel, race, reached, sequence, shell


def act(name, value=None, **keys):
    return do("act", {"key": name, "value": value}, op_id=name, **keys)


def each(name, **keys):
    return do("act", {"key": cel(f"'{name}' + string(item)")}, op_id=name, **keys)


async def test_a_loop_that_was_stopped_repeats_no_finished_step(bench, workspace):
    append = do("run_command", {"argv": ["sh", "-c", 'echo "$0" >> lines', cel("item")]})
    run = await bench.start(for_each(sequence(append, each("second")), in_=["a", "b", "c"]))
    run.stop_at("second[1]", "on_enter")
    assert (await finish(run)).state == "canceled"
    assert ((await bench.resume()).state, bench.calls) == ("succeeded", ["secondb", "secondc"])
    assert (workspace / "lines").read_text() == "a\nb\nc\n"


async def test_a_failure_in_a_parallel_loses_no_other_result(bench):
    ran = await bench.run(parallel(act("bad"), act("a"), act("b")), broken="bad")
    assert (ran.state, [item.text for item in ran.result.items[1:]]) == ("failed", ["a", "b"])
    ran = await bench.resume()
    assert ([item.text for item in ran.result.items], bench.calls) == (["bad", "a", "b"], ["bad"])


async def test_a_branch_that_ends_at_once_does_not_hide_a_finished_sibling(bench, workspace):
    plan = parallel(
        sequence(shell("until [ -e gate ]; do sleep 0.01; done"), act("b", when="1 / 0 > 0")), act("c"), fail_fast=True
    )
    run = await bench.start(plan)
    await reached(run, "c", "succeeded")
    (workspace / "gate").touch()
    assert (await finish(run)).state == "failed"
    assert (await bench.resume()).result.items[1].text == "c"


async def test_a_run_that_succeeded_gives_its_result_again_and_sends_nothing(bench):
    first = await bench.run(sequence(parallel(act("a"), for_each(each("b"), in_=[1, 2], result="item * 2"))))
    assert ((await bench.resume()).result, bench.calls) == (first.result, [])


async def test_conditions_items_and_arguments_are_those_recorded(bench, monkeypatch):
    loop = for_each(act("b", cel("n.data")), in_="[n.data, n.data]", when="n.data == 1")
    await bench.run(sequence(act("n", 1, bind="n"), act("no", when="n.data != 1"), loop), broken="b")
    evaluated = []

    async def evaluate(_, template, scope, stop):
        evaluated.append(template)
        return {"key": "b", "value": "computed now"}

    monkeypatch.setattr("planrun._plan.expressions.evaluator.Evaluator.evaluate", evaluate)
    ran = await bench.resume()
    assert ([item.text for item in ran.result.items], len(evaluated)) == (["1", "computed now"], 1)


async def test_a_step_in_flight_is_in_doubt_unless_it_is_safe_to_repeat(bench):
    await bench.run(parallel(act("a", 1), act("safe", idempotent=True), act("b")))
    bench.crash_after("b", "running")
    doubts = await bench.doubts()
    assert list(doubts) == ["a", "b"]
    assert (doubts["a"].cap, doubts["a"].args, doubts["a"].effect) == (
        "python.act",
        {"key": "a", "value": 1},
        "unknown",
    )
    assert list(await bench.doubts(rerun="a")) == ["b"]
    ran = await bench.resume(rerun="a", skip="b")
    assert (ran.state, ran["b"].state, bench.calls) == ("succeeded", "skipped", ["a", "safe"])


async def test_a_step_that_timed_out_is_in_doubt(bench):
    await bench.run(shell("sleep 600", op_id="a", timeout=0.01))
    assert (await bench.doubts())["a"].effect == "stopped"


async def test_a_resume_that_is_cancelled_does_not_clear_a_doubt(bench):
    await bench.run(fallback(act("a", idempotent=True), act("b")))
    bench.crash_after("a", "running")
    run = await bench.take_up()
    run.cancel()
    assert (await finish(run)).result.effect == "unknown"
    ran = await bench.resume(broken="a")
    assert (ran.result.effect, bench.calls, "--rerun a" in ran.result.failure.hint) == ("unknown", ["a"], True)
    assert ((await bench.resume(broken="a", rerun="a")).state, bench.calls) == ("succeeded", ["a", "b"])


async def test_a_rerun_is_obeyed_once(bench):
    await bench.run(sequence(act("a"), act("b")))
    bench.crash_after("a", "running")
    await bench.resume(rerun="a")
    bench.crash_after("a", "running")
    assert list(await bench.doubts()) == ["a"]


async def test_a_skip_is_remembered(bench):
    await bench.run(sequence(act("a"), act("b")))
    bench.crash_after("a", "running")
    await bench.resume(skip="a", broken="b")
    assert ((await bench.resume()).state, bench.calls) == ("succeeded", ["b"])


async def test_a_rerun_takes_a_whole_subtree_and_later_arguments_are_computed_again(bench):
    count = shell("echo . >> dots; wc -l < dots", bind="n")
    await bench.run(sequence(act("a"), sequence(count, act("b"), op_id="both"), act("c", cel("n.text"))), broken="c")
    ran = await bench.resume(rerun="both")
    assert (bench.calls, ran.result.text.strip()) == (["b", "c"], "2")


@pytest.mark.parametrize(
    ("decision", "calls"),
    [
        ({"rerun": "a"}, ["a1", "a2"]),
        ({"skip": "a"}, ["a2"]),
        ({"rerun": ["a[0]", "a[1]"], "skip": "a[2]"}, ["a0", "a1"]),
        ({"rerun": "loop"}, ["a0", "a1", "a2"]),
        ({"skip": "loop"}, []),
    ],
)
async def test_in_a_loop_a_bare_id_means_the_unfinished_instances(bench, decision, calls):
    await bench.run(for_each(each("a"), in_=[0, 1, 2], op_id="loop"))
    bench.crash_after("a[1]", "running")
    assert ((await bench.resume(**decision)).state, bench.calls) == ("succeeded", calls)


@pytest.mark.parametrize(
    ("decision", "says"),
    [
        ({"rerun": "frist"}, "no node 'frist'"),
        ({"skip": "first"}, "has succeeded"),
        ({"rerun": "first", "skip": "first"}, "both"),
    ],
)
async def test_a_decision_that_makes_no_sense_is_refused_and_the_run_is_free_again(bench, decision, says):
    await bench.run(sequence(act("first"), act("b")), broken="b")
    with pytest.raises(PlanError, match=says):
        await bench.resume(**decision)
    assert ((await bench.resume()).state, bench.calls) == ("succeeded", ["b"])


@pytest.mark.parametrize(("decision", "calls"), [({"rerun": "b"}, ["b"]), ({"skip": "b"}, ["c"]), ({"skip": "f"}, [])])
async def test_a_fallback_goes_on_from_the_choice_that_it_was_at(bench, decision, calls):
    await bench.run(fallback(act("a"), act("b"), act("c"), op_id="f"), broken="a")
    bench.crash_after("b", "running")
    assert "skip the fallback f" in (await bench.doubts())["b"].reason
    assert ((await bench.resume(**decision)).state, bench.calls) == ("succeeded", calls)


async def test_a_fallback_that_ran_out_starts_over_and_its_winner_keeps_the_name(bench):
    await bench.run(sequence(fallback(act("a", bind="x"), act("b", bind="x")), act("c"), result="x.text"), broken="a b")
    await bench.resume(broken="c")
    assert bench.calls == ["a", "c"]
    assert ((await bench.resume()).result.data, bench.calls) == ("a", ["c"])


async def test_a_fallback_moves_past_a_read_that_was_in_flight_and_now_fails(bench):
    await bench.run(fallback(do("read_file", {"path": "missing"}, op_id="read"), act("b")))
    bench.crash_after("read", "running")
    assert (await bench.resume()).result.text == "b"


async def test_a_race_keeps_its_winner_and_its_losers_do_not_run(bench):
    slow = shell("sleep 600", idempotent=True, bind="slow")
    await bench.run(sequence(race(act("a", idempotent=True, bind="a"), slow), result="[a.text, slow.state]"))
    bench.crash_after("a", "succeeded")
    assert ((await bench.resume()).result.data, bench.calls) == (["a", "canceled"], [])


@pytest.mark.parametrize(("decision", "calls"), [("rerun", ["make", "use", "remove", "z"]), ("skip", ["z"])])
async def test_an_unfinished_node_whose_finally_has_run_is_in_doubt(bench, decision, calls):
    guarded = sequence(act("make"), act("use"), finally_=[act("remove")], op_id="job")
    await bench.run(sequence(guarded, act("z")), broken="use")
    assert [(op_id, doubt.cap) for op_id, doubt in (await bench.doubts()).items()] == [("job", None)]
    assert list(await bench.doubts(rerun="use")) == ["job"]
    assert ((await bench.resume(**{decision: "job"})).state, bench.calls) == ("succeeded", calls)


async def test_once_the_work_is_done_only_the_rest_of_the_finally_is_left(bench):
    await bench.run(sequence(act("a"), finally_=[act("b"), act("c")]), broken="c")
    assert ((await bench.resume()).state, bench.calls) == ("succeeded", ["c"])


async def test_a_finally_that_was_passed_over_is_decided_again_on_the_new_outcome(bench):
    publish = [act("publish", when="work.ok"), act("tell", when="work.ok")]
    await bench.run(sequence(act("a"), bind="work", finally_=publish), broken="a")
    await bench.resume()
    assert bench.calls == ["a", "publish", "tell"]
    bench.crash_after("publish", "succeeded")
    await bench.resume()
    assert bench.calls == ["tell"]


async def test_a_waiting_approval_is_asked_for_again_with_the_same_arguments(bench):
    await bench.open(config={"policy": [{"when": "args.key == 'b'", "action": "ask"}]})
    run = await bench.start(sequence(act("a", bind="a"), act("b", cel("a.text"))))
    asked = await reached(run, "b", "paused")
    bench.crash_after("b", "paused")
    run = await bench.take_up()
    assert ((await reached(run, "b", "paused")).args, bench.calls) == (asked.args, [])
    run.approve("b")
    assert ((await finish(run)).result.text, bench.calls) == ("a", ["b"])


async def test_a_manual_task_asks_again(bench):
    run = await bench.start({"op": "do", "op_id": "t", "task": "Water the plants.", "executor": "manual"})
    await reached(run, "t", "paused")
    bench.crash_after("t", "paused")
    run = await bench.take_up()
    await reached(run, "t", "paused")
    run.submit("t", "watered")
    assert (await finish(run)).result.text == "watered"


class Paid:
    def __init__(self):
        self.tasks = []

    def name(self):
        return "paid"

    async def run(self, task, context):
        self.tasks.append(context.description)
        return ExecResult.ok("done", "paid").with_tokens(1, 1, 1.0)


def tasks(*names):
    return sequence(*({"op": "do", "op_id": name, "task": name, "executor": "paid"} for name in names))


async def test_the_budget_and_what_was_spent_are_carried_over(bench):
    await bench.open(executors=[paid := Paid()])
    assert (await bench.run(tasks("a", "b", "c"), budget=1))["b"].failure.kind == "DENIED"
    assert (await bench.resume())["b"].failure.kind == "DENIED"
    assert (await bench.resume(budget=2))["c"].failure.kind == "DENIED"
    assert (await bench.resume())["c"].failure.kind == "DENIED"
    assert paid.tasks == ["a", "b"]


async def test_a_task_in_flight_is_in_doubt(bench):
    await bench.open(executors=[Paid()])
    await bench.run(tasks("a", "b"))
    bench.crash_after("b", "running")
    assert [(doubt.op_id, doubt.cap) for doubt in (await bench.doubts()).values()] == [("b", "task")]


async def test_a_run_is_not_resumed_outside_its_bounds(bench, tmp_path):
    await bench.open(config={"policy": [{"when": "cap == 'x.y'", "action": "deny"}]})
    await bench.run(shell("exit 1"))
    for options, says in (({"workspace": tmp_path}, "workspace"), ({}, "Give a config")):
        async with Runtime(**options) as runtime:
            with pytest.raises(ConfigError, match=says):
                await runtime.resume("r")
    async with Runtime(journal=None) as runtime:
        with pytest.raises(JournalError, match="no journal"):
            await runtime.resume("r")
