import json
import resource
import signal
from functools import partial

import pytest

from planrun import Runtime
from tests.support.lifetimes import is_alive, pid_in
from tests.support.plans import cel, do, finish, parallel, problems_of, run_plan, shell
from tests.support.programs import planrun, require
from tests.support.waiting import eventually

QUICK = {"timing": {"grace": 0.2}}


async def test_a_command_runs_in_the_workspace_with_no_stdin_and_its_output_is_exact(tmp_path):
    result = (await run_plan(shell(r"cat; pwd; printf 'a\r\n\n'; printf oops >&2"), workspace=tmp_path)).result
    assert result.text == f"{tmp_path}\na\r\n\n"
    assert result.data == {"exit_code": 0, "stderr": "oops"}


async def test_long_output_is_not_cut():
    assert (await run_plan(shell("seq 300000"))).result.lines == [str(number) for number in range(1, 300001)]


@pytest.mark.parametrize(
    "args", [{"argv": ["printf", "%s", cel("input.x")]}, {"command": 'printf %s "$X"', "env": {"X": cel("input.x")}}]
)
async def test_a_computed_value_stays_text(workspace, args):
    text = "$(touch made); `touch made` '\" *"
    assert (await run_plan(do("run_command", args), {"x": text})).result.text == text
    assert not (workspace / "made").exists()


@pytest.mark.parametrize(
    "args", [{"command": cel("'true'")}, cel("{'command': 'true'}"), json.dumps({"command": cel("'true'")})]
)
async def test_cel_is_refused_in_command(args):
    (problem,) = await problems_of(do("run_command", args))
    assert "argv" in problem.hint
    assert "env" in problem.hint


@pytest.mark.parametrize("args", [{}, {"command": "true", "argv": ["true"]}])
async def test_it_takes_one_of_command_and_argv(args):
    (problem,) = await problems_of(do("run_command", args))
    assert "either command or argv" in problem.message


@pytest.mark.parametrize(
    ("args", "kind", "effect", "says"),
    [
        ({"command": "echo why >&2; exit 3"}, "NONZERO_EXIT", "finished", "code 3:\nwhy"),
        ({"command": "no-such-program"}, "NONZERO_EXIT", "finished", "PATH"),
        ({"command": "kill -9 $$"}, "SIGNAL_KILLED", "stopped", "signal 9"),
        ({"argv": ["no-such-program"]}, "NOT_EXECUTABLE", "none", "No such file"),
        ({"argv": ["/"]}, "NOT_EXECUTABLE", "none", "Permission denied"),
        ({"argv": ["echo", "a\0b"]}, "BAD_ARGUMENTS", "none", "null byte"),
        ({"argv": ["echo", "x" * 3_000_000]}, "BAD_ARGUMENTS", "none", "too long"),
        ({"argv": ["true"], "env": {"A=B": ""}}, "BAD_ARGUMENTS", "none", "environment"),
        ({"argv": ["yes"]}, "UNKNOWN", "stopped", "result_bytes"),
        ({"command": "yes >&2"}, "UNKNOWN", "stopped", "result_bytes"),
    ],
)
async def test_a_failure_has_the_kind_that_the_facts_give(args, kind, effect, says):
    result = (await run_plan(do("run_command", args), config={"limits": {"result_bytes": 10_000}})).result
    assert (result.state, result.failure.kind, result.effect) == ("failed", kind, effect)
    assert says in result.failure.message + result.failure.hint


@pytest.mark.parametrize(
    ("prefix", "killer"),
    [
        ("", signal.SIGTERM),
        ("trap '' TERM;", signal.SIGKILL),
        ("set -m;", signal.SIGTERM),
        ("timeout 600", signal.SIGTERM),
    ],
    ids=["plain", "ignores SIGTERM", "job control", "under timeout"],
)
async def test_a_cancel_stops_the_shell_and_the_sleep_that_it_waits_on(prefix, killer):
    require("timeout")
    command = f"echo so far; {prefix} sh -c 'echo $$ > pid; exec sleep 600'; touch after"
    async with Runtime(config=QUICK) as runtime:
        run = await runtime.start(shell(command))
        pid = await eventually(lambda: pid_in("pid"))
        assert is_alive(pid)
        run.cancel()
        result = (await run.wait()).result
        assert not is_alive(pid)
    assert (result.state, result.effect, result.text) == ("canceled", "stopped", "so far\n")
    assert result.data["exit_code"] == -killer


async def test_a_hurry_skips_the_wait_for_a_process_that_ignores_sigterm():
    async with Runtime(config={"timing": {"grace": 1000}}) as runtime:
        run = await runtime.start(shell("trap '' TERM; echo $$ > pid; sleep 600"))
        await eventually(lambda: pid_in("pid"))
        run.cancel(hurry=True)
        assert (await run.wait()).result.effect == "stopped"


async def test_a_timeout_stops_the_command():
    result = (await run_plan(shell("sleep 600", timeout=0.2))).result
    assert (result.state, result.effect, result.failure.kind) == ("timeout", "stopped", "TIMEOUT")


async def test_what_a_command_leaves_in_the_background_ends_with_its_step():
    async with Runtime() as runtime:
        result = (await (await runtime.start(shell("sleep 600 & echo $!"))).wait()).result
        assert result.ok
        assert not is_alive(int(result.text))


async def test_a_cancel_is_heard_while_a_wide_fan_out_is_starting(workspace):
    async with Runtime() as runtime:
        run = await runtime.start(parallel(*[shell("echo $$ >> pid; sleep 600") for _ in range(500)]))
        await eventually((workspace / "pid").exists)
        run.cancel()
        ran = await finish(run)
    assert {item.effect for item in ran.result.items} == {"stopped", "none"}


def test_a_wide_fan_out_waits_for_file_descriptors(workspace):
    writes = [do("write_file", {"path": f"f{number}", "content": "x" * 10_000}) for number in range(300)]
    plan = parallel(*[shell("sleep 0.02") for _ in range(150)], *writes)
    done = planrun("run", "-", plan=plan, preexec_fn=partial(resource.setrlimit, resource.RLIMIT_NOFILE, (64, 64)))
    assert (done.returncode, done.stderr) == (0, ""), done.stdout[-2000:]
    assert len(list(workspace.iterdir())) == 300


async def test_a_command_takes_a_directory_and_an_input(workspace):
    (workspace / "sub").mkdir()
    text = "é\r\n" * 100_000
    step = do("run_command", {"command": "pwd; cat", "cwd": "sub", "stdin": cel("input.x")})
    assert (await run_plan(step, {"x": text})).result.text == f"{workspace / 'sub'}\n{text}"
    assert (await run_plan(do("run_command", {"argv": ["true"], "stdin": text}))).state == "succeeded"


async def test_a_commands_directory_is_inside_the_workspace(workspace):
    (workspace / "link").symlink_to(workspace.parent)
    (problem,) = await problems_of(do("run_command", {"command": "true", "cwd": ".."}))
    assert problem.place == "args.cwd"
    for cwd, kind in (("link", "DENIED"), ("..", "DENIED"), ("absent", "BAD_ARGUMENTS"), ("a\0", "BAD_ARGUMENTS")):
        result = (await run_plan(do("run_command", {"command": "true", "cwd": cel("input.x")}), {"x": cwd})).result
        assert (result.failure.kind, result.effect) == (kind, "none")
