import json
import signal

import grpc
import pytest

from tests.grpc_face.face import Face, act, broken, job, reply, slow_to_stop
from tests.support.waiting import wait_until
from tests.support.wire import Outcome, do, parallel, sequence

FAILURE = reply("no signal", isError=True)


@pytest.fixture(scope="module")
def impatient_face(tmp_path_factory):
    config = "timing = {job_patience = 0.5, job_stop = 0.5, grace = 0.5, job_poll = 0.02}"
    with Face(tmp_path_factory.mktemp("face"), config=config) as face:
        yield face


@pytest.fixture
def impatient(impatient_face):
    impatient_face.forget_calls()
    return impatient_face


def test_a_job_is_polled_by_its_run_id_and_its_output_is_the_last_status(face):
    last = {"state": "Succeeded", "detail": "docked"}
    leaf = face.call(job("a", "PENDING", "running", "PAUSED", reply("not JSON"), FAILURE, reply(last)))
    assert (leaf.success, json.loads(leaf.output)) == (True, last)
    assert face.called() == ["work", *["work/status"] * 6]
    assert len({args["run_id"] for args in face.calls("work/status")}) == 1


@pytest.mark.parametrize("detail", ["blocked", None, 3])
@pytest.mark.parametrize("state", ["FAILED", "timeout", "CANCELED", "Cancelled"])
def test_a_job_that_ends_badly_has_its_own_state_and_detail(face, state, detail):
    outcome = face.run(job("a", reply({"state": state, "detail": detail})))
    leaf = outcome.leaf("a")
    assert outcome.states == f"a {state.upper().replace('LL', 'L')}"
    assert (leaf.success, leaf.output, leaf.error) == (False, "", "blocked" if detail == "blocked" else "")


@pytest.mark.parametrize(
    ("poll", "said"),
    [
        (reply({"detail": "lost"}), '{"detail": "lost"}'),
        (reply({"state": 2}), '{"state": 2}'),
        (reply({"state": "DANCING"}), "DANCING"),
        (FAILURE, "status poll failed"),
        (reply("not JSON"), "status poll failed"),
    ],
)
def test_a_job_is_never_abandoned_without_a_cancel(impatient, poll, said):
    outcome = impatient.run(job("a", poll))
    assert outcome.states == "a FAILED"
    error = outcome.leaf("a").error
    assert error.startswith(said) if said == "status poll failed" else said in error
    assert "work/cancel" in impatient.called()


@pytest.mark.parametrize("script", [{"start": FAILURE}, {"reply": {"accepted": False}}])
def test_a_start_that_fails_or_is_not_accepted_is_not_polled(face, script):
    assert face.run(job("a", "SUCCEEDED", **script)).states == "a FAILED"
    assert face.called() == ["work"]


def test_jobs_without_a_run_id_are_polled_with_no_arguments_one_at_a_time(serve):
    face = serve(config="timing.job_poll = 0.02")
    jobs = [job(op_id, "RUNNING", "SUCCEEDED", reply={"run_id": 7}) for op_id in "ab"]
    assert not face.run(parallel("P", *jobs)).any_failed
    assert face.called() == ["work", "work/status", "work/status"] * 2
    assert face.calls("work/status") == [{}] * 4


def test_a_status_tool_called_directly_is_no_job(face):
    assert face.call(do("a", "s", "robonix/skill/arm/work/status", {"run_id": "x"})).error.endswith("no such job")
    assert face.called() == ["work/status"]


def test_a_cancel_during_the_start_is_sent_once_that_answers(face):
    gate = face.gate()
    stream = face.start(job("a", start={"wait_for": str(gate)}))
    face.wait_for_calls("work")
    said = face.control("cancel", wait_ms=1).message
    assert "completed=false, async_cancel_attempts=0; op a has not stopped yet" in said
    gate.touch()
    assert Outcome(stream).states == "a CANCELED"
    assert [list(args) for args in face.calls("work/cancel")] == [["run_id"]]


def test_canceled_means_stopped_since_a_cancel_is_repeated_and_then_confirmed(face):
    stream = face.start(job("a", cancels=[FAILURE, {}], stopping=["RUNNING", "CANCELED"]))
    face.wait_for_jobs()
    answer = face.control("cancel", wait_ms=60_000)
    assert (answer.success, answer.completed) == (True, True)
    assert face.called()[-5:] == ["work/cancel", "work/status", "work/cancel", "work/status", "work/status"]
    assert "unknown" not in Outcome(stream).leaf("a").error


