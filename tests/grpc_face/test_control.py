import json
import re

import pytest

from tests.grpc_face.face import act, broken, job
from tests.journal.inside import opened
from tests.support.programs import events_of
from tests.support.waiting import wait_until
from tests.support.wire import Outcome, do, parallel, plan, sequence


@pytest.mark.parametrize("plan_id", ["unknown", "finished"])
@pytest.mark.parametrize("action", ["cancel", "stop_at"])
def test_a_plan_that_is_not_active_is_not_running(face, action, plan_id):
    face.run(act("a"), "finished")
    answer = face.control(action, plan_id, op_id="nowhere")
    assert (answer.success, answer.completed, answer.error) == (True, True, "")
    assert "not running" in answer.message


@pytest.mark.parametrize(
    ("action", "fields", "said"),
    [
        ("stop_at", {"plan_id": "unknown", "op_id": " ", "when": "soon"}, "op_id"),
        ("stop_at", {"plan_id": "unknown", "op_id": "a", "when": "soon"}, "soon"),
        ("stop_at", {"op_id": "nowhere"}, "nowhere"),
        ("stop_at", {"op_id": "a[0]"}, "a[0]"),
        *[(action, {}, "unknown action") for action in ("", "Cancel", " cancel", "pause")],
    ],
)
def test_a_bad_request_is_an_error_in_the_reply_and_changes_nothing(face, action, fields, said):
    stream = face.start(job("a"))
    face.wait_for("a")
    answer = face.control(action, **fields)
    assert (answer.success, answer.completed) == (False, True)
    assert said in answer.error
    (listed,) = face.active()["plans"]
    assert (listed["cancelled"], listed["stop_points"]) == (False, 0)
    stream.cancel()


@pytest.mark.parametrize("plans", [0, 2])
def test_cancel_all_waits_by_default(face, plans):
    streams = [face.start(job("a", stopping=["RUNNING", "CANCELED"]), str(n)) for n in range(plans)]
    face.wait_for_jobs(plans)
    answer = face.control("cancel_all", "ignored")
    assert (answer.success, answer.completed) == (True, True)
    assert f"target_count={plans}, completed=true" in answer.message
    assert [Outcome(stream).states for stream in streams] == ["a CANCELED"] * plans


def test_cancel_all_says_when_a_plan_has_not_left_in_time(face):
    gate = face.gate()
    stream = face.start(act("a", wait_for=str(gate)))
    face.wait_for_calls("act")
    answer = face.control("cancel_all", wait_ms=1)
    assert (answer.success, answer.completed) == (True, False)
    assert "target_count=1, completed=false" in answer.message
    assert not face.cancel_all()
    gate.touch()
    assert Outcome(stream).states == "a CANCELED"


def test_plans_with_one_id_and_one_call_id_are_all_listed_and_all_cancelled(face):
    streams = [face.start(job("a"), plan_id) for plan_id in "112"]
    face.wait_for_jobs(3)
    assert not face.run(act("brief"), "1").any_failed
    assert [listed["plan_id"] for listed in face.active()["plans"]] == ["1", "1", "2"]
    assert "async_cancel_attempts=2" in face.control("cancel", "1").message
    assert [Outcome(stream).states for stream in streams[:2]] == ["a CANCELED"] * 2
    assert len({args["run_id"] for args in face.calls("work/cancel")}) == 2
    assert [listed["plan_id"] for listed in face.active()["plans"]] == ["2"]


def test_a_very_early_cancel_finds_the_plan_and_nothing_is_sent(face):
    (path,) = (path for path in face.home.iterdir() if path.with_name(f"{path.name}-wal").exists())
    with opened(path) as journal:
        # This holds the plan back before its first event.
        journal.execute("BEGIN IMMEDIATE")
        stream = face.start(sequence("S", act("a")))
        wait_until(lambda: face.active()["count"])
        assert "cancelled=true" in face.control("cancel", wait_ms=1).message
    assert Outcome(stream).states == "S CANCELED"
    assert face.called() == []


