import json
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from planrun import ConfigError, Journal, Runtime
from tests.policy.rules import EXAMPLES, agent, policy, task
from tests.support.plans import cel, do, finish, problems_of, reached, run_plan, sequence, shell
from tests.support.programs import planrun


def write(path="a", content="x", **keys):
    return do("write_file", {"path": path, "content": content}, **keys)


@pytest.mark.parametrize(
    ("rules", "step"),
    [
        (["deny cap == 'executor.write_file'"], do("builtin_write_file", {"path": "a", "content": ""})),
        (["deny args.path == 'a'"], write(content=cel("'x'"))),
        (["deny !read_only || args.path == 'b'"], write(cel("'a'"))),
        (["deny now > timestamp('2999-01-01T00:00:00Z')", "deny"], write()),
        (["allow read_only && now.getHours() > 6", "deny"], write()),
        (["allow args.mode == 'safe'"], write()),
        (["allow args.path"], write()),
    ],
    ids=["alias", "other argument", "either way", "either rule", "not the hour", "failing rule", "not a boolean"],
)
async def test_a_denial_that_the_text_shows_refuses_the_whole_plan(rules, step):
    plan = sequence(shell("touch first"), step)
    problems = await problems_of(plan, config=policy("allow cap == 'executor.run_command'", *rules))
    assert ["The policy denies executor.write_file" in problem.message for problem in problems] == [True]
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    "rules",
    [
        ["allow args.path == 'a'", "deny"],
        ["allow args['path'] == 'a'", "deny"],
        ["allow args.exists(name, args[name] == 'a')", "deny"],
        ["deny args.path != 'a'"],
        ["deny args.path == null"],
        ["deny args.?path.orValue('b') != 'a'"],
        ["deny !has(args.path)"],
        ["allow now > timestamp('2000-01-01T00:00:00Z')", "deny"],
    ],
    ids=lambda rules: rules[0],
)
@pytest.mark.parametrize("args", [{"path": cel("'a'"), "content": "x"}, cel("{'path': 'a', 'content': 'x'}")])
async def test_the_check_never_denies_on_what_it_cannot_know(rules, args):
    assert (await run_plan(do("write_file", args), config=policy(*rules), journal=None)).state == "succeeded"


@pytest.mark.parametrize("rule", ["deny args.path == 'a'", "allow int(args.path) > 0"])
async def test_evaluated_arguments_are_judged_once_and_the_journal_has_the_rule(rule):
    plan = sequence(write("b", op_id="fine"), write(cel("'a'"), op_id="bad", retry=2))
    ran = await run_plan(plan, config=policy("allow args.path == 'b'", rule))
    assert (ran.states("bad"), ran["bad"].failure.kind, ran["bad"].effect) == (["failed"], "DENIED", "none")
    assert not Path("a").exists()
    with Journal() as journal:
        rules = {event.op_id: event.rule for event in journal.events(ran.run) if event.rule}
    assert rules == {"fine": "1: args.path == 'b'", "bad": f"2: {rule.split(' ', 1)[1]}"}


@pytest.mark.parametrize("options", [{}, {"options": None}])
async def test_a_rule_that_asks_inside_a_missing_argument_denies(options):
    async def send(options=None):
        pass

    rules = policy("deny has(args.options.to) && args.options.to != 'me'")
    ran = await run_plan(do("python.send", cel(json.dumps(options))), config=rules, functions={"send": send})
    assert "could not be evaluated, and so denies" in ran.result.failure.message


async def test_an_argument_given_as_json_text_is_judged_as_it_is_sent():
    config = policy("deny args.argv == ['touch', 'a']")
    assert await problems_of(do("run_command", {"argv": '["touch", "a"]'}), config=config)
    ran = await run_plan(do("run_command", {"argv": cel("input.a")}), {"a": '["touch", "a"]'}, config=config)
    assert ran.result.failure.kind == "DENIED"


async def test_a_task_is_judged_by_the_executor_that_gets_it():
    executors = {"mine": agent("touch worked")}
    config = policy("deny cap == 'task' && executor == 'mine'", executors=executors)
    assert await problems_of({"op": "do", "task": "Write.", "executor": "mine"}, config=config)
    assert (await run_plan(task(), config=config)).result.failure.kind == "DENIED"
    assert not Path("worked").exists()
    assert (await run_plan(task(), config=policy("deny executor != 'mine'", executors=executors))).state == "succeeded"