def test_a_job_that_will_not_stop_is_not_reported_as_stopped(impatient):
    stream = impatient.start(job("a", cancels=[FAILURE]))
    impatient.wait_for_jobs()
    answer = impatient.control("cancel", wait_ms=60_000)
    assert (answer.success, answer.completed) == (True, True)
    assert "no signal" in answer.message
    assert "may still be acting" in answer.message
    assert "effect unknown" in Outcome(stream).leaf("a").error


def test_cancels_go_out_side_by_side_and_wait_ms_bounds_the_reply(serve):
    face = serve(config="timing = {job_patience = 3600, job_stop = 3600}")
    gate = face.gate()
    stream = face.start(parallel("P", *(slow_to_stop(op_id, gate) for op_id in "abc")))
    face.wait_for_jobs(3)
    answer = face.control("cancel", wait_ms=1)
    assert "completed=false, async_cancel_attempts=3" in answer.message
    face.wait_for_calls("work/cancel", 3)
    gate.touch()
    assert sorted(Outcome(stream).states.split(", ")) == [f"{op_id} CANCELED" for op_id in "Pabc"]


def test_short_jobs_do_not_take_two_seconds_each(face):
    # At two seconds each, they would pass the client's deadline.
    assert not face.run(sequence("S", *(job(str(n), "SUCCEEDED") for n in range(31)))).any_failed


def test_a_cancel_does_not_wait_for_the_next_poll(serve):
    face = serve(config="timing.job_poll = 3600")
    stream = face.start(job("a"))
    face.wait_for_calls("work")
    face.control("cancel")
    assert Outcome(stream).states == "a CANCELED"


def test_a_hung_call_cannot_make_a_plan_unstoppable(impatient):
    stream = impatient.start(act("a", wait_for=str(impatient.gate())))
    impatient.wait_for_calls("act")
    assert impatient.control("cancel", wait_ms=60_000).completed
    assert "effect unknown" in Outcome(stream).leaf("a").error


def test_step_timeout_ends_an_endless_job_and_a_hung_call(serve):
    face = serve(config="robonix.step_timeout = 0.5\ntiming.job_stop = 1")
    outcome = face.run(parallel("P", job("a"), act("b", wait_for=str(face.gate()))))
    assert sorted(outcome.states.split(", ")) == ["P FAILED", "a TIMEOUT", "b TIMEOUT"]
    assert "0.5 s" in outcome.leaf("a").error
    assert "work/cancel" in face.called()


def test_fail_fast_stops_siblings_without_showing_the_planner_a_cancel(serve):
    face = serve(config="robonix.fail_fast = true")
    gate = face.gate()
    failing = sequence("T", act("wait", wait_for=str(gate)), broken("b"))
    stream = face.start(parallel("P", sequence("S", job("a"), act("never")), failing))
    face.wait_for_jobs()
    gate.touch()
    outcome = Outcome(stream)
    assert outcome.states == "wait SUCCEEDED, b FAILED, T FAILED, a FAILED, S FAILED, P FAILED"
    assert "another branch failed" in outcome.leaf("a").error
    assert "work/cancel" in face.called()


def test_an_exclusive_provider_serves_one_plan_at_a_time_and_a_cancelled_waiter_is_never_sent(serve):
    face = serve(config="robonix.exclusive = ['s']")
    streams = [face.start(job("a"), "1")]
    face.wait_for_jobs()
    streams += [face.start(act("b", plan=plan_id), plan_id) for plan_id in "23"]
    wait_until(lambda: face.active()["count"] == 3)
    face.wait_for_calls("work/status", len(face.calls("work/status")) + 2)
    assert face.control("cancel", "2").completed
    assert face.calls("act") == []
    face.control("cancel", "1")
    assert [Outcome(stream).states for stream in streams] == ["a CANCELED", "b CANCELED", "b SUCCEEDED"]
    assert face.calls("act") == [{"plan": "3"}]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_cancels_jobs_and_turns_new_plans_away(serve, number):
    face = serve()
    gate = face.gate()
    stream = face.start(sequence("S", slow_to_stop("a", gate), act("b")))
    face.wait_for_jobs()
    face.server.process.send_signal(number)
    face.wait_for_calls("work/cancel")
    with pytest.raises(grpc.RpcError) as raised:
        face.run(act("late"))
    assert raised.value.code() == grpc.StatusCode.UNAVAILABLE
    gate.touch()
    assert Outcome(stream).states == "a CANCELED, S CANCELED"
    assert face.server.process.wait() == 0
    assert face.calls("act") == []
