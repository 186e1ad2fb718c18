"""The caps that keep a run inside Temporal's default limits.

Those are 2 MB for a payload, 4 MB for a message, and for a workflow 51,200 events, 50 MB, 10,000 signals and 2,000
pending activities.
"""

from collections.abc import Iterator
from datetime import timedelta

import msgspec

from planrun._plan.nodes import Call, Json, Node, walk
from planrun._plan.operator import Operator
from planrun._plan.problems import Problems
from planrun._plan.settings import Limits
from planrun._tools.catalog import BUILTINS

_KIB = 1024
STEPS = 3500
"""A step in a sequence takes up to a dozen events of history."""
PLAN_BYTES = 1536 * _KIB
STEP_BYTES = 512 * _KIB
"""For its arguments, for its result, and for any value that an expression gives."""
BURST_BYTES = 1024 * _KIB
"""What one message is filled to. One more step's bytes still fit in a payload."""
WINDOW = 200
HISTORY_EVENTS = 46_000
HISTORY_BYTES = 32 * _KIB * _KIB
"""From here no step starts, and the rest is for the results of those that have."""
LAST_HISTORY_BYTES = 44 * _KIB * _KIB
RECALLED_BYTES = 16 * _KIB * _KIB
"""A resume copies the events so far into its own history, in base64."""
SIGNALS = 9000
PROGRESS_SIGNALS = 1000
ENGINE = Limits(items=STEPS)

_ONE_MACHINE = ("cancel_plan", "get_all_plans", "get_plan_status", "stop_plan_at")


def size_of(value: Json) -> int:
    return len(msgspec.json.encode(value))


def replay_time(root: Node) -> timedelta:
    """How long a worker has for one turn of a workflow. One that takes a run over must replay it all in that time."""
    is_open_ended = any(isinstance(node, Operator) and node.known_turns is None for node in walk(root))
    return timedelta(seconds=10 + 0.03 * (STEPS if is_open_ended else _step_count(root)))


def note_misfits(root: Node, inputs: Json, problems: Problems) -> None:
    """What this back end cannot do."""
    if (steps := _step_count(root)) > STEPS:
        problems.add(0, "", f"It has {steps:,} steps, and a run on Temporal may have {STEPS:,}.", "Split it up.")
    if size_of([root, inputs]) > PLAN_BYTES:
        message = f"With its inputs it is over {PLAN_BYTES:,} bytes, the limit on Temporal."
        problems.add(0, "", message, "Use a for_each, and keep bulky data in files.")
    for node in walk(root):
        for key, message, hint in _misfits(node):
            problems.add(node.index, key, message, hint)


def _misfits(node: Node) -> Iterator[tuple[str, str, str]]:
    if node.lock:
        yield "lock", "A lock holds across runs, which on Temporal share nothing.", "Use a sequence, or max_parallel."
    if isinstance(node, Call) and node.provider == BUILTINS and node.tool in _ONE_MACHINE:
        yield "cap", f"{node.tool} sees only one machine's runs.", "Use the command line, with --temporal."
    if isinstance(node, Call) and size_of(node.args) > STEP_BYTES:
        yield "args", f"They are over {STEP_BYTES:,} bytes, the limit on Temporal.", "Keep bulky data in files."


def _step_count(node: Node) -> int:
    """A list that is computed counts as one item, and an empty operator as a step."""
    if not isinstance(node, Operator):
        return 1
    turns = 1 if node.known_turns is None else node.known_turns
    return turns * max(sum(map(_step_count, node.children)), 1) + sum(map(_step_count, node.cleanup))
