"""The operators. A new one is a module here, and a line in `OPERATORS`."""

from collections import Counter

import msgspec

from planrun._engine.operators.fallback import Fallback
from planrun._engine.operators.for_each import ForEach
from planrun._engine.operators.parallel import Parallel
from planrun._engine.operators.race import Race
from planrun._engine.operators.repeat import Repeat
from planrun._engine.operators.saved_plan import SavedPlan
from planrun._engine.operators.sequence import Sequence
from planrun._plan.nodes import Call, Json, Node
from planrun._plan.operator import Operator

OPERATORS: dict[str, type[Operator]] = {
    kind.op: kind for kind in (Sequence, Parallel, Fallback, Race, ForEach, Repeat, SavedPlan)
}


def load_plan(stored: Json) -> Node:
    """The nodes whose stored form this is. Raises msgspec.ValidationError."""
    seen: Counter[str] = Counter()

    def load(raw: Json) -> Node:
        kind = OPERATORS.get(str(raw.get("op")), Call) if isinstance(raw, dict) else Call
        below = {key: raw[key] for key in ("children", "finally", "undo") if isinstance(raw, dict) and key in raw}
        node: Node = msgspec.convert({key: raw[key] for key in raw if key not in below} if below else raw, kind)
        node.copy = seen[node.op_id]
        seen[node.op_id] += 1
        if isinstance(node, Operator):
            node.children, node.cleanup = (list(map(load, below.get(key, ()))) for key in ("children", "finally"))
        node.undo = load(below["undo"]) if "undo" in below else None
        return node

    return load(stored)
