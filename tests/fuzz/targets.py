"""What the fuzzers feed. Each target gives a plan, or None after a clear refusal, and raises for anything else."""

import json
from contextlib import contextmanager

from google.protobuf.message import DecodeError

from planrun import PlanError, Runtime
from planrun._faces.robonix.arena import read_arena
from planrun._faces.robonix.stubs.pilot_pb2 import Plan
from planrun._plan.nodes import walk
from planrun._plan.settings import Limits
from planrun._service.config import RobonixSettings
from tests.support import wire
from tests.support.plans import cel, do, fallback, for_each, parallel, race, sequence, shell
from tests.support.programs import ROOT

# Low, so that short inputs can reach them.
LIMITS = {"plan_bytes": 100_000, "nodes": 500, "depth": 20}
_CONFIG = {
    "limits": LIMITS,
    "secrets": ["PATH"],
    "executors": {"person": {"kind": "manual", "abilities": ["docs"]}},
    "policy": [{"when": "has(args.path) && args.path.startsWith('private')", "action": "deny"}],
}

PLANS = [
    sequence(
        do("list_dir", bind="seen", retry=1, timeout="5s", until="result.ok", every=1),
        for_each(do("read_file", {"path": cel("x")}), in_="seen.lines", as_="x", max_parallel=2),
        finally_=[shell("true", lock="a")],
        result=cel("size(seen.lines) + input.n"),
    ),
    parallel(
        race(do("read_file", {"path": "a"}), do("ask", {"question": "Go?"})),
        fallback(do("run_command", {"argv": ["env"], "env": {"A": {"$env": "PATH"}}}, when="input.n > 0")),
        {"op": "do", "task": "Write.", "need": "docs", "dir": ".", "check": ["true"], "isolate": False},
        fail_fast=True,
    ),
]
TEXTS = [
    *map(json.dumps, PLANS),
    f"<think>a</think>Here:\n```json\n{json.dumps({'rtdl': json.dumps(PLANS[0])})} // done\n```\n",
    "op: sequence\nchildren:\n  - &a {op: do, cap: list_dir, args: '{}'}\n  - <<: *a\n    description: |\n      b\n",
    (ROOT / "examples/wait-and-clean-up.yaml").read_text(),
]
ARENAS = [
    wire.plan(
        wire.sequence("S", wire.builtin("a", "list_dir"), wire.parallel("P", wire.do("b", "s", "t", {"x": [1]})))
    ),
    wire.plan(wire.do("a", "s", "t", "not json")),
]


@contextmanager
def _clear_refusals():
    try:
        yield
    except PlanError as refusal:
        assert refusal.problems
        assert all(problem.place and problem.message for problem in refusal.problems)
        str(refusal).encode()


def checker():
    return Runtime(config=_CONFIG, journal=None)


async def check_text(runtime, text):
    with _clear_refusals():
        await runtime.check(text, {"n": 1})
        return text


def decode_arena(data):
    try:
        plan = Plan.FromString(data)
    except DecodeError:
        return None
    with _clear_refusals():
        arena = read_arena(plan, Limits(**LIMITS), RobonixSettings())
        indices = [node.index for node in walk(arena.root)]
        assert sorted(indices) == list(range(len(arena.positions)))
        assert len(indices) <= LIMITS["nodes"]
        return arena
