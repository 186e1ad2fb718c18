"""A step that ran to its own end has finished, however late planrun notices.

`wait_until` blocks the event loop, so planrun hears of the cancel before it hears of the end.
"""

import os
import threading
from pathlib import Path

import pytest

from planrun import Runtime
from tests.support.lifetimes import is_alive, pid_in
from tests.support.plans import do, run_plan, shell
from tests.support.servers import Unruly
from tests.support.waiting import eventually, wait_until

UNTIL_GO = "echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo done"


@pytest.mark.parametrize("hurry", [False, True])
@pytest.mark.parametrize(("code", "state"), [(0, "succeeded"), (3, "failed")])
async def test_a_command_that_exits_between_the_cancel_and_the_signal(hurry, code, state):
    async with Runtime() as runtime:
        run = await runtime.start(shell(f"trap 'exit 0' TERM; {UNTIL_GO}; exit {code}"))
        pid = await eventually(lambda: pid_in("pid"))
        run.cancel(hurry=hurry)
        Path("go").touch()
        wait_until(lambda: not is_alive(pid))
        result = (await run.wait()).result
    assert (result.state, result.effect, result.text) == (state, "finished", "done\n")


async def test_a_command_that_catches_the_signal_and_exits_with_0_was_stopped():
    async with Runtime() as runtime:
        run = await runtime.start(shell(f"trap 'exit 0' TERM; {UNTIL_GO}"))
        await eventually(lambda: pid_in("pid"))
        run.cancel()
        result = (await run.wait()).result
    assert (result.state, result.effect, result.data["exit_code"]) == ("canceled", "stopped", 0)


async def test_a_command_that_ignores_the_signal_and_completes_has_finished(monkeypatch):
    def go_when_signalled(group, number, killpg=os.killpg):
        killpg(group, number)
        if number:
            Path("go").touch()

    monkeypatch.setattr("os.killpg", go_when_signalled)
    async with Runtime(config={"timing": {"grace": 60}}) as runtime:
        run = await runtime.start(shell("trap '' TERM; echo $$ > pid; until [ -e go ]; do :; done; echo done"))
        await eventually(lambda: pid_in("pid"))
        run.cancel()
        result = (await run.wait()).result
    assert (result.state, result.effect, result.text) == ("succeeded", "finished", "done\n")


async def test_a_command_that_wrote_too_much_and_exited_has_finished(monkeypatch):
    monkeypatch.setattr("planrun._process.runner._OVERFLOW_SECONDS", 60)
    result = (await run_plan(shell("seq 100000"), config={"limits": {"result_bytes": 10_000}})).result
    assert (result.state, result.effect) == ("failed", "finished")
    assert "result_bytes" in result.failure.hint


async def test_a_thread_that_returned_before_a_hurry_was_heard():
    threads, go = [], threading.Event()

    def work():
        threads.append(threading.current_thread())
        go.wait()
        return "done"

    async with Runtime(functions={"work": work}) as runtime:
        run = await runtime.start(do("work"))
        await eventually(lambda: threads)
        run.cancel(hurry=True)
        go.set()
        threads[0].join()
        result = (await run.wait()).result
    assert (result.effect, result.text) == ("finished", "done")


@pytest.mark.parametrize(("tool", "hurry"), [("look", False), ("act", True)])
async def test_an_mcp_reply_that_was_waiting_to_be_read(tmp_path, tool, hurry):
    server = Unruly("stdio", tmp_path / "log", {"note_answers": True})
    async with Runtime(mcp=server.mcp) as runtime:
        run = await runtime.start(do(f"s.{tool}", {"wait_for": str(tmp_path / "go")}))
        await eventually(server.called)
        (tmp_path / "go").touch()
        wait_until(lambda: server.messages("answered tools/call"))
        run.cancel(hurry=hurry)
        result = (await run.wait()).result
    assert (result.state, result.effect) == ("succeeded", "finished")
