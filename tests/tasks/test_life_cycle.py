"""A task that works in its own directory: checks, retries, timeouts, cancels, budgets and hand-overs."""

import asyncio
import os
import threading

import pytest

from planrun import ConfigError, Runtime
from planrun.executors import ExecResult, TaskStatus
from tests.support.plans import cel, fallback, finish, for_each, reached, run_plan, sequence
from tests.support.programs import require
from tests.tasks.crew import QUICK, Worker, commit, config, on_board, run_script, said, script, sh, task

NINE_KEYS = ["ok", "deliverable", "executor", "model", "tokens_in", "tokens_out", "cost", "duration_ms", "error_msg"]


async def test_a_passed_check_verifies_the_work_and_raises_trust(workspace):
    (workspace / "sub").mkdir()
    ran = await run_script("cat > made; echo I did it", text="$(touch x) 你好", dir="sub", check=["test", "-s", "made"])
    data = ran.result.data
    assert list(data) == [*NINE_KEYS, "verified", "attempts", "changed_files"]
    assert (ran.state, ran.result.text, data["deliverable"]) == ("succeeded", "I did it\n", "I did it\n")
    assert (data["verified"], data["executor"], data["changed_files"]) == (True, "agent", ["made"])
    assert (workspace / "sub/made").read_text() == "$(touch x) 你好"
    assert (on_board("trust"), on_board("load")) == ({"agent": 2 / 3}, {})
    assert on_board("get", f"{ran.run}/t").status is TaskStatus.Completed


async def test_an_agent_that_says_it_is_done_and_writes_nothing_fails_its_check():
    ran = await run_script("echo All done.", check=["test", "-f", "made"])
    assert (ran["t"].failure.kind, ran["t"].effect) == ("CHECK_FAILED", "finished")
    assert (ran["t"].data["ok"], ran["t"].data["verified"], ran["t"].data["changed_files"]) == (False, False, [])
    assert (on_board("trust"), on_board("load")) == ({"agent": 1 / 3}, {})


async def test_only_a_verdict_moves_trust(workspace):
    unchecked = await run_script("true")
    crashed = await run_script("echo Out of ideas >&2; exit 3", check=["touch", "checked"])
    assert (unchecked.state, unchecked["t"].data["verified"]) == ("succeeded", False)
    assert crashed["t"].failure.kind == "NONZERO_EXIT"
    assert "Out of ideas" in crashed["t"].data["error_msg"]
    assert not (workspace / "checked").exists()
    assert (on_board("trust"), on_board("load")) == ({"agent": 0.5}, {})


async def test_the_check_reads_the_deliverable():
    assert (await run_script("echo 42", check=["grep", "-qx", "42"]))["t"].data["verified"]
    assert not (await run_script("echo 41", check=["grep", "-qx", "42"]))["t"].ok


async def test_a_retry_stays_with_its_executor_and_gets_the_checks_latest_output():
    first, spare = Worker("a", cost=0.25), Worker("b")
    check = sh("echo >> tries; n=$(wc -l < tries); echo out $((n * 11)); echo err $((n * 11)) >&2; test $n = 3")
    ran = await run_plan(task(check=check, retry=5), executors=[first, spare], config={"timing": QUICK})
    assert (first.prompts[0], spare.prompts) == ("Do it.", [])
    assert first.prompts[1].startswith("Do it.")
    assert first.prompts[1].endswith("out 11\nerr 11")
    assert "out 11" not in first.prompts[2]
    data = ran["t"].data
    assert [each["failure"] for each in data["attempts"]] == ["CHECK_FAILED", "CHECK_FAILED", None]
    assert (data["tokens_in"], data["cost"], data["changed_files"]) == (30, 0.75, [])
    assert on_board("trust") == {"a": 2 / 5}


async def test_a_check_that_prints_bytes_that_are_no_text_does_not_spoil_the_retry():
    check = sh(r"printf 'a\0b\377'; test $(wc -l < tries) = 2")
    assert (await run_script("echo >> tries", check=check, retry=1)).state == "succeeded"


async def test_a_retry_follows_a_check_that_gave_no_verdict():
    settings = config(agent=script("echo >> tries")) | {"limits": {"result_bytes": 2000}}
    check = sh("test $(wc -l < tries) = 2 || yes")
    ran = await run_plan(task(check=check, retry=1, idempotent=True), config=settings)
    assert ran.states("t") == ["running", "failed", "running", "succeeded"]
    assert on_board("trust") == {"agent": 2 / 3}


