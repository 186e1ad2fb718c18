"""What the instructions and run_plan's description teach is so."""

import json
import re

import pytest

from planrun._faces.mcp.guide import RUN_PLAN
from planrun._plan.cel.functions import FUNCTIONS
from planrun._plan.cel.macros import MACROS
from tests.mcp_face.host import hosting_here
from tests.support.plans import cel, do, fallback, for_each, run_plan, sequence

ORDERS = [{"id": number, "name": f"C{number}", "cents": 125 * number, "late": number != 2} for number in (1, 2, 3)]


def orders(cursor):
    at = int(cursor or 0)
    return {"orders": ORDERS[at : at + 2], "next": str(at + 2) if ORDERS[at + 2 :] else None}


async def test_the_example_runs_and_all_that_the_model_is_told_is_short():
    refunds = []
    async with hosting_here(
        functions={"orders": orders, "refund": lambda id, note: refunds.append((id, note))}
    ) as host:
        listed, instructions = await host.client.list_tools(), host.client.instructions
        (description,) = (tool.description for tool in listed.tools if tool.name == "run_plan")
        (example,) = (line for line in description.splitlines() if line.startswith('{"op"'))
        told = await host("run_plan", plan=json.loads(example.replace("shop.", "python.")))
    assert (told["result"]["data"], refunds) == ({"count": 2, "dollars": 5}, [(1, "Sorry, C1"), (3, "Sorry, C3")])
    # With the spaces that some hosts put between the keys.
    assert len(instructions) + len(json.dumps(listed.model_dump(by_alias=True, exclude_none=True))) < 6000


def test_every_function_that_it_names_exists():
    text = RUN_PLAN[RUN_PLAN.index("Lists:") : RUN_PLAN.index("Example")]
    named = set(re.sub(r"\([^)]*\)|\w+:|'%.2f'\.|run\.\w+", " ", text).split())
    assert len(named) > 40
    assert named <= FUNCTIONS.keys() | MACROS.keys()


FAILS_FOR_TWO = do("executor.fail", {"message": "no"}, when="item == 2", bind="step")


@pytest.mark.parametrize(
    ("plan", "data"),
    [
        (sequence(sequence(result="2", bind="n"), result="n.data * 2"), 4),
        (
            for_each(fallback(FAILS_FOR_TWO, sequence()), in_=[1, 2], result="step.failure != null"),
            [False, True],
        ),
        (
            sequence(
                fallback(
                    for_each(FAILS_FOR_TWO, in_=[1, 2, 3], fail_fast=False, result="item", bind="all"), sequence()
                ),
                result=cel("[all.data, all.items.filter(i, i.ok).map(i, i.data)]"),
            ),
            [None, [1, 3]],
        ),
    ],
)
async def test_its_recipes_work(plan, data):
    assert (await run_plan(plan)).result.data == data
