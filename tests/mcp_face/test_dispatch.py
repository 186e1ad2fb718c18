"""FIST-Mbt's tools."""

from planrun import TaskBoard
from planrun.executors import TaskStatus
from tests.mcp_face.host import hosting

POOLS = {"free_pool": [{"name": "A", "limit": 2}, {"name": "B"}], "paid_pool": [{"name": "P"}]}


async def test_registered_clients_are_routed_to_and_earn_trust(workspace):
    with TaskBoard() as board:
        first = board.create("Write the sql schema.")
        second = board.create("Paint it.", depends_on=[first.id])
    async with hosting() as host:
        await host("executor_register", name="alpha", abilities='["python"]')
        registered = await host("executor_register", name="beta", abilities="python，sql", machine_id="m1")
        assert registered["abilities"] == ["python", "sql", "machine_id:m1"]
        auction = await host("executor_auction", need="python", bid={"beta": 0.5, "alpha": "much"})
        assert [(row["name"], row["bid"]) for row in auction["bids"] if row["name"] in ("alpha", "beta")] == [
            ("alpha", 1.0),
            ("beta", 0.5),
        ]
        claimed = await host("selfdrive_dispatch")
        assert (claimed["task_id"], claimed["assignee"], claimed["status"]) == (
            first.id,
            "beta",
            TaskStatus.Claimed.value,
        )
        assert not (await host("selfdrive_dispatch"))["dispatched"]
        assert (await host("executor_route", need="machine_id:m1 sql"))["best"]["load"] == 1
        assert "must be Reviewing" in (await host("verify", task_id=first.id, verifier="ann", fails=True))["error"]
        for verdict, why in (("reject", {"reason": "No keys."}), ("verify", {"verifier": "ann"})):
            await host("execute", task_id=first.id, deliverable="CREATE TABLE", tokens_in=10, cost=0.25)
            await host("submit", task_id=first.id)
            await host(verdict, task_id=first.id, **why)
        stats = await host("cost_stats")
        assert (stats["total_records"], stats["total_cost"], stats["by_executor"]["beta"]["tokens_in"]) == (2, 0.5, 20)
        next_one = await host("selfdrive_dispatch", agent="me")
        assert (next_one["task_id"], next_one["assignee"]) == (second.id, "me")
        assert (await host("execute", task_id=second.id, deliverable="Red.", executor="brush"))[
            "status_name"
        ] == "Executing"
        assert (await host("cost_stats"))["by_executor"].keys() == {"beta", "brush"}
        await host("executor_clear")
        assert "beta" not in str(await host("executor_route", need="sql"))
    with TaskBoard() as board:
        assert (board.get(first.id).completed_by, board.trust()["beta"]) == ("ann", 0.5)


async def test_a_registered_name_never_becomes_a_program(workspace):
    (workspace / "planrun.toml").write_text('[executors.own]\nkind = "command"\nargv = ["sh"]\n')
    async with hosting() as host:
        await host("executor_register", name="own", abilities=["x"], fails=True)
        await host("executor_register", name="touch", abilities=["x"])
        assert not (await host("executor_run", project_dir=".", executor="touch", prompt="made"))["ok"]
        plan = {"op": "do", "op_id": "t", "task": "made", "need": "x", "check": ["grep", "-q", "done"]}
        (waiting,) = (await host("run_plan", plan=plan, run_id="r"))["waiting"]
        assert (waiting["for"], waiting["next"].split()[-1]) == ("deliverable", "r/t")
        await host("execute", task_id="r/t", deliverable="done", cost=0.5)
        task = (await host("get_run", run="r", wait_ms=60_000))["result"]["data"]
        assert (task["executor"], task["verified"], task["cost"]) == ("touch", True, 0.5)

        await host("run_plan", plan={"op": "do", "op_id": "t", "task": "true", "check": ["false"]}, run_id="own")
        assert "only a run" in (await host("execute", task_id="own/t", deliverable="done", fails=True))["error"]

        await host("run_plan", plan=plan | {"retry": 1}, run_id="again")
        await host("execute", task_id="again/t", deliverable={"state": "begun"})
        (waiting,) = (await host("get_run", run="again", wait_ms=10**9))["waiting"]
        assert "did not pass" in waiting["message"]
        await host("execute", task_id="again/t", deliverable="", failure_reason="Too hard.")
        failure = (await host("get_run", run="again", wait_ms=60_000))["result"]["failure"]
        assert (failure["kind"], "Too hard." in failure["message"]) == ("DENIED", True)
    assert [path.name for path in workspace.iterdir()] == ["planrun.toml"]


async def test_the_model_router_and_executor_run(workspace):
    aider = workspace / "aider"
    aider.write_text(
        '#!/bin/sh\ncase "$*" in *=A*) echo broken >&2; exit 3;; esac\necho "Tokens: 7 sent, 2 received."\n'
    )
    aider.chmod(0o755)
    (workspace / "planrun.toml").write_text('[executors.aider]\nkind = "aider"\nargv = ["./aider"]\n')
    here = {"project_dir": "."}
    run = here | {"executor": "aider", "prompt": "Do it."}
    async with hosting() as host:
        assert not (await host("model_router_status", **here))["exists"]
        assert "note" in await host("model_route", **here)
        routed = await host("model_route", **here, config_json=POOLS | {"threshold_pct": 0})
        assert (routed["decision"]["model"], routed["decision"]["fallback_chain"]) == ("A", ["B", "P"])
        assert "threshold_pct" in routed["warnings"][0]
        dry = await host("executor_run", **run, dry_run=True)
        assert (dry["executed"], dry["model"], dry["timeout_ms"], "--model=A" in dry["argv"]) == (
            False,
            "A",
            180_000,
            True,
        )
        receipt = await host("executor_run", **run)
        assert {key: receipt[key] for key in ("ok", "model", "retried", "quota", "exit_code", "failure_kind")} == {
            "ok": True,
            "model": "B",
            "retried": ["A"],
            "quota": "recorded(B)",
            "exit_code": 0,
            "failure_kind": "NONE",
        }
        failed = await host("executor_run", **run, model="A")
        assert (failed["exit_code"], failed["failure_kind"], "broken" in failed["error_tail"]) == (
            3,
            "NONZERO_EXIT",
            True,
        )
        assert (receipt["route"].keys(), failed["quota"]) == (routed.keys(), "not_routed(caller_supplied_model)")
        spent = await host(
            "executor_run", **run, dry_run=True, config_json={"free_pool": [{"name": "A"}], "paid_pool": []}
        )
        assert (spent["ok"], spent["executor"], "cooling down" in spent["error"]) == (False, "aider", True)
        assert (await host("executor_run", **run | {"prompt": " "}))["error"].startswith("prompt: It is blank.")
        assert (await host("model_route", **here, record_model="P"))["usage"]["total_used"] == 3
        assert (await host("model_router_status", **here, namespace="other"))["status"]["total_used"] == 0
        assert (await host("model_router_reset", **here))["usage"]["total_used"] == 0
        for bad in ({"project_dir": "../x"}, {"project_dir": "C:x"}, {"namespace": "a b"}, {"config_json": "{oops"}):
            await host("model_route", **here | bad, fails=True)
        aider.unlink()
        assert (await host("executor_run", **run, model="B"))["retry_skipped"].startswith("NOT_EXECUTABLE")
