"""Any input gives a plan or a clear refusal. long_run.py goes on for longer, with the same targets."""

import asyncio
import copy
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from planrun._faces.robonix.stubs.pilot_pb2 import Plan
from tests.fuzz.targets import ARENAS, PLANS, TEXTS, check_text, checker, decode_arena

seeded = settings(
    max_examples=300, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

SIGNS = [*"{}[]\"':,\\\n\t#&*!|-\0\ud800\ufeff", "```", "/*", "//", "<<: ", "\\ud800", "1e999", "9" * 30, "op: "]
WORDS = "op do race for_each children cap args task check dir executor need model in as bind when until timeout retry"
words = st.sampled_from([*WORDS.split(), "finally", "result", "lock", "op_id", "path", "argv", "$cel", "$env", "\0"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    with asyncio.Runner() as runner, pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("fuzz"))
        patch.setenv("PLANRUN_HOME", str(tmp_path_factory.mktemp("home")))
        runtime = runner.run(checker().__aenter__())
        yield lambda text: runner.run(check_text(runtime, text))
        runner.run(runtime.__aexit__())


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from objects_in(item)


def test_the_seeds_are_sound_so_that_changes_to_them_reach_the_whole_check(check):
    assert all(map(check, TEXTS))
    assert all(decode_arena(plan.SerializeToString()) for plan in ARENAS)


@seeded
@given(st.sampled_from(TEXTS), st.data())
def test_damaged_text(check, text, data):
    for _ in range(data.draw(st.integers(1, 3))):
        at, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 8))
        text = text[:at] + data.draw(st.sampled_from(SIGNS) | st.text(max_size=3)) + text[at + cut :]
    check(text)


@seeded
@given(st.sampled_from(PLANS), st.data())
def test_any_value_under_any_key(check, plan, data):
    plan = copy.deepcopy(plan)
    target = data.draw(st.sampled_from(list(objects_in(plan))))
    target[data.draw(words | st.sampled_from(list(target) or ["path"]))] = data.draw(values)
    check(json.dumps(plan))


def test_a_plan_that_is_cut_short_is_always_refused(check):
    text = json.dumps(PLANS[0])
    assert not any(check(text[:end]) for end in range(len(text)))


@seeded
@given(st.lists(st.tuples(st.integers(0, 3), st.lists(st.integers(0, 6), max_size=3)), max_size=7), st.integers(0, 2))
def test_any_graph_of_nodes(shapes, root):
    call = {"call_id": "c", "provider_id": "p", "contract_id": "t", "args_json": "{}"}
    nodes = [
        {"op_id": str(number), "description": "d", "node_kind": kind}
        | ({"call": call} if kind == 2 else {"children": children})
        for number, (kind, children) in enumerate(shapes)
    ]
    decode_arena(Plan(nodes=nodes, root_index=root).SerializeToString())


@seeded
@given(st.integers(0, 200), st.binary(min_size=1, max_size=3))
def test_damaged_bytes(at, noise):
    data = ARENAS[0].SerializeToString()
    decode_arena(data[:at] + noise + data[at + len(noise) :])
