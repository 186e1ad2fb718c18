"""What needs the output of a call that was not sent is not tried, and the rest is."""

import json

import pytest

from tests.dry_runs.shop import charge, listed, look, put
from tests.support.plans import cel, do, fallback, for_each, parallel, race, repeat, sequence

NOT_TRIED = "not_tried"
PAID = charge("paid", 1, bind="paid")


@pytest.mark.parametrize(
    ("nodes", "steps"),
    [
        *(
            ([look("a", cel(source))], {"a": NOT_TRIED})
            for source in ("paid.data.id", "paid.text", "paid", "has(paid.data.id)", "paid.?structured.orValue(0)")
        ),
        ([look("a", {"$template": "${size(paid.lines)}"})], {"a": NOT_TRIED}),
        ([look("a", cel("paid.ok")), look("b", cel("size([]) > 0 ? paid.text : 'no'"))], {"a": True, "b": "no"}),
        ([look("a", cel("paid.text"), bind="a"), look("b", cel("a.ok"))], {"a": NOT_TRIED, "b": NOT_TRIED}),
        ([do("executor.fail", {"message": "no"}, op_id="a", when="paid.text == ''")], {"a": NOT_TRIED}),
        (
            [look("a", 1, bind="x"), sequence(look("b", 2, bind="x"), when="paid.text == ''"), look("c", cel("x.ok"))],
            {"a": 1, "b": NOT_TRIED, "c": NOT_TRIED},
        ),
        ([for_each(look("a"), in_="paid.data", finally_=[put("b")])], {"a": NOT_TRIED, "b": NOT_TRIED}),
        ([sequence(charge("a", 2), bind="s"), look("b", cel("s.text"))], {"a": 2, "b": NOT_TRIED}),
        (
            [sequence(charge("a", 2), result="7", bind="s"), look("b", cel("s.data")), look("c", cel("s.text"))],
            {"a": 2, "b": 7, "c": NOT_TRIED},
        ),
        (
            [sequence(result="paid.data", bind="s"), look("a", cel("s.data")), look("b", cel("s.ok"))],
            {"a": NOT_TRIED, "b": True},
        ),
        (
            [for_each(sequence(), in_=[0, 1], result="item == 0 ? 0 : paid.data", bind="s"), look("a", cel("s.data"))],
            {"a": NOT_TRIED},
        ),
        (
            [for_each(charge("a", cel("item")), in_=[5], result="item", bind="s"), look("b", cel("s.data"))],
            {"a[0]": 5, "b": [5]},
        ),
        ([parallel(charge("a", 2), bind="s"), look("b", cel("s.items[0].text"))], {"a": 2, "b": NOT_TRIED}),
        (
            [fallback(sequence(charge("a", 2), look("b", 3)), charge("c", bind="c")), look("d", cel("c.ok"))],
            {"a": 2, "b": 3, "c": NOT_TRIED, "d": NOT_TRIED},
        ),
        ([fallback(look("a", 2), charge("b", bind="b")), look("c", cel("b.ok"))], {"a": 2, "c": False}),
        ([race(put("a", 2), put("b", bind="b")), look("c", cel("b.text"))], {"a": 2, "b": NOT_TRIED, "c": NOT_TRIED}),
        ([charge("a", 2, expect="result.data.id == 1"), look("b", 3, expect="paid.text == 'x'")], {"a": 2, "b": 3}),
        ([sequence(charge("a", 2), expect="result.text == 'x'", finally_=[put("b", 3)])], {"a": 2, "b": 3}),
        ([put("a", 2, until="result.data.done", timeout=600)], {"a": 2}),
        (
            [repeat(charge("a", 2, bind="a"), until="a.data.done", bind="s"), look("b", cel("size(s.items)"))],
            {"a[0]": 2, "b": NOT_TRIED},
        ),
        (
            [
                repeat(
                    look("a", cel("n")),
                    look("b", cel("last")),
                    with_={"n": 0, "last": "none"},
                    next={"n": cel("n + 1"), "last": cel("paid.text")},
                    until="n == 1",
                )
            ],
            {"a[0]": 0, "b[0]": "none", "a[1]": 1, "b[1]": NOT_TRIED},
        ),
    ],
)
async def test_what_is_tried(shop, nodes, steps):
    outcome = await shop.dry(sequence(PAID, *nodes, look("end", 9)))
    assert (outcome.state, listed(outcome)) == ("succeeded", {"paid": 1, **steps, "end": 9})


async def test_a_step_that_is_not_tried_names_the_call_to_mock(shop):
    outcome = await shop.dry(sequence(PAID, look("a", cel("paid.text"), bind="a"), look("b", when="a.text == ''")))
    assert [step.note for step in outcome.dry_run.steps[1:]] == [
        "Its args need the output of paid (python.charge).",
        "Its when needs the output of paid (python.charge).",
    ]


async def test_a_result_that_is_partly_unknown_is_not_given(shop):
    outcome = await shop.dry(for_each(PAID, in_=[1, 2], result="item == 1 ? 1 : paid.data", op_id="all"))
    assert (outcome.dry_run.has_result, outcome.result.data, outcome.result.items) == (False, None, None)
    assert outcome.dry_run.notes == [
        "all: Its data is not known: its result needs the output of paid[1] (python.charge)."
    ]
    outcome = await shop.dry(sequence(PAID, result="7"))
    assert (outcome.dry_run.has_result, outcome.result.data) == (True, 7)


async def test_saved_plans(shop, workspace):
    (workspace / "plans").mkdir()
    (workspace / "plans/pay.json").write_text(json.dumps(charge("inner", cel("input.n"), inputs={"n": {}})))
    plan = sequence(do("plans.pay", {"n": 1}, op_id="a", bind="a"), do("plans.pay", {"n": cel("a.data")}, op_id="b"))
    assert list(listed(await shop.dry(plan)).values()) == [1, NOT_TRIED]
    assert list(listed(await shop.dry(plan, {"python.charge": {"data": 2}})).values()) == [1, 2]


async def test_a_mistake_in_an_expression_that_can_be_tried_fails_the_run(shop):
    outcome = await shop.dry(sequence(PAID, look("a", {}, bind="a"), look("b", when="a.data.value.typo")))
    assert (outcome.state, outcome.dry_run.steps[-1].action) == ("failed", "refused")


async def test_undos_after_a_failure(shop):
    plan = sequence(
        PAID | {"undo": put("own", cel("result.data.id"))},
        charge("a", 2, undo=put("other", cel("[paid.text, paid.ok]"))),
        charge("b", cel("paid.text"), undo=put("untried", 3)),
        look("c", 4, bind="c"),
        charge("d", 5, undo=put("known", cel("c.data.value"))),
        do("executor.fail", {"message": "no"}, op_id="stop"),
        on_failure="undo",
    )
    outcome = await shop.dry(plan)
    undos = list(listed(outcome).items())[6:]
    assert undos == [("known", 4), ("untried", NOT_TRIED), ("other", NOT_TRIED), ("own", NOT_TRIED)]
    assert outcome.result.failure.message == "no"
    assert json.dumps([event.to_dict() for event in shop.events])
    assert listed(await shop.dry(plan, {"charge": {"data": {"id": 7}}}))["own"] == 7
