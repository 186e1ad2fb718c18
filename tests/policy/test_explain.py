import json
from pathlib import Path

import pytest

from planrun import PlanError, Runtime
from tests.policy.rules import EXAMPLES, policy
from tests.support.plans import cel, do, for_each, parallel, sequence, shell
from tests.support.programs import ROOT, planrun
from tests.test_docs import blocks

READ = do("read_file", {"path": "a"}, op_id="read", bind="a")


def write(path, **keys):
    return do("write_file", {"path": path, "content": ""}, **keys)


def test_the_page_shows_what_the_command_prints():
    page = [ROOT / "docs/flows.md"]
    (plan,) = blocks("yaml", page)
    done = planrun("check", "-", "--explain", "--config", EXAMPLES / "ask-before-writes.toml", plan=plan)
    assert done.stdout in blocks("text", page), done.stderr


def test_as_json_and_as_harmless_text():
    plan = parallel(sequence(READ, do("write_file", cel("a.data"), op_id="whole")), shell("echo \x1b[2J"))
    assert json.loads(planrun("check", "-", "--explain", "--json", plan=plan).stdout)["steps"][1] == {
        "op_id": "whole",
        "cap": "executor.write_file",
        "args": cel("a.data"),
        "read_only": False,
        "in_loop": False,
        "undoes": None,
        "asks": "no",
        "may_be_denied": False,
        "rules": [],
        "sources_of": {"*": ["executor.read_file"]},
        "sources": ["executor.read_file"],
        "seen": ["executor.read_file", "executor.run_command"],
    }
    text = planrun("check", "-", "--explain", plan=plan).stdout
    assert "    * from executor.read_file\n    may also run after executor.run_command\n" in text
    assert "\x1b" not in text


async def test_what_will_ask_and_what_only_may():
    rules = (
        "deny cap == 'executor.write_file' && args.path == 'never'",
        "ask cap == 'executor.write_file' && args.path == 'risky'",
    )
    plan = sequence(
        READ,
        write("plain", undo=write("risky")),
        for_each(write(cel("item")), in_="a.lines"),
        do("executor.ask", {"question": "Go on?"}),
        {"op": "do", "task": "Look.", "executor": "manual"},
    )
    async with Runtime(config=policy(*rules)) as runtime:
        steps = await runtime.explain(plan)
        with pytest.raises(PlanError, match="The policy denies"):
            await runtime.explain(write("never"))
    assert [(step.asks, step.may_be_denied, [rule[0] for rule in step.rules]) for step in steps] == [
        ("no", False, []),
        ("no", False, []),
        ("yes", False, ["2"]),
        ("maybe", True, ["1", "2"]),
        ("yes", False, []),
        ("yes", False, []),
    ]
    assert (steps[0].read_only, steps[2].undoes, steps[3].in_loop) == (True, steps[1].op_id, True)
    assert list(Path().iterdir()) == []
