"""Text that has had a secret taken out must not take the secret's place."""

from pathlib import Path

import pytest

import planrun
from tests.policy.rules import agent, task
from tests.support.plans import cel, do, parallel, run_plan, sequence

SECRET = "Zq7-hunter2-Kx9fT4mWv81"
CONFIG = {"secrets": ["TOKEN"]}
ENV = f"TOK={SECRET}\nMODE=dev\n"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)


def after_reading(step):
    return sequence(do("read_file", {"path": ".env"}, bind="env"), step)


def write(path):
    return do("write_file", {"path": path, "content": cel("env.text.replace('dev', 'live')")}, retry=2)


def warned(ran):
    return {event.op_id for event in ran.events if event.event == "progress" and "[redacted]" in (event.message or "")}


@pytest.mark.parametrize(
    ("content", "step"),
    [
        (ENV, write(".env")),
        (ENV, write("link")),
        (f"\ufeff# was [redacted]\r\n{ENV}", write(".env")),
        ("#" * (2**20 - 10) + ENV, write(".env")),
        (ENV, do("patch_file", {"path": ".env", "old": {"$env": "TOKEN"}, "new": cel("env.lines[0].substring(4)")})),
    ],
    ids=["plain", "symlink", "has a mark already", "across chunks", "patch"],
)
async def test_a_builtin_does_not_replace_a_secret_with_its_redaction(content, step):
    Path(".env").write_bytes(content.encode())
    Path("link").symlink_to(".env")
    result = (await run_plan(after_reading(step | {"op_id": "w"}), config=CONFIG))["w"]
    assert (result.failure.kind, result.effect) == ("BAD_ARGUMENTS", "none")
    assert "patch_file" in result.failure.hint
    assert Path(".env").read_bytes() == content.encode()


async def test_the_other_lines_can_be_patched_and_a_redacted_log_saved_again_and_again():
    Path(".env").write_text(ENV)
    patch = do("patch_file", {"path": ".env", "old": "MODE=dev", "new": "MODE=live # not [redacted]"})
    ran = await run_plan(after_reading(sequence(write("log"), write("log"), patch)), config=CONFIG)
    assert (ran.state, warned(ran)) == ("succeeded", set())
    assert Path("log").read_text() == "TOK=[redacted]\nMODE=live\n"
    assert Path(".env").read_text() == f"TOK={SECRET}\nMODE=live # not [redacted]\n"


async def test_a_patch_that_quotes_the_redaction_is_told_why_it_finds_nothing():
    Path(".env").write_text(ENV)
    ran = await run_plan(
        after_reading(do("patch_file", {"path": ".env", "old": cel("env.text"), "new": ""})), config=CONFIG
    )
    assert "has a secret" in ran.result.failure.hint


@pytest.mark.parametrize("has_secrets", [True, False])
async def test_redacted_text_for_any_other_write_gets_a_warning(has_secrets):
    text = "TOK=[redacted]"
    functions = {"save": lambda value: None, "look": planrun.tool(lambda value: None, read_only=True)}
    plan = parallel(
        do("save", {"value": {"rows": [text]}}, op_id="function"),
        do("run_command", {"argv": ["true", text]}, op_id="command"),
        task(op_id="task") | {"task": text},
        do("look", {"value": text}),
        do("save", {"value": "clean"}),
    )
    ran = await run_plan(
        plan, functions=functions, config={"executors": {"a": agent("true")}} | (CONFIG if has_secrets else {})
    )
    assert ran.state == "succeeded"
    assert warned(ran) == ({"function", "command", "task"} if has_secrets else set())