def test_a_step_cancelled_while_its_provider_starts_is_never_sent(serve, tmp_path, face):
    gate = tmp_path / "gate"
    script = 'until [ -e "$0" ]; do sleep 0.02; done; exec "$@"'
    entry = face.unruly.entry
    slow = serve(
        servers={"slow": {"command": "sh", "args": ["-c", script, str(gate), entry["command"], *entry["args"]]}}
    )
    stream = slow.start(do("a", "slow", "act", {"first": True}))
    next(stream)
    assert slow.control("cancel").completed
    gate.touch()
    assert slow.call(do("b", "slow", "act")).success
    assert face.calls("act") == [{}]


def test_active_plans_list_every_node_of_the_arena(face):
    inner = parallel("P", sequence("T", broken("b"), act("skipped")), job("c", "PAUSED"), job("d"), job("e", "TIMEOUT"))
    message = plan(sequence("S", act("a"), inner, act("f")), "7")
    message.nodes.add(op_id="unreachable", description="about unreachable")
    stream = face.start(message)
    for op_id, state in (("T", "failed"), ("c", "paused"), ("d", "running"), ("e", "timeout")):
        face.wait_for(op_id, state)
    states = "pending succeeded pending failed failed pending paused running timeout pending pending"
    ops = [
        {
            "op_id": node.op_id,
            "kind": ["sequence", "parallel", "do"][node.node_kind],
            "description": node.description,
            "provider_id": node.call.provider_id,
            "contract_id": node.call.contract_id,
            "state": state,
        }
        for node, state in zip(message.nodes, states.split(), strict=True)
    ]
    listed = {"plan_id": "7", "description": "about S", "op_count": 11, "cancelled": False, "stop_points": 0}
    assert face.active() == {"count": 1, "plans": [listed | {"ops": ops}]}
    face.cancel_all()
    assert Outcome(stream).any_failed
    assert face.active() == {"count": 0, "plans": []}


def test_numeric_ids_are_listed_first_by_value(face):
    streams = [face.start(job("a"), plan_id) for plan_id in ("x", "10", "9", "100")]
    face.wait_for("a", times=len(streams))
    assert [listed["plan_id"] for listed in face.active()["plans"]] == ["9", "10", "100", "x"]


def test_a_stop_point_that_came_too_late_is_said_to_be_so(face):
    gate = face.gate()
    stream = face.start(sequence("S", act("a"), act("b", wait_for=str(gate))))
    face.wait_for("b")
    answer = face.control("stop_at", op_id="a")
    assert answer.success
    assert "never fire" in answer.message
    gate.touch()
    assert not Outcome(stream).any_failed


def test_ps_cancel_and_show_reach_a_run_and_its_history_has_starts_and_times(face):
    message = plan(sequence("S", act("a"), job("b"), do("c", "s", "act", "not JSON")), "from-pilot")
    message.nodes[0].children.insert(0, 1)
    stream = face.start(message)
    face.wait_for_jobs()
    assert [listed["plan_id"] for listed in json.loads(face.cli("ps", "--json").stdout)["plans"]] == ["from-pilot"]
    assert face.cli("cancel", "from-pilot").returncode == 0
    assert Outcome(stream).states == "a SUCCEEDED, a SUCCEEDED, b CANCELED, S CANCELED"
    run_id = re.search(r"'from-pilot' is run (\w+)", face.server.log())[1]
    assert face.cli("cancel", "from-pilot").stdout == "Run from-pilot is not running.\n"
    assert f"has ended. See: planrun show {run_id}" in face.cli("pause", "from-pilot").stderr
    events = events_of(face.cli("show", run_id, "--json").stdout)
    steps = [event for event in events if event["event"] == "node_state" and event["op_id"] == "b"]
    assert [event["state"] for event in steps] == ["running", "canceled"]
    assert steps[0]["time"] < steps[1]["time"]
    assert "about b" in face.cli("show", run_id).stdout


def test_show_takes_a_plan_id_for_the_newest_run_that_has_it(face):
    for op_id in ("older", "newer"):
        assert not Outcome(face.start(act(op_id), "again")).any_failed
    newest = re.findall(r"'again' is run (\w+)", face.server.log())[-1]
    assert {event["run"] for event in events_of(face.cli("show", "again", "--json").stdout)} == {newest}
    assert "succeeded" in face.cli("show", "again", "newer").stdout
    assert newest in face.cli("show", "again", "--html", "-").stdout
