import json
import threading

import pytest

from planrun import DecisionNeeded, Journal, Runtime
from tests.amending.shop import Shop, act, answered, billing, charge, fail, look, open_shop, refund
from tests.support.plans import cel, do, fallback, for_each, parallel, problems_of, repeat, sequence


@pytest.fixture
async def opened():
    async with open_shop() as pair:
        yield pair


def ids(rows):
    return [row["op_id"] for row in rows]


async def test_done_steps_are_undone_last_first_and_only_once(opened):
    shop, runtime = opened
    undo = act(cel("input.verb + ' ' + item + ' ' + result.data.id"))
    plan = sequence(for_each(charge(cel("item"), op_id="c", undo=undo), in_=["a", "b"]), act("mail", op_id="m"))
    await answered(runtime.start(plan, {"verb": "refund"}, run_id="r"))
    listing = await runtime.list_undo("r")
    assert (ids(listing["due"]), ids(listing["no_undo"]), len(shop.since())) == (["c[1]", "c[0]"], ["m"], 3)
    for calls in (["refund b ch2", "refund a ch1"], []):
        ran = await answered(runtime.undo("r"))
        assert (ran.state, ids(ran.result.data["undone"]), shop.since()) == ("succeeded", ["c[1]", "c[0]"], calls)
    with Journal() as journal:
        assert journal.run("r").state == "undone"
    assert (await answered(runtime.resume("r"))).state == "succeeded"
    assert shop.since() == ["charge a", "charge b"]
    await answered(runtime.undo("r"))
    assert shop.since() == ["refund b ch4", "refund a ch3"]


async def test_an_operator_undoes_its_steps_before_its_finally(opened):
    shop, runtime = opened
    first = sequence(charge("a", undo=refund()), fail(), on_failure="undo", finally_=[look("last")])
    shop.down = {"end"}
    await answered(
        runtime.start(sequence(charge("z", undo=refund()), fallback(first, act("other")), act("end")), run_id="r")
    )
    assert shop.since() == ["charge z", "charge a", "refund ch2", "look last", "other"]
    shop.down = set()
    await answered(runtime.resume("r"))
    assert shop.since() == ["end"]


async def test_a_timeout_undoes_and_a_cancel_does_not(opened):
    shop, runtime = opened
    shop.hanging = {"look"}
    steps = charge("a", undo=refund()), look()
    run = await runtime.start(sequence(*steps, on_failure="undo"))
    await shop.is_hanging.wait()
    run.cancel()
    await run.wait()
    assert shop.since() == ["charge a", "look"]
    assert (
        await answered(runtime.resume(run.id, plan=sequence(*steps, on_failure="undo", timeout=0.2)))
    ).state == "failed"
    assert shop.since() == ["look", "refund ch1"]


async def test_a_failed_undo_stops_the_rest_and_a_resume_finishes_it_first(opened):
    shop, runtime = opened
    shop.down = {"refund ch2", "end"}
    inner = sequence(*(charge(who, undo=refund()) for who in "abc"), act("end"), on_failure="undo")
    ran = await answered(runtime.start(sequence(fallback(inner, act("other")), on_failure="undo"), run_id="r"))
    assert shop.since()[3:] == ["refund ch3"]
    assert "refund ch2 is down" in ran.result.failure.hint
    assert (await answered(runtime.undo("r"))).state == "failed"
    shop.down = set()
    assert (await answered(runtime.resume("r"))).state == "succeeded"
    assert shop.since() == ["refund ch2", "refund ch1", "charge a", "charge b", "charge c", "end"]


@pytest.mark.parametrize(
    ("action", "undoing", "resuming"),
    [
        ("keep", [], ["charge a", "charge b"]),
        ("skip", [], ["charge a"]),
        ("rerun", ["refund ch2"], ["charge a", "charge b"]),
    ],
)
async def test_an_undo_in_doubt_is_for_a_person_to_decide(opened, action, undoing, resuming):
    shop, runtime = opened
    await answered(runtime.start(sequence(charge("a", undo=refund()), charge("b", undo=refund(op_id="u"))), run_id="r"))
    shop.hanging = {"refund ch2"}
    run = await runtime.undo("r")
    await shop.is_hanging.wait()
    run.cancel()
    await run.wait()
    shop.hanging = set()
    shop.since()
    for going_on in (runtime.undo, runtime.resume):
        with pytest.raises(DecisionNeeded, match="u"):
            await going_on("r")
    await answered(runtime.undo("r", **{action: "u"}))
    assert shop.since() == [*undoing, "refund ch1"]
    await answered(runtime.resume("r"))
    assert shop.since() == resuming