@pytest.mark.parametrize(
    ("keys", "kind"),
    [
        ({"check": ["pytest -q"]}, "NOT_EXECUTABLE"),
        ({"dir": "missing"}, "BAD_ARGUMENTS"),
        ({"dir": cel("'..'")}, "DENIED"),
        ({"text": cel("' '")}, "BAD_ARGUMENTS"),
        ({"check": [cel("1")]}, "BAD_ARGUMENTS"),
        ({"isolate": True}, "DISPATCH_FAILED"),
    ],
)
async def test_no_agent_starts_on_a_task_that_cannot_succeed(keys, kind):
    worker = Worker()
    result = (await run_plan(task(retry=2, **keys), executors=[worker]))["t"]
    assert (result.failure.kind, result.effect, worker.prompts) == (kind, "none", [])
    assert (result.data["attempts"], result.data["verified"], on_board("load")) == ([], False, {})


async def test_changed_files_leave_out_what_git_ignores(repository):
    commit({".gitignore": "*.log\n", "edited": "1", "gone": "1", "same": "1"})
    ran = await run_script("echo 2 > edited; rm gone; touch new x.log", check=["touch", "by-the-check"])
    assert ran["t"].data["changed_files"] == ["edited", "gone", "new"]


async def test_changed_files_in_a_directory_that_git_ignores(repository):
    commit({".gitignore": "out/\n", "out/old": "1"})
    assert (await run_script("touch new", dir="out"))["t"].data["changed_files"] == ["new"]


async def test_a_directory_whose_name_is_not_utf_8(workspace):
    odd = workspace / os.fsdecode(b"caf\xe9")
    odd.mkdir()
    (workspace / "link").symlink_to(odd)
    assert (await run_script("touch made", dir="link", check=["test", "-f", "made"])).state == "succeeded"


async def test_work_that_was_finished_before_the_timeout_counts():
    ran = await run_script("touch made; sleep 600", timeout=0.5, check=["test", "-f", "made"])
    assert (ran.state, ran["t"].data["verified"], ran["t"].data["error_msg"]) == ("succeeded", True, "")


@pytest.mark.parametrize("keys", [{}, {"check": ["false"]}])
async def test_a_timeout_keeps_the_files_and_is_not_retried(workspace, keys):
    ran = await run_script("echo >> tries; echo So far; sleep 600", timeout=0.5, retry=2, **keys)
    result = ran["t"]
    assert (result.state, result.failure.kind, result.effect) == ("timeout", "TIMEOUT", "stopped")
    assert (result.text, result.data["changed_files"]) == ("So far\n", ["tries"])
    assert (workspace / "tries").read_text() == "\n"


@pytest.mark.parametrize(
    ("agent", "check", "moment"),
    [("echo Working; sleep 600", ["touch", "checked"], "Working"), ("true", ["sleep", "600"], "Checking the work.")],
)
async def test_a_cancel_moves_no_trust_and_leaves_no_load(workspace, agent, check, moment):
    async with Runtime(config=config(agent=script(agent))) as runtime:
        run = await runtime.start(task(check=check, retry=3))
        await said(run, moment)
        assert on_board("load") == {"agent": 1}
        run.cancel()
        result = (await finish(run))["t"]
        assert on_board("load") == {}
    assert (result.state, result.data["verified"], len(result.data["attempts"])) == ("canceled", False, 1)
    assert result.effect in ("stopped", "finished")
    assert not (workspace / "checked").exists()
    assert on_board("trust") == {"agent": 0.5}


async def test_a_cancel_between_attempts_starts_no_other():
    worker = Worker()
    async with Runtime(executors=[worker], config={"timing": {"retry_delay": 600}}) as runtime:
        run = await runtime.start(task(check=["false"], retry=3))
        await reached(run, "t", "failed")
        run.cancel()
        assert (await run.wait()).state == "canceled"
        assert (len(worker.prompts), on_board("load")) == (1, {})


async def test_a_function_that_cannot_be_stopped_is_neither_checked_nor_replaced(workspace):
    release = threading.Event()

    class Stuck(Worker):
        def run(self, task, ctx):
            release.wait()

    plan = fallback(task(timeout=0.5, check=["touch", "checked"], retry=1), task(op_id="spare"))
    ran = await run_plan(plan, executors=[Stuck()], config={"timing": {"grace": 0.01}})
    release.set()
    assert (ran["t"].state, ran["t"].effect, ran.states("spare")) == ("timeout", "unknown", [])
    assert not (workspace / "checked").exists()


async def test_tasks_are_denied_once_the_budget_is_spent_and_a_resume_remembers_it():
    worker = Worker(cost=0.1)
    async with Runtime(executors=[worker]) as runtime:
        ran = await finish(await runtime.start(for_each(task(), in_=list(range(12)), as_="n"), budget=0.8))
        assert (len(worker.prompts), ran["t[8]"].failure.kind, ran["t[8]"].effect) == (8, "DENIED", "none")
        ran = await finish(await runtime.resume(ran.run, budget=1))
    assert (len(worker.prompts), ran["t[10]"].failure.kind) == (10, "DENIED")


