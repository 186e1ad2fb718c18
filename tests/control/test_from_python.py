"""Control forms and the plan-control builtins, from a runtime that shares the owner's journal."""

import json

import pytest

from planrun import PlanError, Runtime
from tests.control.owners import by_cli, by_server
from tests.support.lifetimes import is_alive
from tests.support.plans import do, finish, run_plan, sequence, shell


async def test_forms_reach_other_processes_unless_the_runtime_has_no_journal():
    with by_cli("one") as one, by_server("label") as two:
        async with Runtime(journal=None) as apart:
            assert "target_count=0" in (await apart.control({"op": "cancel_all"})).message
        async with Runtime() as runtime:
            stop = {"op": "stop_plan_at", "plan_id": "label", "target_op_id": "b", "when": "on_enter"}
            assert "no node 'z'" in (await runtime.control(stop | {"target_op_id": "z"})).error
            assert (await runtime.control(stop)).success
            two.let_go()
            assert (two.end(), two.ran()) == ("canceled", [])
            own = await runtime.start(shell("sleep 600"))
            reply = await runtime.control({"op": "cancel_all"})
            assert "target_count=2, completed=true" in reply.message
            assert ((await own.wait()).state, one.end()) == ("canceled", "canceled")


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ({"op": "cancel_plan"}, "needs the key 'plan_id'"),
        ({"op": "cancel_plan", "plan_id": ["1"]}, "must be text"),
        ({"op": "cancel_all", "wait_ms": -1}, "whole number"),
        ({"op": "cancel_all", "plan_id": "1"}, "has no key 'plan_id'"),
        ({"op": "stop_plan_at", "plan_id": "1", "target_op_id": " "}, "needs an op_id"),
        ({"op": "stop_plan_at", "plan_id": "1", "target_op_id": "a", "when": "soon"}, "'soon'"),
        (shell("true"), "no control request"),
    ],
)
async def test_a_faulty_form_is_refused(form, said):
    async with Runtime(journal=None) as runtime:
        with pytest.raises(PlanError, match=said):
            await runtime.control(form)


async def test_a_plan_inspects_and_stops_the_runs_of_other_processes():
    with by_cli("one") as one, by_cli("two") as two:
        ran = await run_plan(
            sequence(
                do("get_all_plans", op_id="all"),
                do("stop_plan_at", {"plan_id": one.id, "op_id": "b"}),
                do("get_plan_status", {"plan_id": one.id}, op_id="status"),
                do("cancel_plan", {"plan_id": two.id}, op_id="cancel"),
                do("get_plan_status", {"plan_id": two.id}, op_id="gone"),
            )
        )
        assert {listed["plan_id"] for listed in json.loads(ran["all"].text)["plans"]} == {one.id, two.id, ran.run}
        ops = {op["op_id"]: (op["state"], op["stop_point"]) for op in json.loads(ran["status"].text)["ops"]}
        assert (ops["a"], ops["b"]) == (("running", None), ("pending", "on_complete"))
        assert "cancelled=true, completed=true" in ran["cancel"].text
        assert not is_alive(two.step_pid)
        assert "not running" in ran["gone"].failure.message
        one.let_go()
        assert (one.end(), one.ran()) == ("canceled", ["b"])


async def test_a_plan_that_cancels_itself_does_not_wait_for_its_own_end(workspace):
    plan = sequence(do("cancel_plan", {"plan_id": "me", "wait_ms": 600_000}), shell("touch ran"))
    async with Runtime() as runtime:
        assert (await finish(await runtime.start(plan, run_id="me"))).state == "canceled"
    assert not (workspace / "ran").exists()