async def test_a_step_in_doubt_is_named_and_not_undone(opened):
    shop, runtime = opened
    shop.hanging = {"charge b"}
    plan = sequence(charge("a", undo=refund()), charge("b", op_id="b", timeout=0.01, undo=act("never")))
    await answered(runtime.start(plan, run_id="r"))
    assert ids((await answered(runtime.undo("r"))).result.data["in_doubt"]) == ["b"]
    assert shop.calls[2:] == ["refund ch1"]


@pytest.mark.parametrize(("action", "calls"), [("keep", []), ("rerun", ["mail ch2"])])
async def test_a_kept_step_that_had_read_an_undone_result_is_in_doubt(opened, action, calls):
    shop, runtime = opened
    plan = sequence(
        charge("a", bind="c", undo=refund()),
        sequence(result="c.data.id", bind="id"),
        look(cel("id.data")),
        act(cel("'mail ' + id.data"), op_id="mail"),
        act("apart"),
    )
    await answered(runtime.start(plan, run_id="r"))
    await answered(runtime.undo("r"))
    shop.since()
    with pytest.raises(DecisionNeeded) as needed:
        await runtime.resume("r")
    assert [doubt.op_id for doubt in needed.value.doubts] == ["mail"]
    await answered(runtime.resume("r", **{action: "mail"}))
    assert shop.since() == ["charge a", "look ch2", *calls]


async def test_only_the_turn_that_was_undone_is_run_again(opened):
    shop, runtime = opened
    shop.down = {"mail ch2"}
    turn = sequence(charge(cel("item"), bind="c", undo=refund()), act(cel("'mail ' + c.data.id")), on_failure="undo")
    await answered(runtime.start(for_each(turn, in_=["a", "b"]), run_id="r"))
    await answered(runtime.resume("r"))
    assert shop.calls == ["charge a", "mail ch1", "charge b", "refund ch2", "charge b", "mail ch3"]


async def test_an_undo_covers_every_revision_and_each_step_once(opened):
    shop, runtime = opened
    first = billing("mial", first=[charge("old", undo=act(cel("'void ' + result.data.id")))], undo=act("wrong"))
    await answered(runtime.start(first, run_id="r"))
    await answered(runtime.resume("r", plan=billing(undo=refund())))
    shop.since()
    await answered(runtime.undo("r"))
    assert shop.since() == ["refund ch4", "refund ch3", "refund ch2", "void ch1"]


async def test_the_policy_rules_an_undo():
    rule = {"when": "cap == 'python.act'", "action": "ask"}
    async with open_shop(config={"policy": [rule]}) as (shop, runtime):
        await answered(runtime.start(charge("a", undo=refund()), run_id="r"))
        assert (await answered(runtime.undo("r"), False)).result.failure.kind == "DENIED"
        assert (await answered(runtime.undo("r"), True)).state == "succeeded"
        assert shop.calls == ["charge a", "refund ch1"]


async def test_an_undo_is_checked_with_its_plan(opened):
    plan = sequence(charge("a", undo=act(cel("reslt.text"))), charge("b", undo=act("x", undo=act("y"))))
    problems = await problems_of(plan, functions=opened[0].functions)
    assert [problem.place for problem in problems] == ["children[0].undo.args.what", "children[1].undo.undo"]


async def test_a_saved_plan_is_not_retried_if_what_was_undone_leaves_a_doubt(tmp_path):
    inner = sequence(charge("a", undo=refund()), finally_=[act("close")])
    (tmp_path / "pay.json").write_text(json.dumps(sequence(act("mail"), inner, act("end"), on_failure="undo")))
    async with open_shop(config={"plans": str(tmp_path)}) as (shop, runtime):
        shop.down = {"end"}
        await answered(runtime.start(do("plans.pay", retry=2), run_id="r"))
        assert shop.calls == ["mail", "charge a", "close", "refund ch1"]


async def test_a_node_that_an_undo_has_put_in_doubt_can_be_kept(opened):
    shop, runtime = opened
    plan = sequence(act("mail"), charge("a", undo=refund()), finally_=[act("close")], op_id="all")
    await answered(runtime.start(plan, run_id="r"))
    await answered(runtime.undo("r"))
    shop.since()
    with pytest.raises(DecisionNeeded, match="all"):
        await runtime.resume("r")
    await answered(runtime.resume("r", keep="all"))
    assert shop.since() == ["charge a", "close"]


