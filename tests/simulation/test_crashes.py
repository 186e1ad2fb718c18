import itertools

import pytest

from planrun._record import decisions, remaining, safety
from planrun._record.safety import Allowed, WorkState
from tests.simulation.crashes import simulate
from tests.simulation.world import Violation


def test_a_keep_is_obeyed_whose_doubt_only_another_keep_raises():
    assert simulate([997], 1)["keep a whole node"]


def test_no_crash_breaks_a_promise():
    tally = simulate(itertools.count(), crashes=500)
    assert {"rerun a step", "skip a step", "keep a step", "keep a whole node", "crashes of a resumed run"} <= set(tally)


def no_third_answer(patch):
    offer = decisions._operator_doubt

    def without_keep(*args):
        doubt = offer(*args)
        del doubt.choices[0]
        return doubt

    patch.setattr(decisions, "_operator_doubt", without_keep)


def a_fallback_starts_over_unasked(patch):
    patch.setattr(remaining, "_why_overtaken", lambda *_: "")


def a_lost_result_is_the_tools_own_failure(patch):
    patch.setitem(safety.TABLE, WorkState.DONE, safety.TABLE[WorkState.FAILED])


def a_lock_is_always_handed_on(patch):
    patch.setitem(safety.TABLE, WorkState.UNKNOWN, safety.TABLE[WorkState.UNKNOWN]._replace(pass_lock=Allowed.YES))


def a_resumed_run_forgets_who_had_a_lock(patch):
    patch.setattr("planrun._record.resume.ResumePlan._holders", lambda _: {})


def a_finally_is_taken_to_have_seen_success(patch):
    patch.setattr("planrun._engine.interpreter.is_conditional", lambda _: False)


FAULTS = {
    no_third_answer: (0, "twice"),
    a_fallback_starts_over_unasked: (23, "undone"),
    a_lost_result_is_the_tools_own_failure: (0, "again|twice|each did"),
    a_lock_is_always_handed_on: (7, "under the same lock"),
    a_resumed_run_forgets_who_had_a_lock: (48, "under the same lock"),
    a_finally_is_taken_to_have_seen_success: (19, "undone"),
}
"""With a seed from which it is soon found."""


@pytest.mark.parametrize("put_back", FAULTS)
def test_it_finds_a_fault_whose_fix_is_taken_out(put_back, monkeypatch):
    put_back(monkeypatch)
    seed, says = FAULTS[put_back]
    with pytest.raises(Violation, match=says):
        simulate(itertools.count(seed), crashes=20_000)