async def test_the_budget_ends_retries():
    worker = Worker(cost=1.0)
    async with Runtime(executors=[worker], config={"timing": QUICK}) as runtime:
        result = (await finish(await runtime.start(task(check=["false"], retry=9), budget=2)))["t"]
    assert (result.failure.kind, result.effect, result.data["cost"]) == ("DENIED", "finished", 2)


@pytest.mark.parametrize("cost", [float("nan"), float("inf"), -5.0])
async def test_an_absurd_cost_spoils_no_sum(cost):
    ran = await run_plan(task(), executors=[Worker(cost=cost)])
    assert (ran.state, ran["t"].data["cost"], on_board("cost_stats")["total_cost"]) == ("succeeded", 0, 0)


async def test_a_handed_over_task_waits_for_a_deliverable_that_passes():
    async with Runtime(config={"timing": QUICK}) as runtime:
        run = await runtime.start(task(executor="McpDelegateExecutor", check=sh("grep -q yes"), retry=1))
        answers, questions = ["no", "yes"], []
        async for event in run.events():
            if event.state == "paused":
                questions.append(event.message)
                run.submit("t", answers.pop(0))
        result = (await run.wait()).result
    assert (result.text, result.data["verified"]) == ("yes", True)
    assert ["grep -q yes" in question for question in questions] == [False, True]


@pytest.mark.parametrize(
    ("answer", "state"), [(lambda run: run.deny("t"), "failed"), (lambda run: run.cancel(), "canceled")]
)
async def test_a_manual_task_that_nobody_does(answer, state):
    async with Runtime() as runtime:
        run = await runtime.start(task(executor="manual", check=["true"], retry=1))
        await reached(run, "t", "paused")
        assert on_board("load") == {"manual": 1}
        answer(run)
        result = (await finish(run))["t"]
    assert (result.state, result.effect, on_board("trust"), on_board("load")) == (state, "none", {}, {})


async def test_an_agent_gets_only_the_variables_meant_for_it(monkeypatch):
    monkeypatch.setenv("PRIVATE", "mine")
    monkeypatch.setenv("SHARED", "ours")
    agent = script('echo "$PRIVATE/$GIVEN/$PLANRUN_MODEL"', env={"GIVEN": "${SHARED}"})
    assert (await run_plan(task(model="m"), config=config(agent=agent)))["t"].text == "/ours/m\n"


async def test_a_secret_that_an_agent_or_its_check_echoes_stays_out_of_the_journal(monkeypatch, home, workspace):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    agent = script("cat >> prompts; echo $KEY", env={"KEY": "${TOKEN}"})
    ran = await run_plan(task(check=sh("cat; false"), retry=1), config=config(agent=agent) | {"secrets": ["TOKEN"]})
    assert ran["t"].failure.kind == "CHECK_FAILED"
    written = [workspace / "prompts", *(path for path in home.rglob("*") if path.is_file())]
    assert [path.name for path in written if b"hunter2" in path.read_bytes()] == []


async def test_a_sandboxed_check_writes_only_where_the_task_works(repository, tmp_path):
    require("bwrap")
    check = sh(f"touch {tmp_path}/outside; test -f made && touch inside")
    ran = await run_plan(task(check=check, isolate=True), config=config(agent=script("touch made")), sandbox=True)
    assert ran["t"].failure is None
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize(
    ("run", "kind", "words"),
    [
        (lambda *_: ExecResult.fail("No idea.", "agent"), "TOOL_ERROR", "No idea."),
        (lambda *_: 1 / 0, "TOOL_ERROR", "ZeroDivisionError"),
        (lambda *_: "done", "UNKNOWN", "no ExecResult"),
    ],
)
async def test_a_plugged_executor_that_fails(run, kind, words):
    worker = Worker()
    worker.run = run
    failure = (await run_plan(task(), executors=[worker], journal=None))["t"].failure
    assert failure.kind == kind
    assert words in failure.message


async def test_a_plugged_coroutine_is_cancelled_and_its_work_checked():
    async def work(directory):
        (directory / "made").touch()
        await asyncio.Event().wait()

    plan = sequence(task(timeout=0.5, check=["test", "-f", "made"], bind="fix"), result="fix.data.verified")
    assert (await run_plan(plan, executors=[Worker(work=work)])).result.data is True


@pytest.mark.parametrize(
    ("executors", "words"),
    [([object()], "no Executor"), ([Worker(), Worker()], "two executors"), ([Worker(abilities="sql")], "abilities")],
)
def test_a_faulty_executor_is_refused(executors, words):
    with pytest.raises(ConfigError, match=words):
        Runtime(executors=executors)
