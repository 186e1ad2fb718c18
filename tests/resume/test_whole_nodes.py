"""Nodes that are in doubt as a whole, and `keep`."""

import json
from pathlib import Path

import pytest

from planrun import PlanError
from tests.resume.test_rules import act, each
from tests.support.plans import do, fallback, finish, for_each, sequence, shell
from tests.support.programs import planrun

LOOK = do("list_dir", op_id="look")


def offers(doubt):
    return {choice.action: choice.sends_again for choice in doubt.choices}


async def test_a_finally_that_only_read_has_undone_nothing_and_reads_again(bench):
    await bench.run(sequence(act("charge"), act("mail"), finally_=[LOOK]), broken="mail")
    ran = await bench.resume()
    assert (ran.state, bench.calls, ran.states("look")) == ("succeeded", ["mail"], ["running", "succeeded"])


async def test_keep_goes_on_from_the_failure_and_runs_the_finally_again(bench):
    await bench.run(sequence(act("charge"), act("mail"), finally_=[act("log"), LOOK], op_id="job"), broken="mail")
    doubt = (await bench.doubts())["job"]
    assert offers(doubt) == {"keep": ["mail", "log"], "rerun": ["charge", "mail", "log"], "skip": []}
    assert ((await bench.resume(keep="job")).state, bench.calls) == ("succeeded", ["mail", "log"])


async def test_keep_is_obeyed_once_and_outlasts_a_crash(bench):
    await bench.run(sequence(act("charge"), act("mail"), finally_=[act("log")], op_id="job"), broken="mail")
    await bench.resume(keep="job", broken="mail")
    assert list(await bench.doubts()) == ["job"]
    await bench.resume(keep="job")
    bench.crash_after("job", "running")
    assert ((await bench.resume()).state, bench.calls) == ("succeeded", ["mail", "log"])


async def test_keep_leaves_a_step_in_doubt_to_be_decided(bench):
    slow = shell("sleep 600", op_id="slow", timeout=0.01)
    await bench.run(sequence(act("charge"), slow, act("mail"), finally_=[act("log")], op_id="job"))
    assert list(await bench.doubts(keep="job")) == ["slow"]
    assert ((await bench.resume(keep="job", skip="slow")).state, bench.calls) == ("succeeded", ["mail", "log"])


async def test_in_a_loop_keep_means_the_instances_that_are_in_doubt(bench):
    job = sequence(each("a"), each("b"), finally_=[each("c")], op_id="job")
    await bench.run(for_each(job, in_=[0, 1, 2], fail_fast=False), broken="b0 b2")
    assert ((await bench.resume(keep="job")).state, bench.calls) == ("succeeded", ["b0", "c0", "b2", "c2"])


@pytest.mark.parametrize("decision", [{"keep": "a"}, {"keep": "b"}, {"keep": "all"}, {"keep": "b", "skip": "b"}])
async def test_keep_is_refused_for_anything_else(bench, decision):
    await bench.run(sequence(act("a"), act("b"), op_id="all"))
    bench.crash_after("b", "running")
    with pytest.raises(PlanError, match=r"nothing to keep|both"):
        await bench.resume(**decision)


async def test_deciding_a_step_of_the_finally_does_not_hide_that_it_wrote(bench):
    await bench.run(sequence(act("make"), act("use"), finally_=[act("remove")], op_id="job"), broken="use")
    bench.crash_after("remove", "running")
    assert [list(await bench.doubts(**{word: "remove"})) for word in ("skip", "rerun")] == [["job"], ["job"]]


async def test_a_roll_back_is_not_forgotten_once_the_step_that_failed_is_skipped(bench):
    plan = sequence(act("make"), act("use"), bind="work", finally_=[act("roll_back", when="!work.ok")], op_id="job")
    await bench.run(plan, broken="use")
    assert list(await bench.doubts(skip="use")) == ["job"]


async def test_a_finally_that_heard_of_a_late_cancel_is_decided_again(bench):
    run = await bench.start(sequence(act("make"), bind="work", finally_=[act("publish", when="work.ok")]))
    run.stop_at("make")
    assert (await finish(run)).states("publish") == ["skipped"]
    assert ((await bench.resume()).state, bench.calls) == ("succeeded", ["publish"])


CHOICES = fallback(sequence(act("make"), act("a")), sequence(act("undo"), act("b")), op_id="f")


@pytest.mark.parametrize(("decision", "calls"), [("rerun", ["make", "a"]), ("keep", ["a"])])
async def test_a_fallback_is_in_doubt_if_a_later_choice_has_written_since(bench, decision, calls):
    await bench.run(CHOICES, broken="a b")
    assert "has written since" in (await bench.doubts())["f"].reason
    assert ((await bench.resume(**{decision: "f"})).state, bench.calls) == ("succeeded", calls)


async def test_a_later_choice_that_only_read_or_failed_leaves_no_doubt(bench):
    await bench.run(fallback(sequence(act("make"), act("a")), sequence(LOOK, act("b"))), broken="a b")
    assert ((await bench.resume()).state, bench.calls) == ("succeeded", ["a"])


async def test_so_is_one_that_would_start_over_when_a_later_choice_has_paid(bench):
    await bench.run(fallback(act("card"), sequence(act("bank"), act("receipt")), op_id="f"), "card receipt")
    doubt = (await bench.doubts())["f"]
    assert "start over with card" in doubt.reason
    assert ((await bench.resume(keep="f")).state, bench.calls) == ("succeeded", ["receipt"])


@pytest.mark.parametrize(("outer", "calls"), [("rerun", ["a", "b", "c", "d"]), ("skip", []), ("keep", ["b", "c", "d"])])
async def test_every_choice_for_a_node_goes_with_keeping_one_inside_it(bench, outer, calls):
    inner = sequence(act("a"), act("b"), finally_=[act("c")], op_id="inner")
    await bench.run(sequence(inner, finally_=[act("d")], op_id="outer"), broken="b")
    assert offers((await bench.doubts(keep="inner"))["outer"])["rerun"] == ["a", "b", "c", "d"]
    chosen = {"keep": ["inner", "outer"]} if outer == "keep" else {"keep": "inner", outer: "outer"}
    assert ((await bench.resume(**chosen)).state, bench.calls) == ("succeeded", calls)


async def test_a_choice_that_did_its_work_can_be_kept_and_the_finally_still_runs(bench):
    await bench.run(fallback(act("a"), act("b"), finally_=[act("log")]))
    bench.crash_after("a", "running")
    assert offers((await bench.doubts())["a"]) == {"rerun": ["a"], "skip": [], "keep": []}
    assert ((await bench.resume(keep="a")).state, bench.calls) == ("succeeded", ["log"])


def test_the_command_line_offers_each_choice_and_says_what_it_sends_again():
    def note(name):
        return shell(f"echo {name} >> notes", op_id=name)

    plan = sequence(note("charge"), shell("test -e mended", op_id="mail"), finally_=[note("log")], op_id="job")
    assert planrun("run", "-", "--run-id", "r", plan=plan).returncode == 1
    Path("mended").touch()
    asked = planrun("resume", "r", "--json")
    assert asked.returncode == 4
    assert [choice["action"] for choice in json.loads(asked.stdout)["doubts"][0]["choices"]] == [
        "keep",
        "rerun",
        "skip",
    ]
    for said in ("planrun resume r --keep job", "finally runs again at the end", "Sends charge, log, mail again"):
        assert said in asked.stderr
    assert planrun("resume", "r", "--keep", "job").returncode == 0
    assert Path("notes").read_text().split() == ["charge", "log", "log"]
