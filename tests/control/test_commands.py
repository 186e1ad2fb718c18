"""The control commands, on runs that other processes own."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.control.owners import FACES, Owned, by_cli, plan_named, records
from tests.support.lifetimes import is_alive, read_until, running
from tests.support.plans import do, sequence, shell
from tests.support.programs import PLANRUN, events_of, planrun
from tests.support.waiting import wait_until


def says(*args, **options):
    done = planrun(*args, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def refuses(*args, **options):
    done = planrun(*args, **options)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


@contextmanager
def following(run):
    argv = [*PLANRUN, "show", run.id, "--follow", "--json"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            read_until(process, "a", "running")
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("start", FACES)
def test_a_run_is_followed_paused_continued_and_stopped_whichever_face_started_it(start):
    with start("one") as run, following(run) as follower:
        assert "Paused" in says("pause", run.id)
        assert "to stop before c" in says("stop-at", run.id, "c", "--when", "on_enter")
        run.let_go()
        read_until(follower, "b", "paused")
        assert (run.state(), run.ran()) == ("paused", [])
        assert "Continued" in says("continue", run.id)
        last = events_of(follower.stdout.read())[-1]
        assert (last["event"], last["state"], follower.wait()) == ("plan_complete", "canceled", 0)
        assert run.ran() == ["b"]


def test_ps_lists_the_runs_of_every_face_and_a_cancel_reaches_only_those_it_names():
    with ExitStack() as stack:
        first, *others = runs = [stack.enter_context(start(start.__name__)) for start in FACES]
        assert [line.split()[:2] for line in says("ps").splitlines()[1:]] == [[run.id, "running"] for run in runs]
        assert says("cancel", first.id) == f"Cancelled run {first.id}.\n"
        assert [is_alive(run.step_pid) for run in runs] == [False, True, True]
        assert first.process.wait() == 3
        assert [listed["run"] for listed in json.loads(says("ps", "--json"))["plans"]] == [run.id for run in others]
        assert says("cancel", "--all") == "Cancelled 2 runs.\n"
        assert [(is_alive(run.step_pid), run.end(), run.ran()) for run in runs] == [(False, "canceled", [])] * 3
    assert says("cancel", "--all") == "No active runs.\n"


def test_a_request_that_cannot_apply_says_why():
    with by_cli("one") as run:
        assert "no node 'nowhere'" in refuses("stop-at", run.id, "nowhere")
        assert "no run 'nobody'" in refuses("cancel", "nobody")
        assert "never fire" in says("pause", run.id, "--at", "a")
        run.let_go()
        assert (run.process.wait(), run.ran()) == (0, ["b", "c"])
    assert "has ended" in refuses("pause", run.id)
    assert "not running" in says("cancel", run.id)


def test_a_cancel_that_does_not_wait_says_that_the_run_has_not_ended(workspace):
    plan = sequence(
        shell("sleep 600", op_id="a"), finally_=[shell("until [ -e go ]; do sleep 0.02; done", op_id="tidy")]
    )
    with running(plan, "--json", "--run-id", "slow") as process:
        read_until(process, "a", "running")
        assert "not ended yet" in says("cancel", "slow", "--wait-ms", 0)
        assert "being cancelled" in refuses("pause", "slow")
        (workspace / "go").touch()
        read_until(process, "tidy", "succeeded")
        assert process.wait() == 3


def test_a_detached_run_outlives_its_command_and_can_be_cancelled():
    # This returns only once the output is closed.
    run_id = says("run", "-", "--detach", plan=plan_named("one")).strip()
    try:
        run = Owned("one")
        assert (run.id, run.state()) == (run_id, "running")
        assert os.getsid(run.step_pid) != os.getsid(0)
    finally:
        says("cancel", run_id)
    assert (is_alive(run.step_pid), run.end()) == (False, "canceled")


def test_a_detached_run_is_checked_first_and_goes_on_to_its_end(workspace):
    assert "nothing" in refuses("run", "-", "--detach", plan=sequence(shell("touch ran"), do("executor.nothing")))
    assert (records(), (workspace / "ran").exists()) == ([], False)
    (started,) = events_of(says("run", "-", "--detach", "--json", plan=shell("touch ran")))
    assert started["event"] == "plan_started"
    assert events_of(says("show", started["run"], "--follow", "--json"))[-1]["state"] == "succeeded"
    assert (workspace / "ran").exists()


def test_the_three_control_forms_stand_in_place_of_a_plan():
    with by_cli("one") as one, by_cli("two") as two, by_cli("three") as three:
        says("run", "-", plan={"op": "stop_plan_at", "plan_id": one.id, "target_op_id": "b"})
        one.let_go()
        assert (one.end(), one.ran()) == ("canceled", ["b"])
        reply = json.loads(says("run", "-", "--json", plan={"op": "cancel_plan", "plan_id": two.id}))
        assert (reply["success"], reply["completed"], two.end(), three.state()) == (True, True, "canceled", "running")
        says("run", "-", plan={"op": "cancel_all", "wait_ms": 60_000})
        assert three.end() == "canceled"
    assert "not running" in says("run", "-", plan={"op": "cancel_plan", "plan_id": 7})
    assert len(records()) == 3


def test_a_killed_owner_leaves_an_interrupted_run_and_its_socket_is_swept(home):
    with by_cli("one") as run, following(run) as follower:
        run.process.kill()
        assert "interrupted" in follower.stderr.read()
    assert "No active runs" in says("ps")
    assert says("ps", "--all").splitlines()[1].split()[:2] == [run.id, "interrupted"]
    assert "was interrupted" in refuses("cancel", run.id)
    (stale,) = home.rglob("*.sock")
    with by_cli("two") as alive:
        assert not stale.exists()
        says("run", "-", plan=shell("true"))
        assert says("cancel", "--all") == f"Cancelled run {alive.id}.\n"
        alive.process.wait()
    assert ([*home.rglob("*.sock"), *home.rglob("*.owner")], run.state()) == ([], "interrupted")


def test_a_suspended_owner_holds_up_no_other_and_obeys_on_waking():
    with by_cli("one") as asleep, by_cli("two") as awake:
        asleep.process.send_signal(signal.SIGSTOP)
        with subprocess.Popen([*PLANRUN, "cancel", "--all", "--wait-ms", "0"], stderr=subprocess.PIPE) as cancelling:
            wait_until(lambda: not is_alive(awake.step_pid))
            assert f"owns {asleep.id} did not answer" in cancelling.stderr.read().decode()
        assert (cancelling.returncode, asleep.state()) == (1, "running")
        asleep.process.send_signal(signal.SIGCONT)
        assert (asleep.end(), awake.end()) == ("canceled", "canceled")


def test_an_owner_that_cannot_be_reached_is_not_said_to_obey(home):
    with by_cli("one") as run:
        next(home.rglob("*.sock")).unlink()
        done = planrun("cancel", run.id)
        assert (done.returncode, run.state()) == (1, "running")
        assert f"owns {run.id} cannot be reached" in done.stderr
        assert "obey" not in done.stderr


def test_an_owner_that_dies_before_it_answers_leaves_its_run_interrupted(workspace):
    plan = sequence(shell("sleep 600", op_id="a"), finally_=[shell("kill -9 $(cat owner)")])
    with running(plan, "--json", "--run-id", "doomed") as process:
        (workspace / "owner").write_text(str(process.pid))
        read_until(process, "a", "running")
        done = planrun("cancel", "doomed")
    assert done.returncode == 1
    assert "interrupted" in done.stderr


def test_a_home_too_long_for_a_socket_address(home, monkeypatch):
    monkeypatch.setenv("PLANRUN_HOME", str(home / ("long é " * 30) / ("longer" * 30)))
    with by_cli("one") as run:
        says("cancel", run.id)
        assert run.process.wait() == 3
