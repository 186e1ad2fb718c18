from planrun import Journal
from tests.mcp_face.host import hosting, hosting_here
from tests.support.plans import cel, do, sequence, shell

RULES = """[[policy]]\nwhen = "cap == 'executor.write_file' && args.path == 'no'"\naction = "deny"\n"""


async def test_a_detached_run_outlives_its_server_under_the_same_policy_and_a_later_server_steers_it(workspace):
    (workspace / "rules.toml").write_text(RULES)
    writes = (do("write_file", {"path": cel(f"input.{name}"), "content": ""}) for name in "ab")
    plan = sequence(shell("for _ in $(seq 3000); do [ -e go ] || sleep 0.02; done; true", timeout=60), *writes)
    async with hosting("--config", "rules.toml", "--budget", "2") as host:
        going = await host("run_plan", plan=plan, inputs={"a": "yes", "b": "no"}, detach=True)
    run = going["run"]
    async with hosting_here() as later:
        assert (going["state"], (await later("get_run", run=run))["state"]) == ("running", "running")
        assert (await later("control_plan", action="pause", run=run))["success"]
        (workspace / "go").touch()
        assert (await later("control_plan", action="continue", run=run))["success"]
        ended = await later("get_run", run=run, wait_ms=60_000)
    assert (ended["state"], ended["steps"][0]["failure"]["kind"]) == ("failed", "DENIED")
    assert [(workspace / name).exists() for name in ("yes", "no")] == [True, False]
    with Journal() as journal:
        assert journal._origin(run).budget == 2


async def test_a_plan_that_cannot_be_detached_is_refused():
    async with hosting_here() as host:
        refusal = await host("run_plan", plan=do("reed_file"), detach=True, fails=True)
        assert refusal == await host("check_plan", plan=do("reed_file"))
    async with hosting_here(functions={"one": lambda: 1}) as host:
        assert "Leave out detach" in (await host("run_plan", plan=do("one"), detach=True, fails=True))["error"]
