"""The protocol's reference server, as a provider."""

import asyncio
import base64

import pytest
import pytest_asyncio

from planrun import Runtime
from tests.servers.questions import questions_of
from tests.support.plans import do, finish, parallel
from tests.support.programs import require

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def runtime(tmp_path_factory):
    server = {"command": require("mcp-server-everything"), "args": ["stdio"]}
    async with Runtime(mcp={"e": server}, journal=None, workspace=tmp_path_factory.mktemp("everything")) as runtime:
        yield runtime


def research(topic, **args):
    return do("e.simulate-research-query", {"topic": topic, **args}, op_id=topic)


async def test_progress_images_and_structured_output(runtime):
    plan = parallel(
        do("e.trigger-long-running-operation", {"duration": 0.4, "steps": 4}),
        do("e.get-tiny-image", op_id="image"),
        do("e.get-structured-content", {"location": "Chicago"}, op_id="weather"),
    )
    ran = await finish(await runtime.start(plan))
    assert [event.fraction for event in ran.events if event.event == "progress"][:3] == [0.25, 0.5, 0.75]
    (image,) = (block for block in ran["image"].content if block["type"] == "image")
    assert base64.b64decode(image["data"]).startswith(b"\x89PNG")
    assert ran["weather"].data.keys() == {"temperature", "conditions", "humidity"}


async def test_a_wrong_answer_is_asked_for_again_with_the_reason(runtime):
    run = await runtime.start(do("e.trigger-elicitation-request", op_id="form"))
    questions = questions_of(run)
    first = await anext(questions)
    assert (first.waits_for, first.schema["required"]) == ("input", ["name"])
    run.approve("form")
    assert '"name" is a required property' in (await anext(questions)).message
    for wrong, reason in [
        ("Ada", "must be a JSON object"),
        ('{"name": {"first": "Ada"}}', "must be a JSON object"),
        ('{"name": "Ada", "nmae": "Ada"}', "no field 'nmae'"),
        ('{"name": "Ada", "integer": 1000}', "integer: 1000 is greater"),
        ('{"name": "Ada", "email": "nowhere"}', "email: "),
    ]:
        run.submit("form", wrong)
        assert reason in (await anext(questions)).message
    run.submit("form", '{"name": "Ada", "number": 2.5, "check": true}')
    ran = await finish(run)
    assert "Name: Ada" in ran.result.text
    assert "2.5" in ran.result.text
    assert ran.states("form")[-3:] == ["paused", "running", "succeeded"]


@pytest.mark.parametrize(("how", "heard"), [("deny", "decline"), ("cancel", "cancel")])
async def test_a_denial_declines_and_a_cancel_cancels(runtime, how, heard):
    run = await runtime.start(do("e.trigger-elicitation-request", op_id="form"))
    await anext(questions_of(run))
    run.deny("form") if how == "deny" else run.cancel()
    assert f'"action": "{heard}"' in (await finish(run))["form"].text


async def test_an_address_is_shown(runtime):
    url = "https://login.example/start"
    run = await runtime.start(do("e.trigger-url-elicitation", {"url": url}, op_id="visit"))
    questions = questions_of(run)
    assert url in (await anext(questions)).message
    run.submit("visit", '{"password": "x"}')
    assert "only approve or deny" in (await anext(questions)).message
    run.approve("visit")
    assert '"action": "accept"' in (await run.wait()).result.text
    ran = await finish(await runtime.start(do("e.trigger-url-elicitation", {"url": url, "errorPath": True})))
    assert ran.result.failure.kind == "DENIED"
    assert "https://" in ran.result.failure.message


async def test_tasks_succeed_ask_and_are_cancelled(runtime):
    plain, asking, cancelled = [
        await runtime.start(plan)
        for plan in (research("bees"), research("python", ambiguous=True), research("moths", ambiguous=True))
    ]
    question, other = await asyncio.gather(anext(questions_of(asking)), anext(questions_of(cancelled)))
    assert '"python"' in question.message
    assert '"moths"' in other.message
    assert "did not say which" not in question.message
    asking.submit("python", '{"interpretation": "snake"}')
    cancelled.cancel()
    stopped = (await cancelled.wait()).result
    assert (stopped.state, stopped.effect) == ("canceled", "unknown")
    ran = await finish(plain)
    assert ran.result.text.startswith("# Research Report: bees\n")
    assert ran.result.data is None
    assert any(event.job for event in ran.events)
    assert "Generating report..." in [event.message for event in ran.events]
    assert (await asking.wait()).result.text.startswith("# Research Report: python (snake)")
