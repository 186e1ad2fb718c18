"""Each of these would take ten minutes if the dry run waited."""

import json

import pytest

from tests.dry_runs.shop import charge, listed, look
from tests.support.plans import cel, do, parallel, repeat, sequence

SLOW = {"every": 600, "timeout": 6000}
FILE_IS_THERE = do("read_file", {"path": "flag"}, op_id="a")


@pytest.mark.parametrize(
    "wait",
    [
        look("a", 0, until="result.data.value == 1", **SLOW),
        look("a", {}, until="result.data.value.done", **SLOW),
        FILE_IS_THERE | {"until": "result.ok", **SLOW},
        do("plans.flag", until="result.ok", **SLOW),
        repeat(look("a", 0, bind="a"), until="a.data.value == 1", **SLOW),
        repeat(
            charge("again", cel("n")),
            look("a", 0, bind="a"),
            with_={"n": 0},
            next={"n": cel("n + 1")},
            until="a.data.value == 1",
        ),
    ],
)
async def test_a_wait_after_an_unsent_write_is_tried_once(shop, workspace, wait):
    (workspace / "plans").mkdir()
    (workspace / "plans/flag.json").write_text(json.dumps(FILE_IS_THERE))
    outcome = await shop.dry(sequence(charge("start"), wait | {"bind": "w"}, look("use", cel("w.text"))))
    assert (outcome.state, listed(outcome)["use"]) == ("succeeded", "not_tried")
    assert [step.action for step in outcome.dry_run.steps].count("read") == 1
    assert "tried once" in str(outcome.dry_run)


async def test_a_wait_beside_the_write_ends_too(shop):
    wait = look("a", 0, until="result.data.value == 1", every=0.001, timeout=600)
    assert (await shop.dry(parallel(wait, sequence(look("b"), look("c"), charge("d"))))).state == "succeeded"


async def test_with_no_unsent_write_a_wait_is_real(shop):
    outcome = await shop.dry(look("a", 0, until="result.data.value == 1", every=0.001, timeout=0.05))
    assert (outcome.state, outcome.result.failure.kind) == ("failed", "TIMEOUT")


async def test_paging_goes_on_after_an_unsent_write(shop):
    pages = repeat(
        look("page", cel("at"), bind="page"),
        charge("pay", cel("page.data.value")),
        with_={"at": 0},
        next={"at": cel("at + 1")},
        until="page.data.value == 2",
    )
    assert [value for op_id, value in listed(await shop.dry(pages)).items() if "pay" in op_id] == [0, 1, 2]


@pytest.mark.parametrize(
    "wait",
    [look("a", until="result.data == 2", **SLOW), repeat(look("a", bind="a"), until="a.data == 2", max=9, **SLOW)],
)
@pytest.mark.parametrize(("last", "state"), [(2, "succeeded"), (3, "failed")])
async def test_mocks_answer_a_wait_in_turn(shop, wait, last, state):
    outcome = await shop.dry(sequence(charge("start"), wait), {"python.look": [{"data": n} for n in (0, 1, last)]})
    assert (outcome.state, shop.calls) == (state, [])


async def test_a_mocked_retry_has_no_delay(shop):
    mock, config = {"python.charge": [{"error": "Busy"}, {"text": "Done"}]}, {"timing": {"retry_delay": 600}}
    outcome = await shop.dry(charge("a", retry=1), mock, config=config)
    assert (outcome.result.text, outcome.dry_run.steps[0].attempts) == ("Done", 2)
