"""What is probably a mistake is reported, and the plan still runs unless the check is strict."""

import json

import pytest

from planrun import PlanError, Runtime
from tests.mcp_face.host import hosting
from tests.support.plans import cel, do, for_each, repeat, sequence, shell
from tests.support.programs import ROOT, planrun
from tests.test_docs import blocks


def write(content, **keys):
    return do("write_file", {"path": "a", "content": content}, **keys)


def in_loop(*nodes):
    return for_each(*nodes, in_=["a"], as_="repo")


def checked_by(*argv):
    return {"op": "do", "task": "Mend it", "executor": "manual", "check": list(argv)}


TOTAL = sequence(result="0", bind="total")
ADD = sequence(result="total.data + 1", bind="total")


async def warnings_of(plan, inputs=None):
    async with Runtime(journal=None) as runtime:
        return await runtime.check(plan, inputs)


@pytest.mark.parametrize(
    ("plan", "inputs", "place", "said"),
    [
        (
            sequence(TOTAL, in_loop(ADD)),
            {},
            "children[1].children[0].bind",
            "reduce(total, x, start, step), or a repeat",
        ),
        (in_loop(write("Bump ${repo}")), {}, "children[0].args.content", "$template"),
        (in_loop(write("Bump {{ repo | upper }}")), {}, "children[0].args.content", "${repo}"),
        (in_loop(write({"$template": "{{repo}}"})), {}, "children[0].args.content", "${repo}"),
        (sequence(TOTAL, write("${HOME} ${size(total.lines)}")), {}, "children[1].args.content", "$template"),
        (in_loop(shell("echo ${repo}")), {}, "children[0].args.command", "env"),
        (in_loop(write("https://example.com/?repo=${repo}")), {}, "children[0].args.content", "$template"),
        (repeat(with_={"n": 0}, next={"n": "n + 1"}, until="n == 3"), {}, "next.n", '{"$cel": "n + 1"}'),
        (repeat(with_={"a": 0, "b": 1}, next={"a": "b"}, until="a == b"), {}, "next.a", '{"$cel": "b"}'),
        (sequence(TOTAL, repeat(with_={"n": "total.data"}, until="true")), {}, "children[1].with.n", "$cel"),
        (
            repeat(sequence(result="n + 1", bind="n"), with_={"n": 0}, until="n.data > 2"),
            {},
            "children[0].bind",
            "next",
        ),
        (sequence(TOTAL, in_loop(TOTAL), result="total.data"), {}, "result", "Give the loop a result"),
        (sequence(TOTAL, write("total.text")), {}, "children[1].args.content", '{"$cel": "total.text"}'),
        (sequence(TOTAL, write("$total.text")), {}, "children[1].args.content", '{"$cel": "total.text"}'),
        (sequence(TOTAL, result={"n": "size(total.lines)"}), {}, "result.n", "$cel"),
        (write('{"$cel": "1 + 1"}'), {}, "args.content", "no quotes"),
        (sequence(TOTAL, write("It is {total.data}")), {}, "children[1].args.content", "${total.data}"),
        (in_loop(write({"$template": "Bump {repo}"})), {}, "children[0].args.content", "${repo}"),
        (in_loop(write(cel("'Bump ${repo}'"))), {}, "children[0].args.content", "$template"),
        (sequence(TOTAL, write({"$template": "$${total.data}"})), {}, "children[1].args.content", "${'$'}${total"),
        (sequence(TOTAL, write({"$template": "${total}"})), {}, "children[1].args.content", "total.data"),
        (sequence(TOTAL, result="size(total)"), {}, "result", "total.data"),
        (sequence(TOTAL, result="total.filter(r, r != '')"), {}, "result", "total.data"),
        (sequence(TOTAL, result="'error' in total"), {}, "result", "total.text"),
        (sequence(TOTAL, result="math.ceil(size(total.lines) / 20)"), {}, "result", "double(a) / b"),
        (write("${input.repo}"), {"repo": "a"}, "args.content", "${input.repo}"),
        (write("${repo}"), {"repo": "a"}, "args.content", "${input.repo}"),
        (checked_by("true") | {"task": "Mend {{ input.repo }}"}, {"repo": "a"}, "task", "$template"),
        (write("", when="!has(input.dry_run)"), {"dry": "true"}, "inputs.dry", "Did you mean 'dry_run'?"),
        (write("", when="!('dry_run' in input)"), {"dry": "true"}, "inputs.dry", "Did you mean 'dry_run'?"),
        (checked_by("sh", "-c", "pytest | tail"), {}, "check", "pipefail"),
        (checked_by("/bin/bash", "-lc", "make || true; pytest 2>&1 |& tee 'log'"), {}, "check", "pipefail"),
    ],
)
async def test_a_likely_mistake_gets_one_warning(plan, inputs, place, said):
    (warning,) = await warnings_of(plan, inputs)
    assert warning.place == place
    assert said in warning.hint


