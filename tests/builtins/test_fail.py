import pytest

from tests.support.plans import do, fallback, problems_of, run_plan


async def test_fail_fails_once_with_its_message_and_a_fallback_goes_past_it():
    ran = await run_plan(fallback(do("executor.fail", {"message": "No stock."}, op_id="f", retry=3), do("list_dir")))
    assert (ran["f"].failure.message, ran["f"].effect) == ("No stock.", "none")
    assert (ran.states("f"), ran.state) == (["running", "failed"], "succeeded")


@pytest.mark.parametrize("name", ["fail", "read_resource"])
async def test_the_newer_builtins_leave_their_bare_names_to_others(name):
    assert (await run_plan(do(name), functions={name: lambda: "mine"})).result.text == "mine"
    (problem,) = await problems_of(do(name))
    assert f"executor.{name}" in problem.hint
