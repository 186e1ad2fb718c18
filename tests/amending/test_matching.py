import pytest

from planrun import DecisionNeeded, Journal, PlanError
from planrun._plan.nodes import TASK
from planrun._record.matching import key_of
from tests.amending.shop import act, answered, billing, charge, fail, look, open_shop
from tests.support.plans import cel, do, fallback, for_each, parallel, sequence


@pytest.fixture
async def opened():
    async with open_shop() as pair:
        yield pair


@pytest.fixture
def amend(opened):
    """Runs one plan, and then goes on with another. Gives the second leg, with the calls that it made."""
    shop, runtime = opened

    async def amend(first, second, *answers, **options):
        if first:
            await answered(runtime.start(first, run_id="r"), True)
        shop.since()
        ran = await answered(runtime.resume("r", plan=second, **options), *answers)
        ran.calls = shop.since()
        return ran

    return amend


async def test_a_corrected_plan_repeats_no_charge(amend):
    ran = await amend(billing("mial"), billing(first=[look("more")], op_id="other"))
    assert (ran.state, ran.questions, ran.unused) == ("succeeded", [], [])
    assert ran.calls == ["look more", "mail ann@", "mail bob@", "mail cy@"]
    reused = [event.to_dict() for event in ran.events if event.reused]
    assert [(each["op_id"], each["revision"], each["reused"]["revision"]) for each in reused[1:]] == [
        (f"other[{turn}]", 1, 0) for turn in range(3)
    ]


async def test_a_changed_memo_waits_for_a_person_who_sees_both_calls(amend):
    ran = await amend(billing("mial"), billing(memo="June", idempotent=True))
    assert (ran.state, ran.calls, ran.result.failure.kind) == ("failed", [], "DENIED")
    (question,) = ran.questions
    assert question.args == {"who": "ann", "memo": "June"}
    assert question.message.splitlines()[1].endswith('python.charge {"who":"ann","memo":""}')
    assert "in: memo." in question.message
    assert question.message.endswith('New: python.charge {"who":"ann","memo":"June"}')
    assert [each["args"]["who"] for each in ran.unused] == ["ann", "bob", "cy"]


async def test_a_run_can_be_amended_again_and_resumed_between(opened, amend):
    shop, runtime = opened
    shop.down = {"mail bob@"}
    assert (await amend(billing("mial"), billing())).calls == ["mail ann@"]
    shop.down = {"mail cy@"}
    assert not (await answered(runtime.resume("r"))).questions
    shop.down = set()
    ran = await amend(None, billing(op_id="third"))
    assert (ran.state, ran.questions, ran.calls) == ("succeeded", [], ["mail cy@"])
    assert len(shop.calls) == len(set(shop.calls)) == 7


async def test_equal_steps_match_in_order_and_one_more_is_sent(amend):
    ran = await amend(
        sequence(charge("a"), charge("a"), fail()),
        for_each(charge("a", bind="c"), in_=[1, 2, 3], result="c.data.id"),
    )
    assert (ran.result.data, ran.calls, ran.questions) == (["ch1", "ch2", "ch3"], ["charge a"], [])


async def test_a_list_that_was_given_as_json_text_matches(amend):
    step = do("python.charge", {"who": "a", "tags": '["x"]'})
    assert (await amend(sequence(step, fail()), step)).calls == []


async def test_a_step_that_failed_only_its_expect_is_done(amend):
    ran = await amend(charge("a", expect="result.data.id == 'x'"), charge("a", expect="result.data.id == 'ch1'"))
    assert (ran.state, ran.calls) == ("succeeded", [])
    ran = await amend(None, charge("a", expect="result.data.id == 'y'", idempotent=True, retry=2))
    assert (ran.result.failure.kind, ran.calls) == ("CHECK_FAILED", [])


async def test_a_write_waits_for_other_branches_to_match(amend):
    slow = sequence(look("first"), look("second"), charge(cel("'a'")))
    ran = await amend(sequence(charge("a"), fail()), parallel(act("new"), slow))
    assert (ran.state, ran.questions, ran.calls) == ("succeeded", [], ["look first", "look second", "new"])


@pytest.mark.parametrize(
    "later",
    [
        charge(cel("'a'")),
        charge("a", when="true || false"),
        fallback(look(), charge("a")),
        for_each(charge("a"), in_=cel("[1]")),
    ],
)
async def test_a_later_step_counts_as_matched_only_if_it_is_sure_to_be(amend, later):
    ran = await amend(sequence(charge("a"), fail()), sequence(act("new"), later))
    assert (len(ran.questions), ran.calls) == (1, [])


async def test_after_a_new_write_reads_run_again_and_one_question_covers_the_rest(amend):
    rest = look("tests"), do("executor.ask", {"question": "Fine?"}), charge("a"), charge("b")
    ran = await amend(sequence(*rest, fail()), sequence(act("edit"), *rest), True)
    assert (ran.state, ran.calls) == ("succeeded", ["edit", "look tests"])
    assert ["still stand" in question.message for question in ran.questions] == [True]


