"""Who gets a task in a real run."""

import asyncio
import json
import subprocess
from collections import Counter
from random import Random

import pytest

from planrun import Runtime, TaskBoard
from tests.support.plans import for_each, problems_of, race, run_plan, sequence
from tests.support.programs import PLANRUN
from tests.support.waiting import eventually
from tests.tasks.crew import Worker, config, give_record, on_board, script, sh, task


async def chosen(routing, executors, **keys):
    ran = await run_plan(task(**keys), config=config(**executors) | {"routing": routing})
    return ran["t"].data["executor"]


@pytest.mark.parametrize(("routing", "winner"), [("trust", "alpha"), ("coverage", "beta"), ("auction", "gamma")])
async def test_each_strategy_weighs_live_load_and_trust_in_its_own_way(routing, winner):
    give_record("alpha", passed=3)
    give_record("beta", failed=1)
    with TaskBoard() as board:
        board.claim(board.create("Other work.").id, "alpha")
    both = script("true", abilities=["python", "sql"])
    executors = {"alpha": both, "beta": both, "gamma": script("true", abilities=["python"])}
    assert await chosen(routing, executors, need="python，sql") == winner


@pytest.mark.parametrize("routing", ["trust", "coverage", "auction", "learning"])
async def test_no_trust_makes_up_for_a_coverage_of_0(routing):
    give_record("star", passed=5)
    give_record("dunce", failed=5, need="sql")
    executors = {"star": script("true", abilities=["docs"]), "dunce": script("true", abilities=["sql"])}
    assert await chosen(routing, executors, need="sql") == "dunce"
    assert await chosen(routing, executors, executor="star") == "star"


async def test_learning_finds_who_is_good_at_what(monkeypatch):
    monkeypatch.setattr("planrun._agents.tasks.task_run.Random", lambda: Random(0))

    def specialist(name):
        return Worker(name, lambda directory: (directory / "by").write_text(name), ["sql", "docs"])

    steps = [task(op_id=need, need=need, check=["grep", "-q", need, "by"]) for need in ("sql", "docs")]
    for name, other in (("sql", "docs"), ("docs", "sql")):
        give_record(name, passed=30, need=name)
        give_record(name, failed=30, need=other)
    ran = await run_plan(sequence(*steps), executors=map(specialist, ("sql", "docs")), config={"routing": "learning"})
    assert [ran[need].data["executor"] for need in ("sql", "docs")] == ["sql", "docs"]


async def test_a_failed_check_sends_the_next_task_elsewhere():
    executors = {"a": script("echo wrong"), "b": script("echo right")}
    assert [await chosen("trust", executors, check=sh("grep right")) for _ in range(3)] == ["a", "b", "b"]


async def test_work_spills_over_at_max_load_but_not_to_the_less_able():
    give_record("a", passed=3)
    everyone = asyncio.Barrier(10)
    needs = {"a": ["x", "y"], "b": ["x", "y"], "c": ["x"]}
    workers = [Worker(name, lambda _: everyone.wait(), abilities) for name, abilities in needs.items()]
    plan = for_each(task(need="x y"), in_=list(range(10)), as_="n", max_parallel=10)
    ran = await run_plan(plan, executors=workers)
    assert Counter(item.data["executor"] for item in ran.result.items) == {"a": 6, "b": 4}


async def test_another_process_is_load_until_it_is_killed(workspace):
    give_record("a", passed=3)
    (workspace / "planrun.toml").write_text('[executors.a]\nkind = "command"\nargv = ["sleep", "600"]')
    executors = {"a": script("true", max_load=1), "b": script("true")}
    with subprocess.Popen([*PLANRUN, "task", "Wait."], stdout=subprocess.DEVNULL) as other:
        try:
            await eventually(lambda: on_board("load") == {"a": 1})
            assert await chosen("trust", executors) == "b"
        finally:
            other.kill()
    await eventually(lambda: on_board("load") == {})
    assert await chosen("trust", executors) == "a"


async def test_with_no_config_the_agents_on_path_are_offered(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (problem,) = await problems_of(task())
    assert "Install one of aider" in problem.hint
    answer = json.dumps({"type": "result", "subtype": "success", "is_error": False, "result": "Done."})
    (tmp_path / "claude").write_text(f"#!/bin/sh\necho '{answer}'\n")
    (tmp_path / "claude").chmod(0o755)
    result = (await run_plan(task(need="anything at all")))["t"]
    assert (result.ok, result.data["executor"]) == (True, "claude")


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        (task(executor="fixr"), "fixer"),
        (task(executor="ofm"), 'kind = "ofm"'),
        (task(need="cooking"), "python"),
        (task(executor="void"), "names no program"),
        (task(" "), "blank"),
        (task(check="pytest -q"), "[pytest, -q]"),
        (task(check=[]), "It is empty"),
        (task(check=[""]), "empty"),
        (task(dir="../elsewhere"), "outside the workspace"),
        (task(isolate="yes"), "true or false"),
        (task(isolated=True), "isolate"),
        (task(cap="executor.read_file"), "cap"),
        (task(until="true", timeout=1), "until"),
        (race(task()), "isolate: true"),
        (race(sequence(task(isolate=True), task(isolate=True))), "could still lose"),
        (race(for_each(task(isolate=True), in_=[1, 2])), "could still lose"),
    ],
)
async def test_the_check_finds_a_faulty_task(plan, words):
    settings = config(fixer=script("true", abilities=["python"]), void={"kind": "command"})
    problems = await problems_of(plan, config=settings, journal=None)
    assert any(words in f"{problem.message} {problem.hint}" for problem in problems), problems


async def test_a_runtime_without_a_journal_still_learns():
    async with Runtime(executors=[Worker("a"), Worker("b")], journal=None) as runtime:
        results = [(await (await runtime.start(task(check=["false"]))).wait()).result for _ in range(2)]
    assert [result.data["executor"] for result in results] == ["a", "b"]
    assert on_board("trust") == {}
