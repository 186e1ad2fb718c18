"""What all agents share, on `command`; and atomcode, on the output that its makers document."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from planrun._agents.agent import Assignment, ExecutorSettings
from planrun._agents.programs.make import make_agent
from planrun._agents.tasks.executors import KNOWN_PROGRAMS
from planrun._plan.errors import Mistake
from planrun._plan.settings import Limits
from planrun._plan.stop import Stop
from planrun._process.runner import Processes
from planrun.executors import executor_missing_hint
from tests.support.lifetimes import is_alive, pid_in

TURN = {"type": "turn.completed", "prompt_tokens": 12, "completion_tokens": 3}


def script(text, kind="command", **settings):
    return {"kind": kind, "argv": ["sh", "-c", text, "sh"], **settings}


def printing(*events):
    return "".join(f"printf '%s\\n' {shlex.quote(json.dumps(event))}; " for event in events)


async def test_a_command_reads_a_long_task_to_the_end_of_stdin_and_prints_the_deliverable(work):
    prompt = "--$(touch oops) 修复 🎉\n" * 10_000
    said = []
    worked = await work(script("cat >task; echo one; echo two"), prompt, say=said.append)
    assert (worked.result.state, worked.result.text, said) == ("succeeded", "one\ntwo\n", ["one", "two"])
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"task": prompt}


@pytest.mark.parametrize("kind", KNOWN_PROGRAMS)
async def test_stdin_ends_and_the_prompt_is_in_no_argument_and_silence_is_no_success(work, kind):
    worked = await work(script('cat >/dev/null; echo "$@" >argv', kind, model="m", args=["--mine"]), "Private words")
    assert worked.result.failure.kind == "UNKNOWN"
    assert "without an answer" in worked.result.failure.message
    arguments = Path("argv").read_text().split()
    assert "--model=m" in arguments
    assert arguments[-1] == "--mine"
    assert "Private" not in " ".join(arguments)


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [("echo why >&2; exit 3", "NONZERO_EXIT", "code 3.\nwhy"), ("kill -9 $$", "SIGNAL_KILLED", "signal 9")],
)
async def test_a_commands_failure_keeps_its_output(work, text, kind, words):
    worked = await work(script(f"echo half; {text}"))
    assert (worked.result.failure.kind, worked.result.text, worked.another_model_may_help) == (kind, "half\n", True)
    assert words in worked.result.failure.message


@pytest.mark.parametrize("kind", [*KNOWN_PROGRAMS, "acp", "command"])
async def test_a_missing_program(work, kind, monkeypatch, workspace):
    monkeypatch.setenv("PATH", str(workspace))
    worked = await work({"kind": kind, "argv": [] if kind in KNOWN_PROGRAMS else ["my-agent"]})
    failure = worked.result.failure
    assert (failure.kind, failure.hint) == ("NOT_EXECUTABLE", executor_missing_hint("coder"))
    assert (worked.result.effect, worked.another_model_may_help) == ("none", False)


async def test_a_stop_ends_the_agents_children_too(work):
    stop = Stop()
    worked = await work(script("sleep 600 & echo $! >pid; echo half; wait"), stop=stop, say=lambda _: stop.request())
    assert (worked.result.state, worked.result.effect, worked.result.text) == ("canceled", "stopped", "half\n")
    assert not is_alive(pid_in("pid"))


@pytest.mark.parametrize("kind", ["command", "acp"])
async def test_endless_output_is_cut_off(work, kind):
    worked = await work({"kind": kind, "argv": ["yes"]}, limits=Limits(result_bytes=1000))
    assert "over the limit" in worked.result.failure.message
    assert not worked.another_model_may_help


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("command", set()),
        ("codex", {"OPENAI_API_KEY"}),
        ("claude", {"ANTHROPIC_API_KEY"}),
        ("gemini", {"GEMINI_API_KEY"}),
        ("aider", {"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"}),
    ],
)
async def test_an_agent_gets_its_own_keys_and_its_env_and_no_other_secret(work, monkeypatch, kind, keys):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GITHUB_TOKEN", "FIST_OFM_KEY", "MINE"):
        monkeypatch.setenv(name, "hush")
    monkeypatch.delenv("UNSET", raising=False)
    dump = "import json, os; json.dump(dict(os.environ), open('env', 'w'))"
    await work(
        {"kind": kind, "argv": [sys.executable, "-Sc", dump], "env": {"GIVEN": "${MINE}", "OTHER": "${UNSET:-usual}"}}
    )
    env = json.loads(Path("env").read_text())
    assert {name for name, value in env.items() if value == "hush"} == {"GIVEN", *keys}
    assert (env["OTHER"], env["PATH"]) == ("usual", os.environ["PATH"])


@pytest.mark.parametrize(
    ("prompt", "env", "words"), [(" \n", {}, "empty"), ("a\0", {}, "NUL"), ("Do it.", {"A": "${UNSET}"}, "UNSET")]
)
async def test_bad_input_starts_nothing(work, monkeypatch, prompt, env, words):
    monkeypatch.delenv("UNSET", raising=False)
    result = (await work(script("touch ran", env=env), prompt)).result
    assert (result.failure.kind, result.effect, Path("ran").exists()) == ("BAD_ARGUMENTS", "none", False)
    assert words in result.failure.message


@pytest.mark.parametrize(
    ("settings", "words"), [({"kind": "acp"}, "names no program"), ({"kind": "codex", "endpoint": "x"}, "only ofm")]
)
def test_bad_settings_are_refused(workspace, settings, words):
    with pytest.raises(Mistake) as refusal:
        make_agent("coder", ExecutorSettings(**settings), Processes(2), Limits(), workspace)
    assert words in refusal.value.message


def test_a_preview_names_variables_but_not_their_values(workspace):
    agent = make_agent("coder", ExecutorSettings("codex", env={"KEY": "hush"}), Processes(2), Limits(), workspace)
    preview = agent.preview(Assignment("t1", "Do it.", "", workspace))
    assert preview["argv"][:2] == ["codex", "exec"]
    assert "KEY" in preview["env"]
    assert "hush" not in json.dumps(preview)


async def test_atomcode_gets_a_prompt_file_and_reports_its_turn(work):
    deltas = [{"type": "message.delta", "text": text} for text in ("修", "好了")]
    events = printing({"type": "run.started", "model": "glm"}, {"type": "rate_limit"}, *deltas, TURN)
    worked = await work(script(f'cp "${{1#--prompt-file=}}" task; echo "$1" >option; {events}', "atomcode"), "修复")
    assert (worked.result.state, worked.result.text, Path("task").read_text()) == ("succeeded", "修好了", "修复")
    assert (worked.model, worked.tokens_in, worked.tokens_out) == ("glm", 12, 3)
    assert not Path(Path("option").read_text().strip().partition("=")[2]).parent.exists()


@pytest.mark.parametrize(
    ("events", "code", "kind", "another_model"),
    [
        ([{"type": "error", "message": "No.", "http_status": 401}, {"type": "run.failed"}], 1, "INVALID_CREDENTIAL", 0),
        ([{"type": "rate_limit"}, TURN], 0, "RATE_LIMIT", 1),
        ([{"type": "error", "message": "Unsupported model", "http_status": 400}], 1, "BAD_REQUEST", 1),
        ([{"type": "error", "message": "Too long", "http_status": 400}], 1, "BAD_REQUEST", 0),
        ([TURN], 2, "DENIED", 0),
        ([], 2, "NONZERO_EXIT", 1),
    ],
)
async def test_atomcodes_failures(work, events, code, kind, another_model):
    worked = await work(script(f"{printing(*events)}exit {code}", "atomcode"))
    assert (worked.result.failure.kind, worked.another_model_may_help) == (kind, another_model)


async def test_an_agent_that_would_retry_for_ever_is_stopped(work):
    errors = printing(*[{"type": "error", "message": "Busy", "http_status": 503}] * 3)
    last_words = printing({"type": "error", "message": "Cancelled"})
    result = (await work(script(f"trap {shlex.quote(last_words)} TERM; {errors}sleep 600 & wait", "atomcode"))).result
    assert (result.failure.kind, result.effect) == ("UPSTREAM_DOWN", "stopped")


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        ("litellm.InternalServerError: OpenAIException - Connection error.", "NETWORK_ERROR"),
        ("litellm.BadRequestError: LLM Provider NOT provided.", "BAD_REQUEST"),
        ("Tokens: 1k sent, 5 received.\nOnly 3 reflections allowed, stopping.", "UNKNOWN"),
        ("litellm.RateLimitError is what the test expects.\nTokens: 1k sent, 5 received.", None),
    ],
)
async def test_aiders_words_count_and_its_exit_code_does_not(work, output, kind):
    failure = (await work(script(f"echo {shlex.quote(output)}", "aider"))).result.failure
    assert (failure and failure.kind) == kind
