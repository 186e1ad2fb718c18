"""The faults of an ACP agent, on a stand-in. test_real_agents.py has a real one."""

import json
import sys
from pathlib import Path

import pytest

from planrun._plan.stop import Stop
from tests.support.lifetimes import is_alive, pid_in


def acting(*mode, **settings):
    program = Path(__file__).parent / "programs/acp_agent.py"
    return {"kind": "acp", "argv": [sys.executable, "-S", str(program), *mode], **settings}


def received():
    messages = map(json.loads, Path("received.jsonl").read_text().splitlines())
    return {message["method"]: message["params"] for message in messages}


async def test_a_turn_gives_text_progress_usage_and_cost(work, workspace):
    said = []
    worked = await work(acting("works"), "修复 it", say=said.append)
    assert (worked.result.state, worked.result.text) == ("succeeded", "完成 🎉")
    assert (worked.model, worked.tokens_in, worked.tokens_out, worked.cost) == ("usual", 14, 3, 0.25)
    assert said[0] == "Reading a.py"
    assert received()["session/new"]["cwd"] == str(workspace)
    assert received()["session/prompt"]["prompt"] == [{"type": "text", "text": "修复 it"}]
    assert not is_alive(pid_in("pid"))


async def test_the_model_is_chosen_in_the_session(work):
    worked = await work(acting("works", model="other"))
    assert (worked.result.ok, worked.model) == (True, "other")
    assert received()["session/set_config_option"] == {"sessionId": "s", "configId": "which", "value": "other"}


async def test_a_model_that_cannot_be_chosen_is_not_swapped_for_another(work):
    worked = await work(acting("one-model", model="other"))
    assert worked.result.failure.kind == "BAD_REQUEST"
    assert "session/prompt" not in received()


@pytest.mark.parametrize(
    ("options", "answer"),
    [(["allow_always", "reject_once", "allow_once"], "allow_once"), (["allow_always", "reject_once"], "cancelled")],
)
async def test_permission_is_given_once_and_never_for_good(work, options, answer):
    assert (await work(acting("asks", *options))).result.text == answer


@pytest.mark.parametrize("mode", ["waits", "deaf"])
async def test_a_cancel_is_sent_and_the_agent_ends_whether_it_listens_or_not(work, mode):
    stop = Stop(hurry=Stop())
    result = (await work(acting(mode), stop=stop, say=lambda _: stop.request())).result
    assert (result.state, result.effect, result.text) == ("canceled", "stopped", "half")
    assert not is_alive(pid_in("pid"))
    assert ("session/cancel" in received()) == (mode == "waits")


@pytest.mark.parametrize(
    ("mode", "kind", "words"),
    [
        ("crashes", "SIGNAL_KILLED", "signal 9"),
        ("exits", "NONZERO_EXIT", "out of disk"),
        ("leaves", "CONNECTION_LOST", "hung up"),
        ("login", "INVALID_CREDENTIAL", "Sign in first"),
        ("limited", "RATE_LIMIT", "429"),
        ("refuses", "UNKNOWN", "refusal"),
        ("garbles", "CONNECTION_LOST", "not a valid"),
    ],
)
async def test_a_fault_has_its_kind(work, mode, kind, words):
    failure = (await work(acting(mode))).result.failure
    assert failure.kind == kind
    assert words in failure.message
    assert "coder" in failure.hint
