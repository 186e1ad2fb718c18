"""A run's record is cut after each of its events in turn, as a crash would cut it, and is resumed from there."""

import asyncio
import os
import random
from collections import Counter

import pytest

from planrun import DecisionNeeded, Journal, Runtime
from tests.resume.cutting import copy_cut
from tests.resume.random_plans import RandomPlan, node_of
from tests.support.plans import finish

CAPS = {"unsafe": ["act"], "safe": ["act"]}


def ends_of(events):
    return {event.op_id: event.result for event in events if event.op == "do" and event.result}


def output_of(record):
    """Whether a loser had begun, and so the effect of those above it, is a matter of timing."""
    if isinstance(record, list):
        return [output_of(each) for each in record]
    if isinstance(record, dict):
        return {name: output_of(value) for name, value in record.items() if name != "effect"}
    return record


@pytest.mark.parametrize("seed", [*range(8 if "EVERY_CASE" in os.environ else 4), 17, 48])
async def test_from_any_cut_it_ends_the_same_and_repeats_nothing_unasked(home, seed):
    plan = RandomPlan(random.Random(seed), CAPS)
    sent = Counter()

    async def act(key, takes, fails, after=""):
        sent[key] += 1
        await asyncio.sleep(0)
        if fails:
            raise ValueError(key)
        # Any runner may win a race, so they all say the same.
        return f"{key} after {after}"[:200] if node_of(key) in plan.unsafe else "safe"

    async with Runtime(functions={"act": act}, config={"timing": {"retry_delay": 0.0001}}) as runtime:
        whole = await finish(await runtime.start(plan.root))
        assert whole.state == "succeeded"
        for last in range(len(whole.events) + 1):
            before, name = whole.events[:last], f"cut{last}"
            copy_cut(home / "journal.db", whole.run, name, last)
            states = {event.op_id: event.state for event in before if event.op == "do"}
            in_flight = {key for key, state in states.items() if state == "running" and node_of(key) in plan.unsafe}
            sent.clear()
            if in_flight:
                with pytest.raises(DecisionNeeded) as needed:
                    await runtime.resume(name)
                assert ({doubt.op_id for doubt in needed.value.doubts}, sent) == (in_flight, {}), last
            # Unasked, a fallback would not pass one of these, even if it is safe to repeat.
            doomed = {event.op_id for event in before if event.args and event.args["fails"]}
            doomed = {key for key in doomed if states[key] == "running"}
            ran = await finish(await runtime.resume(name, rerun=in_flight | doomed))

            assert not [key for key in sent if states.get(key) == "succeeded"], last
            needed = {key for key, end in ends_of(whole.events).items() if end.ok and node_of(key) in plan.unsafe}
            assert {key: sent[key] + (states.get(key) == "succeeded") for key in needed} == dict.fromkeys(needed, 1)
            ends = ends_of(before + ran.events)
            assert all(ends[key] == ends_of(whole.events)[key] for key in needed), last
            assert ran.state == "succeeded", last
            if not plan.has_race:
                assert output_of(ran.result.to_dict()) == output_of(whole.result.to_dict()), last
            with Journal() as journal:
                assert not journal._replay(name).active, last
