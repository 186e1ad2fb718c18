import itertools

import pytest

from planrun._engine.amending import AmendedHost
from planrun._record import undo
from tests.simulation.crashes import simulate
from tests.simulation.mending import Mending
from tests.simulation.undoable_plans import CORRECTIONS, UndoablePlan
from tests.simulation.world import Violation


def test_no_crash_of_an_undo_or_an_amended_run_breaks_a_promise():
    tally = simulate(itertools.count(), crashes=150, kind=Mending)
    assert {"crashes of an undo", "crashes of an amended run", "keep an undo", "approve a write", *CORRECTIONS} <= set(
        tally
    )


class LockedJobs(UndoablePlan):
    """A job with a lock, which another job undoes when the next step fails."""

    def __init__(self, dice):
        super().__init__(dice)
        self.root["on_failure"] = "undo"

    def _some(self, place, least=1):
        while (job := self.step(place, "work", locks=1)).node.get("undo", {}).get("cap") != "world.work":
            pass
        return [job, self.step(place, "act", "until mended")]


def test_jobs_that_a_crash_has_left_are_followed_once_and_give_up_their_lock():
    kind = type("OfLockedJobs", (Mending,), {"plan": LockedJobs})
    assert simulate(itertools.count(), crashes=100, kind=kind)["crashes of an undo"]


def nobody_is_asked_about_a_new_write(patch):
    async def no_refusal(*_):
        return None

    patch.setattr(AmendedHost, "_refusal", no_refusal)


def the_first_is_undone_first(patch):
    finished = undo._finished
    patch.setattr(undo, "_finished", lambda row: -finished(row))


def a_reused_step_is_undone_in_each_revision(patch):
    patch.setattr(undo, "_units", lambda row: row.steps())


def an_undone_step_is_not_run_again(patch):
    patch.setattr("planrun._record.resume.ResumePlan._undone", lambda _: iter(()))


FAULTS = {
    nobody_is_asked_about_a_new_write: (0, "changed form"),
    the_first_is_undone_first: (14, "finished later"),
    a_reused_step_is_undone_in_each_revision: (6, "undone twice"),
    an_undone_step_is_not_run_again: (0, "missing or undone"),
}
"""With a seed from which it is soon found."""


@pytest.mark.parametrize("plant", FAULTS)
def test_it_finds_a_planted_fault(plant, monkeypatch):
    plant(monkeypatch)
    seed, says = FAULTS[plant]
    with pytest.raises(Violation, match=says):
        simulate(itertools.count(seed), crashes=1000, kind=Mending)
