import asyncio
import datetime
import enum
import functools
import threading
from dataclasses import dataclass
from pathlib import Path

import pydantic
import pytest

from planrun import ConfigError, Runtime
from tests.engine.steps import block, how
from tests.support.plans import cel, do, fallback, finish, parallel, problems_of, run_plan, sequence
from tests.support.waiting import eventually


@dataclass
class Point:
    x: int
    y: int = 0


class Colour(enum.Enum):
    RED = "red"


class Order(pydantic.BaseModel):
    count: int


class Adder:
    async def __call__(self, a, b):
        return a + b


class Abort(BaseException):
    pass


async def add(a, b):
    return a + b


async def call(function, args=None):
    return (await run_plan(do("f", args), functions={"f": function}, journal=None)).result


@pytest.mark.parametrize(
    "function", [add, lambda a, b: a + b, lambda **named: add(**named), Adder(), functools.partial(add, b=9)]
)
async def test_any_callable_is_a_step(function):
    assert (await call(function, {"a": 1, "b": 2})).data == 3


@pytest.mark.parametrize(
    ("value", "text", "data"),
    [
        (None, "", None),
        ("plain", "plain", None),
        ('{"a": 1}', '{"a": 1}', {"a": 1}),
        (False, "false", False),
        (Point(1), '{"x":1,"y":0}', {"x": 1, "y": 0}),
        (Order(count=1), '{"count":1}', {"count": 1}),
        (Path("a/b"), "a/b", None),
    ],
)
async def test_what_a_function_returns_becomes_text_and_data(value, text, data):
    result = await call(lambda: value)
    assert (result.ok, result.text, result.data) == (True, text, data)


@pytest.mark.parametrize("value", [object(), "\ud800", {(1, 2): 3}], ids=["object", "surrogate", "key"])
async def test_a_value_that_json_cannot_hold_fails_a_step_that_has_finished(value):
    assert how(await call(lambda: value)) == ("failed", "finished", "UNKNOWN")


@pytest.mark.parametrize("kind", [ValueError, TimeoutError, SystemExit, asyncio.CancelledError, StopIteration, Abort])
@pytest.mark.parametrize("is_async", [True, False])
async def test_whatever_a_function_raises_fails_its_step_alone(kind, is_async):
    def plain():
        raise kind("why")

    async def coroutine():
        plain()

    plan = parallel(do("f"), do("add", {"a": 1, "b": 2}))
    raised, added = (await run_plan(plan, functions={"f": coroutine if is_async else plain, "add": add})).result.items
    assert (how(raised), added.data) == (("failed", "finished", "TOOL_ERROR"), 3)
    assert kind.__name__ in raised.failure.message


@pytest.mark.parametrize(
    ("annotation", "given", "received"),
    [
        (Point, {"x": 1}, Point(1)),
        ("list[Point]", '[{"x": 1}]', [Point(1)]),
        (Colour, "red", Colour.RED),
        (Path | None, "a", Path("a")),
        (datetime.date, "2026-01-05", datetime.date(2026, 1, 5)),
        (Order, {"count": 2}, Order(count=2)),
        ("OnlyForTheTypeChecker", [1], [1]),
        ("any words at all", [1], [1]),
    ],
)
async def test_arguments_arrive_as_their_annotations_say(annotation, given, received):
    got = []

    def function(value):
        got.append(value)

    function.__annotations__ = {"value": annotation}
    await call(function, {"value": given})
    assert got == [received]


@pytest.mark.parametrize("args", [{"day": "soon"}, {"order": {"count": "many"}}])
async def test_an_argument_that_cannot_be_converted_is_named_and_the_function_is_not_called(args):
    def function(day: datetime.date | None = None, order: Order | None = None):
        raise AssertionError

    result = await call(function, args)
    assert how(result) == ("failed", "none", "BAD_ARGUMENTS")
    assert f"args.{next(iter(args))}" in result.failure.message


async def test_the_check_holds_a_plan_to_the_signature():
    def move(to: Point, speed: float = 1):
        raise AssertionError

    plan = sequence(do("move", {"to": {"x": "far"}}), do("move"), do("move", {"to": {"x": 1}, "sped": 2}))
    places = [problem.place for problem in await problems_of(plan, functions={"move": move})]
    assert places == ["children[0].args.to.x", "children[1].args", "children[2].args.sped"]


@pytest.mark.parametrize("function", [5, lambda value, /: value, lambda: (yield)])
def test_what_a_plan_could_not_call_is_refused(function):
    with pytest.raises(ConfigError, match=r"functions\['f'\]"):
        Runtime(functions={"f": function})


async def test_a_function_cannot_change_what_later_steps_see():
    plan = sequence(do("make", bind="made"), do("spoil", {"value": cel("made.data")}), result="made.data")
    kept = [1]
    functions = {"make": lambda: kept, "spoil": lambda value: (value.clear(), kept.clear())}
    assert (await run_plan(plan, functions=functions)).result.data == [1]


async def test_plain_functions_run_side_by_side():
    everyone = threading.Barrier(50, timeout=60)
    ran = await run_plan(parallel(*[do("meet")] * 50), functions={"meet": lambda: everyone.wait()})
    assert sorted(item.data for item in ran.result.items) == list(range(50))


@pytest.mark.parametrize(
    ("grace", "then", "end"),
    [
        (600, "return", ("succeeded", "finished", None)),
        (600, "hurry", ("canceled", "unknown", None)),
        (0.01, "hang", ("canceled", "unknown", None)),
    ],
)
async def test_a_cancelled_plain_function_has_its_grace_to_return(tools, grace, then, end):
    async with Runtime(functions=tools.functions, config={"timing": {"grace": grace}}) as runtime:
        run = await runtime.start(block())
        await eventually(lambda: tools.calls)
        run.cancel(hurry=then == "hurry")
        if then == "return":
            tools.thread_gate.set()
        ran = await finish(run)
    assert (ran.state, how(ran.result)) == ("canceled", end)


async def test_a_coroutine_that_returns_in_spite_of_a_stop_keeps_its_result():
    async def stubborn():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            return "done anyway"

    ran = await run_plan(do("f", timeout=0.01), functions={"f": stubborn})
    assert (ran.state, ran.result.text) == ("succeeded", "done anyway")


@pytest.mark.parametrize("then_wait", [True, False])
async def test_a_task_group_that_failed_in_a_function_does_not_break_later_stops(tools, then_wait):
    """Before Python 3.13, such a group leaves its task marked as being cancelled."""

    async def grouped():
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(tools.fail())
        except ExceptionGroup:
            if then_wait:
                await tools.hold()
            raise

    plan = fallback(do("grouped", timeout=0.02), do("hold", timeout=0.01), do("block", timeout=0.01))
    ran = await run_plan(plan, functions=tools.functions | {"grouped": grouped}, config={"timing": {"grace": 0.01}})
    assert [ran[op_id].effect for op_id in ("n2", "n3")] == ["stopped", "unknown"]
