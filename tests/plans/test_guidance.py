"""What helps a model to write a plan, and to see what went wrong with one."""

import json

import jsonschema_rs
import pytest

from planrun._check.schema import plan_schema
from tests.support.plans import cel, do, fallback, problems_of, run_plan, sequence, shell


async def test_the_schemas_example_fits_it_and_runs(workspace):
    (workspace / "a.txt").write_text("1\n2\n")
    (workspace / "b.txt").write_text("3\n")
    schema = plan_schema()
    (example,) = schema["examples"]
    assert jsonschema_rs.validator_for(schema).is_valid(example)
    assert (await run_plan(example)).result.data == 3


async def test_the_output_of_a_node_that_was_never_reached_is_not_read_as_empty(workspace):
    (workspace / "keep.txt").write_text("precious")
    either = fallback(do("list_dir"), do("list_dir", bind="second"))
    ran = await run_plan(sequence(either, do("write_file", {"path": "keep.txt", "content": cel("second.text")})))
    assert "second was never reached" in ran.result.failure.hint
    assert (workspace / "keep.txt").read_text() == "precious"
    assert (await run_plan(sequence(either, result="second.ok ? second.text : 'guarded'"))).result.data == "guarded"


async def test_json_that_a_command_prints_can_be_read():
    prints = shell("""echo '{"a": [1, 2]}'""", bind="c")
    assert (await run_plan(sequence(prints, result="parse_json(c.text).a"))).result.data == [1, 2]
    assert "parse_json" in (await run_plan(sequence(result="parse_json('{')"))).result.failure.message


async def test_an_until_that_runs_out_says_what_the_last_call_gave():
    ran = await run_plan(do("read_file", {"path": "absent"}, until="result.ok", every=0.01, timeout=1))
    assert ran.result.state == "timeout"
    assert "No such file" in ran.result.failure.message


async def test_drafts_in_a_think_block_are_not_run(workspace):
    draft, plan = json.dumps(shell("touch draft")), json.dumps(shell("touch meant"))
    await run_plan(f"<think>Perhaps {draft}</think>\n{plan}")
    assert "truncated" in (await problems_of(f"<think>Perhaps {draft}"))[0].message
    assert [file.name for file in workspace.iterdir()] == ["meant"]


@pytest.mark.parametrize(("plan", "hint"), [({"plan": do("list_dir")}, "Remove the wrapper."), ("plan.yaml", "Path")])
async def test_a_plan_in_the_wrong_wrapping_is_one_problem(plan, hint):
    (problem,) = await problems_of(plan)
    assert hint in problem.hint