async def test_a_begun_undo_is_finished_before_a_finally_is_forgotten(opened):
    shop, runtime = opened
    shop.down = {"work", "refund ch1"}
    inner = sequence(act("work"), finally_=[charge("a", undo=refund())], op_id="inner")
    await answered(runtime.start(sequence(inner, on_failure="undo"), run_id="r"))
    shop.down = set()
    assert "Now in doubt: inner" in (await answered(runtime.resume("r"))).result.failure.message
    assert (await answered(runtime.resume("r", keep="inner"))).state == "succeeded"
    assert shop.calls == ["charge a", "refund ch1", "work", "charge a"]


async def test_a_done_write_that_was_sent_again_is_listed_as_standing(opened):
    shop, runtime = opened
    await answered(runtime.start(sequence(charge("a", op_id="c", undo=refund()), fail()), run_id="r"))
    await answered(runtime.resume("r", rerun="c"))
    listing = (await answered(runtime.undo("r"))).result.data
    assert (ids(listing["undone"]), ids(listing["no_undo"]), shop.calls[2:]) == (["c"], ["c"], ["refund ch2"])


@pytest.mark.parametrize(("then", "doubts"), [("n + 1", []), ("c.data.id == 'ch1' ? 1 : 2", ["mail[0]", "mail[1]"])])
async def test_a_repeat_rests_on_an_undone_result_only_if_it_hands_one_on(opened, then, doubts):
    _, runtime = opened
    steps = charge("a", bind="c", undo=refund()), act(cel("'mail ' + string(n)"), op_id="mail")
    await answered(runtime.start(repeat(*steps, with_={"n": 0}, next={"n": cel(then)}, until="n == 1"), run_id="r"))
    await answered(runtime.undo("r"))
    try:
        await answered(runtime.resume("r"))
    except DecisionNeeded as needed:
        assert [doubt.op_id for doubt in needed.doubts] == doubts
    else:
        assert not doubts


async def test_a_step_that_is_kept_keeps_its_place_in_the_order(opened):
    shop, runtime = opened
    first = charge("a", op_id="a", expect="result.text == ''", undo=refund())
    await answered(runtime.start(parallel(first, sequence(look(), charge("b", undo=refund()))), run_id="r"))
    await answered(runtime.resume("r", keep="a"))
    await answered(runtime.undo("r"))
    assert shop.calls[-2:] == ["refund ch2", "refund ch1"]


async def test_a_step_in_doubt_keeps_its_lock_from_an_undo():
    shop, has_arrived = Shop(), threading.Event()

    def move():
        has_arrived.wait()

    plan = sequence(charge("a", lock="arm", undo=refund()), do("python.move", op_id="move", lock="arm", timeout=0.1))
    async with Runtime(functions=shop.functions | {"move": move}, config={"timing": {"grace": 0.01}}) as runtime:
        await answered(runtime.start(plan, run_id="r"))
        refused = await answered(runtime.undo("r"))
        has_arrived.set()
        assert "move had the lock" in refused.result.failure.message
        assert (await answered(runtime.undo("r", skip="move"))).state == "succeeded"
    assert shop.calls == ["charge a", "refund ch1"]


async def test_a_step_that_failed_its_expect_is_no_doubt_while_its_undo_is_unfinished(opened):
    shop, runtime = opened
    shop.down = {"refund ch1"}
    step = charge("a", expect="result.data.id == 'ch2'", undo=refund())
    await answered(runtime.start(sequence(step, on_failure="undo"), run_id="r"))
    shop.down = set()
    assert (await answered(runtime.resume("r"))).state == "succeeded"
    assert shop.calls == ["charge a", "refund ch1", "charge a"]


async def test_a_later_undo_of_a_saved_plan_sees_its_items(tmp_path):
    (tmp_path / "pay.json").write_text(json.dumps(for_each(charge(cel("item")), in_=["a", "b"])))
    undo = for_each(act(cel("'refund ' + item.data.id")), in_=cel("result.items"))
    async with open_shop(config={"plans": str(tmp_path)}) as (shop, runtime):
        await answered(runtime.start(do("plans.pay", undo=undo), run_id="r"))
        await answered(runtime.undo("r"))
        assert shop.calls[2:] == ["refund ch1", "refund ch2"]