async def test_each_call_of_an_until_is_judged(clock):
    def poll():
        clock.time += timedelta(hours=1)

    plan = do("poll", idempotent=True, until="false", every=0.001, timeout=60)
    ran = await run_plan(plan, functions={"poll": poll}, config=policy("deny now.getHours() >= 15"))
    assert (clock.time.hour, ran.result.failure.kind, ran.result.effect) == (15, "DENIED", "finished")


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ({"action": "deny", "when": "cap =="}, "rule 1.*not valid"),
        ({"action": "deny", "when": ""}, "rule 1.*not valid"),
        ({"action": "deny", "when": "readonly"}, "Did you mean 'read_only'"),
        ({"action": "deny", "when": "cap"}, "true or false"),
        ({"action": "deny", "when": "now > 22"}, "rule 1"),
        ({"action": "deny", "whn": "true"}, "Did you mean 'when'"),
        ({"action": "block"}, "block.*allow, ask, deny"),
        ({"when": "true"}, "action"),
    ],
)
def test_a_faulty_rule_is_named(rule, said):
    with pytest.raises(ConfigError, match=said):
        Runtime(config={"policy": [rule]})


@pytest.mark.parametrize("command", ["run -", "check -", "task Write", "mcp", "serve --listen 127.0.0.1:0"])
def test_a_faulty_policy_stops_planrun_from_starting(command):
    Path("planrun.toml").write_text('[[policy]]\nwhen = "cap =="\naction = "deny"')
    done = planrun(*command.split(), plan=write())
    assert (done.returncode, "Policy rule 1" in done.stderr, Path("a").exists()) == (2, True, False)


def test_a_faulty_policy_stops_robonix_executor_before_it_looks_for_atlas():
    Path("planrun.toml").write_text('[[policy]]\nwhen = "cap =="\naction = "deny"')
    with socket.create_server(("127.0.0.1", 0)) as atlas:
        flags = ["--atlas", f"127.0.0.1:{atlas.getsockname()[1]}", "--listen", "127.0.0.1:0"]
        program = Path(sys.executable).with_name("robonix-executor")
        done = subprocess.run([program, *flags], capture_output=True, text=True, check=False)
    assert (done.returncode, "Policy rule 1" in done.stderr) == (2, True)


def test_a_config_that_leads_nowhere_is_not_taken_for_none():
    Path("planrun.toml").symlink_to("moved.toml")
    done = planrun("run", "-", plan=write())
    assert (done.returncode, "cannot be read" in done.stderr) == (2, True)


def test_the_read_only_example():
    config = ("--config", EXAMPLES / "read-only.toml")
    assert planrun("run", "-", *config, plan=do("list_dir")).returncode == 0
    done = planrun("check", "-", "--json", *config, plan=sequence(do("list_dir"), write(), shell("true")))
    assert ["Plans may only read here." in each["message"] for each in json.loads(done.stdout)["problems"]] == [
        True
    ] * 2


async def test_the_ask_before_writes_example(server):
    async with Runtime(config=EXAMPLES / "ask-before-writes.toml", mcp=server.mcp) as runtime:
        run = await runtime.start(sequence(do("s.look"), do("s.act", op_id="act")))
        await reached(run, "act", "paused")
        assert server.called() == ["look"]
        run.approve("act")
        assert (await finish(run)).state == "succeeded"


async def test_the_no_motion_at_night_example(server, clock):
    async with Runtime(
        config=EXAMPLES / "no-motion-at-night.toml", mcp={"mcpServers": {"arm": server.entry}}
    ) as runtime:
        # Berlin is an hour ahead of UTC in January.
        for hour, moves in ((4, False), (5, True), (20, True), (21, False)):
            clock.time = clock.time.replace(hour=hour)
            ran = await finish(await runtime.start(sequence(do("arm.look", op_id="look"), do("arm.act", op_id="act"))))
            assert (ran["look"].ok, ran["act"].ok) == (True, moves)
    assert server.called().count("act") == 2
