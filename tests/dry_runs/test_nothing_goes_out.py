import sqlite3
from contextlib import closing

import pytest

from planrun import ConfigError, JournalError, Runtime
from tests.dry_runs.shop import charge, listed, look, put
from tests.servers.questions import form
from tests.support.plans import cel, do, fallback, sequence, shell
from tests.support.servers import Unruly

AGENT = {"executors": {"agent": {"kind": "command", "argv": ["touch", "worked"], "abilities": ["*"]}}}


async def test_no_write_command_task_or_question(shop, workspace, home):
    plan = sequence(
        look("a"),
        put("b"),
        shell("touch ran"),
        do("write_file", {"path": "written", "content": ""}),
        do("executor.ask", {"question": "Shall I?"}),
        {"op": "do", "task": "Work", "check": ["touch", "checked"]},
        finally_=[charge("c")],
    )
    outcome = await shop.dry(plan, config=AGENT)
    assert [step.action for step in outcome.dry_run.steps] == ["read", *["would_send"] * 6]
    assert (outcome.dry_run.steps[-2].note, list(workspace.iterdir())) == ("It would go to agent.", [])
    assert all(event.dry_run for event in shop.events)


async def test_it_leaves_nothing_in_the_journal(shop, home):
    plan = sequence(look("a"), charge("b"), {"op": "do", "task": "Work"})
    mock = {"python.charge": {"data": {"made_up": 1}}, "task": {"data": {"cost": 5}}}

    def rows():
        with closing(sqlite3.connect(next(home.glob("*.db")))) as database:
            return [line for line in database.iterdump() if line.startswith("INSERT")]

    async with Runtime(functions=shop.functions, config=AGENT) as runtime:
        before = rows()
        outcome = await (await runtime.start(plan, dry_run=True, mock=mock)).wait()
        with pytest.raises(JournalError):
            await runtime.resume(outcome.run)
    assert (outcome.state, rows()) == ("succeeded", before)


async def test_the_policys_verdicts(shop):
    rules = [{"when": f"args.value == '{action}'", "action": action} for action in ("ask", "deny")]
    plan = sequence(
        look("a", "deny!", bind="a"),
        look("b", "ask"),
        charge("c", "ask"),
        fallback(charge("d", cel("a.data.value.substring(0, 4)")), sequence()),
    )
    outcome = await shop.dry(plan, config={"policy": rules})
    assert [(step.action, step.policy, step.rule and step.rule[0]) for step in outcome.dry_run.steps] == [
        ("read", "allow", None),
        ("would_send", "ask", "1"),
        ("would_send", "ask", "1"),
        ("refused", "deny", "2"),
    ]
    assert (outcome.state, outcome.result.failure.kind, shop.calls) == ("failed", "DENIED", [("look", "deny!")])


async def test_a_read_is_stopped_at_its_servers_question(shop, tmp_path):
    server = Unruly("stdio", tmp_path / "log", {})
    plan = sequence(do("s.look", {"elicit": form()}, op_id="a", bind="a"), look("b", cel("a.text")))
    outcome = await shop.dry(plan, mcp=server.mcp)
    assert (outcome.state, [step.action for step in outcome.dry_run.steps]) == ("succeeded", ["read", "not_tried"])
    assert "asks: Who?" in outcome.dry_run.steps[0].note


async def test_secrets_stay_hidden(shop, monkeypatch):
    monkeypatch.setenv("TOKEN", "open-sesame")
    plan = sequence(charge("a", {"$env": "TOKEN"}, bind="a"), charge("b", cel("a.text")))
    outcome = await shop.dry(plan, {"python.charge": {"text": "open-sesame"}}, config={"secrets": ["TOKEN"]})
    assert listed(outcome) == {"a": {"$env": "TOKEN"}, "b": "[redacted]"}
    assert "sesame" not in str([outcome, shop.events])


@pytest.mark.parametrize("given", [{"mock": {}}, {"from_run": "r"}])
async def test_answers_without_a_dry_run_are_refused(shop, given):
    async with Runtime(functions=shop.functions) as runtime:
        with pytest.raises(ConfigError, match="need dry_run"):
            await runtime.start(charge("a"), **given)
    assert shop.calls == []


async def test_a_step_that_is_not_tried_has_the_verdict_that_the_plans_text_decides(shop):
    rules = [{"when": "cap == 'python.put'", "action": "ask"}, {"when": "args.value == 1", "action": "deny"}]
    plan = sequence(charge("a", bind="a"), put("b", cel("a.text")), charge("c", cel("a.text")))
    _, certain, open_ = (await shop.dry(plan, config={"policy": rules})).dry_run.steps
    assert (certain.policy, open_.policy) == ("ask", None)
    assert open_.note.endswith("The policy may say allow or deny.")
