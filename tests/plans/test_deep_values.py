"""A value that nests too deeply fails the step that cannot take it, and nothing else."""

import json
from pathlib import Path

import pytest

from planrun import Journal
from tests.support.plans import cel, do, run_plan, sequence


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def text_of(depth):
    return "[" * depth + "]" * depth


def take(rows: list[int]):
    raise AssertionError


@pytest.mark.parametrize(
    "step",
    [
        do("write_file", {"path": "out", "content": cel("deep.data")}),
        do("run_command", {"argv": cel("deep.data")}),
        do("take", {"rows": cel("deep.data")}),
        do("take", {"rows": cel("deep.text")}),
    ],
)
@pytest.mark.parametrize("depth", [260, 400])
async def test_a_deep_argument_that_does_not_fit_fails_unsent_and_finally_runs(step, depth):
    Path("deep").write_text(text_of(depth))
    tidy = do("write_file", {"path": "tidied", "content": ""})
    plan = sequence(do("read_file", {"path": "deep"}, bind="deep"), step | {"op_id": "s"}, finally_=[tidy])
    result = (await run_plan(plan, functions={"take": take}))["s"]
    assert (result.failure.kind, result.effect) == ("BAD_ARGUMENTS", "none")
    assert "levels deep" in result.failure.message
    assert Path("tidied").exists()


@pytest.mark.parametrize("depth", [500, 501, 940, 5000])
async def test_a_deep_result_keeps_its_text_and_the_record_can_be_written_and_read(depth):
    Path("deep").write_text(text_of(depth))
    ran = await run_plan(sequence({"op": "parallel", "children": [do("read_file", {"path": "deep"}, op_id="r")]}))
    assert (ran.state, ran["r"].text, ran["r"].data is None) == ("succeeded", text_of(depth), depth > 500)
    with Journal() as journal:
        assert '"succeeded"' in json.dumps([event.to_dict() for event in journal.events(ran.run)])


async def test_a_function_that_returns_or_raises_a_very_deep_value_has_finished():
    def fail():
        raise ValueError(nested(100_000))

    for function, kind in [(fail, "TOOL_ERROR"), (lambda: nested(100_000), "UNKNOWN")]:
        result = (await run_plan(do("f"), functions={"f": function})).result
        assert (result.failure.kind, result.effect) == (kind, "finished")
