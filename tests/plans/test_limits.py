import json

import pytest

from planrun import PlanError, Runtime
from planrun._plan.reading.document import read_document
from planrun._plan.settings import Limits
from tests.support.plans import cel, do, for_each, problems_of, run_plan, sequence

STEP = do("list_dir", {"path": "."})


def nested(depth):
    plan = STEP
    for _ in range(depth - 1):
        plan = sequence(plan)
    return plan


@pytest.mark.parametrize(
    ("limit", "most", "plan_of"),
    [
        ("nodes", 5, lambda size: sequence(*[STEP] * (size - 1))),
        ("depth", 5, nested),
        ("items", 5, lambda size: for_each(STEP, in_=[0] * size)),
        ("plan_bytes", 200, lambda size: json.dumps(STEP).ljust(size)),
    ],
)
async def test_a_limit_is_exact_and_names_its_setting(limit, most, plan_of):
    config = {"limits": {limit: most}}
    assert (await run_plan(plan_of(most), config=config)).state == "succeeded"
    (problem,) = await problems_of(plan_of(most + 1), config=config)
    assert f"{limit} under [limits]" in problem.hint


@pytest.mark.parametrize("write", [dict, json.dumps, lambda plan: json.dumps(plan).replace('"', "")])
async def test_the_deepest_plan_runs_in_each_form(write):
    assert (await run_plan(write(nested(100)))).state == "succeeded"
    assert "100" in (await problems_of(write(nested(101))))[0].message


def chain(link, length):
    return "op: do\na0: &a0 {x: 1}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {link.format(f'*a{n}', n)}\n" for n in range(length)
    )


def doubled(times):
    plan = STEP
    for _ in range(times):
        plan = sequence(plan, plan)
    return plan


def cyclic():
    plan = sequence()
    plan["children"].append(plan)
    return plan


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: chain("[{0}, {0}]", 60), "plan_bytes"),
        (lambda: chain("[{0}]", 600), "depth"),
        (lambda: chain("{{<<: {0}, k{1}: 1}}", 5000), "plan_bytes"),
        (lambda: "&a\nop: sequence\nchildren: [*a]", "anchor"),
        (lambda: '{"op": ' + "[" * 10**6, "depth"),
        (lambda: "op: " + "[" * 10**6, "depth"),
        (lambda: doubled(60), "plan_bytes"),
        (lambda: nested(5000), "depth"),
        (cyclic, "contains itself"),
    ],
)
async def test_a_plan_that_would_blow_up_is_refused(make, said):
    (problem,) = await problems_of(make())
    assert said in str(problem)


@pytest.mark.parametrize(
    "piece", ["{a:1}/*", "{a:1,a:1}\n", "{ ", "`", "```\n", "/*", "op ", " ", "\n", "-", '"\\', "a`", '{"op":1}']
)
def test_odd_text_is_refused_in_one_pass(piece):
    # At this size a second pass for each piece would outlast the suite's timeout.
    with pytest.raises(PlanError):
        read_document("Hello\n" + piece * (10**6 // len(piece)) + "\n\0", Limits())


async def test_ten_thousand_names_and_computed_values_are_checked():
    def join(parts: list[str]) -> str:
        return "".join(parts)

    steps = [do("join", {"parts": [cel(f"v{n - 1}.text") if n else ""]}, bind=f"v{n}") for n in range(10_000)]
    last = do("join", {"parts": [*(cel(f"v{n}.text") for n in range(10_000)), 1]})
    async with Runtime(functions={"join": join}, journal=None) as runtime:
        with pytest.raises(PlanError) as refusal:
            await runtime.check(sequence(*steps, last))
    assert [problem.place for problem in refusal.value.problems] == ["children[10000].args.parts[10000]"]