async def test_writes_that_no_longer_stand_are_each_asked_about(amend):
    rest = charge("a"), charge("b")
    ran = await amend(sequence(*rest, fail()), sequence(act("edit"), *rest), False, True, False)
    assert (ran.state, ran.calls, len(ran.questions)) == ("failed", ["edit", "charge a"], 3)


async def test_a_read_that_a_revision_left_unused_is_stale_in_the_next(amend):
    await amend(sequence(look("x"), fail()), sequence(act("edit"), fail()))
    assert (await amend(None, sequence(look("x"), act("edit")))).calls == ["look x"]


async def test_on_resume_in_a_revision_sends_nothing_again_unasked(amend):
    ran = await amend(sequence(charge("a"), fail()), sequence(charge("a"), on_resume="rerun"))
    assert (len(ran.questions), ran.calls) == (1, [])


async def test_a_doubt_is_decided_on_the_old_plan(opened, amend):
    shop, _ = opened
    shop.hanging = {"charge a"}
    with pytest.raises(DecisionNeeded) as needed:
        await amend(charge("a", op_id="old", timeout=0.01), charge("a", idempotent=True))
    assert [doubt.op_id for doubt in needed.value.doubts] == ["old"]
    ran = await amend(None, sequence(charge("a", "memo")), skip=["old"])
    assert (len(ran.questions), ran.calls) == (1, [])
    ran = await amend(None, sequence(charge("a"), act("next")))
    assert (ran.state, ran.questions, ran.calls) == ("succeeded", [], ["next"])


async def test_a_plan_that_fails_its_check_leaves_the_run_as_it_was(opened, amend):
    await answered(opened[1].start(sequence(charge("a"), fail()), run_id="r"))
    with Journal() as journal:
        before = list(journal.events("r"))
        with pytest.raises(PlanError, match="chrage"):
            await amend(None, do("python.chrage"))
        assert (list(journal.events("r")), journal.run("r").state) == (before, "failed")


async def test_the_run_keeps_its_inputs_but_not_the_old_defaults(opened, amend):
    def plan(default, *more):
        inputs = {"a": {"type": "string"}, "b": {"type": "string"}, "c": {"default": default}}
        return sequence(*more, inputs=inputs, result="input.a + input.b + input.c")

    await answered(opened[1].start(plan("old", fail()), {"a": "1", "b": "2"}, run_id="r"))
    assert (await amend(None, plan("new"), inputs={"b": "3"})).result.data == "13new"


async def test_a_reused_result_keeps_its_sources():
    rule = {"when": "cap == 'python.act' && 'python.look' in sources", "action": "deny"}
    async with open_shop(config={"policy": [rule]}) as (_, runtime):
        await answered(runtime.start(sequence(look(bind="p"), charge(cel("p.data[0]")), fail()), run_id="r"))
        with pytest.raises(PlanError, match="policy denies"):
            await runtime.resume("r", plan=sequence(charge("ann", bind="c"), act(cel("c.data.mail"))))


async def test_every_resume_runs_a_login_again(opened, amend):
    shop, runtime = opened
    shop.down = {"work"}
    plan = sequence(sequence(act("login", on_resume="rerun"), charge("a")), act("work"))
    await answered(runtime.start(plan, run_id="r"))
    await answered(runtime.resume("r"))
    assert shop.calls == ["login", "charge a", "login"]
    ran = await amend(None, plan)
    assert (ran.calls, ran.questions, ran.unused) == (["login"], [], [])
    shop.down = set()
    ran = await answered(runtime.resume("r"))
    assert (ran.state, ran.questions, shop.since()) == ("succeeded", [], ["login", "work"])


async def test_a_session_that_its_finally_has_closed_is_not_opened_again(opened):
    shop, runtime = opened
    await answered(
        runtime.start(sequence(sequence(act("in", on_resume="rerun"), finally_=[act("out")]), fail()), run_id="r")
    )
    await answered(runtime.resume("r"))
    assert shop.calls == ["in", "out"]


def test_a_task_is_the_same_whoever_does_it_but_not_with_another_check_or_output():
    def key(**more):
        return key_of(TASK, {"task": "Fix it."} | more)

    assert key() == key(executor="other", model="big", need="code", isolate=True, dir=".", check=[])
    assert len({key(), key(check=["pytest"]), key(dir="src"), key(output={"type": "string"})}) == 4


async def test_a_write_that_a_person_has_skipped_is_named_before_it_is_sent_again(opened, amend):
    shop, runtime = opened
    shop.hanging = {"charge a"}
    first = charge("a", op_id="c", timeout=0.01)
    await answered(runtime.start(first, run_id="r"))
    assert (await amend(None, sequence(first, op_id="all", expect="false || false"), skip="c")).state == "failed"
    with pytest.raises(DecisionNeeded) as needed:
        await runtime.resume("r")
    assert [choice.sends_again for choice in needed.value.doubts[0].choices if choice.action == "rerun"] == [["c"]]


async def test_a_write_does_not_wait_for_a_branch_that_waits_for_its_lock(amend):
    holding = sequence(act("first"), act("second"), lock="arm")
    plan = parallel(act("other", lock="arm"), holding, timeout=5)
    ran = await amend(sequence(charge("a"), fail()), plan, True, True, True)
    assert (ran.state, ran.calls) == ("succeeded", ["first", "second", "other"])
