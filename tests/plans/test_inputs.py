import re

import pytest

from tests.support.plans import do, problems_of, run_plan, sequence
from tests.support.programs import events_of, planrun

DECLARED = {
    "n": {"type": "integer", "minimum": 1, "description": "How many."},
    "label": {"type": "string", "default": "bug"},
    "note": {"type": "string", "default": None},
}
PLAN = sequence(inputs=DECLARED, result="input")


async def test_defaults_are_filled_in():
    assert (await run_plan(PLAN, {"n": 3.0})).result.to_dict()["data"] == {"n": 3, "label": "bug", "note": None}


@pytest.mark.parametrize(
    ("given", "place", "says"),
    [
        ({}, "input", "needs the input 'n'.*How many"),
        ({"n": "3"}, "input.n", "integer"),
        ({"n": 0}, "input.n", "minimum"),
        ({"n": 1, "lable": "x"}, "input.lable", "Did you mean 'label'"),
    ],
)
async def test_they_are_checked_first(given, place, says):
    (problem,) = await problems_of(sequence(inputs=DECLARED, result="input.n"), given)
    assert (problem.place, bool(re.search(says, str(problem)))) == (place, True)


@pytest.mark.parametrize(
    ("plan", "says"),
    [
        (sequence(inputs=["n"]), "by name, not a list"),
        (sequence(inputs={"n": "integer"}), "'n' needs a JSON Schema"),
        (sequence(inputs={"n": {"type": "int"}}), "schema of the input 'n' is not valid"),
        (sequence(inputs={"n": {"$ref": "http://localhost/n.json"}}), "not valid"),
        (sequence(inputs={"n": {"type": "integer", "default": "x"}}), "default of the input 'n'"),
        (sequence(do("list_dir", inputs={})), "Only the root"),
        (sequence(inputs={}, result="input.n"), "no input 'n'"),
    ],
)
async def test_a_wrong_declaration_is_refused(plan, says):
    (problem,) = await problems_of(plan)
    assert says in problem.message


def test_the_command_line_reads_each_as_its_declared_type():
    types = {"n": "integer", "x": "number", "dry": "boolean", "tags": "array", "zip": "string", "word": "string"}
    plan = sequence(inputs={name: {"type": kind} for name, kind in types.items()}, result="input")
    given = ["n=3", "x=2.5", "dry=True", 'tags=["a"]', "zip=01234", "word=true"]
    done = planrun("run", "-", "--json", *(f"--input={each}" for each in given), plan=plan)
    read = {"n": 3, "x": 2.5, "dry": True, "tags": ["a"], "zip": "01234", "word": "true"}
    assert events_of(done.stdout)[-1]["result"]["data"] == read
    refused = planrun("check", "-", "--input", "n=three", plan=PLAN)
    assert (refused.returncode, '"three" is not of type "integer"' in refused.stderr) == (2, True)
