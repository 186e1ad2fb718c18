import jsonschema_rs
import pytest

from planrun import PlanError, Runtime
from planrun._check.schema import plan_schema
from tests.support.plans import cel, do, fallback, for_each, parallel, problems_of, race, sequence, shell

LIST = do("executor.list_dir", {"path": "."})


async def test_every_problem_is_reported_at_once_and_nothing_runs(workspace):
    expected = [
        ({**LIST, "op": "doo"}, ".op", "Did you mean 'do'?"),
        ({**LIST, "retries": 1}, ".retries", "Did you mean 'retry'?"),
        ({"op": "sequence", "steps": []}, ".steps", "Did you mean 'children'?"),
        ({**LIST, "op_id": "first"}, ".op_id", "earlier node"),
        ({**LIST, "timeout": "soon"}, ".timeout", "90s"),
        ("text", "", "must be an object"),
        (do("executor.list_dri"), ".cap", "Did you mean 'executor.list_dir'?"),
        (do("executer.list_dir"), ".cap", "Did you mean 'executor.list_dir'?"),
        (do("list_dri"), ".cap", "Did you mean 'executor.list_dir'?"),
        (do("read_file", {"pth": "a"}), ".args.pth", "Did you mean 'path'?"),
        (do("read_file"), ".args", "needs the argument 'path'"),
        (do("read_file", {"path": cel("writen.text")}), ".args.path", "Did you mean 'written'?"),
        (do("read_file", {"path": cel("written.txt")}), ".args.path", "Did you mean 'text'?"),
        (do("read_file", {"path": cel("input.nmae")}), ".args.path", "Did you mean 'input.name'?"),
        (do("read_file", {"path": cel("input.zzz")}), ".args.path", "--input zzz="),
        (shell(cel("input.name")), ".args.command", "argv"),
        ({**LIST, "when": "written.ok and true"}, ".when", "&&"),
        ({**LIST, "when": "len(written.text) > 0"}, ".when", "size(x)"),
        ({**LIST, "when": "1 + 1"}, ".when", "true or false"),
        (for_each(in_="'abc'"), ".in", "a list"),
        (shell("true", until="result.ok", timeout=1), ".until", "idempotent"),
        (race(shell("true")), ".children[0]", "idempotent"),
        (sequence(lock="a", finally_=[{**LIST, "lock": "b"}]), ".finally[0].lock", "deadlock"),
        (parallel(*[{**LIST, "bind": "same"}] * 2), ".children[1]", "Another branch"),
    ]
    first = do("write_file", {"path": "a", "content": ""}, op_id="first", bind="written")
    problems = await problems_of(sequence(first, *(node for node, _, _ in expected)), {"name": "a"})
    assert [p.place for p in problems] == [f"children[{n}]{key}" for n, (_, key, _) in enumerate(expected, 1)]
    for problem, (_, _, said) in zip(problems, expected, strict=True):
        assert said in str(problem)
    assert not list(workspace.iterdir())


async def test_a_bare_name_that_two_providers_have_is_refused_with_both():
    (problem,) = await problems_of(do("list_dir"), functions={"list_dir": lambda: None})
    assert "executor.list_dir, python.list_dir" in problem.hint


GOOD = [
    sequence({**LIST, "op_id": 0}, {**LIST, "op_id": 0}, description="", finally_=[LIST], result={"a": cel("1")}),
    parallel(LIST, max_parallel=2, fail_fast=True, timeout="1m 30s", lock="a"),
    fallback(race(LIST), when=cel("true"), bind="list"),
    for_each(LIST, in_="[1]", as_="n", timeout=0.5),
    {**LIST, "until": "result.ok", "every": "50ms", "timeout": "90", "retry": 2.0, "idempotent": False},
]
BAD_KEYS = {
    "op": ["x", 1, None],
    "cap": [" ", 1, None],
    "args": [[], 1, "x"],
    "bind": ["a-b", "input", "in", 1],
    "timeout": [0, -1, True, "1 week", []],
    "retry": [-1, 1.5, "1", True],
    "when": [1, [], {"a": 1}, {"$cel": 1}],
    "lock": ["", 1],
    "op_id": [1.5, True, []],
    "until": ["result.ok"],
    "every": [1],
    "children": [[]],
    "idempotent": ["yes"],
}
BAD = [
    *({**LIST, key: value} for key, values in BAD_KEYS.items() for value in values),
    {"op": "sequence"},
    sequence(1),
    sequence(retry=1),
    parallel(max_parallel=0),
    for_each(),
    for_each(in_=1),
]


@pytest.mark.parametrize("plan", GOOD + BAD)
async def test_the_schema_and_the_check_agree(plan):
    async with Runtime(journal=None) as runtime:
        try:
            await runtime.check(plan)
            passed = True
        except PlanError:
            passed = False
    assert jsonschema_rs.is_valid(plan_schema(), plan) == passed == any(plan is good for good in GOOD)
