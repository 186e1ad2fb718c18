import asyncio
import inspect
from functools import partial

import pytest

import planrun
from tests.support.plans import do, problems_of, race, run_plan


def double(number: int, times: int = 2):
    """Double it."""
    return number * times


async def double_later(number: int):
    return number * 2


class Doubler:
    @planrun.tool(read_only=True)
    def method(self, number: int):
        return number * 2

    @planrun.tool(read_only=True)
    @classmethod
    def of_the_class(cls, number: int):
        return number * 2

    @planrun.tool(read_only=True)
    async def __call__(self, number: int):
        return number * 2


reading = planrun.tool(read_only=True)


@pytest.mark.parametrize(
    "function",
    [
        reading(double),
        reading(double_later),
        reading(partial(double, times=2)),
        partial(reading(double), times=2),
        reading(Doubler()),
        Doubler(),
        Doubler().method,
        Doubler.of_the_class,
    ],
)
async def test_a_declared_function_keeps_its_signature_and_can_be_called_by_plans_and_directly(function):
    async with planrun.Runtime(functions={"f": function}, journal=None) as runtime:
        (tool,) = await runtime.tools("python")
        outcome = await (await runtime.start(do("f", {"number": 2}))).wait()
    assert (tool.read_only, tool.schema["required"], outcome.result.data) == (True, ["number"], 4)
    direct = function(3)
    assert (await direct if inspect.isawaitable(direct) else direct) == 6


async def test_each_declaration_is_its_own():
    functions = {
        "a": reading(double),
        "b": planrun.tool(idempotent=True)(double),
        "c": planrun.tool(double),
        "d": double,
    }
    async with planrun.Runtime(functions=functions, journal=None) as runtime:
        found = [(tool.read_only, tool.idempotent, tool.description) for tool in await runtime.tools("python")]
    assert found == [(*flags, "Double it.") for flags in [(True, False), (False, True), (False, False), (False, False)]]


@pytest.mark.parametrize(
    "misuse", [lambda: planrun.tool(True), lambda: planrun.tool(read_only="no"), lambda: reading(lambda: (yield))]
)
def test_a_misuse_is_refused(misuse):
    with pytest.raises(TypeError, match=r"planrun\.tool"):
        misuse()


async def test_the_check_and_the_policy_go_by_the_declaration():
    args = {"number": 1}
    plan = race(do("f", args), do("f", args, until="result.data == 2", timeout=60))
    assert len(await problems_of(plan, functions={"f": double})) > 1
    config = {"policy": [{"when": "!read_only", "action": "deny"}]}
    assert (await run_plan(plan, functions={"f": reading(double)}, config=config)).state == "succeeded"
    assert await problems_of(do("f", args), functions={"f": double}, config=config)


@pytest.mark.parametrize("idempotent", [False, True])
async def test_only_a_safe_function_is_retried_after_a_timeout(idempotent):
    calls = []

    @planrun.tool(idempotent=idempotent)
    async def hang():
        calls.append(1)
        await asyncio.Event().wait()

    await run_plan(
        do("hang", timeout=0.05, retry=1), functions={"hang": hang}, config={"timing": {"retry_delay": 0.001}}
    )
    assert len(calls) == 1 + idempotent