@pytest.mark.parametrize(
    ("plan", "inputs"),
    [
        (sequence(TOTAL, ADD), {}),
        (sequence(TOTAL, in_loop(TOTAL, ADD)), {}),
        (in_loop(write("${other} {{ other }} ${input} {repo} $repo ${repo%.git}")), {}),
        (sequence(in_loop(), write("${repo}")), {}),
        (in_loop(write({"$template": "${repo} $${repo}"})), {}),
        (in_loop(do("run_command", {"command": "echo ${repo}", "env": {"repo": cel("repo")}})), {}),
        (in_loop(shell("for repo in a b; do echo ${repo}; done")), {}),
        (sequence(TOTAL, in_loop(TOTAL), TOTAL, result="total.data"), {}),
        (repeat(TOTAL, with_={"total": None, "state": "open"}, next={"total": cel("total")}, until="true"), {}),
        (for_each(*map(write, ("item", "item-1", "item.json", "See item.id", "f(item)")), in_=cel("dyn([])")), {}),
        (sequence(TOTAL, *map(write, ("total.sum", "input.data", "run.bat"))), {}),
        (in_loop(write(cel("'Bump ${repo}'.replace('${repo}', repo)"))), {}),
        (sequence(TOTAL, result="'ok' in total && json(total) != '' && math.ceil(size(total.lines) / 2.0) > 0"), {}),
        (write(cel("json(input)")), {"a": 1}),
        (write(cel("input['a-b']")), {"a-b": ""}),
        (write("", when="'a' in input"), {"a": ""}),
        (write(cel("input.a.b"), when="has(input.a.b)"), {"a": {}}),
        (checked_by("sh", "-c", "pytest || make"), {}),
        (checked_by("sh", "-c", r"""grep -E 'a|b' "c|d" e\|f # a | b"""), {}),
        (checked_by("sh", "-c", "test $(ls | wc -l) -gt 0"), {}),
        (checked_by("bash", "-c", "set -o pipefail; pytest | tail"), {}),
        (checked_by("grep", "-c", "a|b"), {}),
    ],
)
async def test_its_sound_neighbour_gets_none(plan, inputs):
    assert await warnings_of(plan, inputs) == []


async def test_the_docs_plans_get_none():
    examples = [path.read_text() for path in (ROOT / "examples").glob("*.yaml")]
    async with Runtime(journal=None) as runtime:
        for plan in [*blocks("yaml"), *examples]:
            try:
                warnings = await runtime.check(plan)
            except PlanError as error:  # Its servers are not here.
                warnings = error.warnings
            assert warnings == [], plan


def test_the_commands_warn_on_stderr_and_strict_refuses(workspace):
    plan = json.dumps(in_loop(write("${repo}")))
    refused = planrun("run", "-", "--strict", plan=plan)
    assert (refused.returncode, refused.stderr.count("$template"), list(workspace.iterdir())) == (2, 1, [])
    done = planrun("run", "-", plan=plan)
    assert (done.returncode, done.stderr.count("planrun: warning: children[0].args.content")) == (0, 1)
    (warning,) = json.loads(planrun("check", "-", "--json", plan=plan).stdout)["warnings"]
    assert list(warning) == ["place", "message", "hint", "op_id"]
    refused = planrun("task", "Mend it", "--executor", "manual", "--check", "pytest | tail", "--strict")
    assert (refused.returncode, "pipefail" in refused.stderr) == (2, True)


async def test_every_mcp_answer_has_them():
    plan = in_loop(write("${repo}"))
    async with hosting("--plans-only") as host:
        ran = await host("run_plan", plan=plan)
        refused = await host("run_plan", plan=sequence(plan, do("nothing")), fails=True)
        answers = [ran, refused, await host("check_plan", plan=plan), await host("get_run", run=ran["run"])]
    assert ["$template" in answer["warnings"][0]["hint"] for answer in answers] == [True] * 4
    async with hosting("--plans-only", "--strict") as host:
        assert "$template" in (await host("run_plan", plan=plan, fails=True))["problems"][0]["hint"]
