"""Mocks, and answers from a past run."""

import pytest

from planrun import ConfigError, JournalError, PlanError, Runtime
from tests.dry_runs.shop import charge, listed, look
from tests.support.plans import cel, do, fallback, for_each, run_plan, sequence

DOWN = {"mcpServers": {"shop": {"command": "no-such-program"}}}


@pytest.mark.parametrize(
    ("answer", "seen"),
    [
        ({"data": {"id": 1}}, [True, '{"id":1}', {"id": 1}, {"id": 1}]),
        ({"text": "[1]"}, [True, "[1]", [1], None]),
        ({"text": "[1]", "data": 0}, [True, "[1]", 0, 0]),
        ({"data": [1], "structured": {"result": [1]}}, [True, "[1]", [1], {"result": [1]}]),
        ({"data": {"$cel": "1"}}, [True, '{"$cel":"1"}', {"$cel": "1"}, {"$cel": "1"}]),
        ({"error": "Busy"}, [False, "Busy", None, None]),
        ({}, [True, "", None, None]),
    ],
)
async def test_the_result_of_an_answer(shop, answer, seen):
    plan = sequence(fallback(charge("a", bind="a"), sequence()), result="[a.ok, a.text, a.data, a.structured]")
    assert (await shop.dry(plan, {"charge": answer})).result.data == seen


async def test_answers_come_in_turn_and_the_last_repeats(shop):
    plan = for_each(look("a", bind="a"), in_=[1, 2, 3], result="a.text")
    outcome = await shop.dry(plan, {"python.look": [{"text": "x"}, {"text": "y"}]})
    assert (outcome.result.data, shop.calls) == (["x", "y", "y"], [])


@pytest.mark.parametrize(
    ("mock", "said"),
    [
        ({"python.chrage": {}}, "python.chrage: .* Did you mean 'python.charge'"),
        ({"pyhton.charge": {}}, "no provider 'pyhton'"),
        ({"plans.pay": {}}, "Mock the tools that it calls"),
        ({"charge": {}, "python.charge": {}}, "has a mock already"),
        ({"charge": {"id": 1}}, "no key 'id'"),
        ({"charge": [{}, "Sent"]}, r"charge\[1\]: An answer is an object"),
        ({"charge": {"text": 1}}, "text must be text"),
        ({"charge": []}, "no answer"),
        ({"charge": {"data": {1}}}, "JSON cannot hold"),
        ("missing.yaml", "missing.yaml cannot be read"),
    ],
)
async def test_a_wrong_mock_is_refused_before_any_read(shop, workspace, mock, said):
    (workspace / "plans").mkdir()
    (workspace / "plans/pay.yaml").write_text("{op: do, cap: python.charge}")
    with pytest.raises(ConfigError, match=said):
        await shop.dry(look("a"), mock)
    assert shop.calls == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("m.yml", "# Ours\r\ncharge: {text: né}\r\n"), ("m.json", '// Ours\r\n{\r\n\t"charge": {"text": "né"},\r\n}')],
)
async def test_files_as_people_save_them(shop, workspace, name, text, encoding):
    (workspace / name).write_bytes(text.encode(encoding))
    assert (await shop.dry(charge("a"), name)).result.text == "né"


async def test_a_server_that_cannot_start_needs_every_call_mocked(shop):
    plan = sequence(do("shop.status", until="result.ok", timeout=1), do("shop.charge", {"any": 1}))
    outcome = await shop.dry(plan, {"shop.status": {}, "shop.charge": {"text": "Paid"}}, mcp=DOWN)
    (note,) = outcome.dry_run.notes
    assert (outcome.result.text, "calls to shop were not checked" in note) == ("Paid", True)
    with pytest.raises(PlanError, match="no-such-program"):
        await shop.dry(plan, {"shop.status": {}}, mcp=DOWN)


async def test_a_mocked_call_has_its_arguments_checked(shop):
    plan = sequence(look("a", {"typo": 1}, bind="a"), do("python.charge", cel("a.data.value")))
    assert (await shop.dry(plan, {"charge": {}})).result.failure.kind == "BAD_ARGUMENTS"


async def test_a_mocked_task_needs_no_executor(shop):
    task = {"op": "do", "task": "Work", "executor": "absent", "check": ["no-such-program"]}
    outcome = await shop.dry(task, {"task": {"text": "Done"}})
    assert (outcome.result.text, "absent" in outcome.dry_run.notes[0]) == ("Done", True)
    with pytest.raises(PlanError, match="absent"):
        await shop.dry(task)


async def test_a_past_run_answers_equal_calls_in_order(shop):
    past = await run_plan(
        sequence(charge("a", 1), charge("b", 2), charge("c", 1), look("d", 5), charge("e", "bad")),
        functions=shop.functions,
    )
    each = for_each(charge("pay", cel("item"), bind="p"), look("id", cel("p.data.id")), in_=[2, 1, 1, 1, 3])
    outcome = await shop.dry(sequence(each, look("read", 5), charge("last", "bad")), from_run=past.run)
    assert [listed(outcome)[f"id[{n}]"] for n in range(5)] == ["ch_2", "ch_1", "ch_3", "not_tried", "not_tried"]
    assert [step.answered_by for step in outcome.dry_run.steps[-2:]] == ["tool", "run"]
    assert "declined" in outcome.result.failure.message
    mocked = await shop.dry(charge("a", 1), {"charge": {"text": "mock"}}, past.run)
    assert mocked.result.text == "mock"


async def test_a_dry_run_is_no_past_run(shop):
    first = await shop.dry(charge("a"), {"charge": {}})
    with pytest.raises(JournalError, match=first.run):
        await shop.dry(charge("a"), from_run=first.run)


async def test_an_amended_run_answers_with_the_steps_that_it_reused(shop):
    async with Runtime(functions=shop.functions) as runtime:
        first = await (await runtime.start(sequence(charge("a", 1), charge("b", "bad")))).wait()
        await (await runtime.resume(first.run, plan=sequence(charge("x", 1), charge("y", 2)))).wait()
    plan = for_each(charge("pay", cel("item"), bind="p"), in_=[1, 2], result="p.data.id")
    assert (await shop.dry(plan, from_run=first.run)).result.data == ["ch_1", "ch_3"]
